import shutil

import pytest

import gate
from gate.checks.latency import waits
from gate.jobs.sweep import Sweeper, tally_seeds
from gate.judge.verdict import Judgement
from gate.report.rates import interval
from gate.store.run import open_run
from netem import load_profile
from tests.harness import EXAMPLE_LINES, kinds, line, lines, playgate, virtual_call

INTERRUPT = {"audio": str(EXAMPLE_LINES / "interrupt.flac"), "interrupt": "1s"}


def scenario(protocol="realtime", script=None, **options):
    agent = {"protocol": protocol, "reference": {"greeting": False, "pace": 1, **options}}
    return {"agent": agent, "greeting": "none", "lines": script or lines(2)}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return virtual_call(tmp_path_factory.mktemp("clean"), scenario())


def schedule(call):
    return [(played.start_ms, played.end_ms, played.chunk.offset) for played in call.played]


@pytest.mark.parametrize(
    "keys",
    [
        scenario(tools="client") | {"tools": {"check_calendar": {"delay": "1s"}}},
        scenario("twilio", endless_silence=True),
        scenario("pcm", [line(1), INTERRUPT]),
    ],
    ids=["tools", "endless", "interrupted"],
)
def test_the_same_arrivals_give_the_same_call_to_the_sample(tmp_path, keys):
    live = virtual_call(tmp_path, keys, profiles=("hotel-wifi",), seed=3, player="fixed:100ms")
    assert live.result.counters.underruns
    assert schedule(live.direct.replay(live.run.settings, live.run.profile)) == schedule(live.call)
    moved = shutil.move(live.run.dir, tmp_path / "moved")
    again = gate.replay(moved, out=tmp_path / "replays")
    assert (again.counters, again.findings, again.turns) == (
        live.result.counters,
        live.result.findings,
        live.result.turns,
    )


@pytest.mark.parametrize("options", [{}, {"endless_silence": True}], ids=str)
@pytest.mark.parametrize("protocol", ["realtime", "twilio"])
def test_a_turn_keeps_its_distance_from_the_line(tmp_path, protocol, options):
    far = virtual_call(
        tmp_path, scenario(protocol, **options), profiles=("delay 400ms",), player="fixed:60ms"
    )
    for profile, change_ms in (("clean", -800), ("delay 900ms", 1000)):
        link = load_profile(profile)
        call = far.direct.replay(far.direct.settings_with(profile=link), link)
        expected = [wait_ms + change_ms for _, wait_ms in waits(far.call)]
        assert [wait_ms for _, wait_ms in waits(call)] == pytest.approx(expected, abs=90)
        assert not [fault for fault in far.faults_of(call) if fault.severity == "fail"]


def test_calls_under_a_profile_fail_as_often_as_a_clean_call_replayed_under_it(tmp_path):
    keys, seeds = scenario(script=lines(1)), range(24)
    live = [
        virtual_call(tmp_path, keys, profiles=("hotel-wifi",), player="fixed:450ms", seed=seed)
        for seed in seeds
    ]
    failed = sum(judgement.result.verdict == "fail" for judgement in live)
    replayed = tally_seeds(
        virtual_call(tmp_path, keys), load_profile("hotel-wifi"), "fixed:450ms", range(500)
    )
    low, high = interval(failed, len(seeds))
    assert 0.1 < replayed.failed / 500 < 0.9
    assert low < replayed.failed / 500 < high


def test_under_changed_settings_a_stop_time_is_unobservable(tmp_path):
    live = virtual_call(tmp_path, scenario(script=[line(1), INTERRUPT]))
    again = gate.replay(live.run.dir, profile="delay 700ms", out=tmp_path)
    assert live.result.turns[1].stop_ms is not None
    assert (again.verdict, again.turns[1].stop_ms, again.unobservable) == ("pass", None, ["stop"])


def test_a_sweep_is_the_same_on_any_number_of_cores_and_its_worst_seed_can_be_heard(clean, tmp_path):
    sweep = ("replay", clean.run.dir, "--profile", "hotel-wifi", "--player", "fixed:300ms", "--json")
    one, two = (playgate(*sweep, "--seeds", 45, "--jobs", jobs) for jobs in (1, 2))
    assert (one.returncode, one.results) == (1, two.results)
    (row,) = one.results
    assert (
        row["fail_rate_interval"][0] < row["failed"] / 45 == row["fail_rate"] < row["fail_rate_interval"][1]
    )
    worst = playgate(*sweep, "--seed", row["worst_seed"], "--out", tmp_path)
    (result,) = worst.results
    assert (worst.returncode, result["replay_of"]) == (1, clean.run.dir.name)
    assert result["counters"]["underruns"] >= row["mean_underruns"]
    assert Judgement(open_run(result["run_dir"])).result.verdict == "fail"
    assert {"heard.wav", "report.html", "result.json"} <= {
        path.name for path in next(tmp_path.iterdir()).iterdir()
    }
    assert playgate(*sweep, "--seeds", 5, "--max-fail-rate", "100%").returncode == 0


def test_a_fault_in_the_sound_fails_every_seed_in_every_process(tmp_path):
    holed = virtual_call(tmp_path, scenario(script=lines(1), fault="dropout"))
    with Sweeper(holed, 12, jobs=2) as sweeper:
        assert sweeper.sweep(load_profile("clean"), "content", range(12)).kinds == {"dropout": 12}


def test_tune_finds_the_smallest_prebuffer_or_says_that_the_link_is_too_slow(clean):
    done = playgate(
        "tune", clean.run.dir, "--profile", "bursty", "--profile", "rate 300kbit", "--seeds", 40, "--json"
    )
    held, narrow = done.results
    bursty, prebuffer_ms = load_profile("bursty"), held["prebuffer_ms"]
    assert tally_seeds(clean, bursty, f"content:{prebuffer_ms}ms", range(40)).failed == 0
    assert tally_seeds(clean, bursty, f"content:{prebuffer_ms - 20}ms", range(40)).failed > 0
    assert 200 < held["added_latency_ms"] < prebuffer_ms + 400
    assert (done.returncode, narrow["prebuffer_ms"], narrow["obstacle"]) == (1, None, "link_too_slow")


@pytest.mark.parametrize("command", ["replay", "tune"])
def test_an_inconclusive_run_gives_no_rates(tmp_path, command):
    cut_off = virtual_call(tmp_path, scenario(), stop_ms=3000)
    done = playgate(command, cut_off.run.dir, "--seeds", 5, "--json")
    assert (done.returncode, done.results, "Stopped by the test" in done.stderr) == (3, [], True)


def test_tune_says_when_the_agent_is_too_slow(tmp_path):
    slow = virtual_call(tmp_path, scenario(pace=0.8))
    (found,) = playgate("tune", slow.run.dir, "--seeds", 5, "--json").results
    assert (found["prebuffer_ms"], found["obstacle"]) == (None, "agent_too_slow")


def test_a_replay_warns_of_a_link_that_is_too_narrow(clean, tmp_path):
    result = gate.replay(clean.run.dir, profile="rate 300kbit", out=tmp_path)
    assert [" down" in note for note in result.notes] == [True, False]
    assert "underrun" in kinds(result)
