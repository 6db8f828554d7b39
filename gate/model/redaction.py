"""Keeps header values, `${...}` values, URL passwords and URL query values out of all that is saved or shown."""

import base64
import html
import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple, TypeVar
from urllib.parse import parse_qsl, unquote, urlsplit

import msgspec

BLANK = "***"
# Shorter secrets are blanked only where they stand as a word, and the shortest only as a whole text:
# otherwise `?v=1` would eat every digit 1 of the evidence.
_ANYWHERE_CHARS = 8
_WORD_CHARS = 4
# How many escapes deep a secret is looked for, as in a URL inside JSON inside JSON.
_LAYERS = 5
# One character, as a URL, JSON, Python or HTML escapes it.
_ESCAPE = re.compile(
    r"%[0-7][\da-f]|(?:%[cd][\da-f]|(?:%e[\da-f]|%f[0-4]%[89ab][\da-f])%[89ab][\da-f])%[89ab][\da-f]"
    r"|\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2}|\\u[\da-f]{4}|\\x[\da-f]{2}|\\[\\/\"'nrt]"
    r"|&(?:#\d{1,7}|#x[\da-f]{1,6}|[a-z]{2,8});",
    re.I | re.A,
)
_CUT_OFF_ESCAPE = re.compile(
    r"(?:(?:%[89a-f][\da-f]){0,3}%(?:[0-7]|[89a-f][\da-f]?)?|\\(?:[ux][\da-f]{0,3})?|&#?\w{0,8})\Z", re.I
)
# Credentials that an agent hands out, such as a session's `client_secret`, in JSON and in JSON inside JSON.
_ISSUED_KEY = r"(?:client_secret|\w*api_?key|\w*_token|token|authorization|password|secret|signed_url)"
_ISSUED = re.compile(rf'("{_ISSUED_KEY}"\s*:\s*)' r'(?:"(?:[^"\\]|\\.)*"|\{[^{}]*\})', re.I)
_ISSUED_INSIDE = re.compile(rf'("{_ISSUED_KEY}\\+"\s*:\s*\\+")(?:[^"\\]|\\++[^"])*', re.I)
_SIP_PASSWORD = re.compile(r"^(\s*sips?:[^:@]*:)([^?]*)@", re.I)
_S = TypeVar("_S", bound=msgspec.Struct)


class Sighting(NamedTuple):
    """Says where a secret stands in a text, and what to show in its place."""

    start: int
    end: int
    shown_as: str


