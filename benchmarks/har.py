"""What importing a large HAR costs: `python benchmarks/har.py [MB]`, beside parsing it whole with `json`."""

import base64
import json
import os
import random
import sys
import tempfile
from pathlib import Path

CHUNK_MS = 20
CHUNK_BYTES = 960


def write_har(path: Path, size_mb: int) -> None:
    """Write a page's downloads, a fifth of the file, and then one socket of paced audio."""
    chance = random.Random(0)
    with path.open("w") as file:
        file.write('{"log": {"version": "1.2", "entries": [')
        for _ in range(4):
            body = base64.b64encode(chance.randbytes(size_mb * 37_500)).decode()
            file.write(json.dumps({"response": {"content": {"text": body, "encoding": "base64"}}}) + ",")
        file.write('{"_webSocketMessages": [{"type": "send"}')
        for number in range(size_mb * 800_000 // (CHUNK_BYTES * 4 // 3 + 150)):
            audio = base64.b64encode(chance.randbytes(CHUNK_BYTES)).decode()
            event = {
                "type": "response.output_audio.delta",
                "response_id": f"r{number // 500}",
                "delta": audio,
            }
            at_s = 1.7e9 + (number * CHUNK_MS + chance.uniform(0, 8)) / 1000
            file.write(
                "," + json.dumps({"type": "receive", "time": at_s, "opcode": 1, "data": json.dumps(event)})
            )
        file.write("]}]}}")


def measure(name: str, *arguments: str) -> None:
    child = os.posix_spawn(sys.executable, [sys.executable, *arguments], os.environ)
    _, status, usage = os.wait4(child, 0)
    assert status == 0
    peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    print(f"{name}: {peak_mb:.0f} MB at the peak, {usage.ru_utime + usage.ru_stime:.1f} s of CPU")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        har = Path(folder, "call.har")
        if not os.fork():  # a child inherits its parent's peak, so this process must stay small
            write_har(har, int(sys.argv[1]) if sys.argv[1:] else 240)
            os._exit(0)
        os.wait()
        print(f"The HAR is {har.stat().st_size / 1e6:.0f} MB.")
        measure("json.load", "-c", "import json, sys; json.load(open(sys.argv[1]))", str(har))
        measure("profile import", "-m", "gate", "profile", "import", str(har), "--out", f"{folder}/net.yaml")


if __name__ == "__main__":
    main()
