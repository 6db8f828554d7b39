"""A caller on the official SDK: `livekit_caller.py URL TOKEN`. Once it hears the agent, it prints its words."""

import asyncio
import sys

import numpy as np
from livekit import rtc


async def call(url, token):
    room, tracks, readers = rtc.Room(), asyncio.Queue(), asyncio.Queue()
    room.on("track_subscribed", lambda track, *_: tracks.put_nowait(track))
    room.register_text_stream_handler("lk.transcription", lambda reader, _: readers.put_nowait(reader))
    await room.connect(url, token)
    stream = rtc.AudioStream(await tracks.get())
    async for event in stream:
        if np.abs(np.asarray(event.frame.data)).max() > 3000:
            break
    print(await (await readers.get()).read_all(), flush=True)
    await stream.aclose()
    await room.disconnect()


asyncio.run(asyncio.wait_for(call(*sys.argv[1:]), 30))
