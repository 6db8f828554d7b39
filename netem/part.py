"""Checks the content of a profile file, which is one part of a profile."""

from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from netem.errors import ProfileError, quoted, suggestion
from netem.grammar import parse
from netem.link import DIRECTIONS, Direction, Link
from netem.packing import unpack
from netem.traces import CapacityTrace, DelayTrace, Trace

FORMAT = 1
_TEXT_KEYS = ("description", "source", "chosen", "both", "down", "up")


@dataclass(frozen=True)
class Part:
    """Holds one profile file or netem string, both as written and as parsed."""

    data: dict[str, Any] = field(hash=False)  # as written, less `format`
    links: dict[Direction, Link] = field(compare=False, repr=False)
    traces: dict[Direction, Trace] = field(compare=False, repr=False)


def check_format(data: object) -> dict[str, Any]:
    """Return `data` without its `format` key, or raise ProfileError if we cannot read that format."""
    if not isinstance(data, dict):
        raise ProfileError("expected keys and values, beginning with 'format: 1'.")
    version = data.get("format")
    if type(version) is not int or version < 1:
        raise ProfileError(f"needs 'format: {FORMAT}'.")
    if version > FORMAT:
        raise ProfileError(f"its format is newer than {FORMAT}, which this playgate reads. Upgrade playgate.")
    return {key: value for key, value in data.items() if key != "format"}


def check_keys(data: object, known: Collection[str], what: str) -> dict[str, Any]:
    """Return `data` if it is a mapping with known keys only, or raise ProfileError."""
    if not isinstance(data, dict):
        raise ProfileError(f"{what} must hold the keys {', '.join(known)}.")
    for key in data:
        if key not in known:
            hint = suggestion(str(key), known) or f" The keys are {', '.join(known)}."
            raise ProfileError(f"{quoted(key)} is not a key of {what}.{hint}")
    return data


def _trace(data: object, direction: Direction) -> Trace:
    what = f"traces.{direction}"
    columns = check_keys(data, ("spans_ms", "packets", "delays_ms"), what)
    try:
        if columns.keys() == {"spans_ms", "packets"}:
            return CapacityTrace(unpack(columns["spans_ms"]), unpack(columns["packets"]))
        if columns.keys() == {"spans_ms", "delays_ms"}:
            return DelayTrace(unpack(columns["spans_ms"]), unpack(columns["delays_ms"]))
        raise ProfileError("needs spans_ms, and either packets or delays_ms.")
    except ProfileError as error:
        raise ProfileError(f"{what} {error}") from None


def read_part(data: object) -> Part:
    """Check and parse the content of a profile file, or raise ProfileError."""
    given = check_keys(data, (*_TEXT_KEYS, "traces"), "a profile")
    given = {key: value for key, value in given.items() if value is not None}
    for key in _TEXT_KEYS:
        if not isinstance(given.get(key, ""), str):
            example = ", such as 'delay 40ms rate 1mbit'" if key in ("both", *DIRECTIONS) else ""
            raise ProfileError(f"'{key}' must be text{example}.")
    down, up = parse(*(given.get(key, "") for key in ("both", *DIRECTIONS)))
    recorded = check_keys(given.get("traces", {}), DIRECTIONS, "traces")
    traces = {
        direction: _trace(recorded[direction], direction) for direction in DIRECTIONS if direction in recorded
    }
    return Part(deepcopy(given), {"down": down, "up": up}, traces)
