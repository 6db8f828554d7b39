"""Twilio Media Streams, with the gate in Twilio's place."""

import secrets
from dataclasses import replace
from urllib.parse import urlencode, urlsplit

from gate import events as ev
from gate.model.wire import Unreachable
from gate.protocols.base import Address, Config, Post, Request, text_option
from gate.protocols.carrier import TwilioLike
from gate.protocols.credentials import checked_url, is_loopback, is_secure, keep_secret, same_server
from gate.protocols.twilio_signature import Signer
from gate.protocols.twiml import find_stream
from player.codecs import AudioFormat

_CHECK = (
    "`agent.headers`, or `auth_token` and `public_url` under `agent.options` if it checks Twilio's signature"
)


class Twilio(TwilioLike):
    """Enters by the voice webhook or by the socket, and signs its requests as Twilio does."""

    name = "Twilio"
    sequence_key, stream_key = "sequenceNumber", "streamSid"
    option_names = (*TwilioLike.option_names, *Signer.option_names, "account_sid", "method")

    def __init__(self, config: Config) -> None:
        super().__init__(config, AudioFormat("ulaw", 8000))
        self._signer = Signer(config)
        self._method = text_option(config, "method", "POST").upper()
        if self._method not in ("GET", "POST"):
            raise ValueError("`options.method` must be GET or POST")
        self.stream = f"MZ{secrets.token_hex(16)}"
        account = text_option(config, "account_sid", f"AC{secrets.token_hex(16)}")
        self._ids = {"accountSid": account, "callSid": f"CA{secrets.token_hex(16)}"}

    @classmethod
    def uses_webrtc(cls, url: str) -> bool:
        return False

    async def locate(self, address: Address, post: Post) -> Address:
        """An http address is the voice webhook, whose TwiML names the socket."""
        address = replace(address, check=_CHECK)
        if not address.url.lower().startswith("http"):
            return self._signer.signed(address, public=True)
        document = await post(self._webhook(address))
        try:
            url, parameters = find_stream(document, getattr(document, "content_type", ""))
            keep_secret(checked_url(address.url, url), self.config.secrets)
        except ValueError as error:
            raise Unreachable(f"the webhook answered with {error}") from None
        self.add_parameters(parameters)
        headers = address.headers if same_server(address.url, url) else {}
        return self._signer.signed(self._as_dialled(replace(address, url=url, headers=headers)))

    def _as_dialled(self, stream: Address) -> Address:
        """Hold the address in the TwiML to Twilio's rules: wss, and no query."""
        parts = urlsplit(stream.url)
        if not is_secure(stream.url) and not is_loopback(parts.hostname):
            self.notices.append(ev.Malformed("TwiML with a ws:// address, and Twilio dials only wss://"))
        if not parts.query:
            return stream
        query = "a query in the <Stream> address, which Twilio drops. Pass its values in <Parameter>"
        self.notices.append(ev.Malformed(f"TwiML with {query}"))
        return replace(stream, url=parts._replace(query="").geturl(), check=f"the TwiML: it has {query}")

    def _webhook(self, address: Address) -> Request:
        form = urlencode(
            {
                "AccountSid": self._ids["accountSid"],
                "CallSid": self._ids["callSid"],
                "ApiVersion": "2010-04-01",
                "CallStatus": "ringing",
                "Direction": "inbound",
                "From": self.caller,
                "To": self.called,
                "Caller": self.caller,
                "Called": self.called,
            }
        )
        if self._method == "GET":
            return Request(self._signer.signed(address, query=form, public=True), method="GET")
        signed = self._signer.signed(address, body=form.encode(), public=True)
        return Request(signed, form.encode(), "application/x-www-form-urlencoded")

    def open(self, now_ms: float) -> None:
        self.send_json({"event": "connected", "protocol": "Call", "version": "1.0.0"})
        start = {
            "streamSid": self.stream,
            **self._ids,
            "tracks": ["inbound"],
            "customParameters": self.parameters,
            "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1},
        }
        self.send_event("start", start)

    def send_dtmf(self, now_ms: float, digit: str) -> None:
        self.send_event("dtmf", {"track": "inbound_track", "digit": digit})

    def close(self, now_ms: float) -> None:
        self.send_event("stop", self._ids)
