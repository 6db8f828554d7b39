"""Turns a recording of a real network into a profile. The kind of file is told by its content."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from netem.errors import ProfileError
from netem.importers.capture import is_capture
from netem.importers.har import is_har, read_har
from netem.importers.mahimahi import is_mahimahi, read_mahimahi
from netem.importers.ping import is_ping, read_ping
from netem.importers.recording import Recording
from netem.importers.rtp import read_rtp
from netem.importers.run import is_run, read_run
from netem.packing import pack
from netem.part import FORMAT, read_part
from netem.text import CONSOLE_CODE_PAGES, decode

__all__ = ["Imported", "import_recording"]

_ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh")
_HEAD_BYTES = 4096
_DESCRIPTIONS = {
    "mahimahi": "a mahimahi trace",
    "ping": "ping output",
    "rtp": "a packet capture",
    "har": "a browser's HAR",
    "run": "a playgate run",
}


@dataclass(frozen=True)
class Imported:
    """Holds a profile that was made from a recording, and what to tell the user about it."""

    kind: str  # mahimahi, ping, rtp, har or run
    summary: str
    figures: dict[str, float]  # of the recording itself; which ones depends on the kind
    warnings: list[str]
    content: dict[str, Any]  # of the profile file

    def to_yaml(self) -> str:
        """Return the text of the profile file."""
        import yaml

        return yaml.safe_dump(self.content, sort_keys=False, default_flow_style=None, width=100)


def _recognise(file: BinaryIO, interval_ms: float | None, stream: int | None) -> Recording:
    head = file.read(_HEAD_BYTES)
    if is_har(head):
        return read_har(head, file)
    data = head + file.read()
    if is_capture(data):
        return read_rtp(data, stream)
    if data.startswith(_ARCHIVES):
        raise ProfileError("it is compressed. Unpack it first.")
    text = decode(data, CONSOLE_CODE_PAGES)
    if not text.strip():
        raise ProfileError("it is empty.")
    if is_run(text):
        return read_run(text)
    if is_mahimahi(text):
        return read_mahimahi(text)
    if is_ping(text):
        return read_ping(text, interval_ms)
    raise ProfileError(
        "not a recording that can be imported: a mahimahi trace (one whole number a line), the output of "
        "ping or psping, a pcap or pcapng capture, a HAR, or a playgate run."
    )


def _read(path: Path, interval_ms: float | None = None, stream: int | None = None) -> Recording:
    try:
        if path.is_dir():
            path /= "timeline.jsonl"
        with path.open("rb") as file:
            recording = _recognise(file, interval_ms, stream)
        if max(max(column) for column in recording.trace.values()) >= 2**31:
            raise ProfileError("its times are weeks apart, so it is damaged.")
        return recording
    except OSError as error:
        raise ProfileError(f"{path}: cannot be read: {error.strerror}.") from None
    except ProfileError as error:
        raise ProfileError(f"{path}: {error}") from None


def import_recording(
    path: Path, *, up: Path | None = None, interval_ms: float | None = None, stream: int | None = None
) -> Imported:
    """Read a recording of the downlink. The result holds times and counts, and no text from the file.

    `up` is a mahimahi trace of the uplink. `interval_ms` is the time between pings that bear no stamps.
    `stream` picks one of a capture's RTP streams, counting from 1.
    """
    down = _read(path, interval_ms, stream)
    for option, value, kind in (("--interval", interval_ms, "ping"), ("--stream", stream, "rtp")):
        if value is not None and down.kind != kind:
            raise ProfileError(
                f"{option} is for {_DESCRIPTIONS[kind]}, and {path} is {_DESCRIPTIONS[down.kind]}."
            )
    recordings, source, warnings = {"down": down}, down.source, down.warnings
    if up is not None:
        uplink = recordings["up"] = _read(up)
        if uplink.kind != "mahimahi":
            raise ProfileError(f"--up takes a mahimahi trace, and {up} is {_DESCRIPTIONS[uplink.kind]}.")
        source += f" Uplink: {uplink.source}"
        warnings += [f"Uplink: {warning}" for warning in uplink.warnings]
    part = {
        "description": f"Imported from {_DESCRIPTIONS[down.kind]}",
        "both": down.both,
        "down": down.down,
        "source": source,
        "chosen": down.chosen,
        "traces": {
            direction: {name: pack(column) for name, column in recording.trace.items()}
            for direction, recording in recordings.items()
        },
    }
    part = {key: value for key, value in part.items() if value}
    try:
        read_part(part)
    except ProfileError as error:
        raise ProfileError(f"{path}: it gives no usable profile: {error}") from None
    return Imported(down.kind, source, down.figures, warnings, {"format": FORMAT, **part})
