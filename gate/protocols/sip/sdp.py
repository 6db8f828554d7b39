"""Reads the parts of a session description (RFC 8866) that an audio call needs."""

import base64
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from player.rtp import CODECS

# RFC 3551's fixed payload types for audio, which need no `rtpmap` line.
_OTHER_FIXED = {3: "gsm", 4: "g723", 13: "cn", 15: "g728", 18: "g729"}
_DIRECTIONS = ("sendrecv", "sendonly", "recvonly", "inactive")
_CRYPTO = re.compile(r"a=crypto:(\d{1,9}) +(\S+) +inline:([\w+/]{40})(?:\|[\d^]+)?(?: |$)", re.A)
SUITES = ("AES_CM_128_HMAC_SHA1_80", "AES_CM_128_HMAC_SHA1_32")


class Format(NamedTuple):
    """What a payload type stands for."""

    name: str  # in lower case
    clock_hz: int


FIXED_TYPES = {number: Format(name, 8000) for number, name in _OTHER_FIXED.items()} | {
    codec.payload_type: Format(name, codec.clock_hz)
    for name, codec in CODECS.items()
    if codec.payload_type is not None
}


class Crypto(NamedTuple):
    """An SDES line (RFC 4568): the SRTP key that its writer sends with."""

    tag: int
    suite: str
    key: bytes


@dataclass
class Section:
    """One `m=` line, and what applies to it."""

    kind: str = ""
    port: int = 0
    profile: str = ""
    numbers: list[str] = field(default_factory=list)  # its payload types, the preferred one first
    host: str = ""
    direction: str = "sendrecv"
    named: dict[int, Format] = field(default_factory=dict)
    crypto: list[Crypto] = field(default_factory=list)  # the lines that we can use

    @property
    def formats(self) -> dict[int, Format]:
        """The payload types whose meaning is known, the preferred one first."""
        known = {str(number): (number, meaning) for number, meaning in (FIXED_TYPES | self.named).items()}
        return dict(known[number] for number in self.numbers if number in known)

    @property
    def encrypted(self) -> bool:
        """Whether its profile demands SRTP."""
        return "SAVP" in self.profile.upper()


def sections(body: bytes) -> list[Section]:
    """Read a description, also from within a multipart body. Lines that make no sense are left out."""
    session = current = Section()
    found = []
    for line in map(str.strip, body.decode(errors="replace").splitlines()):
        if media := re.fullmatch(r"m=(\w+) +(\d{1,5})(?:/\d+)? +(\S+)(.*)", line, re.A):
            port = int(media[2]) if int(media[2]) < 1 << 16 else 0
            current = Section(media[1], port, media[3], media[4].split(), session.host, session.direction)
            found.append(current)
        elif address := re.match(r"c=IN +IP[46] +([^\s/]+)", line):
            current.host = address[1]
        elif line.removeprefix("a=") in _DIRECTIONS:
            current.direction = line.removeprefix("a=")
        elif named := re.match(r"a=rtpmap: *(\d{1,3}) +([\w.-]+)/(\d{1,6})", line, re.A):
            if int(named[1]) < 128:
                current.named[int(named[1])] = Format(named[2].lower(), int(named[3]))
        elif (crypto := _CRYPTO.match(line)) and crypto[2] in SUITES:
            current.crypto.append(Crypto(int(crypto[1]), crypto[2], base64.urlsafe_b64decode(crypto[3])))
    return found


def audio_in(found: list[Section]) -> Section | None:
    """Return the first audio stream that is in use."""
    return next((section for section in found if section.kind == "audio" and section.port), None)
