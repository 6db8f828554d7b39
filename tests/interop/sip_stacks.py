"""baresip, Kamailio and SIPp from Debian, in a network namespace that holds only loopback."""

import contextlib
import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import soundfile

from player.codecs import resample
from tests.harness import LINES

PASSWORD = "correct-horse-9"
_PATH = f"{os.environ['PATH']}:/usr/sbin:/sbin"
_START_S = 20
_BARESIP = """
sip_listen 127.0.0.1:{port}
net_interface 127.0.0.1
rtp_ports {port_low}-{port_high}
audio_source aufile,{folder}/voice.wav
audio_player aubridge,nowhere
audio_alert aubridge,nowhere
ausrc_srate 8000
ausrc_channels 1
snd_path {folder}
module_path /usr/lib/baresip/modules
module g711.so
module g722.so
module opus.so
module srtp.so
module aufile.so
module aubridge.so
module sndfile.so
module_tmp account.so
module_app menu.so
"""
_KAMAILIO = """
children=1
tcp_children=1
auto_aliases=no
use_dns_cache=no
listen=udp:127.0.0.1:{port}
listen=tcp:127.0.0.1:{port}
loadmodule "tm.so"
loadmodule "sl.so"
loadmodule "rr.so"
loadmodule "pv.so"
loadmodule "auth.so"
request_route {{
  if (loose_route()) {{ t_relay(); exit; }}
  if (method == "ACK" || method == "CANCEL") {{ if (t_check_trans()) t_relay(); exit; }}
  if (!pv_proxy_authenticate("test", "{password}", "0")) {{ proxy_challenge("test", "1"); exit; }}
  consume_credentials();
  record_route();
  $du = "sip:127.0.0.1:" + $rp;
  t_relay();
}}
"""


def voice(*, starts_s=3.0, hole=False):
    """The far end's side of a call, at 8 kHz: silence, a sentence, and silence again."""
    speech = resample(*soundfile.read(LINES / "01.flac", dtype="int16"), 8000)
    if hole:
        at = int(np.argmax(np.convolve(speech.astype(float) ** 2, np.ones(800), "same")))
        speech = np.insert(speech, at, np.zeros(2400, np.int16))
    return np.concatenate((np.zeros(round(starts_s * 8000), np.int16), speech, np.zeros(60 * 8000, np.int16)))


class Stacks(contextlib.ExitStack):
    """The namespace and the servers in it, which all end with the block. Ports there clash with nobody's."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder

    def __enter__(self):
        script = f"{_program('ip')} link set lo up && echo up && exec cat"
        words = ["unshare", "--map-root-user", "--net", "sh", "-c", script]
        holder = self.enter_context(subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        assert holder.stdout.readline() == b"up\n", "no network namespace could be made"
        self.inside = ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]
        return self

    def baresip(self, port, samples, account="audio_codecs=PCMU", certificate=None):
        """Answer `sip:agent@127.0.0.1:PORT`, and with a certificate the next port over TLS. Returns its folder."""
        folder = self._own_folder("baresip", port)
        soundfile.write(folder / "voice.wav", samples, 8000)
        config = _BARESIP.format(port=port, port_low=4 * port, port_high=4 * port + 30, folder=folder)
        (folder / "config").write_text(config + (f"sip_certificate {certificate}\n" if certificate else ""))
        answering = "" if "answermode" in account else ";answermode=auto"
        (folder / "accounts").write_text(f"<sip:agent@127.0.0.1>;regint=0;{account}{answering}\n")
        self._start(folder, port, "baresip", "-4", "-s", "-t", 300, "-f", folder)
        wait_for(folder, "baresip is ready")
        return folder

    def kamailio(self, port):
        """Ask for the password, and pass each call on to the port in its address."""
        folder = self._own_folder("kamailio", port)
        (folder / "config").write_text(_KAMAILIO.format(port=port, password=PASSWORD))
        self._start(folder, port, "kamailio", "-DD", "-E", "-m", 16, "-f", folder / "config", "-Y", folder)

    def sipp(self, port, scenario, files=()):
        """Play one call of a scenario. Returns the process, whose exit code says whether all went as written."""
        folder = self._own_folder("sipp", port)
        for name, data in dict(files).items():
            (folder / name).write_bytes(data)
        addresses = ["-i", "127.0.0.1", "-mi", "127.0.0.1", "-ci", "127.0.0.1", "-p", port, "-mp", 4 * port]
        played = ["-sf", scenario] if isinstance(scenario, Path) else ["-sn", scenario]
        return self._start(folder, port, "sipp", *played, *addresses, "-m", 1, "-nostdin", "-trace_err")

    def _own_folder(self, name, port):
        (folder := self._folder / f"{name}-{port}").mkdir()
        return folder

    def _start(self, folder, port, program, *arguments):
        with (folder / "log").open("wb") as log:
            words = [*self.inside, _program(program), *map(str, arguments)]
            server = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=folder)
        self.callback(_stop, server)
        deadline = time.monotonic() + _START_S
        while f":{port:04X} " not in Path(f"/proc/{server.pid}/net/udp").read_text():
            assert server.poll() is None and time.monotonic() < deadline, log_of(folder)
            time.sleep(0.02)
        return server


def _program(name):
    found = shutil.which(name, path=_PATH)
    assert found, f"{name} is not installed. .ci/run names its Debian package"
    return found


def _stop(server):
    server.terminate()  # which Kamailio passes on to its children
    try:
        server.wait(3)
    except subprocess.TimeoutExpired:
        server.kill()
        server.wait()


def log_of(folder):
    return (folder / "log").read_text("utf-8", "replace")


def wait_for(folder, words):
    deadline = time.monotonic() + _START_S
    while words not in log_of(folder):
        assert time.monotonic() < deadline, log_of(folder)
        time.sleep(0.02)
