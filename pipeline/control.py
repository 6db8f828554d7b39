"""The control endpoint: asks the agent into a named room, and manages consent and characters there."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any
from urllib.parse import urlsplit

from aiohttp import web

from pipeline.agent import Agent
from pipeline.cast import LONGEST_NAME, CastError
from pipeline.live import Pump, now_ms
from pipeline.options import Options, suggest
from pipeline.room import Room

LONGEST_INVITATION = 1000
MOST_ROOMS = 256
MOST_CONSENTS = 256

# For each action, its fields: their types, and their defaults (... where one is required).
_ACTIONS: dict[str, dict[str, tuple[type, Any]]] = {
    "join": {"asker": (str, None), "invitation": (str, "")},
    "leave": {},
    "consent": {"caller": (str, ...), "given": (bool, True)},
    "mute": {"character": (str, ...), "muted": (bool, True)},
    "characters": {"name": (str, ...), "priority": (int, 0), "only_when_addressed": (bool, False)},
}
_TYPE_NAMES = {str: "text", bool: "true or false", int: "a whole number"}


def refuse(kind: type[web.HTTPClientError], message: str) -> web.HTTPClientError:
    """Make an HTTP error with a JSON body."""
    return kind(text=json.dumps({"error": message}), content_type="application/json")


def refuse_other_origins(request: web.Request) -> None:
    """Any web page can reach a loopback port, directly or by pointing its own name at it."""
    try:
        local = urlsplit(f"//{request.host}").hostname in ("127.0.0.1", "localhost")
    except ValueError:
        local = False
    own = f"http://{request.host}"
    if not local or request.headers.get("Origin", own) != own:
        raise refuse(web.HTTPForbidden, "requests from other origins are refused")


def checked_name(what: str, name: str) -> str:
    """Return a name from a request, or refuse it."""
    if not name.strip() or len(name) > LONGEST_NAME or not name.isprintable():
        raise refuse(web.HTTPBadRequest, f"{what} must be 1 to {LONGEST_NAME} printable characters")
    return name


def _checked_fields(body: object, wanted: Mapping[str, tuple[type, Any]]) -> dict[str, Any]:
    if not isinstance(body, dict):
        raise refuse(web.HTTPBadRequest, "the body must be a JSON object")
    for key, value in body.items():
        if key not in wanted:
            raise refuse(web.HTTPBadRequest, f"unknown field {key[:80]!r}{suggest(key[:80], wanted)}")
        if type(value) is not wanted[key][0]:
            raise refuse(web.HTTPBadRequest, f"{key} must be {_TYPE_NAMES[wanted[key][0]]}")
        if key == "invitation":
            _check_invitation(str(value))
        elif isinstance(value, str):
            checked_name(key, value)
    for key, (_, default) in wanted.items():
        if body.setdefault(key, default) is ...:
            raise refuse(web.HTTPBadRequest, f"{key} is required")
    return body


def _check_invitation(text: str) -> None:
    if len(text) > LONGEST_INVITATION:
        raise refuse(web.HTTPBadRequest, f"invitation must be at most {LONGEST_INVITATION} characters")
    if any((char < " " and char not in "\n\r\t") or "\ud800" <= char <= "\udfff" for char in text):
        raise refuse(web.HTTPBadRequest, "invitation must be text, with no control characters")


def _describe(agent: Agent) -> dict[str, Any]:
    return {
        "joined": agent.joined,
        "present": agent.present,
        "consenting": sorted(agent.consenting),
        "characters": [
            {key: value for key, value in asdict(each).items() if key != "seat"}
            for each in agent.cast.characters
        ],
        "receipts": [
            {
                "speaker": each.reply.speaker,
                "caller": each.reply.caller,
                "trigger": each.reply.trigger,
                "outcome": each.outcome,
                "played_ms": round(each.played_ms),
            }
            for each in agent.receipts
        ],
        "latency": {
            "worst_ms": round(agent.budget.worst_ms),
            "budget_ms": agent.budget.limit_ms,
            "met": agent.budget.met,
        },
    }


class Rooms:
    """Named rooms. One lasts while somebody is connected to it or the agent has joined it."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._pumps: dict[str, Pump] = {}

    def get(self, name: str, options: Options) -> Pump:
        """The room of that name, made with `options` if it is new."""
        if checked_name("room", name) not in self._pumps:
            if len(self._pumps) >= MOST_ROOMS:
                raise refuse(web.HTTPTooManyRequests, f"there are already {MOST_ROOMS} rooms: leave one")
            self._pumps[name] = Pump(Room(options))
        return self._pumps[name]

    def tidy(self, name: str) -> None:
        pump = self._pumps.get(name)
        if pump and not pump.callers and not pump.room.agent.joined:
            del self._pumps[name]

    async def show(self, request: web.Request) -> web.Response:
        refuse_other_origins(request)
        return web.json_response(_describe(self._existing(request.match_info["room"]).room.agent))

    async def act(self, request: web.Request) -> web.Response:
        refuse_other_origins(request)
        name, action = request.match_info["room"], request.match_info["action"]
        if action not in _ACTIONS:
            raise refuse(web.HTTPNotFound, f"unknown action {action!r}{suggest(action, _ACTIONS)}")
        try:
            body = json.loads(await request.read() or b"{}")
        except (ValueError, RecursionError):
            raise refuse(web.HTTPBadRequest, "the body is not JSON") from None
        fields = _checked_fields(body, _ACTIONS[action])
        pump = self.get(name, self._options) if action == "join" else self._existing(name)
        try:
            self._apply(pump.room.agent, action, fields)
        except CastError as error:
            raise refuse(web.HTTPBadRequest, str(error)) from None
        pump.run()
        self.tidy(name)
        return web.json_response(_describe(pump.room.agent))

    def _existing(self, name: str) -> Pump:
        if name not in self._pumps:
            raise refuse(web.HTTPNotFound, f"there is no room {name[:80]!r}: join it or connect to it first")
        return self._pumps[name]

    @staticmethod
    def _apply(agent: Agent, action: str, fields: dict[str, Any]) -> None:
        match action:
            case "join":
                agent.join(now_ms(), **fields)
            case "leave":
                agent.leave(now_ms())
            case "consent" if fields["given"] and len(agent.consenting) >= MOST_CONSENTS:
                raise refuse(web.HTTPTooManyRequests, f"{MOST_CONSENTS} callers have already consented")
            case "consent":
                agent.consent(**fields)
            case "mute":
                agent.mute(now_ms(), fields["character"], fields["muted"])
            case "characters":
                agent.cast.add(**fields)
