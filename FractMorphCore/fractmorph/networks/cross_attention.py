"""FractMorph's fractional cross-attention block (Kebriti, Nabavi and Gooya, arXiv 2508.12445, figure 4).

Tensors here have their channels last: (B, D, H, W, C).
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..errors import InputError
from .convolution import VolumeConv3d
from .fractional import from_parts, to_parts
from .initialisation import set_to_zero
from .normalising import VolumeGroupNorm

# exp(30) is far beyond any magnitude that normalised features reach, and well within float32.
_LARGEST_LOG_MAGNITUDE = 30.0

SWITCHES = ("local", "oblique", "spectral", "log_magnitude", "skip")


class _Branches(nn.Module):
    """The four filters, each `width` channels wide. One that is switched off has no layer."""

    def __init__(self, width: int, local: bool, oblique: bool, spectral: bool, log_magnitude: bool, skip: bool) -> None:
        super().__init__()
        if not (local or oblique or spectral or log_magnitude or skip):
            raise InputError("With every branch and the skip switched off, attention sees nothing. Keep one on.")
        self.skip = skip
        self.local = VolumeConv3d(width, width) if local else None
        self.oblique = nn.Linear(2 * width, 2 * width) if oblique else None
        self.spectral = nn.Linear(2 * width, 2 * width) if spectral else None
        self.log_magnitude = nn.Linear(width, width) if log_magnitude else None

    def at_0(self, x: Tensor) -> Tensor | None:
        return None if self.local is None else self.local(x).relu()

    def at_45(self, x: Tensor) -> Tensor | None:
        return None if self.oblique is None else from_parts(self.oblique(to_parts(x, 0.5)).relu(), 0.5)

    def at_90(self, x: Tensor) -> Tensor | None:
        """The spectral and the log-magnitude branch side by side."""
        if self.spectral is None and self.log_magnitude is None:
            return None
        stacked, filtered = to_parts(x, 1), []
        if self.spectral is not None:
            filtered.append(self.spectral(stacked).relu().unflatten(-1, (2, -1)))
        if self.log_magnitude is not None:
            parts = stacked.unflatten(-1, (2, -1))
            magnitude = (parts.square().sum(-2, keepdim=True) + 1e-8).sqrt()
            rescaled = self.log_magnitude(magnitude.log1p()).clamp(0, _LARGEST_LOG_MAGNITUDE).expm1()
            filtered.append(parts * (rescaled / magnitude))
        return from_parts(torch.cat(filtered, -1).flatten(-2), 1)


class LightFeatures(_Branches):
    """The Light extractor: a third of the channels each is filtered at 0°, at 45° and at 90°."""

    def __init__(
        self, channels: int, local: bool, oblique: bool, spectral: bool, log_magnitude: bool, skip: bool
    ) -> None:
        if channels % 3:
            raise ValueError(f"The channels are split in thirds, so {channels} will not do.")
        third = channels // 3
        super().__init__(third, local, oblique, spectral, log_magnitude, skip)
        spectra = spectral + log_magnitude
        self.fuse_spectral = nn.Linear(spectra * third, third) if spectra else None
        self.norm = nn.LayerNorm(channels)

    def forward(self, x: Tensor) -> Tensor:
        first, second, third = x.chunk(3, -1)
        spectral = None if self.fuse_spectral is None else self.fuse_spectral(self.at_90(third)).relu()
        thirds = (self.at_0(first), self.at_45(second), spectral)
        filtered = torch.cat([torch.zeros_like(first) if part is None else part for part in thirds], -1)
        return self.norm(x + filtered if self.skip else filtered)


class FullFeatures(_Branches):
    """The full extractor: every branch sees all channels, is normalised by itself, and is fused with the others."""

    def __init__(
        self, channels: int, local: bool, oblique: bool, spectral: bool, log_magnitude: bool, skip: bool
    ) -> None:
        super().__init__(channels, local, oblique, spectral, log_magnitude, skip)
        groups = local + oblique + spectral + log_magnitude + skip
        self.norm = VolumeGroupNorm(groups, groups * channels)
        self.fuse = nn.Linear(groups * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        parts = (self.at_0(x), self.at_45(x), self.at_90(x), x if self.skip else None)
        joined = torch.cat([part for part in parts if part is not None], -1)
        return self.fuse(self.norm(joined))


class _Stream(nn.Module):
    """The layers that the fixed and the moving image each have for themselves."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.query = nn.Linear(channels, channels)
        self.key_value = nn.Linear(channels, 2 * channels)
        self.output = nn.Linear(channels, channels)
        self.mlp = nn.Sequential(
            nn.LayerNorm(channels), nn.Linear(channels, 4 * channels), nn.GELU(), nn.Linear(4 * channels, channels)
        )

    def forward(self, x: Tensor, attended: Tensor) -> Tensor:
        x = x + self.output(attended)
        return x + self.mlp(x)


class FractionalCrossAttention(nn.Module):
    """Each image's fractional features attend to all of the other's.

    `local`, `oblique`, `spectral` and `log_magnitude` are the branches of the paper's table 4 (0°, 45°, 90° and the log
    of 90°), and `skip` is the extractor's skip connection of table 5.
    """

    def __init__(
        self,
        channels: int,
        heads: int,
        *,
        light: bool = True,
        local: bool = True,
        oblique: bool = True,
        spectral: bool = True,
        log_magnitude: bool = True,
        skip: bool = True,
    ) -> None:
        super().__init__()
        self.heads = heads
        extractor = LightFeatures if light else FullFeatures
        self.features = extractor(channels, local, oblique, spectral, log_magnitude, skip)
        self.fixed = _Stream(channels)
        self.moving = _Stream(channels)

    def start_as_identity(self) -> None:
        for stream in (self.fixed, self.moving):
            set_to_zero(stream.output)
            set_to_zero(stream.mlp[-1])

    def forward(self, fixed: Tensor, moving: Tensor) -> tuple[Tensor, Tensor]:
        of_fixed, of_moving = self.features(torch.cat([self.fixed.norm(fixed), self.moving.norm(moving)])).chunk(2)
        queries = torch.cat([self.fixed.query(of_fixed), self.moving.query(of_moving)])
        keys_values = torch.cat([self.fixed.key_value(of_moving), self.moving.key_value(of_fixed)])
        # One call for both streams: backward shares out whole heads, and three do not divide among two threads.
        query, key, value = (
            part.flatten(1, 3).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (queries, *keys_values.chunk(2, -1))
        )
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2)
        to_fixed, to_moving = attended.reshape(queries.shape).chunk(2)
        return self.fixed(fixed, to_fixed), self.moving(moving, to_moving)
