"""Finds the credentials in an agent's definition, and keeps the user's own on the host they were meant for."""

import ipaddress
import re
import string
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

_SECRET_NAME = re.compile(r"secret|password|authorization|credentials?$|headers$|token$|key(_?id)?$", re.I)
# Under these lies a tool's JSON Schema, which names a password without holding one.
_SCHEMAS = ("parameters", "properties", "parametersJsonSchema")
_SECURE = ("https", "wss")


def credentials_in(value: Any, *, secret: bool = False) -> Iterator[str]:
    """Texts under names such as `api_key` or `headers`, and the passwords and query values of URLs."""
    if isinstance(value, dict):
        for name, inner in value.items():
            if secret or name not in _SCHEMAS:
                yield from credentials_in(inner, secret=secret or bool(_SECRET_NAME.search(str(name))))
    elif isinstance(value, list):
        for inner in value:
            yield from credentials_in(inner, secret=secret)
    elif isinstance(value, str):
        if secret:
            yield from (value, *re.findall(r"(?<= )\S{8,}$", value))  # also without its `Bearer`
        elif url := re.fullmatch(r"(?:http|ws)s?://(?:([^/@\s]*)@)?[^?\s]*(?:\?(\S*))?", value):
            yield from filter(None, (url[1], url[2], *(given for _, given in parse_qsl(url[2] or ""))))


def checked_socket_url(asked: str, given: str) -> str:
    """A WebSocket address that the server at `asked` handed out. ValueError says why it is not dialled."""
    try:
        old, new = urlsplit(asked), urlsplit(given)
        valid = new.scheme in ("ws", "wss") and new.hostname and new.port != 0 and given.isprintable()
    except ValueError:
        valid = False
    if not valid:
        raise ValueError("an address that is not ws:// or wss://")
    if old.scheme in _SECURE and new.scheme == "ws" and new.hostname != old.hostname:
        raise ValueError(f"an unencrypted ws:// address on another host, {new.hostname}. It must be wss://")
    return given


def same_server(one: str, other: str) -> bool:
    """Whether headers meant for one address may go to the other."""
    return _server(one) == _server(other)


def is_secure(url: str) -> bool:
    """Say whether an address is reached over TLS."""
    return urlsplit(url).scheme in _SECURE


def is_loopback(host: str | None) -> bool:
    """Say whether a host is this machine, without looking it up."""
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


def sent_url(url: str) -> str:
    """Return a URL as it is requested: byte for byte, with only what HTTP forbids escaped."""
    parts = urlsplit(url)
    path, query = (quote(part, safe=string.punctuation) for part in (parts.path, parts.query))
    return parts._replace(path=path, query=query, fragment="").geturl()


def _server(url: str) -> tuple[bool, str | None, int]:
    parts, secure = urlsplit(url), is_secure(url)
    return secure, parts.hostname, parts.port or (443 if secure else 80)
