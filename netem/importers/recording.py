"""Defines what every importer returns."""

from dataclasses import dataclass, field

# The stalls that break up speech come some tens of seconds apart, and last some hundreds of milliseconds.
_SHORTEST_MS = 60_000
_COARSEST_MS = 250


@dataclass
class Recording:
    """Holds what was measured in a file. Nothing here is copied from the file as text."""

    kind: str
    source: str  # one sentence on what was measured
    chosen: str  # and one on what the file could not tell
    figures: dict[str, float]
    trace: dict[str, list[int]]
    both: str = ""  # netem options beside the trace
    down: str = ""
    warnings: list[str] = field(default_factory=list)

    def warn_if_short_or_coarse(self, spacing_ms: float = 0.0, remedy: str = "") -> None:
        """Add a warning if the recording is too short, or its samples too far apart, to show stalls."""
        length_ms = sum(self.trace["spans_ms"])
        if length_ms < _SHORTEST_MS:
            self.warnings.append(
                f"The recording is too short to show stalls reliably: it covers {length_ms / 1000:.3g} s "
                "of the network. Record several minutes."
            )
        if spacing_ms > _COARSEST_MS:
            self.warnings.append(
                f"The recording is too coarse to show stalls: with {spacing_ms:.0f} ms between samples, "
                f"shorter ones slip through. {remedy}".strip()
            )
