"""What a result takes from the replies' audio besides its flaws: their level and their words."""

from functools import cached_property

from msgspec.structs import replace

from gate.checks import words
from gate.checks.clips import HeardReply, clips_of, heard_replies
from gate.model.findings import Fault, Found, faults_in
from gate.model.heard import HeardCall
from gate.model.result import TurnResult
from gate.sound import Clip
from gate.sound.levels import active_level_db
from gate.store.run import Run
from gate.store.transcripts import read_transcripts


class Hearing:
    """The replies of one call, each with its clip."""

    def __init__(self, run: Run, call: HeardCall) -> None:
        self._call = call
        self._transcripts = read_transcripts(run) if call.settings.words else {}

    @cached_property
    def _heard(self) -> list[HeardReply]:
        return heard_replies(self._call)

    @cached_property
    def _clips(self) -> list[Clip]:
        return list(clips_of(self._call, self._heard))

    def with_words(self, found: list[Found]) -> list[Found]:
        """Add what `words` finds to what the sound checks found, unless they have already failed it."""
        if not self._call.settings.words:
            return found
        failed = {(fault.kind, fault.line) for fault in faults_in(found) if fault.severity != "warn"}
        more = words.check(self._call, self._heard, self._clips, self._transcripts)
        return [*found, *(f for f in more if not isinstance(f, Fault) or (f.kind, f.line) not in failed)]

    def described(self, turn: TurnResult) -> TurnResult:
        """Add the level of a turn's reply, and its transcript if no text came with it."""
        own = [index for index, clip in enumerate(self._clips) if clip.turn == turn.line]
        level_db = active_level_db(self._clips[index] for index in own)
        said = " ".join(self._transcripts.get(self._heard[index].name, "") for index in own)
        return replace(
            turn,
            level_db=None if level_db is None else round(level_db, 1),
            reply=turn.reply or " ".join(said.split()),
        )
