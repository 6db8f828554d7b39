"""Opens a recording, and works out which of its channels are to be judged, and as whom."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest
from pathlib import Path

import numpy as np

from gate.importers.options import CheckOptions
from gate.model.errors import InputError
from gate.model.findings import Unchecked
from gate.model.wording import counted
from gate.sound import Clip
from gate.sound.files import AudioFile

# Channels are copies of one another if they are this alike, in shape and in power.
_SAME_SHAPE, _SAME_POWER = 0.97, 0.5
_MIXED = (
    "so the agent cannot be told from the caller. Latency, overlap, slow stops, unanswered lines and dead air were "
    "not judged, the caller's voice may hide a flaw, and a flaw that was found may be the caller's. Export the "
    "call with two channels, and give --agent-channel"
)
_APART = (
    "it is not known which channel is the agent's, so a flaw may be the caller's. Give --agent-channel N to judge "
    "the agent alone, and its latency, overlaps, slow stops, unanswered lines and dead air too"
)
_ALONE = "only one side was checked. Give --agent-channel N, or --caller FILE, to judge the turns too"


@dataclass(frozen=True)
class Track:
    """One channel of a recording."""

    clip: Clip
    channel: int


@dataclass(frozen=True, kw_only=True)
class Sides:
    """The channels of one recorded call."""

    files: list[AudioFile]
    judged: list[Track]
    """Those that get the sound checks. With a `caller`, it is the agent's alone."""
    caller: Track | None = None
    others: list[Track] = field(default_factory=list)
    """They are not judged, but a voice may rightly stop for them."""
    unchecked: list[Unchecked] = field(default_factory=list)


def open_sides(path: Path, options: CheckOptions, *, in_folder: bool = False) -> Sides:
    """Raise InputError if the file cannot be read, or the options do not fit it.

    A folder may hold mono files among those with two channels. They get the sound checks whatever the options say.
    """
    file = AudioFile(path, allow_cut=True)
    if options.caller is not None:
        other = AudioFile(options.caller, allow_cut=True)
        if path.samefile(options.caller):
            raise InputError(
                f"--caller names {path} itself. For a file with both sides, give --agent-channel"
            )
        agent = _one_side(file, options.agent_channel, "--agent-channel")
        caller = _one_side(other, options.caller_channel, "--caller-channel")
        return Sides(files=[file, other], judged=[agent], caller=caller)
    chosen = options.agent_channel if options.channel is None else options.channel
    if file.channels == 1:
        track = _track(file, 0 if in_folder else chosen or 0)
        return Sides(
            files=[file], judged=[track], unchecked=[Unchecked("turns", f"it has one channel, {_MIXED}")]
        )
    if chosen is not None:
        _track(file, chosen)
    copy_of = _copies(file)
    distinct = [_track(file, channel) for channel in sorted(set(copy_of))]
    if len(distinct) == 1:
        why = f"its channels are all the same, {_MIXED}"
        return Sides(files=[file], judged=[_track(file, chosen or 0)], unchecked=[Unchecked("turns", why)])
    if chosen is None:
        return Sides(files=[file], judged=distinct, unchecked=[Unchecked("turns", _APART)])
    others = [track for track in distinct if track.channel != copy_of[chosen]]
    sides = Sides(files=[file], judged=[_track(file, chosen)])
    if options.channel is not None:
        return replace(sides, others=others, unchecked=[Unchecked("turns", _ALONE)])
    if options.caller_channel is not None:
        return replace(sides, caller=_track(file, options.caller_channel))
    if file.channels > 2:
        raise InputError(f"{path} has {_layout(file)}. Say which is the caller's with --caller-channel")
    return replace(sides, caller=others[0])


def _track(file: AudioFile, channel: int) -> Track:
    file.blocks(channel)  # refuses a channel that it does not have
    return Track(Clip(file.rate, partial(file.blocks, channel)), channel)


def _one_side(file: AudioFile, channel: int | None, option: str) -> Track:
    if channel is None and len(set(_copies(file))) > 1:
        raise InputError(f"{file.path} has {_layout(file)}, and they differ. Choose one with {option}")
    return _track(file, channel or 0)


def _layout(file: AudioFile) -> str:
    tracks = f" in {counted(len(file.tracks), 'track')}" if len(file.tracks) > 1 else ""
    return f"channels 0 to {file.channels - 1}{tracks}"


def _copies(file: AudioFile) -> list[int]:
    """Return, for each channel, the first one that holds the same sound, as in mono that was saved as stereo."""
    if file.channels == 1:
        return [0]
    products = np.zeros((file.channels, file.channels))
    for rows in _side_by_side(file):
        products += rows @ rows.T
    power = products.diagonal() + 1
    alike = (np.abs(products) + 1 > _SAME_SHAPE * np.sqrt(np.outer(power, power))) & (
        np.minimum.outer(power, power) > _SAME_POWER * np.maximum.outer(power, power)
    )
    firsts: list[int] = alike.argmax(axis=1).tolist()
    return firsts


def _side_by_side(file: AudioFile) -> Iterator[np.ndarray]:
    channels = (file.blocks(channel) for channel in range(file.channels))
    for blocks in zip_longest(*channels, fillvalue=np.zeros(0, np.int16)):
        length = max(map(len, blocks))
        yield np.array([np.pad(block, (0, length - len(block))) for block in blocks], np.float64)
