"""How many planted faults the sound checks find, how often they are wrong, and what they cost.

    python -m benchmarks.sound_checks [VOICE...]

A voice is a folder of recordings, or a name as in training/voices.py. With none, the test voices are used.
"""

import argparse
import sys
import time
import tracemalloc
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice, product

import numpy as np
from numpy.random import Generator

from benchmarks import sound_backgrounds as sounds
from benchmarks import sound_faults as faults
from benchmarks.sound_faults import Take
from benchmarks.sound_tables import print_table
from benchmarks.sound_voices import name_of, takes_of
from gate.sound import Clip, Flaw, examine
from gate.sound.examination import labelled
from gate.sound.pace import letters_a_second, too_fast_to_be_whole
from player.codecs import resample, to_samples
from training.voices import TEST

CODECS = ("pcm", "ulaw", "opus")
_NAMES = {"pcm": "PCM", "ulaw": "mu-law", "opus": "Opus"}


@dataclass(frozen=True)
class Fault:
    """A row of the table: a way to plant a fault, and the kinds of flaw that count as finding it."""

    kinds: str
    name: str
    plant: Callable[[Take, Generator], Take]
    codecs: tuple[str, ...] = CODECS
    room_db: float | None = None
    """The level of room sound against the speech. It goes on through the fault."""
    shortest_ms: float = 1000
    """Lines are joined until the take is this long."""
    share: float = 0.5
    """Of `--takes`."""


def _each_codec(fault: Fault, codecs: tuple[str, ...] = CODECS) -> Iterator[Fault]:
    return (replace(fault, name=f"{fault.name}, {_NAMES[codec]}", codecs=(codec,)) for codec in codecs)


_HALF_A_SECOND = partial(faults.hole, shortest_ms=500, longest_ms=500)
_SPLICES = Fault("splice click", "60 ms missing every 1.2 s", faults.pieces_cut_out, shortest_ms=6500)
FAULTS = (
    *_each_codec(Fault("dropout", "Hole of 20 to 200 ms", faults.hole, share=1)),
    Fault("dropout", "Hole of 100 to 200 ms", partial(faults.hole, shortest_ms=100), share=1),
    Fault("dropout", "Hole of 20 to 200 ms, over room sound", faults.hole, room_db=-20, share=1),
    Fault("dropout", "Hole of 500 ms, mu-law or Opus", _HALF_A_SECOND, ("ulaw", "opus"), share=1),
    Fault("dropout", "Stutter, over room sound", faults.stutter, room_db=-20, shortest_ms=2000),
    Fault("clipped_end", "End cut in mid-word", faults.end_cut, share=1),
    Fault("clipped_end", "End cut in mid-word, over room sound", faults.end_cut, room_db=-20, share=1),
    Fault("clipped_start", "Start cut in mid-word", faults.start_cut),
    *_each_codec(_SPLICES, ("ulaw", "opus")),
    Fault("splice click", "60 ms missing once", faults.piece_cut_out),
    Fault("click splice", "Chunks resampled alone", faults.resampled_alone, shortest_ms=2500),
    Fault("click", "A WAV header on each chunk", faults.wav_headers),
    Fault("garbled", "Misread bytes, 0.5 s", faults.misread, shortest_ms=2000),
    Fault("too_quiet", "30 dB too quiet", partial(faults.amplified, gain_db=-30)),
    Fault("overdriven", "18 dB of overdrive", partial(faults.amplified, gain_db=18)),
    Fault("level_jump", "A jump of 15 dB", faults.level_jump, shortest_ms=5000),
    Fault("drone", "A drone of 4 s", faults.drone),
    *(
        Fault(
            "wrong_speed",
            f"{speed:.2g} times the speed",
            partial(faults.at_speed, speed=speed),
            shortest_ms=3000,
        )
        for speed in (1 / 2, 2 / 3, 3 / 2, 2)
    ),
    Fault("repeat", "40 to 500 ms sent again", faults.chunks_again),
)


def with_room(take: Take, level_db: float, random: Generator) -> Take:
    """Mix in room noise, office talk or music, from half a second before the take to as long after it."""
    make = [sounds.room, sounds.office, sounds.music][random.integers(3)]
    samples = np.pad(take.samples, take.count(500))
    noise = make(len(samples), take.rate, random) * take.samples.std() * 10 ** (level_db / 20)
    seams_ms = [ms + 500 for ms in take.seams_ms]
    return replace(take, samples=to_samples(samples + noise), at_ms=take.at_ms + 500, seams_ms=seams_ms)


