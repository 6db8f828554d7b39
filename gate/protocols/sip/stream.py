"""A SIP call's audio on the wire: packets to datagrams and back, with SRTP where it was agreed."""

import contextlib
import ipaddress
import secrets
from math import inf

import pylibsrtp
from pylibsrtp import Policy

from gate.protocols.sip.negotiation import Agreement, Endpoint
from gate.protocols.sip.sdp import SUITES, Crypto
from player.rtp import CODECS, KEYS, Datagram, Packet, is_rtp

_PROFILES = (Policy.SRTP_PROFILE_AES128_CM_SHA1_80, Policy.SRTP_PROFILE_AES128_CM_SHA1_32)
# Audio from an address that the SDP does not name is taken only when the one before it has been silent this long.
_TAKEOVER_MS = 100.0


class AudioStream:
    """Both directions of the RTP stream. Call `use` with each new agreement."""

    def __init__(self, agreement: Agreement) -> None:
        self._ssrc, self._first_sequence, self._first_timestamp = map(secrets.randbits, (32, 15, 31))
        self._sender = _srtp(agreement.own_key, Policy.SSRC_ANY_OUTBOUND)
        self._receivers = [_srtp(agreement.their_key, Policy.SSRC_ANY_INBOUND)]  # the newest first
        self._source: Endpoint | None = None
        self._heard_ms = -inf
        self.agreement = agreement
        self.destination = agreement.address

    def use(self, agreement: Agreement) -> None:
        """Go on under a new agreement."""
        before, self.agreement = self.agreement, agreement
        if _secret(agreement.own_key) != _secret(before.own_key):
            self._sender = _srtp(agreement.own_key, Policy.SSRC_ANY_OUTBOUND)
        if _secret(agreement.their_key) != _secret(before.their_key):
            # Packets under the old key may still be on their way.
            self._receivers = [_srtp(agreement.their_key, Policy.SSRC_ANY_INBOUND), self._receivers[0]]
        if agreement.address != before.address:
            self.destination, self._heard_ms = agreement.address, -inf

    def wrap(self, packet: Packet) -> bytes | None:
        """Return the datagram for `destination`. None on hold, or if the codec changed while it was in the shaper."""
        payload_type = self.agreement.send_types.get(packet.codec)
        if payload_type is None or not self.agreement.sending:
            return None
        counters = (self._first_sequence + packet.sequence, self._first_timestamp + packet.timestamp)
        data = bytes(Datagram(payload_type, self._ssrc, *counters, packet.payload, packet.marker))
        with contextlib.suppress(pylibsrtp.Error):  # the shaper held it back for longer than SRTP allows
            return self._sender.protect(data) if self._sender else data
        return None

    def unwrap(self, now_ms: float, data: bytes, source: Endpoint, *, early: bool) -> Packet | None:
        """Return the packet in a datagram, or None if it is not for the player. Raise ValueError if it is faulty."""
        named = self.agreement.address
        stranger = source not in (self._source, named) and now_ms < self._heard_ms + _TAKEOVER_MS
        if not is_rtp(data) or stranger or (plain := self._decrypted(data)) is None:
            return None
        payload_type, ssrc, sequence, timestamp, payload, _ = Datagram.parse(plain)
        codec, _ = self.agreement.formats.get(payload_type, ("", 0))
        if codec not in CODECS and codec not in (KEYS, "cn") and payload:
            raise ValueError(f"RTP of payload type {payload_type}, which was not agreed")
        if source != self._source and source[0] != named[0] and not ipaddress.ip_address(named[0]).is_global:
            self.destination = source  # it is behind NAT, and can be reached only where it sends from
        self._source, self._heard_ms = source, now_ms
        if codec in CODECS:
            return Packet(ssrc, sequence, timestamp, payload, codec, early=early)
        return Packet(ssrc, sequence, timestamp, b"")

    def _decrypted(self, data: bytes) -> bytes | None:
        for receiver in self._receivers:
            if receiver is None:
                return data
            try:
                return receiver.unprotect(data)
            except pylibsrtp.Error as error:
                if "replay" in str(error):  # the library's errors have no code
                    return None
            except ValueError:  # longer than the library's buffer
                break
        raise ValueError("SRTP that the key in its SDP does not open")


def _secret(crypto: Crypto | None) -> tuple[str, bytes] | None:
    return crypto and (crypto.suite, crypto.key)


def _srtp(crypto: Crypto | None, direction: int) -> pylibsrtp.Session | None:
    if crypto is None:
        return None
    policy = Policy(crypto.key, direction, srtp_profile=_PROFILES[SUITES.index(crypto.suite)])
    policy.allow_repeat_tx, policy.window_size = True, 1024  # the shaper may double and reorder what we send
    return pylibsrtp.Session(policy)
