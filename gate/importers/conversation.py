"""Finds the conversation in the two sides of a recorded call, and puts it in the terms of a scripted one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gate.importers.channel import measure
from gate.importers.turn_taking import EDGE_MS, FoundLine, FoundReply, find_lines, find_replies
from gate.importers.voices import (
    Side,
    callers_words,
    key_tones,
    with_stand_in,
    without_echo,
    without_faint_talk,
    without_leading_hiss,
)
from gate.model.findings import Unchecked
from gate.model.records import LineStarted, TurnEnded
from gate.model.settings import DEAD_AIR_MS, Echo, Limits, Line, Settings
from gate.model.stretches import Stretch, joined, touching
from gate.model.turns import FILLER_MS, Outcome
from gate.model.wording import clock, span
from gate.sound import Clip
from gate.sound.voice import is_clear
from player.codecs import Samples

KEYS_LINE = "the caller's keys"
# A line is cut out with this much around its voice, so that no soft start or end is lost.
_LEAD_MS, _TAIL_MS = 60, 150
# After this long with no answer, a reader should be told that we took the line to need none.
_DOUBTFUL_WAIT_MS = 3000
# A backchannel of this length could as well be "Wait, stop".
_DOUBTFUL_BACKCHANNEL_MS = 800
# A tone this soon after the agent's sound may be its echo.
_AFTER_AGENT_MS = 500


@dataclass(frozen=True)
class Conversation:
    """Who spoke when. Times count from the first sample of both sides."""

    caller: Clip
    found: list[FoundLine]
    agent: Side
    replies: list[FoundReply]
    end_ms: float
    echo: Echo | None = None
    """How the agent's voice came back on the caller's side."""
    doubts: list[Unchecked] = field(default_factory=list)
    words: list[Stretch] = field(default_factory=list)
    """Where the caller speaks. A line with no words in it is made of keys."""

    @cached_property
    def cuts(self) -> list[Stretch]:
        """Where each line's audio lies."""
        voices = [line.voice for line in self.found]
        starts_ms = [max(0.0, voice.start_ms - _LEAD_MS) for voice in voices]
        limits_ms = [*starts_ms[1:], self.end_ms]
        return [
            Stretch(start_ms, min(voice.end_ms + _TAIL_MS, limit_ms))
            for voice, start_ms, limit_ms in zip(voices, starts_ms, limits_ms, strict=False)
        ]

    @cached_property
    def cut_into(self) -> list[list[int]]:
        """For each line, the indexes of the replies that were under way when it began."""
        return [
            [index for index, reply in enumerate(self.replies) if touching(line.cut_into, *reply.voice)]
            for line in self.found
        ]

    @cached_property
    def answers(self) -> list[list[int]]:
        """For the greeting and then each line, the indexes of the replies to it. A backchannel has none."""
        answers: list[list[int]] = [[] for _ in range(len(self.found) + 1)]
        for index, reply in enumerate(self.replies):
            before = (
                number
                for number, line in enumerate(self.found, 1)
                if line.voice.start_ms <= reply.voice.start_ms
                and not line.backchannel
                and index not in self.cut_into[number - 1]
            )
            number = max(before, default=0)
            if number == 0 or reply.voice.end_ms > self.found[number - 1].voice.end_ms:
                answers[number].append(index)
        return answers

    @cached_property
    def lines(self) -> list[Line]:
        """The lines, as a run's settings hold them. One that needed no answer, and got none, expects silence."""
        lines, asked = [], 0
        for number, (found, cut) in enumerate(zip(self.found, self.cuts, strict=True), 1):
            line = Line(
                f"{span(found.voice.length_ms)} of the caller's speech"
                if touching(self.words, *found.voice)
                else KEYS_LINE,
                cut.length_ms,
                found.voice.start_ms - cut.start_ms,
                min(found.voice.end_ms, cut.end_ms) - cut.start_ms,
                backchannel=found.backchannel,
                expect_silence=not (found.backchannel or found.ignored or self.answers[number]),
            )
            if found.cut_into or found.backchannel:
                began_ms = min(
                    (self.replies[index].voice.start_ms for index in self.answers[asked]), default=0
                )
                line.interrupt_ms = max(0.0, cut.start_ms - began_ms)
            asked = asked if found.backchannel else number
            lines.append(line)
        return lines

    @property
    def timeout_ms(self) -> float:
        """The least that the caller waited for an answer that never came. It stands for a scenario's `timeout`."""
        waits_ms = (
            wait_ms for line, wait_ms in zip(self.found, self._waits_ms(), strict=True) if line.ignored
        )
        return min(waits_ms, default=Settings().timeout_ms)

    def _waits_ms(self) -> list[float]:
        """Return the time from the end of each line to the next one, or to the end of the call."""
        ends_ms = [*(line.voice.start_ms for line in self.found[1:]), self.end_ms]
        return [
            max(0.0, end_ms - line.voice.end_ms) for line, end_ms in zip(self.found, ends_ms, strict=False)
        ]

    def line_audio(self) -> Iterator[tuple[Samples, int]]:
        """Yield each line's samples and their rate."""
        blocks, rate = self.caller.blocks(), self.caller.rate
        held, offset = np.zeros(0, np.int16), 0
        for cut in self.cuts:
            first, last = (round(at_ms * rate / 1000) for at_ms in cut)
            while offset + len(held) < last and (block := next(blocks, None)) is not None:
                passed = min(max(first - offset, 0), len(held))
                held, offset = np.concatenate((held[passed:], block)), offset + passed
            yield held[first - offset : last - offset], rate

    def records(self) -> Iterator[LineStarted | TurnEnded]:
        """Yield when each line began, and when and how each turn ended."""
        for number, end_ms in enumerate([*(cut.start_ms for cut in self.cuts), self.end_ms]):
            if number:
                yield LineStarted(self.cuts[number - 1].start_ms, number)
            yield TurnEnded(end_ms, number, self._outcome(number), {})

    def _outcome(self, number: int) -> Outcome:
        if number and self.found[number - 1].ignored and not self.answers[number]:
            return "timeout"
        return (
            "interrupted"
            if number < len(self.lines) and self.lines[number].interrupt_ms is not None
            else "completed"
        )

    def unchecked(self) -> Iterator[Unchecked]:
        """Yield what only the words could have decided."""
        yield from self.doubts
        first = [*self.agent.voice[:1], *self.agent.sound[:1], *(line.voice for line in self.found[:1])]
        if self.agent.voice and (quiet_ms := min(each.start_ms for each in first)) >= DEAD_AIR_MS:
            yield Unchecked(
                "dead_air",
                f"nobody spoke for the first {span(quiet_ms)}. If the call had been picked up, the greeting was late",
            )
        for number, (line, found, wait_ms) in enumerate(
            zip(self.lines, self.found, self._waits_ms(), strict=True), 1
        ):
            talked_on = touching(self.agent.voice, found.voice.end_ms, found.voice.end_ms + wait_ms)
            if line.expect_silence and wait_ms >= _DOUBTFUL_WAIT_MS and not talked_on:
                yield Unchecked(
                    "unanswered",
                    f"line {number}, at {clock(found.voice.start_ms)}, had no answer in {span(wait_ms)}. It may "
                    "have needed none, like a goodbye or an 'okay', and only its words can tell",
                )
            if found.backchannel and found.voice.length_ms >= _DOUBTFUL_BACKCHANNEL_MS:
                yield Unchecked(
                    "slow_stop",
                    f"the agent talked on through line {number}, at {clock(found.voice.start_ms)}. It was taken for "
                    "a backchannel such as 'yeah, okay', and only its words can tell if it was an interruption",
                )
            answer = [self.replies[index].voice for index in self.answers[number]]
            if answer and sum(voice.length_ms for voice in answer) <= FILLER_MS:
                since_ms = answer[-1].end_ms
                if (quiet_ms := found.voice.end_ms + wait_ms - since_ms) >= DEAD_AIR_MS:
                    yield Unchecked(
                        "dead_air",
                        f"nobody spoke for {span(quiet_ms)} from {clock(since_ms)}, after a short reply to line "
                        f"{number}. If that was a filler such as 'One moment', the answer never came",
                    )


