"""A system whose timers fire only every 15.6 ms, as Windows does, must not look like one that stalls."""

import asyncio
import math
import selectors
import time

import pytest

import gate
from gate.live.clock import timer_step_ms
from gate.model.records import Stall
from gate.store.run import open_run
from tests.harness import write_scenario

STEP_S = 0.0156


@pytest.fixture
def coarse_timers(monkeypatch):
    select = selectors.DefaultSelector.select

    def on_the_next_step(self, timeout=None):
        if timeout:
            now_s = time.perf_counter()
            timeout = math.ceil((now_s + timeout) / STEP_S) * STEP_S - now_s
        return select(self, timeout)

    monkeypatch.setattr(selectors.DefaultSelector, "select", on_the_next_step)


@pytest.mark.live
def test_coarse_timers_are_measured_and_allowed_for(coarse_timers, served, tmp_path):
    assert asyncio.run(timer_step_ms()) > 4
    agent = {"url": f"ws://{served}/realtime?greeting=false"}
    result = gate.run(write_scenario(tmp_path, agent=agent, greeting="forbidden"), out=tmp_path, retakes=2)
    run = open_run(result.run_dir)
    short = [record for record in run.records if isinstance(record, Stall) and record.duration_ms < 45]
    # Without the allowance, over half of the 150 wakes are taken for stalls.
    assert (result.verdict, len(short) < 20) == ("pass", True)
