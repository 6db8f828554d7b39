"""Plants faults in speech, and passes it through what lies between an agent and a listener."""

import io
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

import numpy as np
import soundfile
from numpy.random import Generator

from gate.sound import Clip
from player.codecs import Decoder, Samples, encode, resample, to_samples
from training.codecs import through_file, through_g711, through_opus


@dataclass(frozen=True)
class Take:
    """Speech, and where its fault is if it has one."""

    samples: Samples
    rate: int
    text: str = ""
    at_ms: float = 0
    duration_ms: float = 0
    seams_ms: list[float] = field(default_factory=list)

    def count(self, ms: float) -> int:
        return round(ms * self.rate / 1000)

    @property
    def length_ms(self) -> float:
        return len(self.samples) * 1000 / self.rate

    def clip(self, **settings: object) -> Clip:
        seams = [self.count(ms) for ms in self.seams_ms]
        clip = Clip(self.rate, lambda: iter([self.samples]), seams, text=self.text, turn=1)
        return replace(clip, **settings)  # type: ignore[arg-type]

    def with_fault(self, pieces: list[Samples], at_ms: float, duration_ms: float = 0) -> "Take":
        return replace(self, samples=np.concatenate(pieces), at_ms=at_ms, duration_ms=duration_ms)


def _levels_db(take: Take) -> np.ndarray:
    """The level of the 10 ms that start at each millisecond, against the line's loud frames."""
    sums = np.r_[0, np.cumsum((take.samples - take.samples.mean()) ** 2)]
    bounds = np.arange(int(take.length_ms)) * take.rate // 1000
    levels = 10 * np.log10(sums[bounds[10:]] - sums[bounds[:-10]] + 1)
    return levels - np.percentile(levels, 95)


def inside_word(take: Take, random: Generator, span_ms: int = 0) -> int:
    """A moment with sound on both sides, and the same `span_ms` later. Raises ValueError if there is none."""
    levels = _levels_db(take)
    sides = np.minimum(levels[:-10], levels[10:])  # Around 10 ms on from each index.
    both = np.minimum(sides[: len(sides) - span_ms], sides[span_ms:])
    return int(random.choice(np.flatnonzero(both >= -20))) + 10


def hole(take: Take, random: Generator, shortest_ms: int = 20, longest_ms: int = 200) -> Take:
    """Zeros, in place of the speech or pushed into it."""
    length_ms = int(shortest_ms * (longest_ms / shortest_ms) ** random.random())
    lost_ms = length_ms * int(random.integers(2))
    at_ms = inside_word(take, random, lost_ms)
    before, after = take.samples[: take.count(at_ms)], take.samples[take.count(at_ms + lost_ms) :]
    return take.with_fault([before, np.zeros(take.count(length_ms), np.int16), after], at_ms, length_ms)


def stutter(take: Take, random: Generator) -> Take:
    """A sender that keeps running dry: 20 to 200 ms of zeros after every 60 to 400 ms of speech."""
    zeros = np.zeros(take.count(20 * 10 ** random.random()), np.int16)
    chunks = _chunks(take, int(random.choice([60, 100, 200, 400])))
    broken = take.with_fault([piece for chunk in chunks for piece in (chunk, zeros)], 0)
    return replace(broken, duration_ms=broken.length_ms)


def _misread(take: Take, random: Generator, read: Callable[[Samples], Samples]) -> Take:
    at_ms = inside_word(take, random, 500)
    start, stop = take.count(at_ms), take.count(at_ms + 500)
    wrong = read(take.samples[start:])[: stop - start]
    if len(wrong) < stop - start:
        raise ValueError("too little speech is left to fill half a second")
    return take.with_fault(
        [take.samples[:start], wrong, take.samples[stop:]], at_ms, len(wrong) * 1000 / take.rate
    )


def _as_pcm(data: bytes) -> Samples:
    return Decoder("pcm16").decode(data)


byte_off = partial(_misread, read=lambda samples: _as_pcm(samples.tobytes()[1:]))
pcm_as_ulaw = partial(_misread, read=lambda samples: Decoder("ulaw").decode(samples.tobytes()))
ulaw_as_pcm = partial(_misread, read=lambda samples: _as_pcm(encode(samples, "ulaw")))
floats_as_pcm = partial(_misread, read=lambda samples: _as_pcm((samples / 32768.1).astype("<f4").tobytes()))


def misread(take: Take, random: Generator) -> Take:
    """Any of the four ways above."""
    return [byte_off, pcm_as_ulaw, ulaw_as_pcm, floats_as_pcm][random.integers(4)](take, random)


def _chunks(take: Take, chunk_ms: int) -> list[Samples]:
    return np.split(take.samples, range(take.count(chunk_ms), len(take.samples), take.count(chunk_ms)))


