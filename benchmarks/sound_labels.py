"""How well voice is told from other sound and quiet, and what that costs during a call.

    python -m benchmarks.sound_labels [VOICE...]

A voice is a folder of recordings, or a name as in training/voices.py. With none, the test voices are used.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from benchmarks import sound_backgrounds as sounds
from benchmarks import sound_faults as faults
from benchmarks.sound_faults import Take
from benchmarks.sound_tables import print_table
from benchmarks.sound_voices import name_of, takes_of
from gate.sound.voice import VoiceTracker, find_spans, is_clear
from player.codecs import resample, to_samples
from training.voices import TEST

RATE, FRAME = 16000, 160
VOICE_DB = -20


def _tones(count: int, rate: int, random: Generator) -> np.ndarray:
    wave = np.resize(faults.stand_in(random, rate).samples, count)
    return wave / wave.std()


# A name, its maker, its level against the voice, and whether it goes on under the voice.
SCENES = (
    ("Nothing", sounds.room, -200, True),
    ("Room noise, 15 dB down", sounds.room, -15, True),
    ("Office talk, 25 dB down", sounds.office, -25, True),
    ("Office talk, 15 dB down", sounds.office, -15, True),
    ("Music, 15 dB down", sounds.music, -15, True),
    ("Typing, 15 dB down", sounds.typing, -15, True),
    ("Office talk, 8 dB down", sounds.office, -8, True),
    ("Music between replies, 2 dB down", sounds.music, -2, False),
    ("Typing between replies, 12 dB down", sounds.typing, -12, False),
    ("Ringback between replies, 2 dB down", sounds.ringback, -2, False),
    ("Tones between replies, 2 dB down", _tones, -2, False),
)


@dataclass
class Tally:
    """What became of the calls in one row."""

    false_voice: list[bool] = field(default_factory=list)
    sound: list[bool] = field(default_factory=list)
    onsets_ms: list[float] = field(default_factory=list)
    ends_ms: list[float] = field(default_factory=list)
    clear: list[bool] = field(default_factory=list)
    lines: int = 0

    def add(self, take: Take, edges: list[tuple[int, int]]) -> None:
        """Label a call whose replies truly begin and end at these frames."""
        spans = find_spans([take.samples], take.rate)
        labels = np.full(int(take.length_ms) // 10 + 1, "quiet")
        for span in spans:
            labels[int(span.start_ms) // 10 : int(span.end_ms) // 10] = span.label
        between = np.ones(len(labels), bool)
        for start, stop in edges:
            between[start - 10 : stop + 20] = False
            if len(voice := start - 60 + np.flatnonzero(labels[start - 60 : stop + 60] == "voice")):
                self.onsets_ms.append(10 * abs(voice[0] - start))
                self.ends_ms.append(10 * abs(voice[-1] + 1 - stop))
        self.lines += len(edges)
        self.false_voice += list(labels[between] == "voice")
        self.sound += list(labels[between] == "sound")
        self.clear.append(is_clear(spans))

    def cells(self) -> list[str]:
        """Return the row's figures."""
        errors = [
            "{:.0f} / {:.0f}".format(*np.percentile(ms or [0], [50, 90]))
            for ms in (self.onsets_ms, self.ends_ms)
        ]
        shares = [f"{100 * np.mean(self.false_voice):.1f}%", f"{np.mean(self.sound):.0%}"]
        return [*shares, f"{len(self.onsets_ms)} of {self.lines}", *errors, f"{np.mean(self.clear):.0%}"]


def call_of(takes: list[Take], scene: tuple, random: Generator) -> tuple[Take, list[tuple[int, int]]]:
    """Lay lines out 3 s apart. A line's true edges are where it is 30 dB under its loud frames."""
    _, make, level_db, goes_on = scene
    pieces, edges = [np.zeros(2 * RATE)], []
    for take in takes:
        wave = resample(take.samples, take.rate, RATE)[: 8 * RATE].astype(float)
        power = wave[: len(wave) // FRAME * FRAME].reshape(-1, FRAME).var(axis=1)
        first, last = np.flatnonzero(power > np.quantile(power, 0.95) / 1000)[[0, -1]]
        at = sum(map(len, pieces)) // FRAME
        edges.append((at + first, at + last + 1))
        pieces += [wave[: len(power) * FRAME] / np.sqrt(power[first : last + 1].mean()), np.zeros(3 * RATE)]
        if not goes_on:
            pieces[-1][RATE // 4 : -RATE // 4] = make(5 * RATE // 2, RATE, random) * 10 ** (level_db / 20)
    wave = np.concatenate(pieces)
    if goes_on:
        wave += make(len(wave), RATE, random) * 10 ** (level_db / 20)
    take = Take(to_samples(wave * 32768 * 10 ** (VOICE_DB / 20)), RATE)
    return faults.through(take, random.choice(["pcm", "ulaw"])), edges


def live_share(samples: np.ndarray, tracker: VoiceTracker) -> str:
    """Time the tracker as a call feeds it ten seconds of audio, 20 ms at a time."""
    spent = 0.0
    for chunk in np.split(samples, 500):
        began = time.process_time()
        tracker.feed(chunk)
        spent += time.process_time() - began
        time.sleep(0.02)  # At a call's pace the processor's caches go cold.
    return f"{10 * spent:.2f}%"


def cost_rows(take: Take) -> Iterator[list[str]]:
    """Time a call's usual batches, the short ones while a line may be due, and a recording."""
    for rate in 8000, 24000, 48000:
        samples = resample(take.samples, take.rate, rate)[: 10 * rate]
        live = [live_share(samples, VoiceTracker(rate, batch_ms=batch_ms)) for batch_ms in (480, 120)]
        began = time.process_time()
        find_spans([samples] * 6, rate)
        yield [f"{rate // 1000} kHz", *live, f"{60 / (time.process_time() - began):.0f}"]


def main() -> None:
    """Print the tables."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("voices", nargs="*", default=list(TEST))
    parser.add_argument("--lines", type=int, default=8, help="the most lines to take from each voice")
    parser.add_argument("--cost", action="store_true", help="measure the cost too, which takes 30 s")
    options = parser.parse_args()
    voices = {name_of(voice): takes_of(voice, options.lines) for voice in options.voices}
    random, rows, quiet = np.random.default_rng(0), [], []
    for scene in SCENES:
        tally = Tally()
        for voice, takes in voices.items():
            call = call_of(takes, scene, random)
            tally.add(*call)
            if scene is SCENES[0]:
                (own := Tally()).add(*call)
                quiet.append([voice, *own.cells()[2:5]])
        rows.append([scene[0], *tally.cells()])
    head = ["Replies found", "Onset error, ms", "End error, ms"]
    print_table(["Other sound", "Taken for voice", "Taken for sound", *head, "Calls clear"], rows)
    print_table(["On a quiet line", *head], quiet)
    if options.cost:
        call, _ = call_of(next(iter(voices.values())), SCENES[2], random)
        print_table(
            ["Rate", "Of a core, live", "While a line may be due", "Times real time, in a recording"],
            cost_rows(call),
        )


if __name__ == "__main__":
    main()
