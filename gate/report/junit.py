"""JUnit XML, one case a call: a fail is a failure, and an inconclusive call an error."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree import ElementTree as xml

from gate.model.errors import InputError
from gate.model.result import Result, grouped
from gate.model.settings import Settings
from gate.model.wording import printable


def write_junit(
    path: Path,
    results: Sequence[Result],
    planned: Sequence[Settings] = (),
    refusals: Mapping[str, str] | None = None,
    regression: str = "",
) -> None:
    """Write the file.

    `refusals` says why a handover was refused, by the run's folder, and `regression` how the baseline was better.
    Planned calls with no result yet stand as errors, so that a killed gate never leaves a green file.
    """
    suite = xml.Element("testsuite", name="playgate")
    names = Counter[tuple[str, str]]()

    def case(scenario: str, profile: str, seed: int, player: str, seconds: float) -> xml.Element:
        name = f"{profile}, seed {seed}, {player}"
        names[scenario, name] += 1
        name += f" ({names[scenario, name]})" if names[scenario, name] > 1 else ""
        labels = {"classname": printable(scenario), "name": printable(name), "time": f"{seconds:.3f}"}
        return xml.SubElement(suite, "testcase", labels)

    refusals = {name: f"Handover refused: {reason}." for name, reason in (refusals or {}).items()}
    for result in results:
        element = case(result.scenario, result.profile, result.seed, result.player, result.duration_ms / 1000)
        refusal = printable(refusals.pop(result.run_dir, ""))
        details = str(result) + (f"\n{refusal}" if refusal else "")
        if result.verdict == "fail":
            worst = grouped(result.findings)[0][0]
            message = printable(f"{result.summary} {worst.advice}".strip())
            xml.SubElement(element, "failure", message=message, type=worst.kind).text = details
        elif refusal:
            xml.SubElement(element, "failure", message=refusal, type="handover").text = details
        elif not result.passed:
            xml.SubElement(
                element, "error", message=printable(result.summary), type="inconclusive"
            ).text = details
        xml.SubElement(element, "system-out").text = details
    for name, refusal in refusals.items():  # those of no one run, such as for a missing shard
        element = xml.SubElement(suite, "testcase", classname="handover", name=printable(name), time="0.000")
        xml.SubElement(element, "failure", message=printable(refusal), type="handover")
    if regression:
        element = xml.SubElement(suite, "testcase", classname="baseline", name="all takes", time="0.000")
        xml.SubElement(element, "failure", message=printable(regression), type="baseline")
    done = Counter((result.scenario, result.profile, result.seed) for result in results)
    for settings in planned:
        key = (settings.scenario, settings.profile, settings.seed)
        done[key] -= 1
        if done[key] < 0:
            element = case(*key, settings.player, 0)
            xml.SubElement(
                element, "error", message="The call was not placed, or not finished.", type="inconclusive"
            )
    totals = {
        "tests": str(len(suite)),
        "failures": str(len(suite.findall("*/failure"))),
        "errors": str(len(suite.findall("*/error"))),
        "time": f"{sum(result.duration_ms for result in results) / 1000:.3f}",
    }
    suite.attrib |= totals | {"skipped": "0"}
    root = xml.Element("testsuites", totals)
    root.append(suite)
    xml.indent(root)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(xml.tostring(root, "utf-8", xml_declaration=True) + b"\n")
    except OSError as error:
        raise InputError(f"--junit: cannot write {path}: {error.strerror}") from None
