"""What the index counts together, and what it keeps apart."""

import pytest

from gate.model.result import Builds
from gate.report.grid import Grid, common_faults, overall, totals
from gate.report.index import write_index
from gate.report.rates import tally_lines
from gate.report.rebuild import Entry, unreadable
from gate.report.trend import trends
from tests.gate.report.results import finding, take, turn


def headlines(results):
    return [
        cell.headline for cells in Grid.of(list(map(Entry, results))).rows.values() for cell in cells if cell
    ]


@pytest.mark.parametrize(
    "change",
    [
        {"build": Builds("new", "unknown")},
        {"label": "v2"},
        {"player": "immediate"},
        {"agent": "staging"},
        {"parallel": 8},
    ],
    ids=lambda change: next(iter(change)),
)
def test_takes_that_differ_get_rows_of_their_own(change):
    results = [take(), take(), take(), take(findings=[finding("underrun")], **change)]
    assert headlines(results) == ["fail", "3 of 3 passed"]
    assert not any("75%" in line for line in tally_lines(results, 4))


def test_identical_replays_count_once():
    replays = [
        take(replay_of="a"),
        take(replay_of="a"),
        take(replay_of="a", seed=1, findings=[finding("underrun")]),
    ]
    assert headlines(replays) == ["1 of 2 passed"]
    assert totals(list(map(Entry, replays))) == "1 of 2 calls passed, 1 failed."


def test_a_take_that_was_placed_again_does_not_count():
    spoiled = take(verdict="inconclusive", spoiled=True)
    assert overall([Entry(spoiled)]) == "inconclusive"
    assert overall([Entry(spoiled), Entry(take(retake_of=spoiled.run_dir))]) == "pass"


def test_the_trend_follows_releases_in_the_order_they_were_called():
    results = [take(turn(1, wait_ms), label="z") for wait_ms in (900, 1000, 1400)]
    results += [
        take(turn(1, 2000), label="a", findings=[finding("latency")]),
        take(label="a", verdict="inconclusive"),
    ]
    (trend,) = trends(
        [*reversed(results), take(label="b", replay_of="x"), take(label="b", player="immediate")]
    )
    assert [(p.release, p.passed, p.takes, p.wait_ms) for p in trend.points] == [
        ("z", 3, 3, 1000),
        ("a", 0, 1, 2000),
    ]


def test_recordings_are_listed_by_name_with_their_common_faults(tmp_path):
    found = {
        "mon/a.wav": [finding("click", 5, "warn")],
        "mon/b.wav": [finding("dropout", 40), finding("dropout", 90), finding("click", 1, "warn")],
        "tue/c.wav": [finding("dropout", 60), finding("click", 2, "warn")],
    }
    entries = [Entry(take(scenario=name, findings=found[name], protocol="recording")) for name in found]
    entries.append(unreadable(tmp_path / "d.wav", "it is not audio"))
    faults = [(f.finding.message, f.calls, f.entry.result.scenario) for f in common_faults(entries)]
    assert faults == [("a dropout of 90", 2, "mon/b.wav"), ("a click of 5", 3, "mon/a.wav")]
    page = write_index(entries, tmp_path).read_text("utf-8")
    listed = page.partition('<ol id="calls"')[2]
    assert sorted([*found, "d.wav"], key=listed.index) == ["mon/b.wav", "tue/c.wav", "d.wav", "mon/a.wav"]
    assert "<b>2</b> of 3 calls" in page and "Mend the dropout." in page and 'id="grid"' not in page
