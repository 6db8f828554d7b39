"""Answers the requests that the far end makes during a call: re-INVITE, REFER, BYE and the rest."""

from sipmessage import Request

from gate import events as ev
from gate.protocols.sip import messages
from gate.protocols.sip.dialog import Dialog
from gate.protocols.sip.negotiation import Negotiation
from gate.protocols.sip.outbox import Hop, Outbox

ALLOW = ("Allow", "INVITE, ACK, CANCEL, BYE, OPTIONS, UPDATE, INFO, NOTIFY, REFER")
_REMEMBERED = 64


class Responder:
    """Gives each request its response, and the same one again if the request is repeated."""

    def __init__(self, media: Negotiation, outbox: Outbox, contact: tuple[str, str]) -> None:
        self.hung_up = False  # the far end has sent BYE
        self._media = media
        self._outbox = outbox
        self._contact = contact
        self._responses: dict[tuple[str, str, str], bytes] = {}
        self._offered_in: int | None = None  # the CSeq of a re-INVITE whose ACK owes us an answer

    def respond(
        self, now_ms: float, request: Request, source: Hop, dialog: Dialog | None, events: list[ev.Event]
    ) -> bytes | None:
        """Return the response, and add what the request means to `events`. `dialog` is None for a stray one."""
        number = request.cseq.sequence
        if request.method == "ACK":
            if dialog:
                self._acknowledged(request, events)
            return None
        key = (request.call_id, request.headers["CSeq"], messages.parameter(request.headers["Via"], "branch"))
        if key not in self._responses:
            if dialog is None and request.method != "OPTIONS":
                return messages.response_to(request, "481 Call/Transaction Does Not Exist")
            self._responses[key] = self._response(request, dialog, events)
            if request.method == "INVITE":
                self._outbox.repeat(now_ms, number, self._responses[key], source)
            if len(self._responses) > _REMEMBERED:
                del self._responses[next(iter(self._responses))]
        return self._responses[key]

    def _response(self, request: Request, dialog: Dialog | None, events: list[ev.Event]) -> bytes:
        match request.method:
            case "INVITE" | "UPDATE" if dialog:
                return self._renegotiate(request, dialog, events)
            case "BYE":
                if not self.hung_up:
                    events.append(ev.Closed(reason=(request.headers.get("Reason") or "")[:200]))
                self.hung_up = True
            case "REFER":
                # Following it would ring somebody whom the scenario does not name.
                events.append(ev.Transfer("".join(messages.addresses(request, "Refer-To")[:1])[:200]))
                return messages.response_to(request, "603 Decline")
            case "OPTIONS" | "INFO" | "NOTIFY" | "CANCEL":
                pass
            case _:
                return messages.response_to(request, "405 Method Not Allowed", [ALLOW])
        return messages.response_to(request, "200 OK", [ALLOW])

    def _renegotiate(self, request: Request, dialog: Dialog, events: list[ev.Event]) -> bytes:
        body = b""
        if request.body.strip():
            try:
                body = self._media.answer(request.body)
            except ValueError as error:
                events.append(ev.Malformed(f"a new offer that was refused: {error}"))
                return messages.response_to(request, "488 Not Acceptable Here")
        elif request.method == "INVITE":
            body, self._offered_in = self._media.offer(), request.cseq.sequence
        dialog.target = [*messages.addresses(request, "Contact"), dialog.target][0]
        return messages.response_to(request, "200 OK", [self._contact, ALLOW], body)

    def _acknowledged(self, ack: Request, events: list[ev.Event]) -> None:
        self._outbox.stop(ack.cseq.sequence)
        if self._offered_in == ack.cseq.sequence:
            self._offered_in = None
            try:
                self._media.take_answer(ack.body)
            except ValueError as error:
                events.append(ev.Malformed(f"an ACK with {error}"))
