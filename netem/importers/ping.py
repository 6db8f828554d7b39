"""Reads the output of ping on Linux, macOS and Windows, and of psping.

Lines are known by their shape and not by their words, so any language will do.
"""

import re
from collections import Counter
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from netem.errors import ProfileError
from netem.importers.recording import Recording
from netem.importers.samples import Sample, trace_and_loss, unwrap

_NUMBER = r"(\d{1,6}(?:[.,]\d{1,9})?)"
_TIME = re.compile(rf"([=<]) ?{_NUMBER}\s?(?:ms(?:ec)?\b|\u043c\u0441|\u6beb\u79d2)")
# Windows puts the time just before the TTL, which finds it even where its unit is in an unknown code page.
_TIME_BEFORE_TTL = re.compile(rf"([=<]){_NUMBER} ?[^\d\s=]{{1,6}} TTL=")
# psping gives a bare time after the address.
_BARE_TIME = re.compile(rf"(?:Reply from|Connecting to) .*: {_NUMBER}ms$")
_PSPING_HEADING = re.compile(r"iterations \(warmup (\d{1,6})\) ping test:")
# psping starts a probe's line before it knows the outcome. An error then takes a line of its own.
_PSPING_UNFINISHED = re.compile(r"(?:Reply from|Connecting to) .*:$")
# A sentence ends in a full stop, or in what another script's full stop has become in a wrong code page.
_SENTENCE_END = re.compile(r"(?:\.|[^\0-\x7f].?)$")
_SEQUENCE = re.compile(r"(?:seq|icmp_req)[= ](\d{1,9})\b")
_UNIX_STAMP = re.compile(r"\[(\d{9,11}[.,]\d{3,9})\]")
_CLOCK_STAMP = re.compile(r"\b(\d\d):(\d\d):(\d\d[.,]\d{3,9})\b")
_SUMMARY = re.compile(r"(\d{1,9}) [^,=]+, \d+ [^,]+,.*%(?:.*, \S+ (\d{1,12}) ?ms)?")
_INTERVAL_OPTION = re.compile(rf"\b(?:ps)?ping(?:6|64)?\b.* -[a-zA-Z]*i ?{_NUMBER}?(\.\d{{1,6}})?")
_LONGEST_LINE = 400
_DEFAULT_INTERVAL_MS = 1000.0
_COLONS = (":", "\uff1a")
_SEVERAL = "it holds the output of several pings. Save each in a file of its own."


class _Reply(NamedTuple):
    number: int  # of the probe, from 0
    round_trip_ms: float
    arrived_ms: float | None


class _Log(NamedTuple):
    replies: list[_Reply]
    sent: int
    interval_ms: float | None = None


def _float(text: str) -> float:
    return float(text.replace(",", "."))


def _lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip() and len(line) < _LONGEST_LINE]


def _round_trip_ms(line: str) -> float | None:
    if bare := _BARE_TIME.search(line):
        return _float(bare[1])
    match = _TIME.search(line) or _TIME_BEFORE_TTL.search(line)
    # A reply names its sender, and then a colon. The summary's "Minimum = 56ms" does not.
    if not match or not re.search("[:\uff1a]", line[: match.start()]) or len(_TIME.findall(line)) > 1:
        return None
    return _float(match[2]) / (2 if match[1] == "<" else 1)


def _stamp_ms(line: str) -> float | None:
    if match := _UNIX_STAMP.match(line):
        return _float(match[1]) * 1000
    if match := _CLOCK_STAMP.search(line[:40]):
        return (int(match[1]) * 3600 + int(match[2]) * 60 + _float(match[3])) * 1000
    return None


def is_ping(text: str) -> bool:
    """Return whether the text holds a heading or a reply of ping or psping."""
    return any(
        line.startswith(("PING", "Pinging ", "TCP connect to "))
        or "icmp_seq" in line
        or _round_trip_ms(line) is not None
        for line in _lines(text[:200_000])
    )


