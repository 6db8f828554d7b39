"""Saves each call in a packet capture as a run, as if the gate had received the agent's packets itself."""

import contextlib
import mmap
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import cast

from gate import events as ev
from gate.importers.capture_calls import CapturedCall, find_calls
from gate.importers.capture_sound import as_heard, as_sent, clip_of, guess_agent, unlabel_echo
from gate.importers.conversation import Conversation, find_conversation, open_end
from gate.importers.options import CheckOptions
from gate.importers.turn_taking import open_edges_ms
from gate.model.errors import InputError
from gate.model.records import Ended, Note, Received, Recorded
from gate.model.settings import DAY_MS, MEDIA, Settings
from gate.model.stretches import joined
from gate.model.wire import Packet, wire_bytes
from gate.model.wording import printable
from gate.sound.clip import Clip
from gate.store.agent_audio import Ingest
from gate.store.timeline import header_for
from gate.store.writer import RunWriter
from netem import ProfileError, load_profile
from netem.importers.capture import is_capture
from player.chunks import BREAK_MS

_COPY_SAMPLES = 1 << 16
# The caller is still there when the agent has hung up, and hears how its last word ends.
_AFTER_HANG_UP_MS = 600.0
_HUNG_UP = (
    "the agent hung up after line {line}, with no answer. Only its words can tell if that was a goodbye"
)


def is_capture_file(path: Path) -> bool:
    """Return whether a file begins as a pcap or pcapng capture does."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return is_capture(file.read(4))
    return False


def save_capture(path: Path, options: CheckOptions, out: Path, name: str) -> list[Path]:
    """Save the calls and return their folders. One that cannot be played, among some that can, is inconclusive."""
    calls = _calls_in(path, options)
    problems = [_problem(call) for call in calls]
    if all(problems):
        raise InputError(f"{path}: {problems[0]}")
    with contextlib.ExitStack() as undo:
        folders = []
        for number, (call, problem) in enumerate(zip(calls, problems, strict=True), 1):
            run = _Run(path, options, name if len(calls) == 1 else f"{name} call {number}", out, undo)
            folders.append(run.unplayable(problem) if problem else run.save(call))
        undo.pop_all()
    return folders


def _calls_in(path: Path, options: CheckOptions) -> list[CapturedCall]:
    if (options.channel, options.caller, options.caller_channel) != (None,) * 3:
        raise InputError(f"{path} is a capture. It takes --agent-channel, but no other channel or --caller")
    if options.agent_channel not in (None, 0, 1):
        raise InputError(
            f"{path} is a capture, so --agent-channel is 0 if the agent placed the call, and 1 if it answered"
        )
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            calls = find_calls(cast(bytes, data))  # Its slices are bytes.
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ProfileError as error:
        raise InputError(f"{path}: {error}") from None
    if not calls:
        raise InputError(f"{path} holds no RTP. Capture the UDP ports of the audio too, and not only SIP's")
    return calls


def _problem(call: CapturedCall) -> str | None:
    if not any(call.sent_by):
        return "the capture holds its SIP, but no RTP. Check the capture's filter, and NAT or a firewall on the way"
    if call.duration_ms > DAY_MS / 4:
        return "a call in it is over six hours long. Cut it into parts"
    return next(filter(None, (flow.problem for flows in call.sent_by for flow in flows)), None)


@dataclass
class _Run:
    """The run of one call, and where it goes. `undo` removes its folder if any call cannot be saved."""

    path: Path
    options: CheckOptions
    name: str
    out: Path
    undo: contextlib.ExitStack

    def unplayable(self, problem: str) -> Path:
        with self._writer(self.out) as writer:
            writer.write(Ended(0.0, "silent", f"the call cannot be judged: {problem}"))
        return writer.dir

    def save(self, call: CapturedCall) -> Path:
        sent = [as_sent(call.packets(side), call.duration_ms) for side in (0, 1)]
        side, unchecked = _agents_side(call, sent, self.options.agent_channel)
        # The lines go into a run's header, but can be found only once the agent's audio has been played.
        with tempfile.TemporaryDirectory() as scratch, self._writer(Path(scratch)) as draft:
            ingest = Ingest(draft, None)
            received = [*_received(call.packets(side), ingest)]
            if ingest.labeller:
                ingest.labeller.flush()
            played, hung_up = as_heard(received), call.sip.ended_by if call.sip else None
            end_ms = call.duration_ms + (_AFTER_HANG_UP_MS if hung_up == side else 0)
            heard = clip_of(played, ingest.rate or 8000, end_ms)
            talk = find_conversation(
                heard, sent[1 - side], self.options.limits, call.keys(1 - side), sent[side]
            )
            if talk.agent.echo:
                unlabel_echo(played, talk.agent)
            signals = [*_signals(call, side)]
            edges_ms = open_edges_ms(talk.replies)
            unchecked += _left_unchecked(call, side, talk, end_ms)
            if not call.sent_by[1 - side]:  # any phrase may have ended because the caller spoke
                edges_ms += [phrase.end_ms for phrase in joined(talk.agent.voice, BREAK_MS)]
            with self._writer(self.out, talk) as writer:
                for offset in range(0, draft.audio.length if draft.audio else 0, _COPY_SAMPLES):
                    writer.add_audio(draft.read_audio(offset, _COPY_SAMPLES), heard.rate)
                doubt = _doubt(call, side, talk, told=self.options.agent_channel is not None)
                writer.write(
                    Recorded(0.0, [side], [edges_ms], echo=talk.echo, unchecked=unchecked, doubt=doubt)
                )
                writer.write(
                    Note(0.0, f"the agent is {call.address(side)}, and the caller {call.address(1 - side)}")
                )
                for record in sorted([*received, *signals, *talk.records()], key=lambda record: record.at_ms):
                    writer.write(record)
                no_rtp = None if call.sent_by[side] else _no_rtp(call, side)
                writer.write(Ended(talk.end_ms, "silent", no_rtp) if no_rtp else Ended(talk.end_ms))
        return writer.dir

    @contextlib.contextmanager
    def _writer(self, out: Path, talk: Conversation | None = None) -> Iterator[RunWriter]:
        settings = Settings(
            scenario=self.name,
            agent=printable(self.path.name),
            protocol="capture",
            transport="sip",
            media=MEDIA["sip"],
            link=load_profile("clean").to_dict(),
            player="jitter",
            labels="net",
            limits=self.options.limits,
        )
        if talk:
            settings.lines, settings.timeout_ms = talk.lines, talk.timeout_ms
        header = header_for(settings, self.options.command(self.path))
        with contextlib.closing(RunWriter(out, header, talk.line_audio() if talk else [])) as writer:
            self.undo.callback(shutil.rmtree, writer.dir, ignore_errors=True)
            yield writer
        if writer.error:
            raise InputError(f"cannot save the run in {out}: {writer.error.strerror}. Choose another --out")


def _agents_side(call: CapturedCall, sent: list[Clip], told: int | None) -> tuple[int, list[tuple[str, str]]]:
    """Choose the agent's side: as the user says, as the set-up shows, or by a guess, which is listed as unchecked."""
    if told is not None:
        return told, []
    if call.is_whole or not all(call.sent_by):
        return (1 if call.is_whole or call.sent_by[1] else 0), []
    side = guess_agent(sent)
    why = (
        f"the capture does not show the call's set-up, so {call.address(side)} was taken for the agent "
        f"by how it talks. If that is the caller, give --agent-channel {1 - side}"
    )
    return side, [("the other direction", why)]


