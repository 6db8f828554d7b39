"""A livekit-agents worker with its own VAD, turn-taking and tools. Only the three models are canned.

It registers as `martha`. The job's metadata is JSON: `greeting` (the numbers of its sentences), `tool` (how
many seconds a tool takes), `starve` (the second of a sentence at which speech stalls for half a second),
`pause` (seconds between sentences), `background`, `warm_up` and `rpc`.
"""

import asyncio
import json
import logging
import math

from common import TEXTS, clip  # isort: skip
import numpy as np
from livekit import rtc
from livekit.agents import (
    Agent,
    AgentServer,
    AgentSession,
    AudioConfig,
    BackgroundAudioPlayer,
    BuiltinAudioClip,
    JobContext,
    JobExecutorType,
    function_tool,
    llm,
    stt,
    tts,
)

FILLER, ANSWER = 6, 5


def words(*numbers):
    return " ".join(TEXTS[f"{number:02}.flac"] for number in numbers)


class Ears(stt.STT):
    def __init__(self):
        super().__init__(capabilities=stt.STTCapabilities(streaming=False, interim_results=False))

    async def _recognize_impl(self, buffer, *, language=None, conn_options=None):
        heard = stt.SpeechData(language="en", text="Something about a bicycle.")
        return stt.SpeechEvent(stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=[heard])


# A session answers and speaks only if it has these two. The agent's own nodes take their place.
class NoModel(llm.LLM):
    chat = None


class NoVoice(tts.TTS):
    synthesize = None


class Martha(Agent):
    def __init__(self, room, habits):
        super().__init__(instructions="")
        self.room, self.habits = room, habits

    async def on_enter(self):
        if greeting := self.habits.get("greeting"):
            self.session.say(words(*greeting))

    @function_tool
    async def check_calendar(self):
        """Look for an opening."""
        await asyncio.sleep(self.habits["tool"])
        if method := self.habits.get("rpc"):
            (caller,) = self.room.remote_participants
            assert await self.room.local_participant.perform_rpc(
                destination_identity=caller, method=method, payload=""
            )
        return "two openings"

    async def llm_node(self, chat_ctx, tools, model_settings):
        if "tool" in self.habits and chat_ctx.items[-1].type != "function_call_output":
            yield words(FILLER)
            call = llm.FunctionToolCall(
                name="check_calendar", arguments="{}", call_id=f"call-{len(chat_ctx.items)}"
            )
            yield llm.ChatChunk(id="tool", delta=llm.ChoiceDelta(role="assistant", tool_calls=[call]))
        else:
            yield words(ANSWER)

    async def tts_node(self, text, model_settings):
        loop, said = asyncio.get_running_loop(), "".join([piece async for piece in text])
        dry_s = loop.time()  # when all that was handed over will have been sent
        for _, number in sorted(
            (said.find(line), int(name[:2])) for name, line in TEXTS.items() if line in said
        ):
            _, samples, rate = clip(number)
            cut = [round(self.habits["starve"] * rate)] if "starve" in self.habits else []
            for piece, wait_s in zip(
                np.split(samples, cut), [0.5] * len(cut) + [self.habits.get("pause")], strict=True
            ):
                yield rtc.AudioFrame(piece.tobytes(), rate, 1, len(piece))
                # Nothing is sent until the caller has subscribed, which would use up a part of the wait.
                while wait_s and self.session.agent_state != "speaking":
                    await asyncio.sleep(0.005)
                dry_s = max(dry_s, loop.time()) + len(piece) / rate
                if wait_s:
                    await asyncio.sleep(dry_s + wait_s - loop.time())


server = AgentServer(
    host="127.0.0.1",
    port=0,
    job_executor_type=JobExecutorType.THREAD,
    load_threshold=math.inf,
    num_idle_processes=0,
)
server.on("worker_registered", lambda *_: print("registered", flush=True))


@server.rtc_session(agent_name="martha")
async def answer(job: JobContext):
    habits = json.loads(job.job.metadata or "{}")
    session = AgentSession(
        stt=Ears(),
        llm=NoModel(),
        tts=NoVoice(capabilities=tts.TTSCapabilities(streaming=False), sample_rate=24_000, num_channels=1),
        # The default turn and interruption detectors are hosted services.
        turn_handling={"turn_detection": "vad", "interruption": {"mode": "vad"}},
        **({} if habits.get("warm_up") else {"aec_warmup_duration": None}),
    )
    session.on("close", lambda _: job.shutdown())
    job.room.on(
        "sip_dtmf_received", lambda key: key.digit == "#" and session.generate_reply(user_input="keys")
    )
    await session.start(Martha(job.room, habits), room=job.room, record=False)
    await job.room.local_participant.set_attributes({"build": "4f2a9c"})
    if habits.get("background"):
        player = BackgroundAudioPlayer(
            ambient_sound=AudioConfig(BuiltinAudioClip.OFFICE_AMBIENCE, volume=0.8),
            thinking_sound=AudioConfig(BuiltinAudioClip.KEYBOARD_TYPING, volume=0.8),
        )
        await player.start(room=job.room, agent_session=session)


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    asyncio.run(server.run())
