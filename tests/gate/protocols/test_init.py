"""`playgate init --for`: every protocol has a scenario that loads."""

import re

import pytest
from click.testing import CliRunner

from gate.cli import main
from gate.config.overrides import Overrides
from gate.config.plan import make_plans
from gate.protocols import BUILT_IN


@pytest.mark.parametrize("name", BUILT_IN)
def test_the_scenario_for_a_protocol_loads_once_its_variables_are_set(name, tmp_path, monkeypatch):
    done = CliRunner().invoke(main, ["init", str(tmp_path), "--for", name.upper()])
    assert done.exit_code == 0, done.output
    for variable in re.findall(r"\$\{(\w+)\}", (tmp_path / "scenario.yaml").read_text("utf-8")):
        monkeypatch.setenv(variable, "wss://agent.invalid" if variable.endswith("URL") else "a-value" * 5)
    (plan,) = make_plans(tmp_path / "scenario.yaml", Overrides())
    assert (plan.settings.protocol, len(plan.settings.lines)) == (name, 2)


def test_an_unknown_protocol_gets_the_nearest_and_writes_nothing(tmp_path):
    done = CliRunner().invoke(main, ["init", str(tmp_path), "--for", "twillio"])
    assert (done.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert "Did you mean 'twilio'?" in done.output