def _left_unchecked(
    call: CapturedCall, side: int, talk: Conversation, end_ms: float
) -> Iterator[tuple[str, str]]:
    """Yield what the capture cannot show, and why."""
    if not call.sent_by[1 - side]:
        yield "turns", "the capture holds only one direction of the audio"
        yield "clipped_end", "a word that is cut off may have been interrupted by the caller"
        return
    hung_up = call.sip.ended_by if call.sip else None
    at_end = open_end(talk.agent.voice, end_ms) if hung_up is None else ()
    yield from ((each.what, each.why) for each in (*talk.unchecked(), *at_end))
    if hung_up == side and talk.lines and talk.lines[-1].expect_silence:
        yield "incomplete", _HUNG_UP.format(line=len(talk.lines))


def _received(packets: list[tuple[float, Packet]], ingest: Ingest) -> Iterator[Received]:
    """Decode the packets in the order of their arrival, as a live call does."""
    seen, at_ms = set(), 0.0
    for arrived_ms, packet in packets:
        # A capture on several interfaces holds every packet more than once.
        if (key := (packet.source, packet.sequence, packet.timestamp)) in seen:
            continue
        seen.add(key)
        with contextlib.suppress(ValueError):  # it is then concealed, like one that was lost
            if audio := ingest.packet(packet):
                at_ms = round(max(arrived_ms, at_ms + 0.001), 3)
                yield Received(at_ms, at_ms, wire_bytes(packet), [audio], datagram=True)


def _signals(call: CapturedCall, side: int) -> Iterator[Received]:
    """Yield the agent's transfers and its hang-up."""
    if sip := call.sip:
        events: list[tuple[float, ev.Event]] = [
            (at_ms, ev.Transfer(to)) for at_ms, by, to in sip.transfers.values() if by == side
        ]
        events += [(sip.ended_ms, ev.Closed())] if sip.ended_by == side else []
        for at_ms, event in events:
            at_ms = round(min(max(at_ms - call.start_ms, 0), call.duration_ms), 3)
            yield Received(at_ms, at_ms, 0, [event])


def _no_rtp(call: CapturedCall, side: int) -> str:
    return (
        f"the capture holds RTP from {call.address(1 - side)}, but none from the agent's side. Check its filter, and "
        f"NAT on the way. If that address is the agent's, give --agent-channel {1 - side}"
    )


def _doubt(call: CapturedCall, side: int, talk: Conversation, *, told: bool) -> str | None:
    """Say why a call in which no fault is found is still no pass."""
    if call.sip and call.is_whole and call.sip.answered_ms == inf:
        return "the capture shows no answer to the INVITE, so its audio may be only the network's"
    if not talk.agent.voice:
        return f"there is no speech from {call.address(side)}, which was taken for the agent"
    if not (told or talk.found or call.is_whole) and all(call.sent_by):
        return (
            f"only {call.address(side)} speaks, and the capture does not show who that is. If it is the agent, give "
            f"--agent-channel {side}. If it is the caller, give --agent-channel {1 - side}"
        )
    return None
