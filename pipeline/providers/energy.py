"""Voice activity by level alone, which needs no model."""

from collections import deque

from pipeline.audio import FRAME_MS, level_dbfs
from player.codecs import Samples

QUIETEST_SPEECH_DBFS = -48.0
ABOVE_NOISE_DB = 9.0
NOISE_MEMORY_MS = 2400  # speech dips to the background at least this often
LOUDEST_NOISE_DBFS = -36.0  # so that a long even sound, or speech from the first frame, is not taken for it


class EnergyDetector:
    """Finds speech by its level above the noise."""

    def __init__(self) -> None:
        self._levels: deque[float] = deque(maxlen=NOISE_MEMORY_MS // FRAME_MS)

    def voiced(self, frame: Samples) -> bool:
        level = level_dbfs(frame)
        self._levels.append(level)
        if level <= QUIETEST_SPEECH_DBFS:
            return False
        return level > min(*self._levels, LOUDEST_NOISE_DBFS) + ABOVE_NOISE_DB
