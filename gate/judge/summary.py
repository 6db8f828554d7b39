"""A verdict in one sentence: the worst thing that went wrong, when, and whose fault it is."""

from gate.model.findings import Unchecked
from gate.model.heard import HeardCall
from gate.model.result import WHOSE, Finding, grouped
from gate.model.wording import clock, counted, span


def sentence(call: HeardCall, findings: list[Finding], unchecked: list[Unchecked], reason: str | None) -> str:
    """Write the summary. `reason` is why the call is inconclusive, if it is."""
    if reason:
        return _capital(reason) + ("" if reason.endswith((".", "?")) else ".")
    failed = [finding for finding in findings if finding.severity == "fail"]
    if not failed:
        return _passed(call, findings, unchecked)
    worst = grouped(failed)[0][0]
    what, told = worst.message, [worst]
    if worst.kind == "underrun" and len(alike := [f for f in failed if f.kind == "underrun"]) > 1:
        total_ms, told = sum(finding.duration_ms for finding in alike), alike
        what = f"the voice broke off {len(alike)} times, for {span(total_ms)} in all, first at {clock(alike[0].at_ms)}"
    blames = {finding.blame for finding in told}
    blame = "both" if len(blames) > 1 and blames <= {"agent", "network", "both"} else worst.blame
    whose = f" ({WHOSE[blame]})"
    if blame == "unknown" and worst.cause != "broken_line":
        whose = " (sound alone does not show whose fault)"
    more = (
        f", and {counted(len(failed) - len(told), 'more finding')} failed" if len(failed) > len(told) else ""
    )
    return f"{_capital(what)}{'' if call.media.played_by == 'unknown' else whose}{more}."


def _passed(call: HeardCall, findings: list[Finding], unchecked: list[Unchecked]) -> str:
    rest = f", with {counted(len(findings), 'warning')}" if findings else ""
    if unchecked:
        rest += f", but {counted(len(unchecked), 'check')} could not be made"
    if call.media.played_by == "unknown":
        return f"No failing fault was found in the recording{rest}."
    if rest:
        return f"The call went through with no failing fault{rest}."
    return "The voice never broke up or talked over the caller, and every line was taken."


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
