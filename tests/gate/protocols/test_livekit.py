"""What a room's messages mean, and the verdicts that they lead to, on the virtual clock."""

import json

import jwt
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from livekit.protocol import models, rtc

from gate import events as ev
from gate.protocols import Config, ToolRequest
from gate.protocols.livekit import LiveKit
from gate.protocols.livekit_room import Roster, pack, unpack
from gate.protocols.livekit_token import Credentials
from tests.gate.protocols.livekit_agent import (
    RATE,
    VOICE,
    Script,
    agent_info,
    packets_of,
    sentence,
    session_event,
    silence,
    stream,
    transcript,
)
from tests.harness import EXAMPLE_LINES, kinds

QUESTION = {"audio": str(EXAMPLE_LINES / "follow-up.flac")}
PHRASE = "a-signing-phrase-of-the-usual-length"


def events(*messages, protocol=None, only=object):
    protocol = protocol or LiveKit(Config(options={"token": "a-token"}))
    found = [event for at, message in enumerate(messages) for event in protocol.receive(1000.0 * at, message)]
    return [
        event for event in found if isinstance(event, only) and not isinstance(event, ev.Observed | ev.Busy)
    ]


def state_event(old, new):
    return session_event(
        agent_state_changed={"old_state": f"AS_{old.upper()}", "new_state": f"AS_{new.upper()}"}
    )


def tool_event(**update):
    return session_event(tool_execution_updated=update)


def test_each_token_names_a_new_room_and_dispatches_the_agent_with_its_metadata(monkeypatch):
    monkeypatch.setenv("LIVEKIT_API_KEY", "APIkey")
    monkeypatch.setenv("LIVEKIT_API_SECRET", f"{PHRASE}\n")
    config = Config({"customer": "Ada"}, options={"agent_name": "martha", "attributes": {"tier": 2}})
    credentials = Credentials(config)
    tokens = credentials.token(), credentials.token()
    first, second = (jwt.decode(token, PHRASE, ["HS256"], issuer="APIkey") for token in tokens)
    assert first["video"]["room"] != second["video"]["room"]
    assert first["roomConfig"] == {"agents": [{"agentName": "martha", "metadata": '{"customer":"Ada"}'}]}
    assert first["attributes"] == {"tier": "2"}
    assert config.secrets.blank(f"{tokens[0]} {PHRASE}") == "*** ***"


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({}, "Set LIVEKIT_API_KEY and LIVEKIT_API_SECRET"),
        ({"api_key": "APIkey"}, "options.api_secret"),
        ({"token": "a-token", "agent_name": "martha"}, "`options.agent_name` has no effect"),
        ({"token": "a-token", "join_timeout": 5}, "join_timeout.*write a number and its unit"),
        ({"token": "a-token", "attributes": "en"}, "must be a mapping"),
    ],
)
def test_options_that_cannot_work_are_refused_with_the_remedy(options, remedy, monkeypatch):
    monkeypatch.delenv("LIVEKIT_API_KEY", raising=False)
    monkeypatch.delenv("LIVEKIT_API_SECRET", raising=False)
    with pytest.raises(ValueError, match=remedy):
        LiveKit(Config(options=options))


def test_the_call_is_ready_once_the_agent_has_a_voice_and_has_started():
    early = [agent_info(tracks=[]), agent_info("initializing")]
    assert events(*early) == []
    assert events(*early, agent_info("listening"), agent_info("listening")) == [ev.Ready()]


def test_the_voice_is_never_the_background_and_may_be_an_avatars():
    roster, ambience = Roster(), models.TrackInfo(sid="TR_ambience", name="background_audio")
    roster.update(unpack(agent_info("listening", tracks=[ambience])))
    assert roster.voice is None
    music, video = models.TrackInfo(sid="TR_music"), models.TrackInfo(sid="TR_face", type=models.VIDEO)
    speech = models.TrackInfo(sid="TR_speech", source=models.MICROPHONE)
    roster.update(unpack(agent_info(sid="PA_avatar", identity="avatar", tracks=[video, music, speech])))
    assert (roster.voice, roster.agent.identity, roster.audio) == (speech, "agent", [ambience, music, speech])


def test_an_update_that_was_overtaken_changes_nothing():
    older, newer = agent_info("speaking"), agent_info("listening")
    assert events(newer, older) == [ev.Ready()]


def test_words_that_come_before_their_state_wait_for_their_own_reply():
    first, second = stream("lk.transcription", b"One."), stream("lk.transcription", b"Caf\xc3", b"\xa9.")
    states = [agent_info(state) for state in ("speaking", "thinking", "speaking")]
    found = events(states[0], *first, states[1], *second[:2], states[2], *second[2:], only=ev.Text)
    assert [(text.reply, text.text) for text in found] == [
        ("reply-1", "One."),
        ("reply-2", "Caf"),
        ("reply-2", "é."),
    ]


