"""The `playgate` fixture. A project asks for it with `pytest_plugins = ["gate.pytest_plugin"]`."""

import os
from pathlib import Path
from typing import Any

import pytest

import gate

# The folder of the latest call that this process placed. Under pytest-xdist, others share the output folder.
_LAST_RUN = pytest.StashKey[str]()


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add `--playgate-out`."""
    parser.addoption(
        "--playgate-out",
        default="recordings",
        metavar="DIR",
        help="where playgate saves its runs, from the root directory (default: recordings)",
    )


class Gate:
    """Each method takes what the function of its name in `gate` takes, and fails the test unless it passes."""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._request = request

    def run(self, scenario: str | Path | None = None, **options: Any) -> "gate.Result":
        """Place a call."""
        __tracebackhide__ = True
        return self._require(gate.run, scenario, options)

    __call__ = run

    def replay(self, run: str | Path, **options: Any) -> "gate.Result":
        """Replay a run. `last` is the call that was placed last, or else the newest run in the output folder."""
        __tracebackhide__ = True
        return self._require(gate.replay, run, options)

    def check(self, audio: str | Path, **options: Any) -> "gate.Result":
        """Check a recording."""
        __tracebackhide__ = True
        return self._require(gate.check, audio, options)

    def _require(self, job: Any, subject: str | Path | None, options: dict[str, Any]) -> "gate.Result":
        __tracebackhide__ = True
        config = self._request.config
        out = config.rootpath / config.getoption("--playgate-out")
        options.setdefault("out", out)
        if isinstance(profile := options.get("profile"), str | os.PathLike):
            options["profile"] = self._profile(os.fspath(profile))
        for name in ("caller", "scenario"):
            if isinstance(path := options.get(name), str | os.PathLike):
                options[name] = self._file(os.fspath(path))
        try:
            if job is gate.replay and str(subject) == "last":
                from gate.store.search import newest_run

                subject = config.stash.get(_LAST_RUN, None) or newest_run(out)
            elif subject and isinstance(subject, str | os.PathLike):
                subject = self._file(os.fspath(subject))
            result: gate.Result = job(subject, **options)
        except gate.InputError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if job is gate.run:
            config.stash[_LAST_RUN] = os.path.abspath(result.run_dir)
        self._request.node.user_properties.append(("playgate_run", result.run_dir))
        if not result.passed:
            pytest.fail(str(result), pytrace=False)
        return result

    def _file(self, path: str) -> str:
        """Look beside the test for a path that is not there from the working folder."""
        beside = self._request.path.parent / path
        return str(beside) if not os.path.exists(path) and os.path.exists(beside) else path

    def _profile(self, spec: str) -> str:
        """Look beside the test for each file in a profile, such as `brazil+net.yaml`."""
        from netem import profile_names

        parts = [spec] if os.path.isfile(self._file(spec)) else [part.strip() for part in spec.split("+")]
        return "+".join(
            part if part.lower() in ("", *profile_names()) else self._file(part) for part in parts
        )


@pytest.fixture
def playgate(request: pytest.FixtureRequest) -> Gate:
    """Give a test the means to place calls. The message of a failure is the gate's own summary."""
    return Gate(request)
