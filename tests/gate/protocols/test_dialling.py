"""Proxies, redirects, certificates and `agent.connect`, against servers of our own on loopback."""

import asyncio
import contextlib
import ssl
from importlib import import_module

import pytest
import trustme
from aiohttp import web
from twilio.request_validator import RequestValidator, get_signature_algorithm

from gate.config.connect import Connect
from gate.config.overrides import Overrides
from gate.config.plan import make_plans
from gate.live.browser.relay import Relay
from gate.live.entry import Entry
from gate.live.transports.http import Http, proxy_for
from gate.model.errors import InputError
from gate.protocols import Address, Config, Unreachable, find_protocol
from tests.gate.protocols.served import served
from tests.harness import write_scenario

KEY = "key-of-the-user"


def dial(action, ca_file=None):
    async def run():
        async with (http := Http(ca_file)).client:
            return await action(http)

    return asyncio.run(run())


async def hello(request):
    socket = web.WebSocketResponse()
    await socket.prepare(request)
    await socket.send_str(request.raw_path)
    await socket.close()
    return socket


async def first_message(http, url):
    async with await http.websocket(Address(url)) as socket:
        return await socket.receive_str()


def redirect(status, location):
    async def handle(request):
        return web.Response(status=status, headers={"Location": location})

    return handle


@pytest.fixture
def authority():
    """A CA, and a server's context with its certificate for 127.0.0.1 and agent.invalid."""
    authority, server = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "agent.invalid").configure_cert(server)
    return authority, server


def test_which_addresses_go_through_the_proxy(monkeypatch):
    monkeypatch.setenv("https_proxy", "127.0.0.1:9")
    monkeypatch.setenv("no_proxy", ".inside.invalid")
    urls = ("wss://agent.invalid", "https://agent.inside.invalid", "wss://localhost", "wss://[::1]:8")
    assert [proxy_for(url) for url in urls] == ["http://127.0.0.1:9", None, None, None]


@pytest.mark.live
def test_wss_goes_through_the_https_proxy(monkeypatch, authority):
    asked = []

    async def through_proxy(http, host):
        async def pipe(reader, writer):
            with contextlib.closing(writer), contextlib.suppress(ConnectionError):
                while data := await reader.read(65_536):
                    writer.write(data)

        async def tunnel(reader, writer):
            asked.append((await reader.readuntil(b"\r\n\r\n")).split(b"\r\n")[0])
            far_reader, far_writer = await asyncio.open_connection(*host.split(":"))
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

        async with await asyncio.start_server(tunnel, "127.0.0.1", 0) as proxy:
            monkeypatch.setenv("https_proxy", "http://{}:{}".format(*proxy.sockets[0].getsockname()))
            monkeypatch.setenv("no_proxy", "other.invalid")
            return await first_message(http, "wss://agent.invalid/talk")

    with served({"/talk": hello}, authority[1]) as host, authority[0].cert_pem.tempfile() as ca_file:
        assert dial(lambda http: through_proxy(http, host), ca_file) == "/talk"
    assert asked == [b"CONNECT agent.invalid:443 HTTP/1.1"]


@pytest.mark.live
@pytest.mark.parametrize("in_store", [True, False])
def test_the_systems_store_decides_where_openssl_has_no_roots(monkeypatch, tmp_path, authority, in_store):
    """As on macOS and Windows, where truststore leaves the chain to the system. This stands in for that."""
    asked = []

    @contextlib.contextmanager
    def leave_it_to_the_system(context):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        yield
        context.verify_mode, context.check_hostname = ssl.CERT_REQUIRED, True

    def system_verifies(context, chain, server_hostname=None):
        asked.append(server_hostname)
        if not in_store:
            error = ssl.SSLCertVerificationError()
            error.verify_message = "not in the keychain"
            raise error

    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    system = import_module("truststore._api")
    monkeypatch.setattr(system, "_configure_context", leave_it_to_the_system)
    monkeypatch.setattr(system, "_verify_peercerts_impl", system_verifies)
    refused = pytest.raises(Unreachable, match="not in the keychain")
    with served({"/": hello}, authority[1]) as host, contextlib.nullcontext() if in_store else refused:
        assert dial(lambda http: first_message(http, f"wss://{host}/")) == "/"
    assert asked == ["127.0.0.1"]


@pytest.mark.live
def test_redirects_are_followed_within_one_server_and_a_refusal_is_quoted():
    async def broke(request):
        return web.json_response({"error": {"message": "No credit left."}}, status=402)

    query = "?to=a%40b%2F%3A%7e"
    handlers = {
        "/old": redirect(302, f"/new{query}"),
        "/new": hello,
        "/loop": redirect(307, "/loop"),
        "/broke": broke,
    }
    with served({"/": hello}) as other, served(handlers | {"/away": redirect(307, f"ws://{other}/")}) as host:
        assert dial(lambda http: first_message(http, f"ws://{host}/old")) == f"/new{query}"
        for path, cause in {
            "away": "another server",
            "loop": "again and again",
            "broke": "402.*No credit left",
        }.items():
            with pytest.raises(Unreachable, match=cause):
                dial(lambda http, path=path: first_message(http, f"ws://{host}/{path}"))


