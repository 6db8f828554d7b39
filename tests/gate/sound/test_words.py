"""`words`: comparing a transcript with the text, and whole calls with Whisper itself."""

import json

import pytest

from gate.jobs.place import conclude
from gate.jobs.progress import Progress
from gate.model.errors import InputError
from gate.sound.whisper import model_folder
from gate.sound.words import Difference, compare
from tests.gate.protocols.agent import ANSWER, INTERRUPTION, LONG, QUESTION, SHORT, Agent, says, words
from tests.gate.protocols.dialects import Realtime, Twilio
from tests.gate.sound.speech import joined, sends, sentence, zeros
from tests.harness import kinds, playgate, virtual_call

TEXT = "Your table is booked for half past nine, and we will send a text to confirm it."


@pytest.mark.parametrize(
    ("heard", "difference"),
    [
        ("your table is booked for half past nine and we will send a text to confirm it", Difference(0, 0)),
        ("Your cable is cooked for 9:30, and we will send a text to confirm it.", Difference(0, 0)),
        ("Your table is booked for half past nine.", Difference(9, 0)),
        (f"until late every Friday evening. {TEXT}", Difference(0, 5)),
        ("Votre table est retenue, et nous vous enverrons un message.", None),
    ],
)
def test_only_words_that_are_missing_or_come_first_count(heard, difference):
    assert compare(TEXT, heard) == difference


def call(folder, agent, lines, model=True):
    target = {"url": "ws://127.0.0.1:9/", "protocol": agent.wire.protocol, **agent.wire.settings}
    scenario = {"agent": target, "greeting": "none", "lines": lines, "words": model}
    return conclude(virtual_call(folder, scenario, agent).run.dir, Progress(quiet=True))


@pytest.mark.models
def test_a_lost_sentence_fails_in_the_call_and_in_its_replay(tmp_path):
    lost = sends(sentence(LONG), f"{words(LONG)} {words(SHORT)}")
    result = call(tmp_path, Agent(Realtime(), [says(ANSWER), lost]), [QUESTION, QUESTION])
    assert ("unspoken_text", 2, "words_missing") in [(f.kind, f.line, f.cause) for f in result.findings]
    assert (result.verdict, {f.line for f in result.findings}, result.unchecked) == ("fail", {2}, [])
    (replayed,) = playgate("replay", result.run_dir, "--profile", "4g", "--json", cwd=tmp_path).results
    assert "unspoken_text" in kinds(replayed, "fail")


@pytest.mark.models
def test_a_whole_old_sentence_before_the_next_reply_is_stale(tmp_path):
    stale = sends(joined(sentence(SHORT), zeros(200), sentence(ANSWER)), words(ANSWER))
    result = call(tmp_path, Agent(Realtime(), [says(LONG), stale]), [QUESTION, INTERRUPTION])
    assert kinds(result, "fail") == {"stale_audio"}


@pytest.mark.models
def test_a_phone_call_gets_a_transcript_from_a_model_in_a_folder(tmp_path):
    (tmp_path / "model").symlink_to(model_folder("openai/whisper-tiny"))
    result = call(tmp_path, Agent(Twilio(), [says(LONG)]), [QUESTION], "model")
    assert compare(words(LONG), json.loads(result.to_json())["turns"][0]["reply"]) == Difference(0, 0)


@pytest.mark.models
def test_a_folder_with_no_model_is_refused_before_the_call(tmp_path):
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="cannot load"):
        call(tmp_path, Agent(Twilio()), [QUESTION], "empty")
