"""Muon, which orthogonalises each layer's update, with Adam for the parameters that are not matrices.

Torch's own Muon needs torch 2.9, takes no convolution kernels, and works in bfloat16, which most CPUs emulate.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

_MOMENTUM, _SQUARE_DECAY, _WEIGHT_DECAY = 0.9, 0.99, 0.03
_SMALLEST_MATRIX_SIDE = 20


def _orthogonalised(update: Tensor) -> Tensor:
    """Newton-Schulz steps that bring all singular values near 1, then scaled to the size of an Adam step."""
    x = update.reshape(len(update), -1)
    tall = x.shape[0] > x.shape[1]
    x = (x.T if tall else x) / (x.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return (x.T if tall else x).reshape(update.shape) * (0.2 * x.shape[1] ** 0.5)


class Optimiser:
    """All that it remembers is in `state`, as named tensors that a checkpoint can hold."""

    def __init__(self, network: nn.Module) -> None:
        self.parameters = dict(network.named_parameters())
        self.state = {
            f"{moment}/{name}": torch.zeros_like(value)
            for name, value in self.parameters.items()
            for moment in ("mean", "square")
        }

    @torch.no_grad()
    def step(self, number: int, rate: float) -> None:
        """Apply and clear the gradients. Steps are numbered from 1."""
        for name, value in self.parameters.items():
            if value.grad is None:
                continue
            mean = self.state[f"mean/{name}"].lerp_(value.grad, 1 - _MOMENTUM)
            if min(len(value), value[0].numel()) >= _SMALLEST_MATRIX_SIDE:
                value.mul_(1 - rate * _WEIGHT_DECAY)
                update = _orthogonalised(value.grad.lerp(mean, _MOMENTUM))
            else:
                square = self.state[f"square/{name}"].lerp_(value.grad.square(), 1 - _SQUARE_DECAY)
                update = mean / (1 - _MOMENTUM**number) / ((square / (1 - _SQUARE_DECAY**number)).sqrt() + 1e-8)
            value.sub_(update, alpha=rate)
            value.grad = None
