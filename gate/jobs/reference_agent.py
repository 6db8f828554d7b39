"""Starts the reference agent in a process of its own, which keeps its work off the gate's clock."""

import contextlib
import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from gate.config.plan import Plan
from gate.model.errors import InputError
from gate.model.wire import Unreachable

# With real speech models, the first start downloads them.
START_S = 600.0
# -P keeps a user's own pipeline.py, in the working folder, from being taken for ours.
COMMAND = (sys.executable, "-P", "-m", "pipeline")


@contextlib.contextmanager
def reference_agent(plan: Plan) -> Iterator[str]:
    """Yields the address to dial."""
    agent = plan.scenario.agent
    options = dict(agent.reference)
    if agent.rate:
        options.setdefault("rate", agent.rate)
    if plan.settings.greeting == "request":
        options.setdefault("greeting", "request")
    with tempfile.TemporaryFile() as complaints:
        process = subprocess.Popen(
            [*COMMAND, "--port", "0", "--exit-with-stdin", "--options", json.dumps(options)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=complaints,
            cwd=Path(plan.path).resolve().parent,
            start_new_session=True,  # Ctrl-C is for the gate, which then hangs up in order
        )
        with process:
            assert process.stdout
            watchdog = threading.Timer(START_S, process.kill)
            watchdog.start()
            try:
                address = process.stdout.readline().decode().strip().partition("http://")[2]
                watchdog.cancel()
                if not address:
                    refused = process.wait() == 2
                    complaints.seek(0)
                    cause = complaints.read().decode(errors="replace").strip().rpartition("\n")[2]
                    if refused:
                        raise InputError(f"{plan.path}: agent.reference: {plan.secrets.blank(cause)}")
                    raise Unreachable(f"the reference agent did not start ({cause})")
                yield f"ws://{address}/{plan.settings.protocol}"
            finally:
                watchdog.cancel()
                process.kill()
