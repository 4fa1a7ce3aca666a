"""Torch's Adam, and Muon (Jordan et al., 2024), which orthogonalises the update of each layer of moderate size.

Torch's own Muon needs torch 2.9, takes no convolution kernels, and works in bfloat16, which most CPUs emulate.
"""

from __future__ import annotations

from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from ..devices import mixed_precision
from ..networks import RegistrationNetwork
from .recipes import Optimisation

_MOMENTUM, _WEIGHT_DECAY = 0.9, 0.03
# By a matrix's shorter side. Orthogonalising a wider one costs more than the rest of a step, and Adam must go slower.
_NARROWEST, _WIDEST, _WIDE_FACTOR = 20, 256, 0.1
_ADAM_IS_FUSED_ON_CPUS = torch.__version__ >= "2.4"


class Optimiser:
    """Call `differentiate`, and then `step`. Between steps it remembers only `state`.

    The gradients of all layers lie end to end in `gradient`, which processes can share in one message and which keeps
    its address for CUDA graphs. Adam's moments in `state` lie in the same order, which checkpoints rely on.
    """

    def __init__(self, network: RegistrationNetwork, how: Optimisation, *, mixed: bool = False) -> None:
        self._how, self._mixed = how, mixed
        by_shape = defaultdict(list)
        for weights in network.parameters():
            by_shape[_matrix_shape(weights)].append(weights)
        self._parameters = [weights for group in by_shape.values() for weights in group]
        self.gradient = self._parameters[0].new_zeros(sum(weights.numel() for weights in self._parameters))
        self.state = {moment: torch.zeros_like(self.gradient) for moment in ("mean", "square")}
        self._gradients = self._views(self.gradient)
        self._means, self._squares = self._views(self.state["mean"]), self._views(self.state["square"])

        self._muon_by_shape: dict[tuple[int, int], list[Tensor]] = defaultdict(list)
        self._adam_by_factor: dict[float, list[Tensor]] = defaultdict(list)
        convolutional = {weights for layer in network.convolutional_part() for weights in layer.parameters()}
        for weights in self._parameters:
            self._assign(weights, 1 if weights in convolutional else how.transformer_factor)

    def differentiate(self, loss: Tensor) -> None:
        """Fill `gradient`. Each layer's is moved there as it appears, so that their memory is used again and again."""

        def move(weights: Tensor) -> None:
            assert weights.grad is not None
            self._gradients[weights].copy_(weights.grad)
            weights.grad = None

        hooks = [weights.register_post_accumulate_grad_hook(move) for weights in self._parameters]
        try:
            loss.backward()
        finally:
            for hook in hooks:
                hook.remove()

    def schedule(self, number: int, done: float) -> Tensor:
        """What `step` needs to know of a step, numbered from 1, before which this share of the run is done."""
        return torch.tensor([self._how.rate(number, done), number]).to(self.gradient.device, non_blocking=True)

    @torch.no_grad()
    def step(self, schedule: Tensor) -> None:
        rate, number = schedule
        if self._how.longest_gradient:
            self.gradient.mul_((self._how.longest_gradient / self.gradient.norm()).clamp(max=1))
        for factor, group in self._adam_by_factor.items():
            self._adam_step(group, rate * factor, number)
        for group in self._muon_by_shape.values():
            self._muon_step(group, rate)

    def _views(self, flat: Tensor) -> dict[Tensor, Tensor]:
        parts = flat.split([weights.numel() for weights in self._parameters])
        return {weights: part.view(weights.shape) for weights, part in zip(self._parameters, parts, strict=True)}

    def _assign(self, weights: nn.Parameter, factor: float) -> None:
        shape = _matrix_shape(weights)
        if factor < 1 or not self._how.muon:
            self._adam_by_factor[factor].append(weights)
        elif min(shape) < _NARROWEST:
            self._adam_by_factor[self._how.narrow_layer_factor].append(weights)
        elif min(shape) > _WIDEST:
            self._adam_by_factor[_WIDE_FACTOR].append(weights)
        else:
            self._muon_by_shape[shape].append(weights)

    def _adam_step(self, group: list[Tensor], rate: Tensor, number: Tensor) -> None:
        adam(
            params=group,
            grads=[self._gradients[weights] for weights in group],
            exp_avgs=[self._means[weights] for weights in group],
            exp_avg_sqs=[self._squares[weights] for weights in group],
            max_exp_avg_sqs=[],
            state_steps=list((number - 1).repeat(len(group))),
            fused=rate.is_cuda or _ADAM_IS_FUSED_ON_CPUS,
            capturable=rate.is_cuda,
            amsgrad=False,
            beta1=_MOMENTUM,
            beta2=self._how.square_decay,
            lr=rate if rate.is_cuda else float(rate),
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )

    def _muon_step(self, group: list[Tensor], rate: Tensor) -> None:
        """For layers of one shape, which are orthogonalised together."""
        nesterov_updates = []
        for weights in group:
            gradient = self._gradients[weights]
            mean = self._means[weights].lerp_(gradient, 1 - _MOMENTUM)
            nesterov_updates.append(gradient.lerp(mean, _MOMENTUM).flatten(1))
        with mixed_precision(rate.device, self._mixed):
            directions = _orthogonalised(torch.stack(nesterov_updates))
        for weights, direction in zip(group, directions, strict=True):
            weights.sub_((_WEIGHT_DECAY * weights + direction.reshape(weights.shape)).mul_(rate))


def _matrix_shape(weights: Tensor) -> tuple[int, int]:
    return len(weights), weights[0].numel()


def _orthogonalised(updates: Tensor) -> Tensor:
    """Newton-Schulz steps bring the singular values of (N, rows, columns) near 1. Scaled to the size of Adam's step."""
    tall = updates.shape[1] > updates.shape[2]
    x = (updates.mT if tall else updates) / (updates.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return (x.mT if tall else x) * (0.2 * x.shape[2] ** 0.5)
