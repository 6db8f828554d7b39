"""A call that the gate placed and played itself. Only this sort can be replayed over another network."""

from dataclasses import replace
from functools import cached_property

import msgspec

from gate.call.engine import Call
from gate.evidence.replay import AgentArrivals, Replay
from gate.evidence.retiming import retimed
from gate.evidence.saved_turns import finish, saved_endings
from gate.evidence.source import Source
from gate.evidence.stalls import NOTABLE_MS, Backlog
from gate.model.heard import HeardCall
from gate.model.records import Record
from gate.model.settings import Settings
from netem import Profile, load_profile
from player.jitter import JitterBuffer


class DirectCall(Source):
    """Reads a live call or a saved replay, over any transport."""

    @cached_property
    def heard(self) -> HeardCall:
        """The call as it happened, from the times at which the shaper let each message through."""
        run = self.run
        call = Call(run.settings, endings=saved_endings(run))
        for record in run.received:
            if record.lost or record.at_ms <= run.ended.at_ms:
                call.take(record)
        finish(call, run.ended.at_ms, run.records)
        stats = call.player.stats() if isinstance(call.player, JitterBuffer) else None
        return replace(self._with_evidence(call.as_heard()), rtp_stats=stats)

    @cached_property
    def arrivals(self) -> AgentArrivals:
        """The agent's messages before the shaper."""
        return AgentArrivals.cut(self.heard)

    @cached_property
    def arrivals_without_stalls(self) -> AgentArrivals:
        """The same with the gate's own long stalls taken out, so that they do not pass for the agent's pacing."""
        stalls = [stall for stall in self.heard.stalls if stall.duration_ms >= NOTABLE_MS]
        return retimed(self.arrivals, stalls, "early") if stalls else self.arrivals

    def settings_with(
        self, *, profile: Profile | None = None, player: str | None = None, seed: int | None = None
    ) -> Settings:
        """Make the settings for a replay."""
        old = self.run.settings
        new = msgspec.structs.replace(
            old, player=player or old.player, seed=old.seed if seed is None else seed
        )
        if profile is not None:
            new.profile, new.link = profile.name, profile.to_dict()
        new.stop_unobservable |= new != old
        return new

    def replay(self, settings: Settings, profile: Profile, keep: list[Record] | None = None) -> HeardCall:
        """Play the call under other settings. `keep` collects the timeline of the replay."""
        return Replay(self.arrivals_without_stalls, settings, profile, keep).run().as_heard()

    def under_player(self, player: str) -> HeardCall:
        """Play the call over the same link with another player."""
        return self.replay(self.settings_with(player=player), self.run.profile)

    def without_shaper(self) -> HeardCall | None:
        """Play the call on the `clean` profile, unless its own profile changed nothing."""
        if not self.run.profile.shapes:
            return None
        clean = load_profile("clean")
        settings = self.settings_with(profile=clean)
        settings.stop_unobservable = self.run.settings.stop_unobservable
        return Replay(self.arrivals, settings, clean).run().as_heard()

    def without_stalls(self, backlog: Backlog) -> HeardCall:
        """Play the call with other times for the messages that were read after each stall."""
        arrivals = retimed(self.arrivals, self.heard.stalls, backlog)
        return Replay(arrivals, self.run.settings, self.run.profile).run().as_heard()
