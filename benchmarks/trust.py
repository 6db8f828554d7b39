"""How often a verdict is wrong: `python -m benchmarks.trust [CALLS] [--live] [--only TEXT]`.

It goes round every case of `tests/trust_cases.py` on every protocol. On the virtual clock, each call draws its voice,
pace, chunk size and thinking time from its own seed. The voices other than the bundled one need Piper.
Live, calls are placed six at a time with `--retakes 2`, half of them with every core saturated.
"""

import argparse
import contextlib
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import count, islice
from pathlib import Path
from unittest import mock
from urllib.parse import urlencode

import numpy as np
import soundfile

from benchmarks.rig import served_agent
from gate.jobs.workers import cores
from gate.sound.files import read_audio
from pipeline import script
from pipeline.audio import Clip
from pipeline.providers.scripted import recordings
from pipeline.sounds import Loop
from tests.harness import playgate, virtual_call, write_scenario
from tests.trust_cases import GROUPS, Case

CACHE = Path(tempfile.gettempdir(), "playgate-trust-voices")
VOICES = {
    "ljspeech": None,
    "john": "en/en_US/john/medium/en_US-john-medium",
    "cori": "en/en_GB/cori/high/en_GB-cori-high",
}


@dataclass
class Trial:
    """One call to place."""

    seed: int
    group: str
    name: str
    case: Case
    protocol: str
    voice: str
    options: dict

    def scenario(self, agent):
        return {"agent": agent, "greeting": "none", "lines": self.case.lines, **self.case.keys}

    def mark(self, result):
        """Say how its result compares with the right one."""
        found = {finding["kind"] for finding in result["findings"]}
        if result["verdict"] != self.case.verdict:
            return "inconclusive" if result["verdict"] == "inconclusive" else f"false {result['verdict']}"
        return "other kind" if self.case.kinds and found.isdisjoint(self.case.kinds.split()) else "right"


def trials(only, first_seed):
    cases = [
        (group, name, case, protocol)
        for group, named in GROUPS.items()
        for name, case in named.items()
        for protocol in case.protocols
        if only in f"{group}: {name}: {protocol}"
    ]
    random.Random(0).shuffle(cases)
    for seed in count(first_seed):
        draw = random.Random(seed)
        group, name, case, protocol = cases[seed % len(cases)]
        drawn = {
            "pace": draw.choice([1.05, 2, 10]),
            "chunk": draw.choice(["20ms", "40ms", "100ms"]),
            "think": f"{draw.randrange(50, 600)}ms",
        }
        options = {"greeting": "false", **drawn, **case.options}
        yield Trial(seed, group, name, case, protocol, draw.choice(list(VOICES)), options)


@cache
def clips_of(voice):
    """The sentences that the cases use, in another voice. They are rendered once and kept."""
    if VOICES[voice] is None:
        return {}
    texts = [*script.sentences(*script.ANSWERS[:3]), script.ASIDE, script.IDLE_PROMPT]
    paths = {text: CACHE / voice / f"{number:02}.flac" for number, text in enumerate(texts)}
    for text, path in paths.items():
        if not path.exists():
            from scripts.render_speech import say

            path.parent.mkdir(parents=True, exist_ok=True)
            soundfile.write(path, np.pad(say(text, VOICES[voice], 24000), (1440, 4320)), 24000)
    return {text: Clip(*read_audio(path)) for text, path in paths.items()}


def on_virtual_clock(chosen):
    for rate in (
        8000,
        24_000,
    ):  # Office talk is made once from the agent's sentences, so before any are replaced.
        Loop("office", 0).take(1, rate)
    for trial in chosen:
        with tempfile.TemporaryDirectory() as folder, mock.patch.dict(recordings(), clips_of(trial.voice)):
            scenario = trial.scenario({"protocol": trial.protocol, "reference": trial.options})
            yield trial, json.loads(virtual_call(folder, scenario).result.to_json())


@contextlib.contextmanager
def saturated():
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(cores())]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def live(chosen, parallel):
    with served_agent() as host:
        for half, load in ((chosen[::2], contextlib.nullcontext), (chosen[1::2], saturated)):
            with tempfile.TemporaryDirectory() as folder, load():
                for trial in half:
                    trial.voice = "ljspeech"
                    url = f"ws://{host}/{trial.protocol}?{urlencode(trial.options)}"
                    write_scenario(folder, f"trial{trial.seed}", **trial.scenario({"url": url}))
                options = ("--parallel", parallel, "--retakes", 2, "--json", "--out", Path(folder) / "runs")
                done = playgate("run", folder, *options, timeout=7200)
            last_takes = {result["scenario"]: result for result in done.results}
            yield from ((trial, last_takes[f"trial{trial.seed}"]) for trial in half)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", type=int, nargs="?", default=1000)
    parser.add_argument("--live", action="store_true")
    parser.add_argument("--parallel", type=int, default=6)
    parser.add_argument("--only", default="", help="text in 'GROUP: CASE: PROTOCOL'")
    parser.add_argument("--seed", type=int, default=0, help="of the first call")
    given = parser.parse_args()
    chosen = list(islice(trials(given.only, given.seed), given.calls))
    marks = {group: Counter() for group in GROUPS}
    for trial, result in live(chosen, given.parallel) if given.live else on_virtual_clock(chosen):
        marks[trial.group][mark := trial.mark(result)] += 1
        if mark != "right":
            found = sorted({f"{each['kind']}:{each['severity']}" for each in result["findings"]})
            print(f"{mark}: {trial.name}, {trial.protocol}, {trial.voice}, seed {trial.seed}: {found}")
            print(f"    {result['summary']}", flush=True)
    for group, counts in marks.items():
        print(
            f"{group}: {counts.total()} calls: {', '.join(f'{n} {mark}' for mark, n in counts.most_common())}"
        )


if __name__ == "__main__":
    main()
