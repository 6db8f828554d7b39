"""Reads the WebSocket messages in a browser's HAR. It holds cookies and keys, so none of its text is kept."""

import base64
import codecs
import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, pairwise
from statistics import median
from typing import Any, BinaryIO, NamedTuple

from netem.errors import ProfileError
from netem.importers.arrivals import end_to_end, read_arrivals
from netem.importers.recording import Recording

_SOCKET = "log.entries.item._webSocketMessages"
_MESSAGE = f"{_SOCKET}.item"
_FIELDS = {f"{_MESSAGE}.{name}": name for name in ("type", "time", "opcode", "data")}
_BINARY_OPCODE = 2
# The parser starts a string again with each block, so small blocks make a large download slow to skip.
_BLOCK_BYTES = 2**20

# In JSON, audio is a long base64 string.
_AUDIO = re.compile(r'"([A-Za-z0-9+/_-]{100,}+)={0,2}"')
_REPLY_ID = re.compile(r'"response_id" ?: ?"([^"]{1,100})"')
_REPLY_END = re.compile(
    r'audio\.done"|"(?:response\.done|turnComplete|interrupted|AgentAudioDone|bot-stopped-speaking)"'
)
# Field numbers in Pipecat's frames.proto.
_PIPECAT_FRAMES = range(1, 6)
_PIPECAT_AUDIO, _PIPECAT_MESSAGE, _PIPECAT_INTERRUPTION = 2, 4, 5
_PIPECAT_SAMPLES = 3

_WINDOW_MS = 1000.0
# In bytes a millisecond. Voice streams run at up to 48 (16 bits at 24 kHz), and rarely at one of the others.
_USUAL_PACE = 48.0
_RARE_PACES = (64.0, 88.2, 96.0)


class _Content(NamedTuple):
    """What one message holds."""

    audio_bytes: int
    reply_id: str | None = None
    ends_reply: bool = False


_Reply = list[tuple[float, int]]  # each message's arrived_ms and bytes of audio


def is_har(head: bytes) -> bool:
    """Return whether a file that begins with these bytes is a HAR."""
    return bool(re.match(r'\s*\{\s*"log"\s*:', head.decode(json.detect_encoding(head), "replace")))


def read_har(head: bytes, rest: BinaryIO) -> Recording:
    """Read the network from the socket that received the most audio, holding one message at a time."""
    sockets = [_replies(messages) for messages in _sockets(_AsUtf8(head, rest))]
    if not sockets:
        raise ProfileError(
            "the HAR holds no WebSocket messages. Export it from Chrome or Edge, "
            "with the Network panel open before the call begins."
        )
    replies = max(sockets, key=lambda socket: sum(size for reply in socket for _, size in reply))
    pace = _pace(replies)
    chunks = [end_to_end([(at_ms, size / pace) for at_ms, size in reply]) for reply in replies]
    return read_arrivals("har", "WebSocket audio messages", chunks)


class _AsUtf8:
    """Gives a JSON file to the parser as valid UTF-8, which is all that it accepts."""

    def __init__(self, head: bytes, rest: BinaryIO) -> None:
        self._head, self._file = head, rest
        self._decoder = codecs.getincrementaldecoder(json.detect_encoding(head))("replace")

    def read(self, size: int) -> bytes:
        if not size:  # the parser asks for nothing first, to learn whether it will get bytes
            return b""
        text, self._head = self._decoder.decode(self._head + self._file.read(size)), b""
        while "\\" in text[-2:] and (more := self._file.read(4)):
            text += self._decoder.decode(more)
        # A page's own text may hold half of a surrogate pair, which the parser refuses. We need neither half.
        return text.replace("\\ud", "\\u0").replace("\\uD", "\\u0").encode()


def _sockets(file: _AsUtf8) -> Iterator[Iterator[dict[str, Any]]]:
    """Yield each WebSocket's messages, which must be read before the next socket is asked for."""
    import ijson

    def parse() -> Iterator[tuple[str, str, Any]]:
        try:
            yield from ijson.parse(file, buf_size=_BLOCK_BYTES)
        except (ijson.JSONError, ValueError, ArithmeticError):
            raise ProfileError("the HAR is cut off or damaged. Export it again.") from None

    def messages() -> Iterator[dict[str, Any]]:
        message: dict[str, Any] = {}
        for place, event, value in events:
            if place in _FIELDS:
                message[_FIELDS[place]] = float(value) if event == "number" and 0 <= value < 1e11 else value
            elif place == _MESSAGE and event == "end_map":
                yield message
                message = {}
            elif place == _SOCKET:
                return

    events = parse()
    return (messages() for place, event, _ in events if place == _SOCKET and event == "start_array")


