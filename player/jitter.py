"""The playback buffer for RTP: it puts packets in order, conceals the lost ones and steers its own delay.

Under the `jitter` rule the delay follows the network, and late audio is concealed too. Under `content` and
`fixed` the delay is the prebuffer or the lead, and late audio leaves a silent gap. Delay is only ever added
or shed in a silence, where a browser would also stretch speech.
"""

from math import inf

from player.buffer import grown
from player.chunks import Chunk, Played, Reply, ends_in_speech
from player.delay import DelayTarget
from player.gaps import PAUSE_QUIET_MS
from player.playback import BLOCK_MS, Playback
from player.rtp import RATE
from player.rules import Rule

# Concealment fades out. Past this much of one run it is silence.
AUDIBLE_CONCEALMENT_MS = 120.0


class JitterBuffer(Playback):
    """Plays RTP packets on the sender's clock, and conceals those that are lost or late."""

    def __init__(self, rule: Rule, latency_ms: float = 0.0) -> None:
        super().__init__(latency_ms)
        self._kind = rule.kind
        self._wait_ms = rule.wait_ms
        self._delay = DelayTarget()
        self._queue: dict[int, tuple[Chunk, Reply | None, float]] = {}  # packets behind a missing one
        self._last: Chunk | None = None
        self._next = 0  # the sequence number to play next
        self._quiet_ms = 0.0  # since the last speech that was scheduled
        self._concealing = False
        self._missed_speech: set[int] = set()
        self._target_ms_ms = self._inserted_ms = self._removed_ms = 0.0
        self._lost = self._discarded = 0

    @property
    def target_ms(self) -> float:
        """The delay that it aims for."""
        return self._delay.target_ms if self._kind == "jitter" else self._wait_ms

    def feed(self, now_ms: float, chunk: Chunk, reply: Reply | None) -> None:
        assert chunk.sequence is not None and chunk.media_ms is not None
        if self._queue:
            self.advance(now_ms)
        self._delay.observe(now_ms, chunk.media_ms)
        if self._last is None:
            self._next = chunk.sequence
        if chunk.sequence < self._next or chunk.sequence in self._queue:
            self._discarded += 1
            self.miss(chunk)
        elif chunk.sequence == self._next:
            self._play(chunk, reply, now_ms)
            self._play_queued()
        else:
            self._queue[chunk.sequence] = (chunk, reply, now_ms)
            self.advance(now_ms)

    def miss(self, chunk: Chunk) -> None:
        if chunk.speech and chunk.sequence is not None:
            self._missed_speech.add(chunk.sequence)

    def missed_speech(self, before: Chunk, after: Chunk) -> bool:
        assert before.sequence is not None and after.sequence is not None
        return not self._missed_speech.isdisjoint(range(before.sequence + 1, after.sequence)[:30_000])

    def advance(self, now_ms: float) -> None:
        while self._queue and self._end_ms - self.latency_ms < now_ms:
            # The missing packet's turn has come.
            assert self._last is not None and self._last.media_ms is not None
            sequence = min(self._queue)
            head, _, arrived_ms = self._queue[sequence]
            assert head.media_ms is not None
            frame_ms = self._last.duration_ms
            hole_ms = head.media_ms - self._last.media_ms - frame_ms
            # In a sender's pause, what was lost need not be made up.
            paused = hole_ms > (sequence - (self._last.sequence or 0)) * frame_ms and self._quiet_ms > 0
            in_time = self._end_ms < arrived_ms + self.latency_ms + self.target_ms + 2 * BLOCK_MS + frame_ms
            skipped = 1
            if hole_ms <= 0 or paused:
                skipped = sequence - self._next
            elif in_time or sequence - self._next <= 5:
                self._conceal(self._end_ms + frame_ms)
            else:
                skipped = sequence - self._next  # a jump in the numbering, which took no time
            self._next += skipped
            self._lost += skipped
            self._play_queued()

    def finish(self, now_ms: float, reply: Reply | None = None) -> None:
        self.advance(now_ms)

    def waiting(self) -> list[tuple[Chunk, Reply | None]]:
        return [item[:2] for item in self._queue.values()]

    def wake_ms(self) -> float:
        if any(chunk.speech for chunk, _, _ in self._queue.values()):
            return self._end_ms - self.latency_ms + 0.001
        return inf

    def _play_queued(self) -> None:
        while self._next in self._queue:
            self._play(*self._queue.pop(self._next))

    def _play(self, chunk: Chunk, reply: Reply | None, arrived_ms: float) -> None:
        assert chunk.media_ms is not None and chunk.sequence is not None
        last, self._last = self._last, chunk
        self._next = chunk.sequence + 1
        now_ms = arrived_ms + self.latency_ms
        target_ms = self.target_ms
        on_target_ms = chunk.media_ms + self._delay.base_ms + self.latency_ms + target_ms + BLOCK_MS
        start_ms = self._end_ms
        if last is None:
            start_ms = on_target_ms
        elif self._sender_paused(last, chunk):
            start_ms = max(start_ms, on_target_ms, now_ms + BLOCK_MS)
            if not ends_in_speech(last):
                self._fill(start_ms, reply, arrived_ms)
        elif now_ms > start_ms:
            start_ms = now_ms + BLOCK_MS
            if self._kind == "jitter" or self._concealing:
                self._conceal(start_ms)
            elif self._kind == "content":
                self._wait_ms = grown(self._wait_ms)
                start_ms += max(0.0, self._wait_ms - chunk.duration_ms)
        elif not chunk.speech and self._quiet_ms > PAUSE_QUIET_MS and not self._concealing:
            excess_ms = start_ms - on_target_ms
            if excess_ms >= chunk.duration_ms and start_ms - now_ms > chunk.duration_ms + BLOCK_MS:
                self._removed_ms += chunk.duration_ms
                return
            if excess_ms <= -BLOCK_MS / 2:
                start_ms += min(-excess_ms, chunk.duration_ms)
                self._inserted_ms += start_ms - self._end_ms
                self._fill(start_ms, reply, arrived_ms)
        if self._concealing:
            self._concealing = False
            self.breaks.append(len(self.played))
            start_ms = self._end_ms if start_ms <= self._end_ms else self._conceal_until(start_ms)
        self._place(chunk, reply, arrived_ms, start_ms)
        self._target_ms_ms += target_ms * chunk.duration_ms
        if chunk.speech:
            self._quiet_ms = chunk.duration_ms - chunk.speech[-1][1]
        else:
            self._quiet_ms += chunk.duration_ms

    def _conceal_until(self, until_ms: float) -> float:
        self.played[-1].end_ms = self._end_ms = until_ms
        return until_ms

    @staticmethod
    def _sender_paused(last: Chunk, chunk: Chunk) -> bool:
        """Its clock ran on further than its packets account for, as with discontinuous transmission."""
        assert last.media_ms is not None and last.sequence is not None
        assert chunk.media_ms is not None and chunk.sequence is not None
        return chunk.media_ms - last.media_ms > (chunk.sequence - last.sequence) * last.duration_ms + 5

    def _fill(self, until_ms: float, reply: Reply | None, arrived_ms: float) -> None:
        """Silence that is meant, and so is no gap."""
        if until_ms > self._end_ms and not self._concealing:
            filler = Chunk(until_ms - self._end_ms, sequence=self._next - 2)
            self.played.append(Played(filler, reply, arrived_ms, self._end_ms, until_ms))
            self._end_ms = until_ms

    def _conceal(self, until_ms: float) -> None:
        if not self._concealing:
            self._concealing = True
            self.played.append(Played(Chunk(0.0), None, self._end_ms, self._end_ms, until_ms, concealed=True))
        self._conceal_until(until_ms)

    def stats(self) -> dict[str, float]:
        """Running totals under the names of the W3C's WebRTC statistics, with samples counted at 48 kHz."""
        runs_ms = [played.end_ms - played.start_ms for played in self.played if played.concealed]
        real = [played for played in self.played if played.chunk.payload]
        waited_ms_ms = sum((p.start_ms - self.latency_ms - p.arrived_ms) * p.chunk.duration_ms for p in real)

        def samples(duration_ms: float) -> int:
            return round(duration_ms * RATE / 1000)

        return {
            "totalSamplesReceived": samples(sum(played.end_ms - played.start_ms for played in self.played)),
            "concealedSamples": samples(sum(runs_ms)),
            "silentConcealedSamples": samples(sum(max(0, ms - AUDIBLE_CONCEALMENT_MS) for ms in runs_ms)),
            "concealmentEvents": len(runs_ms),
            "insertedSamplesForDeceleration": samples(self._inserted_ms),
            "removedSamplesForAcceleration": samples(self._removed_ms),
            "jitterBufferEmittedCount": samples(sum(played.chunk.duration_ms for played in real)),
            "jitterBufferDelay": samples(waited_ms_ms) / 1000,
            "jitterBufferTargetDelay": samples(self._target_ms_ms) / 1000,
            "packetsLost": self._lost,
            "packetsDiscarded": self._discarded,
        }
