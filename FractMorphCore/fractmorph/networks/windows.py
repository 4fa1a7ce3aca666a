"""A Swin block with RFR-WWANet's weighted window attention (Ma et al.).

Tensors here have their channels last: (B, D, H, W, C), or (B, N, K, C) for N windows of K tokens.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .initialisation import set_to_zero
from .patches import patch_counts
from .slabs import by_slabs


def _positions(shape: Sequence[int]) -> np.ndarray:
    return np.indices(shape).reshape(3, -1).T


def _partition(shape: Sequence[int], window: Sequence[int], shift: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The token at each of (N, K) places, and its region. Padding is one past the last token, in region -1.

    The shift is cyclic, so the last windows join tokens from opposite ends of the map. Those differ in region.
    """
    counts = patch_counts(shape, window)
    padded = np.multiply(counts, window)
    wrapped, position = np.divmod((_positions(counts) * window)[:, None] + _positions(window) + shift, padded)
    real = (position < shape).all(-1)
    token = position @ (shape[1] * shape[2], shape[2], 1)
    return np.where(real, token, math.prod(shape)), np.where(real, wrapped @ (4, 2, 1), -1)


def _gate(size: int) -> nn.Sequential:
    hidden = max(size // 4, 1)
    return nn.Sequential(nn.Linear(size, hidden), nn.ReLU(), nn.Linear(hidden, size), nn.Sigmoid())


class WindowWeighting(nn.Module):
    """Scales each window's channels by their means, and then each whole window by the means of all windows."""

    def __init__(self, channels: int, windows: int) -> None:
        super().__init__()
        self.across_channels = _gate(channels)
        self.across_windows = _gate(windows)

    def forward(self, windows: Tensor) -> Tensor:
        means = windows.mean(2)
        alpha = self.across_channels(means)
        # Alpha is constant within a window, so the mean of the scaled windows needs no second pass over them.
        beta = self.across_windows((alpha * means).mean(2))
        return windows * (alpha * beta[..., None])[:, :, None]


class WindowBlock(nn.Module):
    """Self-attention within windows and an MLP, for maps of exactly this (D, H, W).

    Along an axis that one window covers, the window shrinks to the map and is not shifted. Other axes are padded to
    whole windows, and no token attends to padding. In training, a batch item skips each branch with the
    chance `drop_path`.
    """

    order: Tensor
    places: Tensor
    offsets: Tensor
    apart: Tensor | None

    def __init__(
        self,
        channels: int,
        heads: int,
        shape: Sequence[int],
        window: Sequence[int],
        *,
        shifted: bool,
        weighted_windows: bool = True,
        drop_path: float = 0.0,
    ) -> None:
        super().__init__()
        window = [min(w, n) for w, n in zip(window, shape, strict=True)]
        shift = [w // 2 if shifted and w < n else 0 for w, n in zip(window, shape, strict=True)]
        tokens, regions = _partition(shape, window, shift)
        spans = [2 * w - 1 for w in window]
        offsets = (_positions(window)[:, None] - _positions(window) + window - 1) @ (spans[1] * spans[2], spans[2], 1)
        apart = regions[:, None, :, None] != regions[:, None, None, :]
        self.shape, self.heads, self.windows, self.drop_path = tuple(shape), heads, len(tokens), drop_path
        self.register_buffer("order", torch.tensor(tokens.ravel()), persistent=False)
        self.register_buffer("places", torch.tensor(tokens.argsort(None)[: math.prod(shape)]), persistent=False)
        self.register_buffer("offsets", torch.tensor(offsets.ravel()), persistent=False)
        self.register_buffer("apart", torch.tensor(apart) if apart.any() else None, persistent=False)
        self.norm = nn.LayerNorm(channels)
        weighted = weighted_windows and self.windows > 1
        self.weighting = WindowWeighting(channels, self.windows) if weighted else nn.Identity()
        self.query_key_value = nn.Linear(channels, 3 * channels, bias=False)
        self.position_bias = nn.Parameter(0.02 * torch.randn(heads, math.prod(spans)))
        self.output = nn.Linear(channels, channels)
        self.mlp = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, 4 * channels), nn.GELU(), nn.Linear(4 * channels, channels)
        )

    def start_as_identity(self) -> None:
        set_to_zero(self.output)
        set_to_zero(self.mlp[-1])

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[1:4] != self.shape:
            raise ValueError(f"This block was built for maps of {self.shape}, not {tuple(x.shape[1:4])}.")
        tokens = self.norm(x).flatten(1, 3)
        if len(self.order) > len(self.places):
            tokens = functional.pad(tokens, (0, 0, 0, 1))
        windows = self.weighting(tokens.index_select(1, self.order).unflatten(1, (self.windows, -1)))
        attended = self._attend(windows).index_select(1, self.places)
        x = self._add(x, self.output(attended).view(x.shape))
        mixed = by_slabs(lambda start, stop: self.mlp(x[:, start:stop]), x.shape[1], 4 * x[:, 0].numel())
        return self._add(x, mixed)

    def _attend(self, windows: Tensor) -> Tensor:
        batch, _, size, channels = windows.shape
        projected = self.query_key_value(windows.flatten(0, 1)).unflatten(-1, (3, self.heads, -1))
        query, key, value = (part.transpose(1, 2) for part in projected.unbind(2))
        bias = self.position_bias.index_select(1, self.offsets).view(1, self.heads, size, size).to(query.dtype)
        if self.apart is not None:
            bias = torch.where(self.apart.expand(batch, -1, -1, -1, -1).flatten(0, 1), -math.inf, bias)
        attended = functional.scaled_dot_product_attention(query, key, value, bias)
        return attended.transpose(1, 2).reshape(batch, -1, channels)

    def _add(self, x: Tensor, branch: Tensor) -> Tensor:
        if not (self.training and self.drop_path):
            return x + branch
        kept = x.new_empty(len(x), 1, 1, 1, 1).bernoulli_(1 - self.drop_path)
        return torch.addcmul(x, branch, kept, value=1 / (1 - self.drop_path))
