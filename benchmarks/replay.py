"""Speed of sweeps, and how time and memory grow: `python -m benchmarks.replay [--long]`."""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter

from gate.jobs.sweep import tally_seeds
from netem import load_profile
from tests.harness import command, lines, virtual_call


def timed(*arguments):
    """Wall seconds, and the peak memory of the largest process."""
    start = time.perf_counter()
    process = subprocess.Popen(command(*arguments), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1)
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def call_of(folder, rounds):
    """Eight lines take two minutes. The agent sends 40 ms chunks at real time."""
    return virtual_call(folder, {"agent": {"reference": {"pace": 1}}, "lines": lines(8) * rounds})


def sweeps(folder):
    short, wifi = call_of(folder, 1), load_profile("hotel-wifi")
    for judgement, seeds in ((short, 200), (call_of(folder, 10), 20)):
        tally_seeds(judgement, wifi, "content", range(1))
        start = time.process_time()
        tally_seeds(judgement, wifi, "content", range(seeds))
        ratio = seeds * judgement.call.end_ms / 1000 / (time.process_time() - start)
        print(f"a call of {judgement.call.end_ms / 1000:.0f} s on one core: {ratio:,.0f} times real time")
    for seeds in (100, 1000):
        seconds, memory_mb = timed("replay", short.run.dir, "--profile", "hotel-wifi", "--seeds", seeds)
        print(f"{seeds} seeds on every core: {seconds:.1f} s, peak {memory_mb:.0f} MB")
    print(f"tune: {timed('tune', short.run.dir, '--profile', 'hotel-wifi')[0]:.1f} s")
    bursty = load_profile("bursty")
    for player in ("fixed:300ms", "fixed:450ms", "content"):
        counts = sorted(tally_seeds(short, bursty, player, [seed]).underruns for seed in range(200))
        print(
            f"bursty, {player}: underruns min {counts[0]}, median {counts[100]}, mean {sum(counts) / 200:.1f}, "
            f"max {counts[-1]}; none on {Counter(counts)[0]} and ten or more on {sum(n >= 10 for n in counts)} of 200"
        )


def overlaps(folder):
    scenario = {"agent": {"reference": {"barge_in": False}}, "lines": lines(8)}
    for completion in ("done", "done,heard", "heard,quiet", "text,done,heard,quiet"):
        counters = virtual_call(folder, scenario, completion=completion).result.counters
        print(
            f"{completion}: {counters.overlapping_chunks} chunks overlap {counters.overlapping_lines} lines"
        )


def long_calls(folder):
    for rounds in (1, 10):
        run = call_of(folder, rounds).run
        report = timed("report", run.dir, "--out", folder)
        replay = timed(
            "replay", run.dir, "--profile", "hotel-wifi", "--player", "fixed:300ms", "--out", folder
        )
        print(
            f"a call of {run.ended.at_ms / 60_000:.0f} min: judged and reported in {report[0]:.1f} s "
            f"({report[1]:.0f} MB), replayed and reported in {replay[0]:.1f} s ({replay[1]:.0f} MB)"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for measure in (long_calls,) if "--long" in sys.argv else (sweeps, overlaps):
            measure(scratch)
