"""Puts the reason why a call was not connected into words, with the next step."""

from sipmessage import Response

from gate.protocols.sip import messages

_MEDIA = "It may want another codec or SRTP: see `codecs` and `srtp` under `agent.options`"
_BUSY = "Its lines are busy. Call again later, or place fewer calls at once"
_UNKNOWN = "It does not know that user or number. Check the address, with any leading +"
_REMEDIES = {
    400: _MEDIA,
    403: "Check `user`, `password` and `from` under `agent.options`, and that it admits this machine's address",
    404: _UNKNOWN,
    408: "Nothing behind it answered. Check that the agent is running",
    415: _MEDIA,
    480: "Nobody was there to take the call. Check that the agent is running",
    484: _UNKNOWN,
    486: _BUSY,
    488: _MEDIA,
    600: _BUSY,
    603: "The agent declined the call. Its own log should say why",
    604: _UNKNOWN,
    606: _MEDIA,
}
# What servers answer to an offer whose codecs or cipher they do not take.
MEDIA_REFUSALS = [code for code, remedy in _REMEDIES.items() if remedy is _MEDIA]


def status(response: Response) -> str:
    """Quote a response's status, with any explanation that its headers add."""
    reasons = [
        value for name in ("X-Reason", "Reason", "Warning") for value in response.headers.getlist(name)
    ]
    return f"{response.code} {response.phrase[:80]}".strip() + (f" ({reasons[0][:160]})" if reasons else "")


def refusal(response: Response, *, has_password: bool) -> str:
    """Say that the call was refused, and what to do about it."""
    remedy = _REMEDIES.get(response.code, "The server's own log should say why")
    if response.code in (401, 407):
        verb = "It did not accept our credentials. Check" if has_password else "It wants a password. Set"
        remedy = f"{verb} `user` and `password` under `agent.options`"
    elif response.code < 400 and (moved := messages.addresses(response, "Contact")):
        remedy = f"Redirections are not followed. Call {moved[0][:200]} if you trust it"
    return f"the SIP call was refused with {status(response)}. {remedy}"
