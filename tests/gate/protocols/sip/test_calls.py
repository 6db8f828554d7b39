"""Verdicts of whole SIP calls, on the virtual clock."""

import random

import pytest

import gate
from gate.config.overrides import Overrides
from gate.config.plan import make_plans
from gate.model.errors import InputError
from tests.gate.protocols.sip.gateway import sip_call
from tests.harness import kinds, line, write_scenario

ONE_LINE = {"greeting": "required", "lines": [line(1, quiet="1s")]}
BRIEF = {"greeting": "short"}


def test_a_call_with_an_interruption_passes_and_fails_when_replayed_with_loss(tmp_path):
    judgement, _ = sip_call(tmp_path, {"greeting": "required", "lines": [line(1, interrupt="3s")]})
    result = judgement.result
    assert (result.verdict, kinds(result), result.counters.caller_turns) == ("pass", set(), 1)
    lossy = gate.replay(result.run_dir, profile="loss gemodel 8% 15%", out=tmp_path / "replays")
    assert {(f.kind, f.blame) for f in lossy.findings if f.severity == "fail"} == {("underrun", "network")}


def test_what_the_real_network_does_to_single_packets_is_no_flaw_of_the_voice(tmp_path):
    rng = random.Random(5)

    def path(sent_ms):
        return [sent_ms + rng.uniform(0, 30) for _ in range(rng.choices([0, 1, 2], [4, 94, 2])[0])]

    result = sip_call(tmp_path, ONE_LINE, BRIEF, path=path)[0].result
    assert (result.verdict, kinds(result)) == ("pass", set()) and result.counters.concealments > 3


def test_a_burst_that_the_real_network_lost_is_named_as_loss(tmp_path):
    result = sip_call(tmp_path, ONE_LINE, BRIEF, path=lambda ms: [] if 1000 < ms <= 1200 else [ms])[0].result
    assert [(f.kind, f.cause) for f in result.findings] == [("underrun", "lost_on_path")]
    assert result.findings[0].advice.startswith("10 packets")


def test_a_long_loss_between_replies_is_not_vouched_for(tmp_path):
    result = sip_call(tmp_path, ONE_LINE, path=lambda ms: [] if 11_500 < ms <= 12_500 else [ms])[0].result
    assert not kinds(result) and any("never arrived" in entry.why for entry in result.unchecked)


def test_a_sip_address_picks_its_protocol_and_hides_its_password(tmp_path):
    path = write_scenario(tmp_path, lines=[line(1)])
    (plan,) = make_plans(path, Overrides("SIPS:ada:pw@example.com?X-Token=abcdefgh"))
    assert (plan.settings.protocol, plan.settings.player) == ("sip", "jitter")
    assert plan.settings.agent == "SIPS:ada:***@example.com?X-Token=***" and "pw@" not in plan.command
    for url, protocol in (("sip:a@example.com", "twilio"), ("ws://example.com", "sip"), ("sip://a@b", None)):
        with pytest.raises(InputError, match="SIP address"):
            make_plans(path, Overrides(url, protocol=protocol))
