"""Does `playgate check` on a call's recording agree with the live verdict? `python -m benchmarks.recorded_calls`

The reference agent is called on the virtual clock, healthy and with each planted fault. Each call's heard.wav is
then checked twice: as it is, and as a poor phone line would have recorded it. With --pipecat, the calls are live ones
to the interop tests' Pipecat bot. With --speed, it times the check of a folder instead.
"""

import argparse
import json
import resource
import tempfile
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import soundfile

import gate
from gate.importers.options import CheckOptions
from gate.jobs.check import Given, save_runs
from gate.report.files import write_recording
from gate.store.files import HEARD
from gate.store.search import find_runs
from player.codecs import resample
from tests.gate.importers.calls import RATE, Call, echo_of, save
from tests.harness import LINES, playgate, virtual_call, write_scenario
from tests.interop.servers import served
from tests.trust_cases import GROUPS

PIPECAT = (
    ("", {}), ("", {"interrupt": "1s"}), ("tool=2", {}), ("tts_speed=0.8", {}), ("greeting=1", {}),
    ("tts_rate=48000", {}), ("gain_db=-35", {}), ("idle=6", {"wait": "2s"}),
)  # fmt: skip
# A recording holds a gap and not its cause, and a silence and not whether the line was heard.
SAME_SOUND = {"underrun": "dropout", "unanswered": "missing_turn"}

# Only the script, the protocol's messages or the hang-up show these faults.
NOT_IN_SOUND = {
    "no_answer", "no_answer after typing", "stuck_tool", "lost_sentence", "no prompt", "no_done", "hang_up",
    "early_hang_up", "closed_mid_word", "unspoken_text",
}  # fmt: skip


