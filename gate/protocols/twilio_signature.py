"""Signs requests as Twilio does: an HMAC of the exact URL and the sorted form fields."""

import hmac
import re
from dataclasses import replace
from urllib.parse import parse_qsl, urlsplit

from gate.protocols.base import Address, Config, text_option, to_base64
from gate.protocols.credentials import sent_url

_DIGESTS = {"HMAC_SHA1": "sha1", "HMAC_SHA256": "sha256"}


class Signer:
    """Holds the auth token or shared key. With neither, it signs nothing."""

    option_names = ("auth_token", "key_id", "algorithm", "public_url")

    def __init__(self, config: Config) -> None:
        self._secrets = config.secrets
        self._token = text_option(config, "auth_token", "")
        self._key_id = text_option(config, "key_id", "")
        self._public_url = text_option(config, "public_url", "")
        usual = "HMAC_SHA256" if self._key_id else "HMAC_SHA1"
        self._algorithm = text_option(config, "algorithm", usual).upper()
        if self._algorithm not in _DIGESTS:
            raise ValueError(f"`options.algorithm` must be {' or '.join(_DIGESTS)}")
        if self._key_id and not (self._token and re.fullmatch(r"[\w.-]+", self._key_id, re.A)):
            raise ValueError("`options.key_id` is a shared key's id. Give the key's secret as `auth_token`")
        if self._algorithm != "HMAC_SHA1" and not self._key_id:
            raise ValueError("`options.algorithm` is for a shared key. Give its id as `key_id`")
        if self._public_url and not re.fullmatch(r"(http|ws)s?://[^\s\[\]]+", self._public_url):
            raise ValueError(
                "`options.public_url` must be a whole address, such as https://example.com/voice"
            )
        self._secrets.add(self._token)
        self._secrets.add_url(self._public_url)

    def signed(
        self, address: Address, *, query: str = "", body: bytes = b"", public: bool = False
    ) -> Address:
        """Return the address with `query` added and a signature. With `public`, `public_url` is signed."""
        address = replace(address, url=_with_query(address.url, query))
        if not self._token:
            return address
        dialled = sent_url(address.url)
        known_as = sent_url(_with_query(self._public_url, query)) if public and self._public_url else None

        def sign(url: str, body: bytes) -> dict[str, str]:
            return self._headers(_moved(known_as, dialled, url) if known_as else url, body)

        headers = {**address.headers, **sign(dialled, body)}
        return replace(address, headers=headers, sign=sign)

    def _headers(self, url: str, body: bytes) -> dict[str, str]:
        parts = urlsplit(url)
        signed = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        signed += "".join(name + value for name, value in sorted(parse_qsl(body.decode())))
        signature = to_base64(hmac.digest(self._token.encode(), signed.encode(), _DIGESTS[self._algorithm]))
        self._secrets.add(signature)
        headers = {"X-Twilio-Signature": signature}
        if self._key_id:
            headers["X-Twilio-Webhooks-Signature-Settings"] = (
                f"key={self._key_id},algorithm={self._algorithm}"
            )
        return headers


def _with_query(url: str, query: str) -> str:
    parts = urlsplit(url)
    return parts._replace(query="&".join(filter(None, (parts.query, query)))).geturl()


def _moved(public: str, first: str, now: str) -> str:
    """Work out the public address of `now`, to which `first` redirected."""
    if now == first:
        return public
    known, old, new = urlsplit(public), urlsplit(first), urlsplit(now)
    # A proxy may serve the agent under a prefix.
    prefix = known.path.removesuffix(old.path) if known.path.endswith(old.path) else ""
    return known._replace(path=prefix + new.path, query=new.query).geturl()
