"""Does `playgate check` on a call's recording agree with the live verdict? `python -m benchmarks.recorded_calls`

The reference agent is called on the virtual clock, healthy and with each planted fault. Each call's heard.wav is
then checked twice: as it is, and as a poor phone line would have recorded it.
"""

import argparse
import json
import tempfile
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import soundfile

import gate
from gate.report.files import write_outputs
from gate.store.folder import HEARD, RESULT, find_runs
from player.codecs import resample
from tests.gate.importers.calls import RATE, echo_of, save
from tests.harness import EXAMPLE_LINES, LINES, virtual_call

PROTOCOLS = ("realtime", "twilio", "pcm")
HEALTHY = (
    {},
    {"pace": 1},
    {"sentence_pause": True},
    {"endless_silence": True},
    {"background": -55},
    {"think": "1.2s"},
)
FAULTS = (
    "stall", "holes", "dropout", "skips", "click", "garbled", "wrong_speed", "clipped_start", "clipped_end", "repeat",
    "interleave", "mute", "deaf", "talk_over", "false_clear", "latency_growth", "too_quiet", "overdriven", "drone",
    "level_jump", "slow_stop", "stale_audio", "no_done", "stuck_tool", "hang_up", "protocol", "split_turn",
)  # fmt: skip
# A recording holds a gap and not its cause, and a silence and not whether the line was heard.
SAME_SOUND = {"underrun": "dropout", "unanswered": "missing_turn"}


def cases():
    """Yield each case's name, the agent's options, and the keys of line 3."""
    for options in HEALTHY:
        yield "healthy " + " ".join(options), options, {}
    yield "healthy interrupted", {}, {"interrupt": "1s"}
    yield "healthy backchannel", {}, {"audio": str(EXAMPLE_LINES / "backchannel.flac"), "backchannel": True}
    for fault in FAULTS:
        cuts_in = fault in ("slow_stop", "stale_audio")
        line = 1 if fault == "stuck_tool" else 2
        yield fault, {"fault": fault, "fault_line": line}, {"interrupt": "600ms"} if cuts_in else {}


def place(folder, count, voices):
    """Each round of the cases goes over the next protocol."""
    clips, every = cycle(voices), list(cases())
    for number, (name, options, keys) in enumerate(islice(cycle(every), count)):
        protocol = PROTOCOLS[(number + number // len(every)) % len(PROTOCOLS)]
        lines = [{"audio": str(next(clips))} for _ in range(3)]
        lines[2] |= keys
        agent = {"protocol": protocol, "reference": options}
        scenario = {"name": f"{name} ({protocol})", "agent": agent, "timeout": "8s", "lines": lines}
        judgement = virtual_call(folder, scenario)
        write_outputs(judgement)
        judgement.run.close()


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
    """Each voice-to-voice, by the second at which its line began."""
    return [
        (turn["at_ms"], turn["voice_to_voice_ms"]) for turn in result["turns"] if turn["voice_to_voice_ms"]
    ]


def compare(title, runs, scratch, degrade):
    tally, errors_ms = Counter(), []
    print(f"\n{title}")
    for seed, run in enumerate(runs):
        live = json.loads((run / RESULT).read_text("utf-8"))
        audio = over_a_poor_line(run / HEARD, scratch / "line.wav", seed) if degrade else run / HEARD
        with tempfile.TemporaryDirectory() as out:
            found = json.loads(gate.check(audio, agent_channel=0, out=out).to_json())
        same_verdict, same_kinds = live["verdict"] == found["verdict"], failing(live) == failing(found)
        tally.update(verdict=same_verdict, both=same_verdict and same_kinds)
        tally.update(
            false_red=live["verdict"] == "pass" != found["verdict"], passed=live["verdict"] == "pass"
        )
        if not (same_verdict and same_kinds):
            print(f"  {live['scenario']}: live {sorted(failing(live))}, recorded {sorted(failing(found))}")
        for at_ms, wait_ms in waits_ms(live):
            near = [
                abs(other_ms - wait_ms)
                for other_at_ms, other_ms in waits_ms(found)
                if -600 < other_at_ms - at_ms < 6000
            ]
            errors_ms.append(min(near, default=np.inf))
    print(
        f"{len(runs)} calls: the verdict agrees in {tally['verdict']}, and the failing kinds too in {tally['both']}. "
        f"{tally['false_red']} of the {tally['passed']} that passed live did not pass.\n"
        f"{len(errors_ms)} latencies: {sum(error <= 40 for error in errors_ms)} within 40 ms, "
        f"median error {np.median(errors_ms):.0f} ms"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=105)
    parser.add_argument("--voices", type=Path, help="a folder of WAV or FLAC files for the caller to say")
    parser.add_argument("--runs", type=Path, help="saved runs of any agent; a new folder keeps ours")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = given.runs or Path(temporary, "calls")
        if not folder.exists():
            folder.mkdir(parents=True)
            voices = sorted(
                p.resolve() for p in (given.voices or LINES).iterdir() if p.suffix in (".wav", ".flac")
            )
            place(folder, given.calls, voices)
        compare("heard.wav as it is", find_runs(folder), Path(temporary), degrade=False)
        compare("over a poor line", find_runs(folder), Path(temporary), degrade=True)
