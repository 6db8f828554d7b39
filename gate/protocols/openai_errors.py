"""Tells which of OpenAI's errors are the account's or the service's fault, and not the agent's."""

from typing import Any

from gate import events as ev

_WAIT = "Run again later, or place fewer calls at once"
_PAY = "Check the account's billing"
_REMEDIES = {
    "rate_limit_exceeded": _WAIT,
    "rate_limit_error": _WAIT,
    "inference_rate_limit_exceeded": _WAIT,
    "too_many_requests": _WAIT,
    "server_is_overloaded": _WAIT,
    "slow_down": _WAIT,
    "insufficient_quota": _PAY,
    "billing_hard_limit_reached": _PAY,
    "billing_not_active": _PAY,
    "account_deactivated": _PAY,
    "invalid_api_key": "Check the key",
    "model_not_found": "Check the model's name, and that the account may use it",
    "session_expired": "Make the scenario shorter than the service's limit on a session",
}


def quoted(error: Any) -> str:
    """Give an error's code and message as one text."""
    if not isinstance(error, dict):
        return str(error)
    return ": ".join(str(part) for part in (error.get("code"), error.get("message")) if part) or str(error)


def service_refusal(error: Any) -> ev.Blocked | None:
    """Return the event that ends the call, if this error is the account's or the service's."""
    for name in (error.get("code"), error.get("type")) if isinstance(error, dict) else ():
        if remedy := _REMEDIES.get(str(name)):
            return ev.Blocked(f"the service refused to go on ({quoted(error)}). {remedy}")
    return None