def _of_chunks(take: Take, chunks: list[Samples]) -> Take:
    seams = np.cumsum([len(chunk) for chunk in chunks[:-1]]) * 1000 / take.rate
    return replace(take.with_fault(chunks, 0, take.length_ms), seams_ms=seams.tolist())


def in_chunks(take: Take, random: Generator) -> Take:
    """No fault: the same samples, with the seams that a wire would give them."""
    return _of_chunks(take, _chunks(take, int(random.choice([20, 40, 100, 200]))))


def wav_headers(take: Take, random: Generator) -> Take:
    def as_file(chunk: Samples) -> Samples:
        file = io.BytesIO()
        soundfile.write(file, chunk, take.rate, format="WAV")
        return _as_pcm(file.getvalue())

    return _of_chunks(take, [as_file(chunk) for chunk in _chunks(take, int(random.choice([40, 100, 200])))])


def resampled_alone(take: Take, random: Generator) -> Take:
    source = replace(take, samples=resample(take.samples, take.rate, 44100), rate=44100)
    chunks = _chunks(source, int(random.choice([20, 40, 100])))
    return _of_chunks(take, [resample(chunk, 44100, take.rate) for chunk in chunks])


def piece_cut_out(take: Take, random: Generator) -> Take:
    """60 ms lost between two chunks of 100 ms."""
    at_ms = inside_word(take, random, 60)
    cut = take.with_fault([take.samples[: take.count(at_ms)], take.samples[take.count(at_ms + 60) :]], at_ms)
    return replace(cut, seams_ms=list(range(at_ms % 100 or 100, int(cut.length_ms), 100)))


