"""How long a jitter buffer should hold packets: the delay that 95% of recent half-seconds stayed under.

The figures are those of libwebrtc's NetEq, so that the player behaves much as a browser does.
"""

from collections import deque
from math import inf

PERIOD_MS = 500.0
BUCKET_MS = 20.0
BUCKETS = 100
QUANTILE = 0.95
FORGET = 0.983
START_MS = 80.0
# Room for one packet to be overtaken or lost, and the next still to come in time.
MIN_MS = 40.0


class DelayTarget:
    """Chooses the jitter buffer's delay from how late recent packets came."""

    def __init__(self) -> None:
        self.target_ms = START_MS
        # The quickest recent trip, on top of the unknown offset between the two clocks. It is taken over two
        # seconds only, so that it follows a drifting clock.
        self.base_ms = inf
        self._quickest: deque[float] = deque([inf], maxlen=5)
        self._worst_ms = 0.0
        self._period_end_ms = -inf
        self._weights: dict[int, float] = {}
        self._periods = 0

    def observe(self, now_ms: float, media_ms: float) -> None:
        """Take a packet's arrival, and its place on the sender's clock."""
        if now_ms >= self._period_end_ms:
            if self.base_ms < inf:
                self._learn()
                self._quickest.append(inf)
                self.base_ms = min(self._quickest)
            self._period_end_ms, self._worst_ms = now_ms + PERIOD_MS, 0.0
        trip_ms = now_ms - media_ms
        if trip_ms < self._quickest[-1]:
            self._quickest[-1] = trip_ms
            self.base_ms = min(self.base_ms, trip_ms)
        if trip_ms - self.base_ms > self._worst_ms:
            self._worst_ms = trip_ms - self.base_ms

    def _learn(self) -> None:
        bucket = int(self._worst_ms / BUCKET_MS)
        if bucket >= BUCKETS:
            return  # an outage, which no buffer should try to cover
        self._periods += 1
        keep = min(FORGET, max(0.0, 1 - 2 / (self._periods + 1)))  # quick to learn at first
        self._weights = {b: weight * keep for b, weight in self._weights.items()}
        self._weights[bucket] = self._weights.get(bucket, 0.0) + 1 - keep
        below = 0.0
        for bucket in sorted(self._weights):
            below += self._weights[bucket]
            if below >= QUANTILE:
                break
        self.target_ms = max(MIN_MS, (bucket + 1) * BUCKET_MS)
