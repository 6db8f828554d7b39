"""A sweep's fast path makes the very same call as the plain one, on random agents, scripts and networks."""

from random import Random

from gate import events as ev
from gate.call.hurried import HurriedCall
from gate.checks import timing_faults
from gate.evidence.replay import AgentArrivals, Replay
from gate.model.records import Ended, Received
from gate.model.settings import SIGNALS, Limits, Line, Settings
from netem import load_profile
from player.buffer import Buffer

PROFILES = ["clean", "bursty", "hotel-wifi", "3g", "rate 400kbit", "outage 1s 7s every 15s random hold"]
PLAYERS = ["content", "content:200ms", "content:3s", "fixed:60ms", "immediate"]


def reply(chance, name, has_done):
    """Yield each event of a reply, after the time since the one before."""
    chunk_ms, pace = chance.choice([20.0, 40.0, 41.7, 600.0]), chance.choice([0.8, 1, 1, 1, 10])
    if name:
        yield from ((0, ev.ReplyStart(name)), (0, ev.Text("Words.", name)))
    for _ in range(chance.randint(1, 4)):
        speech = [((0.0, chunk_ms),)] * int(chance.uniform(100, 1500) / chunk_ms) + [
            ((1.0, chance.choice([9.0, chunk_ms])),)
        ]
        for spans in speech + [()] * int(chance.choice([0, 100, 300, 490, 700]) / chunk_ms):
            odd = {key: chance.random() < 0.004 for key in ("stops_dead", "unclear", "sound")}
            yield chunk_ms / pace, ev.Audio(chunk_ms, spans, reply=name, **odd)
            if chance.random() < 0.03:
                yield chance.choice([0, 30]), chance.choice([ev.Text("Word", name, answer=True), None])
        if chance.random() < 0.3:
            others = [
                ev.Mark("m"),
                ev.Text("More.", name),
                ev.Clear(),
                ev.Busy(chance.random() < 0.5),
                ev.IdlePrompt(),
                ev.ReplyStart("next"),
                ev.ToolStart("beside", "t"),
                ev.ToolEnd("beside"),
                None,  # a message that means nothing to the call
            ]
            yield chance.choice([0, 0, 350, 450, 1300]), chance.choice(others)
    if has_done and chance.random() < 0.95:
        yield chance.choice([0, 0, 1500]), ev.AudioDone(name)


def turn(chance, number, signals, endless):
    def wait(wait_ms):
        return [(20, ev.Audio(20.0))] * int(wait_ms / 20) if endless else [(wait_ms, ev.Busy(False))]

    yield from wait(chance.choice([200, 1500, 1500, 1500, 2500]))
    for part in range(chance.choice([0, 1, 1, 1, 2, 2, 3])):
        if part:
            yield from [(0, ev.ToolStart("t", "t"))] * ("tools" in signals)
            yield from wait(chance.choice([100, 1000, 2500]))
            yield from [(0, ev.ToolEnd("t"))] * ("tools" in signals)
        yield from reply(chance, f"{number}.{part}" if "text" in signals else None, "done" in signals)
    yield from wait(1500)
    if chance.random() < 0.03:
        yield 0, ev.Closed(1000)


def random_call(chance):
    signals, endless = chance.choice([SIGNALS, SIGNALS, ("done",), ()]), chance.random() < 0.25
    odd = [
        {"quiet_ms": 300},
        {"interrupt_ms": 500},
        {"interrupt_ms": 500, "backchannel": True},
        {"tool": True},
    ]
    odd += [{"wait_ms": 2000}, {"expect_silence": True}, {"expect_prompt": True}]
    settings = Settings(
        lines=[Line("a line", 1000, 0, 1000, **chance.choice(odd + [{}] * 14)) for _ in range(3)],
        signals=list(signals),
        greeting=chance.choice(["optional", "required"]),
        completion=chance.choice([["text", "done", "heard", "quiet"]] * 5 + [["quiet"], ["done", "heard"]]),
        player=chance.choice(PLAYERS),
        latency_ms=chance.choice([0.0, 0.0, 140.0]),
        timeout_ms=chance.choice([1000, 20_000, 20_000]),
        limits=Limits(reply_ms=chance.choice([4000, 120_000, 120_000])),
        seed=chance.randrange(1000),
    )
    at_ms, turns, starts_ms = 0.0, [], []
    for number in range(4):
        starts_ms.append(at_ms)
        timed = [
            (at_ms := at_ms + after_ms, [event] if event else [])
            for after_ms, event in turn(chance, number, signals, endless)
        ]
        turns.append([(ms, 1500, events, Received(ms, ms, 1500, events)) for ms, events in timed])
    cutting_in = {number for number, line in enumerate(settings.lines, 1) if line.interrupt_ms}
    return AgentArrivals(settings, turns, starts_ms, cutting_in, {}, Ended(at_ms))


def everything(call):
    heard = call.as_heard()
    places = {reply: place for place, reply in enumerate(heard.replies)}
    return {
        "turns": repr(heard.turns),
        "replies": repr(heard.replies),
        "played": [
            (id(p.chunk), places.get(p.reply), p.arrived_ms, p.start_ms, p.end_ms) for p in heard.played
        ],
        "faults": [(fault.kind, fault.at_ms, fault.duration_ms) for fault in timing_faults(heard)],
        "rest": (heard.end_ms, heard.events, heard.tools, heard.unplayed, heard.unheard_at_close_ms),
    }


def test_a_hurried_replay_is_the_plain_one(monkeypatch):
    in_runs, feed_run = [], Buffer.feed_run
    monkeypatch.setattr(Buffer, "feed_run", lambda *given: (in_runs.extend(given[1]), feed_run(*given)))
    hurried = played = 0
    # In the last three, a short `quiet` begins while the silence could still be part of a word.
    for seed in (*range(160), 3031, 5538, 7854):
        chance = Random(seed)
        agent, profile = random_call(chance), load_profile(chance.choice(PROFILES))
        fast, plain = (Replay(agent, agent.settings, profile, hurry=hurry).run() for hurry in (True, False))
        assert everything(fast) == everything(plain), f"seed {seed}"
        hurried, played = hurried + isinstance(fast, HurriedCall), played + len(plain.player.played)
    assert 50 < hurried < 160 and len(in_runs) > played / 10  # the fast path was taken, and also given up
