"""Speech for the sound benchmarks, in voices and sentences that training never meets."""

from pathlib import Path

from benchmarks.sound_faults import Take
from gate.model.errors import InputError
from gate.sound.files import read_audio
from player.codecs import to_samples
from training.voices import TEST, TUNING, lines_of

# Replies as agents give them, with traps: stops, runs of digits, and phrases that come back by design.
SENTENCES = [
    "Thanks for calling the Oak Street clinic. How can I help you today?",
    "I can book that for Tuesday at two, or Tuesday at three.",
    "Your code is eight, eight, six, two, two, two, zero, zero.",
    "Okay. Got it.",
    "Please keep the packet, the ticket and the top part of the receipt.",
    "I'm sorry, I didn't catch that. Could you say it again?",
    "The total comes to sixty six dollars and sixteen cents.",
    "Absolutely! Is there anything else you need?",
    "One moment while I look up your account.",
    "For sales, press one. For support, press two. For billing, press three.",
    "Unfortunately the kitchen stops taking orders at eight o'clock.",
    "She says the switches should ship soon, so just sit tight.",
    "Bring a big bag, a good map and a dry pair of boots.",
    "All our lines are busy. We will ring you in an hour.",
    "Yes.",
    "That's spelled K, A, T, P, C, Q. Did I get that right?",
    "Hmm, let me think. No, no, that won't work.",
    "Your flight leaves Denver at nine fifteen and lands in Atlanta just after noon.",
    "Take a left at the light, then park at the back.",
    "Perfect, you're all set. Goodbye!",
    "Do you want to pick it up, or should we deliver it?",
    "I have updated the address, and a text is on its way.",
    "Every room has a view, although only a few have a balcony.",
    "Could you describe exactly what happened after the update?",
]


def takes_of(voice: str, most: int) -> list[Take]:
    """Return up to `most` lines of a voice: one of those in training/voices.py, or a folder of recordings."""
    if not Path(voice).is_dir():
        lines = lines_of(voice, min(most, (TEST | TUNING).get(voice, len(SENTENCES))), SENTENCES)
        return [Take(to_samples(line.wave * 32768), line.rate, line.text) for line in lines]
    takes = []
    for path in sorted(Path(voice).iterdir()):
        try:
            takes.append(Take(*read_audio(path)))
        except InputError:
            continue  # Notes and word lists beside the audio.
    return takes[:most]


def name_of(voice: str) -> str:
    """Return what a table calls a voice."""
    return Path(voice).name.removeprefix("recorded:")