class Secrets:
    """Collects a call's secrets, and blanks them in any text, however they are escaped there."""

    def __init__(self) -> None:
        self._shown_as: dict[str, str] = {}
        self._pattern: re.Pattern[str] | None = None

    @property
    def empty(self) -> bool:
        """Return whether there is no secret to look for."""
        return not self._shown_as

    def add(self, value: str, shown_as: str = BLANK) -> None:
        """Keep a value secret from now on."""
        if not (value := value.strip()):
            return
        self._shown_as.setdefault(value, shown_as)
        if len(value) >= _WORD_CHARS:
            self._shown_as.setdefault(value.replace(" ", "+"), shown_as)
            # Undoing a text's escapes also undoes what only looks like one inside the secret.
            if len(plain := _unescaped(value)) >= _WORD_CHARS:
                self._shown_as.setdefault(plain, shown_as)
        if len(value) >= _ANYWHERE_CHARS:
            encoded = base64.b64encode(value.encode(errors="replace")).decode()
            self._shown_as.setdefault(encoded.rstrip("="), shown_as)
        self._pattern = None

    def add_headers(self, headers: Mapping[str, str]) -> None:
        """Keep each header's value secret, and the parts of it that an agent may echo alone."""
        for value in headers.values():
            # The token without its `Bearer`, or one cookie of several.
            for part in (value, *re.findall(r"(?<=[ =])[^\s;,]{8,}", value)):
                self.add(part)
            if basic := re.fullmatch(r"\s*basic\s+(\S+)\s*", value, re.I):
                with suppress(ValueError):
                    login = base64.b64decode(basic[1] + "==").decode()
                    user, _, password = login.partition(":")
                    self.add(login)
                    self.add(password or user)

    def add_url(self, url: str) -> None:
        """Keep a URL's login and query values secret."""
        if sip := _SIP_PASSWORD.match(url):  # its user is whom we call, and no secret
            for value in (sip[2], unquote(sip[2])):
                self.add(value)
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

    def find(self, text: str, layers: int = _LAYERS) -> list[Sighting]:
        """Return where secrets stand in a text, in order. Those that overlap are joined."""
        if self.empty:
            return []
        if self._pattern is None:
            parts = [
                re.escape(secret)
                if len(secret) >= _ANYWHERE_CHARS
                else rf"(?<![\w.]){re.escape(secret)}(?!\w)"
                for secret in sorted(self._shown_as, key=len, reverse=True)
                if len(secret) >= _WORD_CHARS
            ]
            self._pattern = re.compile("|".join(parts) or r"\A(?!)")
        found = [Sighting(*match.span(), self._shown_as[match[0]]) for match in self._pattern.finditer(text)]
        if layers and (plain := _unescaped(text)) != text and (inner := self.find(plain, layers - 1)):
            places = _places(text)
            found = _joined(
                [*found, *(Sighting(places[start], places[end], shown) for start, end, shown in inner)]
            )
        return found

    def unfinished_chars(self, text: str, layers: int = _LAYERS) -> int:
        """Return how many characters at the end of a text could be the beginning of a secret."""
        cut_off = _CUT_OFF_ESCAPE.search(text, max(0, len(text) - 12))
        first = len(text) if cut_off is None else cut_off.start()
        whole = text[:first]
        for secret in self._shown_as:
            start = max(-1, len(whole) - len(secret))
            while 0 <= (start := whole.find(secret[0], start + 1)) < first:
                if secret.startswith(whole[start:]):
                    first = start
        if (
            layers
            and (plain := _unescaped(text)) != text
            and (inner := self.unfinished_chars(plain, layers - 1))
        ):
            first = min(first, _places(text)[len(plain) - inner])
        return len(text) - first

    def blank(self, text: str) -> str:
        """Return the text with every secret in it replaced."""
        if text in self._shown_as:
            return self._shown_as[text]
        for start, end, shown_as in reversed(self.find(text)):
            text = text[:start] + shown_as + text[end:]
        return text

    def blank_message(self, raw: str) -> str:
        """Blank a JSON message's secrets, and also the credentials that the agent hands out in it."""
        return self.blank(_ISSUED_INSIDE.sub(rf"\1{BLANK}", _ISSUED.sub(rf'\1"{BLANK}"', raw)))

    def blank_url(self, url: str) -> str:
        """Return a URL with no login, query value or fragment."""
        url = _SIP_PASSWORD.sub(rf"\1{BLANK}@", url)
        url = re.sub(r"(?<=://)([^/?#:@]*:)?[^/?#]*@", rf"\1{BLANK}@", url.partition("#")[0])
        address, mark, query = url.partition("?")
        names = [pair.partition("=")[0] + "=" if "=" in pair else "" for pair in query.split("&") if pair]
        return self.blank(address) + mark + "&".join(self.blank(name) + BLANK for name in names)

    def blank_fields(self, struct: _S) -> _S:
        """Return the struct, or a copy of it with the secrets in its text fields blanked."""
        if self.empty:
            return struct
        texts = ((name, getattr(struct, name)) for name in struct.__struct_fields__)
        changed = {
            name: safe for name, text in texts if isinstance(text, str) and (safe := self.blank(text)) != text
        }
        return msgspec.structs.replace(struct, **changed) if changed else struct


def _character(escape: re.Match[str]) -> str:
    text = escape[0]
    if text[0] == "%":
        return unquote(text)
    if text[0] == "&":
        return html.unescape(text)
    if len(text) == 2:
        return {"n": "\n", "r": "\r", "t": "\t"}.get(text[1], text[1])
    return chr(int(text[2:], 16)) if len(text) == 4 else str(json.loads(f'"{text.lower()}"'))


def _unescaped(text: str) -> str:
    """Undo one layer of escapes."""
    return _ESCAPE.sub(_character, text)


def _places(text: str) -> list[int]:
    """Return where in `text` each character of `_unescaped(text)` begins, and then where the last one ends."""
    places: list[int] = []
    done = 0
    for escape in _ESCAPE.finditer(text):
        places += [*range(done, escape.start()), *[escape.start()] * len(_character(escape))]
        done = escape.end()
    return [*places, *range(done, len(text) + 1)]


def _joined(found: Iterable[Sighting]) -> list[Sighting]:
    joined: list[Sighting] = []
    for one in sorted(found, key=lambda one: (one.start, -one.end)):
        if joined and one.start < joined[-1].end:
            joined[-1] = joined[-1]._replace(end=max(one.end, joined[-1].end))
        else:
            joined.append(one)
    return joined
