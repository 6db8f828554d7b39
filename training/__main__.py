"""Rebuilds the weights of both nets. See docs/model-card.md."""

import time
from collections.abc import Callable

import click
import numpy as np
import torch

from gate.sound.nets import FOLDER, weights
from training import chance, fault_data, fault_fit, limits, voice_data, voice_fit, voices
from training.material import Material

Arrays = dict[str, np.ndarray]


def _voice() -> Arrays:
    return voice_fit.fit(voice_data.examples(Material(voices.TRAINING), seconds=9 * 3600), steps=7000)


def _faults() -> Arrays:
    net = fault_fit.fit(fault_data.examples(Material(voices.TRAINING), seconds=14 * 3600), steps=12_000)
    _save("faults", net)  # The limits are measured with the checks themselves, which read the saved net.
    chance.seed(1)
    return net | limits.limits(Material(voices.TUNING), seconds=2 * 3600)


def _save(net: str, arrays: Arrays) -> None:
    np.savez(FOLDER / f"{net}.npz", **{name: array.astype(np.float16) for name, array in arrays.items()})
    weights.cache_clear()


_NETS: dict[str, Callable[[], Arrays]] = {"voice": _voice, "faults": _faults}


@click.command()
@click.argument("nets", nargs=-1, type=click.Choice(list(_NETS)))
def main(nets: tuple[str, ...]) -> None:
    """Train NETS, or else both, and save them in gate/sound/weights."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    FOLDER.mkdir(exist_ok=True)
    for net in nets or _NETS:
        chance.seed(0)
        torch.manual_seed(0)
        _save(net, _NETS[net]())
        print(f"Saved the {net} net, after {time.process_time() / 60:.0f} minutes of CPU time.")


main()
