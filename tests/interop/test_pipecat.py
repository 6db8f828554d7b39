"""A real Pipecat bot, over its three transports. It sends at real time, with little to spare."""

import pytest
import soundfile

from pipeline.sounds import Loop
from tests.harness import kinds
from tests.interop.calls import INTERRUPTION, QUESTION, assert_clean, call
from tests.interop.servers import served

pytestmark = pytest.mark.interop


@pytest.fixture(scope="module")
def bot(tmp_path_factory):
    with served("pipecat", tmp_path_factory.mktemp("bot")) as address:
        yield address


def sound(folder, name, level_dbfs, rate):
    """A file for the bot's mixer, which takes only its own sample rate."""
    path = folder / f"{name}.wav"
    soundfile.write(path, Loop(name, level_dbfs).take(12 * rate, rate) / 32768, rate, "PCM_16")
    return path


def test_twilio_passes_from_its_webhook_through_a_tool_turn_and_key_presses(bot, tmp_path):
    # The webhook's parameter asks for the tool, whose silence outlasts the usual quiet window.
    result = call(tmp_path, f"http://{bot}/voice", "twilio", [QUESTION, {"dtmf": "4#"}], verdict="pass")
    assert_clean(result, 2)
    asked, pressed = result["turns"]
    assert pressed["at_ms"] - asked["at_ms"] > 10_000
    assert {"text", "done", "tools"} <= set(result["unobservable"])


def test_twilio_fails_when_speech_comes_slower_than_real_time(bot, tmp_path):
    result = call(tmp_path, f"ws://{bot}/twilio?tts_speed=0.8", "twilio", [], verdict="fail")
    assert {finding["blame"] for finding in result["findings"] if finding["kind"] == "underrun"} == {"agent"}


@pytest.mark.parametrize(
    ("fault", "kind"),
    [("tts_speed=0.8", "dropout"), ("tts_rate=12000", "wrong_speed")],
)
def test_a_faulty_voice_fails_though_the_mixer_keeps_the_stream_going(bot, tmp_path, fault, kind):
    url = f"ws://{bot}/twilio?greeting=1&{fault}&ambience={sound(tmp_path, 'room', -65, 8000)}"
    assert kind in kinds(call(tmp_path, url, "twilio", [], verdict="fail"), "fail")


def test_twilio_stops_when_interrupted_over_office_sound_and_its_idle_prompts_do_no_harm(bot, tmp_path):
    url = f"ws://{bot}/twilio?greeting=1&idle=2.5&ambience={sound(tmp_path, 'office', -45, 8000)}"
    result = call(tmp_path, url, "twilio", [INTERRUPTION], verdict="pass")
    assert_clean(result, 1)
    assert 100 < result["turns"][0]["stop_ms"] < 1000


def test_rtvi_passes_an_interruption_and_waits_through_typing_for_a_slow_tool(bot, tmp_path):
    sounds = (
        f"ambience={sound(tmp_path, 'room', -45, 24000)}&tool_sound={sound(tmp_path, 'typing', -32, 24000)}"
    )
    result = call(
        tmp_path, f"ws://{bot}/rtvi?greeting=1&tool=5&{sounds}", "pipecat", [INTERRUPTION], verdict="pass"
    )
    assert_clean(result, 1)
    assert result["unobservable"] == []
    (turn,) = result["turns"]
    assert 100 < turn["stop_ms"] < 1000
    assert turn["answer_ms"] > 5000 > turn["voice_to_voice_ms"]


def test_rtvi_does_not_take_a_filler_that_trails_its_tool_for_the_answer(bot, tmp_path):
    result = call(tmp_path, f"ws://{bot}/rtvi?tool=0&think=5", "pipecat", [{"dtmf": "#"}], verdict="pass")
    assert_clean(result, 1)
    assert result["turns"][0]["reply"].endswith("worn cable to me.")


def test_webrtc_passes(bot, tmp_path):
    result = call(tmp_path, f"http://{bot}/api/offer?tool=4", "pipecat", [QUESTION], verdict="pass")
    assert_clean(result, 1)
    assert (result["player"], result["unobservable"]) == ("jitter", [])
    assert result["turns"][0]["answer_ms"] > 4000 > result["turns"][0]["voice_to_voice_ms"]


def test_webrtc_fails_when_starved_speech_leaves_silence_in_the_stream(bot, tmp_path):
    result = call(tmp_path, f"http://{bot}/api/offer?tts_speed=0.8", "pipecat", [], verdict="fail")
    assert "dropout" in kinds(result, "fail")
