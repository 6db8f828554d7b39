"""Keeps header values, `${...}` values, URL passwords and URL query values out of all that is saved or shown."""

import base64
import json
import re
from collections.abc import Mapping
from typing import TypeVar
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

import msgspec

BLANK = "***"
# Shorter secrets are blanked only where they stand as a word, and the shortest only as a whole text:
# otherwise `?v=1` would eat every digit 1 of the evidence.
_ANYWHERE_CHARS = 8
_WORD_CHARS = 4
# Credentials that an agent hands out, such as a session's `client_secret`.
_ISSUED = re.compile(
    r'("(?:client_secret|\w*api_?key|\w*_token|token|authorization|password|secret|signed_url)"\s*:\s*)'
    r'(?:"(?:[^"\\]|\\.)*"|\{[^{}]*\})',
    re.I,
)
_S = TypeVar("_S", bound=msgspec.Struct)


class Secrets:
    def __init__(self) -> None:
        self._shown_as: dict[str, str] = {}
        self._pattern: re.Pattern[str] | None = None

    def add(self, value: str, shown_as: str = BLANK) -> None:
        value = value.strip()
        escaped = json.dumps(value)[1:-1]
        spellings = (value, escaped, escaped.replace("/", "\\/"), repr(value)[1:-1], quote(value, safe=""))
        for spelling in (*spellings, quote_plus(value), json.dumps(value, ensure_ascii=False)[1:-1]):
            if spelling:
                self._shown_as.setdefault(spelling, shown_as)
        parts = [
            re.escape(secret) if len(secret) >= _ANYWHERE_CHARS else rf"(?<![\w.]){re.escape(secret)}(?!\w)"
            for secret in sorted(self._shown_as, key=len, reverse=True)
            if len(secret) >= _WORD_CHARS
        ]
        self._pattern = re.compile("|".join(parts)) if parts else None

    def add_headers(self, headers: Mapping[str, str]) -> None:
        for value in headers.values():
            # An agent may echo the token without its `Bearer`, or one cookie of several.
            for part in (value, *re.findall(r"(?<=[ =])[^\s;,]{8,}", value)):
                self.add(part)

    def add_url(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.password:
            login = f"{unquote(parts.username or '')}:{unquote(parts.password)}"
            for value in (parts.password, unquote(parts.password), base64.b64encode(login.encode()).decode()):
                self.add(value)
        elif parts.username:
            self.add(parts.username)  # a token in the user's place
        for _, value in parse_qsl(parts.query):
            self.add(value)
        for pair in parts.query.split("&"):
            self.add(pair.split("=", 1)[-1])

    def blank(self, text: str) -> str:
        if text in self._shown_as:
            return self._shown_as[text]
        return self._pattern.sub(lambda match: self._shown_as[match[0]], text) if self._pattern else text

    def blank_message(self, raw: str) -> str:
        return self.blank(_ISSUED.sub(rf'\1"{BLANK}"', raw))

    def blank_url(self, url: str) -> str:
        url = re.sub(r"(?<=://)([^/?#:@]*:)?[^/?#]*@", rf"\1{BLANK}@", url.partition("#")[0])
        address, mark, query = url.partition("?")
        names = [pair.partition("=")[0] + "=" if "=" in pair else "" for pair in query.split("&") if pair]
        return self.blank(address) + mark + "&".join(self.blank(name) + BLANK for name in names)

    def blank_fields(self, struct: _S) -> _S:
        if not self._shown_as:
            return struct
        texts = ((name, getattr(struct, name)) for name in struct.__struct_fields__)
        changed = {
            name: safe for name, text in texts if isinstance(text, str) and (safe := self.blank(text)) != text
        }
        return msgspec.structs.replace(struct, **changed) if changed else struct