def _interval_option_ms(lines: list[str]) -> float | None:
    """Return the `-i` of a command line that was saved with the output."""
    for line in lines:
        if (option := _INTERVAL_OPTION.search(line)) and (option[1] or option[2]):
            return _float(option[1] or option[2]) * 1000
    return None


def _numbered_log(lines: list[str]) -> _Log:
    """Linux and macOS: a probe is lost if no reply bears its number, whatever else was printed about it."""
    if sum(bool(re.match(r"PING6?[ (]", line)) for line in lines) > 1:
        raise ProfileError(_SEVERAL)
    # A number at the very end of the file may have lost digits, but a reply's time follows its number.
    mentions = [
        (int(match[1]), line)
        for line in lines
        if (match := _SEQUENCE.search(line)) and (line is not lines[-1] or _round_trip_ms(line) is not None)
    ]
    numbers = list(unwrap((number for number, _ in mentions), 16))
    # Linux counts from 1 and macOS from 0. A file that begins later than that was cut out of a longer one.
    first = min(numbers)
    whole = any(line.startswith("PING") for line in lines)
    origin = min(first, 1) if whole else first
    replies: dict[int, _Reply] = {}
    for number, (_, line) in zip(numbers, mentions, strict=True):
        if (round_trip_ms := _round_trip_ms(line)) is not None:
            replies.setdefault(number, _Reply(number - origin, round_trip_ms, _stamp_ms(line)))
    sent, interval_ms = max(numbers) - origin + 1, _interval_option_ms(lines)
    for line in lines:
        if (summary := _SUMMARY.match(line)) and int(summary[1]) > 1:
            if summary[2]:
                interval_ms = int(summary[2]) / (int(summary[1]) - 1)
            if whole:
                sent = max(sent, int(summary[1]))
    return _Log(sorted(replies.values()), sent, interval_ms)


def _is_statistics(line: str) -> bool:
    """Return whether a line is like "Sent = 4, Received = 4" or "Minimum = 40ms, Maximum = 44ms"."""
    return line.count(" = ") > 1 and _round_trip_ms(line) is None


def _windows_probes(lines: list[str]) -> list[float | None]:
    """Return each probe's round trip, or None for a lost one.

    Windows numbers nothing, so after the heading each sentence that is not a reply is a lost probe.
    Ctrl+Break prints the statistics and carries on, so they do not always mark the end.
    """
    probes: list[float | None] = []
    begun = begun_again = after_statistics = False
    doubtful: list[str] = []  # sentences after statistics: lost probes, or somebody's notes
    for line, following in pairwise([*lines, ""]):
        round_trip_ms = _round_trip_ms(line)
        if round_trip_ms is not None or _is_statistics(line):
            if begun_again:
                raise ProfileError(_SEVERAL)
            probes += [None] * len(doubtful) + ([] if round_trip_ms is None else [round_trip_ms])
            begun, after_statistics, doubtful = True, round_trip_ms is None, []
        elif line.endswith(_COLONS):
            if _is_statistics(following):
                continue
            if any(probe is not None for probe in probes):
                begun_again = True
            else:
                probes, begun, after_statistics, doubtful = [], True, False, []
        elif begun and not begun_again and _SENTENCE_END.search(line) and not re.search("[=%]", line):
            if after_statistics:
                doubtful.append(line)
            # A reply that was cut off inside its address ends in a full stop too.
            elif following or not re.search(r"\d\.$", line):
                probes.append(None)
    # Lost probes repeat one sentence, and notes do not.
    repeats = max(Counter(doubtful).values(), default=0)
    return probes + [None] * (repeats if repeats > 1 else 0)


def _log_of(probes: list[float | None], interval_ms: float | None) -> _Log:
    replies = [_Reply(number, ms, None) for number, ms in enumerate(probes) if ms is not None]
    return _Log(replies, len(probes), interval_ms)


def _windows_log(lines: list[str]) -> _Log:
    return _log_of(_windows_probes(lines), _DEFAULT_INTERVAL_MS)


