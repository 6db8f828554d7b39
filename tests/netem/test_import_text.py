"""Imports of mahimahi traces and ping output."""

import json
import random
from statistics import fmean

import pytest
from pytest import approx

from netem import ProfileError
from netem.importers.ping import read_ping
from tests.netem.traffic import ADDRESS, delays, fates, imported, lap_stalls, linux_ping

TRACE = "".join(f"{ms}\n" for ms in [*range(4, 5001, 4), *range(5900, 10_001, 4)])
PING = linux_ping([30.5, 40, None, 31, 90, None])
# The heading, a reply, a loss and the summary's heading; and the console's code page.
WINDOWS = [
    (
        "Pinging {a} with 32 bytes of data:",
        "Reply from {a}: bytes=32 time={}ms TTL=51",
        "Request timed out.",
        "Ping statistics for {a}:",
        "cp437",
    ),
    (
        "Pinging ::1 with 32 bytes of data:",
        "Reply from ::1: time={}ms",
        "Reply from ::2: Destination host unreachable.",
        "Ping statistics for ::1:",
        "utf-16",
    ),
    (
        "Ping wird ausgeführt für {a} mit 32 Bytes Daten:",
        "Antwort von {a}: Bytes=32 Zeit={}ms TTL=51",
        "Zeitüberschreitung der Anforderung.",
        "Ping-Statistik für {a}:",
        "cp850",
    ),
    (
        "Envoi d'une requête 'Ping' {a} avec 32 octets de données\xa0:",
        "Réponse de {a}\xa0: octets=32 temps={} ms TTL=51",
        "Délai d'attente de la demande dépassé.",
        "Statistiques Ping pour {a}:",
        "cp850",
    ),
    (
        "Обмен пакетами {a}:",
        "Ответ от {a}: число байт=32 время={}мс TTL=51",
        "Превышен интервал ожидания для запроса.",
        "Статистика Ping для {a}:",
        "cp866",
    ),
    (
        "{a} に ping を送信しています 32 バイトのデータ:",
        "{a} からの応答: バイト数 =32 時間 ={}ms TTL=51",
        "要求がタイムアウトしました。",
        "{a} の ping 統計:",
        "cp932",
    ),
    (
        "正在 Ping {a} 具有 32 字节的数据:",
        "来自 {a} 的回复: 字节=32 时间={}ms TTL=51",
        "请求超时。",
        "{a} 的 Ping 统计信息:",
        "gbk",
    ),
]
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no bom": lambda text: text.encode("utf-16-le"),
    "command line": lambda text: f"me@box:~$ ./record 1\n{text}me@box:~$ ".encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "indented": lambda text: text.replace("\n", " \n  ").encode(),
}


@pytest.mark.parametrize("text", [TRACE, PING], ids=["mahimahi", "ping"])
@pytest.mark.parametrize("how", SAVED)
def test_files_import_alike_however_they_were_saved(tmp_path, text, how):
    assert imported(tmp_path, SAVED[how](text))[0] == imported(tmp_path, text)[0]


def test_mahimahi_keeps_its_rate_and_its_gap(tmp_path):
    result, profile = imported(tmp_path, TRACE)
    rate_bps = TRACE.count("\n") * 1500 * 8 / 10
    assert result.figures == {
        "duration_ms": 10_000, "mean_rate_bps": rate_bps, "longest_gap_ms": 900, "longest_gap_at_ms": 5000,
    }  # fmt: skip
    assert (profile.rate_bps("down"), profile.rate_bps("up")) == (rate_bps, None)
    assert lap_stalls(result, profile) == [899]
    assert max(delays(profile, 1000, 20.0)) == approx(890, abs=11)


@pytest.mark.parametrize(("text", "rate_bps"), [("1\n", 12e6), ("0\n1000\n", 24e3), ("100", 120e3)])
def test_the_shortest_traces_loop(tmp_path, text, rate_bps):
    _, profile = imported(tmp_path, text)
    assert delays(profile, 1, size=int(rate_bps / 8 * 50)) == approx([50_000], rel=0.02)


def test_a_trace_cut_off_in_a_number_loses_that_line_only(tmp_path):
    assert imported(tmp_path, TRACE[:-3])[0].figures["duration_ms"] == 9996


def test_an_uplink_trace_stays_in_step(tmp_path):
    (tmp_path / "up").write_text(TRACE)
    _, profile = imported(tmp_path, TRACE, up=tmp_path / "up")
    assert profile.stalls("up", 3, 30_000) == profile.stalls("down", 3, 30_000) != []


