"""How long the caller waits before the next line: the completion rule, and what a person would add to it.

A person holds on through ringback, hold music and typing, and after a filler. They do not hold on through
"Are you still there?", however often it comes.
"""

from itertools import pairwise
from math import inf

from gate.model.settings import Line, Settings
from gate.model.turns import PROMPT_GAP_MS, Outcome, Turn
from player import completion
from player.chunks import Chunk, Reply
from player.playback import Playback
from player.replies import Replies

GREETING_WAIT_MS = 3000.0
# With no greeting to wait for, the caller still leaves the agent a moment to set up.
LEAD_IN_MS = 300.0
# How long an agent must say nothing to have met `expect: silence`.
SILENCE_WAIT_MS = 3000.0
# Longer than the silence between two rings, in any country.
RING_GAP_MS = 5500.0
# Sound means "wait" once it has gone on for this long, with no longer hole than there is between two keys.
_SOUND_MS, _SOUND_HOLE_MS = 500.0, 600.0
# When a line expects a filler, how long to wait after what may be a long one, or one in two parts.
_MAYBE_FILLER_WAIT_MS = 8000.0
# After a silence shorter than PROMPT_GAP_MS, only the same short speech twice is a prompt.
_SHORT_PROMPT_GAP_MS, _PROMPT_MS, _SAME_LENGTH_MS = 900.0, 4000.0, 60.0
# A single word must come more often than that.
_WORD_MS, _SAME_WORDS = 700.0, 6
# A prompt that is known for one is answered at once.
AFTER_PROMPT_MS = 400.0
# A voice that cannot be told from its background may never seem to stop.
_UNCLEAR_TURN_MS = 40_000.0


def _says_it_again(spoken: list[tuple[float, float]]) -> bool:
    """Whether the latest stretches of speech are one short prompt. Digits read out one by one are often alike too."""
    last_ms = spoken[-1][1] - spoken[-1][0]
    count = 2 if last_ms > _WORD_MS else _SAME_WORDS
    alike = [abs(to_ms - from_ms - last_ms) < _SAME_LENGTH_MS for from_ms, to_ms in spoken[-count:]]
    return last_ms < _PROMPT_MS and sum(alike) == count


