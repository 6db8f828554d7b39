"""One call as the caller lives it: the script, the player and the completion rule, on any clock.

It takes the agent's events as they come out of the shaper, and decides when each line is spoken. A live
call and a replay both run this class, and what it decides depends on the events' times alone.
"""

from collections.abc import Callable, Iterable, Sequence
from math import inf, nextafter

from gate import events as ev
from gate.call.waiting import AFTER_PROMPT_MS, Waiting
from gate.model.heard import HeardCall
from gate.model.records import Received, Record
from gate.model.settings import DAY_MS, Settings
from gate.model.turns import Ending, Outcome, ReceivedEvent, Tool, Turn, turn_at
from player import completion
from player.buffer import Buffer
from player.chunks import Reply
from player.gaps import Gap, find_gaps
from player.jitter import JitterBuffer
from player.playback import Playback
from player.replies import YIELD_MS, Replies
from player.rules import Rule


def make_player(settings: Settings) -> Playback:
    """Make the player that the settings name."""
    rule = Rule.parse(settings.player)
    if settings.media.rtp:
        return JitterBuffer(rule, settings.latency_ms)
    return Buffer(rule, settings.latency_ms)


def _began_as_background(reply: Reply, turn: Turn) -> bool:
    """Until the agent first speaks, other sound counts as its reply. If that played during the line, it is ambience."""
    return reply.stand_in and reply.first_speech_ms < turn.voiced_to_ms


