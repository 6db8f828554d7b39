"""The command, through real PortAudio, into a PulseAudio null sink whose monitor is an independent witness."""

import json
import signal
import subprocess
import time

import numpy as np
import pytest
import soundfile
import soxr

from gate.evidence.stalls import joined_stalls
from gate.store.run import open_run
from player.sound_card import CUSHION_MS
from tests.devices.pulse import RATE, running, sealed_environment, wait_for
from tests.harness import command, playgate, write_scenario

pytestmark = [pytest.mark.device, pytest.mark.live]

BLOCK_MS = 20
PER_MS = RATE // 1000


def heard_channels(folder):
    samples, rate = soundfile.read(f"{folder}/heard.wav", dtype="float32")
    return np.rint(soxr.resample(samples, rate, RATE) * 32768).T


def gaps_ms(samples, shortest_ms=10):
    """The start and end of each silence that has sound on both sides."""
    sounding = np.flatnonzero(np.abs(samples) > 300)
    before = np.flatnonzero(np.diff(sounding) >= shortest_ms * PER_MS)
    return np.column_stack((sounding[before], sounding[before + 1])) / PER_MS


def find(piece, samples):
    """Where a piece fits best, and the error there as a share of its energy."""
    size = 1 << (len(samples) + len(piece)).bit_length()
    match = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(piece, size).conj())
    energy = np.concatenate(([0], np.cumsum(samples**2)))
    errors = energy[len(piece) :] - energy[: -len(piece)] - 2 * match[: len(samples) - len(piece) + 1]
    at = int(errors.argmin())
    return at, 1 + errors[at] / np.sum(piece.astype(float) ** 2)


def start_call(server, folder, scenario):
    arguments = ("run", write_scenario(folder, **scenario), "--device", "default", "--out", folder, "--json")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return running(command(*arguments), env=server.env, **pipes)


def time_zero_s(gate, folder):
    """The call's time 0 on the monotonic clock, from when the first ticks appear in its timeline."""
    wait_for(lambda: gate.poll() is not None or any(folder.glob("*/timeline.jsonl")), "the run's folder")
    assert gate.poll() is None, gate.stderr.read()
    readings_s, text = [], ""
    with next(folder.glob("*/timeline.jsonl")).open() as timeline:
        while len(readings_s) < 5:
            assert gate.poll() is None, gate.stderr.read()
            *lines, text = (text + timeline.read()).split("\n")
            now_s = time.monotonic()
            readings_s += [now_s - r["at_ms"] / 1000 for r in map(json.loads, lines) if r["type"] == "tick"]
            time.sleep(0.002)
    return min(readings_s)


def left_behind(run, size):
    """The samples that a stall of this machine kept from the device, with time for its clock to settle."""
    spoiled = np.zeros(size, bool)
    for stall in joined_stalls(run.records):
        if stall.duration_ms > CUSHION_MS - 10:
            end_ms = stall.at_ms + stall.duration_ms + run.settings.latency_ms + 250
            spoiled[round(stall.at_ms * PER_MS) : round(end_ms * PER_MS)] = True
    return spoiled


