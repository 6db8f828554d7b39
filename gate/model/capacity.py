"""`capacity.json`: how many calls at once an agent holds, and what each step measured."""

from math import ceil
from typing import Literal, Self

from msgspec import Struct

from gate.model.result import Result
from gate.model.wording import counted

Limit = Literal["agent", "rig"]


class Step(Struct, frozen=True):
    """A number of calls that were placed at once."""

    calls: int  # on all machines together
    placed: int  # on this one
    passed: int
    limited_by: Limit | None  # None if it held
    why: str
    margin_ms: float | None  # the least in any call
    voice_to_voice_ms: float | None  # the median of all turns
    voice_to_voice_p95_ms: float | None
    cpu_percent: float  # of this machine, at its busiest
    runs: list[str]

    @classmethod
    def of(
        cls, calls: int, results: list[Result], cpu_percent: float, limited_by: Limit | None, why: str
    ) -> Self:
        """Sum a step up. Calls that the test machine spoiled add no figures."""
        judged = [result for result in results if not result.spoiled]
        waits_ms = sorted(
            ms for r in judged for turn in r.turns if (ms := turn.voice_to_voice_ms) is not None
        )
        median_ms, slow_ms = (
            waits_ms[ceil(share * len(waits_ms)) - 1] if waits_ms else None for share in (0.5, 0.95)
        )
        margin_ms = min((ms for r in judged if (ms := r.counters.margin_ms) is not None), default=None)
        passed, runs = sum(result.passed for result in results), [result.run_dir for result in results]
        return cls(
            calls,
            len(results),
            passed,
            limited_by,
            why,
            margin_ms,
            median_ms,
            slow_ms,
            round(cpu_percent),
            runs,
        )


class Capacity(Struct, frozen=True):
    """The outcome of the search."""

    holds: int
    limited_by: Limit | Literal["max"]
    summary: str
    steps: list[Step]

    @classmethod
    def of(cls, holds: int, limited_by: Limit | Literal["max"], why: str, steps: list[Step]) -> Self:
        """Put the outcome in words. `why` says what ended the search."""
        held = f"{counted(holds, 'call')} at once"
        if limited_by == "max":
            summary = f"The agent holds {held}, which is all that --max allowed."
        elif limited_by == "agent":
            summary = f"The agent holds {held if holds else 'no call'}: {why}"
        else:
            known = f"The agent holds at least {held}, and its" if holds else "The agent's"
            summary = f"{known} limit was not found: {why}."
        return cls(holds, limited_by, summary, steps)
