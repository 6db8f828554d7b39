"""A user with no home folder can still keep locks and cached speech."""

import os

import pytest

from gate import InputError
from gate.config.folders import user_folder


def no_home(name):
    raise RuntimeError("Could not determine home directory.")


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))


def test_the_usual_folder_is_used_where_it_can_be_written(tmp_path):
    assert user_folder(lambda name: tmp_path / "state" / name) == tmp_path / "state" / "playgate"


def test_without_a_home_the_folder_is_a_private_temporary_one(tmp_path):
    (tmp_path / "file").touch()
    for usual in (no_home, lambda name: tmp_path / "file" / name, lambda name: type(tmp_path)("~", name)):
        folder = user_folder(usual)
        assert folder.parent == tmp_path and folder.stat().st_mode & 0o777 == 0o700


def test_somebody_elses_temporary_folder_is_refused(monkeypatch):
    monkeypatch.setattr(os, "getuid", lambda: 54321)
    with pytest.raises(InputError, match="Set HOME"):
        user_folder(no_home)