def place(folder, count, voices):
    """Every case of the trust benchmark in turn, each round over the next protocol."""
    clips, cases = cycle(voices), [each for group in GROUPS.values() for each in group.items()]
    for number, (name, case) in enumerate(islice(cycle(cases), count)):
        protocol = case.protocols[(number + number // len(cases)) % len(case.protocols)]
        # Lines that hesitate, interrupt or murmur stay as they are.
        lines = [
            line | {"audio": str(next(clips))} if Path(line.get("audio", "")).parent == LINES else line
            for line in case.lines
        ]
        agent = {"protocol": protocol, "reference": {"greeting": "false", **case.options}}
        scenario = {"name": f"{name} ({protocol})", "agent": agent, "greeting": "none", "lines": lines}
        judgement = virtual_call(folder, scenario | case.keys)
        write_recording(judgement)
        judgement.run.close()


def place_with_pipecat(folder, count, voices):
    """Live calls, two at a time, over Twilio's protocol and Pipecat's own."""
    clips, scenarios = cycle(voices), folder / "scenarios"
    scenarios.mkdir()
    with served("pipecat", folder) as bot:
        for number, (query, keys) in enumerate(islice(cycle(PIPECAT), count)):
            path, protocol = (("twilio", "twilio"), ("rtvi", "pipecat"))[
                (number + number // len(PIPECAT)) % 2
            ]
            lines = [{"audio": str(next(clips))}, {"audio": str(next(clips)), **keys}]
            agent = {"url": f"ws://{bot}/{path}?{query}", "protocol": protocol}
            name = f"{query or 'healthy'} {' '.join(keys)} ({protocol})"
            write_scenario(scenarios, str(number), name=name, agent=agent, lines=lines, timeout="15s")
        playgate("run", scenarios, "--out", folder / "runs", "--parallel", 2, timeout=60 * count)


def time_a_folder(folder, count):
    """Check `count` phone calls of three minutes, and print the time and the largest process."""
    random = np.random.default_rng(0)
    for number in range(count):
        call = Call().agent(3, at_s=0.3)
        while call.now_s < 170:
            call.caller(int(random.integers(1, 9))).agent(int(random.integers(1, 9)), random.uniform(0.6, 2))
        both = call.channels(tail_s=max(1, 180 - call.now_s))
        both[:, 0] += echo_of(both[:, 1], -20, 150)
        save(folder / "calls" / f"{number}.wav", both + random.normal(size=both.shape) * 40)
    began_s = time.monotonic()
    done = playgate("check", folder / "calls", "--agent-channel", 1, "--out", folder / "runs", timeout=None)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(done.stdout.splitlines()[-1])
    print(
        f"{time.monotonic() - began_s:.0f} s, {used.ru_utime + used.ru_stime:.0f} s of CPU, "
        f"{used.ru_maxrss / 1024:.0f} MB in the largest process"
    )


def over_a_poor_line(heard, path, seed):
    """8 kHz mu-law, with noise at -52 dBFS on both sides and the agent's echo 12 to 25 dB down on the caller's."""
    random = np.random.default_rng(seed)
    samples, rate = soundfile.read(heard, dtype="int16")
    both = np.column_stack([resample(np.ascontiguousarray(side), rate, RATE) for side in samples.T]).astype(
        float
    )
    both[:, 1] += echo_of(both[:, 0], random.uniform(-25, -12), random.uniform(40, 400), seed)
    return save(path, both + random.normal(size=both.shape) * 32768 * 10 ** (-52 / 20))


def failing(result):
    return {SAME_SOUND.get(f["kind"], f["kind"]) for f in result["findings"] if f["severity"] == "fail"}


def waits_ms(result):
    """Each voice-to-voice, with the time at which its line began."""
    return [
        (turn["at_ms"], turn["voice_to_voice_ms"]) for turn in result["turns"] if turn["voice_to_voice_ms"]
    ]


def compare(title, runs, scratch, degrade):
    tally, errors_ms = Counter(), []
    print(f"\n{title}")
    for seed, (run, live) in enumerate(runs):
        audio = over_a_poor_line(run / HEARD, scratch / "line.wav", seed) if degrade else run / HEARD
        with tempfile.TemporaryDirectory() as out:
            (saved,) = save_runs(Given(audio, audio.name), CheckOptions(agent_channel=0), Path(out))
            found = json.loads(gate.load(saved).to_json())  # `check` without its report
        same_verdict, same_kinds = live["verdict"] == found["verdict"], failing(live) == failing(found)
        tally.update(verdict=same_verdict, both=same_verdict and same_kinds)
        if live["scenario"].rpartition(" (")[0] not in NOT_IN_SOUND:
            tally.update(audible=1, its_verdict=same_verdict, its_both=same_verdict and same_kinds)
        tally.update(
            false_red=live["verdict"] == "pass" != found["verdict"], passed=live["verdict"] == "pass"
        )
        if not (same_verdict and same_kinds):
            print(f"  {live['scenario']}: live {sorted(failing(live))}, recorded {sorted(failing(found))}")
        for at_ms, wait_ms in waits_ms(live):
            near = [each for each in waits_ms(found) if abs(each[0] - at_ms) < 3000]
            _, found_ms = min(near, key=lambda each: abs(each[0] - at_ms), default=(0, np.inf))
            errors_ms.append(abs(found_ms - wait_ms))
            if errors_ms[-1] > 200:
                print(
                    f"  {live['scenario']}: the wait after the line at {at_ms:.0f} ms is {errors_ms[-1]:.0f} ms off"
                )
    print(
        f"{len(runs)} calls: the verdict agrees in {tally['verdict']}, and the failing kinds too in {tally['both']}. "
        f"{tally['false_red']} of the {tally['passed']} that passed live did not pass.\n"
        f"Of the {tally['audible']} that sound alone can show: {tally['its_verdict']} and {tally['its_both']}.\n"
        f"{len(errors_ms)} latencies: {sum(error <= 40 for error in errors_ms)} within 40 ms, "
        f"median error {np.median(errors_ms):.0f} ms"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100)
    parser.add_argument("--voices", type=Path, help="a folder of WAV or FLAC files for the caller to say")
    parser.add_argument("--runs", type=Path, help="saved runs of any agent; a new folder keeps ours")
    parser.add_argument("--pipecat", action="store_true")
    parser.add_argument("--speed", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = given.runs or Path(temporary, "calls")
        if given.speed:
            time_a_folder(folder, given.calls)
            return
        if not folder.exists():
            folder.mkdir(parents=True)
            voices = sorted(
                p.resolve() for p in (given.voices or LINES).iterdir() if p.suffix in (".wav", ".flac")
            )
            (place_with_pipecat if given.pipecat else place)(folder, given.calls, voices)
        runs = [(run, json.loads(gate.load(run).to_json())) for run in find_runs(folder)]
        compare("heard.wav as it is", runs, Path(temporary), degrade=False)
        compare("over a poor line", runs, Path(temporary), degrade=True)


if __name__ == "__main__":
    main()
