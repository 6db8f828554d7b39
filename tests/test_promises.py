"""What was released keeps working: its public names, and the runs that it saved."""

import json
import re
import shutil

import pytest

import gate
from tests.harness import ROOT
from tests.surface import surface

SAVED_RUNS = sorted(
    path.parent
    for pattern in ("recordings/format-*/result.json", "tests/saved_runs/*/*/result.json")
    for path in ROOT.glob(pattern)
)


def test_every_released_name_flag_and_key_is_still_there():
    released = set((ROOT / "tests" / "released_surface.txt").read_text("utf-8").splitlines())
    today = set(surface())
    assert sorted(released - today) == []
    added = (re.fullmatch(r"(.*)\(\w+\)", entry) for entry in today - released)
    required = [
        new[0] for new in added if new and new[1] in released and f"{new[0]} is optional" not in today
    ]
    assert required == [], "an old call would lack these new arguments"


def only_keys_of(saved, today):
    """Today's result without the keys that were added since it was saved."""
    if isinstance(saved, dict) and isinstance(today, dict):
        return {key: only_keys_of(saved[key], today[key]) for key in saved if key in today}
    if isinstance(saved, list) and isinstance(today, list) and len(saved) == len(today):
        return [only_keys_of(*pair) for pair in zip(saved, today, strict=True)]
    return today


@pytest.mark.parametrize("run", SAVED_RUNS, ids=lambda run: f"{run.parent.name}/{run.name}")
def test_a_saved_run_gives_the_result_that_it_was_saved_with(run, tmp_path):
    saved = json.loads((run / "result.json").read_text("utf-8"))
    today = json.loads(gate.load(shutil.copytree(run, tmp_path / "run")).to_json())
    # The sound checks hear in steps of 8 ms, and their words may improve.
    for old, new in zip(saved["findings"], today["findings"], strict=True):
        if old["kind"] == "dropout":
            old |= {key: pytest.approx(old[key], abs=10) for key in ("at_ms", "duration_ms")}
            old["message"], saved["summary"] = new["message"], today["summary"]
    assert only_keys_of(saved, today) == saved | {"run_dir": str(tmp_path / "run")}
