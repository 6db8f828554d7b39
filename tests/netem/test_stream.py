"""The stream shaper, judged by what it delivers."""

import random
import subprocess
import sys
import tracemalloc
from fractions import Fraction
from itertools import cycle, pairwise
from statistics import correlation, fmean, median, pstdev, quantiles

import pytest
from pytest import approx

from netem import load_profile, profile_names
from netem.traces import CapacityTrace
from tests.netem.traffic import delays, traced

CAPACITY = traced(spans_ms=[1000, 500, 1000, 40], packets=[100, 0, 200, 0])
LATENESS = traced(spans_ms=[1000, 20, 20, 1000, 400, 1000], delays_ms=[0, 600, 580, 5, -1, 0])
MIXED = (
    "brazil+hotel-wifi+starlink-bad+bursty",
    "rate 2mbit 40 48 5 slot 10ms 50ms packets 8 stall 300ms every 1s random outage 200ms every 700ms",
)


def every_kind():
    return [*map(load_profile, [*profile_names(), *MIXED]), CAPACITY, LATENESS]


def test_clean_returns_the_time_it_was_given():
    send = load_profile("clean").stream("up", 3).send
    for now_ms in (0.0, 0.0, 0.1 + 0.2, 1e7 / 3):
        assert send(now_ms, 10**6) == now_ms


@pytest.mark.parametrize(
    ("name", "middle", "p99", "deviation"),
    [
        ("uniform", 0, 0.98, 0.577),
        ("normal", 0, 2.33, 1),
        ("pareto", -0.32, 4, 0.82),
        ("paretonormal", -0.24, 3.6, 0.83),
    ],
)
def test_jitter_has_the_shape_of_netems_tables(name, middle, p99, deviation):
    units = [(ms - 200) / 30 for ms in delays(f"delay 200ms 30ms distribution {name}")]
    assert median(units) == approx(middle, abs=0.03)
    assert quantiles(units, n=100)[98] == approx(p99, abs=0.15)
    assert pstdev(units) == approx(deviation, abs=0.03)
    assert fmean(units) == approx(0, abs=0.06)


def test_jitter_never_delivers_before_sending():
    assert min(delays("delay 5ms 50ms", 200)) == 0


def test_delay_correlation_is_a_real_one():
    values = delays("delay 100ms 30ms 80%")
    assert correlation(values[1:], values[:-1]) == approx(0.8, abs=0.03)
    assert pstdev(values) == approx(30 / 3**0.5, rel=0.05)


def test_parts_add_their_delays_and_take_the_narrowest_rate():
    assert delays("brazil+delay 10ms rate 8mbit+rate 800kbit", 1, size=1000) == [59 + 10 + 10]


@pytest.mark.parametrize(
    "profile",
    [
        *map(
            load_profile, ["rate 1mbit", "rate 1mbit 52 48 5", "hotel-wifi", "3g", "slot 10ms 30ms packets 2"]
        ),
        load_profile("slot 20ms bytes 2000"),
        CAPACITY,
    ],
    ids=lambda profile: profile.name,
)
def test_a_full_stream_carries_the_sustained_rate(profile):
    send, at_ms, count = profile.stream("down", 2).send, 0.0, 6000
    for _ in range(count):
        at_ms = send(max(0.0, at_ms - 5000), 14_480)
    assert count * 14_480 * 8000 / at_ms == approx(profile.rate_bps("down"), rel=0.03)


def test_loss_holds_for_a_round_trip_and_the_spacing():
    values = delays("delay 50ms loss 2%", 40_000, spacing_ms=160.0)
    holds = [later for earlier, later in pairwise(values) if earlier == 50 and later > 50]
    assert len(holds) / len(values) == approx(0.02, rel=0.1)
    assert median(holds) == 50 + 100 + 160


def test_a_lone_message_waits_for_the_timeout_which_doubles():
    assert sorted(set(delays("delay 50ms loss 30%", 500, spacing_ms=1e5)))[:4] == [50, 350, 650, 1250]