def test_the_final_transcripts_of_one_turn_share_an_id_and_interim_ones_are_no_turn():
    found = events(
        agent_info("listening"),
        *transcript("I would", final=False),
        *transcript("I would like"),
        *transcript("a repair."),
        agent_info("thinking"),
        *transcript("Today."),
        only=ev.CallerTurn,
    )
    assert [turn.text for turn in found] == ["I would like", "a repair.", "Today."]
    assert found[0].id == found[1].id != found[2].id


def test_the_session_stream_takes_over_from_the_attribute_without_a_false_reply():
    found = events(
        agent_info("speaking"),
        *state_event("initializing", "listening"),
        *state_event("listening", "speaking"),
        *state_event("speaking", "thinking"),
        *state_event("thinking", "speaking"),
        agent_info("thinking"),
    )
    assert found == [ev.ReplyStart("reply-1"), ev.Ready(), ev.AudioDone("reply-1"), ev.ReplyStart("reply-2")]


@pytest.mark.parametrize(("filed", "end"), [(None, ev.Clear), (True, ev.Clear), (False, ev.AudioDone)])
def test_a_reply_that_stops_under_the_callers_voice_was_cut_unless_it_was_filed_whole(filed, end):
    item = {"item": {"message": {"role": "ASSISTANT", "interrupted": filed}}}
    found = events(
        *state_event("listening", "speaking"),
        *session_event(user_state_changed={"new_state": "US_SPEAKING"}),
        *([] if filed is None else session_event(conversation_item_added=item)),
        *state_event("speaking", "listening"),
    )
    assert found[-1] == end("reply-1")


def test_a_tool_counts_once_however_the_agent_reports_it():
    call, older = {"call_id": "a", "name": "book"}, {"call_id": "b", "name": "cancel"}
    found = events(
        *tool_event(started={"function_call": call}),
        *tool_event(ended={"call_id": "a"}),
        *session_event(function_tools_executed={"function_calls": [call, older]}),
    )
    assert found == [ev.ToolStart("a", "book"), ev.ToolEnd("a"), ev.ToolStart("b", "cancel"), ev.ToolEnd("b")]


def test_a_remote_procedure_call_is_acknowledged_and_answered_as_a_tool():
    protocol = LiveKit(Config(options={"token": "a-token"}))
    asked = pack(models.DataPacket(rpc_request={"id": "7", "method": "get_location"}))
    (request,) = events(agent_info("thinking"), asked, protocol=protocol, only=ToolRequest)
    protocol.answer_tool(0.0, request, "Lisbon", silent=False)
    ack, response = map(unpack, protocol.outbox)
    assert (ack.rpc_ack.request_id, response.rpc_response.payload) == ("7", "Lisbon")
    assert response.destination_identities == ["agent"]


@pytest.mark.parametrize(
    ("message", "kind", "orderly"),
    [
        (lambda: agent_info(state=None, disconnect_reason="CLIENT_INITIATED"), ev.Closed, True),
        (lambda: agent_info(state=None, disconnect_reason="SIGNAL_CLOSE"), ev.Closed, False),
        (lambda: pack(rtc.LeaveRequest(reason="ROOM_DELETED")), ev.Closed, True),
        (lambda: pack(rtc.LeaveRequest(reason="SERVER_SHUTDOWN")), ev.Blocked, None),
        (lambda: pack(rtc.LeaveRequest(can_reconnect=True)), ev.Blocked, None),
    ],
)
def test_a_hang_up_a_crash_and_a_failing_server_are_told_apart(message, kind, orderly):
    joined, content = agent_info("listening"), unpack(message())
    if isinstance(content, models.ParticipantInfo):
        content.state = content.DISCONNECTED
    last = events(joined, pack(content))[-1]
    assert (type(last), getattr(last, "orderly", None)) == (kind, orderly)


def test_an_encrypted_track_is_never_judged():
    track = models.TrackInfo(sid=VOICE.sid, name=VOICE.name, encryption="GCM")
    assert [type(event) for event in events(agent_info("listening", tracks=[track]))] == [ev.Blocked]


def test_the_timeline_has_payloads_as_text_so_that_they_can_be_blanked_and_no_keys():
    protocol = LiveKit(Config(options={"token": "a-token"}))
    user = pack(models.DataPacket(user={"payload": b'{"session_token": "issued-by-the-agent"}'}))
    assert "issued" in protocol.as_text(user)
    assert "issued" not in protocol.config.secrets.blank_message(protocol.as_text(user))
    started = tool_event(started={"function_call": {"name": "book"}})[1]
    assert '"name":"book"' in protocol.as_text(started)
    protocol.send_dtmf(0.0, "#")
    assert unpack(protocol.outbox[0]).sip_dtmf == models.SipDTMF(code=11, digit="#")
    assert json.loads(protocol.as_text(protocol.outbox[0])) == {"data": {"sip_dtmf": "***"}}


