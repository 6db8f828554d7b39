"""The checks, one concern a file. Each takes a `HeardCall` and yields faults, or what it could not check."""

from gate.checks import (
    connection,
    dead_air,
    endings,
    expectations,
    gaps,
    interruptions,
    latency,
    overlaps,
    turns,
    voice,
)
from gate.model.findings import Fault, Found, faults_in
from gate.model.heard import HeardCall

_TIMING_CHECKS = (
    gaps,
    overlaps,
    turns,
    interruptions,
    expectations,
    latency,
    dead_air,
    connection,
    endings,
    voice,
)


def check_timing(call: HeardCall) -> list[Found]:
    """Run the checks that read no samples. They are cheap enough for every seed of a sweep."""
    if call.ended and call.ended.outcome == "unreachable":
        return list(connection.check(call))  # with no audio path, a silence is not the agent's
    return [one for module in _TIMING_CHECKS for one in module.check(call)] if call.media.has_caller else []


def timing_faults(call: HeardCall) -> list[Fault]:
    """Run the same checks, and keep only their faults."""
    return faults_in(check_timing(call))
