"""Every option of the reference agent: its key, its meaning, and how a value is read."""

import difflib
import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any
from urllib.parse import urlsplit

from pipeline.cast import Cast, CastError

Reader = Callable[[object], Any]


class OptionError(ValueError):
    """One line that names the option and what is wrong with it."""


def suggest(word: str, known: Iterable[str], cutoff: float = 0.5) -> str:
    """Name the nearest known word, for an error message."""
    nearest = difflib.get_close_matches(word, list(known), 1, cutoff)
    return f"; did you mean {nearest[0]!r}?" if nearest else ""


def _word(value: object) -> str:
    return str(value).strip().lower()


def _switch(value: object) -> bool:
    if _word(value) not in ("true", "false"):
        raise ValueError("true or false")
    return _word(value) == "true"


def _one_of(*choices: str) -> Reader:
    def read(value: object) -> str:
        if _word(value) not in choices:
            raise ValueError(" or ".join(choices))
        return _word(value)

    return read


def _number(low: float, high: float, kind: type = float, unit: str = "") -> Reader:
    def read(value: object) -> Any:
        try:
            number = kind(re.sub(unit + "$", "", _word(value)))
        except ValueError:
            number = math.nan
        if not low <= number <= high:
            raise ValueError(f"a {'whole ' * (kind is int)}number from {low:g} to {high:g}")
        return number

    return read


def _duration(
    low_ms: float = 0.0, high_ms: float = 600_000.0, *, when_true_ms: float | None = None
) -> Reader:
    def read(value: object) -> float:
        if when_true_ms is not None and _word(value) in ("true", "false"):
            return when_true_ms * _switch(value)
        match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *(ms|s)", "0s" if _word(value) == "0" else _word(value))
        ms = float(match[1]) * (1000 if match[2] == "s" else 1) if match else math.nan
        if not low_ms <= ms <= high_ms:
            raise ValueError(f"a duration with its unit, from {low_ms:g}ms to {high_ms / 1000:g}s")
        return ms

    return read


def _text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("text")
    return str(value)


def _stamp(value: object) -> str:
    if not re.fullmatch(r"[!-~]([ -~]{0,198}[!-~])?", _text(value)):
        raise ValueError("1 to 200 printable ASCII characters")  # it travels in a header
    return _text(value)


def _url(value: object) -> str:
    parts = urlsplit(_text(value))
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("an http or https URL")
    return _text(value)


def _list(separator: str) -> Reader:
    def read(value: object) -> tuple[str, ...]:
        if isinstance(value, str):
            try:
                value = (
                    json.loads(value) if value.startswith("[") else value.split(separator) if value else []
                )
            except ValueError:
                value = None
        if not isinstance(value, list | tuple) or not all(isinstance(item, str) for item in value):
            raise ValueError(f"a list of texts, or texts with {separator!r} between them")
        return tuple(item.strip() for item in value)

    return read


def _option(default: Any, read: Reader, about: str, *, at_start: bool = False) -> Any:
    return field(default=default, metadata={"read": read, "about": about, "at_start": at_start})