def _psping_log(lines: list[str]) -> _Log:
    """Read psping as Windows' ping, and leave out the warm-up probes as its own statistics do."""
    probes = _windows_probes([line for line in lines if not _PSPING_UNFINISHED.search(line)])
    warmup = next((int(heading[1]) for line in lines if (heading := _PSPING_HEADING.search(line))), 0)
    if any(probe is not None for probe in probes[warmup:]):
        del probes[:warmup]
    option_ms = _interval_option_ms(lines)
    return _log_of(probes, _DEFAULT_INTERVAL_MS if option_ms is None else option_ms)


def _stamped_interval_ms(replies: list[_Reply]) -> float | None:
    """The interval by the stamps. The median is proof against midnight and against a clock that was set."""
    steps_ms = [
        (b.arrived_ms - b.round_trip_ms - a.arrived_ms + a.round_trip_ms) / (b.number - a.number)
        for a, b in pairwise(replies)
        if a.arrived_ms is not None and b.arrived_ms is not None
    ]
    return median(steps_ms) if steps_ms and median(steps_ms) > 0 else None


def read_ping(text: str, interval_ms: float | None) -> Recording:
    """Read delay and loss from a ping log. `interval_ms` is used if the replies bear no time stamps."""
    lines = _lines(text)
    answered = [line for line in lines if _round_trip_ms(line) is not None]
    if not answered and re.search(r"\d ?ms", text) and not re.search(r"\b100(?:[.,]0+)? ?%", text):
        raise ProfileError(
            "it gives times, but no line for each reply that can be read. "
            "Save the whole output of ping or psping, without -q or -f."
        )
    if not answered:
        raise ProfileError(
            "this ping got no reply, so it shows nothing of the network. Ping a host that answers."
        )
    if any(map(_SEQUENCE.search, answered)):
        replies, sent, stated_ms = _numbered_log(lines)
    elif any(map(_BARE_TIME.search, answered)):
        replies, sent, stated_ms = _psping_log(lines)
    else:
        replies, sent, stated_ms = _windows_log(lines)
    known_ms = _stamped_interval_ms(replies) or interval_ms or stated_ms
    step_ms = known_ms or _DEFAULT_INTERVAL_MS
    times_ms = [reply.round_trip_ms for reply in replies]
    least_ms, mean_ms = min(times_ms), fmean(times_ms)
    # The trace loops, so the probes lost before the first reply follow the last one.
    following = [reply.number for reply in replies[1:]] + [sent + replies[0].number]
    samples = [
        Sample(step_ms, reply.round_trip_ms - least_ms, lost, lost * step_ms)
        for reply, number in zip(replies, following, strict=True)
        for lost in [number - reply.number - 1]
    ]
    trace, loss = trace_and_loss(samples, bursts=step_ms <= 50)
    recording = Recording(
        "ping",
        source=f"{sent} pings {step_ms:.0f} ms apart, of which {len(replies)} were answered. The round trip "
        f"took {least_ms:.1f} ms at least, {mean_ms:.1f} on average and {max(times_ms):.1f} at most.",
        chosen="Ping cannot tell the directions apart. Each gets half of the shortest round trip, "
        "and the downlink gets all further delay and all loss.",
        figures={
            "duration_ms": sum(trace["spans_ms"]),
            "sent": sent,
            "received": len(replies),
            "interval_ms": round(step_ms, 1),
            "min_rtt_ms": least_ms,
            "mean_rtt_ms": round(mean_ms, 1),
            "max_rtt_ms": max(times_ms),
        },
        trace=trace,
        both=f"delay {least_ms / 2:g}ms",
        down=loss,
    )
    if not known_ms:
        recording.warnings.append(
            "The file does not give its interval, so 1 s is assumed. --interval sets it."
        )
    recording.warn_if_short_or_coarse(
        step_ms, "Use `ping -D -i 0.02` on Linux, or `ping --apple-time -i 0.1` on macOS."
    )
    return recording
