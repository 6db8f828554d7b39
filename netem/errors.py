"""The one error of this package, and the wording that its messages share."""

from collections.abc import Iterable


class ProfileError(ValueError):
    """A profile or a trace file cannot be used. The message names the cause and the remedy."""


def quoted(text: object) -> str:
    """Quote somebody's text for a message, shortened and with control characters escaped."""
    text = str(text)
    return repr(text if len(text) <= 80 else text[:77] + "...")


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known word, or nothing if none is near."""
    from difflib import get_close_matches

    nearest = get_close_matches(word.lower()[:80], list(known), n=1)
    return f" Did you mean '{nearest[0]}'?" if nearest else ""
