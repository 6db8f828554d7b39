"""The offers and answers (RFC 3264) that settle a call's codec, addresses and keys."""

import base64
import ipaddress
import secrets
from dataclasses import dataclass, field

from gate.protocols.sip import sdp
from gate.protocols.sip.sdp import Crypto, Format, Section
from player.rtp import CODECS, KEYS

Endpoint = tuple[str, int]  # a host and a port

_OPUS_TYPE = 111
_KEYS_TYPES = {8000: 101, 48_000: 102}  # by clock rate
_ANSWERED_WITH = {"sendonly": "recvonly", "recvonly": "sendonly"}


@dataclass(frozen=True)
class Agreement:
    """How the caller sends and receives audio, until the next offer."""

    address: Endpoint  # where the far end wants our audio
    sending: bool  # false while it has us on hold
    codec: str
    send_types: dict[str, int]  # for `codec`, and for key presses if it takes them
    formats: dict[int, Format]  # of what it may send
    own_key: Crypto | None = field(repr=False)
    their_key: Crypto | None = field(repr=False)


class Negotiation:
    """Our side of the exchange. A description that cannot be used raises ValueError, which says why."""

    def __init__(self, codecs: tuple[str, ...], address: Endpoint, *, encrypt: bool, insist: bool) -> None:
        """With `insist`, an answer in plain RTP to an offer of SRTP is refused."""
        self.agreement: Agreement | None = None
        self.encrypt = encrypt
        self._insist = insist
        self._codecs = codecs
        self.address = address
        self._key = Crypto(1, sdp.SUITES[0], secrets.token_bytes(30))
        self._formats: dict[int, Format] = {}
        for name in codecs:
            _, clock_hz, fixed = CODECS[name]
            self._formats[_OPUS_TYPE if fixed is None else fixed] = Format(name, clock_hz)
        self._formats |= {_KEYS_TYPES[hz]: Format(KEYS, hz) for _, hz in self._formats.values()}
        self._refused: list[str | None] = [None]  # each `m=` line of the call, with None in our audio's place
        self._session_id, self._version = secrets.randbits(31), 0
        self._described: list[str] = []

    def offer(self) -> bytes:
        """Return our offer."""
        return self._describe("sendrecv")

    def take_answer(self, body: bytes) -> None:
        """Take the far end's answer to our offer."""
        audio = self._usable(sdp.audio_in(sdp.sections(body)))
        if audio.encrypted and not self.encrypt:
            raise ValueError("SDP that demands SRTP. Set `srtp: true` under `agent.options`")
        self._agree(audio, audio.crypto[0] if audio.crypto and self.encrypt else None)

    def answer(self, body: bytes) -> bytes:
        """Take an offer of the far end's, and return our answer."""
        found = sdp.sections(body)
        audio = self._usable(sdp.audio_in(found))
        name, _ = first = next(f for f in audio.formats.values() if f.name in self._codecs)
        wanted = (first, Format(KEYS, CODECS[name].clock_hz))
        self._formats = {number: f for number, f in audio.formats.items() if f in wanted}
        self._refused = [
            None if s is audio else f"m={s.kind} 0 {s.profile} {' '.join(s.numbers)}" for s in found
        ]
        self._agree(audio, audio.crypto[0] if audio.crypto and (audio.encrypted or self.encrypt) else None)
        return self._describe(_ANSWERED_WITH.get(audio.direction, audio.direction))

    def _usable(self, audio: Section | None) -> Section:
        if audio is None:
            raise ValueError("SDP with no audio stream")
        try:
            ipaddress.ip_address(audio.host)
        except ValueError:
            raise ValueError("SDP that gives no IP address for its audio") from None
        if not any(name in self._codecs for name, _ in audio.formats.values()):
            raise ValueError(f"SDP with none of the codecs {', '.join(self._codecs)}")
        if not audio.crypto and audio.encrypted:
            raise ValueError(f"SDP that asks for SRTP, and has no SDES key for {' or '.join(sdp.SUITES)}")
        if not audio.crypto and self.encrypt and self._insist:
            raise ValueError("SDP for unencrypted audio, which `srtp: true` forbids")
        return audio

    def _agree(self, audio: Section, key: Crypto | None) -> None:
        formats = audio.formats
        number, (codec, _) = next(item for item in formats.items() if item[1].name in self._codecs)
        keys = {f.name: n for n, f in formats.items() if f == (KEYS, CODECS[codec].clock_hz)}
        self.encrypt = key is not None
        if key:
            self._key = key._replace(key=self._key.key)
        self.agreement = Agreement(
            (audio.host, audio.port),
            audio.direction in ("sendrecv", "recvonly")
            and not ipaddress.ip_address(audio.host).is_unspecified,
            codec,
            {codec: number, **keys},
            # It should send with our numbers, but many use their own. The last codec may still be on its way.
            sdp.FIXED_TYPES | (self.agreement.formats if self.agreement else {}) | formats | self._formats,
            self._key if key else None,
            key,
        )

    def _describe(self, direction: str) -> bytes:
        host, port = self.address
        profile = "RTP/SAVP" if self.encrypt else "RTP/AVP"
        audio = [f"m=audio {port} {profile} {' '.join(map(str, self._formats))}"]
        for number, (name, clock_hz) in self._formats.items():
            shown = name if name in ("opus", KEYS) else name.upper()
            audio.append(f"a=rtpmap:{number} {shown}/{clock_hz}{'/2' if name == 'opus' else ''}")
            audio += [f"a=fmtp:{number} 0-15"] if name == KEYS else []
        if self.encrypt:
            tag, suite, key = self._key
            audio.append(f"a=crypto:{tag} {suite} inline:{base64.b64encode(key).decode()}")
        audio += ["a=ptime:20", f"a={direction}"]
        lines = [line for other in self._refused for line in ([other] if other else audio)]
        self._version += lines != self._described  # the version says whether anything has changed
        self._described = lines
        address = f"IN IP{6 if ':' in host else 4} {host}"
        head = ["v=0", f"o=- {self._session_id} {self._version} {address}", "s=-", f"c={address}", "t=0 0"]
        return "".join(f"{line}\r\n" for line in (*head, *lines)).encode()
