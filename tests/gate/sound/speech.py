"""The project's own speech, as takes in which faults can be planted."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.sound_faults import Take
from gate.sound import examine
from gate.sound.files import read_audio
from player.codecs import resample

ROOT = Path(__file__).parents[3]
RATE = 24000


@cache
def _takes(folder):
    takes = [Take(resample(*read_audio(path), RATE), RATE) for path in sorted((ROOT / folder).glob("*.flac"))]
    assert takes
    return takes


def every_line():
    return _takes("pipeline/speech") + _takes("gate/demo/lines")


def lines(count=6):
    """Whole sentences, in a woman's voice and a man's by turns."""
    voices = [
        [take for take in _takes(folder) if take.length_ms > 1800]
        for folder in ("pipeline/speech", "gate/demo/lines")
    ]
    return [voices[index % 2][index // 2] for index in range(count)]


def sentence(number):
    return Take(resample(*read_audio(ROOT / f"pipeline/speech/{number:02}.flac"), RATE), RATE)


def sends(take, text=""):
    """A script for the agent in tests/gate/protocols/agent.py, which answers with these samples."""

    def script(agent):
        samples, size = resample(take.samples, take.rate, agent.wire.rate), agent.wire.rate // 25
        agent.wire.begin()
        agent.wire.words(text or "Hello.")
        for at in range(0, len(samples), size):
            agent.wire.audio(samples[at : at + size])
            yield 40 / agent.wire.speed
        agent.wire.audio_done()

    return script


def zeros(ms):
    return Take(np.zeros(ms * RATE // 1000, np.int16), RATE)


def joined(*takes):
    return replace(takes[0], samples=np.concatenate([take.samples for take in takes]))


def vowel_ms(take, after_ms=500):
    """The middle of the loudest tenth of a second in the second from `after_ms`."""
    power = take.samples[take.count(after_ms) :][: take.rate].astype(float) ** 2
    sums, width = np.cumsum(power), take.count(100)
    return after_ms + 50 + int(np.argmax(sums[width:] - sums[:-width])) * 1000 // take.rate


def part(take, start_ms, stop_ms=None):
    return replace(take, samples=take.samples[take.count(start_ms) : stop_ms and take.count(stop_ms)])


def flaws(take, **settings):
    return examine([take.clip(**settings)])


def kinds(take, **settings):
    return [flaw.kind for flaw in flaws(take, **settings)]
