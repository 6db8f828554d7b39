"""One saved run of each kind. They are shared: a test that changes one takes a `copy`."""

import contextlib
import shutil

import msgspec
import pytest
import soundfile

from gate import events as ev
from gate.importers.audio import save_recording
from gate.importers.options import CheckOptions
from gate.importers.sides import open_sides
from gate.model.records import Ended, Note, Received
from gate.model.settings import MEDIA, Settings
from gate.model.wire import Packet
from gate.store.agent_audio import Ingest
from gate.store.timeline import header_for
from gate.store.writer import RunWriter
from netem import load_profile
from player.codecs import resample
from player.opus import OpusEncoder
from tests.gate.report.runs import HOSTILE, edit_header, rebuilt
from tests.harness import LINES, line, virtual_call


def _call(factory, lines, reference=None, **overrides):
    scenario = {"name": "booking", "greeting": "none", "lines": lines}
    scenario["agent"] = {"reference": {"greeting": False, **(reference or {})}}
    judgement = virtual_call(factory.mktemp("run"), scenario, **overrides)
    judgement.run.close()
    return judgement.run.dir


def _checked(factory, path, options):
    return rebuilt(save_recording(open_sides(path, options), options, factory.mktemp("run"), path.stem))


@contextlib.contextmanager
def _writing(factory, **settings):
    settings = Settings(link=load_profile("clean").to_dict(), **settings)
    with contextlib.closing(RunWriter(factory.mktemp("run"), header_for(settings, HOSTILE), [])) as writer:
        yield writer


@pytest.fixture(scope="session")
def passing(tmp_path_factory):
    """Of somebody's own agent, as far as the run shows."""
    folder = _call(tmp_path_factory, [line(1, say="My brakes are gone.")])
    edit_header(folder, reference=False, agent="wss://voice.example.com/realtime")
    return rebuilt(folder)


@pytest.fixture(scope="session")
def failing(tmp_path_factory):
    """Over 20 s long, with a tool, and with one underrun in the reply to line 1."""
    stall = {"fault": "stall"}
    lines = [line(1), line(2)]
    return rebuilt(_call(tmp_path_factory, lines, stall, player="immediate", profiles=("transatlantic",)))


@pytest.fixture(scope="session")
def choppy(tmp_path_factory):
    """With underruns all through its greeting and its one reply."""
    scenario = {"lines": [line(1)], "agent": {"reference": {"pace": 0.8, "chunk": "1s"}}}
    judgement = virtual_call(tmp_path_factory.mktemp("run"), scenario, player="immediate")
    judgement.run.close()
    return rebuilt(judgement.run.dir)


@pytest.fixture(scope="session")
def unreachable(tmp_path_factory):
    with _writing(tmp_path_factory) as writer:
        writer.write(Ended(0.0, "unreachable", "no call could be placed"))
    return rebuilt(writer.dir)


@pytest.fixture(scope="session")
def recording(tmp_path_factory):
    return _checked(tmp_path_factory, LINES / "03.flac", CheckOptions())


@pytest.fixture(scope="session")
def two_sided(tmp_path_factory, passing):
    return _checked(tmp_path_factory, passing / "heard.wav", CheckOptions(agent_channel=0))


@pytest.fixture(scope="session")
def webrtc(tmp_path_factory):
    """A greeting that loses one packet, and later ten in a row."""
    speech, encoder = resample(*soundfile.read(LINES / "01.flac", dtype="int16"), 48_000), OpusEncoder()
    payloads = [p for at in range(0, len(speech) - 960, 960) for p in encoder.encode(speech[at : at + 960])]
    with _writing(tmp_path_factory, transport="webrtc", media=MEDIA["webrtc"], player="jitter") as writer:
        ingest = Ingest(writer, None)
        for n, payload in enumerate(payloads):
            audio, lost = ingest.packet(Packet(1, n, 960 * n, payload)), n == 10 or 60 <= n < 70
            writer.write(Received(100.0 + 20 * n, 130.0 + 20 * n, 90, [audio], datagram=True, lost=lost))
        writer.write(Ended(9000.0))
    return rebuilt(writer.dir)


@pytest.fixture(scope="session")
def hostile(tmp_path_factory, passing):
    """Markup and escape sequences in every field that a user or an agent writes."""
    folder = shutil.copytree(passing, tmp_path_factory.mktemp("run") / "a #1 <b> 50%")
    said = {"text": HOSTILE, "duration_ms": 3080.0, "voiced_from_ms": 70.0, "voiced_to_ms": 2950.0}
    words = dict.fromkeys(("scenario", "agent", "profile", "protocol", "device", "expected_build"), HOSTILE)
    edit_header(
        folder, {"command": HOSTILE, "started": HOSTILE, "client_build": HOSTILE}, lines=[said], **words
    )
    header, *rest = (folder / "timeline.jsonl").read_bytes().splitlines()
    events = [ev.Stamp(HOSTILE + "!"), ev.AgentError(HOSTILE), ev.ToolStart("1", HOSTILE), ev.ToolEnd("1")]
    added = map(msgspec.json.encode, (Note(0.0, HOSTILE), Received(0.0, 0.0, 1, events, HOSTILE)))
    quoted = msgspec.json.encode(HOSTILE)[:-1]
    rest = [record.replace(b'"text":"', b'"text":' + quoted) for record in rest]
    (folder / "timeline.jsonl").write_bytes(b"\n".join([header, *added, *rest, b""]))
    return rebuilt(folder)


@pytest.fixture
def copy(tmp_path):
    return lambda run, name="run": shutil.copytree(run, tmp_path / name)
