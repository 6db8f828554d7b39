"""The access token for a LiveKit room, which also asks the server to send the agent there."""

import base64
import hmac
import os
import time
import uuid
from typing import Any

import msgspec

from gate.protocols.base import Config, text_option

_CLOCK_SKEW_S = 60
# It is needed only to join. A call may last longer.
_VALID_S = 600


class Credentials:
    """How a scenario gets into a room: with a ready-made token, or with a key that signs one for each call."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._token = text_option(config, "token", "")
        self._key = self._secret = ""
        self.agent_name = text_option(config, "agent_name", "")
        self._attributes = _attributes(config.options.get("attributes", {}))
        if self._token or config.fetches_token:
            given = [f"`options.{name}`" for name in ("api_key", "api_secret", "agent_name", "attributes")
                     if name in config.options]  # fmt: skip
            if given := given + ["`session`"] * (config.session is not None):
                raise ValueError(f"{given[0]} has no effect with a ready-made token. Leave one of them out")
        else:
            self._key = text_option(config, "api_key", os.environ.get("LIVEKIT_API_KEY", "").strip())
            self._secret = text_option(config, "api_secret", os.environ.get("LIVEKIT_API_SECRET", "").strip())
            if not (self._key and self._secret):
                raise ValueError(
                    "a LiveKit room needs credentials. Set LIVEKIT_API_KEY and LIVEKIT_API_SECRET, or give "
                    "`options.api_key` and `options.api_secret`, or `options.token`"
                )
        for value in (self._token, self._key, self._secret):
            config.secrets.add(value)

    @property
    def signs(self) -> bool:
        """Whether the tokens are our own."""
        return bool(self._secret)

    def token(self) -> str:
        """Return the token for one call. Ours names a new room, since an agent is dispatched only to a new one."""
        if not self.signs:
            return self._token
        name, now_s, session = f"playgate-{uuid.uuid4().hex[:12]}", int(time.time()), self._config.session
        claims: dict[str, Any] = {
            "iss": self._key,
            "sub": f"{name}-caller",
            "nbf": now_s - _CLOCK_SKEW_S,
            "exp": now_s + _VALID_S,
            "attributes": self._attributes,
            "video": {"room": name}
            | dict.fromkeys(("roomJoin", "canPublish", "canSubscribe", "canPublishData"), True),
        }
        if self.agent_name or session is not None:
            metadata = "" if session is None else _text(session)
            claims["roomConfig"] = {"agents": [{"agentName": self.agent_name, "metadata": metadata}]}
        parts = [_segment(msgspec.json.encode(part)) for part in ({"alg": "HS256", "typ": "JWT"}, claims)]
        signature = hmac.digest(self._secret.encode(), ".".join(parts).encode(), "sha256")
        token = ".".join([*parts, _segment(signature)])
        self._config.secrets.add(token)
        return token


def _attributes(given: object) -> dict[str, str]:
    if not isinstance(given, dict):
        raise ValueError("`options.attributes` must be a mapping, such as {language: en}")
    return {str(name): _text(value) for name, value in given.items()}


def _text(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _segment(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")