def test_the_sink_plays_the_gaps_of_heard_wav(server, witness, stutter, tmp_path):
    with start_call(server, tmp_path, stutter) as gate:
        zero_s = time_zero_s(gate, tmp_path)
        printed, said = gate.communicate(timeout=60)
    witness.catch_up()
    result = json.loads(printed)
    underruns = [finding for finding in result["findings"] if finding["kind"] == "underrun"]
    assert len(underruns) >= 4, said
    agent, caller = heard_channels(result["run_dir"])
    # Lined up by the clock alone, so that a wrong latency shows as well.
    played = witness.samples()[witness.sample_at(zero_s) :].astype(float)
    run = open_run(result["run_dir"])
    latency_ms, spoiled = run.settings.latency_ms, left_behind(run, max(len(played), len(agent)))
    assert 60 < latency_ms < 400

    # The caller's line sounds one latency late. It is checked, and then taken out.
    first, last = np.flatnonzero(np.abs(caller) > 300)[[0, -1]]
    late_ms = (np.flatnonzero(np.abs(played) > 300)[0] - first) / PER_MS
    assert spoiled[first + round(latency_ms * PER_MS)] or late_ms == pytest.approx(latency_ms, abs=BLOCK_MS)
    reply = last + round((latency_ms + 2 * BLOCK_MS) * PER_MS)
    played[:reply] = 0
    assert not agent[:reply].any()

    edges_ms = []
    for finding in underruns:
        start, length = round(finding["at_ms"] * PER_MS), round(finding["duration_ms"] * PER_MS)
        if spoiled[start - BLOCK_MS * PER_MS : start + length + BLOCK_MS * PER_MS].any():
            continue
        middle_ms = finding["at_ms"] + finding["duration_ms"] / 2
        (ours,), (theirs,) = (
            [gap for gap in gaps_ms(samples) if gap[0] < middle_ms < gap[1]] for samples in (agent, played)
        )
        assert ours[1] - ours[0] >= finding["duration_ms"] - 2
        edges_ms += list(np.abs(ours - theirs))
    assert max(edges_ms) <= BLOCK_MS, said

    # And no other gap: every block of speech is there, whole, and within a block of its time.
    # Below 8 kHz, because the two were resampled by different filters.
    agent, played = (soxr.resample(soxr.resample(s, RATE, 16_000), 16_000, RATE) for s in (agent, played))
    for samples in (agent, played):
        samples[spoiled[: len(samples)].nonzero()] = 0
    offsets_ms, errors, size, slack = [], [], BLOCK_MS * PER_MS, BLOCK_MS * PER_MS
    for at in range(reply, len(agent) - size, size):
        piece = agent[at : at + size]
        if np.abs(piece).max() > 1000 and not spoiled[at - slack : at + size + slack].any():
            found, error = find(piece, played[at - slack : at + size + slack])
            offsets_ms.append(abs(found - slack) / PER_MS)
            errors.append(error)
    assert len(errors) + spoiled[reply:].sum() / size > 150 and len(errors) > 50, said
    assert max(errors) < 0.01, said
    # Nor any sound that heard.wav lacks.
    assert np.sum(played**2) == pytest.approx(np.sum(agent.astype(float) ** 2), rel=0.01)
    print(
        f"\n{len(edges_ms) // 2} gaps, edges within {max(edges_ms):.2f} ms, speech within {max(offsets_ms):.2f} ms, "
        f"worst error {10 * np.log10(max(errors)):.0f} dB, latency {latency_ms:.0f} ms, "
        f"{spoiled.sum() / PER_MS:.0f} ms left out"
    )


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["ended", "hung"])
def test_a_lost_device_makes_the_run_inconclusive_and_keeps_it(server, witness, stutter, tmp_path, fate):
    scenario = {"lines": stutter["lines"]}  # with a greeting, so that there is sound at once
    with start_call(server, tmp_path, scenario) as gate:
        wait_for(lambda: np.count_nonzero(witness.samples()) > RATE / 2, "the greeting")
        server.send_signal(fate)
        printed, said = gate.communicate(timeout=15)
    result = json.loads(printed)
    assert (gate.returncode, result["verdict"]) == (3, "inconclusive"), said
    assert "output device was lost" in result["summary"]
    assert "Traceback" not in said
    agent, _ = heard_channels(result["run_dir"])
    assert np.count_nonzero(agent) > RATE / 4
    assert len(agent) / PER_MS == pytest.approx(result["duration_ms"], abs=1)


def test_listen_plays_around_a_finding(server, witness, saved_run):
    done = playgate(
        "listen", saved_run, "--finding", 1, "--only", "agent", "--device", "puls", env=server.env
    )
    witness.catch_up()
    assert done.returncode == 0, done.stderr
    assert "1.1 underrun" in done.stdout
    finding = json.loads((saved_run / "result.json").read_text())["findings"][0]
    start, end = finding["at_ms"] - 2000, finding["at_ms"] + finding["duration_ms"] + 2000
    expected = heard_channels(saved_run)[0][round(start * PER_MS) : round(end * PER_MS)]
    played = np.pad(witness.samples().astype(float), RATE)
    assert find(expected, played)[1] < 0.001
    assert np.sum(played**2) == pytest.approx(np.sum(expected.astype(float) ** 2), rel=0.001)


def test_ctrl_c_stops_listen(server, witness, saved_run):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with running(command("listen", saved_run), env=server.env, **pipes) as gate:
        assert "My brakes" in gate.stdout.readline()
        gate.send_signal(signal.SIGINT)
        began = time.monotonic()
        _, said = gate.communicate(timeout=15)
    assert time.monotonic() - began < 4  # it had over 8 s to go
    assert (gate.returncode, said.splitlines()[-1]) == (0, "stopped")


def test_devices_are_listed_and_one_with_no_clock_is_refused(server, tmp_path):
    listed = playgate("devices", "--json", env=server.env).results
    assert {"pulse", "spinner"} < {device["name"] for device in listed}
    assert [device["name"] for device in listed if device["default"]] == ["default"]
    done = playgate("run", "--device", "spinner", "--out", tmp_path / "runs", env=server.env)
    assert done.returncode == 2
    assert "no clock" in done.stderr
    assert not (tmp_path / "runs").exists()


def test_portaudio_with_no_device(tmp_path):
    done = playgate("devices", env=sealed_environment(tmp_path, alsa="pcm.serverless { type pulse }\n"))
    assert done.returncode == 2
    assert "no audio output device" in done.stderr
