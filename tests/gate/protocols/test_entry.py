"""Calls that begin with an HTTP request, and a protocol from another package: through the command, live."""

import asyncio
import os
import re

import pytest
from aiohttp import web
from twilio.request_validator import RequestValidator

from gate.live.transports.http import Http
from gate.model.errors import InputError
from gate.protocols import Address, Config, Unreachable, find_protocol
from tests.gate.protocols.agent import SHORT, Agent, saved_text, words
from tests.gate.protocols.dialects import ElevenLabs, Twilio, Vapi
from tests.gate.protocols.dialects.base import Dialect
from tests.gate.protocols.served import served, socket_for
from tests.harness import ROOT, playgate, write_scenario

pytestmark = pytest.mark.live

KEY, ISSUED, PATH = "key-of-the-user", "issued-for-this-call", "path-of-this-one-call"


def greeting(agent):
    """All at once, so that no verdict here hangs on timing."""
    agent.wire.speed = 1000
    yield from agent.say(SHORT)


def run(folder, agent, *arguments, **options):
    scenario = write_scenario(folder, agent=agent, greeting="required", completion="heard", player="content")
    return playgate("run", scenario, "--json", "--out", folder / "runs", *arguments, **options)


def assert_unsaved(folder, done, *secrets):
    everything = saved_text(folder) + done.stdout + done.stderr
    assert [secret for secret in secrets if secret in everything] == []


@pytest.mark.parametrize(("scheme", "sent"), [("ws", KEY), ("wss", None)])
def test_the_page_with_the_build_gets_the_agents_headers_only_if_it_is_as_well_encrypted(
    tmp_path, scheme, sent
):
    keys = []

    async def build(request):
        keys.append(request.headers.get("X-Key"))
        raise web.HTTPNotFound

    with served({"/build": build}) as host:
        agent = {"url": f"{scheme}://{host}/", "headers": {"X-Key": KEY}}
        assert run(tmp_path, agent | {"build_from": {"url": f"http://{host}/build"}}).returncode == 3
    assert keys == [sent]


async def voice(request):
    form, signature = dict(await request.post()), request.headers.get("X-Twilio-Signature", "")
    if not RequestValidator(KEY).validate(str(request.url), form, signature):
        raise web.HTTPForbidden
    stream = f'<Stream url="ws://{request.host}/{PATH}"><Parameter name="t" value="{ISSUED}"/></Stream>'
    return web.Response(text=f"<Response><Connect>{stream}</Connect></Response>", content_type="text/xml")


def test_twilio_enters_by_a_webhook_that_checks_its_signature(tmp_path):
    def echoing(agent):
        agent.wire.put("mark", name=f"{ISSUED} {PATH}")
        yield from greeting(agent)

    agent, upgrades = Agent(Twilio(), [], echoing), []
    with served({"/voice": voice, f"/{PATH}": socket_for(agent, upgrades)}) as host:
        target = {"url": f"http://{host}/voice?line=a%20b%2Bc", "protocol": "twilio"}
        done = run(tmp_path, target | {"options": {"auth_token": KEY}})
    assert done.returncode == 0, done.stderr
    assert ISSUED in agent.received[1]
    assert RequestValidator(KEY).validate(
        f"ws://{host}/{PATH}", {}, upgrades[0].headers["X-Twilio-Signature"]
    )
    assert_unsaved(tmp_path, done, KEY, ISSUED, PATH)


def test_a_get_webhook_takes_our_signature_and_a_refusal_names_the_token():
    async def locate(host, token):
        http, twilio = (
            Http(None),
            find_protocol("twilio")(Config(options={"auth_token": token, "method": "GET"})),
        )
        async with http.client:
            return await twilio.locate(Address(f"http://{host}/voice"), http.post)

    with served({"/voice": voice}) as host:
        assert asyncio.run(locate(host, KEY)).url == f"ws://{host}/{PATH}"
        with pytest.raises(Unreachable, match=r"403.*auth_token"):
            asyncio.run(locate(host, "another"))


