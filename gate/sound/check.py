"""What every check is."""

from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar

from gate.sound.clip import Flaw
from gate.sound.window import Window


class Check:
    """Hears every window of a call in order, clip after clip. A new one is made for each call."""

    explains: ClassVar[tuple[str, ...]] = ()
    """Kinds that are only side effects of this check's flaws when found in the same place, and so are dropped."""
    joins_ms: ClassVar[float] = 0
    """Flaws of one cause that are no further apart than this make a run."""

    def hear(self, window: Window) -> Iterable[Flaw]:
        """Return the flaws in `window`. Those that begin in its margins are dropped: a neighbour finds them."""
        raise NotImplementedError

    def finish(self) -> Iterable[Flaw]:
        """Return the flaws that only the whole call shows."""
        return ()

    def tell(self, run: list[Flaw]) -> Iterable[Flaw]:
        """Return what to report of a run of flaws, once those that another check explains are gone."""
        return [joined(run)]


def joined(run: list[Flaw]) -> Flaw:
    """Return one flaw that covers a run in one clip. Its message can use `count`."""
    first, end_ms = run[0], max(flaw.end_ms for flaw in run)
    facts = {**first.facts, "count": len(run)}
    return replace(first, duration_ms=end_ms - first.at_ms, sure=any(flaw.sure for flaw in run), facts=facts)
