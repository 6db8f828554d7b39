"""Runs the caller's script on the agent's audio once the voice net has labelled it, a moment after it arrives.

Playback cannot wait for that. So a live call has two engines. `playing` is told everything at once, with labels
by level alone: it drives the marks, the echo and the sound card. `call` is told the same with the final labels,
as they are saved, and it alone decides when a line is spoken.
"""

from collections import deque
from collections.abc import Callable
from math import inf, nextafter

from msgspec.structs import replace

from gate import events as ev
from gate.call.engine import Call
from gate.model.records import Received, Record, Tapped
from gate.model.turns import Ending
from gate.store.labels import Labeller
from player.completion import QUIET_MS

# The verdict is made from the timeline, so the live call needs only its recent past.
_FORGET_MS = 10_000.0
# Sound that has stopped for this long gets no easier to label.
_STOPPED_MS = 300.0


class Script:
    """Both engines of a live call, and the records that wait for their labels."""

    def __init__(
        self, make_call: Callable[[list[Ending] | None], Call], save: Callable[[Record], None]
    ) -> None:
        self.call, self.playing = make_call(None), make_call([])
        self._save = save
        self._waiting: deque[tuple[Record, Labeller | None, list[ev.Audio]]] = deque()
        self._labellers: set[Labeller] = set()
        self._audio_ms = -inf
        self._speech_ms = -inf  # when audio last came that may be speech, by its level

    @property
    def is_behind(self) -> bool:
        """Whether audio came in a burst, so that `advance` has more to label at once."""
        return bool(self._waiting) and any(labeller.has_backlog for labeller in self._labellers)

    def add(self, record: Record, labeller: Labeller | None = None) -> None:
        """Take the next record of the timeline. `labeller` is the one that has its audio."""
        chunks = _chunks(record) if labeller else []
        if labeller and chunks:
            self._labellers.add(labeller)
            self._audio_ms = record.at_ms
            if any(chunk.speech for chunk in chunks):
                self._speech_ms = record.at_ms
            # The labels will change under it, so the engine that cannot wait gets copies.
            if isinstance(record, Received):
                events = [replace(event) if type(event) is ev.Audio else event for event in record.events]
                self.playing.take(replace(record, events=events))
            elif isinstance(record, Tapped):
                self.playing.take(replace(record, audio=replace(record.audio)))
        else:
            self.playing.take(record)
        if self._waiting or chunks or isinstance(record, Received | Tapped):
            self._waiting.append((record, labeller, chunks))
        else:
            self._save(record)

    def advance(self, now_ms: float, unspoken_ms: float) -> None:
        """Decide what is due. The microphone has sent everything up to `unspoken_ms`, so no line starts sooner."""
        self.call.not_before_ms = unspoken_ms
        turn = self.call.turns[-1]
        yielded = bool(turn.cut_into) and not turn.backchannel_of and self._audio_ms < turn.voiced_to_ms
        can_wait = not self._waiting or self._labels_can_wait(now_ms)
        for labeller in self._labellers:
            labeller.work(now_ms, can_wait=can_wait, yielded=yielded)
        if self._waiting:
            self._pass_on()
            if self._waiting and self._must_decide(now_ms):
                self.flush()
        self.call.advance(nextafter(self._waiting[0][0].at_ms, -inf) if self._waiting else now_ms)
        if len(self.call.turns) > self.playing.endings_known + 1:
            self._follow()
        self.playing.advance(now_ms)

    def flush(self) -> None:
        """Label all that waits, as well as that can be done with no more audio."""
        for labeller in self._labellers:
            labeller.flush()
        self._pass_on()

    def _labels_can_wait(self, now_ms: float) -> bool:
        """Whether no line can be due for a while, whatever the audio that waits turns out to hold."""
        call = self.call
        following = call.settings.lines[len(call.turns) - 1 : len(call.turns)]
        return (
            call.due[0] > now_ms
            and call.replies.quiet_ms >= QUIET_MS
            and "quiet" in call.settings.completion
            and not call.waiting.may_shorten
            and not (following and following[0].interrupt_ms is not None)
        )

    def _must_decide(self, now_ms: float) -> bool:
        """Whether the turn is due. Sound that may be a voice gets its time, unless it came too late to count."""
        due_ms, outcome = self.call.due
        since_ms = self._waiting[0][0].at_ms
        may_be_voice = self._speech_ms >= since_ms and now_ms < self._audio_ms + _STOPPED_MS
        return due_ms <= now_ms and (not may_be_voice or due_ms < since_ms or outcome == "interrupted")

    def _pass_on(self) -> None:
        while self._waiting:
            record, labeller, chunks = self._waiting[0]
            if labeller and chunks and labeller.is_waiting(chunks[-1]):
                return
            self._waiting.popleft()
            self._save(record)
            self.call.take(record)

    def _follow(self) -> None:
        turns = self.call.turns
        for turn in turns[self.playing.endings_known : -1]:
            self.playing.follow(Ending(turn.end_ms, turn.outcome, turn.met))
            for engine in (self.call, self.playing):
                engine.player.forget(turns[max(0, turn.number - 2)].start_ms - _FORGET_MS)


def _chunks(record: Record) -> list[ev.Audio]:
    if isinstance(record, Received):
        return [event for event in record.events if type(event) is ev.Audio]
    return [record.audio] if isinstance(record, Tapped) else []
