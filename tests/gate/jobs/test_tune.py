"""The search for a prebuffer, on made-up seeds."""

from random import Random

import pytest

from gate.jobs.tune import search
from gate.judge.players import MAX_PREBUFFER_MS, STEP_MS, next_prebuffer_ms


def plain_search(low_ms, suspects, allowed, failing):
    """Every try replays every suspect."""
    high_ms = None
    while (high_ms or MAX_PREBUFFER_MS) - low_ms > STEP_MS and len(suspects) > allowed:
        next_ms = next_prebuffer_ms(low_ms, high_ms)
        if len(failed := failing(next_ms, suspects)) > allowed:
            low_ms, suspects = next_ms, failed
        elif (high_ms := next_ms) == 0:
            return 0
    return min(MAX_PREBUFFER_MS, low_ms + STEP_MS)


@pytest.mark.parametrize("case", range(40))
def test_it_finds_what_replaying_every_suspect_would_and_repeats_no_replay(case):
    chance, asked = Random(case), []
    scale_ms, allowed = chance.choice([1, 200, 700, 4000]), chance.choice([0, 2, 10])
    needs_ms = [scale_ms * chance.lognormvariate(0, 0.4) - 10 for _ in range(60)]

    def failing(prebuffer_ms, seeds):
        asked.extend((prebuffer_ms, seed) for seed in seeds)
        # Another prebuffer moves the turns, so a seed can fail with a longer one than it held with.
        return [
            s for s in seeds if prebuffer_ms < needs_ms[s] * Random(f"{s} {prebuffer_ms}").uniform(0.7, 1.3)
        ]

    found_ms = search(-STEP_MS, list(range(60)), allowed, failing)
    assert len(asked) == len(set(asked))
    assert found_ms == plain_search(-STEP_MS, list(range(60)), allowed, failing)
