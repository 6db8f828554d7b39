"""A verdict in one sentence: what went wrong, when, and whose fault it is."""

from gate.model.result import WHOSE, Counters, Finding
from gate.model.settings import Settings
from gate.model.wording import clock, counted, span


def sentence(settings: Settings, findings: list[Finding], counters: Counters, reason: str | None) -> str:
    if reason:
        return _capital(reason) + ("" if reason.endswith((".", "?")) else ".")
    failed = [finding for finding in findings if finding.severity == "fail"]
    if not failed:
        warnings = f", with {counted(len(findings), 'warning')}" if findings else ""
        if settings.transport == "recording":
            return f"No failing fault was found in the recording{warnings}."
        if findings:
            return f"The call went through with no failing fault{warnings}."
        return "The voice never broke up or talked over the caller, and every line was taken."
    first = failed[0]
    alike = [finding for finding in failed if finding.kind == first.kind]
    what, told = first.message.partition(". ")[0], 1
    if first.kind == "underrun" and len(alike) > 1:
        what = f"the voice broke off {len(alike)} times, for {span(counters.underrun_ms)} in all"
        what += f", first at {clock(first.at_ms)}"
        told = len(alike)
    blames = {finding.blame for finding in alike[:told]}
    whose = WHOSE["both" if len(blames) > 1 and blames <= {"agent", "network", "both"} else first.blame]
    if whose == WHOSE["unknown"] and settings.protocol == "sound":
        whose = "sound alone does not show whose fault"
    more = f", and {counted(len(failed) - told, 'more finding')} failed" if len(failed) > told else ""
    return f"{_capital(what)}{'' if settings.transport == 'recording' else f' ({whose})'}{more}."


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
