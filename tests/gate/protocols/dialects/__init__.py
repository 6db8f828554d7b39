"""The server's side of each protocol, written apart from the gate's."""

from tests.gate.protocols.dialects.carriers import Exotel, Jambonz, Plivo, Telnyx, Vonage
from tests.gate.protocols.dialects.deepgram import Deepgram
from tests.gate.protocols.dialects.elevenlabs import ElevenLabs
from tests.gate.protocols.dialects.gemini import Gemini
from tests.gate.protocols.dialects.hosted import OpenAiLive, Vapi
from tests.gate.protocols.dialects.pipecat import Pipecat
from tests.gate.protocols.dialects.realtime import Realtime
from tests.gate.protocols.dialects.telephony import Pcm, Twilio

ALL = [Realtime, Twilio, Pcm, Pipecat, Gemini, ElevenLabs, Deepgram, Vapi, OpenAiLive]
CARRIERS = [Telnyx, Plivo, Exotel, Vonage, Jambonz]
