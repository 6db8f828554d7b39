"""The checks on a call's timing, one concern a file. Each takes the finished call and yields faults.

They read no samples, so they are cheap enough to run for every seed of a sweep.
"""

from gate.call.engine import Call
from gate.checks import connection, expectations, gaps, interruptions, latency, overlaps, turns
from gate.model.findings import Fault

_CHECKS = (gaps, overlaps, turns, interruptions, expectations, latency, connection)


def timing_faults(call: Call) -> list[Fault]:
    return [fault for module in _CHECKS for fault in module.check(call)]
