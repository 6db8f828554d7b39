"""The addresses that a call's requests carry, before and after it is answered."""

import ipaddress
import secrets
from dataclasses import dataclass, field

from sipmessage import URI, Response

from gate.protocols.sip import messages
from gate.protocols.sip.dial import transport_of
from gate.protocols.sip.outbox import Hop


@dataclass
class Dialog:
    """The far end of a call: at first the address that was dialled, and then whoever answered."""

    target: str  # the URI that requests are sent to
    to: str  # the To header, with the far end's tag once it has answered
    routes: list[str] = field(default_factory=list)  # the proxies that asked to stay in the path
    ack: bytes = field(default=b"", repr=False)  # of its answer, which is sent again whenever that is
    acks_sent: int = 0

    def answered_by(self, response: Response) -> "Dialog":
        """Return the dialog that a 2xx response sets up."""
        contacts, routes = (messages.addresses(response, name) for name in ("Contact", "Record-Route"))
        return Dialog(contacts[0] if contacts else self.target, response.headers["To"], routes[::-1])

    @property
    def hop(self) -> Hop:
        """The next hop, if it is an IP address on UDP. All else goes through the server that was dialled."""
        try:
            uri = URI.parse(self.routes[0] if self.routes else self.target)
            host, port = str(ipaddress.ip_address(uri.host.strip("[]"))), uri.port or 5060
            return (host, port) if transport_of(uri) in (None, "udp") and port < 1 << 16 else None
        except ValueError:
            return None


@dataclass
class Transaction:
    """A request of ours."""

    method: str
    dialog: Dialog
    number: int  # its CSeq
    branch: str = field(default_factory=lambda: f"z9hG4bK{secrets.token_hex(8)}")
    credentials: list[tuple[str, str]] = field(default_factory=list, repr=False)
    challenged_by: set[tuple[str, str]] = field(default_factory=set)  # the realms of its earlier attempts
    attempt: int = 1
    status: int = 0  # of its latest response

    @property
    def key(self) -> tuple[str, str]:
        """What its responses are matched by."""
        return self.branch, self.method
