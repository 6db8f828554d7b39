"""A Pipecat bot with its own transports, turn-taking and RTVI. Only the language model and voice are canned.

    /twilio      Twilio Media Streams; /voice is its webhook
    /carrier/X   Telnyx, Plivo, Exotel or Vonage, by the protocol's name
    /rtvi        protobuf frames over a WebSocket
    /api/offer   SmallWebRTC

Query options:
    greeting     a clip's number
    tool         seconds; the first answer then needs a tool
    think        seconds from the tool's result to the answer; `never` gives no answer
    tts_speed    in multiples of real time; 0 is at once
    ambience     a sound file that Pipecat's mixer plays through the whole call
    tool_sound   a sound file that it plays instead while the tool runs
    idle         seconds of silence before it asks whether the caller is still there
    tts_rate     the sample rate that the voice's 24 kHz audio claims to have
"""

from common import clip, serve  # isort: skip

import asyncio
import sys

import aioice.ice
from fastapi import BackgroundTasks, FastAPI, Request, Response, WebSocket
from loguru import logger
from pipecat.audio.mixers.soundfile_mixer import SoundfileMixer
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.audio.vad_processor import VADProcessor
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.runner.utils import parse_telephony_websocket
from pipecat.serializers.exotel import ExotelFrameSerializer
from pipecat.serializers.plivo import PlivoFrameSerializer
from pipecat.serializers.protobuf import ProtobufFrameSerializer
from pipecat.serializers.telnyx import TelnyxFrameSerializer
from pipecat.serializers.twilio import TwilioFrameSerializer
from pipecat.serializers.vonage import VonageFrameSerializer
from pipecat.services.settings import TTSSettings
from pipecat.services.tts_service import TTSService
from pipecat.transports.base_transport import TransportParams
from pipecat.transports.smallwebrtc.request_handler import SmallWebRTCRequest, SmallWebRTCRequestHandler
from pipecat.transports.smallwebrtc.transport import SmallWebRTCTransport
from pipecat.transports.websocket.fastapi import FastAPIWebsocketParams, FastAPIWebsocketTransport
from pipecat.turns.user_start import VADUserTurnStartStrategy
from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy
from pipecat.turns.user_turn_processor import UserTurnProcessor
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.workers.runner import WorkerRunner

GREETING, FILLER, ANSWER, PLAIN, PROMPT = 3, 6, 24, 23, 27
CLIPS = {text: samples for text, samples, _ in map(clip, (1, GREETING, FILLER, ANSWER, PLAIN, PROMPT))}
RATE = 24000


def audio_params(options):
    sounds = {name: options[name] for name in ("ambience", "tool_sound") if name in options}
    mixer = SoundfileMixer(sound_files=sounds, default_sound="ambience", volume=1) if sounds else None
    return {"audio_in_enabled": True, "audio_out_enabled": True, "audio_out_mixer": mixer}


