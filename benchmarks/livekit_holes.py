"""Whether a starved LiveKit agent fails, and one that pauses passes: `python -m benchmarks.livekit_holes [CALLS]`.

A real worker speaks a sentence whose audio stalls for half a second at a random place inside a word, or two
sentences with a pause between them.
"""

import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from player.speech import frame_levels
from tests.gate.protocols.livekit_agent import RATE, TEXTS, sentence
from tests.interop.livekit_rooms import served_rooms
from tests.interop.test_livekit import calls, failures, scenario

AT_ONCE = 3


def inside_a_word(number, rng):
    """A time in seconds with 40 ms of speech on both sides, within 20 dB of the sentence's loud frames."""
    levels = np.array(frame_levels(sentence(number), RATE // 100))
    loud = levels > np.quantile(levels, 0.95) - 20
    return (int(rng.choice(np.flatnonzero(np.convolve(loud, np.ones(8), "valid") == 8))) + 4) / 100


def outcomes(inside, folder, habits):
    for first in range(0, len(habits), AT_ONCE):
        own = Path(tempfile.mkdtemp(dir=folder))
        scenarios = {f"call{n}": scenario(one) for n, one in enumerate(habits[first : first + AT_ONCE])}
        for result in calls(inside, own, **scenarios):
            yield " ".join([result["verdict"], *sorted(map("/".join, failures(result)))])


def main(count):
    rng = random.Random(0)
    numbers = [number for name in TEXTS if 2 * RATE < len(sentence(number := int(name[:2]))) < 5 * RATE]
    starved = [{"greeting": [n], "starve": inside_a_word(n, rng)} for n in rng.choices(numbers, k=count)]
    paused = [{"greeting": rng.sample(numbers, 2), "pause": rng.uniform(0.3, 1.2)} for _ in range(count)]
    with tempfile.TemporaryDirectory() as folder, served_rooms(Path(folder)) as (inside, _):
        for name, habits in (("starved", starved), ("paused", paused)):
            print(name, dict(Counter(outcomes(inside, folder, habits))), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
