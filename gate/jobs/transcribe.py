"""Has Whisper transcribe the replies of a call that has just ended, for `words`."""

from gate.checks.clips import clips_of, heard_replies
from gate.judge.verdict import Judgement
from gate.model.errors import InputError
from gate.sound.whisper import transcribe
from gate.store.transcripts import save_transcripts


def transcribe_call(judgement: Judgement) -> str | None:
    """Save the transcripts before the call is judged. Return what went wrong, if anything did."""
    call = judgement.call
    if not (model := call.settings.words) or call.settings.replay_of:
        return None
    heard = heard_replies(call)
    replies = zip(heard, clips_of(call, heard), strict=True)
    try:
        save_transcripts(
            judgement.run, {one.name: transcribe(clip, model) for one, clip in replies if clip.voice}
        )
    except (InputError, OSError) as error:
        return f"the replies were not transcribed: {error}"
    return None
