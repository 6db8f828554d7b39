"""FastRTC sends a whole reply in one message, and no clear when the caller cuts in."""

import pytest

from tests.harness import kinds
from tests.interop.calls import INTERRUPTION, call
from tests.interop.servers import served

pytestmark = pytest.mark.interop


def test_it_talks_on_when_interrupted(tmp_path):
    with served("fastrtc", tmp_path) as bot:
        result = call(tmp_path, f"ws://{bot}/telephone/handler", "twilio", [INTERRUPTION], verdict="fail")
    (finding,) = (finding for finding in result["findings"] if finding["kind"] == "slow_stop")
    assert (finding["severity"], finding["blame"]) == ("fail", "agent")
    assert finding["duration_ms"] > 3000
    assert "underrun" not in kinds(result)
