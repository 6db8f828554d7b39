"""No spelling of a secret is saved, and the words around it are kept."""

import base64
import html
import json
from itertools import pairwise
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gate.config.overrides import Overrides
from gate.config.plan import make_plans
from gate.events import Text
from gate.model.records import Received, Tick
from gate.model.redaction import Secrets
from gate.report.files import write_outputs
from gate.store.split_secrets import WAIT_MS, SplitSecrets
from tests.gate.store.test_saved_runs import CALL, Meddler
from tests.harness import virtual_call

KEY = "made/up+key=0001"
ESCAPES = {
    "url": quote,
    "form": quote_plus,
    "every byte": lambda text: "".join(f"%{byte:02x}" for byte in text.encode()),
    "json": lambda text: json.dumps(text)[1:-1],
    "php": lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    ".net": lambda text: json.dumps(text)[1:-1].replace("+", "\\u002B").replace("=", "\\u003d"),
    "html": html.escape,
}
keys = st.text('abcXYZ0189/+="\\<&é😀_-', min_size=8, max_size=24)


def secrets_of(value):
    (secrets := Secrets()).add(value)
    return secrets


@given(keys, st.lists(st.sampled_from(sorted(ESCAPES)), max_size=3))
@example("two words/here", ["form"])
@example("a%2Fb/cdefgh", ["php"])
def test_a_secret_is_found_under_any_escapes(key, names):
    spelled = key
    for name in names:
        spelled = ESCAPES[name](spelled)
    assert secrets_of(key).blank(f"\\u00e9 100% of {spelled} %41") == "\\u00e9 100% of *** %41"


def test_a_login_and_its_password_are_secret_in_either_form():
    login = "demo:made-up-pass"
    (secrets := secrets_of(KEY)).add_headers(
        {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}
    )
    assert secrets.blank(f"bad {login}, made-up-pass for demo") == "bad ***, *** for demo"
    assert secrets.blank(base64.b64encode(KEY.encode()).decode()) == "***=="


def test_an_issued_credential_is_blanked_inside_nested_json():
    blanked = Secrets().blank_message(
        json.dumps({"body": json.dumps({"token": "a/b", "n": "x"}).replace("/", "\\/")})
    )
    assert json.loads(json.loads(blanked)["body"]) == {"token": "***", "n": "x"}


@pytest.mark.parametrize(("name", "shown"), [("", "booking"), ("name: booking", "***")])
def test_a_query_value_is_blanked_in_a_scenarios_name_but_not_in_its_files(tmp_path, name, shown):
    path = tmp_path / "booking.yaml"
    path.write_text(f"agent:\n  url: ws://127.0.0.1:1/?flow=booking\ngreeting: required\n{name}")
    (plan,) = make_plans(path, Overrides())
    assert (plan.settings.scenario, plan.settings.agent) == (shown, "ws://127.0.0.1:1/?flow=***")
    assert str(path) in plan.command


def delta(at_ms, text, kind="words"):
    return Received(at_ms, at_ms, 1, [Text(text, kind)], json.dumps({"type": kind, "delta": text}))


def saved(secrets, records):
    blanker = SplitSecrets(secrets)
    return [*(safe for record in records for safe in blanker.add(record)), *blanker.rest()]


@given(keys, st.sampled_from([str, quote]), st.sets(st.integers(1, 60)))
@example("00<<<<😀😀", quote, {38})
def test_a_secret_in_pieces_is_blanked_wherever_it_is_cut(key, spell, cuts):
    text = f"It is {spell(key)}, or {key[:5]}."
    pieces = [text[a:b] for a, b in pairwise([0, *sorted(cuts), len(text) + 60]) if text[a:b]]
    secrets = secrets_of(key)
    records = [
        delta(n, secrets.blank(one), kind) for n, one in enumerate(pieces) for kind in ("words", "tool")
    ]
    safe = saved(secrets, records)
    assert [record.at_ms for record in safe] == [record.at_ms for record in records]
    for stream in (safe[::2], safe[1::2]):
        assert "".join(record.events[0].text for record in stream) == f"It is ***, or {key[:5]}."
        assert "".join(json.loads(record.raw)["delta"] for record in stream) == f"It is ***, or {key[:5]}."


def test_records_wait_for_a_short_time_only_and_the_rest_of_a_slow_secret_is_still_blanked():
    blanker = SplitSecrets(secrets_of(KEY))
    assert list(blanker.add(words := delta(0, "Hello."))) == [words]
    assert list(blanker.add(begun := delta(1, " I made"))) == []
    assert list(blanker.add(tick := Tick(1 + WAIT_MS))) == [begun, tick]
    assert list(blanker.add(delta(9000, KEY[4:] + "."))) == [delta(9000, "***.")]


@pytest.mark.parametrize("size", [1, 6])
def test_no_file_of_a_run_holds_a_secret_that_the_agent_streamed(tmp_path, monkeypatch, size):
    monkeypatch.setenv("AGENT_KEY", KEY)
    pieces = ["The key is ", *(KEY[at : at + size] for at in range(0, len(KEY), size)), " today."]
    kind = "response.output_audio_transcript.delta"
    meddler = Meddler([json.dumps({"type": kind, "delta": piece, "response_id": "r"}) for piece in pieces])
    agent = {"url": "ws://127.0.0.1:1/realtime", "headers": {"X-Key": "${AGENT_KEY}"}}
    judgement = virtual_call(tmp_path, CALL | {"agent": agent}, meddler)
    write_outputs(judgement)
    texts = [e.text for record in judgement.run.received for e in record.events if isinstance(e, Text)]
    assert "The key is ${AGENT_KEY} today." in "".join(texts)
    assert not any(b"made/u" in path.read_bytes() for path in judgement.run.dir.iterdir())