def pieces_cut_out(take: Take, random: Generator, every_ms: int = 1200) -> Take:
    """60 ms lost at a steady beat, wherever that falls. The seams are not known."""
    kept = [chunk for index, chunk in enumerate(_chunks(take, 20)) if (index + 20) % (every_ms // 20) >= 3]
    return take.with_fault(kept, 0, take.length_ms)


def start_cut(take: Take, random: Generator) -> Take:
    head = replace(take, samples=take.samples[: len(take.samples) // 2])
    return take.with_fault([take.samples[take.count(inside_word(head, random)) :]], 0)


def end_cut(take: Take, random: Generator) -> Take:
    skipped = len(take.samples) // 3
    tail = replace(take, samples=take.samples[skipped:])
    at_ms = skipped * 1000 / take.rate + inside_word(tail, random)
    return take.with_fault([take.samples[: take.count(at_ms)]], at_ms)


def at_speed(take: Take, random: Generator, speed: float) -> Take:
    played = resample(take.samples, round(take.rate * speed), take.rate)
    return take.with_fault([played], 0, take.length_ms / speed)


def amplified(take: Take, random: Generator, gain_db: float) -> Take:
    """From a peak of -1 dBFS, clipping at full scale."""
    return take.with_fault([to_samples(at_level(take, -1).samples * 10 ** (gain_db / 20))], 0, take.length_ms)


def level_jump(take: Take, random: Generator) -> Take:
    """One half is 15 dB under the other."""
    halves, soft = np.array_split(take.samples, 2), random.integers(2)
    halves[soft] = to_samples(halves[soft] * 10 ** (-15 / 20))
    return take.with_fault(halves, take.length_ms / 2 - 1000, 2000)


def drone(take: Take, random: Generator) -> Take:
    """The voice gets stuck for 4 s: on a buzz, or on 20 to 40 ms of its loudest vowel."""
    at, count = take.count(int(_levels_db(take).argmax())), take.count(4000)
    vowel = take.samples[at : at + take.count(random.uniform(20, 40))]
    buzz = (np.arange(count) * random.uniform(90, 250) / take.rate % 1 - 0.5) * 3.5 * take.samples.std()
    stuck = np.resize(vowel, count) if random.integers(2) else to_samples(buzz)
    return take.with_fault([take.samples[:at], stuck, take.samples[at:]], at * 1000 / take.rate, 4000)


def chunks_again(take: Take, random: Generator) -> Take:
    length_ms = int(random.choice([40, 100, 200, 500]))
    at_ms = inside_word(take, random, length_ms)
    pieces = [take.samples[: take.count(at_ms + length_ms)], take.samples[take.count(at_ms) :]]
    return take.with_fault(pieces, at_ms + length_ms, length_ms)


def gated(take: Take, random: Generator) -> Take:
    """No fault: a hard noise gate that shuts 25 to 45 dB under the loud frames, held open up to 100 ms."""
    frame_ms = int(random.choice([10, 20]))
    frames = _chunks(take, frame_ms)
    levels = np.array([10 * np.log10(frame.var() + 1e-3) for frame in frames])
    over = levels > np.percentile(levels, 95) - random.uniform(25, 45)
    is_open = np.convolve(over, np.ones(1 + int(random.choice([0, 0, 40, 100])) // frame_ms))
    return take.with_fault([frame * bool(kept) for frame, kept in zip(frames, is_open, strict=False)], 0)


def with_pauses(take: Take, random: Generator) -> Take:
    """No fault: each pause between words becomes 20 to 600 ms of zeros, as when clips are joined."""
    quiet = np.flatnonzero(np.diff(_levels_db(take) < -30, prepend=False, append=False)).reshape(-1, 2)
    cuts = [0, *(take.count(ms + 5) for pause in quiet if pause[1] - pause[0] > 60 for ms in pause)]
    pieces = [take.samples[start:stop] for start, stop in pairwise([*cuts, len(take.samples)])]
    pieces[1::2] = [np.zeros(take.count(random.uniform(20, 600)), np.int16) for _ in pieces[1::2]]
    return take.with_fault(pieces, 0)


def at_level(take: Take, peak_db: float) -> Take:
    gain = 32767 * 10 ** (peak_db / 20) / max(1, np.abs(take.samples.astype(int)).max())
    return replace(take, samples=to_samples(take.samples * gain))


def background(count: int, rate: int, rms: float, random: Generator) -> np.ndarray:
    """Pink noise with a little mains hum."""
    size = 1 << count.bit_length()
    spectrum = np.fft.rfft(random.standard_normal(size)) / np.sqrt(np.fft.rfftfreq(size, 1 / rate) + 50)
    noise = np.fft.irfft(spectrum)[:count]
    noise = noise / noise.std() + 0.5 * np.sin(2 * np.pi * 60 * np.arange(count) / rate)
    return noise * rms / noise.std()


def through(take: Take, codec: str) -> Take:
    """`pcm`; `ulaw`, `alaw`, `mp3` or `gsm` at 8 kHz; or `opus` at 32 kbit/s in its mode for speech."""
    wave = take.samples.astype(np.float32) / 32768
    if codec == "pcm":
        return take
    if codec == "opus":
        heard = through_opus(wave, take.rate, 32, "voip", 0)
        return replace(take, samples=to_samples(heard * 32768), rate=48000, seams_ms=[])
    if codec in ("ulaw", "alaw"):
        return replace(take, samples=to_samples(through_g711(wave, take.rate, codec) * 32768), rate=8000)
    return replace(take, samples=to_samples(through_file(wave, take.rate, codec, 8000) * 32768), rate=8000)


def stand_in(random: Generator, rate: int = 24000) -> Take:
    """What mock agents send in place of speech: tones, beeps and tunes, with zeros between bursts."""
    shape = random.choice(["sine", "chord", "dtmf", "buzz", "square"])
    tune, fade_ms = random.random() < 0.4, random.choice([0, 0, 5, 30])
    tremolo, vibrato = random.choice([0, 0.3, 0.5, 1]), random.choice([0, 0, 0.02, 0.2])
    decay, beat_hz = random.choice([0, 0, 0, 8]), random.uniform(2, 8)
    pitch, burst_ms = 110 * 2 ** random.uniform(0, 3), random.choice([80, 200, 500, 1500])
    partials = {
        "sine": [(1, 1)],
        "chord": [(1, 1), (1.26, 0.7), (1.5, 0.7), (2, 0.4)],
        "dtmf": [(1, 1), (1.73, 1)],
        "buzz": [(n, 1 / n) for n in range(1, 12)],
        "square": [(n, 1 / n) for n in range(1, 12, 2)],
    }[shape]
    pieces: list[np.ndarray] = []
    while sum(map(len, pieces)) < 4 * rate:
        seconds = np.arange(int(burst_ms * random.uniform(0.7, 1.3) * rate / 1000)) / rate
        beat = np.sin(2 * np.pi * beat_hz * seconds)
        note = pitch * 2 ** (tune * random.integers(12) / 12)
        phase = 2 * np.pi * np.cumsum(note * (1 + vibrato * beat)) / rate
        wave = sum(gain * np.sin(n * phase) for n, gain in partials if n * note < 0.4 * rate)
        fade = np.minimum(1, (np.minimum(seconds, seconds[::-1]) * 1000 + 1e-6) / (fade_ms + 1e-6))
        pieces.append(wave * (1 + tremolo * beat) * np.exp(-decay * seconds) * fade)
        pieces.append(np.zeros(random.choice([20, 50, 100, 300]) * rate // 1000))
    wave = np.concatenate(pieces)
    return Take(to_samples(wave * 32767 / np.abs(wave).max()), rate)
