"""Which results are takes of the same thing, and so may be counted together."""

from collections import defaultdict
from collections.abc import Sequence

from gate.model.batch import final_takes
from gate.model.result import Result


def network_of(result: Result) -> str:
    """Name the network that a call went over. A replay is no further take of a live call, and is marked."""
    if result.protocol == "recording":
        return "recording"
    return result.profile + (" (replay)" if result.replay_of else "")


def release_of(result: Result) -> str:
    """Name the release that was called, by its label and its build stamp. It is empty if there is neither."""
    label, stamp = result.label, result.build.agent
    return f"{label} ({stamp})" if label and stamp and label != stamp else label or stamp or ""


def distinct(results: Sequence[Result]) -> list[Result]:
    """Return the results that count: one of each set of identical replays, and no take that was placed again."""
    kept: dict[object, Result] = {}
    for result in final_takes(results):
        same = (
            result.replay_of,
            result.profile,
            result.player,
            result.seed,
            result.duration_ms,
            result.summary,
        )
        kept.setdefault(same if result.replay_of else id(result), result)
    return list(kept.values())


def row_names(results: Sequence[Result], *, by_release: bool = True) -> list[tuple[str, str]]:
    """Return each result's scenario, and what sets it apart from that scenario's other takes.

    Two takes over one network may be counted together only if both parts are the same.
    """
    setups = [_setup(result, by_release) for result in results]
    values: dict[tuple[str, str], set[str]] = defaultdict(set)
    for result, setup in zip(results, setups, strict=True):
        if result.duration_ms:  # a call that never connected shows no stamp, and is no other release for that
            for name, words in setup.items():
                values[result.scenario, name].add(words)
    return [
        (result.scenario, ", ".join(w for name, w in setup.items() if len(values[result.scenario, name]) > 1))
        for result, setup in zip(results, setups, strict=True)
    ]


def _setup(result: Result, by_release: bool) -> dict[str, str]:
    release = {"release": release_of(result) or "no build shown", "client": f"client {result.build.client}"}
    return (release if by_release else {}) | {
        "player": f"player {result.player}",
        "agent": result.agent,
        "protocol": result.protocol,
        "parallel": f"{result.parallel} at once",
    }
