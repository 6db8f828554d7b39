import subprocess
import sys

import pytest

from gate.judge.verdict import Judgement
from gate.store.run import open_run
from tests.gate.live.browser.site import Site, bundle_players, loopback_chromium
from tests.harness import place, write_scenario


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    bundle_players(bundles := tmp_path_factory.mktemp("bundles"))
    yield (site := Site(bundles))
    site.close()


@pytest.fixture(scope="session")
def reference():
    """The host and port of a reference agent."""
    command = [sys.executable, "-P", "-m", "pipeline", "--port", "0", "--exit-with-stdin"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip().partition("http://")[2]


@pytest.fixture
def scenario(tmp_path):
    """Writes the scenario of a page. By default it only listens to the greeting."""

    def write(page, protocol="realtime", client=(), flags=(), **keys):
        program = str(loopback_chromium(tmp_path, *flags))
        keys.setdefault("agent", {"protocol": protocol} if protocol else {})
        keys.setdefault("greeting", "required")
        client = {"page": page, "start": "#call", "chromium": program, **dict(client)}
        return write_scenario(tmp_path, client=client, **keys)

    return write


@pytest.fixture
def gate(tmp_path, scenario):
    """Gates a page through the command. The verdict must come out the same from the folder alone."""

    def run(*arguments, **keys):
        done = place(scenario(*arguments, **keys), "--out", tmp_path / "runs")
        assert done.results, done.stderr
        (printed,) = done.results
        print(done.stderr)
        judgement = Judgement(open_run(printed["run_dir"]))
        assert judgement.result.to_json() == done.stdout.splitlines()[-1]
        assert done.returncode == {"pass": 0, "fail": 1, "inconclusive": 3}[printed["verdict"]]
        judgement.output = done.stdout + done.stderr
        opened.append(judgement.run)
        return judgement

    opened = []
    yield run
    for saved in opened:
        saved.close()
