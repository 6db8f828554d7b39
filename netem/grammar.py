"""Parses tc-netem's grammar, plus directions (`down`, `up`, `both`), `stall` and `outage`."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from netem.errors import ProfileError, quoted, suggestion
from netem.link import Chance, FourState, GilbertElliott, Link, Loss, RandomTime, Rate, Slot, Stall
from netem.words import Words

_DISTRIBUTIONS = ("uniform", "normal", "pareto", "paretonormal")
_SECTIONS = ("both", "down", "up")
# Finer schedules than these cost time to draw and change nothing that can be heard.
_SHORTEST_SLOT_MS = 0.1
_SHORTEST_PERIOD_MS = 10.0


def _delay(words: Words) -> RandomTime:
    mean_ms = words.time_ms()
    jitter_ms = words.time_ms() if words.at_number() else 0.0
    return RandomTime(mean_ms, jitter_ms, correlation=words.share(0.0))


def _distribution(words: Words) -> str:
    choices = ", ".join(_DISTRIBUTIONS)
    name = words.take(f"one of {choices}")
    if name not in _DISTRIBUTIONS:
        raise words.error(f"needs one of {choices}, not {quoted(name)}.")
    return name


def _chance(words: Words) -> Chance:
    return Chance(words.share(), words.share(0.0))


def _loss(words: Words) -> Loss:
    if words.accept("gemodel", 1):
        to_bad = words.share()
        return GilbertElliott(to_bad, words.share(1 - to_bad), words.share(1.0), words.share(0.0))
    if words.accept("state", 1):
        p13 = words.share()
        model = FourState(p13, words.share(1 - p13), words.share(0.0), words.share(1.0), words.share(0.0))
        if max(model.p13 + model.p14, model.p31 + model.p32) > 1 + 1e-9:
            raise words.error("has a state whose exits (P13 + P14, or P31 + P32) add up to over 100%.")
        return model
    words.accept("random", 1)
    return _chance(words)


def _rate(words: Words) -> Rate | None:
    bps = words.bps()
    packet_overhead = words.integer(-65536, 65536) if words.at_number() else 0
    cell_bytes = words.integer(0, 65536) if words.at_number() else 0
    cell_overhead = words.integer(-cell_bytes, 65536) if words.at_number() else 0
    # As in netem, a rate of 0 is no limit.
    return Rate(bps, packet_overhead, cell_bytes, cell_overhead) if bps else None


def _range_ms(words: Words) -> tuple[float, float]:
    min_ms = words.time_ms()
    max_ms = words.time_ms() if words.at_number() else min_ms
    if max_ms < min_ms:
        raise words.error(f"has a maximum ({max_ms:g}ms) below its minimum ({min_ms:g}ms). Swap them.")
    return min_ms, max_ms


def _slot(words: Words) -> Slot | None:
    if words.accept("distribution", 1):
        name = _distribution(words)
        wait = RandomTime(words.time_ms(), words.time_ms(), name)
        if not wait.jitter_ms:
            raise words.error("needs a jitter above 0 with a distribution.")
    else:
        min_ms, max_ms = _range_ms(words)
        wait = RandomTime((min_ms + max_ms) / 2, (max_ms - min_ms) / 2)
    packets = size_bytes = 0
    while True:
        if words.accept("packets", 1):
            packets = words.integer()
        elif words.accept("bytes", 2):
            size_bytes = words.size_bytes()
        else:
            break
    if not wait.mean_ms and not wait.jitter_ms:
        return None
    if wait.mean_ms < _SHORTEST_SLOT_MS:
        raise words.error("needs a mean wait of at least 100us.")
    return Slot(wait, packets, size_bytes)


def _stall(words: Words) -> Stall:
    outage = words.option == "outage"
    min_ms, max_ms = _range_ms(words)
    at_ms = every_ms = None
    random = hold = False
    while True:
        if at_ms is None and words.accept("at"):
            at_ms = words.time_ms()
        elif every_ms is None and words.accept("every"):
            every_ms = words.time_ms()
        elif words.accept("random"):
            random = True
        elif words.accept("hold"):
            hold = True
        else:
            break
    if max_ms < 0.001:
        raise words.error("needs a length above 0.")
    if every_ms is None and (at_ms is None or random):
        start = f"{words.option} 700ms"
        raise words.error(
            f"needs to say when: '{start} at 3s', '{start} every 15s' or '{start} every 15s random'."
        )
    if every_ms is not None and (every_ms <= max_ms or every_ms < _SHORTEST_PERIOD_MS):
        raise words.error("needs a period ('every') that is longer than itself, and at least 10ms.")
    return Stall(min_ms, max_ms, at_ms, every_ms, random, shared=outage, drops=outage and not hold)


# A prefix means the first option that it fits, so `l` is `limit` and `d` is `delay`.
_OPTIONS: dict[str, Callable[[Words], object]] = {
    "limit": lambda words: words.integer(1),
    "latency": _delay,
    "delay": _delay,
    "loss": _loss,
    "drop": _loss,
    "ecn": lambda words: True,
    "reorder": _chance,
    "corrupt": _chance,
    "gap": lambda words: words.integer(),
    "duplicate": _chance,
    "distribution": _distribution,
    "rate": _rate,
    "slot": _slot,
    "seed": lambda words: words.integer(0, 2**64 - 1),
    "stall": _stall,
    "outage": _stall,
}
_ALIASES = {"latency": "delay", "drop": "loss"}
KEYWORDS = (*_OPTIONS, *_SECTIONS)


def _split(text: str) -> list[str]:
    """The words of the options, less any `tc qdisc ... netem` before them and any shell line breaks."""
    words = [word for word in text.lower().split() if word != "\\"]
    return words[words.index("netem") + 1 :] if "netem" in words else words


def is_netem(text: str) -> bool:
    """Return whether `text` is meant as a netem string, valid or not, and not as a name or a file."""
    words = text.lower().split()
    if len(words) == 1:
        return words[0] in KEYWORDS
    return "netem" in words or words[0] in (*KEYWORDS, "tc", "sudo") or words[1][0].isdigit()


def _link(options: dict[str, Any], stalls: list[Stall]) -> Link:
    """Check the options against each other, as tc does."""
    delay = options.get("delay")
    if distribution := options.pop("distribution", None):
        if not (delay and delay.mean_ms and delay.jitter_ms):
            raise ProfileError("'distribution' needs a delay and a jitter, as in 'delay 120ms 30ms'.")
        options["delay"] = replace(delay, distribution=distribution)
    if "reorder" in options and options["reorder"].share and not (delay and delay.mean_ms):
        raise ProfileError("'reorder' needs a delay, since the chosen packets skip it.")
    if options.get("gap") and "reorder" not in options:
        raise ProfileError("'gap' needs 'reorder'.")
    if options.pop("ecn", False) and "loss" not in options:
        raise ProfileError("'ecn' needs 'loss'.")
    return Link(**options, stalls=tuple(stalls))


def _read(text: str, section: str) -> Iterator[tuple[str, str, object]]:
    """The section, name and value of each option in `text`, which begins in `section`."""
    words = Words(_split(text))
    while words:
        word = words.take("an option")
        if word in _SECTIONS:
            if not words:
                raise ProfileError(f"'{word}' goes before the options that it applies to.")
            section = word
            continue
        if word in ("tc", "sudo"):
            raise ProfileError("only a tc command for netem can be read: 'tc qdisc ... netem delay 40ms'.")
        option = next((name for name in _OPTIONS if name.startswith(word)), None)
        if option is None:
            hint = suggestion(word, KEYWORDS) or f" The options are {', '.join(sorted(_OPTIONS))}."
            raise ProfileError(f"{quoted(word)} is not an option.{hint}")
        words.option = option
        yield section, _ALIASES.get(option, option), _OPTIONS[option](words)


def parse(both: str, down: str = "", up: str = "") -> tuple[Link, Link]:
    """Return the downlink and the uplink that netem strings describe. A direction's own option wins."""
    options: dict[str, dict[str, Any]] = {section: {} for section in _SECTIONS}
    stalls: dict[str, list[Stall]] = {section: [] for section in _SECTIONS}
    for section, option, value in chain(_read(both, "both"), _read(down, "down"), _read(up, "up")):
        if isinstance(value, Stall):
            if value.shared and section != "both":
                raise ProfileError(f"'outage' hits both directions. Under '{section}', use 'stall'.")
            stalls[section].append(value)
        elif option in options[section]:
            raise ProfileError(f"'{option}' is given twice. To add two links together, join them with '+'.")
        else:
            options[section][option] = value
    return (
        _link(options["both"] | options["down"], stalls["both"] + stalls["down"]),
        _link(options["both"] | options["up"], stalls["both"] + stalls["up"]),
    )
