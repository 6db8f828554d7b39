"""Reads the words of a netem string one at a time, with tc's units."""

import re

from netem.errors import ProfileError, quoted

_QUANTITY = re.compile(r"(\d+\.?\d*|\.\d+)(e[-+]?\d{1,3})?(.*)", re.ASCII)
_NUMERIC = re.compile(r"-?\.?\d", re.ASCII)
_DAY_MS = 86_400_000

_MS = {
    prefix + unit: scale
    for prefix, scale in (("", 1e3), ("m", 1.0), ("u", 1e-3), ("n", 1e-6))
    for unit in ("s", "sec", "secs")
}
_MULTIPLES = {"": 1} | {
    letter + binary: base**power
    for power, letter in enumerate("kmgt", 1)
    for binary, base in (("", 1000), ("i", 1024))
}
# To tc, `bps` is bytes a second.
_BPS = {"": 1} | {
    prefix + unit: scale * bits
    for prefix, scale in _MULTIPLES.items()
    for unit, bits in (("bit", 1), ("bps", 8))
}
_BYTES = {"": 1, "b": 1} | {
    letter + unit: 1024**power // divisor
    for power, letter in enumerate("kmg", 1)
    for unit, divisor in (("", 1), ("b", 1), ("bit", 8))
}


class Words:
    """Takes one word at a time. If it is missing or wrong, the error names the current option."""

    def __init__(self, words: list[str], option: str = "") -> None:
        self._ahead = words[::-1]
        self.option = option

    def __bool__(self) -> bool:
        return bool(self._ahead)

    def error(self, problem: str) -> ProfileError:
        """Make an error that names the current option."""
        return ProfileError(f"'{self.option}' {problem}")

    def take(self, wanted: str) -> str:
        """Take the next word. `wanted` says what it should be, for the error if there is none."""
        if not self._ahead:
            raise self.error(f"needs {wanted}.")
        return self._ahead.pop()

    def accept(self, keyword: str, shortest: int | None = None) -> bool:
        """Take the next word if it is `keyword`, or a prefix of it of at least `shortest` letters."""
        word = self._ahead[-1] if self._ahead else ""
        if len(word) < (shortest or len(keyword)) or not keyword.startswith(word):
            return False
        self._ahead.pop()
        return True

    def at_number(self) -> bool:
        """Return whether the next word begins like a number."""
        return bool(self._ahead and _NUMERIC.match(self._ahead[-1]))

    def _quantity(self, wanted: str) -> tuple[float, str, str]:
        word = self.take(wanted)
        match = _QUANTITY.fullmatch(word)
        if not match:
            raise self.error(f"needs {wanted}, not {quoted(word)}.")
        return float(match[1] + (match[2] or "")), match[3], word

    def time_ms(self) -> float:
        """Take a time with its unit, such as 120ms."""
        value, unit, word = self._quantity("a time such as 120ms")
        if not unit:
            if value:
                raise self.error(
                    f"has the bare time {quoted(word)}, which tc does not read as milliseconds. "
                    f"Add a unit, as in {value:g}ms."
                )
            return 0.0
        if unit not in _MS:
            raise self.error(f"needs a time in s, ms, us or ns, not {quoted(word)}.")
        if value * _MS[unit] > _DAY_MS:
            raise self.error(f"has the time {quoted(word)}, which is over a day.")
        return value * _MS[unit]

    def share(self, default: float | None = None) -> float:
        """Take a percentage and return it as a share of 1. With a default, it may be left out."""
        if default is not None and not self.at_number():
            return default
        value, unit, word = self._quantity("a percentage such as 1%")
        if unit not in ("", "%") or value > 100:
            raise self.error(f"needs a percentage from 0 to 100, such as 0.5%, not {quoted(word)}.")
        return value / 100

    def bps(self) -> float:
        """Take a rate such as 1mbit, and return it in bits a second."""
        value, unit, word = self._quantity("a rate such as 1mbit")
        if unit == "%":
            raise self.error("cannot be a percentage, since there is no device. Give a rate such as 1mbit.")
        if unit not in _BPS or not (value == 0 or 1 <= value * _BPS[unit] <= 1e16):
            raise self.error(f"needs a rate such as 768kbit or 1mbit, not {quoted(word)}.")
        return value * _BPS[unit]

    def size_bytes(self) -> int:
        """Take a size such as 64kb."""
        value, unit, word = self._quantity("a size such as 64kb")
        if unit not in _BYTES or value * _BYTES[unit] > 2**40:
            raise self.error(f"needs a size such as 1500 or 64kb, not {quoted(word)}.")
        return int(value * _BYTES[unit])

    def integer(self, least: int = 0, most: int = 2**32) -> int:
        """Take a whole number from `least` to `most`."""
        word = self.take("a whole number")
        if not re.fullmatch(r"-?\d{1,20}", word, re.ASCII) or not least <= int(word) <= most:
            raise self.error(f"needs a whole number from {least} to {most}, not {quoted(word)}.")
        return int(word)