@pytest.mark.live
@pytest.mark.parametrize(
    ("status", "options"), [(307, {}), (301, {"key_id": "shared_1"}), (308, {"method": "GET"})]
)
def test_twilio_signs_the_exact_url_and_signs_again_after_a_redirect(status, options):
    query = "?user=a%40b%2Fc%3A%7e"

    def checked(answer):
        async def handle(request):
            url, form = f"http://{request.host}{request.raw_path}", dict(await request.post())
            algorithm = get_signature_algorithm(request.headers.get("X-Twilio-Webhooks-Signature-Settings"))
            assert query in url
            assert algorithm == ("HMAC_SHA256" if "key_id" in options else "HMAC_SHA1")
            assert RequestValidator(KEY).validate(url, form, request.headers["X-Twilio-Signature"], algorithm)
            return await answer(request)

        return handle

    async def twiml(request):
        text = '<Response><Connect><Stream url="ws://127.0.0.1:9/"/></Connect></Response>'
        return web.Response(text=text, content_type="application/xml")

    twilio = find_protocol("twilio")(Config(options={"auth_token": KEY, **options}))
    with served({"/voice": checked(redirect(status, f"/voice/{query}")), "/voice/": checked(twiml)}) as host:
        assert dial(
            lambda http: twilio.locate(Address(f"http://{host}/voice{query}"), http.post)
        ).url.endswith(":9/")


def enter(reply, agent_url="wss://app.invalid/start", protocol="realtime", **keys):
    """The request of `agent.connect`, and the address that it leads to. No request leaves this test."""
    requests = []

    async def post(request):
        requests.append(request)
        return reply.encode()

    entry = Entry(find_protocol(protocol)(Config()), Connect(post="https://app.invalid/start", **keys), post)
    address = asyncio.run(entry.enter(Address(agent_url, {"X-Key": KEY})))
    return requests[0], address


@pytest.mark.parametrize(
    ("keys", "url", "headers"),
    [
        ({}, "wss://bot.invalid/?a=1", {"Authorization": "Bearer auth_tokens/1"}),
        ({"protocol": "gemini"}, "wss://bot.invalid/?a=1", {"Authorization": "Token auth_tokens/1"}),
        ({"token_header": "X-Token"}, "wss://bot.invalid/?a=1", {"X-Token": "auth_tokens/1"}),
        ({"token_query": "t"}, "wss://bot.invalid/?a=1&t=auth_tokens%2F1", {}),
    ],
)
def test_the_token_goes_where_it_is_wanted_and_the_apps_key_stays_with_the_app(keys, url, headers):
    reply = '\ufeff{"ws": "wss://bot.invalid/?a=1", "keys": [{"value": "auth_tokens/1"}]}'
    request, address = enter(reply, url="ws", token="keys.0.value", **keys)
    assert (request.address.headers, address) == ({"X-Key": KEY}, Address(url, headers))


def test_the_agents_headers_do_not_go_to_an_app_on_another_server():
    request, address = enter(
        '{"value": "ek_1"}', "wss://model.invalid/", token="value", headers={"X-App": "1"}
    )
    assert request.address.headers == {"X-App": "1"}
    assert address == Address("wss://model.invalid/", {"X-Key": KEY, "Authorization": "Bearer ek_1"})


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ('{"wsUrl": "wss://bot.invalid"}', "no text at `ws`.*Its keys are: wsUrl"),
        ("<html>", "no JSON object"),
        ('{"ws": "ws://bot.invalid"}', "unencrypted"),
        ('{"ws": "https://bot.invalid"}', "planned for wss://"),
        ('{"ws": "/talk", "token": "a\\r\\nb"}', "not one line"),
    ],
)
def test_a_reply_that_leads_nowhere_says_why(reply, cause):
    with pytest.raises(Unreachable, match=cause):
        enter(reply, url="ws", token="token")


@pytest.mark.parametrize(
    ("connect", "cause"),
    [
        ({"url": "ws"}, "one of `post` and `get`"),
        ({"post": "app.invalid", "url": "ws"}, "not http://"),
        ({"post": "https://app.invalid", "token": "t"}, "or else `agent.url`"),
        ({"post": "https://app.invalid", "url": "wss://bot.invalid"}, "where the address is in the reply"),
        ({"get": "https://app.invalid", "url": "ws", "body": {}}, "`body` goes with `post`"),
    ],
)
def test_a_mistake_in_connect_is_named_before_the_call(tmp_path, connect, cause):
    with pytest.raises(InputError, match=cause):
        make_plans(write_scenario(tmp_path, agent={"connect": connect}, greeting="required"), Overrides())


@pytest.mark.live
def test_a_page_gets_the_handshakes_cookies_and_sees_a_drop_as_a_drop():
    async def dropping(request):
        socket = web.WebSocketResponse()
        socket.set_cookie("shard", "7")
        await socket.prepare(request)
        await socket.receive()
        request.transport.close()
        return socket

    class Passing:
        def dialled(self, socket, failure): ...

        def from_agent(self, socket, message):
            socket.to_page.put_nowait(message)

        def from_page(self, socket, message):
            socket.to_agent.put_nowait(message)

    async def as_a_page(http, host):
        relay = Relay(Passing(), http)
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", relay.port)
            writer.write(f"CONNECT {host} HTTP/1.1\r\n\r\n".encode())
            await reader.readuntil(b"\r\n\r\n")
            upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13"
            writer.write(
                f"GET / HTTP/1.1\r\nHost: {host}\r\n{upgrade}\r\nSec-WebSocket-Key: {'A' * 22}==\r\n\r\n".encode()
            )
            head = await reader.readuntil(b"\r\n\r\n")
            writer.write(b"\x81\x80\0\0\0\0")  # an empty text frame
            with contextlib.closing(writer):
                return head, await asyncio.wait_for(reader.read(), 10)
        finally:
            await relay.close()

    with served({"/": dropping}) as host:
        head, frames = dial(lambda http: as_a_page(http, host))
    assert b"Set-Cookie: shard=7" in head
    assert frames == b""  # no close frame, so a browser reports 1006
