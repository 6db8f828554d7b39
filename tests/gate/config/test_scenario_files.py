import json
import shutil

import jsonschema
import pytest
import yaml

from gate.config.overrides import Overrides
from gate.config.plan import make_plans
from gate.config.schema import scenario_schema
from gate.model.errors import InputError
from tests.harness import LINES, ROOT, playgate

CLEAN = """\
profile: 4g
timeout: 2500ms
lines:
  - audio: my lines/hello.flac
    say: Café, s'il vous plaît
    quiet: 2s
"""


@pytest.fixture
def read(tmp_path):
    (tmp_path / "my lines").mkdir()
    shutil.copy(LINES / "01.flac", tmp_path / "my lines" / "hello.flac")

    def plan(text, **overrides):
        (tmp_path / "s.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return make_plans(tmp_path / "s.yaml", Overrides(**overrides))[0]

    return plan


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("2500ms", "2,5s").replace("2s\n", "2 S\n"),
        CLEAN.replace("profile: 4g", "PROFILE:\t4g").replace("lines:", "Lines:"),
        CLEAN.replace("my lines/hello.flac", "My Lines\\HELLO.FLAC"),
        CLEAN.replace("    ", "\xa0" * 4),
        "---\n" + CLEAN.replace("    quiet: 2s", "    <<: {quiet: 2s}") + "agent:\n",
    ],
    ids=range(9),
)
def test_a_file_reads_alike_however_it_was_saved(read, saved):
    assert read(saved).settings == read(CLEAN).settings


@pytest.mark.parametrize("text", ["no", "10:30", "007", "1e3", "2026-01-01"])
def test_what_is_said_is_text(read, text):
    assert read(CLEAN.replace("Café, s'il vous plaît", text)).settings.lines[0].text == text


def test_a_session_is_passed_on_as_json_would_read_it(read):
    session = read(
        CLEAN + "agent: {session: {a: no, b: 0.5, c: [true, null, 010, '7', 7], d: '$${X}'}}"
    ).scenario.agent.session
    assert session == {"a": "no", "b": 0.5, "c": [True, None, "010", "7", 7], "d": "${X}"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("- a\n", "must be a mapping"),
        ("lines: []\n", "nothing to test"),
        ("lines:\n\t- say: x\n", "line 2: .*tab"),
        ("lines:\n  - say: a: b\n", "line 2: this is not valid YAML"),
        ('lines:\n  - audio: "C:\\Users\\x.wav"\n', "backslash"),
        (CLEAN + "greting: none\n", "line 7: greting: unknown key. Did you mean 'greeting'"),
        (CLEAN + "profile: 3g\n", "line 7: .*twice"),
        (CLEAN + "greeting: maybe\n", "line 7: greeting: .*optional"),
        (CLEAN + "player: jitter\n", "plays RTP only"),
        (CLEAN + "completion: [done, herd]\n", "Did you mean 'heard'"),
        (CLEAN + "limits: {underuns: 1}\n", "Did you mean 'underrun'"),
        (CLEAN + "limits: {stop: 1}\n", "limits.stop: .*unit"),
        (CLEAN + "agent: {url: example.com}\n", "agent.url: .*ws://"),
        (CLEAN + "agent: {url: 'ws://127.0.0.1:99999'}\n", "agent.url"),
        (CLEAN + "agent: {protocol: twillio}\n", "Did you mean 'twilio'"),
        (CLEAN + "agent: {protocol: gemini}\n", "does not speak"),
        (CLEAN + "agent: {rate: 16}\n", "in Hz"),
        (CLEAN + "agent: {headers: {A: '${PLAYGATE_UNSET}'}}\n", "PLAYGATE_UNSET is not set"),
        (CLEAN + "agent: {ca_file: s.yaml}\n", "no certificate"),
        (CLEAN + "  - audio: gone.wav\n", r"line 7: lines\[2\].audio: .*gone.wav"),
        (CLEAN + "  - audio: s.yaml\n", r"lines\[2\].audio"),
        (CLEAN + "  - quiet: 1s\n", "needs `audio:`"),
        (CLEAN + "  - dtmf: '12'\n", "no key presses"),
        (CLEAN.replace("2s\n", "2\n"), r"line 6: lines\[1\].quiet: .*unit"),
        (CLEAN.replace("4g", "4gg"), "line 1: profile: .*4g"),
        ("a: " + "[" * 100_000, "nested"),
        ("#" * 2_000_000, "over 1 MiB"),
        ("agent: &a {session: *a}\n", "aliases"),
        (
            "agent:\n session:\n  a0: &a0 [x]\n"
            + "".join(f"  a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20)),
            "aliases",
        ),
        (b"\x00\x01\x02\xff" * 10, "not a text file"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_bad_input_names_the_file_the_place_and_the_remedy(read, text, message):
    with pytest.raises(InputError, match=rf"s\.yaml.*{message}"):
        read(text)


def test_an_option_overrides_the_scenario_and_takes_the_blame_for_itself(read):
    plan = read(CLEAN, profiles=("3g",), seed=4, agent="ws://127.0.0.1:1/twilio")
    assert (plan.settings.profile, plan.settings.seed, plan.settings.player) == ("3g", 4, "fixed:60ms")
    assert plan.command.endswith("s.yaml --agent ws://127.0.0.1:1/twilio --profile 3g --seed 4")
    with pytest.raises(InputError, match=r"^--player: "):
        read(CLEAN, player="fixed")


def test_bad_input_anywhere_stops_the_command_before_any_call(tmp_path):
    assert playgate("init", tmp_path).returncode == 0
    good = tmp_path / "scenario.yaml"
    (tmp_path / "bad.yaml").write_text(good.read_text() + "agent: {reference: {pase: 1}}\n")
    for bad, words in (("bad.yaml", "pace"), ("none.yaml", "none.yaml: No such file")):
        done = playgate("run", good, tmp_path / bad, "--json", "--out", tmp_path / "out")
        assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
        assert words in done.stderr
    assert not (tmp_path / "out").exists()


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "scenario.yaml").write_text("mine")
    assert playgate("init", tmp_path).returncode == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_the_schema_takes_the_examples_and_refuses_a_misspelt_key():
    schema = scenario_schema()
    assert json.loads((ROOT / "docs" / "scenario.schema.json").read_text()) == schema, "run: playgate schema"
    validator = jsonschema.Draft202012Validator(schema)
    for path in [*(ROOT / "examples").glob("*.yaml"), *(ROOT / "gate" / "demo").glob("*.yaml")]:
        validator.validate(yaml.safe_load(path.read_text()))
    for bad in ({"line": []}, {"timeout": 5}, {"limits": {"underuns": 1}}, {"lines": [{"interupt": "1s"}]}):
        assert not validator.is_valid(bad)
