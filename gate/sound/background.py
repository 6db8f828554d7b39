"""Tracks what a line carries besides the voice, from the levels of its 10 ms frames.

There are two questions. What is behind the voice just now? That sets where a word's edges are, and hold music
counts. And what is always there on this line? That is quiet to the caller, and hold music does not count.
"""

from collections import deque
from collections.abc import Iterable

from gate.sound.arrays import SILENT_DB
from player.speech import Levels

ALWAYS_QUIET_DB = -60.0
_NEVER_STEADY_DB = -32.0  # Louder than this, sound is ambience only once it has gone on under the voice.
_OPENING_FRAMES = 200
_SAMPLE_FRAMES = 80


class Background:
    """What is behind the voice just now: the last 4 s that were heard without it."""

    def __init__(self, levels_db: Iterable[float] = (), former: "Background | None" = None) -> None:
        self._levels = Levels(400, levels_db)
        self._former_db = (
            former.talk_db if former and former._levels.quantile(0.1) > ALWAYS_QUIET_DB else SILENT_DB
        )
        self._lull = 0  # in blocks
        self.likeness = 0.0
        """From 0 to 1, how often the net takes it for a voice, as it may an office."""

    @property
    def top_db(self) -> float:
        """The level that it seldom passes. Knocks and keys do not raise it."""
        return min(self._levels.quantile(0.9), self._levels.quantile(0.5) + 10)

    @property
    def talk_db(self) -> float:
        """The level that talk in it may reach. What seemed to stop just now may have been only a lull."""
        return max(self.top_db, self._former_db if len(self._levels) < 300 else SILENT_DB)

    @property
    def is_known(self) -> bool:
        """Whether enough of it has been heard to tell a voice in it from one in front of it."""
        return len(self._levels) >= 60 or self._former_db > SILENT_DB

    @property
    def knocks_db(self) -> float:
        """The level that its knocks and keys reach."""
        return self._levels.quantile(0.9)

    def add(self, level_db: float, chance: float) -> None:
        """Take in a frame that is not voice."""
        self._levels.add(level_db)
        self.likeness += (chance - self.likeness) / len(self._levels)

    def is_tone_above(self, dip_db: float, loud_db: float) -> bool:
        """Return whether it is a loud, level sound that cannot have gone on through a dip. Music dips by itself."""
        is_level = self.knocks_db - self._levels.quantile(0.7) < 3
        return is_level and self.top_db > max(loud_db, dip_db + 15)

    def has_stopped(self, levels_db: list[float]) -> bool:
        """Return whether these latest frames are far too quiet for it, as when music has stopped."""
        self._lull = self._lull + 1 if max(levels_db) < self.knocks_db - 30 else 0
        # Talk in the background has lulls, and must not be forgotten in one.
        is_long_lull = self._lull >= 4 and self.top_db > max(levels_db) + 25 and self.likeness < 0.15
        return is_long_lull or max(levels_db) < self._levels.quantile(0.1) - 10


class Ambience:
    """What is always on the line: what was there from the start, is steady, or goes on under the voice."""

    def __init__(self) -> None:
        self._ceilings: deque[float] = deque([ALWAYS_QUIET_DB], maxlen=3)
        self._sample: list[float] = []
        self._under_voice_db: float | None = None

    def voice_ended(self, lowest_db: float) -> None:
        """Note the lowest level that the line fell to while the voice spoke."""
        self._under_voice_db, self._sample = lowest_db, []

    def covers(self, frame: int, level_db: float) -> bool:
        """Take in a frame that is not voice, and return whether it is only ambience."""
        self._sample.append(level_db)
        is_opening = frame < _OPENING_FRAMES
        if len(self._sample) == _SAMPLE_FRAMES:
            self._learn(Levels(_SAMPLE_FRAMES, self._sample), is_opening)
            self._under_voice_db, self._sample = None, []
        return level_db <= max(self._ceilings) or (is_opening and level_db < _NEVER_STEADY_DB)

    def _learn(self, sample: Levels, is_opening: bool) -> None:
        low_db, middle_db, high_db = (sample.quantile(share) for share in (0.1, 0.5, 0.95))
        ceiling_db = max(min(high_db, middle_db + 8) + 6, ALWAYS_QUIET_DB)
        was_under_voice = self._under_voice_db is not None and middle_db < self._under_voice_db + 12
        is_new_hiss = high_db - low_db < 8 and high_db > max(self._ceilings) - 3
        if was_under_voice or (middle_db < _NEVER_STEADY_DB and (is_opening or is_new_hiss)):
            self._ceilings.append(ceiling_db)
