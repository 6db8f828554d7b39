"""The sockets. A transport carries messages and knows nothing of what they mean."""

from gate.config.plan import Plan
from gate.live.transports.base import Transport


def make_transport(plan: Plan) -> Transport:
    """Make the transport that the plan's protocol named. Each is imported only when it is used."""
    match plan.settings.transport:
        case "webrtc":
            from gate.live.transports.webrtc import WebRtc

            return WebRtc(plan.scenario.agent.ice_servers)
        case "livekit":
            from gate.live.transports.livekit import LiveKitRoom

            return LiveKitRoom(plan.scenario.agent.ice_servers)
        case _:
            from gate.live.transports.websocket import WebSocket

            return WebSocket()
