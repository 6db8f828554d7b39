"""Faults that can be planted. The healthy agent knows nothing of them: each wraps a provider or is a stage.

A fault's docstring is its line in `--help`.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

from pipeline.faults import delivery, endings, hearing, speech, turns
from pipeline.options import OptionError, Options, suggest
from pipeline.providers.base import Providers
from pipeline.stage import Call, Stage


class _Wrapper(Protocol):
    providers: Providers


_WRAPPERS: dict[str, Callable[[Providers, Options], _Wrapper]] = {
    "deaf": hearing.Deaf,
    "split_turn": hearing.SplitTurn,
    "mute": speech.Mute,
    "clipped_start": speech.ClippedStart,
    "clipped_end": speech.ClippedEnd,
    "wrong_speed": speech.WrongSpeed,
    "dropout": speech.Dropout,
    "skips": speech.Skips,
    "latency_growth": speech.LatencyGrowth,
    "slow": speech.Slow,
    "no_answer": speech.NoAnswer,
    "lost_sentence": speech.LostSentence,
    "unspoken_text": speech.UnspokenText,
    "too_quiet": speech.TooQuiet,
    "level_jump": speech.LevelJump,
    "overdriven": speech.Overdriven,
    "drone": speech.Drone,
}
# In the order in which they are chained: those that turn audio into bytes come last.
_STAGES: dict[str, Callable[[Call], Stage]] = {
    "slow_stop": turns.SlowStop,
    "stale_audio": turns.StaleAudio,
    "stale_rest": turns.StaleRest,
    "self_interruption": turns.SelfInterruption,
    "false_clear": turns.FalseClear,
    "talk_over": turns.TalkOver,
    "phantom_turn": turns.PhantomTurn,
    "stuck_tool": delivery.StuckTool,
    "stall": delivery.Stall,
    "holes": delivery.Holes,
    "repeat": delivery.Repeat,
    "interleave": turns.Interleave,
    "no_done": delivery.NoDone,
    "protocol": delivery.BadMessages,
    "hang_up": delivery.HangUp,
    "early_hang_up": endings.EarlyHangUp,
    "closed_mid_word": endings.ClosedMidWord,
    "failed_response": endings.FailedResponse,
    "undecodable": endings.Undecodable,
    "click": delivery.Click,
    "garbled": delivery.Garbled,
}
ABOUT = {name: fault.__doc__ or "" for name, fault in sorted({**_WRAPPERS, **_STAGES}.items())}


def check_faults(options: Options) -> None:
    """Refuse faults that do not exist, or cannot strike on that line."""
    for name in options.fault:
        if name not in ABOUT:
            raise OptionError(f"unknown fault {name!r}{suggest(name, ABOUT)}")
        if name in ("deaf", "split_turn", "talk_over") and options.fault_line == 0:
            raise OptionError(f"fault {name} needs a caller's line, so fault_line must be 1 or more")


def faulty_providers(providers: Providers, options: Options) -> Providers:
    """Wrap the providers in the faults that act on them."""
    for name, wrap in _WRAPPERS.items():
        if name in options.fault:
            providers = wrap(providers, options).providers
    return providers


def faulty_options(options: Options) -> Options:
    """What the agent really does, while its wire goes on reporting `options`."""
    return replace(options, barge_in=False) if "slow_stop" in options.fault else options


def faulty_stages(call: Call) -> list[Stage]:
    """Make a stage for each fault that acts on the events."""
    return [stage(call) for name, stage in _STAGES.items() if name in call.options.fault]