class Call:
    """The engine of a call. When it is over, `as_heard` gives the record that is judged."""

    def __init__(
        self,
        settings: Settings,
        player: Playback | None = None,
        interrupt_at: Callable[[int], float | None] = lambda line: None,
        endings: Sequence[Ending] | None = None,
    ) -> None:
        """With `interrupt_at`, a replay keeps an interruption in its recorded place.

        With `endings`, each turn ends when a saved run says that it did, whatever the rule says today.
        """
        self._endings = None if endings is None else list(endings)
        self.settings = settings
        self.signals = set(settings.signals)
        self.player = player or make_player(settings)
        self.replies = Replies(
            has_done="done" in self.signals,
            quiet_ms=self._default_quiet_ms,
            events_apart=settings.media.events_apart,
        )
        self.turns: list[Turn] = []
        self.tools: dict[str, Tool] = {}
        self.events: list[ReceivedEvent] = []
        self.dropped_after_clear: list[tuple[ReceivedEvent, Reply]] = []
        self.clears: list[tuple[ReceivedEvent, Reply]] = []  # each clear, with each reply that it cut short
        self.closed: ReceivedEvent | None = None
        self.unheard_at_close_ms = 0.0
        self.stamp: str | None = None
        self.end_ms = inf
        self.on_cleared: Callable[[Reply, float], None] = lambda reply, heard_ms: None
        self._interrupt_at = interrupt_at
        self.wake_ms = inf  # nothing is decided before this
        self.due: tuple[float, Outcome] = (inf, "open")  # the turn's end, as last planned
        self.not_before_ms = 0.0  # a live call that is being told its past cannot speak in it
        self._now_ms = 0.0
        self._flowing: Reply | None = None
        self._begin_turn(0, 0.0)
        self._ready_ms = inf if settings.handshake else 0.0
        self._plan()

    @property
    def conditions(self) -> list[str]:
        """The chosen completion conditions that this connection can observe."""
        hidden = {"text", "done"} - self.signals
        if "tools" in self.signals:
            hidden.discard("text")  # its half about tools can be seen
        return [name for name in self.settings.completion if name not in hidden]

    @property
    def ready(self) -> bool:
        """Whether the handshake is over."""
        return self._ready_ms < inf

    @property
    def _default_quiet_ms(self) -> float:
        return self.settings.quiet_ms if "tools" in self.signals else self.settings.blind_quiet_ms

    def turn_at(self, at_ms: float) -> Turn:
        """Find the turn that was under way at a time."""
        return turn_at(self.turns, at_ms)

    def gaps(self, since: int = 0) -> list[Gap]:
        """Find the gaps that the caller has heard, leaving out the player's first `since` breaks."""
        lines = [
            (turn.voiced_from_ms, turn.voiced_to_ms) for turn in self.turns[1:] if not turn.backchannel_of
        ]
        return [gap for gap in find_gaps(self.player, lines, since) if gap.at_ms < self.end_ms]

    def as_heard(self) -> HeardCall:
        """Make the record of the finished call."""
        return HeardCall(
            settings=self.settings,
            end_ms=self.end_ms,
            turns=self.turns,
            replies=self.replies.all,
            played=self.player.played,
            gaps=self.gaps(),
            signals=frozenset(self.signals),
            conditions=self.conditions,
            ready=self.ready,
            any_text=self.replies.any_text,
            stamp=self.stamp,
            closed=self.closed,
            unheard_at_close_ms=self.unheard_at_close_ms,
            events=self.events,
            tools=list(self.tools.values()),
            clears=self.clears,
            dropped_after_clear=self.dropped_after_clear,
            unplayed=[chunk for chunk, _ in self.player.waiting()],
        )

    def advance(self, now_ms: float) -> None:
        """Decide all that is due by now. Call it again at `wake_ms`."""
        while self.wake_ms <= now_ms:
            self._now_ms = max(self._now_ms, self.wake_ms)
            self.player.advance(self._now_ms)
            self._plan()

    def receive(self, now_ms: float, arrived_ms: float, events: Iterable[ev.Event]) -> None:
        """Take the events of one message, which reached the shaper at `arrived_ms` and leaves it now."""
        if self.wake_ms <= now_ms:
            self.advance(now_ms)
        if self.end_ms < inf:
            return
        self._now_ms = now_ms
        replan = False
        for event in events:
            if type(event) is ev.Audio:
                replan |= self._audio(now_ms, arrived_ms, event)
            else:
                self.player.advance(now_ms)
                replan |= self._event(ReceivedEvent(arrived_ms, now_ms, event))
        if replan:
            self._plan()

    def take(self, record: Record) -> None:
        """Take a record of the timeline. Most sorts of record mean nothing to the engine."""
        if type(record) is Received:
            if record.lost:
                self.miss(record.events)
            else:
                self.receive(record.at_ms, record.arrived_ms, record.events)

    @property
    def endings_known(self) -> int:
        """How many `endings` the call has been given."""
        return len(self._endings or ())

    def follow(self, ending: Ending) -> None:
        """Add to the `endings` that the call was given."""
        assert self._endings is not None
        self._endings.append(ending)
        self.wake_ms = min(self.wake_ms, ending.at_ms)

    def miss(self, events: Iterable[ev.Event]) -> None:
        """Learn what the shaper dropped. It will not be heard, but it tells the checks what was lost."""
        for event in events:
            if isinstance(event, ev.Audio):
                self.player.miss(event)

    def stop(self, now_ms: float) -> None:
        """Break the call off."""
        self.advance(now_ms)
        if self.end_ms == inf:
            self._now_ms = now_ms
            self.player.advance(now_ms)
            self._due(self.turns[-1])
            self._hang_up()

    def _audio(self, now_ms: float, arrived_ms: float, audio: ev.Audio) -> bool:
        replies = self.replies
        in_word = not audio.speech and replies.may_be_in_word
        reply = replies.audio(now_ms, audio.reply, audio)
        if reply is not None and reply.cancelled_ms < inf and not replies.events_apart:
            self.player.cleared_ms += audio.duration_ms
            if audio.speech:
                self.dropped_after_clear.append((ReceivedEvent(arrived_ms, now_ms, audio), reply))
            return False
        self.player.feed(now_ms, audio, reply)
        if not audio.speech:
            if audio.sound and self.ready:
                self.waiting.hear_sound(now_ms, audio)
                return True
            # Quiet audio resets no timer. It may show that a word is over, or be what fills the prebuffer.
            if in_word:
                return True
            if self._flowing is None:
                return self.player.speech_until_ms > now_ms
        elif reply is not self._flowing:
            self._note_overtaken(arrived_ms, reply)
            return True
        # More of the same answer can only put the next line off, so it need not be planned chunk by chunk.
        # The quiet window is cut short if this turns out to be an idle prompt.
        self.wake_ms = min(self.wake_ms, now_ms + replies.quiet_ms, now_ms + AFTER_PROMPT_MS)
        return False

    def _note_overtaken(self, arrived_ms: float, reply: Reply | None) -> None:
        """On a slower link, a reply can still be in the shaper when the line that interrupts it begins."""
        turn = self.turns[-1]
        if reply and arrived_ms < turn.start_ms and turn.line and turn.line.interrupt_ms is not None:
            for replies in (turn.cut_into, self.turns[-2].answers):
                replies += [] if reply in replies else [reply]

    def _event(self, seen: ReceivedEvent) -> bool:
        """Returns whether the event may change when the next line is due."""
        now_ms, replies = seen.at_ms, self.replies
        match event := seen.event:
            case ev.Text():
                replies.text(now_ms, event.reply, event.text, answer=event.answer)
                return self.turns[-1].met.get("text") == inf
            case ev.Mark():
                self.player.mark(now_ms, event.name)
                return False
            case ev.ReplyStart():
                known = replies.find(event.reply) if event.reply is not None else None
                if known is None or not known.open:
                    replies.begin(now_ms, event.reply, event.speaker)
                else:
                    known.speaker = known.speaker or event.speaker
            case ev.AudioDone():
                if (reply := replies.find(event.reply)) and reply.done_ms == inf:
                    reply.done_ms = now_ms
                    self.player.finish(now_ms, reply)
            case ev.Busy():
                # An agent that has gone through a whole turn without saying that it is idle never will.
                replies.ever_idle |= not event.busy
                answered = any(turn.answers for turn in self.turns[-3:-1])
                replies.busy = event.busy and (replies.ever_idle or not answered)
            case ev.Clear():
                self._clear(seen, event.reply)
            case ev.ToolStart() if event.call not in replies.open_tools:
                if ended := self.tools.pop(event.call, None):
                    self.tools[f"{event.call}@{ended.start_ms}"] = ended  # an id used again
                self.tools[event.call] = Tool(event.name, now_ms)
                replies.tool_started(now_ms, event.call, silent=event.name in self.settings.silent_tools)
            case ev.ToolStart() if not self.tools[event.call].name:  # a protocol may learn the name later
                self.tools[event.call].name = event.name
            case ev.ToolEnd() if event.call in replies.open_tools:
                tool = self.tools[event.call]
                tool.end_ms = now_ms
                replies.tool_ended(now_ms, event.call, silent=tool.name in self.settings.silent_tools)
            case ev.Ready():
                self.events.append(seen)
                self._ready_ms = min(self._ready_ms, now_ms)
            case ev.Observed():
                self.signals.update(event.signals)
                replies.has_done = "done" in self.signals
                self._set_quiet(self.turns[-1])
            case ev.Stamp():
                self.stamp = self.stamp or event.build
            case ev.Closed() if self.closed is None:
                self.closed = seen
                self.unheard_at_close_ms = sum(self.player.unheard_speech(now_ms).values())
                self.player.finish(now_ms)
            case ev.Overload() | ev.Blocked():
                self.events.append(seen)
                self.stop(now_ms)
            case ev.Transfer():
                self.events.append(seen)
                self.turns[-1].transferred = True
            case ev.BackgroundSound():
                self.events.append(seen)
                return False
            case ev.CallerTurn() | ev.AgentError() | ev.CutOff() | ev.IdlePrompt() | ev.Malformed():
                replies.prompt_is_next |= isinstance(event, ev.IdlePrompt)
                self.events.append(seen)
                return False
        return True

    def _clear(self, seen: ReceivedEvent, id: str | None) -> None:
        now_ms, replies = seen.at_ms, self.replies
        unheard = self.player.unheard_speech(now_ms)
        if id is not None:
            named = replies.find(id)
            if named is None or named.cancelled:
                return
            cut = {named, *unheard} if named in unheard else {named}
        else:
            # Agents clear at the start of every turn. A reply that was over and heard is not cancelled by it.
            recent = replies.all[self.turns[-1].first_reply :]
            flowing = replies.inside_speech and now_ms - replies.last_speech_ms < YIELD_MS
            owed = (r for r in recent if r.open and r.first_chunk and (replies.has_done or flowing))
            cut = {*unheard, *owed}
            for reply in recent:
                if reply.open and reply.first_chunk and reply not in cut:
                    reply.done_ms = now_ms
        # Over WebRTC the server holds the queue; a client plays out what it was sent.
        if not replies.events_apart and (id is None or cut & unheard.keys()):
            self.player.clear(now_ms)
        for reply in sorted(cut, key=lambda reply: reply.began_ms):
            if reply in unheard or (reply.has_speech and reply.open):
                self.clears.append((seen, reply))
            replies.cancel(now_ms, reply)
            self.on_cleared(reply, self.player.heard_ms(reply))

    def _plan(self) -> None:
        """End the turn if it is due by now; else note when to look again."""
        while self.end_ms == inf and not self._put_off_planning():
            turn = self.turns[-1]
            self.due = due_ms, outcome = self._due(turn)
            if due_ms <= self._now_ms < self.not_before_ms:
                due_ms, self._flowing = self.not_before_ms, None
            saved = None
            if self._endings is not None:
                saved = self._endings[turn.number] if turn.number < len(self._endings) else Ending(inf)
                # If the rule is not due at the saved time, an event of that same moment ended the turn.
                due_ms = saved.at_ms if due_ms <= saved.at_ms else nextafter(saved.at_ms, inf)
            if due_ms > self._now_ms:
                self.wake_ms = min(due_ms, max(self.player.wake_ms(), self._now_ms + 0.001))
                return
            if saved:
                self._now_ms = max(turn.start_ms, saved.at_ms)
                outcome, turn.met = saved.outcome or outcome, saved.met or turn.met
            turn.outcome, turn.end_ms = outcome, self._now_ms
            turn.tool_events = self.replies.tool_events
            turn.open_tools = [self.tools[id].name or id for id in self.replies.open_tools]
            if outcome == "timeout":
                self.replies.open_tools.clear()
                self.replies.busy = False
            cannot_go_on = saved.last if saved else self.closed or not self.ready or outcome == "endless"
            # Where a voice cannot be told from its background, more lines would show nothing more.
            cannot_go_on = cannot_go_on or (not saved and outcome == "timeout" and turn.is_unclear)
            if cannot_go_on or turn.number == len(self.settings.lines):
                self._hang_up()
            else:
                self._begin_turn(turn.number + 1, self._now_ms)

    def _put_off_planning(self) -> bool:
        """A live call always needs to know when the turn is due. A sweep does not."""
        return False

    def _hang_up(self) -> None:
        self.end_ms, self.wake_ms = self._now_ms, inf

    def _due(self, turn: Turn) -> tuple[float, Outcome]:
        """When and how this turn ends if nothing more arrives."""
        settings, replies, player = self.settings, self.replies, self.player
        asked = turn.backchannel_of or turn
        recent = replies.all[asked.first_reply :]
        if asked.tool_owed:
            # What the last turn's tool brings in over this line answers that turn, and not this one.
            recent = [reply for reply in recent if not asked.start_ms < reply.began_ms < asked.voiced_to_ms]
        answering = recent if not asked.line or asked.line.silent else [r for r in recent if not r.is_prompt]
        turn.answers = completion.answers(answering, asked.start_ms, asked.voiced_to_ms)
        if turn.backchannel_of:
            asked.answers = turn.answers or asked.answers
        asked.shows_tool = replies.last_tool_ms > asked.start_ms
        closed_ms = self.closed.at_ms if self.closed else inf
        conditions = self.conditions
        turn.met = completion.moments(conditions, turn.answers, replies, player, closed_ms)
        if self.closed:
            has_result = not asked.awaits_result or asked.result_ms is not None or asked.is_longer_than_filler
            is_optional = self.waiting.silence_ms() is not None and not turn.cut_into
            heard_ms = player.speech_until_ms if player.wake_ms() == inf else inf
            return heard_ms, "completed" if (turn.answers and has_result) or is_optional else "closed"
        if not self.ready:
            # Loading a page and its steps have time limits of their own.
            return DAY_MS if settings.media.played_by == "page" else settings.timeout_ms, "timeout"

        cut_in_ms = self._cut_in_ms(turn)
        self._flowing = turn.answers[-1] if turn.answers and "quiet" in conditions else None
        if cut_in_ms is not None:
            if cut_in_ms < inf:
                return max(cut_in_ms, turn.spoken_ms), "interrupted"
            self._flowing = None
            if not all(_began_as_background(reply, turn) for reply in turn.answers):
                return max(self._now_ms, turn.spoken_ms) + settings.timeout_ms, "timeout"  # until it plays
        due = self.waiting.due(self._now_ms, self._ready_ms, recent)
        if self.waiting.may_shorten:
            self._flowing = None
        return due

    def _cut_in_ms(self, turn: Turn) -> float | None:
        """When the next line interrupts: infinity until speech is heard, None if it waits its turn."""
        lines = self.settings.lines
        if turn.number == len(lines) or (after_ms := lines[turn.number].interrupt_ms) is None:
            return None
        if (recorded_ms := self._interrupt_at(turn.number + 1)) is not None:
            return recorded_ms
        return min((self._answer_heard_ms(reply, turn) for reply in turn.answers), default=inf) + after_ms

    def _answer_heard_ms(self, reply: Reply, turn: Turn) -> float:
        if not _began_as_background(reply, turn):
            return reply.first_heard_ms
        spoken = (one for one in self.player.played if one.reply is reply and one.chunk.speech)
        return next((one.start_ms + one.chunk.speech[0][0] for one in spoken if not one.chunk.stand_in), inf)

    def _begin_turn(self, number: int, now_ms: float) -> None:
        if number == 0:
            self._add_turn(Turn(0, None, 0.0, 0.0, -inf, 0.0, 0))
            return
        line, before, replies = self.settings.lines[number - 1], self.turns[-1], self.replies
        unheard = self.player.unheard_speech(now_ms)
        first = before.first_reply
        while first < len(replies.all) - 1 and replies.all[first] not in unheard:
            first += 1
        turn = Turn(
            number,
            line,
            start_ms=now_ms,
            voiced_from_ms=now_ms + line.voiced_from_ms,
            voiced_to_ms=now_ms + line.voiced_to_ms,
            spoken_ms=now_ms + line.duration_ms,
            first_reply=first,
            tool_owed=any(reply.tool_events != replies.tool_events for reply in before.answers[-1:]),
            transferred=before.transferred,
        )
        if line.interrupt_ms is not None:
            turn.cut_into = [reply for reply in before.answers if reply in unheard or reply.open]
        if line.backchannel:
            turn.backchannel_of = before.backchannel_of or before
        else:
            replies.caller_speaks(turn.start_ms, turn.voiced_to_ms)
        self._add_turn(turn)

    def _add_turn(self, turn: Turn) -> None:
        following = next(iter(self.settings.lines[turn.number : turn.number + 1]), None)
        self.turns.append(turn)
        self.waiting = Waiting(self.settings, turn, following, self.replies, self.player)
        self._flowing = None
        self._set_quiet(turn)

    def _set_quiet(self, turn: Turn) -> None:
        line = (turn.backchannel_of or turn).line
        own_ms = line.quiet_ms if line else None
        self.replies.quiet_ms = self._default_quiet_ms if own_ms is None else own_ms
