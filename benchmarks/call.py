"""What a live call costs: `python -m benchmarks.call`. The agent runs apart, and is not counted."""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.rig import cpu_s, served_agent
from gate.live.loop import TICK_MS
from tests.harness import command


def help_ms():
    def once():
        start = time.perf_counter()
        subprocess.run(
            [Path(sys.executable).with_name("playgate"), "--help"], check=True, capture_output=True
        )
        return (time.perf_counter() - start) * 1000

    return statistics.median(once() for _ in range(15))


def idle_share():
    """The cost of only waking as often as the gate does, which on a virtual machine is much of a call's."""

    async def wake():
        for _ in range(500):
            await asyncio.sleep(TICK_MS / 1000)

    start_s, start_cpu_s = time.monotonic(), time.process_time()
    asyncio.run(wake())
    return (time.process_time() - start_cpu_s) / (time.monotonic() - start_s)


def measure(name, url, out):
    words = command("run", "--agent", url, "--out", out, "--json")
    gate = subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    marks = []  # the wall and CPU time of each line of progress
    for text in gate.stderr:
        if text.startswith(("PASS", "FAIL", "INCONCLUSIVE")):
            verdict_s = time.monotonic()
            break
        if text.startswith("  0:") and not marks:  # the builds, which bear the time at which they are shown
            zero_s = time.monotonic() - float(text.split()[0].partition(":")[2])
        if text.startswith("  0:"):
            marks.append((time.monotonic(), cpu_s(gate.pid)))
    result = json.loads(gate.stdout.read())
    usage, exit_s = os.wait4(gate.pid, 0)[2], time.monotonic()
    (start_s, start_cpu_s), (last_s, last_cpu_s) = marks[0], marks[-1]
    hang_up_s = zero_s + result["duration_ms"] / 1000
    print(
        f"{name:10} {result['verdict']}: {(last_cpu_s - start_cpu_s) / (last_s - start_s):.1%} of a core in the "
        f"call, peak {usage.ru_maxrss * 1024 / 1e6:.0f} MB, verdict {verdict_s - hang_up_s:.1f} s and exit "
        f"{exit_s - hang_up_s:.1f} s after hang-up"
    )


if __name__ == "__main__":
    print(f"--help     {help_ms():.0f} ms")
    print(f"idle loop  {idle_share():.1%} of a core")
    with served_agent() as host, tempfile.TemporaryDirectory() as out:
        measure("realtime", f"ws://{host}/realtime?pace=1", out)
        measure("twilio", f"ws://{host}/twilio?pace=1", out)
        measure("WebRTC", f"http://{host}/realtime", out)
