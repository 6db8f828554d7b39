"""One character's answer to one line: reply, speech and tools, each streaming into the next."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

from pipeline import events
from pipeline.audio import Clip
from pipeline.events import Ending, Event, Reply, ToolCall
from pipeline.jobs import Job, ProviderError
from pipeline.latency import Latency
from pipeline.mixer import Mixer, MixerEvent, Segment
from pipeline.options import Options
from pipeline.providers.base import Providers, Request, ToolRound
from pipeline.states import Cause, State, TurnMachine

MOST_TOOL_ROUNDS = 5
REFUSAL = '{"error": "this needs a person\'s permission, and nobody has given it"}'
ABANDONED = '{"error": "cancelled"}'


@dataclass(frozen=True, slots=True)
class TurnContext:
    """What all the turns of a room share."""

    options: Options
    providers: Providers
    mixer: Mixer
    emit: Callable[[Event], None]
    serials: Iterator[int]


@dataclass(slots=True)
class _Part:
    """One reply of the turn, and the tools that it calls."""

    segment: Segment
    writing: Job[str | ToolCall]
    unspoken: deque[str] = field(default_factory=deque)
    speaking: Job[Clip] | None = None
    caption: str = ""  # goes with the first clip of the sentence being made
    sentences: list[tuple[float, str]] = field(default_factory=list)  # with their offsets in the audio
    sent_ms: float = 0.0
    calls: list[ToolCall] = field(default_factory=list)
    outputs: dict[str, str] = field(default_factory=dict)
    tool: Job[str] | None = None
    started: bool = False
    sent: bool = False
    played: bool = False
    client_deadline_ms: float = math.inf  # set while the client owes results and its go-ahead
    go_ahead: bool = False

    @property
    def open_calls(self) -> list[ToolCall]:
        return [call for call in self.calls if call.id not in self.outputs]


class Turn:
    """Writes, speaks and runs the tools of the reply to one line."""

    def __init__(self, now_ms: float, request: Request, latency: Latency, context: TurnContext) -> None:
        self.request = request
        self.latency = latency
        self.heard: list[str] = []  # the sentences that the room has heard at least the start of
        self._context = context
        self._machine = TurnMachine(lambda: context.emit(events.BargeIn(request.character.name)))
        self._machine.advance(Cause.LINE_HEARD)
        self._parts: list[_Part] = []
        latency.called_ms = now_ms
        self._begin_part(now_ms)

    @property
    def state(self) -> State:
        return self._machine.state

    @property
    def wake_ms(self) -> float:
        part = self._parts[-1]
        jobs = (part.writing, part.speaking, part.tool)
        return min(part.client_deadline_ms, *(job.wake_ms for job in jobs if job))

    def hold(self, held: bool) -> None:
        """Keep a turn that has not begun to speak from doing so."""
        self._parts[-1].segment.held = held and self.state is State.THINKING

    def tool_output(self, call_id: str, output: str) -> bool:
        part = self._parts[-1]
        call = next((call for call in part.open_calls if call.id == call_id), None)
        if call is None or part.client_deadline_ms == math.inf:
            return False
        self._finish_tool(part, call, output)
        return True

    def go_ahead(self) -> bool:
        """The client asks for the answer. False if this turn is not waiting for that."""
        part = self._parts[-1]
        part.go_ahead = part.client_deadline_ms != math.inf
        return part.go_ahead

    def poll(self, now_ms: float) -> None:
        try:
            if self._parts[-1].sent:
                self._follow_up(now_ms, self._parts[-1])
            if self.state is not State.LISTENING and not self._parts[-1].segment.complete:
                self._produce(now_ms, self._parts[-1])
        except ProviderError as error:
            self._context.emit(events.Failed(error.provider, str(error)))
            self.stop(now_ms, "failed")

    def stop(self, now_ms: float, ending: Ending) -> None:
        self._end(Cause.BARGE_IN if ending == "barge_in" else Cause.ENDED)
        for part in self._parts:
            for job in (part.writing, part.speaking, part.tool):
                if job:
                    job.cancel()
            self._context.mixer.interrupt(now_ms, part.segment)
            if part.sent:
                for call in part.open_calls:  # or the client would wait for them for ever
                    self._finish_tool(part, call, ABANDONED)
            elif part.started:
                self._context.emit(events.AudioDone(part.segment.reply))
                self._context.emit(events.ReplyEnded(part.segment.reply, ending))

    def _end(self, cause: Cause) -> None:
        self._machine.advance(cause)
        if self._context.mixer.reserved_for is self:
            self._context.mixer.reserved_for = None

    def _begin_part(self, now_ms: float) -> None:
        request, context = self.request, self._context
        trigger: events.Trigger = "membership" if request.arrival else "speech"
        reply = Reply(
            str(next(context.serials)), request.line, request.character.name, request.caller, trigger
        )
        segment = Segment(reply, request.character.priority, partial(self._on_mixer, len(self._parts)), self)
        writing = Job(
            "reply", partial(context.providers.replier.reply, request), now_ms, context.options.timeout_ms
        )
        self._parts.append(_Part(segment, writing))
        context.mixer.add(segment)

    def _produce(self, now_ms: float, part: _Part) -> None:
        for item in part.writing.poll(now_ms):
            if isinstance(item, ToolCall):
                part.calls.append(replace(item, id=f"call_{next(self._context.serials)}"))
                continue
            part.unspoken.append(item)
            if self.latency.first_sentence_ms is None:
                self.latency.first_sentence_ms = now_ms
        while part.speaking or part.unspoken:
            if part.speaking is None:
                part.caption = part.unspoken.popleft()
                speak = partial(self._context.providers.voice.speak, part.caption, self.request.character)
                part.speaking = Job("text to speech", speak, now_ms, self._context.options.timeout_ms)
            for clip in part.speaking.poll(now_ms):
                part.segment.add(now_ms, clip, part.caption)
                part.caption = ""
                if self.latency.first_clip_ms is None:
                    self.latency.first_clip_ms = now_ms
            if not part.speaking.done:
                return
            part.speaking = None
        part.segment.complete = part.writing.done

    def _on_mixer(self, index: int, now_ms: float, event: MixerEvent) -> None:
        part = self._parts[index]
        match event:
            case events.ReplyStarted():
                part.started = True
                self._context.mixer.reserved_for = self
            case events.Said():
                part.sentences.append((part.sent_ms, event.text))
            case events.Audio():
                part.sent_ms += event.duration_ms
                if self.state is State.THINKING:
                    self._machine.advance(Cause.FIRST_FRAME)
                    self.latency.first_frame_ms = now_ms
            case events.Receipt():
                part.played = True
                self.heard += [text for at_ms, text in part.sentences if at_ms < event.played_ms]
                if not part.sent_ms:
                    return  # there was no playback to give a receipt for
        self._context.emit(event)
        if isinstance(event, events.AudioDone):
            part.sent = True
            self._announce_tools(now_ms, part)
            self._context.emit(events.ReplyEnded(event.reply))

    def _announce_tools(self, now_ms: float, part: _Part) -> None:
        for call in part.calls:
            tool = self._context.providers.tools.get(call.name)
            # The arrival belongs to nobody, so there is nobody whose permission it could have.
            if self.request.caller is None and (tool is None or tool.needs_permission):
                part.outputs[call.id] = REFUSAL
                self._context.emit(events.ToolRefused(part.segment.reply, call))
            else:
                self._context.emit(events.ToolCalled(part.segment.reply, call))
        if part.open_calls and self._context.options.tools == "client":
            part.client_deadline_ms = now_ms + self._context.options.timeout_ms

    def _follow_up(self, now_ms: float, part: _Part) -> None:
        if not part.calls:
            if part.played:
                self._end(Cause.ENDED)
            return
        if part.client_deadline_ms == math.inf:
            ready = part.played and self._run_tools(now_ms, part)
        elif not (ready := part.go_ahead and not part.open_calls) and now_ms >= part.client_deadline_ms:
            raise ProviderError("tool", "the client did not send its result and then response.create")
        if not ready:
            return
        if len(self._parts) > MOST_TOOL_ROUNDS:
            raise ProviderError("reply", f"still calling tools after {MOST_TOOL_ROUNDS} rounds")
        results = tuple((call, part.outputs[call.id]) for call in part.calls)
        done = ToolRound(" ".join(text for _, text in part.sentences), results)
        self.request = replace(self.request, rounds=(*self.request.rounds, done))
        self._begin_part(now_ms)

    def _run_tools(self, now_ms: float, part: _Part) -> bool:
        for call in part.open_calls:
            if part.tool is None:
                if (tool := self._context.providers.tools.get(call.name)) is None:
                    raise ProviderError("tool", f"there is no tool named {call.name!r}")
                timeout_ms = self._context.options.timeout_ms + (self._context.options.tool_time_ms or 0.0)
                part.tool = Job("tool", partial(tool.run, call.arguments), now_ms, timeout_ms)
            outputs = part.tool.poll(now_ms)
            if not outputs and not part.tool.done:
                return False
            part.tool.cancel()
            part.tool = None
            self._finish_tool(part, call, "".join(outputs))
        return True

    def _finish_tool(self, part: _Part, call: ToolCall, output: str) -> None:
        part.outputs[call.id] = output
        self._context.emit(events.ToolFinished(part.segment.reply, call, output))
