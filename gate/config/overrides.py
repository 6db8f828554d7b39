"""The flags of `run` that override a scenario."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Overrides:
    """Options of `run`. Each that is given overrides the scenario."""

    agent: str | None = None
    protocol: str | None = None
    profiles: tuple[str, ...] = ()
    seed: int | None = None
    player: str | None = None
    completion: str | None = None
    build: str | None = None
    device: str = "null"
