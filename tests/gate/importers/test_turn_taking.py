import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gate.importers.turn_taking import find_lines, find_replies
from gate.model.stretches import Stretch, joined

OPENING = {"caller": [(1, 3)], "agent": [(4, 7)]}


def stretches(pairs):
    return [Stretch(start * 1000, end * 1000) for start, end in sorted(pairs)]


def meant(caller, agent, end, music=(), opening=OPENING, **limits):
    """What each line after an ordinary opening exchange is taken for. Times are in seconds."""
    both = stretches(opening["caller"] + caller), stretches(opening["agent"] + agent)
    lines = find_lines(*both, stretches(music), end * 1000, stop_ms=1000, **limits)
    return [
        "backchannel"
        if line.backchannel
        else "ignored"
        if line.ignored
        else "cuts in"
        if line.cut_into
        else "line"
        for line in lines[len(opening["caller"]) :]
    ]


@pytest.mark.parametrize(
    ("caller", "agent", "end", "expected"),
    [
        pytest.param([(8, 10), (12.5, 14)], [(15, 18)], 19, ["line"], id="a pause to think"),
        pytest.param([(8, 10), (12, 12.4)], [(11, 16)], 17, ["line", "backchannel"], id="mm-hm"),
        pytest.param(
            [(8, 10), (13.2, 13.6)], [(11, 13), (13.9, 18)], 19, ["line", "backchannel"], id="in a pause"
        ),
        pytest.param(
            [(8, 10), (11, 11.5)], [(11.2, 16)], 17, ["line", "backchannel"], id="a crossing please"
        ),
        pytest.param(
            [(8, 10), (12, 15)], [(11, 12.5), (16, 19)], 20, ["line", "cuts in"], id="an interruption"
        ),
        pytest.param([(8, 10), (12, 12.4)], [(11, 12.5), (14, 19)], 20, ["line", "cuts in"], id="stop"),
        pytest.param([(8, 10), (11, 14)], [(11.3, 11.8), (15, 19)], 20, ["line", "cuts in"], id="a crossing"),
        pytest.param(
            [(8, 10), (12, 12.5), (12.9, 13.4)], [(11, 16)], 17, ["line", "backchannel"], id="yeah, okay"
        ),
        pytest.param([(8, 10), (14, 14.4)], [(11, 15)], 15, ["line"], id="okay, and the caller hangs up"),
        pytest.param([(8, 12)], [(8.4, 14)], 15, ["line"], id="talked over"),
        pytest.param([(8, 11)], [], 15, ["line"], id="a goodbye"),
        pytest.param([(8, 10), (11.2, 13)], [(11, 13.5)], 15, ["line", "backchannel"], id="both say goodbye"),
        pytest.param(
            [(6.8, 7.3), (19, 22)], [(23, 25)], 26, ["cuts in", "line"], id="okay, then a long search"
        ),
        pytest.param([(8, 10), (15, 17)], [(18, 20)], 21, ["ignored", "line"], id="no answer"),
        pytest.param([(8, 8.4), (13, 13.5)], [(15, 20)], 21, ["ignored", "line"], id="yes, hello"),
        pytest.param([(8, 11)], [], 20, ["ignored"], id="the caller gives up"),
        pytest.param(
            [(8, 10), (12.5, 13), (15.5, 16), (18.5, 19)],
            [],
            20,
            ["ignored", "line"],
            id="hello, hello, hello",
        ),
    ],
)
def test_what_a_person_meant(caller, agent, end, expected):
    assert meant(caller, agent, end) == expected


def test_a_caller_on_hold_is_not_ignored():
    assert meant([(8, 10), (25, 27)], [(28, 30)], 31, music=[(11, 24)]) == ["line", "line"]


def test_a_wait_that_the_limits_allow_is_not_too_long():
    assert meant([(8, 10), (19, 21)], [(22, 25)], 26, allowed_wait_ms=10_000) == ["line", "line"]


def test_an_agent_that_never_speaks_has_ignored_the_caller():
    assert meant([(1, 3)], [], 3.5, opening={"caller": [], "agent": []}) == ["ignored"]


def test_an_answer_may_begin_a_moment_early():
    (line,) = find_lines(stretches([(1, 3)]), stretches([(2.85, 6)]), [], 7000, stop_ms=1000)
    assert line.voice == (1000, 2850)


def test_only_a_break_that_the_caller_caused_parts_a_reply():
    voice = stretches([(1, 3), (3.8, 6), (7, 9)])
    first, second = find_replies(voice, stretches([(5.5, 5.9)]), 10_000, 1000)
    assert (first.voice, first.whole_start, first.whole_end) == ((1000, 6000), True, False)
    assert (second.voice, second.whole_start, second.whole_end) == ((7000, 9000), False, True)


SPEECH = st.lists(st.tuples(st.integers(0, 400), st.integers(1, 60)), max_size=12).map(
    lambda pairs: joined((Stretch(100 * start, 100 * (start + length)) for start, length in pairs), 1)
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(SPEECH, SPEECH)
def test_lines_are_in_order_and_hold_every_word(words, agent):
    lines = [line.voice for line in find_lines(words, agent, [], 50_000, stop_ms=1000)]
    assert lines == joined(lines, 1)
    assert all(line.length_ms > 0 for line in lines)
    assert all(any(start <= word.start_ms <= end + 250 for start, end in lines) for word in words)
