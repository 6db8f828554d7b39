"""How times, lengths and counts are put in words."""


def clock(at_ms: float) -> str:
    """A moment of the call, as 0:12.4."""
    minutes, tenths = divmod(round(max(0.0, at_ms) / 100), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def span(duration_ms: float) -> str:
    """Write a length of time, as 840 ms or 1.5 s."""
    if abs(duration_ms) < 999.5:
        return (
            f"{duration_ms:.0f} ms"
            if abs(duration_ms) >= 0.95 or not duration_ms
            else f"{duration_ms:.1f} ms"
        )
    return f"{duration_ms / 1000:.2f}".rstrip("0").rstrip(".") + " s"


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, as 1 line or 2 lines."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def reply_to(line: int) -> str:
    """Name the reply to a line. Line 0 is the greeting."""
    return f"the reply to line {line}" if line else "the greeting"


def printable(text: str) -> str:
    """Text from a user or an agent, made safe for a terminal: no escape sequence, and one line."""
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)
