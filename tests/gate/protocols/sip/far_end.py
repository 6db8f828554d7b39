"""The far end of a SIP call, played by the test. It shares no code with the caller."""

import re

from gate.model.signalling import Signal
from gate.protocols import Config
from gate.protocols.sip import Sip
from gate.protocols.sip.caller import Caller
from gate.protocols.sip.dial import Dial
from gate.protocols.sip.phone import Phone

SERVER, MEDIA = ("127.0.0.1", 5060), ("127.0.0.1", 4000)
TAG = "far"


def sdp(types="0 101", *lines, address=MEDIA, profile="RTP/AVP"):
    head = ["v=0", "o=- 1 1 IN IP4 127.0.0.1", "s=-", f"c=IN IP4 {address[0]}", "t=0 0"]
    media = [f"m=audio {address[1]} {profile} {types}", "a=rtpmap:101 telephone-event/8000", *lines]
    return "".join(f"{line}\r\n" for line in (*head, *media))


def header(message, name):
    found = re.search(rf"^{name}: (.*)\r$", message, re.M)
    return found and found[1]


def written(first_line, headers, body=""):
    return "\r\n".join([first_line, *headers, f"Content-Length: {len(body)}", "", body]).encode()


def response(request, status, *headers, body="", tag=TAG):
    copied = [f"{name}: {header(request, name)}" for name in ("Via", "From", "Call-ID", "CSeq")]
    to = header(request, "To")
    to += "" if "tag=" in to else f";tag={tag}"
    return written(f"SIP/2.0 {status}", [*copied, f"To: {to}", *headers], body)


def request(invite, method, number, *headers, body=""):
    """A request in the dialog that `invite` set up."""
    common = [
        f"Via: SIP/2.0/UDP 127.0.0.1;branch=z9hG4bK{method}{number}",
        f"From: {header(invite, 'To')};tag={TAG}",
        f"To: {header(invite, 'From')}",
        f"Call-ID: {header(invite, 'Call-ID')}",
        f"CSeq: {number} {method}",
    ]
    return written(f"{method} {header(invite, 'Contact')[1:-1]} SIP/2.0", [*common, *headers], body)


def phone_for(protocol, url, headers=None):
    dial = Dial.of(url, headers or {}, protocol.options)
    caller = Caller(dial, dial.transport or "udp", ("127.0.0.1", 5070), 6000, "X-Build")
    return Phone(caller, protocol.sender)


class Line:
    """A phone that has just dialled, on the virtual clock."""

    def __init__(self, url="sip:agent@example.com", headers=None, **options):
        self.protocol = Sip(Config(options=options))
        self.phone = phone_for(self.protocol, url, headers)
        self.caller = self.phone.caller
        self.now_ms = 7000.0
        self.hops, self.signals, self.packets = [], [], []
        self.caller.invite(self.now_ms)
        (self.invite,) = self.sent()

    @property
    def events(self):
        return [event for signal in self.signals for event in signal.events]

    def sent(self):
        for _, incoming in self.phone.incoming(self.now_ms):
            (self.signals if isinstance(incoming, Signal) else self.packets).append(incoming)
        due = self.caller.outbox.due(self.now_ms)
        self.hops = [hop for _, hop in due]
        return [data.decode() for data, _ in due]

    def give(self, message):
        """Returns what the phone sends in reply."""
        self.phone.receive_sip(self.now_ms, message, SERVER)
        return self.sent()

    def rtp(self, data, source=MEDIA):
        self.phone.receive_rtp(self.now_ms, bytes(data), source)
        self.sent()

    def answer(self, *headers, body=None):
        contact = "Contact: <sip:agent@127.0.0.1:5062>"
        return self.give(
            response(self.invite, "200 OK", contact, *headers, body=sdp() if body is None else body)
        )

    def ask(self, method, number, *headers, body=""):
        return self.give(request(self.invite, method, number, *headers, body=body))

    def hang_up(self):
        self.caller.hang_up(self.now_ms)
        return self.sent()

    def retransmissions(self):
        """Run the clock until the phone gives up. Returns when it sent what, and to where."""
        start_ms, times = self.now_ms, []
        while (wake_ms := self.caller.outbox.wake_ms) < start_ms + 1e6:
            self.now_ms = wake_ms
            times += [(wake_ms - start_ms, message.split()[0], *self.hops) for message in self.sent()]
        return times


def methods(messages):
    return [message.split()[1] if message.startswith("SIP/") else message.split()[0] for message in messages]
