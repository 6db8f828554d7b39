"""How often a verdict is wrong: `python -m benchmarks.trust [CALLS]`.

Healthy calls, half of them with every core saturated, and as many with one planted fault. Each is one line
and its reply, placed live, six at a time.
"""

import contextlib
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import cycle, islice, product
from pathlib import Path

from benchmarks.rig import served_agent
from gate.jobs.workers import cores
from tests.harness import lines, playgate, write_scenario

PROTOCOLS = ("realtime", "twilio", "pcm")
HEALTHY = ("pace=10", "pace=1", "batch=1s", "odd_bytes=true", "endless_silence=true", "late_done=true")
FAULTS = ("stall", "deaf", "mute", "talk_over", "hang_up", "dropout", "garbled")


@contextlib.contextmanager
def saturated():
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(cores())]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def place(name, host, queries, count):
    with tempfile.TemporaryDirectory() as folder:
        for number, (query, protocol) in enumerate(islice(cycle(product(queries, PROTOCOLS)), count)):
            agent = {"url": f"ws://{host}/{protocol}?greeting=false&{query}"}
            write_scenario(
                folder, f"{number:03}-{protocol}", agent=agent, greeting="none", timeout="4s", lines=lines(1)
            )
        done = playgate(
            "run", folder, "--parallel", 6, "--json", "--out", Path(folder) / "runs", timeout=3600
        )
    verdicts = Counter(result["verdict"] for result in done.results)
    print(
        f"{name}: "
        + ", ".join(f"{verdicts[verdict]} {verdict}" for verdict in ("pass", "fail", "inconclusive"))
    )
    for result in done.results:
        if result["verdict"] != verdicts.most_common(1)[0][0]:
            print(f"  {result['scenario']}: {result['verdict']}: {result['summary']}")


if __name__ == "__main__":
    calls = int(sys.argv[1]) if sys.argv[1:] else 100
    with served_agent() as served:
        place("healthy", served, HEALTHY, calls // 2)
        with saturated():
            place("healthy, cores saturated", served, HEALTHY, calls - calls // 2)
        place("one planted fault", served, [f"fault={fault}" for fault in FAULTS], calls)
