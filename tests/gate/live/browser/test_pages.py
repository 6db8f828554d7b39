"""Real pages in real Chromium."""

import re
import ssl
from urllib.parse import urlsplit

import numpy as np
import pytest
import soundfile
import trustme

from gate.model.records import PageError
from player.speech import voiced_span
from tests.gate.live.browser.site import THIRD_PARTIES, speech
from tests.harness import EXAMPLE_LINES, kinds, line, playgate

pytestmark = pytest.mark.browser


def failures(result):
    return {(finding.kind, finding.blame) for finding in result.findings if finding.severity == "fail"}


def under(result, player):
    return next(other.underruns for other in result.other_players if other.player == player)


def test_our_page_passes_on_bursty_and_chromium_calls_nobody_else(gate, tmp_path):
    log = tmp_path / "net.json"
    judgement = gate(
        "/",
        agent={"reference": {"pace": 1, "build": "b-42", "greeting": False}, "build": "b-42"},
        client={"stamp": "#build", "build": "b-42"},
        profile="bursty",
        greeting="none",
        lines=[line(1)],
        flags=[f"--log-net-log={log}"],
    )
    result = judgement.result
    assert result.verdict == "pass"
    assert (result.player, result.build.agent, result.build.client) == ("page", "b-42", "b-42")
    assert result.counters.caller_turns == 1 and result.turns[0].completed
    assert result.turns[0].buffer_ms > 100 and under(result, "content") == 0
    heard, _ = soundfile.read(judgement.run.dir / "heard.wav", dtype="int16")
    tap, _ = soundfile.read(judgement.run.dir / "tap.wav", dtype="int16")
    length = min(len(tap), len(heard))
    assert np.array_equal(heard[:length, 0], tap[:length]) and heard.any(axis=0).all()
    hosts = {urlsplit(url).hostname for url in re.findall(r'"url":"((?:http|ws)[^"]+)"', log.read_text())}
    assert hosts == {"127.0.0.1", "playgate.invalid"}
    refused = playgate("replay", judgement.run.dir)
    assert refused.returncode == 2 and "browser's call" in refused.stderr


def test_playing_each_chunk_on_arrival_overlaps(gate, site):
    result = gate(site.page("onArrival", pace=2, chunk=100)).result
    assert result.verdict == "fail" and ("overlap", "client") in failures(result)
    assert result.counters.overlapping_chunks >= 10


@pytest.mark.parametrize("protocol", ["realtime", None])
def test_starting_each_chunk_when_the_last_has_ended_leaves_gaps(gate, site, protocol):
    result = gate(site.page("onEnded", chunk=100), protocol).result
    assert result.verdict == "fail" and ("underrun", "client") in failures(result)
    assert result.counters.underruns >= 5 and result.counters.overlapping_chunks == 0
    if protocol:
        assert failures(result) == {("underrun", "client")} and under(result, "immediate") == 0


def test_a_stale_stamp_fails(gate, site):
    result = gate(site.page("ours", clips=3), client={"stamp": "#build", "build": "4f2a9"}).result
    assert failures(result) == {("stale_build", "client")} and result.build.client == "Build: 4f2a9c"


@pytest.mark.parametrize("player", THIRD_PARTIES)
def test_third_party_players_pass_when_the_agent_sends_ahead(gate, site, player):
    judgement = gate(site.page(player, chunk=400), THIRD_PARTIES[player])
    assert judgement.result.verdict == "pass" and not kinds(judgement.result) - {"rig_stall"}
    (reply,) = [reply for reply in judgement.call.replies if reply.has_speech]
    from_ms, to_ms = voiced_span(speech(4), 24_000)
    assert reply.last_heard_ms - reply.first_heard_ms == pytest.approx(to_ms - from_ms, abs=300)


@pytest.mark.parametrize("player", THIRD_PARTIES)
def test_third_party_players_fail_on_bursty_at_real_time(gate, site, player):
    result = gate(site.page(player, pace=1), THIRD_PARTIES[player], profile="bursty").result
    # An agent with no lead at all earns a share of the blame whenever its timer is late.
    assert result.verdict == "fail" and failures(result) & {("underrun", "network"), ("underrun", "both")}
    assert under(result, "immediate") > 0 and under(result, "content") == 0


def test_a_workers_tls_socket_is_shaped_beside_others_and_no_secret_is_saved(gate, site, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    steps = [
        {"wait": "#call"},
        {"fill": "#name", "text": "typed-password"},
        {"wait": "50ms"},
        {"click": "#call"},
    ]
    judgement = gate(
        site.page("inWorker", pace=1, agent=f"wss://127.0.0.1:{site.listen(tls)}", token="in-the-query"),
        agent={"protocol": "realtime", "ca_file": "ca.pem", "build": "agent-7"},
        client={"start": steps},
        profile="bursty",
    )
    assert failures(judgement.result) & {("underrun", "network"), ("underrun", "both")}
    assert not kinds(judgement.result) & {"protocol", "stale_build", "missing_turn"}
    assert site.handshakes[-1]["Origin"] == f"http://127.0.0.1:{site.port}"
    assert "sk-subprotocol" in site.handshakes[-1]["Sec-WebSocket-Protocol"]
    assert any(
        "x.test" in record.message for record in judgement.run.records if isinstance(record, PageError)
    )
    saved = judgement.output.encode() + b"".join(path.read_bytes() for path in judgement.run.dir.iterdir())
    secrets = (
        "typed-password in-the-query issued-at-run in-an-error abcdef.0123456 sk-subprotocol cookie-0123"
    )
    assert [secret for secret in secrets.split() if secret.encode() in saved] == []


def test_a_media_element_is_tapped(gate, site):
    result = gate(site.page("element", clips=3)).result
    assert (result.verdict, result.notes) == ("pass", [])
    assert "cookie-0123456789" in site.handshakes[-1]["Cookie"]


def test_two_media_elements_at_once_overlap(gate, site):
    assert ("overlap", "client") in failures(gate(site.page("twoElements", clips=3)).result)


def test_an_empty_tap_never_passes(gate, site):
    result = gate(site.page("muted", clips=3)).result
    assert result.verdict == "inconclusive" and "played nothing" in result.summary


def test_audio_that_goes_round_the_shaper_never_passes(gate, site):
    result = gate(site.page("fetched"), None, profile="bursty").result
    assert result.verdict == "inconclusive" and "did not act on it" in result.summary


def test_an_interruption_stops_our_page_and_not_one_that_ignores_it(gate, site, reference):
    lines = [{"audio": str(EXAMPLE_LINES / "interrupt.flac"), "interrupt": "500ms"}]
    keys = {"lines": lines, "completion": "done", "limits": {"stop": "1200ms"}}
    ours = gate(f"http://{reference}/", **keys).result
    assert ours.verdict == "pass" and 200 < ours.turns[0].stop_ms < 1200
    deaf = gate(site.page("neverStops", agent=f"ws://{reference}"), **keys).result
    assert ("slow_stop", "client") in failures(deaf)


def test_webrtc_is_judged_by_its_sound_and_statistics(gate, site, reference):
    site.offers_to = f"http://{reference}/realtime?greeting=false"
    keys = {"greeting": "none", "lines": [line(1, quiet="1.2s")]}
    result = gate(site.page("webrtc"), None, **keys).result
    assert result.verdict == "pass" and result.counters.caller_turns == 1
    assert result.webrtc["totalSamplesReceived"] > 5 * 48_000
    refused = gate(site.page("webrtc"), None, profile="bursty", **keys).result
    assert refused.verdict == "inconclusive" and "cannot shape" in refused.summary
    assert refused.duration_ms < result.duration_ms
