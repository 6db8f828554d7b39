"""Finds the folders in which playgate keeps a user's locks and cached speech."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gate.model.errors import InputError


def user_folder(usual: Callable[[str], Path]) -> Path:
    """Return playgate's folder by a function of platformdirs, or a temporary one if that cannot be written.

    A container that runs under a bare user id has no home folder, or one that belongs to somebody else.
    """
    with suppress(OSError, RuntimeError, KeyError):
        if (folder := usual("playgate")).is_absolute():
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    user = os.getuid() if hasattr(os, "getuid") else 0  # Windows gives each user a temporary folder
    try:
        (folder := Path(tempfile.gettempdir(), f"playgate-{user}")).mkdir(mode=0o700, exist_ok=True)
        if folder.lstat().st_uid == user:
            return folder
    except OSError:
        pass
    raise InputError(
        "neither the home folder nor the temporary folder can be used. Set HOME to a folder of your own"
    )
