"""Sorts an agent's audio, text and tool events into replies, with ids or without."""

from math import inf

from player.chunks import Chunk, Reply
from player.gaps import CLOSURE_MS

# A reply that stops inside speech is more likely stalled than over.
STALLED_QUIET_MS = 5000.0
# No audio for this long across a tool's end means that the agent was waiting for it.
TOOL_WAIT_MS = 250.0
SENTENCE_END_MS = 50.0
# With no ids, a break this long that outlasts the caller's line separates the old reply from the answer.
YIELD_MS = 500.0
# Where events travel apart from the audio, the audio can trail its own audio-done by this much.
TRAIL_MS = 1000.0
MAX_TEXT_CHARS = 20_000


class Replies:
    """The replies of one call, and what is known of the agent's tools and its latest speech."""

    def __init__(self, *, has_done: bool, quiet_ms: float, events_apart: bool = False) -> None:
        self.has_done = has_done
        self.quiet_ms = quiet_ms
        self.all: list[Reply] = []
        self.open_tools: dict[str, float] = {}  # id: when it started
        self.tool_events = 0
        self.last_tool_ms = -inf
        self.last_speech_ms = -inf
        self.any_text = False
        self.busy = False  # the agent says that more is to come
        self.ever_idle = False  # it has also said when no more was
        self.prompt_is_next = False  # the agent has said that its next reply is an idle prompt
        self.events_apart = events_apart
        self._by_id: dict[str | None, Reply] = {}
        self._last_tool = (-inf, -inf)  # start and end of the last one to finish
        self._tail_quiet_ms = inf
        self._last_text_ms = -inf
        self._whole_filler: Reply | None = None
        self._stopped_dead = False
        self._line = (inf, inf)

    @property
    def inside_speech(self) -> bool:
        """Whether the latest audio stopped inside speech."""
        return self._tail_quiet_ms < 1

    @property
    def may_be_in_word(self) -> bool:
        """Whether the quiet since the latest speech is short enough to be part of a word."""
        return self._tail_quiet_ms < CLOSURE_MS

    def cancel(self, now_ms: float, reply: Reply) -> None:
        """Note that the agent took a reply back."""
        reply.cancelled_ms = min(reply.cancelled_ms, now_ms)
        if reply.last_speech_ms >= self.last_speech_ms:
            self._stopped_dead = False
            self._tail_quiet_ms = inf  # it was cut on purpose, so nothing is stalled

    def window_ms(self) -> float:
        """How long a silence must last to mean that the reply is over."""
        closure = self.may_be_in_word
        # A stream that never stops sending fills a stall with silence, and only the cut shows it.
        suspect = closure and self._stopped_dead if self.has_done else closure or self._stopped_dead
        stalled = self.inside_speech or suspect
        return max(self.quiet_ms, STALLED_QUIET_MS) if stalled else self.quiet_ms

    def caller_speaks(self, start_ms: float, end_ms: float) -> None:
        """Note when the caller's next line sounds."""
        self._line, self.prompt_is_next = (start_ms, end_ms), False

    def begin(self, now_ms: float, id: str | None, speaker: str | None = None) -> Reply:
        """Open a new reply, or name the one whose audio has overtaken the event that announces it."""
        reply = self.find(None) if self.events_apart and id is not None else None
        if reply and reply.id is None and reply.open and now_ms < reply.last_speech_ms + TRAIL_MS:
            reply.id, reply.tool_events, reply.speaker = id, self.tool_events, speaker
        else:
            self.all.append(reply := Reply(id, now_ms, self.tool_events, speaker))
        reply.is_prompt, self.prompt_is_next = reply.is_prompt or self.prompt_is_next, False
        self._by_id[id] = reply
        return reply

    def find(self, id: str | None) -> Reply | None:
        """The reply of that id; with no id, the latest."""
        return self._by_id.get(id) if id is not None else self.all[-1] if self.all else None

    def audio(self, now_ms: float, id: str | None, chunk: Chunk) -> Reply | None:
        """Whose chunk this is. Quiet audio opens no reply unless it names one."""
        reply = self._by_id.get(id) if id is not None else self._unnamed(now_ms, chunk)
        if reply is None:
            if id is None and not chunk.speech:
                self._tail_quiet_ms += chunk.duration_ms
                return None
            reply = self.begin(now_ms, id)
        elif reply.cancelled_ms < inf:
            return reply
        elif reply.done_ms < inf and chunk.speech and self._yielded(now_ms, reply):
            reply = self.begin(now_ms, id)  # an agent that gives every response the same id
        elif reply.tool_events != self.tool_events and self._waited_for_tool(now_ms, reply, chunk):
            reply = self._resume(now_ms, reply)
        if reply.first_chunk is None:
            reply.first_chunk = chunk
        reply.last_chunk = chunk
        reply.last_chunk_ms = now_ms
        if chunk.speech or chunk.stops_dead:
            self._stopped_dead = chunk.stops_dead
        if chunk.speech:
            reply.last_speech_ms = self.last_speech_ms = now_ms
            if reply.first_speech_ms == inf:
                reply.first_speech_ms = now_ms
                reply.stand_in = chunk.stand_in
            if chunk.unclear:
                reply.unclear_ms += chunk.duration_ms
            self._tail_quiet_ms = chunk.duration_ms - chunk.speech[-1][1]
        else:
            self._tail_quiet_ms += chunk.duration_ms
        return reply

    def continues(self, reply: Reply, id: str | None) -> bool:
        """Return whether audio under this id joins `reply` whenever it comes, short of the quiet window."""
        line_start_ms, line_end_ms = self._line
        stopped = reply.began_ms < line_start_ms or reply.last_speech_ms < line_end_ms
        if self.events_apart or (id is None and not self.has_done and stopped and line_end_ms < inf):
            return False
        return self.find(id) is reply and reply.open and reply.tool_events == self.tool_events

    def _unnamed(self, now_ms: float, chunk: Chunk) -> Reply | None:
        if not self.all:
            return None
        reply = self.all[-1]
        if self.events_apart:
            # A reply may be announced while the one before it is still coming.
            for earlier in self.all[-2:]:
                ended_ms = min(earlier.done_ms, earlier.cancelled_ms)
                flowing = now_ms - earlier.last_speech_ms < TOOL_WAIT_MS or self.inside_speech
                if earlier.has_speech and flowing and now_ms < ended_ms + TRAIL_MS:
                    reply = earlier if not reply.has_speech else reply
            if not reply.open:
                return reply if now_ms < min(reply.done_ms, reply.cancelled_ms) + TRAIL_MS else None
        if not reply.open:
            return None
        if not reply.has_speech or self.has_done:
            return reply
        if now_ms > max(reply.last_speech_ms, reply.last_heard_ms) + self.window_ms():
            return None
        return None if self._yielded(now_ms, reply) else reply

    def _yielded(self, now_ms: float, reply: Reply) -> bool:
        """Whether it fell silent for a line of the caller's, so that what comes now answers that line."""
        line_start_ms, line_end_ms = self._line
        stopped = reply.began_ms < line_start_ms or -inf < reply.last_speech_ms < line_end_ms
        return stopped and now_ms >= max(line_end_ms, reply.last_speech_ms + YIELD_MS)

    def _waited_for_tool(self, now_ms: float, reply: Reply, chunk: Chunk) -> bool:
        started_ms, ended_ms = self._last_tool
        if ended_ms > reply.began_ms and ended_ms - max(started_ms, reply.last_speech_ms) >= TOOL_WAIT_MS:
            return True
        # Where an audio-done ends a reply, quiet audio that keeps coming is a pause within it.
        by_chunks = self.has_done and not self.events_apart
        if not reply.has_speech or not (chunk.speech or by_chunks):
            return False
        if reply is self._whole_filler and self._last_text_ms >= self.last_tool_ms and not self.open_tools:
            return self._tail_quiet_ms >= SENTENCE_END_MS
        # The tool ran beside the filler. Only a break after a sentence shows that the filler is over.
        wait_ms = self.quiet_ms if self.open_tools else TOOL_WAIT_MS
        since_ms = reply.last_chunk_ms if by_chunks else reply.last_speech_ms
        broke_off = now_ms - since_ms >= wait_ms and self._tail_quiet_ms >= SENTENCE_END_MS
        return broke_off or (bool(chunk.speech) and not reply.open and not self.events_apart)

    def _resume(self, now_ms: float, old: Reply) -> Reply:
        """Audio that resumes after a wait for a tool is a new reply, even under the old id."""
        old.done_ms = min(old.done_ms, now_ms)
        reply = self.begin(now_ms, old.id, old.speaker)
        if self._last_text_ms >= self.last_tool_ms:
            # Its words came ahead of its audio, and were filed under the old reply.
            old.text, _, reply.text = old.text.rpartition("\n")
        return reply

    def text(self, now_ms: float, id: str | None, text: str, *, answer: bool = False) -> None:
        """`answer`: these words are known to follow the last tool, though their audio runs on from a filler."""
        reply = self.find(id)
        if id is None and reply is not None and not reply.open:
            trails = (
                not reply.text
                and reply.tool_events == self.tool_events
                and not reply.began_ms < self._line[0] < inf
            )
            reply = reply if trails else None
        elif reply is not None and reply.done_ms < inf and reply.text and self._yielded(now_ms, reply):
            reply = None
        reply = reply or self.begin(now_ms, id)
        if reply.text and self._last_text_ms < self.last_tool_ms:
            reply.text += "\n"
        if len(reply.text) < MAX_TEXT_CHARS:
            reply.text += text[:MAX_TEXT_CHARS].replace("\n", " ")
        self._last_text_ms = now_ms
        self.any_text = True
        if answer and not self.open_tools:
            reply.tool_events = self.tool_events

    def tool_started(self, now_ms: float, id: str, *, silent: bool) -> None:
        """Note that a tool was called. No speech need follow a `silent` one."""
        self.open_tools.setdefault(id, now_ms)
        # A sentence that is all there, in words and in sound, does not trail: what follows the tool answers.
        latest = self.find(None)
        said = (
            latest
            and latest.text.rstrip().endswith(tuple(".?!…。"))
            and self._tail_quiet_ms >= SENTENCE_END_MS
        )
        self._whole_filler = latest if said else None
        self._count_tool_event(now_ms, silent)

    def tool_ended(self, now_ms: float, id: str, *, silent: bool) -> None:
        """Note that a tool has returned."""
        if id in self.open_tools:
            self._last_tool = (self.open_tools.pop(id), now_ms)
            self._count_tool_event(now_ms, silent)

    def _count_tool_event(self, now_ms: float, silent: bool) -> None:
        # No speech follows a silent tool, so it turns no answer into a filler.
        if not silent:
            self.tool_events += 1
            self.last_tool_ms = now_ms
