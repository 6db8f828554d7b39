"""What every transport does, and what it hands to the session."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from gate.events import Closed
from gate.live.transports.http import Http
from gate.model.signalling import Signal
from gate.model.wire import Message, Packet
from gate.protocols import Address, Protocol


class Flood(str):
    """The agent went past a ceiling of the transport. The text says which."""


Incoming = Message | Packet | Signal | Closed | Flood
# Takes what came, and when, on the clock of `time.perf_counter`.
Listener = Callable[[Incoming, float], None]


class Transport(ABC):
    """Carries a call's messages and packets to and from the agent."""

    @abstractmethod
    async def connect(self, http: Http, address: Address, protocol: Protocol) -> None:
        """Dial the agent. May raise Unreachable."""

    @abstractmethod
    def listen(self, listener: Listener) -> None:
        """Start handing on what comes, beginning with whatever came since `connect`."""

    @abstractmethod
    def send(self, message: Message | Packet) -> None:
        """Send a message or a packet, without waiting."""

    def failure(self, *, waited: bool) -> str | None:
        """Say why the call must end as inconclusive. `waited` means that it is over, or a turn has timed out."""
        return None

    @abstractmethod
    async def close(self) -> None:
        """Send what is left if the agent takes it promptly, and hang up."""
