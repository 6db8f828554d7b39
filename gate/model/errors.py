"""The error for bad input, and the hint that goes with a misspelt name."""

from collections.abc import Iterable


class InputError(Exception):
    """Bad usage or input. The message names the file, the place and the remedy; the command exits 2."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """Suggest what to write in place of a name that is not among `known`."""
    from difflib import get_close_matches

    names = list(known)
    if nearest := get_close_matches(word.lower(), names, 1):
        return f"Did you mean {nearest[0]!r}?"
    return f"Choose from: {', '.join(names)}" if names else "None is taken here"
