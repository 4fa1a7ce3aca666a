"""`fractmorph-compact`: a small coarse-to-fine network around one fractional cross-attention block."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..spatial.fields import resize_displacement
from ..spatial.filters import Filter
from ..spatial.sampling import warp
from .convolution import SlicewiseConv3d
from .cross_attention import FractionalCrossAttention
from .network import Prediction, RegistrationNetwork

_WIDTHS = (32, 48, 72, 96)
_MATCHED_CHANNELS = 12
_Triple = tuple[int, int, int]


def _convolution(inputs: int, outputs: int, kernel: _Triple, stride: _Triple = (1, 1, 1)) -> nn.Sequential:
    layer = SlicewiseConv3d(inputs, outputs, kernel, stride, bias=False)
    return nn.Sequential(layer, nn.GroupNorm(outputs // 8, outputs), nn.ReLU(inplace=True))


def _channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last_3d)


def _unshuffle(x: Tensor, stride: _Triple) -> Tensor:
    """Spread groups of channels over the finer voxels that each voxel covers."""
    batch, _, *shape = x.shape
    split = x.reshape(batch, -1, *stride, *shape).permute(0, 1, 5, 2, 6, 3, 7, 4)
    return split.reshape(batch, -1, *(n * s for n, s in zip(shape, stride, strict=True)))


class _Corrector(nn.Module):
    """Compares one level's features under the current displacement, and composes a correction with it."""

    def __init__(self, channels: int, kernel: _Triple, width: int) -> None:
        super().__init__()
        self.project = nn.Conv3d(channels, _MATCHED_CHANNELS, 1)
        self.body = nn.Sequential(
            _convolution(2 * _MATCHED_CHANNELS + 3, width, (3, 3, 3)), _convolution(width, width, kernel)
        )
        self.head = SlicewiseConv3d(width, 3, kernel)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor, displacement: Tensor | None) -> Tensor:
        fixed, moving = self.project(features).float().contiguous().chunk(2)
        if displacement is None:
            displacement = torch.zeros_like(fixed[:, :3])
        else:
            displacement = resize_displacement(displacement, fixed.shape[2:])
            moving = warp(moving, displacement)
        compared = _channels_last(torch.cat([fixed, fixed - moving, displacement], 1))
        correction = self.head(self.body(compared)).float().contiguous()
        return correction + warp(displacement, correction)


class FractMorphCompact(RegistrationNetwork):
    """One U-Net describes both images, which meet at its bottom. Each level on the way up corrects the field.

    It takes inputs of any size. With `thick_slices` it never shrinks D; by default that is so when `shape` is at
    least four times as wide as it is deep. With `labels` it also segments that many structures, which teaches it the
    anatomy sooner in training and lets the pipeline find that anatomy in a whole scan.
    """

    def __init__(self, shape: Sequence[int], *, thick_slices: bool | None = None, labels: int = 0) -> None:
        super().__init__()
        thick = 4 * shape[0] <= min(shape[1:]) if thick_slices is None else thick_slices
        self.stride: _Triple = (1 if thick else 2, 2, 2)
        kernel: _Triple = (1 if thick else 3, 3, 3)
        halving: _Triple = (1 if thick else 4, 4, 4)
        top, second, third, bottom = _WIDTHS
        self.encoder = nn.ModuleList(
            nn.Sequential(_convolution(inputs, outputs, first, self.stride), _convolution(outputs, outputs, then))
            for inputs, outputs, first, then in (
                (1, top, halving, kernel),
                (top, second, kernel, kernel),
                (second, third, kernel, (3, 3, 3)),
                (third, bottom, kernel, kernel),
            )
        )
        self.attention = FractionalCrossAttention(bottom, heads=3)
        upwards = list(itertools.pairwise(_WIDTHS[::-1]))
        self.lifts = nn.ModuleList(nn.Conv3d(coarse, fine, 1) for coarse, fine in upwards)
        self.decoder = nn.ModuleList(
            nn.Sequential(_convolution(fine, fine, kernel), _convolution(fine, fine, (3, 1, 1)))
            if fine != top
            else _convolution(fine, fine, kernel)
            for _, fine in upwards
        )
        self.correctors = nn.ModuleList(
            _Corrector(fine, kernel, width) for (_, fine), width in zip(upwards, (48, 32, 24), strict=True)
        )
        self.segmenter = nn.Conv3d(top, (labels + 1) * self.stride[0] * 4, 1) if labels else None
        if self.segmenter is not None and self.segmenter.bias is not None:
            # Most voxels are background; knowing that from the start spares the first hundred steps.
            nn.init.constant_(self.segmenter.bias[: self.stride[0] * 4], 3.0)

    def predict(self, fixed: Tensor, moving: Tensor) -> Prediction:
        shape = fixed.shape[2:]
        x, skips = _channels_last(torch.cat([fixed, moving])), []
        # Whole multiples of the coarsest voxel keep every level centred on the same box.
        rounded = [-(-n // s**4) * s**4 for n, s in zip(shape, self.stride, strict=True)]
        x = Filter.resizing(shape, rounded, x.device)(x)
        for stage in self.encoder:
            x = _channels_last(stage(x))
            skips.append(x)
        x = torch.cat(self.attention(*skips.pop().movedim(1, -1).chunk(2))).movedim(-1, 1)
        displacements: list[Tensor] = []
        for lift, stage, corrector in zip(self.lifts, self.decoder, self.correctors, strict=True):
            skip = skips.pop()
            x = stage(skip + functional.interpolate(lift(_channels_last(x)), size=skip.shape[2:]))
            displacements.append(corrector(x, displacements[-1] if displacements else None))
        displacements.append(resize_displacement(displacements[-1], shape))
        if self.segmenter is None:
            return Prediction(displacements)
        logits = _unshuffle(self.segmenter(x), self.stride).float()
        return Prediction(displacements, Filter.resizing(rounded, shape, x.device)(logits))
