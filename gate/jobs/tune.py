"""The smallest `content` prebuffer that holds a call together on a network, and what it costs."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Literal

import msgspec

from gate.checks.pace import audio_bps, starved_pace
from gate.jobs.sweep import Sweeper, Tally
from gate.judge.players import MAX_PREBUFFER_MS, STEP_MS, content_player, next_prebuffer_ms
from gate.judge.verdict import Judgement
from gate.model.wording import span
from netem import Profile, load_profile

Obstacle = Literal["link_too_slow", "agent_too_slow", "stalls_too_long", "other_faults"]


class Tuning(msgspec.Struct):
    """The smallest prebuffer that holds on a profile, and what it costs."""

    profile: str
    seeds: int
    max_fail_rate: float
    prebuffer_ms: float | None  # None if no buffer can hold it
    summary: str
    player: str | None = None
    fail_rate: float | None = None
    added_latency_ms: float | None = None  # to median voice-to-voice, against the `immediate` player
    voice_to_voice_p95_ms: float | None = None
    obstacle: Obstacle | None = None


def tune(
    judgement: Judgement,
    profile: Profile,
    seeds: range,
    max_fail_rate: float,
    sweeper: Sweeper,
    on_try: Callable[[str], None],
) -> Tuning:
    """Search for the smallest prebuffer under which few enough seeds fail."""

    def impossible(obstacle: Obstacle, why: str) -> Tuning:
        summary = f"No buffer can hold this call on {profile.name}: {why}."
        return Tuning(profile.name, len(seeds), max_fail_rate, None, summary, obstacle=obstacle)

    allowed = int(max_fail_rate * len(seeds) + 1e-9)

    def attempt(player: str, some: Sequence[int] = seeds) -> Tally:
        on_try(player)
        return sweeper.sweep(profile, player, some, name_seeds=True)

    unbuffered = attempt("immediate")
    if len(unbuffered.curable) > allowed and (slow := _too_slow(judgement, profile)):
        return impossible(*slow)
    # A seed that holds with one prebuffer nearly always holds with a longer one, so the search tries only
    # those that have failed. All are then tried with what it found, and it goes on from there if need be.
    low_ms, suspects = -STEP_MS, unbuffered.curable
    while True:
        high_ms = search(
            low_ms, suspects, allowed, lambda ms, some: attempt(content_player(ms), some).curable
        )
        best = attempt(content_player(high_ms))
        if len(best.curable) <= allowed or high_ms == MAX_PREBUFFER_MS:
            break
        low_ms, suspects = high_ms, best.curable
    kinds = ", ".join(sorted(best.kinds))
    if best.kinds["underrun"] > allowed:
        left = f"{best.failed} of {len(seeds)} seeds still fail with {span(high_ms)}"
        return impossible("stalls_too_long", f"its audio is held up or lost for too long, and {left}")
    if best.failed > allowed:
        return impossible("other_faults", f"with {span(high_ms)} it still fails, on {kinds}")
    with_ms, without_ms = best.wait_ms(0.5), unbuffered.wait_ms(0.5)
    added_ms = None if with_ms is None or without_ms is None else with_ms - without_ms
    summary = f"{content_player(high_ms)} is the smallest prebuffer that holds on {profile.name}: "
    summary += f"{best.failed} of {len(seeds)} seeds fail, against {unbuffered.failed} with none."
    if added_ms is not None:
        summary += f" It adds {span(added_ms) if added_ms else 'nothing'} to median voice-to-voice."
    rate, slowest_ms = best.failed / len(seeds), best.wait_ms(0.95)
    return Tuning(
        profile.name,
        len(seeds),
        max_fail_rate,
        high_ms,
        summary,
        content_player(high_ms),
        rate,
        added_ms,
        slowest_ms,
    )


def search(
    low_ms: int, suspects: list[int], allowed: int, failing: Callable[[int, list[int]], list[int]]
) -> int:
    """Return the smallest prebuffer above `low_ms` with which few enough suspects fail; else the largest.

    A suspect is cleared once it holds with a prebuffer that was too short for others. `failing` replays
    seeds, and is asked about as few as will decide each try.
    """
    too_short_ms: list[int] = []
    failed: defaultdict[int, set[int]] = defaultdict(set)  # by seed: the prebuffers that it failed with
    held: defaultdict[int, set[int]] = defaultdict(set)

    def is_too_short(next_ms: int) -> bool:
        left = [seed for seed in sorted(suspects) if held[seed].isdisjoint(too_short_ms)]
        left.sort(key=lambda seed: -len(failed[seed]))
        found, size = 0, allowed + 1
        while left and found <= allowed:
            batch, left, size = left[:size], left[size:], 2 * size
            # The longest that was too short goes first: a seed that holds with it is cleared for good.
            for ms in (*too_short_ms[-1:], next_ms, *too_short_ms[:-1]):
                untried = [seed for seed in batch if ms not in failed[seed]]
                newly = set(failing(ms, untried)) if untried else set()
                for seed in untried:
                    (failed if seed in newly else held)[seed].add(ms)
                batch = [seed for seed in batch if ms in failed[seed]]
            found += len(batch)
        return found > allowed

    high_ms = None
    while (high_ms or MAX_PREBUFFER_MS) - low_ms > STEP_MS and len(suspects) > allowed:
        if is_too_short(next_ms := next_prebuffer_ms(low_ms, high_ms)):
            too_short_ms.append(low_ms := next_ms)
        elif (high_ms := next_ms) == 0:
            return 0
    return min(MAX_PREBUFFER_MS, low_ms + STEP_MS)


def _too_slow(judgement: Judgement, profile: Profile) -> tuple[Obstacle, str] | None:
    """A buffer hides either only up to some length of reply, so neither has a size that holds."""
    need_bps = audio_bps(judgement.call)
    if (rate_bps := profile.rate_bps("down")) is not None and rate_bps < need_bps:
        rates = f"it carries {rate_bps / 1000:.0f} kbit/s, and this audio format needs {need_bps / 1000:.0f}"
        return "link_too_slow", f"the link is too slow: {rates}"
    clean = load_profile("clean")
    call = judgement.direct.replay(judgement.direct.settings_with(profile=clean), clean)
    for reply in call.replies:
        if pace := starved_pace(call.played, reply):
            return "agent_too_slow", f"the agent is too slow: it makes audio at {pace:.2f} of real time"
    return None
