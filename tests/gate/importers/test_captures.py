"""`check` on captures of calls whose live verdicts are known."""

import random
import re

import dpkt
import numpy as np
import pytest

import gate
from gate.importers.options import CheckOptions
from gate.jobs.check import Given, check_file
from gate.jobs.scenario_from_call import scenario_files
from gate.model.errors import InputError
from player.codecs import encode, to_samples
from player.rtp import Datagram, is_rtp
from tests.gate.importers.calls import Call, agent_says, cut_in_a_word, echo_of
from tests.gate.importers.captures import write_capture
from tests.gate.protocols.sip.far_end import MEDIA
from tests.gate.protocols.sip.gateway import sip_call
from tests.gate.report.runs import cli, sign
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


def test_a_capture_is_not_fit_for_handover(call, tmp_path):
    result = check(tmp_path, call[1])
    assert result.passed and sign(result.run_dir).exit_code == 0
    refused = cli("report", result.run_dir, "--require-signoff")
    assert refused.exit_code == 1 and "not a live call" in refused.stderr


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


def as_rtp(both):
    """The packets of a recording's two channels, of which the caller's come first."""
    ends = (("127.0.0.1", 6000), MEDIA)
    return [
        (
            20 * n + side,
            ends[side],
            ends[1 - side],
            bytes(Datagram(0, side, n, 160 * n, encode(to_samples(row), "ulaw"))),
        )
        for side in (0, 1)
        for n, row in enumerate(np.split(both[: len(both) // 160 * 160, side], len(both) // 160))
    ]


def hung_up(wire, both, by):
    """Two channels between the SIP of another call, with its BYE sent by the agent, the caller or nobody."""
    rtp = [(500 + at_ms, *rest) for at_ms, *rest in as_rtp(both)]
    *_, bye = next(entry for entry in wire if entry[3].startswith(b"BYE"))
    if by == "agent":
        bye = re.sub(rb"(?m)^(From|To):", lambda name: b"To:" if name[1] == b"From" else b"From:", bye)
    set_up = [entry for entry in wire if entry[0] < 500 and not is_rtp(entry[3])]
    return [*set_up, *rtp, *([(rtp[-1][0] + 20, *set_up[0][1:3], bye)] if by else [])]


@pytest.mark.parametrize(("side", "delay_ms"), [(0, 20), (1, 300)], ids=["the agent's", "the caller's"])
def test_an_echo_is_nobodys_speech(tmp_path, side, delay_ms):
    both = Call().agent(3, at_s=0.3).caller(3).agent(8).channels()
    both[:, side] += echo_of(both[:, 1 - side], -15, delay_ms)
    result = check(tmp_path, as_rtp(both), agent_channel=1)
    assert (result.findings, len(result.turns)) == ([], 1)


def test_keys_are_a_line_that_a_scenario_leaves_to_be_filled_in(tmp_path):
    call = Call().caller(2, at_s=0.3).agent(3).agent(8, after_s=10)
    wire, until_ms = as_rtp(call.channels()), 1000 * call.starts_s[-1]
    for index, (at_ms, source, to, data) in enumerate(wire):
        if to == MEDIA and 0 < until_ms - at_ms < 9000 and (until_ms - at_ms) % 1000 > 850:
            wire[index] = (
                at_ms,
                source,
                to,
                bytes(Datagram.parse(data)._replace(payload_type=101, payload=bytes(4))),
            )
    assert check(tmp_path, wire, agent_channel=1).findings == []
    files = scenario_files(tmp_path / "call.pcap", CheckOptions(agent_channel=1), b"")
    assert "lines/02.wav" not in files and b"# - dtmf:" in files["scenario.yaml"]


@pytest.mark.parametrize(
    ("by", "expected", "listed"),
    [("agent", {"incomplete"}, []), ("caller", set(), []), (None, set(), ["clipped_end"])],
)
def test_a_call_that_ends_in_mid_word_is_the_fault_of_an_agent_that_hung_up(
    call, tmp_path, by, expected, listed
):
    both = Call().caller(2, at_s=0.3).agent(cut_in_a_word(agent_says(8))).channels(0)
    result = check(tmp_path, hung_up(call[1], both, by))
    assert (kinds(result), [each.what for each in result.unchecked]) == (expected, listed)


@pytest.mark.parametrize(("by", "listed"), [("agent", ["incomplete"]), ("caller", [])])
def test_an_agent_that_hangs_up_on_a_line_is_not_called_fine(call, tmp_path, by, listed):
    result = check(tmp_path, hung_up(call[1], Call().caller(2, at_s=0.3).agent(5).caller(3).channels(), by))
    assert (result.findings, [each.what for each in result.unchecked]) == ([], listed)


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
