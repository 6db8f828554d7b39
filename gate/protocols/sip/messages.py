"""Reads and writes SIP messages. `sipmessage` parses them, once the forms that it refuses have been tidied."""

import re
from collections.abc import Iterable

from sipmessage import Message, Request, Response

from gate.model.redaction import BLANK

Headers = Iterable[tuple[str, str]]
MAX_BYTES = 1 << 16

_BLANK_LINE = re.compile(rb"\r?\n\r?\n")
_LENGTH = re.compile(rb"^(?:content-length|l)[ \t]*:\s*(\d{1,18})", re.I | re.M)
_CREDENTIALS = re.compile(
    r"^((?:proxy-|www-)?(?:authorization|authenticate|authentication-info)[ \t]*:).*(?:\n[ \t].*)*",
    re.I | re.M,
)
_MEDIA_KEYS = re.compile(r"(inline:|^k=|^a=key-mgmt:|^a=ice-pwd:)[^|;\r\n]+", re.I | re.M)


def parse(data: bytes) -> Request | Response:
    """Read one message. Raise ValueError, saying what it lacks, if it cannot be acted on."""
    head, body, *_ = [*_BLANK_LINE.split(data.lstrip(), 1), b""]
    first, *lines = re.split(r"\r?\n", re.sub(r"\r?\n[ \t]+", " ", head.decode(errors="replace")).strip())
    if re.fullmatch(r"SIP/2.0 \d+", first):
        first += " "  # the phrase may be empty
    lines = [re.sub(r"^(\S+)[ \t]+:", r"\1:", line) for line in lines]
    if length := _LENGTH.search(head):
        body = body[: int(length[1])]
    try:
        message = Message.parse("\r\n".join([first, *lines, "", ""]).encode() + body)
    except ValueError:
        raise ValueError("a message that is not SIP") from None
    for name in ("Via", "From", "To", "Call-ID", "CSeq"):
        if not message.headers.get(name):
            raise ValueError(f"a SIP message with no {name} header")
    try:
        _ = message.cseq
    except ValueError:
        raise ValueError("a SIP message whose CSeq header is not a number and a method") from None
    if isinstance(message, Response) and not 100 <= message.code < 700:
        raise ValueError("a SIP response whose status is not between 100 and 699")
    return message


def take_message(stream: bytearray) -> bytes | None:
    """Remove the first whole message from what a TCP connection has brought. None if there is none yet."""
    del stream[: len(stream) - len(stream.lstrip())]  # keep-alives
    size = MAX_BYTES  # past this, what has come is handed on as it is, so that the buffer stays small
    if blank_line := _BLANK_LINE.search(stream):
        length = _LENGTH.search(stream, 0, blank_line.start())
        size = min(size, blank_line.end() + (int(length[1]) if length else 0))
    if len(stream) < size:
        return None
    message = bytes(stream[:size])
    del stream[:size]
    return message


def compose(first_line: str, headers: Headers, sdp: bytes = b"") -> bytes:
    """Write a message. Addresses stay as text, because a proxy may need its Record-Route back to the letter."""
    lines = [first_line, *(f"{name}: {value}" for name, value in headers)]
    lines += ["Content-Type: application/sdp"] if sdp else []
    return "\r\n".join([*lines, f"Content-Length: {len(sdp)}", "", ""]).encode() + sdp


def response_to(request: Request, status: str, headers: Headers = (), sdp: bytes = b"") -> bytes:
    """Write the response to a request. `status` is the code and its phrase."""
    names = ("Via", "Record-Route", "From", "To", "Call-ID", "CSeq")
    copied = [(name, value) for name in names for value in request.headers.getlist(name)]
    return compose(f"SIP/2.0 {status}", [*copied, *headers], sdp)


def parameter(value: str, name: str) -> str:
    """Return the first parameter of that name in a header or URI, such as `branch`; empty if there is none."""
    found = re.search(rf";\s*{name}\s*=\s*([^;,>\s]+)", value, re.I)
    return found[1] if found else ""


def tag(message: Message, header: str) -> str:
    """Return the tag of the From or To header."""
    return parameter(message.headers[header].rpartition(">")[2], "tag")


def addresses(message: Message, header: str) -> list[str]:
    """Return the URIs in a header such as Contact or Record-Route, in order."""
    found = []
    for value in message.headers.getlist(header):
        value = re.sub(r'"(?:[^"\\]|\\.)*"', "", value)  # display names
        found += re.findall(r"<([^<>\s]+)>", value) or re.findall(r"^[^;,\s]+", value)
    return found


def for_timeline(data: bytes) -> str:
    """Return a message as text, without its digest headers and media keys."""
    text = data.decode(errors="replace").replace("\r\n", "\n")
    return _MEDIA_KEYS.sub(rf"\1{BLANK}", _CREDENTIALS.sub(rf"\1 {BLANK}", text)).strip()