def open_end(voice: Sequence[Stretch], end_ms: float) -> Iterator[Unchecked]:
    """Say so if a voice runs into the end of a recording, where a cut word is not held against it."""
    if touching(voice, end_ms - EDGE_MS, end_ms):
        yield Unchecked(
            "clipped_end",
            f"the voice runs into the end of the recording, at {clock(end_ms)}. If its last word is cut off, the "
            "agent may have dropped the call, or the caller may have hung up",
        )


def find_conversation(
    agent: Clip, caller: Clip, limits: Limits, keys: Sequence[Stretch] = (), sent: Clip | None = None
) -> Conversation:
    """Find the caller's lines and the agent's replies.

    `agent` is the agent's side as it was heard. A capture also has the `keys` that the caller sent beside the audio,
    and the agent's side as it was `sent`: an echo can be back before our own buffer has played its source.
    """
    agent_channel, caller_channel = measure(agent), measure(caller)
    agent_side = without_faint_talk(without_echo(agent_channel, [caller_channel]))
    agent_side = with_stand_in(without_leading_hiss(agent_channel, agent_side))
    caller_side = without_echo(caller_channel, [measure(sent), agent_channel] if sent else [agent_channel])
    words, noises = callers_words(caller_channel, caller_side, agent_side)
    end_ms = max(agent_channel.duration_ms, caller_channel.duration_ms)
    replies = find_replies(agent_side.voice, [*words, *noises], agent_channel.duration_ms, limits.stop_ms)
    if doubt := _why_no_turns(words, caller_side):
        return Conversation(caller, [], agent_side, replies, end_ms, doubts=[Unchecked("turns", doubt)])
    # Keys are an answer to the agent as words are, but it need not stop for them.
    busy = joined([*agent_side.voice, *agent_side.sound], _AFTER_AGENT_MS)
    keys = [
        key
        for key in (*keys, *key_tones(caller_channel))
        if not touching(busy, key.start_ms - _AFTER_AGENT_MS, key.end_ms)
    ]
    waits_ms = (limits.voice_to_voice_ms, limits.answer_ms)
    found = find_lines(
        joined([*words, *keys], 1),
        agent_side.voice,
        agent_side.sound,
        end_ms,
        stop_ms=limits.stop_ms,
        allowed_wait_ms=max(wait_ms or 0 for wait_ms in waits_ms),
    )
    return Conversation(caller, found, agent_side, replies, end_ms, caller_side.echo, words=words)


def _why_no_turns(words: Sequence[Stretch], caller: Side) -> str | None:
    if not words:
        return "the caller's side holds no speech, so only the agent's sound was checked. Is --agent-channel right?"
    spoken = joined(words, 1)
    if not is_clear(each for each in caller.spans if touching(spoken, each.start_ms, each.end_ms)):
        return "the caller's background is too loud for the lines to be timed, so only the agent's sound was checked"
    return None