def _replies(messages: Iterator[dict[str, Any]]) -> list[_Reply]:
    replies: list[_Reply] = [[]]
    current = None
    for message in messages:
        data, time = message.get("data"), message.get("time")
        if message.get("type") != "receive" or not isinstance(data, str) or not isinstance(time, float):
            continue
        content = _read_binary(data) if message.get("opcode") == _BINARY_OPCODE else _read_text(data)
        if content.audio_bytes:
            if content.reply_id and content.reply_id != current:
                current = content.reply_id
                replies.append([])
            replies[-1].append((time * 1000, content.audio_bytes))
        if content.ends_reply:
            replies.append([])
    return [sorted(reply, key=lambda message: message[0]) for reply in replies if reply]


def _read_text(text: str) -> _Content:
    # Splitting puts the audio at the odd places, and leaves little text to search at the even ones.
    pieces = _AUDIO.split(text.replace("\\/", "/"))
    rest = "".join(pieces[::2])
    reply_id = _REPLY_ID.search(rest)
    audio_bytes = sum(map(len, pieces[1::2])) * 3 // 4
    return _Content(audio_bytes, reply_id[1] if reply_id else None, bool(_REPLY_END.search(rest)))


def _read_binary(encoded: str) -> _Content:
    """Read a binary message: JSON (Gemini), a protobuf frame (Pipecat), or else bare audio."""
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        return _Content(len(encoded) * 3 // 4)
    if re.match(rb'\s*\{\s*(?:"\w+"\s*:|\}\s*$)', data):
        return _read_text(data.decode(errors="replace"))
    frame = _protobuf_fields(data) if data and data[0] >> 3 in _PIPECAT_FRAMES else []
    if len(frame) != 1 or not isinstance(body := frame[0][1], bytes):
        return _Content(len(data))
    number = frame[0][0]
    if number == _PIPECAT_AUDIO:
        samples = dict(_protobuf_fields(body)).get(_PIPECAT_SAMPLES)
        return _Content(len(samples) if isinstance(samples, bytes) else 0)
    says_done = number == _PIPECAT_MESSAGE and bool(_REPLY_END.search(body.decode(errors="replace")))
    return _Content(0, ends_reply=says_done or number == _PIPECAT_INTERRUPTION)


def _protobuf_fields(data: bytes) -> list[tuple[int, object]]:
    """Return the number and value of each field, or nothing if `data` is not protobuf."""
    from google.protobuf.empty_pb2 import Empty
    from google.protobuf.message import DecodeError
    from google.protobuf.unknown_fields import UnknownFieldSet

    try:
        fields: Any = UnknownFieldSet(Empty.FromString(data))
    except DecodeError:
        return []
    return [(field.field_number, field.data) for field in fields]


def _pace(replies: list[_Reply]) -> float:
    """Estimate the bytes that play in a millisecond from how fast they were sent. A HAR does not say."""
    paces = []
    for reply in replies:
        times_ms = [at_ms for at_ms, _ in reply]
        totals = list(accumulate((size for _, size in reply), initial=0))
        pauses = list(accumulate((b - a > _WINDOW_MS for a, b in pairwise(times_ms)), initial=0))
        for start, at_ms in enumerate(times_ms):
            end = bisect_left(times_ms, at_ms + _WINDOW_MS)
            # Windows run from the head of one clump to the head of another.
            heads = start == 0 or at_ms - times_ms[start - 1] > 2
            if heads and end < len(reply) and pauses[end] == pauses[start]:
                paces.append((totals[end] - totals[start]) / (times_ms[end] - at_ms))
    if not paces:
        return _USUAL_PACE
    pace = median(paces)
    return pace if any(abs(pace / rare - 1) < 0.05 for rare in _RARE_PACES) else min(pace, _USUAL_PACE)
