"""A recording of a call that somebody else played."""

from functools import cached_property
from math import inf

from gate.events import Audio
from gate.evidence.source import Source
from gate.model.heard import HeardCall
from gate.model.turns import Turn
from player.chunks import Reply
from player.verbatim import Verbatim


class Recording(Source):
    """Reads a run that `playgate check` saved from an audio file."""

    @cached_property
    def heard(self) -> HeardCall:
        """The recording as one long reply, with no caller."""
        run, player, reply = self.run, Verbatim(), Reply(None, 0.0, 0)
        for record in run.received:
            for event in record.events:
                if isinstance(event, Audio):
                    player.feed(record.at_ms, event, reply)
        end_ms = run.ended.at_ms
        turns = [Turn(0, None, 0.0, 0.0, -inf, 0.0, 0, end_ms=end_ms)]
        call = HeardCall(
            settings=run.settings, end_ms=end_ms, turns=turns, replies=[reply], played=player.played
        )
        return self._with_evidence(call)
