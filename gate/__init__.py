"""playgate's Python API. These names are public; the modules behind them are not, except as docs/ says.

>>> import gate
>>> result = gate.run("scenario.yaml", profile="4g")  # doctest: +SKIP
>>> assert result.passed, result  # doctest: +SKIP
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gate.model.errors import InputError

if TYPE_CHECKING:
    from gate.api import check, load, replay, run
    from gate.model.result import Counters, Finding, Result, TurnResult

__all__ = ["Counters", "Finding", "InputError", "Result", "TurnResult", "check", "load", "replay", "run"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `playgate --help` loads none of it.
    if name not in __all__:
        raise AttributeError(f"module 'gate' has no attribute {name!r}")
    return getattr(import_module("gate.api" if name.islower() else "gate.model.result"), name)