@given(st.sampled_from([b"P", b"D", b"L", b""]), st.binary(max_size=24))
def test_any_bytes_are_read_or_called_malformed_and_can_be_saved(tag, body):
    protocol = LiveKit(Config(options={"token": "a-token"}))
    try:
        list(protocol.receive(0.0, tag + body))
    except ValueError as error:
        assert "not LiveKit's protobuf" in str(error)
    assert protocol.as_text(tag + body)


@pytest.mark.parametrize("events_late_ms", [-250, 0, 700])
@pytest.mark.parametrize("shows_tools", [True, False])
def test_a_tool_turn_passes_whether_the_state_comes_before_the_sound_or_after(
    shows_tools, events_late_ms, tmp_path
):
    script = (
        Script(events_late_ms=events_late_ms)
        .wait(2200)
        .tell(*transcript("And then?"), agent_info("thinking"))
    )
    script.tell(*tool_event(started={"function_call": {"call_id": "a"}}) * shows_tools)
    script.wait(200).say(sentence(6), then="thinking").tell(*tool_event(ended={"call_id": "a"}) * shows_tools)
    result = script.wait(250).say(sentence(5), "An hour.").call(tmp_path, [QUESTION]).result
    assert (result.verdict, result.findings) == ("pass", [])
    assert result.turns[0].reply.endswith("An hour.")


def test_a_reply_whose_sound_overtakes_its_state_is_still_ended_by_it(tmp_path):
    result = Script(events_late_ms=400).wait(900).say(sentence(5)).call(tmp_path).result
    assert (result.verdict, result.findings) == ("pass", [])


def test_the_caller_waits_for_as_long_as_the_agent_is_thinking(tmp_path):
    script = Script().wait(2200).tell(agent_info("thinking")).say(sentence(6), then="thinking")
    result = script.wait(5000).say(sentence(5)).call(tmp_path, [QUESTION]).result
    assert (result.verdict, result.duration_ms > script.now_ms) == ("pass", True)


def test_pauses_between_sentences_pass_and_suppressed_silence_is_no_loss(tmp_path):
    speech = np.concatenate([sentence(3), silence(500), sentence(5), silence(1200), sentence(24)])
    result = Script().wait(900).say(speech).call(tmp_path).result
    assert (result.verdict, result.findings) == ("pass", [])
    assert (result.webrtc["packetsLost"], result.webrtc["concealmentEvents"]) == (0, 0)


@pytest.mark.parametrize("dtx", [True, False])
def test_half_a_second_of_silence_inside_a_word_is_the_agents_fault(dtx, tmp_path):
    before, after = np.split(sentence(5), [round(0.32 * RATE)])
    result = (
        Script().wait(500).say(np.concatenate([before, silence(500), after])).call(tmp_path, dtx=dtx).result
    )
    (finding,) = result.findings
    assert (result.verdict, finding.kind, finding.blame) == ("fail", "dropout", "agent")
    assert finding.duration_ms == pytest.approx(500, abs=60)


def test_a_background_track_is_in_the_recording_and_is_no_answer(tmp_path):
    chatter = packets_of(np.concatenate([silence(2500), sentence(1)]), background=True)
    judgement = Script().call(tmp_path, [QUESTION], extra=chatter, timeout="4s")
    assert (judgement.result.verdict, judgement.result.counters.missing_turns) == ("fail", 1)
    assert kinds(judgement.result) <= {"missing_turn", "unanswered"}
    heard = np.concatenate(list(judgement.source.blocks()))[:, 0]
    rate = judgement.source.rate
    assert np.abs(heard[: 2 * rate]).max() < 30 < 3000 < np.abs(heard[3 * rate :]).max()


@pytest.mark.parametrize(("level", "verdict"), [(6000, "pass"), (0, "fail")])
def test_typing_on_a_background_track_fills_a_long_wait_and_steady_ambience_does_not(
    level, verdict, tmp_path
):
    rng = np.random.default_rng(1)
    beside = rng.normal(0, 60, 13 * RATE)
    for at in range(3 * RATE, 11 * RATE, RATE // 6):
        beside[at : at + 2400] += rng.normal(0, level, 2400) * np.exp(-np.arange(2400) / 600)
    script = Script().wait(2200).tell(agent_info("thinking")).wait(9000).say(sentence(5))
    extra = packets_of(beside.astype(np.int16), background=True)
    result = script.call(tmp_path, [QUESTION], extra=extra, timeout="20s").result
    assert (result.verdict, kinds(result)) == (verdict, set() if level else {"dead_air"})


@pytest.mark.parametrize(("after", "names_the_setting"), [("1s", True), ("3.2s", False)])
def test_a_barge_in_that_fails_inside_the_warm_up_names_the_setting(after, names_the_setting, tmp_path):
    script = Script().wait(300).say(np.concatenate([sentence(1), sentence(2)]))
    line = {"audio": str(EXAMPLE_LINES / "interrupt.flac"), "interrupt": after}
    result = script.call(tmp_path, [line], greeting="required", timeout="3s").result
    (slow,) = [finding for finding in result.findings if finding.kind == "slow_stop"]
    assert ("aec_warmup_duration" in slow.advice) == names_the_setting
