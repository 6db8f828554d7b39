import os

import pytest
from hypothesis import settings

# As in the command: the nets' matrices are small, and idle threads would spin on the other tests' core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="count a skipped test as a failure")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _unskipped(item.config, (yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _unskipped(collector.config, (yield))


def _unskipped(config, report):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"skipped, which --no-skips forbids: {report.longrepr}"
    return report


@pytest.fixture(scope="session", autouse=True)
def remembered_scores():
    """The reference agent says the same sentences in most tests, and the fault net depends on the samples alone."""
    from gate.sound.fault_net import scores

    known = {}

    def remembered(wave, rate):
        if (key := (hash(wave.tobytes()), rate)) not in known:
            known[key] = scores(wave, rate)
        return known[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("gate.sound.window.scores", remembered)
        yield


@pytest.fixture(scope="session", autouse=True)
def own_locks(tmp_path_factory):
    """Keep the tests' account locks away from the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PLAYGATE_LOCKS", str(tmp_path_factory.mktemp("locks")))
        yield