class Voice(TTSService):
    def __init__(self, options):
        settings = TTSSettings(model=None, voice=None, language=None)
        super().__init__(push_start_frame=True, push_stop_frames=True, settings=settings)
        self._speed = float(options.get("tts_speed", 0))
        self._claimed_rate = int(options.get("tts_rate", RATE))

    async def run_tts(self, text, context_id):
        samples = CLIPS[text.strip()]
        for start in range(0, len(samples), RATE // 5):
            if self._speed:
                await asyncio.sleep(0.2 / self._speed)
            piece = samples[start : start + RATE // 5].tobytes()
            yield frames.TTSAudioRawFrame(piece, self._claimed_rate, 1, context_id=context_id)


class Model(FrameProcessor):
    """Answers each turn, or the # key, with the frames that one of Pipecat's LLM services would push."""

    def __init__(self, options):
        super().__init__()
        self._tool_s = float(options["tool"]) if "tool" in options else None
        self._think_s = float(options.get("think", "0").replace("never", "inf"))
        self._has_tool_sound = "tool_sound" in options
        self._answering = None

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.InterruptionFrame):
            await self._stop()
        await self.push_frame(frame, direction)
        entered = isinstance(frame, frames.InputDTMFFrame) and frame.button.value == "#"
        if entered or isinstance(frame, frames.UserStoppedSpeakingFrame):
            await self._stop()
            self._answering = self.create_task(self._answer())

    async def cleanup(self):
        await self._stop()
        await super().cleanup()

    async def _stop(self):
        if self._answering:
            await self.cancel_task(self._answering)
            self._answering = None

    async def _answer(self):
        tool_s, self._tool_s = self._tool_s, None
        if tool_s is None:
            await self._say(PLAIN)
            return
        call = {"function_name": "check_calendar", "tool_call_id": "call_1", "arguments": {}}
        await self._say(FILLER)
        await self.push_frame(frames.FunctionCallInProgressFrame(**call))
        if self._has_tool_sound:
            await asyncio.sleep(len(clip(FILLER)[1]) / RATE)
            await self.push_frame(frames.MixerUpdateSettingsFrame({"sound": "tool_sound"}))
        await asyncio.sleep(tool_s)
        if self._has_tool_sound:
            await self.push_frame(frames.MixerUpdateSettingsFrame({"sound": "ambience"}))
        await self.push_frame(frames.FunctionCallResultFrame(**call, result={"slots": 2}))
        await self._say(ANSWER, self._think_s)

    async def _say(self, number, after_s=0):
        await self.push_frame(frames.LLMFullResponseStartFrame())
        await asyncio.sleep(after_s)
        await self.push_frame(frames.LLMTextFrame(clip(number)[0]))
        await self.push_frame(frames.LLMFullResponseEndFrame())


async def run_call(transport, options, rates, *, rtvi):
    turns = UserTurnStrategies(
        start=[VADUserTurnStartStrategy()],
        stop=[SpeechTimeoutUserTurnStopStrategy(wait_for_transcript=False)],
    )
    user = UserTurnProcessor(user_turn_strategies=turns, user_idle_timeout=float(options.get("idle", 0)))
    stages = [
        transport.input(),
        VADProcessor(vad_analyzer=SileroVADAnalyzer()),
        user,
        Model(options),
        Voice(options),
        transport.output(),
    ]
    params = PipelineParams(audio_in_sample_rate=rates[0], audio_out_sample_rate=rates[1])
    worker = PipelineWorker(Pipeline(stages), params=params, enable_rtvi=rtvi)

    async def greet(*_):
        await worker.queue_frame(frames.TTSSpeakFrame(clip(int(options.get("greeting", GREETING)))[0]))

    async def prompt(*_):
        await worker.queue_frame(frames.TTSSpeakFrame(clip(PROMPT)[0]))

    async def hang_up(*_):
        await worker.cancel()

    if rtvi:
        worker.rtvi.add_event_handler("on_client_ready", greet)
    else:
        transport.add_event_handler("on_client_connected", greet)
    user.add_event_handler("on_user_turn_idle", prompt)
    transport.add_event_handler("on_client_disconnected", hang_up)
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    await runner.run()


app = FastAPI()
# No STUN server, and no address but the loopback one.
offers = SmallWebRTCRequestHandler(ice_servers=[])
aioice.ice.get_host_addresses = lambda use_ipv4, use_ipv6: ["127.0.0.1"]


@app.post("/voice")
async def voice(request: Request):
    stream = f'<Stream url="ws://{request.url.netloc}/twilio"><Parameter name="tool" value="3.7"/></Stream>'
    return Response(f"<Response><Connect>{stream}</Connect></Response>", media_type="text/xml")


@app.websocket("/twilio")
async def twilio(socket: WebSocket):
    await socket.accept()
    _, call = await parse_telephony_websocket(socket)
    # Left on, it would hang up through Twilio's own API.
    params = TwilioFrameSerializer.InputParams(auto_hang_up=False)
    serializer = TwilioFrameSerializer(call["stream_id"], params=params)
    options = {**socket.query_params, **call["body"]}
    params = FastAPIWebsocketParams(**audio_params(options), serializer=serializer)
    await run_call(FastAPIWebsocketTransport(socket, params), options, (8000, 8000), rtvi=False)


@app.websocket("/carrier/{name}")
async def carrier(socket: WebSocket, name: str):
    await socket.accept()
    # Pipecat tells the carriers apart by their first messages, but does not know Vonage's.
    found, call = (name, {}) if name == "vonage" else await parse_telephony_websocket(socket)
    assert found == name
    if name == "telnyx":
        offline = TelnyxFrameSerializer.InputParams(auto_hang_up=False)
        serializer = TelnyxFrameSerializer(
            call["stream_id"], call["outbound_encoding"], "PCMU", params=offline
        )
    elif name == "plivo":
        offline = PlivoFrameSerializer.InputParams(auto_hang_up=False)
        serializer = PlivoFrameSerializer(call["stream_id"], params=offline)
    else:
        serializer = ExotelFrameSerializer(call["stream_id"]) if name == "exotel" else VonageFrameSerializer()
    rate, options = 16000 if name == "vonage" else 8000, socket.query_params
    params = FastAPIWebsocketParams(**audio_params(options), serializer=serializer)
    await run_call(FastAPIWebsocketTransport(socket, params), options, (rate, rate), rtvi=False)


@app.websocket("/rtvi")
async def rtvi(socket: WebSocket):
    await socket.accept()
    params = FastAPIWebsocketParams(**audio_params(socket.query_params), serializer=ProtobufFrameSerializer())
    await run_call(FastAPIWebsocketTransport(socket, params), socket.query_params, (16000, 24000), rtvi=True)


@app.post("/api/offer")
async def offer(request: Request, tasks: BackgroundTasks):
    async def connected(connection):
        transport = SmallWebRTCTransport(connection, TransportParams(**audio_params(request.query_params)))
        tasks.add_task(run_call, transport, request.query_params, (16000, 24000), rtvi=True)

    return await offers.handle_web_request(SmallWebRTCRequest.from_dict(await request.json()), connected)


logger.remove()
logger.add(sys.stderr, level="INFO")
SileroVADAnalyzer()  # loads the runtime now, and not during the first call
serve(app)
