"""Pipecat's protobuf frames: the fields of its `frames.proto` that a caller needs. Others are skipped."""

from typing import Any

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from gate.model.wire import Sound
from player.codecs import AudioFormat, encode, to_samples

_Field = descriptor_pb2.FieldDescriptorProto
# Each member of a Frame: its number, and its own fields.
_MEMBERS = {
    "audio": (
        2,
        [
            ("audio", 3, _Field.TYPE_BYTES),
            ("sample_rate", 4, _Field.TYPE_UINT32),
            ("num_channels", 5, _Field.TYPE_UINT32),
        ],
    ),
    "message": (4, [("data", 1, _Field.TYPE_STRING)]),
    "interruption": (5, []),
}


def _frame_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="frames.proto", syntax="proto3")
    frame = file.message_type.add(name="Frame")
    frame.oneof_decl.add(name="frame")
    for member, (number, fields) in _MEMBERS.items():
        inner = file.message_type.add(name=member.title())
        for name, inner_number, kind in fields:
            inner.field.add(name=name, number=inner_number, type=kind)
        frame.field.add(
            name=member, number=number, type=_Field.TYPE_MESSAGE, type_name=f".{inner.name}", oneof_index=0
        )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Frame"))


_Frame = _frame_class()
INTERRUPTION = '{"type":"interruption"}'


def audio_frame(data: bytes, rate: int) -> bytes:
    """Encode a frame of the caller's audio."""
    return bytes(_Frame(audio={"audio": data, "sample_rate": rate, "num_channels": 1}).SerializeToString())


def message_frame(text: str) -> bytes:
    """Encode a frame that carries an RTVI message."""
    return bytes(_Frame(message={"data": text}).SerializeToString())


def read_frame(data: bytes) -> Sound | str | None:
    """Audio, or a message in JSON, as which an interruption is given too. None for any other frame."""
    try:
        frame = _Frame.FromString(data)
    except DecodeError:
        raise ValueError("it is not one of Pipecat's protobuf frames") from None
    match frame.WhichOneof("frame"):
        case "audio":
            return _sound(frame.audio.audio, frame.audio.sample_rate, frame.audio.num_channels)
        case "message":
            return str(frame.message.data)
        case "interruption":
            return INTERRUPTION
    return None


def _sound(data: bytes, rate: int, channels: int) -> Sound:
    if data[:4] == b"RIFF" and data[8:12] == b"WAVE":  # `add_wav_header` puts one on every chunk
        data = data[data.index(b"data", 12) + 8 :]
    if channels > 1:
        data = encode(to_samples(np.frombuffer(data, "<i2").reshape(-1, channels).mean(axis=1)), "pcm16")
    return Sound(data, AudioFormat("pcm16", rate))
