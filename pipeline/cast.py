"""The characters in a room, and which of them a line is meant for."""

import re
from dataclasses import dataclass

LONGEST_NAME = 100
MOST_CHARACTERS = 16
SHORTEST_NAME_WORD = 4  # or "the" would call everybody who is "Name the Trade"


class CastError(ValueError):
    """A character's name cannot be used."""


@dataclass(slots=True)
class Character:
    """One of the voices that the agent speaks as."""

    name: str
    seat: int  # its place in the order of joining, which picks its voice
    priority: int = 0  # at the mixer; higher goes first
    only_when_addressed: bool = False
    muted: bool = False


def words_of(text: str) -> list[str]:
    """Split a text into lower-case words."""
    return re.findall(r"\w+", text.casefold())


def _mention(name: str, said: list[str]) -> tuple[bool, int, int] | None:
    """How well `said` names somebody: in full, then by more words, then earlier."""
    words = words_of(name)
    for start in range(len(said)):
        if said[start : start + len(words)] == words:
            return True, 0, -start
    places = [said.index(word) for word in words if len(word) >= SHORTEST_NAME_WORD and word in said]
    return (False, len(places), -min(places)) if places else None


class Cast:
    """The characters, and who spoke last."""

    def __init__(self) -> None:
        self.characters: list[Character] = []
        self.last_speaker: Character | None = None

    def add(self, name: str, *, priority: int = 0, only_when_addressed: bool = False) -> Character:
        if not words_of(name) or len(name) > LONGEST_NAME or not name.isprintable():
            raise CastError(
                f"a character's name needs a word, and at most {LONGEST_NAME} printable characters"
            )
        if any(words_of(other.name) == words_of(name) for other in self.characters):
            raise CastError(f"there is already a character named {name!r}")
        if len(self.characters) == MOST_CHARACTERS:
            raise CastError(f"a room holds at most {MOST_CHARACTERS} characters")
        self.characters.append(Character(name, len(self.characters), priority, only_when_addressed))
        return self.characters[-1]

    def named(self, name: str) -> Character:
        for character in self.characters:
            if words_of(character.name) == words_of(name):
                return character
        raise CastError(f"there is no character named {name!r}")

    def route(self, text: str) -> Character | None:
        """The one who is named; else who spoke last; else the only one who may speak; else nobody."""
        said = words_of(text)
        named = [(rank, each) for each in self.characters if (rank := _mention(each.name, said))]
        if named:
            target = max(named, key=lambda pair: pair[0])[1]
            if target.muted:
                return None  # the line was not meant for anybody else
            self.gave_turn(target)
            return target
        if self.last_speaker and not self.last_speaker.muted:
            return self.last_speaker
        if len(free := self.volunteers()) == 1:
            self.gave_turn(free[0])
            return free[0]
        return None

    def volunteers(self) -> list[Character]:
        """Those who may speak without being named."""
        return [each for each in self.characters if not each.muted and not each.only_when_addressed]

    def gave_turn(self, character: Character) -> None:
        if not character.only_when_addressed:
            self.last_speaker = character
