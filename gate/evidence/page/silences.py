"""Which silences in the tap the page made: those that are not in the audio that it received.

Where the tap is found in the received audio, a gap is the time by which it falls further behind. Elsewhere
sound alone decides: a gap is digital silence that cuts into speech.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from gate.model.page import PER_MS, Hole, Piece, bridged
from gate.model.records import Tapped
from gate.model.stretches import Stretch, joined
from gate.sound.zeros import zero_runs
from gate.store.wav import Wav
from player.codecs import Samples
from player.gaps import CONCEALABLE_MS

Span = tuple[float, float]
_IsSilent = Callable[[float, float], bool]

# Web Audio renders 128 samples at a time, so no gap of a page's is shorter than this at 96 kHz.
SHORTEST_MS = 1.0
_PIECE_MS, _SHORTEST_PIECE_MS = 100.0, 8.0
_EDGE_MS = 3.0
_ABRUPT = 330.0  # -40 dBFS
_TONE_MS = 40.0
_BLOCK = 1 << 20


def digital_silences(tap: Wav) -> list[Span]:
    """Find the stretches in which the page played nothing at all."""
    runs: list[list[int]] = []
    for at in range(0, tap.length, _BLOCK):
        for start, end in (zero_runs(tap.read(at, _BLOCK), 4) + at).tolist():
            if runs and runs[-1][1] == start:
                runs[-1][1] = end
            else:
                runs.append([start, end])
    return [(start / PER_MS, end / PER_MS) for start, end in runs if end - start >= SHORTEST_MS * PER_MS]


def speech_pieces(tapped: list[Tapped], silences: list[Span]) -> list[Piece]:
    """Cut the tap's speech into the pieces that lie between its silences."""
    speech = (
        Stretch(record.audio.offset / PER_MS + a, record.audio.offset / PER_MS + b)
        for record in tapped
        for a, b in record.audio.speech
    )
    pieces = []
    for start_ms, end_ms in joined(speech, 0.01):
        edges = [start_ms, *(edge for run in _touching(silences, start_ms, end_ms) for edge in run), end_ms]
        for from_ms, to_ms in zip(edges[::2], edges[1::2], strict=True):
            if to_ms > from_ms:
                cuts = np.linspace(from_ms, to_ms, 1 + max(1, round((to_ms - from_ms) / _PIECE_MS))).tolist()
                pieces += [Piece(a, b) for a, b in pairwise(cuts)]
    return pieces


def matchable(piece: Piece) -> bool:
    """Tell whether a piece is long enough to be found in the audio that the page received."""
    return piece.end_ms - piece.start_ms >= _SHORTEST_PIECE_MS


def find_holes(tap: Wav, silences: list[Span], pieces: list[Piece], sent_silent: _IsSilent) -> list[Hole]:
    """`sent_silent` says whether a stretch of the received audio is silent."""
    holes: list[Hole] = []
    explained: set[Span] = set()
    for before, after, _ in bridged(pieces):
        added_ms, runs = after.lag_ms - before.lag_ms, _touching(silences, before.end_ms, after.start_ms)
        if added_ms >= SHORTEST_MS:
            holes += _added(tap, before, after, runs, sent_silent)
            explained.update(runs)
        else:
            lags_ms = (before.lag_ms, after.lag_ms)
            explained.update((a, b) for a, b in runs if any(sent_silent(a - lag, b - lag) for lag in lags_ms))
    ends_ms, starts_ms = [piece.end_ms for piece in pieces], [piece.start_ms for piece in pieces]
    for start_ms, end_ms in (run for run in silences if run not in explained):
        left, right = bisect_left(ends_ms, start_ms - 10), bisect_left(starts_ms, end_ms - 0.01)
        if left < right < len(pieces) and starts_ms[right] <= end_ms + 10 and _cuts(tap, start_ms, end_ms):
            holes.append(Hole(start_ms, end_ms, pieces[right].place_ms))
    return sorted(holes, key=lambda hole: hole.start_ms)


def _touching(runs: list[Span], from_ms: float, to_ms: float) -> list[Span]:
    return runs[bisect_right(runs, from_ms, key=lambda run: run[1]) : bisect_left(runs, (to_ms, 0.0))]


def _added(tap: Wav, before: Piece, after: Piece, runs: list[Span], sent_silent: _IsSilent) -> list[Hole]:
    """Lay the time that was added between two matches on the silences there, the longest first."""
    added_ms = left_ms = after.lag_ms - before.lag_ms
    shares_ms: dict[Span, float] = {}
    for run in sorted(runs, key=lambda run: run[0] - run[1]):
        if (share_ms := min(left_ms, run[1] - run[0])) >= SHORTEST_MS:
            shares_ms[run] = share_ms
            left_ms -= share_ms
    if left_ms > added_ms / 2:
        shares_ms = dict.fromkeys(_quietest(tap, before.start_ms, after.end_ms, added_ms), added_ms)
    holes, lag_ms = [], before.lag_ms
    for (start_ms, end_ms), share_ms in sorted(shares_ms.items()):
        spare_ms, place_ms = end_ms - start_ms - share_ms, start_ms - lag_ms
        # The rest of the silence is the agent's own, unless the page dropped audio there as well.
        kept_ms = spare_ms / 2 if sent_silent(place_ms, place_ms + spare_ms) else 0.0
        holes.append(Hole(start_ms + kept_ms, end_ms - kept_ms, place_ms + kept_ms))
        lag_ms += share_ms
    return holes


def _quietest(tap: Wav, from_ms: float, to_ms: float, length_ms: float) -> list[Span]:
    """For a gap that a filter's tail or a background fills. A player that stretches speech leaves none."""
    energy = np.concatenate(([0.0], np.cumsum(_read(tap, from_ms, to_ms).astype(np.float64) ** 2)))
    if not 0 < (length := round(length_ms * PER_MS)) < len(energy):
        return []
    sums = energy[length:] - energy[:-length]
    start = int(sums.argmin())
    quiet = sums[start] / length < 0.003 * energy[-1] / len(energy)
    start_ms = from_ms + start / PER_MS
    return [(start_ms, start_ms + length_ms)] if quiet or length_ms > CONCEALABLE_MS else []


def _cuts(tap: Wav, start_ms: float, end_ms: float) -> bool:
    """Speech that ends by itself fades first. A chime may not, but it is a steady tone."""
    edges = (_read(tap, start_ms - _EDGE_MS, start_ms), _read(tap, end_ms, end_ms + _EDGE_MS))
    if not any(len(edge) and edge.std() >= _ABRUPT for edge in edges):
        return False
    before = _read(tap, start_ms - _TONE_MS, start_ms)
    power = np.abs(np.fft.rfft(before * np.hanning(len(before)))) ** 2
    peak = int(power.argmax())
    return bool(power[max(0, peak - 2) : peak + 3].sum() < 0.999 * power.sum())


def _read(tap: Wav, from_ms: float, to_ms: float) -> Samples:
    first = max(0, round(from_ms * PER_MS))
    return tap.read(first, round(to_ms * PER_MS) - first)
