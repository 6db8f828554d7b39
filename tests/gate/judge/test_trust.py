"""Each healthy habit of the reference agent passes, and each planted fault is found."""

import pytest

from tests.harness import kinds, virtual_call
from tests.trust_cases import GROUPS

CASES = {name: case for group in GROUPS.values() for name, case in group.items()}


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_is_the_callers(tmp_path, name):
    """Where it can, over Twilio, which has only sound to go by. `benchmarks.trust` tries every protocol."""
    case = CASES[name]
    protocol = "twilio" if "twilio" in case.protocols else case.protocols[0]
    agent = {"protocol": protocol, "reference": {"greeting": False, **case.options}}
    result = virtual_call(
        tmp_path, {"agent": agent, "greeting": "none", "lines": case.lines, **case.keys}
    ).result
    assert result.verdict == case.verdict, result.summary
    assert not case.kinds or kinds(result) & set(case.kinds.split())