def replies_of(takes: list[Take], shortest_ms: float) -> Iterator[Take]:
    """Join lines, a breath apart, into replies of at least this length."""
    pieces: list[np.ndarray] = []
    for take in takes:
        pieces += [take.samples, np.zeros(take.count(200), np.int16)]
        if sum(map(len, pieces[:-1])) >= take.count(shortest_ms):
            yield Take(np.concatenate(pieces[:-1]), take.rate)
            pieces = []


def outcomes(fault: Fault, takes: list[Take], count: int, random: Generator) -> Iterator[tuple[bool, bool]]:
    """Yield for each take whether the fault was found within 40 ms of its place, and whether surely."""
    replies = [take for take in replies_of(takes, fault.shortest_ms) if take.length_ms < 12_000]
    for take, codec in islice(zip(cycle(replies), cycle(fault.codecs)), count):
        take = faults.at_level(take, random.uniform(-9, -1))
        if codec == "ulaw":  # An "s" that a phone line cannot carry is no place to hear a fault.
            take = replace(take, samples=resample(take.samples, take.rate, 8000), rate=8000)
        try:
            take = fault.plant(take, random)
        except ValueError:
            continue  # The line is too short to hold this fault.
        take = take if fault.room_db is None else with_room(take, fault.room_db, random)
        hits = [
            flaw
            for flaw in examine([faults.through(take, codec).clip()])
            if flaw.kind in fault.kinds.split()
            and take.at_ms - 40 <= flaw.end_ms
            and flaw.at_ms <= take.at_ms + take.duration_ms + 40
        ]
        yield bool(hits), any(map(fails, hits))


def fails(flaw: Flaw) -> bool:
    """Return whether a flaw fails a call that sets no limits."""
    return flaw.severity == "fail"


def found_rows(voices: dict[str, list[Take]], only: list[str], count: int) -> Iterator[list[str]]:
    """Yield the share found in each voice, then in all but espeak-ng, and the share of those that fail."""
    for number, fault in enumerate(FAULTS):
        if fault.kinds.split()[0] in only:
            random = np.random.default_rng(number)
            found = {
                voice: list(outcomes(fault, takes, round(count * fault.share), random))
                for voice, takes in voices.items()
            }
            yield [fault.name, *_shares(found)]
    if "unspoken_text" in only:
        found = {voice: list(_unspoken(takes)) for voice, takes in voices.items()}
        yield ["Three quarters unspoken", *_shares(found)]


