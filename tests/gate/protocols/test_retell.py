"""Retell's web call, against a mock of its API and gateway. Its rooms are joined in the interop tests."""

import asyncio
import json

import pytest
import retell
from aiohttp import web
from livekit.protocol import models

from gate import events as ev
from gate.live.transports.peer import Peer
from gate.protocols import Config
from gate.protocols.retell import Retell
from tests.gate.protocols.livekit_agent import packets_of, sentence
from tests.gate.protocols.served import served
from tests.gate.protocols.test_entry import ISSUED, KEY, assert_unsaved
from tests.harness import place, playgate, write_scenario

SESSIONS = "/webrtc-proxy/call_1/v1/webrtc/sessions"


class Gateway:
    """Greets, and notes each request: its method, path, bearer and JSON."""

    def __init__(self, *, answers=True):
        self.requests, self._answers = [], answers
        paths = ("/v3/create-web-call", "/v2/stop-call/call_1", SESSIONS, f"{SESSIONS}/s1")
        self.handlers = dict.fromkeys(paths, self._handle)

    async def _handle(self, request):
        body, bearer = json.loads(await request.text() or "null"), request.headers["Authorization"].split()[1]
        self.requests.append((request.method, request.path, bearer, body))
        if request.path == "/v3/create-web-call":
            call = {"call_id": "call_1", "access_token": ISSUED, "transport": "gateway", "ice_servers": []}
            return web.json_response(call | {"expires_at": 1}, status=201)
        if request.path == SESSIONS:
            if not self._answers:
                raise web.HTTPServiceUnavailable
            self._peer = Peer("http://127.0.0.1", [], lambda packet, at_s: None)
            self._speaker = asyncio.create_task(self._greet(self._peer.add_audio()))
            return web.json_response({"session_id": "s1", "sdp": await self._peer.answer(body["sdp"])})
        if request.method == "DELETE":
            self._speaker.cancel()
            await self._peer.close()
        return web.Response(status=204)

    async def _greet(self, track):
        packets, loop = list(packets_of(sentence(5))), asyncio.get_running_loop()
        await self._peer.connected()
        zero_s = loop.time() + 0.2
        for at_ms, packet in packets:
            await asyncio.sleep(zero_s + at_ms / 1000 - loop.time())
            self._peer.send(track, packet)


def scenario(folder, host):
    options = {"api_key": KEY, "agent_id": "desk"}
    agent = {
        "url": f"http://{host}",
        "protocol": "retell",
        "options": options,
        "session": {"metadata": {"a": 1}},
    }
    return write_scenario(folder, agent=agent, greeting="required", completion="heard", player="content")


@pytest.mark.live
def test_a_call_is_created_heard_and_deleted(tmp_path):
    gateway = Gateway()
    with served(gateway.handlers) as host:
        done = place(scenario(tmp_path, host), "--out", tmp_path / "runs")
    assert done.returncode == 0, done.stderr
    assert [request[:3] for request in gateway.requests[-3:]] == [
        ("POST", "/v3/create-web-call", KEY),
        ("POST", SESSIONS, ISSUED),
        ("DELETE", f"{SESSIONS}/s1", ISSUED),
    ]
    assert_unsaved(tmp_path, done, KEY, ISSUED)


@pytest.mark.live
def test_a_call_that_cannot_be_joined_is_stopped_with_the_requests_of_retells_own_client(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    gateway = Gateway(answers=False)
    with served(gateway.handlers) as host:
        done = playgate("run", scenario(tmp_path, host), "--out", tmp_path / "runs", "--json")
        with retell.Retell(
            api_key=KEY, base_url=f"http://{host}", _strict_response_validation=True
        ) as client:
            client.call.stop(client.call.create_web_call(agent_id="desk", metadata={"a": 1}).call_id)
    assert done.returncode == 3 and "503" in done.results[0]["summary"]
    created, _, stopped, *theirs = gateway.requests
    assert [created, stopped] == theirs


def test_in_a_room_the_end_of_talking_counts_once_its_start_has_been_seen():
    protocol = Retell(Config(options={"api_key": KEY, "agent_id": "desk"}))

    def told(kind):
        payload = json.dumps({"event_type": kind}).encode()
        packet = models.DataPacket(participant_identity="server", user={"payload": payload})
        return list(protocol.data_received(0.0, packet))

    assert told("update") == [] and "done" not in protocol.signals
    assert [*told("agent_start_talking"), *told("agent_stop_talking")] == [
        ev.Observed(["done"]),
        ev.AudioDone(),
    ]
