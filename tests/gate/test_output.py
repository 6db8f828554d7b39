"""A closed pipe or a full disk on the command's output never changes a verdict."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import LINES, ROOT, command, lines, playgate, virtual_call


@pytest.fixture
def failing_run(tmp_path):
    return shutil.copytree(ROOT / "recordings" / "format-1", tmp_path / "run")


def test_a_reader_that_has_gone_leaves_the_exit_code_alone(failing_run):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        for arguments, code in ((["--help"], 0), (["schema"], 0), (["report", failing_run, "--json"], 1)):
            assert (
                subprocess.run(command(*arguments), stdout=pipe, stderr=pipe, timeout=60).returncode == code
            )


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs Linux's /dev/full")
def test_a_full_disk_is_one_line_and_never_a_pass():
    with open("/dev/full", "wb") as full:
        done = subprocess.run(command("schema"), stdout=full, stderr=subprocess.PIPE, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (
        2,
        "Error: standard output could not be written: the disk is full.\n",
    )


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_names_that_are_not_utf_8_get_their_verdict(tmp_path):
    name = os.fsdecode(b"caf\xe9")
    (folder := tmp_path / name).mkdir()
    virtual_call(folder, {"stem": name, "lines": lines(1)}).run.close()
    (checked,) = playgate("check", LINES / "01.flac", "--out", folder, "--json").results
    assert (Path(checked["run_dir"]) / "report.html").exists()
    reported = playgate("report", folder, "--json", "--junit", tmp_path / "junit.xml")
    assert (reported.returncode, {each["scenario"] for each in reported.results}) == (0, {"01", "caf\ufffd"})
