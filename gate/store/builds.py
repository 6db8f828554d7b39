"""The gate's own build stamp, which every run records."""

import hashlib
from functools import cache
from importlib.metadata import version
from pathlib import Path


@cache
def client_build() -> str:
    """The version, and a hash of the code that plays and judges: an edited checkout shows as one."""
    root = Path(__file__).resolve().parents[2]
    digest = hashlib.sha256()
    for package in ("gate", "netem", "player"):
        for path in sorted((root / package).rglob("*.py")):
            digest.update(path.read_bytes())
    return f"{version('playgate')}+{digest.hexdigest()[:7]}"
