"""Finds the credentials in an agent's definition, and keeps the user's own on the host they were meant for."""

import ipaddress
import re
import string
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

from gate.model.redaction import Secrets
from gate.model.wire import Unreachable

_SECRET_NAME = re.compile(r"secret|password|authorization|credentials?$|headers$|token$|key(_?id)?$", re.I)
# Under these lies a tool's JSON Schema, which names a password without holding one.
_SCHEMAS = ("parameters", "properties", "parametersJsonSchema")
_SECURE = ("https", "wss")
_PATH_TOKEN_CHARS = 16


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


def checked_url(asked: str, given: str, kind: str = "ws") -> str:
    """Check a `ws` or `http` address that the server at `asked` handed out. ValueError says what is wrong."""
    if not is_address(given, (kind, f"{kind}s")):
        raise ValueError(f"an address that is not {kind}:// or {kind}s://")
    old, new = urlsplit(asked), urlsplit(given)
    if old.scheme in _SECURE and new.scheme == kind and new.hostname != old.hostname:
        raise ValueError(
            f"an unencrypted {kind}:// address on another host, {new.hostname}. It must be {kind}s://"
        )
    return given


def issued_url(asked: str, given: object, key: str, secrets: Secrets, kind: str = "ws") -> str:
    """Check the address under `key` in the answer from `asked`, and keep its secrets. May raise Unreachable."""
    if not isinstance(given, str):
        raise Unreachable(f"the answer of {urlsplit(asked).hostname} holds no `{key}`")
    try:
        url = checked_url(asked, given.strip(), kind)
    except ValueError as error:
        raise Unreachable(f"the answer's `{key}` is {error}") from None
    keep_secret(url, secrets)
    return url


def keep_secret(url: str, secrets: Secrets) -> None:
    """Keep whatever may be a token in an address that was made for this call out of what is saved."""
    secrets.add_url(url)
    for part in urlsplit(url).path.split("/"):
        if len(part) >= _PATH_TOKEN_CHARS:
            secrets.add(part)


def same_server(one: str, other: str) -> bool:
    """Whether headers meant for one address may go to the other."""
    return _server(one) == _server(other)


def is_address(url: str, schemes: tuple[str, ...]) -> bool:
    """Say whether a URL can be dialled: it has one of these schemes, a host, and a valid port if any."""
    try:
        parts = urlsplit(url)
        return parts.scheme in schemes and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False


def is_header(name: str, value: str) -> bool:
    """Say whether HTTP allows this header."""
    return bool(re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.A)) and value.strip().isprintable()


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
