"""Sends one lossy Opus stream to both Chromium and the `jitter` player, and compares what they conceal.

    python -m benchmarks.concealment [PROFILE...]

Each packet goes through the profile once. Chromium is sent it at the time that gives, and our player is fed
it at the time that it was sent. Needs Chromium and the browser extra; all traffic stays on loopback.
"""

import asyncio
import sys
import tempfile
import time
from heapq import heappop, heappush
from itertools import count
from pathlib import Path

import numpy as np

from gate.live.transports.peer import Peer
from gate.model.wire import Packet
from netem import load_profile
from player import Chunk, JitterBuffer, Rule, SpeechDetector
from player.codecs import resample
from player.opus import OpusEncoder
from tests.gate.live.browser.site import RATE, Site, loopback_chromium, speech
from tests.harness import playgate, write_scenario

PROFILES = ("loss 5%", "delay 40ms 15ms loss gemodel 2% 35%")
FRAME = 960
# Packets before and after the speech are never lost, so that both count over the same stretch.
LEAD_IN = 50


class Sender:
    def __init__(self, spec):
        wave = np.concatenate(
            (np.zeros(LEAD_IN * FRAME, np.int16), resample(speech(1, 2, 4, 5, 7, 8), RATE, 48_000))
        )
        self.spoken = len(wave) // FRAME
        wave = np.concatenate((wave, np.zeros(1000 * FRAME, np.int16)))
        encoder, detector = OpusEncoder(), SpeechDetector(48_000)
        frames = [wave[at : at + FRAME] for at in range(0, len(wave) - FRAME, FRAME)]
        self.chunks = [
            Chunk(
                20.0, detector.spans(frame), media_ms=20.0 * n, sequence=n, payload=encoder.encode(frame)[0]
            )
            for n, frame in enumerate(frames)
        ]
        self.link = load_profile(spec).datagrams("down", 0)
        self.player = JitterBuffer(Rule("jitter"))
        self.lost = 0

    async def answer(self, offer):
        self.peer = Peer("http://127.0.0.1", [], lambda packet, at_s: None)
        audio = self.peer.add_audio()
        answer = await self.peer.answer(offer)
        self.task = asyncio.create_task(self.send(audio))
        return answer

    async def send(self, audio):
        await self.peer.connected()
        due, order, lag_ms = [], count(), 0.0
        for chunk in self.chunks:
            times = self.link.send(chunk.media_ms, len(chunk.payload) + 50)
            lag_ms = times[0] - chunk.media_ms if times else lag_ms
            if not times and not LEAD_IN <= chunk.sequence < self.spoken:
                times = (chunk.media_ms + lag_ms,)
            self.lost += not times
            for at_ms in times:
                heappush(due, (at_ms, next(order), chunk))
        start_s = time.monotonic()
        while due:
            at_ms, _, chunk = heappop(due)
            await asyncio.sleep(start_s + at_ms / 1000 - time.monotonic())
            self.peer.send(audio, Packet(0, chunk.sequence, chunk.sequence * FRAME, chunk.payload))
            if chunk.sequence < self.spoken + 3 * LEAD_IN:
                self.player.feed((time.monotonic() - start_s) * 1000, chunk, None)

    async def close(self):
        self.task.cancel()
        await self.peer.close()


def main(specs):
    with tempfile.TemporaryDirectory() as name:
        site = Site(folder := Path(name))
        client = {"page": site.page("webrtc"), "start": "#call", "chromium": str(loopback_chromium(folder))}
        path = write_scenario(folder, client=client, greeting="required")
        for spec in specs:
            sender = Sender(spec)
            site.offers_to = sender.answer
            (result,) = playgate("run", path, "--json", "--out", folder / "runs").results
            site.run(sender.close())
            print(f"{spec}: {sender.lost} of {sender.spoken - LEAD_IN} packets lost")
            for who, stats in (("Chromium", result["webrtc"]), ("jitter", sender.player.stats())):
                delay_ms = 1000 * stats["jitterBufferDelay"] / stats["jitterBufferEmittedCount"]
                print(
                    f"  {who:<9}concealed {stats['concealedSamples'] / 48:.0f} ms in "
                    f"{stats['concealmentEvents']:.0f} events, with a mean buffer of {delay_ms:.0f} ms"
                )
        site.close()


if __name__ == "__main__":
    main(sys.argv[1:] or PROFILES)
