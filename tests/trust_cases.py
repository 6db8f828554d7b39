"""Every habit and every planted fault of the reference agent, each with the verdict that a caller would give."""

from dataclasses import dataclass, field

from tests.harness import EXAMPLE_LINES, line

PROTOCOLS = ("realtime", "twilio", "pcm")
WITH_CLEAR = ("realtime", "twilio")
ONE, TWO = [line(1)], [line(1), line(2)]  # the second answer needs a tool
THREE = [*TWO, line(3)]
WITH_TOOL = [line(1), line(2, tool=True)]
HESITATES = [{"audio": str(EXAMPLE_LINES / "paused.flac")}, line(2)]
INTERRUPTS = [line(1), {"audio": str(EXAMPLE_LINES / "interrupt.flac"), "interrupt": "1.5s"}]
INTERRUPTS_EARLY = [
    line(1),
    {**INTERRUPTS[1], "interrupt": "0.5s"},
]  # so that every voice has words left to say
BACKCHANNEL = [line(1), {"audio": str(EXAMPLE_LINES / "backchannel.flac"), "backchannel": True}]


@dataclass(frozen=True)
class Case:
    """`kinds` are findings of which one must be made. A fault with the verdict `pass` must warn."""

    options: dict
    lines: list
    verdict: str = "pass"
    kinds: str = ""
    protocols: tuple = PROTOCOLS
    keys: dict = field(default_factory=dict)


def fails(fault, kinds, lines=ONE, protocols=PROTOCOLS, keys=None, verdict="fail", **options):
    return Case({"fault": fault, **options}, lines, verdict, kinds, protocols, keys or {})


def warns(fault, kinds, lines=ONE, protocols=PROTOCOLS, **options):
    return fails(fault, kinds, lines, protocols, verdict="pass", **options)


HEALTHY = {
    "plain": Case({}, TWO),
    "batches": Case({"batch": "1s", "pace": 1}, ONE),
    "odd_bytes": Case({"odd_bytes": True}, ONE),
    "endless_silence": Case({"endless_silence": True}, TWO),
    "late_done": Case({"late_done": True}, TWO),
    "sentence_pause": Case({"sentence_pause": True}, TWO),
    "trailing_filler": Case({"trailing_filler": True}, THREE),
    "eager": Case({"eager": True, "think": "800ms"}, HESITATES),
    "hang_up_after": Case({"hang_up_after": 1}, ONE),
    "interrupted": Case({}, INTERRUPTS),
    "backchannel": Case({}, BACKCHANNEL),
    "echo": Case({}, ONE, keys={"echo": True}),
    **{name: Case({"ambience": name}, TWO) for name in ("hiss", "room", "office", "music")},
    **{f"{name}, interrupted": Case({"ambience": name}, INTERRUPTS) for name in ("room", "office", "music")},
    "murmur": Case({"murmur": True}, HESITATES),
    "slow tool": Case({"tool_time": "2.5s"}, THREE),
    "slow tool, declared": Case({"tool_time": "5s"}, WITH_TOOL),
    "typing": Case({"tool_sound": "typing", "tool_time": "5s", "ambience": "room"}, THREE),
    "hold music": Case({"tool_sound": "music", "tool_time": "10s"}, THREE),
    "ringback": Case({"tool_sound": "ringback", "tool_time": "8s"}, THREE),
    **{f"idle prompt at {wait}": Case({"idle_prompt": wait}, TWO) for wait in ("2.5s", "2.8s", "3s")},
    "idle prompt, expected": Case({"idle_prompt": "5s"}, [line(1), {"silence": "6s", "expect": "prompt"}]),
}

TURN_TAKING = {
    "stall": fails("stall", "underrun"),
    "holes": fails("holes", "underrun", keys={"player": "immediate"}),
    "starved": Case({"pace": 0.8}, ONE, "fail", "underrun"),
    "deaf": fails("deaf", "missing_turn"),
    "deaf, then a prompt": fails("deaf", "missing_turn dead_air", TWO, fault_line=2, idle_prompt="16s"),
    "mute": fails("mute", "unanswered"),
    "mute over office sound": fails("mute", "unanswered", TWO, fault_line=2, ambience="office"),
    "slow": fails("slow", "dead_air"),
    "six seconds late": warns("slow", "dead_air", fault_time="5s"),
    "15 s tool": Case({"tool_time": "15s"}, WITH_TOOL, "fail", "dead_air"),
    "no_answer": fails("no_answer", "incomplete", WITH_TOOL, fault_line=2),
    "no_answer after typing": fails("no_answer", "incomplete", WITH_TOOL, fault_line=2, tool_sound="typing"),
    "stuck_tool": fails("stuck_tool", "incomplete", WITH_TOOL),
    "lost_sentence": fails("lost_sentence", "too_short", [line(1, expect={"speech": "4.5s"})]),
    "no prompt": Case({}, [line(1), {"silence": "4s", "expect": "prompt"}], "fail", "unanswered"),
    "no_done": fails("no_done", "incomplete", protocols=("realtime",)),
    "hang_up": fails("hang_up", "missing_turn unanswered"),
    "early_hang_up": fails("early_hang_up", "clipped_end", protocols=("twilio",), pace=10),
    "closed_mid_word": fails("closed_mid_word", "incomplete"),
    "failed_response": fails("failed_response", "incomplete", protocols=("realtime",)),
    "undecodable": fails("undecodable", "incomplete", protocols=WITH_CLEAR),
    "talk_over": fails("talk_over", "overlap"),
    "talk_over with office sound": fails("talk_over", "overlap", TWO, fault_line=2, ambience="office"),
    "interleave": fails("interleave", "overlap", protocols=("realtime",)),
    "slow_stop": fails("slow_stop", "slow_stop", INTERRUPTS),
    "stale_audio": fails("stale_audio", "stale_audio", INTERRUPTS),
    "stale_rest": fails("stale_rest", "stale_audio", INTERRUPTS_EARLY, pace=1),
    "false_clear": fails("false_clear", "self_interruption", protocols=WITH_CLEAR),
    "self_interruption": fails("self_interruption", "self_interruption", keys={"echo": True}),
    "phantom_turn": warns("phantom_turn", "phantom_turn", protocols=("realtime",)),
    "split_turn": warns("split_turn", "split_turn", HESITATES, ("realtime",), think="800ms"),
    "latency_growth": warns("latency_growth", "latency_growth", THREE),
    "protocol": warns("protocol", "protocol", protocols=WITH_CLEAR),
}

SOUND = {
    "dropout": fails("dropout", "dropout"),
    "skips": fails("skips", "splice click"),
    "click": fails("click", "click"),
    "garbled": fails("garbled", "garbled"),
    "wrong_speed": fails("wrong_speed", "wrong_speed"),
    "clipped_end": fails("clipped_end", "clipped_end"),
    "too_quiet": fails("too_quiet", "too_quiet"),
    "overdriven": fails("overdriven", "overdriven"),
    "drone": fails("drone", "drone"),
    "unspoken_text": fails("unspoken_text", "unspoken_text", protocols=("realtime",)),
    "clipped_start": warns("clipped_start", "clipped_start"),
    "level_jump": warns("level_jump", "level_jump", TWO),
    "repeat": warns("repeat", "repeat"),
}

GROUPS = {"healthy": HEALTHY, "timing and turn-taking": TURN_TAKING, "sound": SOUND}