def test_loss_is_drawn_for_each_segment():
    values = delays("delay 50ms loss 1%", 5000, spacing_ms=5000.0, size=14_480)
    assert fmean(ms > 50 for ms in values) == approx(1 - 0.99**10, rel=0.15)


def test_bursty_delivers_clumps_down_and_nothing_up():
    arrivals = sorted({round(n * 40 + ms, 6) for n, ms in enumerate(delays("bursty", spacing_ms=40.0))})
    gaps = [b - a for a, b in pairwise(arrivals)]
    assert 300 <= min(gaps) < 310 and 690 < max(gaps) <= 700
    assert fmean(gaps) == approx(500, rel=0.02)
    assert set(delays("bursty", 100, direction="up")) == {0}


def test_slots_do_not_depend_on_the_traffic():
    def slots(spacing_ms):
        send = load_profile("bursty").stream("down", 5).send
        return {send(float(now_ms), 100) for now_ms in range(0, 60_001, spacing_ms)}

    assert slots(3000) < slots(10) == slots(250)


def test_an_outage_at_a_fixed_time_holds_both_directions():
    profile = load_profile("outage 700ms at 3s")
    for direction in ("down", "up"):
        send = profile.stream(direction, 9).send
        assert [send(ms, 0) for ms in (2999.0, 3001.0, 3699.0, 3701.0)] == [2999, 3700, 3700, 3701]
        assert profile.stalls(direction, 9, 1e9) == [(3000, 3700)]


def test_a_backlog_drains_at_the_links_rate():
    send = load_profile("rate 800kbit outage 500ms at 100ms").stream("down", 0).send
    assert [send(ms, 1000) for ms in (95.0, 200.0, 300.0)] == [605, 615, 625]


def test_periodic_stalls_keep_their_period_and_take_their_phase_from_the_seed():
    profile = load_profile("starlink-bad")
    assert [b[0] - a[0] for a, b in pairwise(profile.stalls("down", 0, 60_000))] == approx([15_000] * 3)
    phases = [profile.stalls("down", seed, 15_000)[0][0] for seed in range(400)]
    assert quantiles(phases) == approx([3750, 7500, 11_250], abs=1000)


def test_random_stalls_have_the_stated_frequency_and_length():
    stalls = load_profile("hotel-wifi").stalls("down", 0, 5e7)
    assert len(stalls) == approx(10_000, rel=0.03)
    assert fmean(end - start for start, end in stalls) == approx(450, rel=0.02)
    assert pstdev(b[0] - a[1] for a, b in pairwise(stalls)) == approx(4550, rel=0.05)


def test_directions_share_outages_and_nothing_else():
    profile = load_profile("outage 1ms every 5s random down stall 1ms every 9s")
    assert set(profile.stalls("up", 4, 1e5)) < set(profile.stalls("down", 4, 1e5))
    profile = load_profile("stall 100ms every 5s random")
    assert not set(profile.stalls("up", 4, 1e5)) & set(profile.stalls("down", 4, 1e5))
    assert delays("delay 50ms 9ms", 5) != delays("delay 50ms 9ms", 5, direction="up")


def test_a_distance_leaves_the_stalls_where_they_were():
    assert load_profile("brazil+4g").stalls("down", 1, 1e6) == load_profile("4g").stalls("down", 1, 1e6)


def test_trace_gaps_are_stalls_at_a_seeded_offset():
    def lengths(profile):
        return {round(end - start) for start, end in profile.stalls("down", 1, 20_000) if start}

    assert lengths(CAPACITY) == {500}
    assert lengths(LATENESS) == {600, 400}
    assert len({CAPACITY.stalls("down", seed, 5000)[1] for seed in range(20)}) > 15


