"""When has the agent finished its turn, so that the caller may speak?

No protocol has an event that says so. Each obvious signal comes too early somewhere, so the rule waits
for four at once.

`text`   No tool is open, and there is spoken text from a reply that began after the last tool event.
         "One moment" is a whole reply, with its own audio-done and a silence after it, and yet the answer
         is still to come. It goes by when the reply began because a filler's words can trail a fast tool.
`done`   That reply's audio-done has arrived. Without it, a slow synthesiser looks like a finished one.
`heard`  All queued speech has left the device. Audio often arrives at ten times real time, so the
         audio-done of a ten-second greeting can come with nine seconds still to play.
`quiet`  No new speech has arrived for a while. Agents send one answer as several replies, and some
         protocols show none of the above.

Whichever of these are chosen, the rule first waits for an `answer`: a reply that was not cancelled and
whose speech goes on after the caller's line has ended. A murmur such as "mm" during the line is no answer.
"""

from collections.abc import Collection
from math import inf

from player.chunks import Reply, stretches
from player.playback import Playback
from player.replies import STALLED_QUIET_MS, Replies

CONDITIONS = ("text", "done", "heard", "quiet")
QUIET_MS = 1200.0
# Where tools cannot be seen, the silence of a tool call must not pass for the end of the turn.
BLIND_QUIET_MS = 3000.0
# An audio-done that was held up may have a tool call right behind it.
SETTLE_MS = 200.0
# Speech this short, begun while the caller speaks, only shows that the agent is listening.
MURMUR_MS = 600.0


def answers(replies: list[Reply], line_start_ms: float, line_end_ms: float) -> list[Reply]:
    """Those of `replies` that answer the caller's line. One that was playing out before it does not."""
    return [
        reply
        for reply in replies
        if reply.has_speech
        and not reply.cancelled
        and (
            reply.last_speech_ms > line_end_ms
            or (reply.began_ms >= line_start_ms and not -inf < reply.last_heard_ms <= line_end_ms)
        )
        and not (reply.first_speech_ms < line_end_ms and _is_murmur(reply, line_end_ms))
    ]


def _is_murmur(reply: Reply, line_end_ms: float) -> bool:
    return reply.first_heard_ms < inf and not answer_stretches([reply], line_end_ms)


def answer_stretches(answered: list[Reply], line_end_ms: float) -> list[tuple[float, float]]:
    """Return when the answers to a line were heard, leaving out murmurs that began during the line."""
    found = stretches(answered)
    # A prebuffer can hold a murmur back until the line is over.
    came_early = bool(answered) and answered[0].first_speech_ms < line_end_ms
    while found and found[0][1] - found[0][0] <= MURMUR_MS and (came_early or found[0][0] < line_end_ms):
        found, came_early = found[1:], False
    return found


def moments(
    conditions: Collection[str],
    answered: list[Reply],
    replies: Replies,
    playback: Playback,
    closed_ms: float = inf,
) -> dict[str, float]:
    """From when `answer` and each condition hold, unless more arrives. Infinity for one that is unmet."""
    if not answered:
        return {"answer": inf}
    met = {"answer": answered[0].first_speech_ms}
    latest = answered[-1]
    if "text" in conditions:
        # An agent that has never sent a word of text is judged by its speech.
        after_tools = latest.tool_events == replies.tool_events and not replies.open_tools
        worded = any(r.text for r in answered if r.tool_events == latest.tool_events) or not replies.any_text
        met["text"] = latest.first_speech_ms if after_tools and worded else closed_ms
    if "done" in conditions:
        # A relay may pass on that the agent is busy, and never that it has finished.
        busy_ms = 0.0 if not replies.busy else inf if replies.ever_idle else STALLED_QUIET_MS
        met["done"] = min(latest.done_ms + busy_ms, closed_ms)
    heard_ms = playback.speech_until_ms if playback.wake_ms() == inf else inf
    if "heard" in conditions:
        met["heard"] = heard_ms
    if "quiet" in conditions:
        since_ms = replies.last_speech_ms if replies.has_done else max(replies.last_speech_ms, heard_ms)
        settled_ms = latest.done_ms + SETTLE_MS if latest.done_ms < inf else -inf
        met["quiet"] = min(max(since_ms + replies.window_ms(), settled_ms), closed_ms)
    return met
