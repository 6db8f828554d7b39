"""SIP, with the gate as the calling phone. `caller` does the signalling, and `stream` the RTP."""

from collections.abc import Iterable

from gate.model.wire import Message, Unreachable
from gate.protocols.base import Config, Output, Post, Protocol
from gate.protocols.sip.dial import Options
from player.codecs import Samples
from player.rtp_sender import RtpSender

# With the headers of 50 packets a second.
_BPS = {"opus": 52_000.0, "pcmu": 84_000.0, "pcma": 84_000.0, "g722": 84_000.0}


class Sip(Protocol):
    """Only audio, keys and the hang-up can be observed. The SIP transport runs the signalling, unshaped."""

    handshake = True  # Ready is the answer, so the recording holds the ringing too
    player = "jitter"
    sends_dtmf = True
    option_names = ("user", "password", "from", "proxy", "codecs", "srtp", "address", "rtp_ports")

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.options = Options.read(config)
        self.sender = RtpSender(self.options.codecs[0])
        self.wire_bps = (_BPS[self.options.codecs[0]],) * 2
        self.left_open = False  # the transport sets it

    @classmethod
    def transport(cls, url: str) -> str:
        """Name the SIP transport, for a SIP address."""
        if not url.lower().startswith("sip"):
            raise ValueError("needs a SIP address, such as sip:agent@example.com")
        return "sip"

    def rtp_sender(self) -> RtpSender:
        """Return the sender, whose codec follows the negotiation."""
        return self.sender

    async def end_call(self, post: Post) -> None:
        """Report a hang-up that the far end never confirmed."""
        if self.left_open:
            raise Unreachable("the far end did not confirm our hang-up")

    def receive(self, now_ms: float, message: Message) -> Iterable[Output]:
        """Never called: signalling reaches the session as a Signal, and audio as a Packet."""
        return ()

    def send_audio(self, now_ms: float, samples: Samples) -> None:
        """Never called: the microphone's frames go to `sender`."""

    def send_dtmf(self, now_ms: float, digit: str) -> None:
        """Press a key."""
        self.sender.press(digit)
