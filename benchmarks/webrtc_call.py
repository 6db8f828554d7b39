"""What a live call over RTP costs: `python -m benchmarks.webrtc_call [ROUNDS]`. The agents are not counted.

The gate and a bare aiortc endpoint call the reference agent at the same time, so that both meet the same load.
A SIP call in G.711 goes to baresip.
"""

import asyncio
import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.rig import cpu_s, served_agent
from player.codecs import resample
from tests.harness import LINES, command, line, write_scenario

SETTLE_S, MEASURED_S = 8, 25
QUESTIONS = (1, 3, 5, 8)


async def bare_call(url):
    """Speak a line every 10 s, and decode all that comes. Nothing is shaped, saved or judged."""
    import aiohttp
    import av
    from aioice import ice
    from aiortc import MediaStreamTrack, RTCConfiguration, RTCPeerConnection, RTCSessionDescription

    ice.get_host_addresses = lambda **_: ["127.0.0.1"]
    lines = [resample(*soundfile.read(line(n)["audio"], dtype="int16"), 48_000) for n in QUESTIONS]
    samples = np.concatenate([np.pad(one, (480_000 - len(one), 0)) for one in lines * 2])

    class Microphone(MediaStreamTrack):
        kind, sent, zero_s = "audio", 0, None

        async def recv(self):
            self.zero_s, self.sent = self.zero_s or time.monotonic(), self.sent + 960
            await asyncio.sleep(self.zero_s + self.sent / 48_000 - time.monotonic())
            frame = av.AudioFrame.from_ndarray(samples[None, self.sent : self.sent + 960], "s16", "mono")
            frame.sample_rate, frame.pts, frame.time_base = 48_000, self.sent, Fraction(1, 48_000)
            return frame

    connection = RTCPeerConnection(RTCConfiguration([]))
    connection.addTrack(Microphone())
    connection.createDataChannel("oai-events")
    await connection.setLocalDescription(await connection.createOffer())
    offer = {"data": connection.localDescription.sdp, "headers": {"Content-Type": "application/sdp"}}
    async with aiohttp.request("POST", url, **offer) as response:
        await connection.setRemoteDescription(RTCSessionDescription(await response.text(), "answer"))
    while True:
        (await connection.getReceivers()[0].track.recv()).to_ndarray()


def shares(*commands):
    """Run the commands side by side, and return the share of a core that each takes once its call is under way."""
    with contextlib.ExitStack() as stack:
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        processes = [stack.enter_context(subprocess.Popen(words, **quiet)) for words in commands]
        for process in processes:
            stack.callback(process.terminate)
        time.sleep(SETTLE_S)
        before = [cpu_s(process.pid) for process in processes]
        time.sleep(MEASURED_S)
        assert all(process.poll() is None for process in processes), "a call ended early"
        return [(cpu_s(p.pid) - start_s) / MEASURED_S for p, start_s in zip(processes, before, strict=True)]


def webrtc(folder):
    scenario = write_scenario(folder, lines=[line(number) for number in QUESTIONS * 2])
    with served_agent() as host:
        url = f"http://{host}/realtime"
        gate = command("run", scenario, "--agent", url, "--out", folder)
        return shares(gate, [sys.executable, "-m", "benchmarks.webrtc_call", url])


def sip(folder):
    from tests.interop.sip_stacks import Stacks

    speech = resample(*soundfile.read(LINES / "01.flac", dtype="int16"), 8000)
    scenario = write_scenario(folder, lines=[line(1)] * 8)
    with Stacks(folder) as stacks:
        stacks.baresip(5100, np.tile(np.pad(np.tile(speech, 2), (0, 8 * 8000)), 5))
        gate = command("run", scenario, "--agent", "sip:agent@127.0.0.1:5100", "--out", folder)
        return shares([*stacks.inside, *gate])[0]


def main(rounds):
    ratios = []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as folder:
            (gate, bare), phone = webrtc(Path(folder)), sip(Path(folder))
        ratios.append(gate / bare)
        print(
            f"WebRTC {gate:.1%} of a core, bare aiortc {bare:.1%}: {gate / bare:.2f} times. SIP {phone:.1%}"
        )
    print(f"median {statistics.median(ratios):.2f} times")


if __name__ == "__main__":
    argument = sys.argv[1] if sys.argv[1:] else "3"
    main(int(argument)) if argument.isdigit() else asyncio.run(bare_call(argument))
