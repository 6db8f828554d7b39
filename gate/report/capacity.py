"""`capacity.html` and `capacity.json`: buffer margin and latency against the number of calls."""

from dataclasses import dataclass
from pathlib import Path

from gate.model.capacity import Capacity, Step
from gate.model.json_text import to_json
from gate.model.settings import Settings
from gate.report.rendering import render
from gate.store.files import replacing

# The drawing area inside each plot's 400 by 220 box.
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 384, 12, 180


@dataclass(frozen=True)
class _Plot:
    title: str
    lines: list[list[tuple[float, float, float, Step]]]  # each point: x, y, its value and its step
    x_ticks: list[tuple[float, int]]
    y_ticks: list[tuple[float, float]]


def write_capacity(capacity: Capacity, settings: Settings, out: Path, stem: str) -> Path:
    """Write both files into a folder, and return the page's path."""
    steps = sorted({step.calls: step for step in capacity.steps}.values(), key=lambda step: step.calls)
    plots = [
        _plot("Least audio left in the buffer", steps, "margin_ms"),
        _plot("Voice-to-voice", steps, "voice_to_voice_ms", "voice_to_voice_p95_ms"),
    ]
    out.mkdir(parents=True, exist_ok=True)
    with replacing(out / f"{stem}.json") as draft:
        draft.write_bytes(to_json(capacity, indent=2).encode() + b"\n")
    with replacing(page := out / f"{stem}.html") as draft:
        folders = {run: Path(run).name for step in capacity.steps for run in step.runs}
        values = {"capacity": capacity, "settings": settings, "plots": plots, "folders": folders}
        render("capacity.html", draft, ("theme.js",), **values)
    return page


def _plot(title: str, steps: list[Step], *figures: str) -> _Plot:
    series = [[(step, ms) for step in steps if (ms := getattr(step, name)) is not None] for name in figures]
    values_ms = [0.0, *(ms for points in series for _, ms in points)]
    low_ms, high_ms = min(values_ms), max(*values_ms, min(values_ms) + 1)
    most = max((step.calls for step in steps), default=1)

    def x(calls: int) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * calls / most, 1)

    def y(value_ms: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (value_ms - low_ms) / (high_ms - low_ms), 1)

    x_ticks: list[tuple[float, int]] = []
    for step in reversed(steps):
        if not x_ticks or x_ticks[-1][0] - x(step.calls) > 20:
            x_ticks.append((x(step.calls), step.calls))
    y_ticks = [(y(ms), ms) for ms in {low_ms, 0.0, high_ms} if ms == 0 or abs(y(ms) - y(0)) > 14]
    return _Plot(
        title, [[(x(s.calls), y(ms), ms, s) for s, ms in points] for points in series], x_ticks, y_ticks
    )
