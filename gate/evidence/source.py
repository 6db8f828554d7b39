"""What every sort of saved run can give the judge: the call as it was heard, and as it might have been."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from gate.call.tracks import CallerTrack, agent_track
from gate.evidence.background import background_tracks
from gate.evidence.stalls import joined_stalls
from gate.model.heard import HeardCall
from gate.model.records import Note, Recorded
from gate.store.run import Run
from player.codecs import Samples, to_samples
from player.device import NullDevice

_SILENT_AGENT_RATE = 16_000
_BLOCK_MS = 5000.0


class Source(ABC):
    """Reads one sort of saved run. A method that returns None cannot be applied to that sort."""

    def __init__(self, run: Run) -> None:
        self.run = run

    @property
    @abstractmethod
    def heard(self) -> HeardCall:
        """The call as it happened."""

    def under_player(self, player: str) -> HeardCall | None:
        """Play the same arrivals with another player."""
        return None

    def without_shaper(self) -> HeardCall | None:
        """Play the call as it would have gone on the `clean` profile."""
        return None

    @cached_property
    def rate(self) -> int:
        """The sample rate of `heard.wav`."""
        return self.run.audio.rate if self.run.audio else _SILENT_AGENT_RATE

    def agent_track(self) -> NullDevice:
        """Make a track of the agent as heard, gaps included."""
        read = self.run.audio.read if self.run.audio else lambda *_: np.empty(0, np.int16)
        return agent_track(self.heard.played, self.heard.media, read, self.rate)

    def blocks(self) -> Iterator[Samples]:
        """Yield the call in two columns: the agent as heard, and the caller. Sample 0 is time 0."""
        agent = self.agent_track()
        caller = CallerTrack(
            self.heard.turns, self.run.line_audio, self.rate, background=self.run.background()
        )
        beside, until_ms = background_tracks(self.run.records, self.rate), 0.0
        while until_ms < self.heard.end_ms:
            until_ms = min(until_ms + _BLOCK_MS, self.heard.end_ms)
            heard = agent.pull(until_ms)
            for track in beside:
                heard = to_samples(heard + track.pull(until_ms).astype(float))
            yield np.column_stack((heard, caller.pull(until_ms)))

    def _with_evidence(self, call: HeardCall) -> HeardCall:
        """Add what only the saved run holds."""
        run = self.run
        return replace(
            call,
            audio=run.audio,
            ended=run.ended,
            records=run.records,
            received=run.received,
            stalls=joined_stalls(run.records),
            shaped=run.profile.shapes,
            link_stalls=run.profile.stalls("down", run.settings.seed, call.end_ms),
            link_bps=run.profile.rate_bps("down"),
            recorded=next((record for record in run.records if isinstance(record, Recorded)), None),
            client_build=run.header.client_build,
            notes=[record.message for record in run.records if isinstance(record, Note)],
        )
