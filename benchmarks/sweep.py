"""Sweeps and `tune` beside the first release, and `fix`: `python -m benchmarks.sweep [MAHIMAHI_TRACE...]`.

The release's code is taken from git. Both replay the same two-minute call, which the release records, and
they take turns, so that both meet the same load. Times are CPU time, and a sweep's is its best round.
"""

import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

import soundfile

from gate.judge.players import smallest_fix
from gate.judge.verdict import Judgement
from gate.model.records import Ended, Received
from gate.model.settings import MEDIA, Settings
from gate.model.wire import Packet
from gate.store.agent_audio import Ingest
from gate.store.run import open_run
from gate.store.timeline import header_for
from gate.store.writer import RunWriter
from netem import load_profile
from netem.importers import import_recording
from player.codecs import resample
from player.opus import OpusEncoder
from tests.harness import LINES, lines, virtual_call

RELEASE = "6a01157"
ROOT = Path(__file__).parent.parent
ROUNDS = 40
SEEDS = 2

RECORD = """
import sys
from tests.harness import lines, virtual_call
agent = {"protocol": sys.argv[2], "reference": {"pace": 1}}
print(virtual_call(sys.argv[1], {"agent": agent, "lines": lines(8)}).run.dir)
"""
# Reads a run and a profile from each line, and prints how fast the sweep was and what it counted.
SWEEP = """
import functools, json, sys, time
from netem import load_profile
{imports}
judged, profile_of = functools.cache(lambda run: Judgement(open_run(run))), functools.cache(load_profile)
for line in sys.stdin:
    run, spec = json.loads(line)
    call = judged(run), profile_of(spec), judged(run).run.settings.player
    tally_seeds(*call, range(1))
    start = time.process_time()
    tally = tally_seeds(*call, range({seeds}))
    speed = {seeds} * call[0].call.end_ms / 1000 / (time.process_time() - start)
    print(json.dumps([speed, [tally.failed, tally.underruns, tally.wait_ms(0.95)]]), flush=True)
"""
IMPORTS = (
    "from gate.folder import open_run; from gate.judge import Judgement; from gate.sweep import tally_seeds",
    "from gate.store.run import open_run; from gate.judge.verdict import Judgement; "
    "from gate.jobs.sweep import tally_seeds",
)


def mobile_trace():
    """Return two minutes of a mahimahi trace: 1 to 12 Mbit/s, with a gap every 15 s or so."""
    chance, at_ms, rows = random.Random(0), 0.0, []
    while at_ms < 120_000:
        until_ms, spacing_ms = at_ms + 1000, 12 / chance.uniform(1, 12)
        while at_ms < until_ms:
            rows.append(str(int(at_ms := at_ms + chance.expovariate(1 / spacing_ms))))
        at_ms += chance.uniform(100, 900) * (chance.random() < 0.07)
    return "\n".join(rows)


def sweeps(trees, cases):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    scripts = [SWEEP.format(imports=imports, seeds=SEEDS) for imports in IMPORTS]
    sweepers = [
        subprocess.Popen([sys.executable, "-c", script], cwd=tree, **pipes)
        for tree, script in zip(trees, scripts, strict=True)
    ]

    def ask(sweeper, case):
        print(json.dumps(case), file=sweeper.stdin, flush=True)
        return json.loads(sweeper.stdout.readline())

    for name, case in cases.items():
        rounds = [[ask(sweeper, case) for sweeper in sweepers] for _ in range(ROUNDS)]
        (before, counted), (now, counts) = map(max, zip(*rounds, strict=True))
        same = "the same figures" if counted == counts else f"other figures: {counted} and {counts}"
        print(f"{name}: {before:,.0f} and now {now:,.0f} times real time ({now / before:.1f}x), {same}")
    for sweeper in sweepers:
        sweeper.communicate()


def tune(tree, run, spec):
    """Return the CPU seconds of the whole command on one core, and what it found."""
    words = [sys.executable, "-m", "gate", "tune", run, "--profile", spec, "--jobs", "1", "--json"]
    with subprocess.Popen(words, cwd=tree, stdout=subprocess.PIPE) as command:
        found = json.loads(command.stdout.read())
        usage = os.wait4(command.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime, found["player"] or found["obstacle"]


def over_rtp(folder, spec):
    """Return the source of a call whose greeting is two minutes of 20 ms packets."""
    speech, encoder = resample(*soundfile.read(LINES / "03.flac", dtype="int16"), 48_000), OpusEncoder()
    payloads = [p for at in range(0, len(speech) - 960, 960) for p in encoder.encode(speech[at : at + 960])]
    profile = load_profile(spec)
    settings = Settings(link=profile.to_dict(), transport="webrtc", media=MEDIA["webrtc"], player="jitter")
    with contextlib.closing(RunWriter(folder, header_for(settings, ""), [])) as writer:
        ingest, send, records = Ingest(writer, None), profile.datagrams("down", 0).send, []
        for number in range(6000):
            audio = ingest.packet(Packet(1, number, 960 * number, payloads[number % len(payloads)]))
            times_ms = send(at_ms := 100.0 + 20 * number, 90)
            records.append(Received(at_ms, min(times_ms, default=at_ms), 90, [audio], "", True, not times_ms))
        for record in sorted(records, key=lambda record: record.at_ms):
            writer.write(record)
        writer.write(Ended(125_000.0))
    return Judgement(open_run(writer.dir)).source


def over_websocket(folder, spec):
    scenario = {"agent": {"reference": {"pace": 1}}, "lines": lines(8)}
    return virtual_call(folder, scenario, profiles=(spec,), player="immediate").source


def fixes(folder):
    """Time the search for `fix` on failing two-minute calls."""
    specs = ("hotel-wifi", "outage 3s every 20s hold", "delay 100ms loss gemodel 1% 10%")
    for place, spec in product((over_websocket, over_rtp), specs):
        source = place(folder, spec)
        assert any(gap.kind == "underrun" for gap in source.heard.gaps)
        start_s = time.process_time()
        fix = smallest_fix(source)
        print(f"fix {place.__name__}, {spec}: {time.process_time() - start_s:.2f} s for {fix}")


def main(folder):
    fixes(folder)
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True).stdout
    (release := folder / "release").mkdir()
    subprocess.run(["tar", "-x"], cwd=release, input=archive, check=True)
    subprocess.run(
        [sys.executable, "-m", "compileall", "-q", "gate", "netem", "player"], cwd=release, check=True
    )
    realtime, twilio = (
        subprocess.check_output(
            [sys.executable, "-c", RECORD, folder, protocol], cwd=release, text=True
        ).strip()
        for protocol in ("realtime", "twilio")
    )
    cases = {spec: (realtime, spec) for spec in ("hotel-wifi", "4g", "bursty")} | {
        "twilio, 4g": (twilio, "4g")
    }
    (made_up := folder / "a made-up trace").write_text(mobile_trace())
    for trace in (made_up, *map(Path, sys.argv[1:])):
        (profile := folder / f"{trace.name}.yaml").write_text(import_recording(trace).to_yaml())
        cases[trace.name] = (realtime, str(profile))
    sweeps((release, ROOT), cases)
    for spec in ("hotel-wifi", "4g"):
        (before_s, was), (now_s, found) = (tune(tree, realtime, spec) for tree in (release, ROOT))
        print(
            f"tune, {spec}: {before_s:.1f} s for {was}, and now {now_s:.1f} s for {found} ({before_s / now_s:.1f}x)"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