def test_elevenlabs_trades_the_key_for_a_signed_url(tmp_path):
    async def sign(request):
        assert (request.method, request.headers["xi-api-key"]) == ("GET", KEY)
        return web.json_response({"signed_url": f"ws://{request.host}/talk?conversation_signature={ISSUED}"})

    def echoing(agent):
        agent.wire.error(f"{ISSUED} is about to expire")
        yield from greeting(agent)

    upgrades = []
    with served({"/sign": sign, "/talk": socket_for(Agent(ElevenLabs(), [], echoing), upgrades)}) as host:
        done = run(
            tmp_path, {"url": f"http://{host}/sign", "protocol": "elevenlabs", "headers": {"xi-api-key": KEY}}
        )
    assert done.returncode == 0, done.stderr
    assert upgrades[0].query["conversation_signature"] == ISSUED
    assert "xi-api-key" not in upgrades[0].headers
    assert_unsaved(tmp_path, done, KEY, ISSUED)


class Acme(Dialect):
    """The server of the protocol that docs/adding-a-protocol.md shows."""

    rate = 16_000

    def opened(self):
        self.agent.greet()

    def receive(self, message): ...

    def words(self, text):
        self.send({"kind": "words", "text": text})

    def audio(self, samples):
        self.outbox.append(samples.tobytes())

    def audio_done(self):
        self.send({"kind": "end"})


def test_the_documented_protocol_works_from_another_package(tmp_path, monkeypatch):
    page = (ROOT / "docs" / "adding-a-protocol.md").read_text("utf-8")
    (tmp_path / "acme_playgate.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1], "utf-8")
    group, name, target = re.search(r'entry-points\."(.*)"\]\n(\w+) = "(.*)"', page).groups()
    (info := tmp_path / "acme_playgate-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-playgate\nVersion: 1.0\n", "utf-8")
    (info / "entry_points.txt").write_text(
        f"[{group}]\n{name} = {target}\nbroken = missing:Protocol\n", "utf-8"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    with served({"/": socket_for(Agent(Acme(), [], greeting))}) as host:
        done = run(tmp_path, {"url": f"ws://{host}/", "protocol": name}, env=environment)
    assert done.returncode == 0, done.stderr
    assert done.results[0]["unobservable"] == ["tools", "caller_turn"]
    assert words(SHORT) in saved_text(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="does not load"):
        find_protocol("broken")


def test_connect_fetches_a_new_address_and_token_for_each_call(tmp_path):
    bodies, upgrades = [], []

    async def start(request):
        bodies.append((await request.json(), request.headers["X-Key"]))
        return web.json_response({"wsUrl": f"ws://{request.host}/{PATH}", "token": f"{ISSUED}-{len(bodies)}"})

    def echoing(agent):
        agent.wire.error(f"{ISSUED}-{len(bodies)} at {PATH} is about to expire")
        yield from greeting(agent)

    async def talk(request):
        return await socket_for(Agent(ElevenLabs(), [], echoing), upgrades)(request)

    with served({"/start": start, f"/{PATH}": talk}) as host:
        connect = {"post": f"http://{host}/start", "body": {"bot": "demo"}, "url": "wsUrl", "token": "token"}
        target = {"protocol": "elevenlabs", "connect": connect | {"headers": {"X-Key": KEY}}}
        done = run(tmp_path, target, "--takes", 2, "--parallel", 1)
    assert done.returncode == 0, done.stderr
    assert bodies == [({"bot": "demo"}, KEY)] * 2
    assert [upgrade.headers["Authorization"] for upgrade in upgrades] == [
        f"Bearer {ISSUED}-{n}" for n in (1, 2)
    ]
    assert_unsaved(tmp_path, done, KEY, ISSUED, PATH)


def test_vapi_creates_its_call_and_ends_it(tmp_path):
    agent, upgrades = Agent(Vapi(), [], greeting), []

    async def create(request):
        assert request.headers["Authorization"] == f"Bearer {KEY}"
        assert (await request.json())["assistantId"] == "desk"
        return web.json_response(
            {"id": PATH, "transport": {"websocketCallUrl": f"ws://{request.host}/{PATH}"}}
        )

    with served({"/call": create, f"/{PATH}": socket_for(agent, upgrades)}) as host:
        options = {"api_key": KEY, "assistant_id": "desk"}
        done = run(tmp_path, {"url": f"http://{host}/call", "protocol": "vapi", "options": options})
    assert (done.returncode, agent.wire.ended, done.results[0]["notes"]) == (0, True, []), done.stderr
    assert "Authorization" not in upgrades[0].headers
    assert_unsaved(tmp_path, done, KEY, PATH)
