"""A connection that is all in memory: it feeds callers' frames on a virtual clock and stamps the output."""

from collections import defaultdict, deque

import numpy as np

from pipeline.agent import Agent
from pipeline.audio import FRAME_MS, FRAME_SAMPLES
from pipeline.events import Event
from player.codecs import Samples

SILENT_FRAME: Samples = np.zeros(FRAME_SAMPLES, np.int16)


class MemoryConnection:
    def __init__(self, agent: Agent, now_ms: float) -> None:
        self.agent = agent
        self.now_ms = now_ms
        self.log: list[tuple[float, Event]] = []
        self._frames: defaultdict[str, deque[Samples]] = defaultdict(deque)

    def queue(self, caller: str, samples: Samples) -> None:
        """Have `caller` send this 16 kHz audio, after what is already queued."""
        padded = np.pad(samples, (0, -len(samples) % FRAME_SAMPLES))
        self._frames[caller].extend(padded.reshape(-1, FRAME_SAMPLES))

    @property
    def drained(self) -> bool:
        return not any(self._frames.values())

    def step(self) -> None:
        """Let one frame's time go by. Then everybody present delivers a frame, if only a silent one."""
        end_ms = self.now_ms + FRAME_MS
        while (wake_ms := self.agent.wake_ms) < end_ms:
            self._poll(max(self.now_ms, wake_ms))
        for caller in self.agent.present:
            frames = self._frames[caller]
            self.agent.hear(end_ms, caller, frames.popleft() if frames else SILENT_FRAME)
        self._poll(end_ms)

    def _poll(self, now_ms: float) -> None:
        self.now_ms = now_ms
        self.log += [(now_ms, event) for event in self.agent.poll(now_ms)]
