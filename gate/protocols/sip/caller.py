"""The calling side of one SIP call (RFC 3261). It takes `now_ms`, and owns no clock and no socket.

The shell calls `invite`, passes each message to `receive`, and sends what `outbox.due` returns. It ends with
`hang_up`, and goes on until `over`, since a call that is left open is billed.
"""

import secrets
from dataclasses import replace
from math import inf

from sipmessage import Request, Response

from gate import events as ev
from gate.model.signalling import Signal
from gate.protocols.sip import messages, refusals
from gate.protocols.sip.dial import Dial
from gate.protocols.sip.dialog import Dialog, Transaction
from gate.protocols.sip.digest import Digest
from gate.protocols.sip.negotiation import Endpoint, Negotiation
from gate.protocols.sip.outbox import T2_MS, Hop, Outbox, hop_for
from gate.protocols.sip.responder import ALLOW, Responder

_MOST_ATTEMPTS = 5  # at one request: a proxy and the agent may each challenge it, and a nonce may go stale


class Caller:
    """Places the call, keeps it up and ends it."""

    def __init__(
        self, dial: Dial, transport: str, local: Endpoint, rtp_port: int, stamp_header: str = ""
    ) -> None:
        """`local` is where the far end can reach our signalling. The answer's `stamp_header` names its build."""
        options = dial.options
        encrypt = transport == "tls" if options.srtp is None else options.srtp
        self.media = Negotiation(
            options.codecs, (local[0], rtp_port), encrypt=encrypt, insist=bool(options.srtp)
        )
        self.outbox = Outbox()
        self.signals: list[Signal] = []  # for the timeline; the shell takes them out
        self.status = ""  # of the latest response to the INVITE
        self.failure: str | None = None  # why there will be no call
        self._dial, self._transport, self._stamp_header = dial, transport, stamp_header
        self._sent_by = f"[{local[0]}]:{local[1]}" if ":" in local[0] else f"{local[0]}:{local[1]}"
        suffix = "" if transport == "udp" or dial.uri.scheme == "sips" else f";transport={transport}"
        self._contact = ("Contact", f"<{dial.uri.scheme}:playgate@{self._sent_by}{suffix}>")
        self._call_id, self._from = secrets.token_hex(16), f"<{dial.caller}>;tag={secrets.token_hex(6)}"
        self._digest = Digest(dial.user or dial.caller.partition(":")[2].partition("@")[0], dial.password)
        self._responder = Responder(self.media, self.outbox, self._contact)
        self._number = 1  # the latest CSeq
        self._invite = Transaction("INVITE", Dialog(str(dial.uri), f"<{dial.callee}>"), self._number)
        self._transactions: dict[tuple[str, str], Transaction] = {}
        self._answers: dict[str, Dialog] = {}  # by the far end's tag. A forking proxy can bring several
        self._dialog: Dialog | None = None  # the first of them, which is the call
        self._leaving = False

    @property
    def answered(self) -> bool:
        """Whether the call has been picked up."""
        return self._dialog is not None

    @property
    def over(self) -> bool:
        """Whether the call has ended, and the far end is known to agree."""
        awaited = (t for t in self._transactions.values() if t.method != "CANCEL" and t.status < 200)
        return (self._leaving or self._responder.hung_up) and not any(awaited)

    def invite(self, now_ms: float) -> None:
        """Start the call."""
        self._start(now_ms, self._invite)

    def hang_up(self, now_ms: float) -> None:
        """End the call, in whatever way its state allows."""
        if not self._leaving:
            self._leaving = True
            if self._dialog and not self._responder.hung_up:
                self._bye(now_ms, self._dialog)
            self._cancel_if_leaving(now_ms)

    def receive(self, now_ms: float, data: bytes, source: Hop = None) -> None:
        """Act on a message from the far end."""
        if not data.strip(b"\r\n\0 "):
            return  # a keep-alive
        signal = Signal(messages.for_timeline(data))
        self.signals.append(signal)
        try:
            message = messages.parse(data)
        except ValueError as error:
            signal.events.append(ev.Malformed(str(error)))
            return
        if isinstance(message, Request):
            self._request(now_ms, message, source, signal.events)
        elif request := self._transactions.get(
            (messages.parameter(message.headers["Via"], "branch"), message.cseq.method)
        ):
            self._response(now_ms, request, message, signal.events)

    def _request(self, now_ms: float, request: Request, source: Hop, events: list[ev.Event]) -> None:
        dialog = None
        if request.call_id == self._call_id:
            if self._dialog is None and request.method in ("INVITE", "BYE", "REFER"):
                return  # it has overtaken the 200 that sets up the call, and will be sent again
            early = self._dialog is None
            if early or self._answers.get(messages.tag(request, "From")) is self._dialog:
                dialog = self._dialog or replace(self._invite.dialog)
        if response := self._responder.respond(now_ms, request, source, dialog, events):
            self._send(response, source)

    def _response(
        self, now_ms: float, request: Transaction, response: Response, events: list[ev.Event]
    ) -> None:
        code, repeated = response.code, request.status >= 200
        request.status = request.status if repeated else code
        if code >= 200 or request.method == "INVITE":
            self.outbox.stop(request.key)
        if request.method != "INVITE":
            if request.method == "BYE" and not repeated:
                self._authenticate(now_ms, request, response)
        elif 200 <= code < 300:
            self._answered(now_ms, request, response, events)
        elif code >= 300:
            ack = replace(request, method="ACK", dialog=replace(request.dialog, to=response.headers["To"]))
            self._send(self._compose(ack), None)
            if not repeated and not self._leaving and not self.answered:
                self._refused(now_ms, request, response)
        elif not repeated:
            self.status = refusals.status(response)
            self._cancel_if_leaving(now_ms)
            if b"v=0" in response.body:  # early media
                self._take_answer(response, events)

    def _answered(
        self, now_ms: float, invite: Transaction, response: Response, events: list[ev.Event]
    ) -> None:
        tag = messages.tag(response, "To")
        if new := tag not in self._answers:
            self._answers[tag] = invite.dialog.answered_by(response)
        dialog = self._answers[tag]
        if new:
            dialog.ack = self._compose(
                Transaction("ACK", dialog, invite.number, credentials=invite.credentials)
            )
        self._send(dialog.ack, hop_for(dialog.acks_sent, self._hop(dialog)))
        dialog.acks_sent += 1
        if not new:
            return
        if self._leaving or self.answered:  # it crossed our CANCEL, or a second phone picked up
            self._bye(now_ms, dialog)
            return
        self._dialog, self.status = dialog, refusals.status(response)
        # Where early media has brought the answer to our offer, the 200 need not repeat it.
        if (response.body or not self.media.agreement) and (problem := self._take_answer(response, events)):
            self._fail(now_ms, f"the SIP call was answered with {self.status}, but with {problem}")
            return
        if stamp := response.headers.get(self._stamp_header):
            events.append(ev.Stamp(stamp[:200]))
        events.append(ev.Ready())

    def _take_answer(self, response: Response, events: list[ev.Event]) -> str | None:
        """Returns what is wrong with its SDP, if anything."""
        try:
            self.media.take_answer(response.body)
        except ValueError as error:
            events.append(ev.Malformed(str(error)))
            return str(error)
        return None

    def _refused(self, now_ms: float, invite: Transaction, response: Response) -> None:
        self.status = refusals.status(response)
        if (
            response.code in refusals.MEDIA_REFUSALS
            and self.media.encrypt
            and self._dial.options.srtp is None
        ):
            self.media.encrypt = False  # TLS does not imply SRTP
            self._start(now_ms, Transaction("INVITE", invite.dialog, self._next_number()))
        elif not self._authenticate(now_ms, invite, response):
            self._fail(now_ms, refusals.refusal(response, has_password=bool(self._dial.password)))

    def _authenticate(self, now_ms: float, request: Transaction, response: Response) -> bool:
        """Send a challenged request again with credentials. Returns whether it did."""
        challenged = response.code in (401, 407) and request.attempt < _MOST_ATTEMPTS
        if not (challenged and self._digest.learn(response, request.challenged_by)):
            return False
        again = Transaction(request.method, request.dialog, self._next_number(), attempt=request.attempt + 1)
        again.challenged_by = request.challenged_by
        self._start(now_ms, again)
        return True

    def _fail(self, now_ms: float, reason: str) -> None:
        self.failure = reason
        self.hang_up(now_ms)

    def _cancel_if_leaving(self, now_ms: float) -> None:
        """A CANCEL has to wait for a provisional response, or it might overtake its INVITE."""
        cancel = Transaction("CANCEL", self._invite.dialog, self._invite.number, self._invite.branch)
        if self._leaving and 100 <= self._invite.status < 200 and cancel.key not in self._transactions:
            self._start(now_ms, cancel)

    def _bye(self, now_ms: float, dialog: Dialog) -> None:
        self._start(now_ms, Transaction("BYE", dialog, self._next_number()))

    def _next_number(self) -> int:
        self._number += 1
        return self._number

    def _start(self, now_ms: float, request: Transaction) -> None:
        self._transactions[request.key] = request
        headers, body, inviting = [], b"", request.method == "INVITE"
        if inviting:
            self._invite, body = request, self.media.offer()
            extra = self._dial.headers
            own = [self._contact, ALLOW, ("User-Agent", "playgate")]
            headers = [*(h for h in own if h[0].lower() not in map(str.lower, extra)), *extra.items()]
        # A BYE goes without credentials until it is challenged itself, since they were for another hop.
        if inviting or request.attempt > 1:
            request.credentials = self._digest.headers(request.method, request.dialog.target, body)
        data, hop = self._compose(request, headers, body), self._hop(request.dialog)
        self._send(data, hop)
        if self._transport == "udp":
            self.outbox.repeat(now_ms, request.key, data, hop, inf if inviting else T2_MS)

    def _hop(self, dialog: Dialog) -> Hop:
        return None if self._dial.options.proxy or dialog is self._invite.dialog else dialog.hop

    def _compose(self, request: Transaction, headers: messages.Headers = (), body: bytes = b"") -> bytes:
        dialog = request.dialog
        common = [
            ("Via", f"SIP/2.0/{self._transport.upper()} {self._sent_by};branch={request.branch};rport"),
            ("Max-Forwards", "70"),
            *(("Route", f"<{route}>") for route in dialog.routes),
            ("From", self._from),
            ("To", dialog.to),
            ("Call-ID", self._call_id),
            ("CSeq", f"{request.number} {request.method}"),
        ]
        first_line = f"{request.method} {dialog.target} SIP/2.0"
        return messages.compose(first_line, [*common, *request.credentials, *headers], body)

    def _send(self, data: bytes, hop: Hop) -> None:
        self.signals.append(Signal(messages.for_timeline(data), sent=True))
        self.outbox.send(data, hop)
