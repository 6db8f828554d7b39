"""Decides which 10 ms frames are voice and which are other sound, from their levels and the voice net's chances."""

from collections import deque
from dataclasses import dataclass, replace
from typing import Literal

from gate.sound.arrays import FRAME_MS, SILENT_DB, Floats
from gate.sound.background import Ambience, Background
from gate.sound.voice_net import BLOCK_MS
from player.speech import Levels

Label = Literal["voice", "sound"]

BLOCK_FRAMES = BLOCK_MS // FRAME_MS
_BELOW_LOUD_DB = 30
_FAINTEST_VOICE_DB = -70
_MURMUR_DB, _MURMUR_RANGE_DB = -26, 22
_CLEAR_DB = 14  # from the top of the background to the voice's loud frames
_SOFTER_DB = 7
_FAINT_DB, _NOISY_DB = -28, -75
# How long a frame waits for the net: always, and at most while the net half believes in a voice.
_WAIT_FRAMES, _LONGEST_WAIT_FRAMES = 32, 72
_PAUSE_FRAMES = 25  # After this long, the voice must prove itself afresh.
_WEAK_FRAMES = 30  # For so long, a voice may stay as soft as talk in the background.
_MAYBE, _LIKELY, _SURE = 0.15, 0.35, 0.8


@dataclass(frozen=True, slots=True)
class Span:
    """A stretch that is not quiet, in ms from the stream's first sample."""

    start_ms: float
    end_ms: float
    label: Label
    clear: bool = True
    """Whether a voice stands far enough above its background for its edges to be trusted."""
    faint: bool = False
    """Whether a voice is so faint, on a line with other sound, that it may be somebody's in the background."""


