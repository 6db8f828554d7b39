"""The SIP transport's sockets, against servers on loopback."""

import asyncio
import socket

import dns.asyncresolver
import dns.message
import dns.rrset
import pytest

from gate.live.transports.sip import SipTransport
from gate.model.wire import Unreachable
from gate.protocols import Address, Config
from gate.protocols.sip import Sip
from tests.gate.protocols.sip.far_end import response, sdp

pytestmark = pytest.mark.live


class Answering(asyncio.DatagramProtocol):
    def __init__(self, answer):
        self._answer = answer

    def connection_made(self, transport):
        self._transport = transport

    def datagram_received(self, data, source):
        if reply := self._answer(data):
            self._transport.sendto(reply, source)


async def udp_server(answer):
    loop = asyncio.get_running_loop()
    transport, _ = await loop.create_datagram_endpoint(lambda: Answering(answer), ("127.0.0.1", 0))
    return transport, transport.get_extra_info("sockname")[1]


def pick_up(data):
    body = sdp(address=("0.0.0.0", 4000)) if data.startswith(b"INVITE") else ""
    return None if data.startswith(b"ACK") else response(data.decode(), "200 OK", body=body)


async def dial(url, then=None):
    """Returns whether the call was left open."""
    transport, protocol = SipTransport(None, ""), Sip(Config())
    try:
        await transport.connect(None, Address(url), protocol)
        await (then() if then else asyncio.sleep(0))
    finally:
        await transport.close()
    return protocol.left_open


def test_srv_records_are_tried_in_order_of_priority(monkeypatch):
    async def run():
        heard = []
        agent, port = await udp_server(lambda data: heard.append(data[:3]) or pick_up(data))
        # Connected to itself, this socket holds a port that refuses everybody else.
        closed = socket.socket(type=socket.SOCK_DGRAM)
        closed.bind(("127.0.0.1", 0))
        closed.connect(closed.getsockname())

        def look_up(data):
            reply = dns.message.make_response(dns.message.from_wire(data))
            if (name := str(reply.question[0].name)) == "_sip._udp.agent.test.":
                records = (f"20 0 {port} 127.0.0.1.", f"10 0 {closed.getsockname()[1]} 127.0.0.1.")
                reply.answer.append(dns.rrset.from_text(name, 60, "IN", "SRV", *records))
            return reply.to_wire()

        names, names_port = await udp_server(look_up)
        resolver = dns.asyncresolver.Resolver(configure=False)
        resolver.port, resolver.nameservers = names_port, ["127.0.0.1"]
        monkeypatch.setattr(dns.asyncresolver, "default_resolver", resolver)
        # If the records were missed, the name itself must not be looked up outside.
        real = socket.getaddrinfo
        monkeypatch.setattr(socket, "getaddrinfo", lambda *a: real(*a[:5], socket.AI_NUMERICHOST))
        with closed:
            assert not await dial("sip:a@agent.test")
            with pytest.raises(Unreachable, match="refused"):
                await dial(f"sip:a@127.0.0.1:{closed.getsockname()[1]}")
        agent.close()
        names.close()
        assert heard == [b"INV", b"ACK", b"BYE"]

    asyncio.run(run())


def test_the_bye_takes_a_new_connection_if_the_old_one_was_dropped():
    async def run():
        heard, dropped = [], asyncio.Event()

        async def serve(reader, writer):
            while not heard or heard[-1] == b"INV" or dropped.is_set():
                head = await reader.readuntil(b"\r\n\r\n")
                await reader.readexactly(int(head.split()[-1]))
                heard.append(head[:3])
                writer.write(pick_up(head) or b"")
                if heard[-1] == b"BYE":
                    break
            writer.close()
            await asyncio.sleep(0.05)
            dropped.set()

        async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
            url = f"sip:a@127.0.0.1:{server.sockets[0].getsockname()[1]};transport=tcp"
            assert not await dial(url, dropped.wait)
        assert heard == [b"INV", b"ACK", b"BYE"]

    asyncio.run(run())