def test_a_long_trace_stays_small(tmp_path):
    chance = random.Random(0)
    times_ms = sorted(chance.randrange(120_000) for _ in range(50_000))
    result, profile = imported(tmp_path, "\n".join(map(str, times_ms)))
    assert len(json.dumps(profile.to_dict())) < 4000
    assert result.warnings == []


def test_ping_gives_its_round_trips_and_its_loss(tmp_path):
    result, profile = imported(tmp_path, PING)
    assert result.figures == {
        "duration_ms": 6000, "sent": 6, "received": 4, "interval_ms": 1000,
        "min_rtt_ms": 30.5, "mean_rtt_ms": 47.9, "max_rtt_ms": 90,
    }  # fmt: skip
    assert "too short" in result.warnings[0] and "too coarse" in result.warnings[1]
    assert ADDRESS not in result.to_yaml()
    results = fates(profile, 6000, 1000.0)
    assert fmean(not result for result in results) == approx(1 / 3, abs=0.02)
    (up_ms,) = delays(profile, 1, direction="up")
    round_trips = {result[0] - n * 1000 + up_ms for n, result in enumerate(results) if result}
    assert (min(round_trips), max(round_trips)) == approx((30.5, 90), abs=0.5)


def test_a_fine_ping_shows_holds_and_outages(tmp_path):
    round_trips = [50] * 4000
    round_trips[1000:1020] = range(450, 50, -20)
    round_trips[3000:3035] = [None] * 35
    # The numbers wrap, and the file was cut out of a longer one.
    text = linux_ping(round_trips, 0.02, stamps=True, first=64_000).split("\n", 1)[1].split("---")[0]
    result, profile = imported(tmp_path, text)
    assert lap_stalls(result, profile) == [400, 700]
    assert result.warnings == [] and "down" not in result.content


@pytest.mark.parametrize("at", [0, 300, 565], ids=["first", "middle", "last"])
@pytest.mark.parametrize(
    "lost", [range(18), range(18, 35), range(10, 25), [*range(8), *range(27, 35)]], ids=str
)
def test_an_outage_that_loses_some_pings_and_queues_the_rest_is_one_stall(tmp_path, at, lost):
    chance = random.Random(0)
    round_trips = [round(chance.uniform(40, 48), 1) for _ in range(600)]
    round_trips[at : at + 35] = [None if n in lost else 740 - 20 * n for n in range(35)]
    result, profile = imported(tmp_path, linux_ping(round_trips, 0.02, stamps=True))
    assert lap_stalls(result, profile) == approx([700], abs=10)
    assert max(delays(profile, 1200, 20.0)) == approx(720, abs=25)
    assert sum(not fate for fate in fates(profile, 600)) == len(lost)


def test_macos_counts_from_zero_and_a_late_reply_is_no_loss(tmp_path):
    text = """$ ping -i .2 host
PING host (192.0.2.1): 56 data bytes
Request timeout for icmp_seq 0
Request timeout for icmp_seq 1
64 bytes from 192.0.2.1: icmp_seq=1 ttl=59 time=350.5 ms
64 bytes from 192.0.2.1: icmp_seq=2 ttl=59 time=20.1 ms
64 bytes from 192.0.2.1: icmp_seq=2 ttl=59 time=999.0 ms (DUP!)
64 bytes from 192.0.2.1: icmp_seq=3 ttl=59 time=2"""
    figures = imported(tmp_path, text)[0].figures
    assert [figures[key] for key in ("sent", "received", "max_rtt_ms", "interval_ms")] == [3, 2, 350.5, 200]
    assert imported(tmp_path, text, interval_ms=50)[0].figures["interval_ms"] == 50


@pytest.mark.parametrize("language", WINDOWS, ids=lambda language: language[-1])
def test_windows_ping_in_any_language(tmp_path, language):
    heading, reply, loss, summary, code_page = (text.replace("{a}", ADDRESS) for text in language)
    probes = [loss, reply.format(56), loss, reply.format(194), reply.format(1).replace("=1", "<1"), loss]
    lines = [
        "C:\\>ping host",
        "",
        heading,
        *probes,
        "",
        summary,
        "    Minimum = 0ms, Maximum = 194ms",
        "C:\\>",
    ]
    for encoding in (code_page, "utf-8"):
        figures = imported(tmp_path, "\r\n".join(lines).encode(encoding))[0].figures
        assert [figures[key] for key in ("sent", "received", "min_rtt_ms", "max_rtt_ms")] == [6, 3, 0.5, 194]