@pytest.mark.parametrize("profile", every_kind(), ids=lambda profile: profile.name[:20])
def test_order_is_kept_and_nothing_arrives_inside_a_stall(profile):
    for seed in (0, -1, 2**200):
        chance, now_ms, traffic = random.Random(seed), 0.0, []
        for _ in range(150):
            now_ms += chance.choice([0, 0.3, 20, 40, 900])
            traffic.append((now_ms, chance.choice([0, 1, 1448, 2700, 30_000])))
        first, second = profile.stream("down", seed), profile.stream("down", seed)
        arrivals = [first.send(*message) for message in traffic]
        assert arrivals == [second.send(*message) for message in traffic] == sorted(arrivals)
        assert all(at_ms >= sent_ms for at_ms, (sent_ms, _) in zip(arrivals, traffic, strict=True))
        datagrams = profile.datagrams("down", seed)
        arrivals += [at_ms for sent_ms, _ in traffic for at_ms in datagrams.send(sent_ms, 200)]
        for start, end in profile.stalls("down", seed, max(arrivals)):
            assert not [at_ms for at_ms in arrivals if start < at_ms < end]


def test_a_seed_means_the_same_network_for_ever():
    # Saved runs name their network by its seed, so these values may not change.
    assert delays("hotel-wifi", 3, seed=0, size=2700) == approx([68.273, 67.559, 71.963], abs=1e-3)
    assert load_profile("hotel-wifi").stalls("up", 0, 8000) == [approx((6895.881, 7499.540), abs=1e-3)]
    assert load_profile("bursty").stream("down", 0).send(3030.0, 1) == approx(3221.576, abs=1e-3)


def test_netems_seed_does_not_freeze_a_sweep():
    assert delays("delay 50ms 9ms seed 7", 5, seed=1) != delays("delay 50ms 9ms seed 7", 5, seed=2)


@pytest.mark.parametrize(
    "spec",
    [
        "loss 100% slot 50ms",
        "rate 1bit stall 50ms every 100ms",
        "outage 2s every 3s at 0s outage 2s every 3s at 1.5s",
    ],
)
def test_a_dead_link_still_answers(spec):
    assert 60_000 < delays(spec, 20)[-1] < float("inf")


def test_memory_does_not_grow_with_the_call():
    profile = load_profile(MIXED[0])
    stream, datagrams = profile.stream("down", 0), profile.datagrams("down", 0)

    def run(seconds):
        for second in seconds:
            stream.send(second * 1000.0, 100)
            datagrams.send(second * 1000.0, 100)

    run(range(1000))
    tracemalloc.start()
    run(range(1000, 4000))
    kept_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept_bytes < 10_000


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, netem; print({'numpy', 'dpkt', 'asyncio', 'yaml'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("spec", ["hotel-wifi", "bursty+4g"])
def test_send_all_is_send(spec):
    profile, messages = load_profile(spec), [(n * 40.0, 2700) for n in range(400)]
    plain, mixed = profile.stream("down", 5), profile.stream("down", 5)
    found = mixed.send_all(*zip(*messages[:100], strict=True)) + [
        mixed.send(*message) for message in messages[100:]
    ]
    assert found == [plain.send(*message) for message in messages]


def test_a_capacity_trace_carries_what_exact_arithmetic_says():
    chance = random.Random(0)
    for _ in range(30):
        spans_ms, packets = [chance.randint(1, 90) for _ in range(5)], [1, *chance.choices([0, 0, 1, 7], k=4)]
        offset_ms, now_ms = chance.randrange(500), Fraction(0)
        finish = CapacityTrace(spans_ms, packets).sender(offset_ms)
        for size in chance.choices([1, 300, 1500, 2700, 40_000], k=20):
            now_ms += chance.choice([0, 0, 7, 400])
            found_ms, end_ms, left = finish(float(now_ms), size), -offset_ms, Fraction(size)
            for span_ms, number in cycle(zip(spans_ms, packets, strict=True)):
                end_ms, bytes_per_ms = end_ms + span_ms, Fraction(number * 1500, span_ms)
                if (room := max(0, end_ms - now_ms) * bytes_per_ms) >= left:
                    now_ms += left / bytes_per_ms
                    break
                now_ms, left = max(now_ms, Fraction(end_ms)), left - room
            assert found_ms == pytest.approx(float(now_ms), abs=1e-6)