def _unspoken(takes: list[Take]) -> Iterator[tuple[bool, bool]]:
    for take in takes:
        if take.text and take.length_ms > 2500:
            voice = labelled(replace(take, samples=take.samples[: len(take.samples) // 4]).clip()).voice
            speech_ms = voice[-1][1] - voice[0][0] if voice else 1
            is_sure = too_fast_to_be_whole(take.text, speech_ms)
            yield is_sure or letters_a_second(take.text, speech_ms) > 25, is_sure


def _shares(found: dict[str, list[tuple[bool, bool]]]) -> list[str]:
    natural = [each for voice, results in found.items() if "espeak" not in voice for each in results] or [
        (0, 0)
    ]
    cells = [f"{100 * np.mean(results, axis=0)[0]:.0f}" if results else "" for results in found.values()]
    return [*cells, *(f"**{100 * share:.0f}**" for share in np.mean(natural, axis=0)), str(len(natural))]


def alarm_row(name: str, takes: Iterable[Take], verbose: bool) -> list[str]:
    """Count what is found in takes that have nothing wrong with them."""
    failures, warnings, length_ms, checked = Counter[str](), Counter[str](), 0.0, []
    for number, take in enumerate(takes):
        length_ms += take.length_ms
        clip = labelled(take.clip())
        checked.append(bool(clip.voice))
        for flaw in examine([clip]):
            (failures if fails(flaw) else warnings)[flaw.kind] += 1
            if verbose:
                print(
                    name,
                    number,
                    take.rate,
                    flaw.kind,
                    flaw.at_ms,
                    flaw.sure,
                    dict(flaw.facts),
                    file=sys.stderr,
                )
    counts = [
        ", ".join(f"{n} `{kind}`" for kind, n in each.most_common()) or "0" for each in (failures, warnings)
    ]
    return [name, f"{length_ms / 60_000:.0f}", f"{100 * np.mean(checked):.1f}% of {len(checked)}", *counts]


def _every_way(takes: list[Take], random: Generator) -> Iterator[Take]:
    for take, codec, has_room in product(takes, CODECS, (False, True)):
        take = faults.in_chunks(faults.at_level(take, random.uniform(-9, -1)), random)
        yield faults.through(with_room(take, random.uniform(-30, -20), random) if has_room else take, codec)


def _one_way(takes: Iterable[Take], codecs: tuple[str, ...], random: Generator) -> Iterator[Take]:
    for take, codec in zip(takes, cycle(codecs)):
        yield faults.through(faults.at_level(take, random.uniform(-9, -1)), codec)


def alarm_rows(voices: dict[str, list[Take]], verbose: bool) -> Iterator[list[str]]:
    """Yield a row for each voice, for each edit that is no fault, and for sounds that are not speech."""
    random = np.random.default_rng(0)
    for voice, takes in voices.items():
        yield alarm_row(voice, _every_way(takes, random), verbose)
    speech = [take for takes in voices.values() for take in takes[:24]]
    for name, change in ("behind a noise gate", faults.gated), ("with pauses of zeros", faults.with_pauses):
        yield alarm_row(
            f"All, {name}", _one_way((change(take, random) for take in speech), CODECS, random), verbose
        )
    yield alarm_row("All, as MP3 or GSM", _one_way(speech, ("mp3", "gsm"), random), verbose)
    yield alarm_row(
        "Tones and beeps", _one_way((faults.stand_in(random) for _ in range(100)), CODECS, random), verbose
    )
    pieces = (np.insert(sounds.music(48_000, 8000, random), [24_000] * 800, 0) for _ in range(60))
    music = (Take(to_samples(piece * 2000), 8000) for piece in pieces)
    yield alarm_row("Music with a hole", _one_way(music, CODECS, random), verbose)


def cost_rows(takes: list[Take]) -> Iterator[list[str]]:
    """Time the checks on unbroken speech whose voice is known, as it is after a call."""
    for rate in 8000, 24000, 48000:
        minute = np.resize(
            np.concatenate([resample(take.samples, take.rate, rate) for take in takes]), 60 * rate
        )

        def speech(minutes: int, minute: np.ndarray = minute, rate: int = rate) -> list[Clip]:
            return [labelled(Clip(rate, lambda: iter([minute] * minutes)))]

        clips, started = speech(2), time.process_time()
        examine(clips)
        cells = [f"{rate // 1000} kHz", f"{120 / (time.process_time() - started):.0f}"]
        for clips in speech(1), speech(5):
            tracemalloc.start()
            examine(clips)
            cells.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
            tracemalloc.stop()
        yield cells


def main() -> None:
    """Print the tables."""
    kinds = [*dict.fromkeys(fault.kinds.split()[0] for fault in FAULTS), "unspoken_text"]
    parts = [*kinds, "alarms", "cost"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("voices", nargs="*", default=list(TEST))
    parser.add_argument("--lines", type=int, default=600, help="the most lines to take from each voice")
    parser.add_argument(
        "--takes", type=int, default=24, help="the most faults of a sort to plant in each voice"
    )
    parser.add_argument("--only", nargs="+", default=parts, choices=parts)
    parser.add_argument("--verbose", action="store_true", help="list each false alarm")
    options = parser.parse_args()
    voices = {name_of(voice): takes_of(voice, options.lines) for voice in options.voices}
    if set(options.only) & set(kinds):
        head = ["Found, %", *voices, "All", "Fail", "Takes"]
        print_table(head, found_rows(voices, options.only, options.takes))
    if "alarms" in options.only:
        head = ["Clean audio", "Minutes", "Checked as speech", "Failures", "Warnings"]
        print_table(head, alarm_rows(voices, options.verbose))
    if "cost" in options.only:
        head = ["Rate", "Times real time", "Peak memory, 1 minute", "5 minutes"]
        print_table(head, cost_rows([take for takes in voices.values() for take in takes[:24]]))


if __name__ == "__main__":
    main()
