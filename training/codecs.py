"""Passes a wave of floats through the codecs that lie between an agent and a listener."""

import io

import av
import numpy as np
import soundfile
import soxr

from player.codecs import Decoder, Encoding, encode, to_samples


def through_g711(wave: np.ndarray, rate: int, encoding: Encoding = "ulaw") -> np.ndarray:
    """Return what is left of a wave after a phone line, at 8 kHz."""
    samples = to_samples(soxr.resample(wave.astype(np.float32), rate, 8000) * 32768)
    return Decoder(encoding).decode(encode(samples, encoding)).astype(np.float32) / 32768


def through_file(wave: np.ndarray, rate: int, kind: str, saved_rate: int, squeeze: float = 0.7) -> np.ndarray:
    """Return what is left of a wave that was saved as `mp3` or `gsm`. A `squeeze` near 1 is a low bit rate."""
    file, wave = io.BytesIO(), soxr.resample(wave.astype(np.float32), rate, saved_rate).clip(-1, 1)
    if kind == "gsm":
        soundfile.write(file, wave, saved_rate, "GSM610", format="WAV")
    else:
        soundfile.write(
            file, wave, saved_rate, format="MP3", compression_level=squeeze, bitrate_mode="VARIABLE"
        )
    file.seek(0)
    return soundfile.read(file, len(wave), dtype="float32")[0]


def through_opus(wave: np.ndarray, rate: int, kbps: int, application: str, effort: int) -> np.ndarray:
    """Return what is left of a wave after Opus, at 48 kHz and with the codec's delay taken off."""
    encoder, decoder = av.CodecContext.create("libopus", "w"), av.CodecContext.create("libopus", "r")
    encoder.sample_rate = decoder.sample_rate = 48000
    encoder.layout = decoder.layout = "mono"
    encoder.format, encoder.bit_rate = "s16", kbps * 1000
    encoder.options = {"application": application, "compression_level": str(effort)}
    samples = to_samples(soxr.resample(wave.astype(np.float32), rate, 48000) * 32768)
    frame = av.AudioFrame.from_ndarray(np.pad(samples, (0, 960))[None], "s16", "mono")
    frame.sample_rate, frame.pts = 48000, 0
    packets = [av.Packet(bytes(packet)) for packet in (*encoder.encode(frame), *encoder.encode(None))]
    heard = np.concatenate([each.to_ndarray()[0] for packet in packets for each in decoder.decode(packet)])
    return heard[312 : 312 + len(samples)].astype(np.float32) / 32768