class Waiting:
    """The caller's wait in one turn. `following` is the next line, if there is one."""

    def __init__(
        self, settings: Settings, turn: Turn, following: Line | None, replies: Replies, player: Playback
    ) -> None:
        self.may_shorten = False
        """Whether more speech could end the turn sooner, and not only later."""
        self.latest_ms = turn.spoken_ms + min(_UNCLEAR_TURN_MS, settings.limits.reply_ms)
        """From when the turn may be broken off as endless, however the agent goes on."""
        self._settings = settings
        self._turn = turn
        self._asked = turn.backchannel_of or turn
        self._following = following
        self._replies = replies
        self._player = player
        self._sound = (-inf, -inf)  # the latest run of other sound, as it arrived
        self._hold_ms = -inf
        self._has_backdrop = False
        self._pause_until_ms = -inf
        self._is_finished = False

    def hear_sound(self, now_ms: float, chunk: Chunk) -> None:
        """Take a chunk that holds other sound and no voice."""
        from_ms, to_ms = self._sound
        from_ms = from_ms if now_ms < to_ms + _SOUND_HOLE_MS else now_ms
        self._sound = from_ms, to_ms = from_ms, max(to_ms, now_ms) + chunk.duration_ms
        if to_ms - from_ms >= _SOUND_MS:
            # What plays while the caller speaks is not asking them to wait.
            self._has_backdrop |= now_ms < self._turn.voiced_to_ms
            self._hold_ms = -inf if self._has_backdrop else to_ms

    @property
    def is_on_hold(self) -> bool:
        """Whether other sound has played since the agent last spoke."""
        return self._hold_ms > self._replies.last_speech_ms + _SOUND_MS

    def silence_ms(self) -> float | None:
        """Return how long to wait for speech that need not come, or None if it must."""
        if self._turn.transferred:
            return SILENCE_WAIT_MS
        if (line := self._turn.line) is None:
            waits = {"optional": GREETING_WAIT_MS, "forbidden": GREETING_WAIT_MS, "none": LEAD_IN_MS}
            return waits.get(self._settings.greeting)
        if line.silent:
            return 0.0
        return (line.quiet_ms or SILENCE_WAIT_MS) if line.expect_silence else None

    def due(self, now_ms: float, ready_ms: float, recent: list[Reply]) -> tuple[float, Outcome]:
        """Return when and how the turn ends if nothing more arrives. `recent` are the replies since its line."""
        settings, turn, replies = self._settings, self._turn, self._replies
        heard_ms = self._player.speech_until_ms if self._player.wake_ms() == inf else inf
        since_ms = max(turn.spoken_ms, ready_ms)
        timeout_ms = max(since_ms, replies.last_speech_ms, heard_ms) + settings.timeout_ms
        longest_ms = _UNCLEAR_TURN_MS if turn.is_unclear else settings.limits.reply_ms
        endless_ms = turn.spoken_ms + max(
            min(longest_ms, settings.limits.reply_ms), settings.timeout_ms + ready_ms
        )
        due_ms = self._finished_ms(since_ms, heard_ms, recent)
        if self.is_on_hold and "quiet" in settings.completion:
            due_ms = max(due_ms, min(self._hold_ms + RING_GAP_MS, timeout_ms))
            if turn.line and self._hold_ms + _SOUND_HOLE_MS >= timeout_ms - RING_GAP_MS:
                due_ms = inf if now_ms >= timeout_ms else due_ms
        if due_ms < (endless_ms if turn.answers else inf):
            return self._after_pause(now_ms, due_ms, max(since_ms, heard_ms)), "completed"
        if not turn.answers and any(reply.is_prompt and reply.has_speech for reply in recent):
            timeout_ms = heard_ms + completion.QUIET_MS  # the agent has said that it heard nothing
        return (timeout_ms, "timeout") if timeout_ms <= endless_ms else (endless_ms, "endless")

    def earliest_ms(self) -> float:
        """Return a time that `due` is sure not to be before. It is far quicker to work out."""
        turn, replies = self._turn, self._replies
        if replies.last_speech_ms >= turn.start_ms:
            window_ms = self.least_window_ms()
            if window_ms == AFTER_PROMPT_MS and not self._may_be_prompting():
                window_ms = min(replies.quiet_ms, self._settings.timeout_ms, completion.QUIET_MS)
            sure_ms = replies.all[-1].last_speech_ms + window_ms
            if "heard" in self._settings.completion:
                sure_ms = max(sure_ms, self._player.speech_until_ms)
        elif turn.backchannel_of or any(reply.is_prompt for reply in replies.all[turn.first_reply :]):
            return -inf
        else:
            sure_ms = turn.spoken_ms + (self._settings.timeout_ms if self.silence_ms() is None else 0.0)
        return sure_ms if sure_ms < self.latest_ms else self.latest_ms

    def _may_be_prompting(self) -> bool:
        """Whether the turn could have the three stretches of speech that it takes to know an idle prompt."""
        recent, start_ms = self._replies.all[self._turn.first_reply :], self._turn.start_ms
        most = sum(1 + len(reply.breaks) for reply in recent if reply.last_speech_ms >= start_ms)
        return most >= 3 or self._player.wake_ms() < inf

    def least_window_ms(self) -> float:
        """Return how long the turn is sure to go on after any speech of the latest reply."""
        settings, turn, replies, latest = self._settings, self._turn, self._replies, self._replies.all[-1]
        is_optional = turn.backchannel_of or (turn.line and self.silence_ms() is not None)
        if is_optional or latest.cancelled or "quiet" not in settings.completion:
            return -inf
        owes_done = replies.has_done and latest.done_ms == inf and "done" in settings.completion
        is_answer = latest.first_speech_ms > turn.voiced_to_ms and not latest.is_prompt
        return min(replies.quiet_ms, settings.timeout_ms, inf if owes_done and is_answer else AFTER_PROMPT_MS)

    def _finished_ms(self, since_ms: float, heard_ms: float, recent: list[Reply]) -> float:
        """When the agent will have finished. Infinity while it owes something."""
        turn, replies = self._turn, self._replies
        if turn.answers:
            if "quiet" in turn.met:
                turn.met["quiet"] = min(turn.met["quiet"], self._before_prompt_ms(heard_ms))
            if "quiet" in turn.met and self._may_be_ringing():
                turn.met["quiet"] = max(turn.met["quiet"], heard_ms + RING_GAP_MS)
            if self._asked.awaits_result:
                has_paused, is_long = self._asked.result_ms is not None, self._asked.is_longer_than_filler
                may_be_second_part = not is_long and len(self._asked.stretches) == 2
                if may_be_second_part or not has_paused:
                    turn.met["answer"] = heard_ms + (_MAYBE_FILLER_WAIT_MS if has_paused or is_long else inf)
            # The agent gets the same quiet window after a backchannel as after its own speech.
            after_ms = turn.voiced_to_ms + replies.quiet_ms if turn.backchannel_of else 0.0
            return max(*turn.met.values(), turn.spoken_ms, after_ms)
        if (silence_ms := self.silence_ms()) is not None:
            announced = any(reply.open and not reply.first_chunk and reply.id is not None for reply in recent)
            if not replies.open_tools and not announced:
                return max(heard_ms, since_ms + silence_ms)
        # A backchannel that stopped the agent leaves nothing to wait for.
        return max(heard_ms, turn.spoken_ms) + SILENCE_WAIT_MS if turn.backchannel_of else inf

    def _may_be_ringing(self) -> bool:
        """Whether the call's first sound has no voice in it. Only a wait tells ringback from a mock's tones."""
        line, replies = self._asked.line, self._replies
        if replies.has_done or (line and line.quiet_ms) or not self._turn.answers[-1].stand_in:
            return False
        return not any(reply.has_speech and reply.began_ms < self._asked.start_ms for reply in replies.all)

    def _before_prompt_ms(self, heard_ms: float) -> float:
        """When to speak so as to come before the agent's next idle prompt. Infinity if none is expected."""
        line, replies = self._asked.line, self._replies
        spoken = self._turn.stretches
        gaps_ms = [later[0] - earlier[1] for earlier, later in pairwise(spoken)]
        self.may_shorten = len(gaps_ms) >= 2 and min(gaps_ms[-2:]) >= _SHORT_PROMPT_GAP_MS
        # Speech that starts again twice after a long silence is prompting. Once may be a tool's result.
        resumed = sum(gap_ms >= PROMPT_GAP_MS for gap_ms in gaps_ms) if not (line and line.quiet_ms) else 0
        if self.may_shorten:
            # These count from its arrival, or a prebuffer could be holding the next one by then.
            if _says_it_again(spoken):
                return max(heard_ms, replies.last_speech_ms + AFTER_PROMPT_MS)
            if resumed >= 4:
                return max(heard_ms, replies.last_speech_ms + completion.QUIET_MS)
        expects_prompt = self._following and self._following.expect_prompt and not (line and line.quiet_ms)
        stopped_in_word = replies.window_ms() > replies.quiet_ms
        if stopped_in_word or not (expects_prompt or resumed >= 2):
            return inf
        return max(heard_ms, replies.last_speech_ms) + completion.QUIET_MS

    def _after_pause(self, now_ms: float, due_ms: float, last_word_ms: float) -> float:
        """Add the next line's `wait`. It counts from the agent's answer, and a prompt does not restart it."""
        if not self._following or not self._following.wait_ms:
            return due_ms
        if not self._is_finished:
            # Without `heard`, a turn can be over while the buffer still holds speech back.
            self._pause_until_ms = (now_ms if last_word_ms == inf else last_word_ms) + self._following.wait_ms
            self._is_finished = due_ms <= now_ms
        return max(due_ms, self._pause_until_ms) if self._is_finished else due_ms
