"""The pages in Debian's Firefox. Playwright needs a build of its own, so this speaks WebDriver BiDi."""

import json
import re
import shutil
import subprocess

import pytest
import soundfile
from websockets.sync.client import connect

from tests.gate.report.runs import cli, judged

pytestmark = pytest.mark.browser

# No name resolves, and whatever is asked for by its address goes to a proxy that has no name.
OFFLINE = {
    "network.dns.disabled": True,
    "network.proxy.type": 1,
    "network.proxy.socks": "proxy.invalid",
    "network.proxy.socks_port": 1,
    "network.proxy.failover_direct": False,
    "network.proxy.allow_bypass": False,
}


class Firefox:
    def __init__(self, socket):
        self.socket, self.logged = socket, []
        self.ask("session.new", capabilities={})
        self.ask("session.subscribe", events=["log.entryAdded"])
        self.tab = self.ask("browsingContext.create", type="tab")["context"]

    def ask(self, method, **params):
        self.socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (message := json.loads(self.socket.recv(60)))["type"] == "event":
            self.logged.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def open(self, url):
        self.ask("browsingContext.navigate", context=self.tab, url=url, wait="complete")
        self.wait_for("body[data-ready]")

    def value(self, expression):
        done = self.ask(
            "script.evaluate", expression=expression, target={"context": self.tab}, awaitPromise=True
        )
        assert done["type"] == "success", done
        return done["result"].get("value")

    def wait_for(self, selector):
        waiting = f"while (!document.querySelector('{selector}')) await new Promise(requestAnimationFrame)"
        self.value(f"(async () => {{ {waiting} }})()")

    def press(self, keys):
        actions = [{"type": way, "value": key} for key in keys for way in ("keyDown", "keyUp")]
        self.ask(
            "input.performActions", context=self.tab, actions=[{"type": "key", "id": "k", "actions": actions}]
        )


@pytest.fixture
def firefox(tmp_path_factory):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    assert program, "this test needs Firefox on PATH"
    profile = tmp_path_factory.mktemp("firefox")
    (profile / "user.js").write_text(
        "".join(f"user_pref({json.dumps(pair)[1:-1]});\n" for pair in OFFLINE.items())
    )
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port=0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            with connect(f"{address}/session", proxy=None, max_size=None, open_timeout=60) as socket:
                yield Firefox(socket)
        finally:
            process.terminate()


# Where the call's first sound lies in the decoded MP3, in ms. Each browser pads an MP3 in its own way.
FIRST_SOUND = """(async () => {
  const { buffer, zeroS } = await decodePiece(new OfflineAudioContext(1, 1, 48000), await loadCall(), 0);
  return buffer.getChannelData(0).subarray(Math.round(zeroS * 48000)).findIndex((value) => Math.abs(value) > 0.1) / 48;
})()"""


def test_the_report_and_the_index_work(firefox, failing, copy, tmp_path):
    run, result = copy(failing), judged(failing).result
    cli("report", tmp_path)
    firefox.open((run / "report.html").as_uri())
    assert firefox.value("byId('lanes').getContext('2d').getImageData(0, 0, 900, 200).data.some(Boolean)")
    heard, rate = soundfile.read(run / "heard.wav")
    first_ms = 1000 * (abs(heard.sum(axis=1)) > 0.1).argmax() / rate
    assert firefox.value(FIRST_SOUND) == pytest.approx(first_ms, abs=10)

    firefox.value("byId('zoom-in').focus()")
    firefox.value(
        "void byId('zoom-in').addEventListener('click', () => console.error('Space pressed a button'))"
    )
    firefox.press("n")
    assert result.findings[0].message[1:] in firefox.value("byId('shown').textContent")
    assert firefox.value("byId('play').ariaLabel") == "Pause"
    firefox.press(" ")
    assert firefox.value("byId('play').ariaLabel") == "Play"
    firefox.press("jt/tool_start")
    firefox.wait_for("#findings[hidden] ~ #events li:only-child")
    assert "quiet" in firefox.value("byId('shown').textContent")
    for width in (390, 1366):
        firefox.ask(
            "browsingContext.setViewport", context=firefox.tab, viewport={"width": width, "height": 800}
        )
        assert firefox.value("document.documentElement.scrollWidth") <= width

    firefox.open(firefox.value("byId('index').href"))
    assert (
        firefox.value("document.documentElement.dataset.theme + ' ' + byId('count').textContent")
        == "dark 1 of 1 shown."
    )
    assert firefox.logged == []
