"""Twilio Media Streams, with the gate in Twilio's place."""

import hmac
import re
import secrets
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlencode, urlsplit

from gate import events as ev
from gate.model.redaction import BLANK
from gate.model.wire import Message, Sound, Unreachable
from gate.protocols.base import (
    Address,
    Config,
    Output,
    Post,
    Protocol,
    Request,
    from_base64,
    parse_json,
    to_base64,
    wire_bps,
)
from gate.protocols.credentials import checked_socket_url, same_server
from gate.protocols.twiml import find_stream
from player.codecs import AudioFormat, Samples, encode

_FORMAT = AudioFormat("ulaw", 8000)
# A parameter this long may be a token, and is blanked wherever the agent repeats it.
_TOKEN_CHARS = 8


class Twilio(Protocol):
    signals = frozenset({"clear"})
    # Twilio does not publish its player. This is a model of one that starts almost at once.
    player = "fixed:60ms"
    drops_queue_at_close = True
    sends_dtmf = True
    option_names = ("auth_token", "public_url", "parameters", "account_sid", "from", "to", "method")
    caller_rate = _FORMAT.rate
    wire_bps = (wire_bps(_FORMAT, in_base64=True),) * 2

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._token = self._option("auth_token", "")
        self._public_url = self._option("public_url", "")
        self._method = self._option("method", "POST").upper()
        if self._method not in ("GET", "POST"):
            raise ValueError("`options.method` must be GET or POST")
        if self._public_url and not re.fullmatch(r"(http|ws)s?://[^\s\[\]]+", self._public_url):
            raise ValueError(
                "`options.public_url` must be a whole address, such as https://example.com/voice"
            )
        parameters = config.options.get("parameters") or {}
        if not isinstance(parameters, dict) or any(
            isinstance(v, dict | list | None) for v in parameters.values()
        ):
            raise ValueError("`options.parameters` must map names to texts")
        config.secrets.add(self._token)
        config.secrets.add_url(self._public_url)
        self._parameters: dict[str, str] = {}
        self._add_parameters(parameters)
        # 555-01xx numbers are reserved for fiction.
        self._numbers = {
            "From": self._number("from", "+12025550100"),
            "To": self._number("to", "+12025550101"),
        }
        self._stream = f"MZ{secrets.token_hex(16)}"
        account = self._option("account_sid", f"AC{secrets.token_hex(16)}")
        self._ids = {"accountSid": account, "callSid": f"CA{secrets.token_hex(16)}"}
        self._sequence = 0
        self._chunks = 0

    def _option(self, name: str, default: str) -> str:
        value = self.config.options.get(name, default)
        if not isinstance(value, str) or (name in self.config.options and not value.strip()):
            raise ValueError(f"`options.{name}` must be text, and not empty. Put it in quotes")
        return value.strip()

    def _number(self, name: str, default: str) -> str:
        number = self.config.options.get(name)
        return f"+{number}" if type(number) is int else self._option(name, default)  # YAML drops the plus

    def _add_parameters(self, parameters: Mapping[Any, Any]) -> None:
        """Those that are there already stand, so the scenario's override the webhook's."""
        for name, value in parameters.items():
            text = str(value).lower() if isinstance(value, bool) else str(value)
            self._parameters.setdefault(str(name), text)
            if len(text) >= _TOKEN_CHARS:
                self.config.secrets.add(text)

    @classmethod
    def uses_webrtc(cls, url: str) -> bool:
        return False

    async def locate(self, address: Address, post: Post) -> Address:
        """An http address is the voice webhook, whose TwiML names the socket."""
        if not address.url.lower().startswith("http"):
            return Address(
                address.url, {**address.headers, **self._signature(self._public_url or address.url)}
            )
        try:
            document = await post(self._webhook(address))
        except Unreachable as error:
            if not re.search(r"answered 40[13]", str(error)):
                raise
            raise Unreachable(
                f"{error}, or `auth_token` and `public_url` under `agent.options` if it checks Twilio's signature"
            ) from None
        try:
            url, parameters = find_stream(document)
            self.config.secrets.add_url(checked_socket_url(address.url, url))
        except ValueError as error:
            raise Unreachable(f"the webhook answered with {error}") from None
        self._add_parameters(parameters)
        # Twilio allows no query there, so agents put their tokens in the path.
        for part in urlsplit(url).path.split("/"):
            if len(part) >= 2 * _TOKEN_CHARS:
                self.config.secrets.add(part)
        headers = address.headers if same_server(address.url, url) else {}
        return Address(url, {**headers, **self._signature(url)})

    def _webhook(self, address: Address) -> Request:
        form = {
            "AccountSid": self._ids["accountSid"],
            "CallSid": self._ids["callSid"],
            "ApiVersion": "2010-04-01",
            "CallStatus": "ringing",
            "Direction": "inbound",
            **self._numbers,
            "Caller": self._numbers["From"],
            "Called": self._numbers["To"],
        }
        url, public_url, body = address.url, self._public_url or address.url, urlencode(form)
        if self._method == "GET":
            headers = {**address.headers, **self._signature(_with_query(public_url, body))}
            return Request(Address(_with_query(url, body), headers), method="GET")
        headers = {**address.headers, **self._signature(public_url, form)}
        return Request(Address(url, headers), body.encode(), "application/x-www-form-urlencoded")

    def _signature(self, url: str, form: Mapping[str, str] | None = None) -> dict[str, str]:
        if not self._token:
            return {}
        parts = urlsplit(url)
        signed = parts._replace(netloc=parts.netloc.rpartition("@")[2], fragment="").geturl()
        signed += "".join(name + value for name, value in sorted((form or {}).items()))
        signature = to_base64(hmac.digest(self._token.encode(), signed.encode(), "sha1"))
        self.config.secrets.add(signature)
        return {"X-Twilio-Signature": signature}

    def open(self, now_ms: float) -> None:
        self.send_json({"event": "connected", "protocol": "Call", "version": "1.0.0"})
        start = {
            "streamSid": self._stream,
            **self._ids,
            "tracks": ["inbound"],
            "customParameters": self._parameters,
            "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1},
        }
        self._send("start", start)

    def receive(self, now_ms: float, message: Message) -> Iterator[Output]:
        fields = parse_json(message)
        match fields.get("event"):
            case "media":
                yield Sound(from_base64(fields["media"]["payload"]), _FORMAT)
            case "mark":
                yield ev.Mark(fields["mark"]["name"])
            case "clear":
                yield ev.Clear()
            case _:
                yield ev.Malformed(
                    "a message other than media, mark or clear, which Twilio logs as a warning"
                )
                return
        if fields.get("streamSid") != self._stream:
            yield ev.Malformed("a message without this call's streamSid, which Twilio would not act on")

    def send_audio(self, now_ms: float, samples: Samples) -> None:
        media = {
            "track": "inbound",
            "chunk": str(self._chunks + 1),
            "timestamp": str(self._chunks * 20),
            "payload": to_base64(encode(samples, "ulaw")),
        }
        self._chunks += 1
        self._send("media", media)

    def mark_played(self, now_ms: float, name: str) -> None:
        self._send("mark", {"name": name})

    def send_dtmf(self, now_ms: float, digit: str) -> None:
        self._send("dtmf", {"track": "inbound_track", "digit": digit})

    def as_text(self, message: Message) -> str:
        text = super().as_text(message)
        # Keys may spell a PIN, and a parameter of any length may be one.
        text = re.sub(r'("digit"\s*:\s*")[\d*#]', rf"\1{BLANK}", text)
        return re.sub(r'("customParameters"\s*:\s*)\{(?:[^"}]|"(?:[^"\\]|\\.)*")+\}', rf'\1"{BLANK}"', text)

    def close(self, now_ms: float) -> None:
        self._send("stop", self._ids)

    def _send(self, event: str, body: dict[str, Any]) -> None:
        self._sequence += 1
        self.send_json(
            {"event": event, "sequenceNumber": str(self._sequence), "streamSid": self._stream, event: body}
        )


def _with_query(url: str, query: str) -> str:
    parts = urlsplit(url)
    return parts._replace(query="&".join(filter(None, (parts.query, query)))).geturl()
