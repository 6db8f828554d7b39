"""Digest authentication for SIP (RFC 3261 section 22, and RFC 8760)."""

import hashlib
import secrets
from urllib.request import parse_http_list

from sipmessage import Response

_HASHES = {"MD5": "md5", "SHA-256": "sha256", "SHA-512-256": "sha512_256"}
_ANSWERS = {"WWW-Authenticate": "Authorization", "Proxy-Authenticate": "Proxy-Authorization"}


class Digest:
    """Remembers a call's challenges, and answers them in each request that follows."""

    def __init__(self, user: str, password: str) -> None:
        self._user, self._password = user, password
        self._challenges: dict[tuple[str, str], dict[str, str]] = {}  # by our header's name and the realm
        self._count = 0

    def learn(self, refusal: Response, tried: set[tuple[str, str]]) -> bool:
        """Take the challenges of a 401 or 407, and say whether it is worth sending the request again.

        `tried` holds the realms that have challenged this request before, and is added to.
        """
        offered: dict[tuple[str, str], dict[str, str]] = {}
        for name, answer in _ANSWERS.items():
            for challenge in filter(None, map(_usable, refusal.headers.getlist(name))):
                offered.setdefault((answer, challenge.get("realm", "")), challenge)  # the first is preferred
        fresh = any(key not in tried or c.get("stale", "").lower() == "true" for key, c in offered.items())
        self._challenges |= offered
        tried.update(offered)
        return fresh and bool(self._password)

    def headers(self, method: str, uri: str, body: bytes) -> list[tuple[str, str]]:
        """Return the headers that answer every challenge so far."""
        self._count += bool(self._challenges)
        return [(name, self._answer(c, method, uri, body)) for (name, _), c in self._challenges.items()]

    def _answer(self, challenge: dict[str, str], method: str, uri: str, body: bytes) -> str:
        algorithm = challenge.get("algorithm", "MD5")

        def hashed(*parts: str | bytes) -> str:
            data = b":".join(part if isinstance(part, bytes) else part.encode() for part in parts)
            return hashlib.new(_HASHES[algorithm.upper().removesuffix("-SESS")], data).hexdigest()

        realm, nonce, own_nonce = challenge.get("realm", ""), challenge["nonce"], secrets.token_hex(8)
        secret = hashed(self._user, realm, self._password)
        if algorithm.upper().endswith("-SESS"):
            secret = hashed(secret, nonce, own_nonce)
        quoted = {"username": self._user, "realm": realm, "nonce": nonce, "uri": uri}
        plain = {"algorithm": algorithm}
        if qop := min(challenge.get("qop", "").replace(",", " ").split(), default=""):  # `auth` comes first
            plain |= {"qop": qop, "nc": f"{self._count:08x}"}
            request = hashed(method, uri, hashed(body)) if qop == "auth-int" else hashed(method, uri)
            response = hashed(secret, nonce, plain["nc"], own_nonce, qop, request)
            quoted |= {"cnonce": own_nonce, "response": response}
        else:
            quoted["response"] = hashed(secret, nonce, hashed(method, uri))
        if "opaque" in challenge:
            quoted["opaque"] = challenge["opaque"]
        escaped = {name: value.replace("\\", "\\\\").replace('"', '\\"') for name, value in quoted.items()}
        fields = [f'{name}="{value}"' for name, value in escaped.items()]
        return "Digest " + ", ".join([*fields, *(f"{name}={value}" for name, value in plain.items())])


def _usable(header: str) -> dict[str, str] | None:
    """`sipmessage` is not used here, because it refuses the common `qop="auth,auth-int"`."""
    scheme, _, rest = header.partition(" ")
    pairs = (item.partition("=") for item in parse_http_list(rest))
    fields = {name.strip().lower(): value.strip().strip('"') for name, _, value in pairs}
    known = fields.get("algorithm", "MD5").upper().removesuffix("-SESS") in _HASHES
    return fields if scheme.lower() == "digest" and known and "nonce" in fields else None
