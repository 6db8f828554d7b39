"""Trains the voice net, and returns its weights as gate/sound/voice_net.py takes them."""

import numpy as np
import torch
from torch import nn

from training.material import EITHER

_CALLS, _BLOCKS = 48, 50
_WIDTH = 80


def fit(examples: dict[str, np.ndarray], steps: int) -> dict[str, np.ndarray]:
    """Train on what `voice_data.examples` made."""
    sample = examples["rows"][::20].astype(np.float32)
    mean, std = torch.from_numpy(sample.mean(axis=0)), torch.from_numpy(sample.std(axis=0))
    rows, voice, log_speed = (torch.from_numpy(examples[name]) for name in ("rows", "voice", "log_speed"))
    first, second = nn.Linear(len(mean), 128), nn.Linear(128, _WIDTH)
    lstm, last = nn.LSTM(_WIDTH, _WIDTH), nn.Linear(_WIDTH, 2)
    layers = nn.ModuleList([first, second, lstm, last])
    optimiser = torch.optim.AdamW(layers.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=steps, pct_start=0.1)
    state, losses = None, []
    for step in range(steps):
        if step % 6 == 0:  # Memory is carried over six stretches of 2 s, and half the time into another call.
            starts, state = torch.randint(len(rows) - 6 * _BLOCKS, (_CALLS,)), state if step % 12 else None
        places = starts + _BLOCKS * (step % 6) + torch.arange(_BLOCKS)[:, None]
        # The same offset all through a stretch stands for a voice or a line that training does not have.
        inputs = (rows[places].float() - mean) / std + 0.2 * torch.randn(_CALLS, len(mean) // 2).repeat(1, 2)
        outputs, state = lstm(second(first(inputs).relu()).relu(), state)
        state = tuple(each.detach() for each in state)
        logits, speeds = last(outputs).unbind(-1)
        labels, true_speeds = voice[places].float(), log_speed[places].float()
        voice_loss = nn.functional.binary_cross_entropy_with_logits(
            logits, labels.clamp(min=0), (labels != EITHER).float()
        )
        known = ~true_speeds.isnan()
        speed_loss = nn.functional.smooth_l1_loss(speeds[known], true_speeds[known], beta=0.2)
        optimiser.zero_grad()
        (voice_loss + 0.5 * speed_loss).backward()
        nn.utils.clip_grad_norm_(layers.parameters(), 1)
        optimiser.step()
        schedule.step()
        losses.append((voice_loss.item(), speed_loss.item()))
        if step % 1000 == 999:
            print(
                f"voice net, step {step + 1} of {steps}: losses {np.mean(losses[-1000:], axis=0)}", flush=True
            )
    made = {
        "mean": mean,
        "std": std,
        "first": first.weight.T,
        "first_bias": first.bias,
        "second": second.weight.T,
        "second_bias": second.bias,
        "input": _gates(lstm.weight_ih_l0).T,
        "back": _gates(lstm.weight_hh_l0).T,
        "bias": _gates(lstm.bias_ih_l0 + lstm.bias_hh_l0),
        "last": last.weight.T,
        "last_bias": last.bias,
    }
    return {name: tensor.detach().numpy().copy() for name, tensor in made.items()}


def _gates(tensor: torch.Tensor) -> torch.Tensor:
    """Put the three sigmoid gates first, and halve them: sigmoid(x) is (1 + tanh(x / 2)) / 2."""
    enter, forget, new, leave = tensor.chunk(4)
    return torch.cat([enter / 2, forget / 2, leave / 2, new])
