"""Test vectors that hold the JavaScript player to the Python one. `python -m tests.player.web.vectors` writes them.

Each case is a list of calls, with the time first. `starts` says when each chunk is to be heard, and `moments`
what the completion rule said after each call that is not audio; null is never.
"""

import json
from math import inf
from pathlib import Path
from random import Random

from gate import events as ev
from gate.call.engine import Call
from gate.model.settings import DAY_MS, SIGNALS, Settings
from player import Buffer, Rule, completion

FILE = Path(__file__).parent / "vectors.jsonl"
CASES = 40
WORDS = ("and so", "One moment.", "Shall I look? ", "少々お待ちください。")


class Noting(Buffer):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.starts = []

    def _place(self, chunk, reply, arrived_ms, start_ms):
        self.starts.append(start_ms)
        super()._place(chunk, reply, arrived_ms, start_ms)


def script(random):
    """A few replies, at any pace, with fillers, tools, stalls, clears, reused ids and late or missing audio-dones."""
    now, calls, id = 1000, [], None
    for number in range(random.randint(2, 4)):
        if random.random() < 0.4:
            calls.append([now + 600, "callerSpoke", now, now := now + 600])
        tool = random.random() < 0.4
        if tool:
            calls.append([now := now + random.choice([0, 50]), "toolStarted", f"t{number}"])
            if random.random() < 0.7:
                calls.append([now := now + random.choice([10, 40, 300, 2000]), "toolEnded", f"t{number}"])
        id = id if id and random.random() < (0.7 if tool else 0.2) else f"r{number}"
        if random.random() < 0.7:
            calls.append([now, "text", id, random.choice(WORDS)])
        size, pace = random.choice([100, 200, 400]), random.choice([0.5, 1, 1, 10])
        for _ in range(random.randint(1, 10)):
            now += round(size / pace) + random.choice([0] * 8 + [700, 2500])
            calls.append([now, "audio", id, size, random.choice([size, size, size - 60, 0])])
            if random.random() < 0.04:
                calls.append([now := now + 30, "clear"])
        if random.random() < 0.6:
            calls.append([now := now + random.choice([0, 0, 1500]), "done", id])
        now += random.choice([0, 100, 3000])
    return [*calls, [now + 5000, "advance"]]


# The filler and the answer share an id, and the tool is too fast to leave a break between them.
FAST_TOOL = [
    [1000, "text", "r", "One moment."],
    [1000, "audio", "r", 800, 700],
    [1010, "toolStarted", "t"],
    [1050, "toolEnded", "t"],
    [1060, "text", "r", "Tuesday is free."],
    [1070, "audio", "r", 900, 800],
    [1080, "done", "r"],
]


def case(seed):
    random = Random(seed)
    options = {"prebufferMs": random.choice([800, 800, 300, 1900]), "latencyMs": random.choice([0, 20])}
    player = Noting(Rule("content", options["prebufferMs"]), options["latencyMs"])
    # A greeting that never ends, so that the call does no more than hand events to the player.
    call = Call(Settings(signals=list(SIGNALS), greeting="required", timeout_ms=DAY_MS), player)
    call._plan, call.wake_ms = lambda: None, inf
    events = {
        "audio": lambda id, size, end: ev.Audio(size, ((0, end),) if end else (), reply=id),
        "text": lambda id, text: ev.Text(text, id),
        "done": ev.AudioDone,
        "clear": ev.Clear,
        "toolStarted": ev.ToolStart,
        "toolEnded": ev.ToolEnd,
    }
    calls, line, moments = script(random) if seed else FAST_TOOL, (0, -inf), []
    for now, name, *arguments in calls:
        player.advance(now)
        if name == "callerSpoke":
            line = arguments
            call.replies.caller_speaks(*line)
        elif name != "advance":
            call.receive(now, now, [events[name](*arguments)])
        if name != "audio":
            answers = completion.answers(call.replies.all, *line)
            met = completion.moments(completion.CONDITIONS, answers, call.replies, player)
            moments.append([None if at == inf else round(max(at, 0)) for at in met.values()])
    starts = [round(start) for start in player.starts]
    return {
        "options": options,
        "calls": calls,
        "starts": starts,
        "moments": moments,
        "prebufferMs": player.wait_ms,
    }


def text(count=CASES):
    return "".join(json.dumps(case(seed), separators=(",", ":")) + "\n" for seed in range(count))


if __name__ == "__main__":
    FILE.write_text(text(), "utf-8")
