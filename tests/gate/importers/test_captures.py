"""`check` on captures of calls whose live verdicts are known."""

import random
import re

import dpkt
import pytest

import gate
from gate.importers.options import CheckOptions
from gate.jobs.check import Given, check_file
from gate.jobs.scenario_from_call import scenario_files
from gate.model.errors import InputError
from player.rtp import is_rtp
from tests.gate.importers.captures import write_capture
from tests.gate.protocols.sip.far_end import MEDIA
from tests.gate.protocols.sip.gateway import sip_call
from tests.harness import kinds, line
from tests.netem.traffic import capture


@pytest.fixture(scope="module")
def call(tmp_path_factory):
    """A healthy call in which the caller interrupts the greeting: its live result, and its packets."""
    scenario = {"greeting": "required", "lines": [line(1, interrupt="3s", quiet="1s")]}
    judgement, wire = sip_call(tmp_path_factory.mktemp("call"), scenario)
    assert judgement.result.verdict == "pass"
    return judgement.result, wire


def check(folder, wire, **options):
    return gate.check(write_capture(folder / "call.pcap", wire), out=folder / "runs", **options)


def from_agent(entry):
    return entry[1] == MEDIA


def rtp_only(wire):
    return [entry for entry in wire if is_rtp(entry[3])]


def failures(result):
    return {(found.kind, found.blame) for found in result.findings if found.severity == "fail"}


def test_a_capture_has_the_live_verdict_and_times_and_can_be_replayed_and_made_a_scenario(call, tmp_path):
    live, wire = call
    path = write_capture(
        tmp_path / "call.pcapng", wire, wire, writer=dpkt.pcapng.Writer
    )  # as on two interfaces
    result = gate.check(path, out=tmp_path)
    assert (result.verdict, kinds(result), result.unchecked) == ("pass", set(), live.unchecked)
    for name in ("voice_to_voice_ms", "stop_ms"):
        assert getattr(result.turns[0], name) == pytest.approx(getattr(live.turns[0], name), abs=40)
    assert gate.replay(result.run_dir, profile="delay 150ms", out=tmp_path).verdict == "pass"
    lossy = gate.replay(result.run_dir, profile="loss gemodel 8% 15%", out=tmp_path)
    assert failures(lossy) == {("underrun", "network")}
    files = scenario_files(path, CheckOptions(), b"")
    assert (
        set(files) == {"scenario.yaml", "lines/01.wav", "network.yaml"}
        and b"interrupt:" in files["scenario.yaml"]
    )


def test_lost_packets_are_the_networks_fault_and_late_ones_are_nobodys_yet(call, tmp_path):
    wire = [entry for entry in call[1] if not (from_agent(entry) and 1500 < entry[0] <= 1700)]
    assert failures(check(tmp_path, wire)) == {("underrun", "network")}
    held = [(1800, *e[1:]) if from_agent(e) and 1500 < e[0] < 1800 else e for e in call[1]]
    assert failures(check(tmp_path, held)) == {("underrun", "unknown")}


def test_without_sip_the_agent_is_told_by_its_speech_and_one_direction_is_enough(call, tmp_path):
    both = check(tmp_path, rtp_only(call[1]))
    assert (both.verdict, len(both.turns)) == ("pass", 1)
    assert f"port {MEDIA[1]} was taken for the agent" in both.unchecked[0].why
    one_way = check(tmp_path, filter(from_agent, rtp_only(call[1])))
    assert (one_way.verdict, one_way.unchecked[0].what) == ("pass", "turns")


def test_a_mute_or_missing_agent_is_no_pass(call, tmp_path):
    mute = [(*e[:3], e[3][:12] + b"\xff" * 160) if from_agent(e) else e for e in call[1]]
    assert check(tmp_path, mute).verdict == "fail"
    assert check(tmp_path, rtp_only(mute)).verdict == "inconclusive"
    missing = check(tmp_path, [entry for entry in call[1] if not from_agent(entry)])
    assert missing.verdict == "inconclusive" and "none from the agent" in missing.summary
    with pytest.raises(InputError, match="holds its SIP, but no RTP"):
        check(tmp_path, [entry for entry in call[1] if not is_rtp(entry[3])])


def test_each_call_is_a_run_and_an_encrypted_one_points_to_profile_import(call, tmp_path):
    rng, wire = random.Random(1), call[1]

    def encrypted(data):
        return data[:12] + rng.randbytes(170) if is_rtp(data) else re.sub(rb"(?m)^(Call-ID: )", rb"\1b", data)

    later = [(at_ms + 60_000, source, to, encrypted(data)) for at_ms, source, to, data in wire]
    path = write_capture(tmp_path / "calls.pcap", wire, later)
    first, second = check_file(Given(path, "calls.pcap"), CheckOptions(), tmp_path).results
    assert (first.verdict, second.verdict) == ("pass", "inconclusive") and "encrypted" in second.summary
    with pytest.raises(InputError, match=r"encrypted.*playgate profile import"):
        check(tmp_path, later)


@pytest.mark.parametrize(
    ("data", "cause"), [(capture([]), "holds no RTP"), (capture([]) + b"\xff" * 40, "damaged at byte 24")]
)
def test_a_capture_with_no_call_is_refused_and_leaves_nothing(data, cause, tmp_path):
    (path := tmp_path / "call.pcap").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        gate.check(path, out=tmp_path / "runs")
    assert not (tmp_path / "runs").exists()
