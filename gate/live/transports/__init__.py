"""The sockets. A transport carries messages and knows nothing of what they mean."""

from gate.config.plan import Plan
from gate.live.transports.base import Transport
from gate.model.wire import STAMP_HEADER


def make_transport(plan: Plan) -> Transport:
    """Make the transport that the plan's protocol named. Each is imported only when it is used."""
    match plan.settings.transport:
        case "webrtc":
            from gate.live.transports.webrtc import WebRtc

            return WebRtc(plan.scenario.agent.ice_servers)
        case "livekit":
            from gate.live.transports.livekit import LiveKitRoom

            return LiveKitRoom(plan.scenario.agent.ice_servers)
        case "sip":
            from gate.live.transports.sip import SipTransport

            source = plan.scenario.agent.build_from
            return SipTransport(plan.ca_file, source.header or "" if source else STAMP_HEADER)
        case _:
            from gate.live.transports.websocket import WebSocket

            return WebSocket()
