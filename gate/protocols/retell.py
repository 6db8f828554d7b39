"""Retell's web call. The service decides for each call whether its own WebRTC gateway or a LiveKit room carries it.

The gateway shows nothing but the end of the call, so its agent is judged by sound alone. A room also says
when the agent starts and stops talking.
"""

from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import quote

from livekit.protocol import models

from gate import events as ev
from gate.model.wire import Message, Unreachable
from gate.protocols.base import (
    Address,
    Config,
    Output,
    Post,
    Request,
    api_key,
    ice_servers_in,
    parse_json,
    post_json,
    session_mapping,
    text_option,
    with_api_key,
)
from gate.protocols.credentials import issued_url
from gate.protocols.livekit_room import RoomProtocol

_ROOMS = "wss://retell-ai-4ihahnq7.livekit.cloud"  # where Retell's own client goes if it is told nothing else


class Retell(RoomProtocol):
    """Creates a web call for an agent's id, joins it, and ends it. `url` is the API's address."""

    option_names = ("api_key", "agent_id")
    data_channel = "control"

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._key = api_key(config)
        self._body = session_mapping(config, "further fields of create-web-call") | {
            "agent_id": text_option(config, "agent_id")
        }
        self.absent_remedy = "Look for the call in Retell's call history"
        self._in_room = False
        self._hang_up: Request | None = None

    @classmethod
    def transport(cls, url: str) -> str:
        """Name the gateway's transport for the API's address, and the room's for one that the API gave."""
        return "webrtc" if url.lower().startswith("http") else "livekit"

    def check_url(self, url: str) -> None:
        """Refuse any address but the API's."""
        if self.transport(url) != "webrtc":
            raise ValueError("`retell` creates each call through the API. Give https://api.retellai.com")

    async def create_call(self, address: Address, post: Post) -> Address:
        """Create the call, and return the address of its gateway session or its room."""
        base = address.url.partition("?")[0].rstrip("/").removesuffix("/v3/create-web-call")
        api = with_api_key(address, self._key)
        call = await post_json(post, replace(api, url=f"{base}/v3/create-web-call"), self._body)
        call_id, token = call.get("call_id"), call.get("access_token")
        if isinstance(call_id, str):
            call_id = quote(call_id, safe="")
            self._hang_up = Request(replace(api, url=f"{base}/v2/stop-call/{call_id}"))
        if not (self._hang_up and isinstance(token, str)):
            raise Unreachable("the answer holds no `call_id` and `access_token`. Is this Retell's API?")
        self.config.secrets.add(token)
        self._in_room = call.get("transport") != "gateway"
        if self._in_room:
            joining = Address(issued_url(base, call.get("url") or _ROOMS, "url", self.config.secrets))
        else:
            servers = ice_servers_in(call.get("ice_servers"), self.config)
            joining = replace(
                api, url=f"{base}/webrtc-proxy/{call_id}/v1/webrtc/sessions", ice_servers=servers
            )
        return replace(self.with_token(joining, token), check="the call in Retell's call history")

    async def negotiate(self, address: Address, offer: str, post: Post) -> str:
        """Open the gateway's session. From then on, deleting it is what ends the call."""
        session = await post_json(post, address, {"identity": "client", "sdp": offer})
        if not (
            isinstance(id := session.get("session_id"), str) and isinstance(sdp := session.get("sdp"), str)
        ):
            raise Unreachable("Retell's gateway answered with no `session_id` and `sdp`")
        self._hang_up = Request(replace(address, url=f"{address.url}/{quote(id, safe='')}"), method="DELETE")
        return sdp

    def open(self, now_ms: float) -> None:
        """Start the call at once on the gateway, which does not say when the agent has joined."""
        if self._in_room:
            self._hang_up = None  # leaving the room ends the call
        else:
            self.notices.append(ev.Ready())

    async def end_call(self, post: Post) -> None:
        """End the call, unless it has ended by itself."""
        if self._hang_up:
            await post(self._hang_up)

    def receive(self, now_ms: float, message: Message) -> Iterator[Output]:
        """Read the room's messages, or the gateway's status."""
        if self._in_room:
            yield from super().receive(now_ms, message)
        elif (fields := parse_json(message)).get("type") == "status" and fields["state"] in (
            "ended",
            "replaced",
        ):
            self._hang_up = None
            yield ev.Closed(None, fields["state"])

    def data_received(self, now_ms: float, packet: models.DataPacket) -> Iterator[Output]:
        """Take the end of the agent's talking for an audio-done."""
        if packet.participant_identity == "server" and packet.HasField("user"):
            kind = parse_json(packet.user.payload).get("event_type")
            if kind == "agent_start_talking":
                yield from self.see_signal("done")
            elif kind == "agent_stop_talking":
                yield ev.AudioDone()

    def closed(self, now_ms: float, close: ev.Closed) -> Iterator[ev.Event]:
        """Say that a broken connection is the service's fault."""
        if not close.orderly:
            yield ev.Blocked(f"the connection to Retell broke ({close.reason}). Call again")
