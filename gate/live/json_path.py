"""Finds a value in a JSON text, such as a build stamp, a token or the cause of a refusal."""

import msgspec


def text_at(text: str, path: str | None) -> str | None:
    """Return the value at a dotted path, such as `session.metadata.build` or `items.0.id`, in a JSON text."""
    if not path:
        return None
    try:
        value = msgspec.json.decode(text)
        for key in path.removeprefix("$.").split("."):
            value = value[int(key)] if isinstance(value, list) else value[key]
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
    return str(value) if isinstance(value, str | int | float) else None