class Labeller:
    """Turns the levels of frames and the net's chances into spans."""

    def __init__(self, level_dbfs: float | None = None) -> None:
        self._level_dbfs = level_dbfs
        self._background, self._ambience, self._voice = Background(), Ambience(), Levels(500)
        self._latest, self._loudest_db = Levels(120), SILENT_DB  # of the voice
        self._levels: list[float] = []  # of the frames that wait for a label
        self._chances: list[float] = []
        self._recent = [0.0] * 8  # the chances of the last blocks
        self._peaks_db: deque[float] = deque(maxlen=12)  # of the last blocks
        self._spans: list[Span] = []
        self._last_voice = self._last_strong = -1000
        self._lowest_db: float | None = None  # of any block since the voice began
        self._voice_frames = 0
        self.settled = 0
        """How many frames have their label."""

    def add(self, levels_db: Floats, chances: Floats) -> None:
        """Take the next blocks: a chance for each, and a level for each of their frames."""
        for levels, chance in zip(
            levels_db.reshape(-1, BLOCK_FRAMES).tolist(), chances.tolist(), strict=True
        ):
            self._levels += levels
            self._chances += [chance] * BLOCK_FRAMES
            self._recent = [*self._recent[1:], chance]
            self._peaks_db.append(max(levels))
            if self._background.has_stopped(levels):
                self._forget_background(levels)
            if self._lowest_db is not None:
                self._lowest_db = min(self._lowest_db, max(levels))
            if self._goes_on():
                self._settle_voice()
            elif self._begins(ended=False):
                self._settle_onset()
            else:
                self._settle_other(self._too_old())

    def finish(self, levels_db: list[float]) -> None:
        """Label every frame that waits. `levels_db` are of an unfinished block, which will be added again."""
        if self._begins(ended=True):
            self._settle_onset()
        self._settle_other(len(self._levels))
        if self.settled - self._last_voice < _PAUSE_FRAMES and max(self._recent[-3:]) > _LIKELY:
            for index, level_db in enumerate(levels_db):
                if level_db > self._edge_db():
                    self._mark(self.settled + index, "voice", self._is_clear(), self._is_faint())
        elif self._spans and self._spans[-1].end_ms == self.settled * FRAME_MS:
            self._spans[-1] = replace(self._spans[-1], end_ms=(self.settled + len(levels_db)) * FRAME_MS)

    def break_off(self) -> None:
        """Carry no voice on into what comes next."""
        self._last_voice, self._recent = -1000, [0.0] * len(self._recent)

    def take(self) -> list[Span]:
        """Return the spans that were settled since the last call."""
        spans, self._spans = self._spans, []
        return spans

    def _forget_background(self, levels_db: list[float]) -> None:
        """What still waits is the end of the old background, unless the net has heard a voice in it."""
        is_voice = max(self._recent) > _LIKELY
        self._settle_other(
            max(0, self._believed_from() - 2 * BLOCK_FRAMES) if is_voice else len(self._levels)
        )
        self._background = Background(levels_db, self._background)

    def _loud_db(self) -> float:
        """The level of the voice's loud frames, or of the loudest that waits while few are known."""
        known_db = self._voice.quantile(0.95)
        return known_db if len(self._voice) >= 50 else max(known_db, *self._levels, SILENT_DB)

    def _edge_db(self) -> float:
        """The level above which a frame belongs to the voice."""
        if self._level_dbfs is not None:
            return self._level_dbfs
        loud_db, talk_db = self._loud_db(), self._background.talk_db
        # A soft background that seemed to stop just now may be back after a lull.
        over_background_db = (talk_db if talk_db < loud_db - _CLEAR_DB else self._background.top_db) + 3
        if self._background.likeness < _MAYBE:  # The net alone can tell a voice from this background.
            over_background_db = min(over_background_db, loud_db - 10)
        return max(over_background_db, loud_db - _BELOW_LOUD_DB, _FAINTEST_VOICE_DB)

    def _foreground_db(self) -> float:
        """The level that the agent's words reach, and that people who talk in the background do not."""
        known_db, top_db = self._voice.quantile(0.95), self._background.top_db
        over_talk_db = top_db + 5 if self._background.likeness >= _MAYBE else SILENT_DB
        return max(known_db - 24, over_talk_db, min(known_db - 12, self._background.talk_db + 12))

    def _is_clear(self) -> bool:
        loud_db = self._loud_db()
        if len(self._voice) >= 200:
            self._loudest_db = max(self._loudest_db, loud_db)
        # On a noisy line, a voice that is much softer than the agent's may be somebody's in the background.
        latest_db = self._latest.quantile(0.95)
        is_soft = len(self._latest) >= 50 and latest_db < max(self._loudest_db - _SOFTER_DB, _MURMUR_DB)
        if is_soft and latest_db - self._background.top_db < _BELOW_LOUD_DB:
            return False
        return loud_db - self._background.top_db >= _CLEAR_DB

    def _is_faint(self) -> bool:
        loud_db = max(self._latest.quantile(0.95), *self._levels, SILENT_DB)
        return loud_db < _FAINT_DB and self._background.top_db > _NOISY_DB

    def _goes_on(self) -> bool:
        is_talking = self.settled + len(self._levels) - self._last_voice <= _PAUSE_FRAMES + BLOCK_FRAMES
        if not is_talking or max(self._recent[-3:]) < _LIKELY:
            return False
        if self.settled - self._last_strong > _WEAK_FRAMES and max(self._levels) < self._foreground_db():
            return self._is_over_silence() and max(self._levels) > self._edge_db()
        # A stray frame of the background must not carry the voice on.
        needed = 1 if self.settled - self._last_voice <= 2 or self._is_over_silence() else 2
        edge_db = self._edge_db()
        return sum(level_db > edge_db for level_db in self._levels[-2 * BLOCK_FRAMES :]) >= needed

    def _is_over_silence(self) -> bool:
        return self._background.top_db < self._loud_db() - _BELOW_LOUD_DB

    def _begins(self, *, ended: bool) -> bool:
        sure = sum(chance > _SURE for chance in self._recent)
        if not sure or not self._levels:
            return False
        # A line that opens on a soft murmur, with no trough in it, opens on its background.
        is_murmur = min(self._levels[4:] or [0]) + _MURMUR_RANGE_DB > max(self._levels) < _MURMUR_DB
        if is_murmur and not (self._background.is_known or len(self._voice) or ended):
            return False
        edge_db = self._edge_db()
        # A word such as "Yes" may be over before the net has been sure for long.
        is_short_word = self._is_over_silence() and (ended or max(self._levels[-8:]) < edge_db)
        if sure < (2 if is_short_word else 4) or not (is_short_word or self._recent[-1] > _LIKELY):
            return False
        opens_db = edge_db if self._level_dbfs is not None else max(edge_db + 2, self._foreground_db())
        return sum(level_db > opens_db for level_db in self._levels[-32:]) >= 7

    def _believed_from(self) -> int:
        """The first waiting frame of the run in which the net has half believed in a voice."""
        first = len(self._chances)
        for at in range(first - BLOCK_FRAMES, -1, -BLOCK_FRAMES):
            if self._chances[at] > _MAYBE:
                first = at
            elif first - at > 2 * BLOCK_FRAMES:
                break
        return first

    def _too_old(self) -> int:
        """How many of the waiting frames can no longer turn out to be voice."""
        count = len(self._levels)
        old = max(self._believed_from() - _WAIT_FRAMES, count - _LONGEST_WAIT_FRAMES, 0)
        floor_db = self._level_dbfs
        if floor_db is None:
            floor_db = max(self._voice.quantile(0.95) - _BELOW_LOUD_DB, _FAINTEST_VOICE_DB)
            if max(self._recent) < _MAYBE:
                floor_db = max(floor_db, self._background.top_db)
        return next((at for at in range(old, count) if self._levels[at] > floor_db), count)

    def _settle_onset(self) -> None:
        # What came well before the net believed is background, unless there was nothing else on the line.
        believed = self._believed_from()
        is_out_of_silence = self._is_over_silence() and self.settled > 0 and believed < _WAIT_FRAMES - 4
        if not is_out_of_silence and believed >= 16 and min(self._levels[:believed]) > self._edge_db():
            self._settle_other(believed - 8)
        edge_db = max(self._edge_db(), min(self._background.top_db + 3, max(self._levels) - 3))
        edge_db = edge_db if self._level_dbfs is None else self._level_dbfs
        if (
            self._level_dbfs is None and self._background.knocks_db > edge_db
        ):  # Keys must not lead into a word.
            self._settle_other(max(0, self._believed_from() - BLOCK_FRAMES))
        over = [at for at, level_db in enumerate(self._levels) if level_db > edge_db]
        start, gap = len(self._levels), 12 if self._is_over_silence() else 5
        believed = self._believed_from()
        for at in reversed(over):
            if start - at > gap and start < believed + 2 * BLOCK_FRAMES:
                break
            start = at
        self._settle_other(start)
        self._settle_voice()

    def _settle_voice(self) -> None:
        # A beep or a ring that ended as the voice began is not behind it: the line falls far below that sound.
        if self._background.is_tone_above(lowest_db := min(self._peaks_db), self._loud_db() - _CLEAR_DB):
            self._background = Background([lowest_db], self._background)
        edge_db, is_clear, is_faint = self._edge_db(), self._is_clear(), self._is_faint()
        if max(self._levels, default=SILENT_DB) > self._foreground_db():
            self._last_strong = self.settled + len(self._levels)
        for level_db in self._levels:
            if level_db > edge_db:
                self._mark(self.settled, "voice", is_clear, is_faint)
                self._voice.add(level_db)
                self._latest.add(level_db)
                self._last_voice, self._voice_frames = self.settled, self._voice_frames + 1
            self.settled += 1
        self._levels, self._chances = [], []
        if self._lowest_db is None:
            self._lowest_db = 0.0

    def _settle_other(self, count: int) -> None:
        faintest_db = self._voice.quantile(0.95) - 40
        for level_db, chance in zip(self._levels[:count], self._chances, strict=False):
            # Just after a word there is its breath and its echo, which are neither background nor other sound.
            if self.settled - self._last_voice > _PAUSE_FRAMES:
                if self._lowest_db is not None and self._voice_frames >= 50:
                    self._ambience.voice_ended(self._lowest_db)
                self._lowest_db, self._voice_frames = None, 0
                self._background.add(level_db, chance)
                is_quiet = self._ambience.covers(self.settled, level_db) or level_db < faintest_db
                # People who talk in the background are not asking the caller to wait.
                is_quiet |= max(chance, self._background.likeness) > _MAYBE and level_db < faintest_db + 25
                if not is_quiet if self._level_dbfs is None else level_db > self._level_dbfs:
                    self._mark(self.settled, "sound", True)
            self.settled += 1
        del self._levels[:count], self._chances[:count]

    def _mark(self, frame: int, label: Label, is_clear: bool, is_faint: bool = False) -> None:
        extend(self._spans, Span(frame * FRAME_MS, (frame + 1) * FRAME_MS, label, is_clear, is_faint))


def extend(spans: list[Span], span: Span) -> None:
    """Add a span to a list, joining it to the last if they touch and are alike."""
    last = spans[-1] if spans else None
    if last and last.end_ms == span.start_ms and _sort(last) == _sort(span):
        spans[-1] = Span(last.start_ms, span.end_ms, *_sort(span))
    else:
        spans.append(span)


def _sort(span: Span) -> tuple[Label, bool, bool]:
    return span.label, span.clear, span.faint
