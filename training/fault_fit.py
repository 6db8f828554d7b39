"""Trains the fault net, and returns its weights as gate/sound/fault_net.py takes them."""

import numpy as np
import torch
from torch import nn

from gate.sound.fault_net import DILATIONS, HEADS
from training.material import EITHER

_WIDTH = 80
_STRETCHES, _STEPS, _MARGIN = 10, 384, 12


class _Net(nn.Module):
    """Two dimensions with a height of 1, since torch is quickest at those with the channels last."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList([nn.Conv2d(2 * inputs, _WIDTH, (1, 3), padding=(0, 1))])
        self.layers += [nn.Conv2d(_WIDTH, _WIDTH, (1, 3), padding=(0, d), dilation=(1, d)) for d in DILATIONS]
        self.norms = nn.ModuleList(nn.BatchNorm2d(_WIDTH) for _ in self.layers)
        self.last = nn.Linear(_WIDTH, len(HEADS))
        nn.init.constant_(self.last.bias, -6)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        state = self.norms[0](self.layers[0](rows[:, None].permute(0, 3, 1, 2))).relu()
        for layer, norm in zip(self.layers[1:], self.norms[1:], strict=True):
            state = state + norm(layer(state)).relu()
        return self.last(state.permute(0, 2, 3, 1)[:, 0])


def fit(examples: dict[str, np.ndarray], steps: int) -> dict[str, np.ndarray]:
    """Train on what `fault_data.examples` made."""
    sample = examples["rows"][::50].astype(np.float32)
    mean, std = torch.from_numpy(sample.mean(axis=0)), torch.from_numpy(sample.std(axis=0))
    labels = torch.from_numpy(examples["labels"])
    rows = torch.from_numpy(examples["rows"]).reshape(len(labels), -1)
    net = _Net(len(mean)).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(net.parameters(), weight_decay=0.1, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps, pct_start=0.08)
    losses = []
    for step in range(steps):
        starts = torch.randint(len(labels) - _STEPS, (_STRETCHES,)).tolist()
        inputs = torch.stack([rows[at : at + _STEPS] for at in starts]).float()
        truth = torch.stack([labels[at + _MARGIN : at + _STEPS - _MARGIN] for at in starts]).float()
        odds = net(inputs.sub_(mean.repeat(2)).div_(std.repeat(2)))
        weight = (truth != EITHER) + 1.0 * (truth == 1)
        loss = 100 * nn.functional.binary_cross_entropy_with_logits(
            odds[:, _MARGIN:-_MARGIN], truth.clamp(min=0), weight
        )
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 1000 == 999:
            print(f"fault net, step {step + 1} of {steps}: loss {np.mean(losses[-1000:]):.4f}", flush=True)
    net.eval()
    first, *middle = map(nn.utils.fuse_conv_bn_eval, net.layers, net.norms)
    made = {
        "mean": mean,
        "std": std,
        "first": first.weight[:, :, 0].permute(2, 1, 0),
        "first_bias": first.bias,
        "middle": torch.stack([layer.weight[:, :, 0].permute(2, 1, 0) for layer in middle]),
        "middle_bias": torch.stack([layer.bias for layer in middle]),
        "last": net.last.weight.T,
        "last_bias": net.last.bias,
    }
    return {name: tensor.detach().numpy().copy() for name, tensor in made.items()}
