"""Finds the faults that arrive on time, by looking at the samples. See docs/sound-checks.md."""

from gate.sound.clip import Clip, Flaw
from gate.sound.examination import examine, has_speech, labelled

__all__ = ["Clip", "Flaw", "examine", "has_speech", "labelled"]
