import asyncio
import time

import numpy as np
import pytest
import soundfile

import gate
from gate.jobs.sweep import tally_seeds
from gate.judge.verdict import Judgement
from gate.live.transports.http import Http
from gate.live.transports.webrtc import WebRtc
from gate.model.wire import Packet
from gate.protocols import Address, Config, find_protocol
from gate.store.run import open_run
from netem import load_profile
from tests.harness import lines, place, playgate, write_scenario

PROFILES = ("loss 1%", "outage 700ms at 5s")


@pytest.fixture(scope="module")
def results(served, tmp_path_factory):
    folder = tmp_path_factory.mktemp("webrtc")
    path = write_scenario(folder, agent={"url": f"http://{served}/realtime"}, greeting="none", lines=lines(1))
    profiles = [word for profile in PROFILES for word in ("--profile", profile)]
    done = place(path, *profiles, "--parallel", 2, "--out", folder)
    return {result["profile"]: result for result in done.results}


@pytest.mark.live
def test_random_loss_is_concealed_and_the_reply_is_heard_to_its_end(results):
    result = results["loss 1%"]
    assert (result["verdict"], result["player"], result["counters"]["underruns"]) == ("pass", "jitter", 0)
    assert result["webrtc"]["concealmentEvents"] >= result["counters"]["concealments"] > 0
    judgement = Judgement(open_run(result["run_dir"]))
    last = [record for record in judgement.run.received if record.datagram and record.events[0].speech][-4:]
    played = {id(played.chunk): played for played in judgement.call.played}
    heard, rate = soundfile.read(judgement.run.dir / "heard.wav")
    for record in (record for record in last if not record.lost):
        start = round(played[id(record.events[0])].start_ms * rate / 1000)
        assert np.abs(heard[start : start + 960, 0]).max() > 0.002


@pytest.mark.live
def test_an_outage_inside_speech_is_one_underrun_of_its_length(results):
    result = results["outage 700ms at 5s"]
    (finding,) = [finding for finding in result["findings"] if finding["severity"] == "fail"]
    assert (finding["kind"], finding["blame"]) == ("underrun", "network")
    assert finding["duration_ms"] == pytest.approx(700, abs=60)


@pytest.mark.live
def test_a_webrtc_call_replays_sweeps_and_tunes(results, tmp_path):
    folder = results["outage 700ms at 5s"]["run_dir"]
    assert gate.replay(folder, out=tmp_path).counters == gate.load(folder).counters
    assert gate.replay(folder, profile="delay 300ms", out=tmp_path).verdict == "pass"
    judgement, bursty = Judgement(open_run(folder)), load_profile("bursty")
    assert tally_seeds(judgement, bursty, "immediate", range(20)).failed > 15
    (tuned,) = playgate("tune", folder, "--profile", "bursty", "--seeds", 20, "--json").results
    assert tally_seeds(judgement, bursty, tuned["player"], range(20)).failed == 0
    assert tally_seeds(judgement, bursty, f"content:{tuned['prebuffer_ms'] - 20}ms", range(20)).failed > 0
    assert 200 < tuned["added_latency_ms"] < 900, "clumps 300 to 700 ms apart take about that long to hide"


@pytest.mark.live
def test_the_hooks_see_every_packet_with_the_kernels_stamp_on_loopback_alone(served):
    async def listen():
        http, transport, seen = Http(None), WebRtc([]), []
        try:
            protocol = find_protocol("realtime")(Config(webrtc=True))
            await transport.connect(http, Address(f"http://{served}/realtime"), protocol)
            transport.listen(lambda incoming, at_s: seen.append((incoming, at_s)))
            await asyncio.sleep(0.3)
            time.sleep(0.6)
            await asyncio.sleep(0.3)
            return transport._peer.connection.localDescription.sdp, [
                pair for pair in seen if isinstance(pair[0], Packet)
            ]
        finally:
            await transport.close()
            await http.client.close()

    offer, packets = asyncio.run(listen())
    assert {text.split()[4] for text in offer.splitlines() if text.startswith("a=candidate")} == {"127.0.0.1"}
    assert len(packets) > 40
    assert set(np.diff([packet.sequence for packet, _ in packets]) % 65536) == {1}
    assert np.diff([at_s for _, at_s in packets]).max() < 0.3, "the 600 ms stall shows in the stamps"
