"""Stands in for the sounddevice and time modules: streams that run during a sleep, and keep what they play."""

import threading
from types import SimpleNamespace

import numpy as np


class PortAudioError(Exception):
    pass


class CallbackAbort(Exception):
    pass


def device(name, *, channels=2, rate=48_000, api=0, takes=lambda rate, channels: True):
    facts = {"name": name, "max_output_channels": channels, "default_samplerate": float(rate)}
    return {**facts, "hostapi": api, "takes": takes}


class PortAudio:
    PortAudioError = PortAudioError
    CallbackAbort = CallbackAbort

    def __init__(self):
        self.now_s = 700.0
        self.devices = [device("Microphone", channels=0), device("Speakers")]
        self.default = SimpleNamespace(device=(0, 1))
        self.streams = []
        self.spins = False
        self.delay_s = 0.06
        self.fails_after_s = np.inf  # of sound
        self.running = threading.Event()  # cleared, the device hangs
        self.running.set()

    def perf_counter(self):
        return self.now_s

    def sleep(self, seconds):
        end_s = self.now_s + seconds
        for stream in self.streams:
            while self.running.is_set() and stream.due_s <= end_s:
                self.now_s = max(self.now_s, stream.due_s)
                stream.call_back()
        self.now_s = end_s

    def query_devices(self):
        return self.devices

    def query_hostapis(self, index):
        return {"name": ("MME", "WASAPI")[index]}

    def OutputStream(self, *, device, samplerate, channels, **rest):
        if not self.devices[device]["takes"](samplerate, channels):
            raise PortAudioError("Invalid sample rate")
        self.streams.append(Stream(self, samplerate, channels, **rest))
        return self.streams[-1]


class Stream:
    def __init__(self, library, rate, channels, *, dtype, blocksize, latency, callback, finished_callback):
        self.latency, self.closed, self.due_s = latency, False, np.inf
        self._library, self._callback, self._finished = library, callback, finished_callback
        self._shape, self._block_s = (blocksize, channels), blocksize / rate
        self._blocks, self._sound_s = [], 0.0

    def start(self):
        self.due_s = self._library.now_s

    def close(self):
        self._library.running.wait()
        self.closed, self.due_s = True, np.inf

    def sound(self):
        return np.concatenate(self._blocks)

    def call_back(self):
        out = np.full(self._shape, 99, np.int16)
        times = SimpleNamespace(currentTime=1.0, outputBufferDacTime=1.0 + self._library.delay_s)
        try:
            self._callback(out, len(out), times, SimpleNamespace(output_underflow=False))
            if self._sound_s >= self._library.fails_after_s:
                raise CallbackAbort
        except CallbackAbort:
            self.due_s = np.inf
            self._finished()
        else:
            self._blocks.append(out)
            self._sound_s += self._block_s if self._sound_s or out.any() else 0
            self.due_s += 0 if self._library.spins else self._block_s
