"""The reference agent's page in Chromium, with a silent microphone."""

import base64
import contextlib
import json
import shutil
import subprocess
import sys

import pytest
import soundfile

from tests.gate.report.test_browser import FLAGS
from tests.harness import LINES

pytestmark = pytest.mark.browser

MICROPHONE = ("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream", "--mute-audio")


@contextlib.contextmanager
def agent(port=0, build="first"):
    words = [
        sys.executable,
        "-P",
        "-m",
        "pipeline",
        "--port",
        str(port),
        "--exit-with-stdin",
        f"--set=build={build}",
    ]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield int(process.stdout.readline().rpartition(":")[2])
        finally:
            process.kill()


@pytest.fixture
def page(tmp_path):
    from playwright.sync_api import sync_playwright

    soundfile.write(silence := tmp_path / "silence.wav", [0.0] * 48_000, 48_000)
    flags = (*FLAGS, *MICROPHONE, f"--use-file-for-fake-audio-capture={silence}")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page, errors = browser.new_page(viewport={"width": 390, "height": 844}), []
        page.on("pageerror", errors.append)
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert errors == []


def shows(page, text, where="#state"):
    page.wait_for_selector(f"{where}:has-text('{text}')")


def test_it_shows_whose_turn_it_is_and_goes_on_after_bad_messages(page):
    sockets = []
    page.route_web_socket("**/realtime*", lambda socket: sockets.append(socket))

    def send(kind, **fields):
        sockets[0].send(json.dumps({"type": kind, "response_id": "r1", **fields}))

    with agent() as port:
        page.goto(f"http://127.0.0.1:{port}/")
        page.click("#call")
        shows(page, "Your turn")
        send("input_audio_buffer.speech_started")
        shows(page, "Hearing you")
        for message in ("{", "null", b"\x00\x01", '{"type": "response.output_audio.delta", "delta": "*"}'):
            sockets[0].send(message)
        shows(page, "4", "#bad")
        send("input_audio_buffer.committed")
        shows(page, "s turn")
        speech, _ = soundfile.read(LINES / "01.flac", dtype="int16", frames=36_000)
        send("response.output_audio_transcript.delta", delta="<img src=x>")
        send("response.output_audio.delta", delta=base64.b64encode(speech).decode())
        send("response.done")
        shows(page, "The agent is speaking")
        sockets[0].close(code=1000)
        shows(page, "The agent hung up")
        assert page.text_content("#transcript .agent") == "<img src=x>"


def test_it_tells_a_lost_connection_from_a_hang_up_and_calls_a_restarted_agent(page):
    with agent() as port:
        page.goto(f"http://127.0.0.1:{port}/?greeting=false")
        page.click("#call")
        shows(page, "Your turn")
    shows(page, "The connection was lost")
    with agent(port, "second"):
        shows(page, "The agent is back", "#detail")
        assert page.text_content("#build") == "second"
        page.click("#call")
        shows(page, "Your turn")
        page.click("#call")
        shows(page, "You hung up")
