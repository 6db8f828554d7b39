"""How a peer finds its path. Every socket here is on 127.0.0.1."""

import asyncio
import contextlib
import re
import socket

import pytest
from aioice import stun

from gate.live.transports import aiortc_hooks, peer
from gate.live.transports.peer import Peer
from gate.model.wire import Packet, Unreachable
from gate.protocols.base import IceServer

pytestmark = pytest.mark.live
LOCAL = "http://127.0.0.1"


def ignore(packet, at_s):
    pass


def test_an_agent_that_signals_on_loopback_but_has_its_media_elsewhere_is_reached(monkeypatch):
    # As in a container: its candidate is not loopback, and it cannot reach ours.
    monkeypatch.setattr(aiortc_hooks, "host_addresses", lambda: ["127.0.0.1"])
    monkeypatch.setattr(peer, "_LOOPBACK_ONLY_S", 0.2)

    async def call():
        heard = asyncio.Queue()
        caller, agent = (
            Peer(LOCAL, [], lambda packet, at_s: heard.put_nowait(packet)),
            Peer(LOCAL, [], ignore),
        )
        try:
            caller.add_audio()
            voice = agent.add_audio()
            answer = await agent.answer(re.sub(r"a=candidate.*\n", "", await caller.offer()))
            monkeypatch.setattr(peer, "is_loopback", lambda host: False)
            await caller.accept(answer)
            await asyncio.sleep(0.1)
            assert caller.connection.connectionState != "connected", "loopback alone is tried first"
            await asyncio.gather(caller.connected(), agent.connected())
            agent.send(voice, Packet(0, 7, 960, b"opus"))
            return await asyncio.wait_for(heard.get(), 5)
        finally:
            await asyncio.gather(caller.close(), agent.close())

    packet = asyncio.run(call())
    assert (packet.sequence, packet.timestamp, packet.payload) == (7, 960, b"opus")


async def allocate(reader, writer):
    """A TURN server over TCP that grants whatever it is asked."""
    with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError):
        while head := await reader.readexactly(20):
            asked = stun.parse_message(head + await reader.readexactly(int.from_bytes(head[2:4])))
            answer = stun.Message(asked.message_method, stun.Class.RESPONSE, asked.transaction_id)
            answer.attributes["XOR-RELAYED-ADDRESS"] = writer.get_extra_info("sockname")
            answer.attributes["XOR-MAPPED-ADDRESS"] = writer.get_extra_info("peername")
            answer.attributes["LIFETIME"] = 600
            writer.write(bytes(answer))


def test_every_server_of_a_pasted_list_is_asked_so_that_tcp_is_reached_where_udp_is_blocked(monkeypatch):
    monkeypatch.setattr(aiortc_hooks, "host_addresses", list)

    async def offer():
        with socket.socket(type=socket.SOCK_DGRAM) as blocked:
            blocked.bind(("127.0.0.1", 0))
            async with await asyncio.start_server(allocate, "127.0.0.1") as relay:
                udp, tcp = blocked.getsockname()[1], relay.sockets[0].getsockname()[1]
                urls = [
                    f"stun:127.0.0.1:{udp}",
                    f"turn:127.0.0.1:{udp}",
                    f"turn:127.0.0.1:{tcp}?transport=tcp",
                ]
                caller = Peer(
                    LOCAL, [IceServer(url, "user", "password") for url in ["turn:?", *urls]], ignore
                )
                caller.add_audio()
                try:
                    return await caller.offer(), tcp
                finally:
                    await caller.close()

    sdp, port = asyncio.run(offer())
    assert re.findall(r"(\d+) typ relay", sdp) == [str(port)]


@pytest.mark.parametrize(
    "answer", ["", "<html>", "a=rtpmap:96 opus/48000/2", "m=audio\na=rtpmap:96 opus/48000/2"]
)
def test_an_answer_that_is_no_usable_sdp_is_a_call_that_could_not_be_placed(answer):
    async def dial():
        caller = Peer(LOCAL, [], ignore)
        caller.add_audio()
        try:
            await caller.offer()
            await caller.accept(answer)
        finally:
            await caller.close()

    with pytest.raises(Unreachable, match="SDP"):
        asyncio.run(dial())
