"""Reads limits, from a scenario's `limits` or from --limit."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from gate.config.yaml_reader import YamlReader
from gate.model.errors import InputError, suggestion
from gate.model.kinds import KINDS
from gate.model.redaction import Secrets
from gate.model.settings import Limits
from player.rules import parse_duration_ms

TIME_LIMITS = tuple(name.removesuffix("_ms") for name in Limits.__struct_fields__ if name.endswith("_ms"))


def read_limits(
    written: Mapping[str, str], error: Callable[[str, str], InputError], base: Limits | None = None
) -> Limits:
    """Return `base` with the written limits set. `error` makes the error about a key, from the key and the problem."""
    base = base or Limits()
    times: dict[str, Any] = {}
    allowed = dict(base.allowed)
    for key, text in written.items():
        name = re.sub(r"[- ]", "_", key.strip().lower())
        if name in KINDS and re.fullmatch(r"\d{1,9}", text.strip(), re.A):
            allowed[name] = int(text)
        elif name in TIME_LIMITS:
            try:
                times[f"{name}_ms"] = parse_duration_ms(text)
            except ValueError as problem:
                raise error(key, str(problem)) from None
        elif name in KINDS:
            raise error(key, f"{text!r} must be how many of these findings to allow")
        else:
            raise error(key, f"unknown key. {suggestion(name, [*TIME_LIMITS, *KINDS])}")
    return msgspec.structs.replace(base, **times, allowed=allowed)


def given_limits(scenario: Path | None, options: Iterable[str]) -> Limits:
    """Return a scenario's limits, overridden by options of the form KEY=VALUE."""
    limits, written = None, {}
    if scenario is not None:
        reader = YamlReader(scenario, Secrets())
        in_file = reader.read(dict[str, str], "limits")
        limits = read_limits(in_file, lambda key, problem: reader.error(("limits", key), problem))
    for option in options:
        key, equals, written[key] = option.partition("=")
        if not equals:
            raise InputError(f"--limit {option}: write KEY=VALUE, such as voice_to_voice=2s or dropout=1")
    return read_limits(written, lambda key, problem: InputError(f"--limit {key}: {problem}"), limits)
