"""Reads the results of many calls together: which takes count, and which calls are missing."""

import os
from collections import Counter
from collections.abc import Sequence

from gate.model.result import Result
from gate.model.settings import Shard
from gate.model.wording import counted

_MOST_SHARDS = 1000  # an edited run could claim any number


def final_takes(results: Sequence[Result]) -> list[Result]:
    """Return the results that count: all but the spoiled takes that were placed again."""
    retaken = {(r.retake_of, r.scenario, r.profile, r.seed) for r in results if not r.replay_of}
    return [
        r for r in results if not (r.spoiled and (folder_name(r), r.scenario, r.profile, r.seed) in retaken)
    ]


def folder_name(result: Result) -> str:
    """Return the name of a run's folder, by which its retake refers to it."""
    return os.path.basename(os.path.abspath(result.run_dir))


def missing_calls(results: Sequence[Result]) -> list[str]:
    """Return a sentence for each shard that is missing from the results, or lacks some of its calls."""
    found = Counter(r.shard for r in final_takes(results) if r.shard and not r.replay_of)
    sentences = []
    for count, calls in sorted({(shard.count, shard.calls) for shard in found}):
        for index in range(1, min(count, calls, _MOST_SHARDS) + 1):
            have, due = found[Shard(index, count, calls)], len(range(index - 1, calls, count))
            if not have:
                sentences.append(f"shard {index} of {count} is missing, with {counted(due, 'call')}")
            elif have < due:
                sentences.append(f"shard {index} of {count} has only {have} of its {due} calls")
    return sentences
