import random

import numpy as np
import pytest

from player import Chunk, JitterBuffer, NullDevice, Reply, Rule, find_gaps


def packet(number, speech=True, media_ms=None, payload=b"x"):
    spans = ((0.0, 20.0),) if speech else ()
    return Chunk(20.0, spans, 0, number * 20.0 if media_ms is None else media_ms, number, payload)


def play(arrivals, rule="jitter"):
    player, reply = JitterBuffer(Rule.parse(rule)), Reply(None, 0, 0)
    for at_ms, chunk in sorted(arrivals, key=lambda arrival: arrival[0]):
        player.feed(1000 + at_ms, chunk, reply)
    player.advance(1e9)
    return player


def heard(player):
    return [played.chunk.sequence for played in player.played if played.chunk.payload]


def gaps(player):
    return [(gap.kind, round(gap.duration_ms)) for gap in find_gaps(player)]


def talk(number):
    """Two seconds of speech, then one of silence."""
    return packet(number, speech=number % 150 < 100)


def test_reordering_and_duplicates_are_put_right():
    rng = random.Random(3)
    arrivals = [(n * 20 + rng.uniform(0, 50) * (n > 0), packet(n)) for n in range(100)]
    player = play([*arrivals, *((at_ms + 5, chunk) for at_ms, chunk in arrivals[::7])])
    assert (heard(player), gaps(player)) == (list(range(100)), [])
    assert player.stats()["packetsDiscarded"] == 15


@pytest.mark.parametrize(
    ("lost", "gap"), [(1, ("concealment", 20)), (3, ("concealment", 60)), (4, ("underrun", 80))]
)
def test_a_short_loss_is_concealed_and_the_end_is_still_heard(lost, gap):
    kept = [n for n in range(60) if not 52 <= n < 52 + lost]
    player = play([(n * 20, packet(n)) for n in kept])
    assert (heard(player), gaps(player)) == (kept, [gap])
    stats = player.stats()
    assert (stats["concealmentEvents"], stats["concealedSamples"], stats["packetsLost"]) == (
        1,
        lost * 960,
        lost,
    )
    assert stats["totalSamplesReceived"] == 60 * 960


def test_an_outage_that_swallows_whole_words_is_an_underrun():
    player, reply = JitterBuffer(Rule.parse("jitter")), Reply(None, 0, 0)
    for number in range(200):
        chunk = packet(number, speech=number < 50 or 80 <= number < 100 or number > 150)
        player.miss(chunk) if 70 <= number < 110 else player.feed(number * 20.0, chunk, reply)
    player.advance(1e9)
    assert gaps(player) == [("underrun", 800)]


def test_a_loss_in_silence_is_nothing():
    assert gaps(play([(n * 20, talk(n)) for n in range(300) if not 115 <= n < 135])) == []


def test_delay_gained_in_a_stall_is_shed_in_silence():
    player = play([(max(n * 20, 1700) if n >= 50 else n * 20, talk(n)) for n in range(900)])
    assert [kind for kind, _ in gaps(player)] == ["underrun"]
    assert all(n in heard(player) for n in range(900) if talk(n).speech)
    delay_ms = [played.start_ms - played.arrived_ms for played in player.played if played.chunk.payload]
    assert max(delay_ms) > 600
    assert player.stats()["removedSamplesForAcceleration"] == 0 or delay_ms[-1] < max(delay_ms)


def test_the_target_follows_the_network():
    def target_ms(jitter_ms):
        rng = random.Random(1)
        return play([(n * 20 + rng.uniform(0, jitter_ms), talk(n)) for n in range(3000)]).target_ms

    assert (target_ms(2), target_ms(195)) == (40, 200)


def test_a_sender_that_pauses_in_silence_leaves_no_gap():
    sent = [n for n in range(450) if n % 150 < 110]
    player = play([(n * 20, packet(i, n % 150 < 100, n * 20.0)) for i, n in enumerate(sent)])
    assert gaps(player) == []
    assert player.stats()["concealedSamples"] == 0


def test_a_sender_that_pauses_inside_a_word_has_an_underrun():
    player = play([(n * 20 + 500 * (n > 30), packet(n, True, n * 20.0 + 500 * (n > 30))) for n in range(60)])
    assert [kind for kind, _ in gaps(player)] == ["underrun"]


@pytest.mark.parametrize("drift", [0.998, 1.002])
def test_a_drifting_clock_neither_starves_nor_swells_the_buffer(drift):
    player = play([(n * 20 * drift, talk(n)) for n in range(15_000)])
    assert gaps(player) == []
    assert 20 < player.played[-1].start_ms - player.played[-1].arrived_ms < 100


def test_content_and_fixed_hold_for_their_own_time_and_conceal_no_lateness():
    late = [(n * 20 + 350 * (n >= 20), packet(n)) for n in range(60)]
    assert gaps(play(late, "content")) == []
    assert gaps(play(late, "fixed:300ms")) == [("underrun", 50)]


def test_sound_after_a_long_gap_keeps_its_place():
    player = play([(n * 20, packet(n)) for n in range(100) if not 20 <= n < 60])
    device = NullDevice(
        player.played, lambda played: np.ones(960 * len(played.chunk.payload), np.int16), 48_000
    )
    assert np.flatnonzero(device.pull(5000))[-1] + 1 == player.played[-1].end_ms * 48
