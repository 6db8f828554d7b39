import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soundfile

from gate.config import synthesis
from gate.config.synthesis import synthesise
from gate.model.errors import InputError
from gate.sound import Clip, examine, has_speech


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PLAYGATE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def spoken(monkeypatch):
    """Stands in for Piper's process, and lists what it was asked to say."""
    requests = []

    def run(request):
        requests.append(request)
        soundfile.write(request["out"], np.full(100, len(request["text"]), np.int16), 22050)

    monkeypatch.setattr(synthesis, "_run_piper", run)
    monkeypatch.setattr(synthesis, "_piper_is_installed", lambda: True)
    return requests


@pytest.fixture
def voice_folder(tmp_path):
    (tmp_path / "voice").mkdir()
    (tmp_path / "voice/own.onnx").write_bytes(b"first")
    (tmp_path / "voice/own.onnx.json").write_text("{}")
    return tmp_path / "voice"


def test_a_cached_line_needs_no_piper_and_a_new_one_says_what_to_install(spoken, monkeypatch):
    first, rate = synthesise("Hello there")
    monkeypatch.setattr(synthesis, "_piper_is_installed", lambda: False)
    again, _ = synthesise("Hello\n there ", "en_US-john-medium")
    assert (rate, again.tolist(), len(spoken)) == (22050, first.tolist(), 1)
    with pytest.raises(InputError, match=r"pip install 'playgate\[speech\]'"):
        synthesise("Hello there", "en_GB-cori-high")


def test_a_damaged_cache_entry_is_made_again(spoken, cache):
    synthesise("Hello")
    (entry,) = cache.rglob("*.flac")
    entry.write_bytes(b"torn")
    assert synthesise("Hello")[0].tolist() == [5] * 100


def test_callers_at_the_same_moment_all_get_a_whole_line(spoken, cache):
    with ThreadPoolExecutor(4) as pool:
        assert {len(samples) for samples, _ in pool.map(synthesise, ["Hello"] * 12)} == {100}
    assert len(list((cache / "speech").iterdir())) == 1


def test_a_local_voice_is_known_by_its_content(spoken, voice_folder):
    synthesise("Hello", "voice", voice_folder.parent)
    synthesise("Hello", "own.onnx", voice_folder)
    assert [request["model"] for request in spoken] == [str(voice_folder / "own.onnx")]
    (voice_folder / "own.onnx").write_bytes(b"retrained")
    synthesise("Hello", "voice", voice_folder.parent)
    assert len(spoken) == 2


def test_bad_input_is_refused_before_piper_starts(spoken, voice_folder, cache):
    with pytest.raises(InputError, match="nothing to say"):
        synthesise(" ... ")
    with pytest.raises(InputError, match="'john' is not a Piper name"):
        synthesise("Hello", "john", voice_folder)
    with pytest.raises(InputError, match=r"holds 0 \.onnx files"):
        synthesise("Hello", "..", voice_folder)
    (voice_folder / "own.onnx.json").unlink()
    with pytest.raises(InputError, match=r"needs its settings, own\.onnx\.json"):
        synthesise("Hello", "own.onnx", voice_folder)
    cache.write_text("a file where the folder should be")
    with pytest.raises(InputError, match="Set PLAYGATE_CACHE"):
        synthesise("Hello")
    assert not spoken


@pytest.mark.models
def test_piper_speaks_the_same_clean_line_every_time_in_another_process(cache):
    loaded = set(sys.modules)
    samples, rate = synthesise("Is there anything on Tuesday? I could come at ten.")
    shutil.rmtree(cache)
    assert np.array_equal(synthesise("Is there anything on Tuesday? I could come at ten.")[0], samples)
    clip = Clip(rate, lambda: iter([samples]))
    assert has_speech(clip)
    assert examine([clip]) == []
    assert not {"piper", "onnxruntime"} & (set(sys.modules) - loaded)


@pytest.mark.models
def test_a_file_that_is_no_voice_gets_one_line_of_error(voice_folder):
    with pytest.raises(InputError, match=r"\APiper could not say 'Hello'.*audio file\.\Z"):
        synthesise("Hello", "voice", voice_folder.parent)
