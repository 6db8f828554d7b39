"""What live WebSocket calls cost, beside bare clients: `python -m benchmarks.call [CALLS_AT_ONCE]`.

A bare client sends 20 ms frames and decodes what comes. The agent runs apart, and is not counted.
"""

import asyncio
import base64
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.rig import served_agent

SCENARIO = Path(__file__).parents[1] / "examples" / "booking.yaml"
PLAYGATE = Path(sys.executable).with_name("playgate")
BARE_CALL_S = 30


async def bare_call(url, after_s):
    import aiohttp
    import numpy as np
    import soundfile
    import soxr

    lines = [
        soundfile.read(SCENARIO.parents[1] / f"gate/demo/lines/0{n}.flac", dtype="int16") for n in (1, 2)
    ]
    speech = np.zeros(BARE_CALL_S * 24_000, np.int16)
    for at_s, (samples, rate) in zip((11, 22), lines, strict=True):
        samples = soxr.resample(samples, rate, 24_000)
        speech[at_s * 24_000 :][: len(samples)] = samples

    async def listen(socket):
        async for message in socket:
            if (event := json.loads(message.data))["type"].endswith("audio.delta"):
                np.frombuffer(base64.b64decode(event["delta"]), "<i2")

    await asyncio.sleep(after_s)
    async with aiohttp.ClientSession() as http, http.ws_connect(url) as socket:
        listening, start_s = asyncio.create_task(listen(socket)), time.monotonic()
        for number, frame in enumerate(speech.reshape(-1, 480), 1):
            await asyncio.sleep(start_s + number * 0.02 - time.monotonic())
            audio = base64.b64encode(frame.tobytes()).decode()
            await socket.send_json({"type": "input_audio_buffer.append", "audio": audio})
        listening.cancel()


async def bare_calls(url, count):
    await asyncio.gather(*(bare_call(url, number * 0.1) for number in range(count)))


def watch(words, from_s, to_s):
    """Run a command. Return its share of a core between two times, its peak memory, and its timed output."""
    with tempfile.TemporaryFile("w+") as output:
        process = psutil.Popen(list(map(str, words)), stdout=output, stderr=subprocess.DEVNULL)
        start_s, marks, peak_mb = time.monotonic(), [], 0.0
        while process.poll() is None:
            try:
                family = [process, *process.children(recursive=True)]
                peak_mb = max(peak_mb, sum(one.memory_full_info().pss for one in family) / 1e6)
                if from_s <= (at_s := time.monotonic() - start_s) <= to_s:
                    marks.append((at_s, sum(sum(one.cpu_times()[:2]) for one in family)))
            except psutil.Error:
                pass
            time.sleep(1)
        output.seek(0)
        share = (marks[-1][1] - marks[0][1]) / (marks[-1][0] - marks[0][0])
        return share, peak_mb, [json.loads(line) for line in output]


def compare(url, count, out):
    window = (3, 29) if count == 1 else (12, 29)
    bare, bare_mb, _ = watch([sys.executable, "-m", "benchmarks.call", "--bare", url, count], *window)
    words = [PLAYGATE, "run", SCENARIO, "--agent", url, "--parallel", count, "--out", out, "--json"]
    share, peak_mb, results = watch(words, *window)
    verdicts = ", ".join(sorted({result["verdict"] for result in results}))
    conclusive = sum(result["verdict"] != "inconclusive" for result in results)
    print(
        f"{count} at once: {share:.1%} of a core and {peak_mb:.0f} MB, against {bare:.1%} and {bare_mb:.0f} MB for "
        f"bare clients ({share / bare:.2f} times); {conclusive} conclusive ({verdicts})"
    )


def verdict_delay_s(url, out):
    words = [PLAYGATE, "run", SCENARIO, "--agent", url, "--out", out, "--json"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as gate:
        zero_s = None
        for text in gate.stderr:
            if (
                text.startswith("  0:") and zero_s is None
            ):  # the builds, which bear the time at which they are shown
                zero_s = time.monotonic() - float(text.split()[0].partition(":")[2])
            elif text.startswith(("PASS", "FAIL", "INCONCLUSIVE")):
                verdict_s = time.monotonic()
        return verdict_s - zero_s - json.loads(gate.stdout.read())["duration_ms"] / 1000


def start_ms(*words):
    def once():
        start_s = time.perf_counter()
        subprocess.run(words, check=True, capture_output=True)
        return (time.perf_counter() - start_s) * 1000

    return statistics.median(once() for _ in range(15))


if __name__ == "__main__" and sys.argv[1:2] == ["--bare"]:
    asyncio.run(bare_calls(sys.argv[2], int(sys.argv[3])))
elif __name__ == "__main__":
    numpy_ms = start_ms(sys.executable, "-c", "import numpy")
    print(f"--help takes {start_ms(PLAYGATE, '--help'):.0f} ms, and importing numpy {numpy_ms:.0f} ms")
    with served_agent() as host, tempfile.TemporaryDirectory() as folder:
        address = f"ws://{host}/realtime?pace=1"
        print(f"the verdict comes {verdict_delay_s(address, folder):.2f} s after the hang-up")
        for calls in (1, int(sys.argv[1]) if sys.argv[1:] else 40):
            compare(address, calls, folder)
