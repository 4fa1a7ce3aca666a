"""FractMorph's fractional cross-attention block (Kebriti, Nabavi and Gooya, arXiv 2508.12445, figure 4).

Tensors here have their channels last: (B, D, H, W, C).
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from .fractional import frft

# exp(30) is far beyond any magnitude that normalised features reach, and well within float32.
_LARGEST_LOG_MAGNITUDE = 30.0


def _transform(x: Tensor, order: float) -> Tensor:
    return frft(x.movedim(-1, 1), order).movedim(1, -1)


def _mix_parts(layer: nn.Linear, spectrum: Tensor) -> Tensor:
    """A pointwise layer and a ReLU over the stacked real and imaginary parts."""
    mixed = layer(torch.cat([spectrum.real, spectrum.imag], -1)).relu().to(spectrum.real.dtype)
    return torch.complex(*mixed.chunk(2, -1))


class FractionalFeatures(nn.Module):
    """The Light extractor: a third of the channels each is filtered at 0°, at 45° and at 90°."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        if channels % 3:
            raise ValueError(f"The channels are split in thirds, so {channels} will not do.")
        third = channels // 3
        self.local = nn.Conv3d(third, third, 3, padding=1)
        self.oblique = nn.Linear(2 * third, 2 * third)
        self.spectral = nn.Linear(2 * third, 2 * third)
        self.log_magnitude = nn.Linear(third, third)
        self.fuse_spectral = nn.Linear(2 * third, third)
        self.norm = nn.LayerNorm(channels)

    def forward(self, x: Tensor) -> Tensor:
        at_0, at_45, at_90 = x.chunk(3, -1)
        local = self.local(at_0.movedim(-1, 1)).relu().movedim(1, -1)
        oblique = _transform(_mix_parts(self.oblique, _transform(at_45, 0.5)), -0.5).real
        spectrum = _transform(at_90, 1)
        magnitude = (spectrum.real.square() + spectrum.imag.square() + 1e-8).sqrt()
        rescaled = self.log_magnitude(magnitude.log1p()).clamp(0, _LARGEST_LOG_MAGNITUDE).expm1()
        both = torch.cat([_mix_parts(self.spectral, spectrum), spectrum * (rescaled / magnitude)], -1)
        spectral = self.fuse_spectral(_transform(both, -1).real).relu()
        return self.norm(x + torch.cat([local, oblique, spectral], -1))


class _Stream(nn.Module):
    """The layers that the fixed and the moving image each have for themselves."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(channels)
        self.query = nn.Linear(channels, channels)
        self.key_value = nn.Linear(channels, 2 * channels)
        self.output = nn.Linear(channels, channels)
        self.mlp = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, 4 * channels), nn.GELU(), nn.Linear(4 * channels, channels)
        )

    def forward(self, x: Tensor, own: Tensor, other: Tensor) -> Tensor:
        query, key, value = (
            part.flatten(1, 3).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(own), *self.key_value(other).chunk(2, -1))
        )
        attended = functional.scaled_dot_product_attention(query, key, value)
        x = x + self.output(attended.transpose(1, 2).reshape(x.shape))
        return x + self.mlp(x)


class FractionalCrossAttention(nn.Module):
    """Each image's fractional features attend to all of the other's."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.features = FractionalFeatures(channels)
        self.fixed = _Stream(channels, heads)
        self.moving = _Stream(channels, heads)

    def forward(self, fixed: Tensor, moving: Tensor) -> tuple[Tensor, Tensor]:
        of_fixed, of_moving = self.features(torch.cat([self.fixed.norm(fixed), self.moving.norm(moving)])).chunk(2)
        return self.fixed(fixed, of_fixed, of_moving), self.moving(moving, of_moving, of_fixed)
