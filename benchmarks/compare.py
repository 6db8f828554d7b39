"""How often `playgate compare` is wrong: `python -m benchmarks.compare [CALLS]`.

For each agent and network it places CALLS whole calls on the virtual clock, and as many to the same agent made
300 ms slower. It then compares sets of 10 takes that are drawn from them. Two sets never share a call.
"""

import sys
import tempfile
from collections import Counter
from random import Random
from unittest.mock import patch

from gate.report.comparison import compare
from gate.report.measures import Tolerance
from pipeline.providers.scripted import ScriptedReplier
from tests.harness import lines, virtual_call

TAKES, DRAWS, ADDED_MS = 10, 500, 300.0
# The profile, and the sigma of the agent's thinking time. That is drawn for each turn, lognormal around 400 ms.
CASES = (("clean", 0.1), ("clean", 0.3), ("hotel-wifi", 0.3), ("clean", 0.5))


def place(profile, sigma, added_ms, seed):
    chance, reply = Random(seed), ScriptedReplier.reply

    def unevenly(_, request):
        return reply(ScriptedReplier(added_ms + 400 * chance.lognormvariate(0, sigma)), request)

    scenario = {"agent": {"reference": {"greeting": False}}, "greeting": "none", "lines": lines(3)}
    with tempfile.TemporaryDirectory() as folder, patch.object(ScriptedReplier, "reply", unevenly):
        judgement = virtual_call(folder, scenario, profiles=(profile,), seed=seed)
        result = judgement.result
        judgement.run.close()
    return result


def verdicts(pairs):
    counts = Counter(compare(before, after, Tolerance(200)).verdict for before, after in pairs)
    return ", ".join(f"{counts[name] / DRAWS:.1%} {name}" for name in ("fail", "inconclusive", "pass"))


def main(calls):
    for profile, sigma in CASES:
        usual = [place(profile, sigma, 0.0, seed) for seed in range(calls)]
        slower = [place(profile, sigma, ADDED_MS, calls + seed) for seed in range(calls)]
        sample = Random(0).sample
        drawn = [sample(usual, 2 * TAKES) for _ in range(DRAWS)]
        print(f"{profile}, sigma {sigma}")
        print("  one agent:", verdicts((takes[:TAKES], takes[TAKES:]) for takes in drawn))
        print(
            "  300 ms slower:",
            verdicts((takes[:TAKES], sample(slower, TAKES)) for takes in drawn),
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 80)
