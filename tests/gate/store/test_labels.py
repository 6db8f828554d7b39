"""The labels that a live call saves with each chunk."""

from random import Random

import numpy as np

from gate.store.labels import Labeller
from player.chunks import Chunk
from tests.gate.sound.speech import RATE, joined, lines, zeros


def labels(samples, size, can_wait):
    """Label a stream that comes at real time. Returns each chunk's labels, and the longest that any waited."""
    labeller, chunks, waited = Labeller(RATE), [], 0
    for at in range(0, len(samples), size):
        piece = samples[at : at + size]
        chunks.append(Chunk(len(piece) * 1000 / RATE, offset=at))
        labeller.add(chunks[-1], piece)
        labeller.work(at * 1000 / RATE, can_wait=can_wait())
        waited = max(waited, sum(map(labeller.is_waiting, chunks[-200:])))
    labeller.flush()
    return [(chunk.speech, chunk.sound, chunk.unclear) for chunk in chunks], waited * size * 1000 / RATE


def test_labels_that_can_wait_are_the_same_and_at_most_half_a_second_later():
    first, second = lines(2)
    clean = joined(zeros(700), first, zeros(1500), second, zeros(900)).samples
    for seed in range(4):
        chance = Random(seed)
        samples = clean + np.random.default_rng(seed).normal(0, 20 * seed, len(clean)).astype(np.int16)
        size = RATE * chance.choice([20, 37, 100]) // 1000
        prompt, prompt_ms = labels(samples, size, lambda: False)
        assert any(speech for speech, _, _ in prompt)
        for can_wait in (lambda: True, lambda chance=chance: chance.random() < 0.9):
            late, late_ms = labels(samples, size, can_wait)
            assert late == prompt and late_ms <= prompt_ms + 500