@pytest.mark.parametrize("language", WINDOWS, ids=lambda language: language[-1])
@pytest.mark.parametrize("story", ["..sxxx..s", "xxs.xs", ".sxs", ".xsxxx", ".s.x"])
def test_windows_ping_carries_on_after_the_statistics_of_ctrl_break(tmp_path, language, story):
    heading, reply, loss, summary, code_page = (text.replace("{a}", ADDRESS) for text in language)
    statistics = [
        summary,
        "  Sent = 2, Received = 2, Lost = 0 (0% loss),",
        "Times:",
        "  Min = 9ms, Max = 9ms",
    ]
    steps = {".": [reply.format(9)], "x": [loss], "s": ["", *statistics, "Control-Break"]}
    lines = [heading, *(line for step in story for line in steps[step])]
    lines += ["Taken in the office."] if story.endswith("s") else []
    figures = imported(tmp_path, "\r\n".join(lines).encode(code_page))[0].figures
    assert (figures["received"], figures["sent"]) == (story.count("."), len(story.replace("s", "")))


PSPING = """C:\\>psping -i 0.1 -w 2 host
Pinging 192.0.2.1 with 32 bytes of data:
6 iterations (warmup 2) ping test:
Reply from 192.0.2.1: 98.11ms
Request timed out.
Reply from 192.0.2.1: 40.50ms
Request timed out.
Reply from 192.0.2.1: 43,25ms
Reply from 192.0.2.1: 41.00ms

Ping statistics for 192.0.2.1:
  Sent = 4, Received = 3, Lost = 1 (25% loss),
  Minimum = 40.50ms, Maximum = 43.25ms, Average = 41.58ms
"""
PSPING_TCP = (
    PSPING.replace("Pinging 192.0.2.1 with 32 bytes of data", "TCP connect to 192.0.2.1:443")
    .replace("Reply from 192.0.2.1", "Connecting to 192.0.2.1:443: from 192.0.2.10:50001")
    .replace("Request timed out.", "Connecting to 192.0.2.1:443: from 0.0.0.0:50002:\nThe timeout expired.")
)


@pytest.mark.parametrize("text", [PSPING, PSPING_TCP], ids=["icmp", "tcp"])
def test_psping_agrees_with_its_own_statistics(tmp_path, text):
    assert imported(tmp_path, text)[0].figures == {
        "duration_ms": 400, "sent": 4, "received": 3, "interval_ms": 100,
        "min_rtt_ms": 40.5, "mean_rtt_ms": 41.6, "max_rtt_ms": 43.25,
    }  # fmt: skip


def test_a_ping_cut_off_anywhere_invents_no_loss_and_no_time():
    heading, reply, _, summary, _ = (text.replace("{a}", ADDRESS) for text in WINDOWS[0])
    for text in (linux_ping([25] * 12), "\n".join([heading, *[reply.format(25)] * 12, "", summary])):
        for end in range(len(text) - 240, len(text), 1):
            figures = read_ping(text[:end], None).figures
            assert figures["sent"] == figures["received"], text[:end]
            assert figures["min_rtt_ms"] == figures["max_rtt_ms"] == 25


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (b"\x1f\x8b\x08", "compressed"),
        ("time,rtt\n1.5,20\n", "not a recording"),
        ("5\n9\n7\n12\n", "line 3.*never decrease"),
        ("5\n9\nten\n12\n", "line 3.*whole number"),
        ("0\n0\n", "above 0"),
        ("1700000000000\n1700000000020\n", "from its start"),
        (linux_ping([None] * 4), "no reply"),
        ("PING a (192.0.2.1)\nrtt min/avg/max/mdev = 1.0/2.0/3.0/0.5 ms\n", "without -q"),
        ("TCP connect to a:1:\nConnecting to a:1: from b:2:\nThe timeout expired.\n", "no reply"),
        (PING + PING, "several pings"),
        ("Pinging a:\nReply from a: time=5ms TTL=5\n" * 2, "several pings"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_file_that_cannot_be_imported_says_why(tmp_path, content, message):
    with pytest.raises(ProfileError, match=f"recording: .*{message}"):
        imported(tmp_path, content)