@dataclass(frozen=True, slots=True)
class Options:
    """An option's key is its field's name, less any `_ms`."""

    pace: float = _option(10.0, _number(0.1, 1000), "sending speed, as a multiple of real time (10)")
    chunk_ms: float = _option(40.0, _duration(5), "audio in one message (40ms)")
    batch_ms: float = _option(
        0.0, _duration(), "send this much at a time, half a batch early; pace becomes 1"
    )
    rate: int = _option(24000, _number(8000, 48000, int), "sample rate of /pcm, both ways (24000)")
    names: str = _option("ga", _one_of("ga", "beta"), "Realtime event names: ga or beta (ga)")
    build: str = _option("", _stamp, "the build stamp (a digest of the agent's source)")

    greeting: str = _option(
        "true", _one_of("true", "false", "request", "short"), "true, false, request or short (true)"
    )
    barge_in: bool = _option(True, _switch, "stop when the caller interrupts (true)")
    backchannel_ms: float = _option(360.0, _duration(), "shorter speech does not interrupt by length (360ms)")
    silence_ms: float = _option(800.0, _duration(30), "the silence that ends a caller's turn (800ms)")
    think_ms: float = _option(100.0, _duration(), "time that a scripted reply takes (100ms)")
    tools: str = _option("server", _one_of("server", "client"), "who runs tools on /realtime (server)")
    tool_time_ms: float | None = _option(
        None, _duration(), "a tool's time, after its filler has played (2s on /realtime, else 800ms)"
    )
    timeout_ms: float = _option(
        20_000.0, _duration(1), "longest wait for a provider or a client's tool (20s)"
    )
    characters: tuple[str, ...] = _option(
        ("Martha the Receptionist",), _list(","), "their names (Martha the Receptionist)"
    )
    transcripts: tuple[str, ...] = _option((), _list("|"), "what scripted speech to text hears, in order")

    late_done_ms: float = _option(
        0.0, _duration(when_true_ms=1500), "audio-done trails the audio (true: 1.5s)"
    )
    odd_bytes: bool = _option(False, _switch, "split chunks in mid-sample")
    sentence_pause_ms: float = _option(
        0.0, _duration(when_true_ms=600), "send nothing for this long between sentences (true: 600ms)"
    )
    endless_silence: bool = _option(False, _switch, "keep sending audio between replies")
    background: float | None = _option(
        None, _number(-90, -20, unit=" *db(fs)?"), "the level of `ambience` in dBFS (-42)"
    )
    ambience: str = _option(
        "hiss",
        _one_of("hiss", "room", "office", "crowd", "music"),
        "hiss, room, office, crowd or music, under speech and without end",
    )
    tool_sound: str = _option(
        "", _one_of("typing", "music", "ringback"), "typing, music or ringback while a tool runs"
    )
    murmur: bool = _option(False, _switch, 'a soft "mm" when the caller hesitates')
    idle_prompt_ms: float | None = _option(
        None, _duration(500), '"Are you still there?" after this much silence, again and again'
    )
    trailing_filler: bool = _option(
        False, _switch, "a filler's words and audio-done come after its fast tool"
    )
    eager: bool = _option(False, _switch, "a pause in a line draws a reply, cancelled before it speaks")
    hang_up_after: int | None = _option(
        None, _number(0, 10_000, int), "hang up when this line's reply has played"
    )

    fault: tuple[str, ...] = _option((), _list(","), "faults to plant")
    fault_line: int = _option(1, _number(0, 10_000, int), "the line that they spoil; 0 is the greeting (1)")
    fault_time_ms: float | None = _option(None, _duration(1), "a fault's size, where it has one")
    fault_count: int | None = _option(None, _number(1, 1000, int), "how often it strikes, where it repeats")

    vad: str = _option("energy", _one_of("energy", "silero"), "energy or silero (energy)", at_start=True)
    stt: str = _option(
        "scripted", _one_of("scripted", "whisper"), "scripted or whisper (scripted)", at_start=True
    )
    whisper_model: str = _option(
        "openai/whisper-base", _text, "a hub name or a folder (openai/whisper-base)", at_start=True
    )
    tts: str = _option(
        "scripted", _one_of("scripted", "piper"), "scripted or piper (scripted)", at_start=True
    )
    voices: tuple[str, ...] = _option(
        ("en_US-ljspeech-medium", "en_US-john-medium"),
        _list(","),
        "Piper voices in the order of characters: names, .onnx files or folders",
        at_start=True,
    )
    chat_url: str = _option(
        "", _url, "base URL of an OpenAI-compatible API; key in CHAT_API_KEY", at_start=True
    )
    chat_model: str = _option("", _text, "the model to ask there", at_start=True)
    instructions: str = _option("", _text, "added to the chat model's prompt", at_start=True)

    @property
    def scripted(self) -> bool:
        return self.stt == self.tts == "scripted"


_FIELDS = {each.name.removesuffix("_ms"): each for each in fields(Options)}
ABOUT: dict[str, str] = {key: each.metadata["about"] for key, each in _FIELDS.items()}
# These name models, files or URLs, so a connection may not set them.
AT_START_ONLY = frozenset(key for key, each in _FIELDS.items() if each.metadata["at_start"])


def read_options(given: Mapping[str, object]) -> Options:
    """Read and check the options, given by their keys."""
    values: dict[str, Any] = {}
    for key, value in given.items():
        if key not in _FIELDS:
            raise OptionError(f"unknown option {key!r}{suggest(str(key), _FIELDS)}")
        try:
            values[_FIELDS[key].name] = _FIELDS[key].metadata["read"](value)
        except ValueError as error:
            shown = "" if key == "chat_url" else f", not {value!r}"  # a URL may hold a secret
            raise OptionError(f"option {key} must be {error}{shown}") from None
    if values.get("batch_ms"):
        values.setdefault("pace", 1.0)
    if "ambience" in values:
        values.setdefault("background", -42.0)
    if values.get("eager"):
        values = {"silence_ms": 300.0, "think_ms": 800.0, **values}
    options = Options(**values)
    _check_together(options)
    return options


def _check_together(options: Options) -> None:
    cast = Cast()
    try:
        for name in options.characters or ("",):
            cast.add(name)
    except CastError as error:
        raise OptionError(f"option characters: {error}") from None
    if options.chat_url and (options.tts != "piper" or not options.chat_model):
        raise OptionError("option chat_url needs chat_model and tts=piper: only the script is recorded")
    if options.trailing_filler and options.tools == "client":
        raise OptionError(
            "option trailing_filler needs tools=server: a client runs its tool after the filler"
        )
    if not options.voices:
        raise OptionError("option voices needs at least one voice")
