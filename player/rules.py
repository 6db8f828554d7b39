"""The start rules: when a player lets a reply begin."""

import re
from dataclasses import dataclass
from typing import Literal

DEFAULT_PREBUFFER_MS = 800.0
_DURATION = re.compile(r"(\d+(?:[.,]\d*)?|[.,]\d+)\s*(ms|s|secs?|seconds?|m|mins?|minutes?|h)", re.I)


def parse_duration_ms(text: str) -> float:
    """Read `300ms`, `1.5s`, `2 s`, `2,5s` or `10min`. Raises ValueError with the remedy."""
    match = _DURATION.fullmatch(text.strip())
    if not match:
        raise ValueError(f"{text!r} is not a duration: write a number and its unit, such as 300ms or 1.5s")
    number, unit = match[1], match[2].lower()
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", number):
        raise ValueError(
            f"the comma in {text!r} could mark decimals or thousands: leave it out, or use a point"
        )
    scale = 1 if unit == "ms" else {"s": 1000, "m": 60_000, "h": 3_600_000}[unit[0]]
    value_ms = round(float(number.replace(",", ".")) * scale, 3)
    if value_ms > 24 * 3_600_000:
        raise ValueError(f"{text!r} is longer than a day")
    return value_ms


@dataclass(frozen=True, slots=True)
class Rule:
    """A player's start rule, and how long it waits."""

    kind: Literal["content", "fixed", "jitter"]
    wait_ms: float = 0.0  # the prebuffer of `content`, the lead of `fixed`

    @classmethod
    def parse(cls, name: str) -> "Rule":
        """Read `content`, `content:PREBUFFER`, `fixed:LEAD`, `immediate` or `jitter`. Raises ValueError."""
        match [part.strip() for part in name.lower().split(":")]:
            case ["content"]:
                return cls("content", DEFAULT_PREBUFFER_MS)
            case ["content", prebuffer]:
                return cls("content", parse_duration_ms(prebuffer))
            case ["fixed", lead]:
                return cls("fixed", parse_duration_ms(lead))
            case ["immediate"]:
                return cls("fixed")
            case ["jitter"]:
                return cls("jitter")
        raise ValueError(
            f"{name!r} is not a player: choose content, content:PREBUFFER, fixed:LEAD (such as fixed:300ms), "
            "immediate or jitter"
        )
