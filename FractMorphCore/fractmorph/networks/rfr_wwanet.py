"""`rfr-wwanet`, as published (Ma et al.). Tensors inside have their channels last: (B, D, H, W, C)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..errors import InputError
from .convolution import VolumeConv3d, convolved, has_few_voxels
from .initialisation import standardise_input
from .network import Prediction, RegistrationNetwork
from .normalising import standardising
from .patches import PatchExpanding, PatchMerging, crop, patch_counts
from .precision import accurate_type, full_precision, start_near_zero
from .slabs import Slices, by_slabs, slices_of
from .windows import WindowBlock

_WINDOW = (6, 4, 2)
_WIDTHS = (96, 192, 384, 768)
_DEPTHS = (2, 2, 4, 2)
_HEADS = (4, 4, 8, 8)
_LAST_DROP_PATH = 0.3
_SLOPE = 0.2


def _normalised(x: Tensor) -> Slices:
    """Instance norm and LeakyReLU. The norm would erase a map of one voxel, so that goes without."""
    if math.prod(x.shape[1:4]) == 1:
        return lambda start, stop: functional.leaky_relu(x.to(accurate_type(x)), _SLOPE)
    scale, shift = standardising(x, x.shape[-1])
    return lambda start, stop: functional.leaky_relu_(torch.addcmul(shift, x[:, start:stop], scale), _SLOPE)


def _linear_doubling(size: int) -> np.ndarray:
    """Linear interpolation along one axis as a matrix, from half of `size`, rounded up, to `size`."""
    coarse = np.arange((size + 1) // 2)
    return np.maximum(1 - abs(np.clip(np.arange(size) / 2 - 0.25, 0, coarse[-1])[:, None] - coarse), 0)


class _Rise(nn.Module):
    """A decoder step to this (D, H, W): trilinear doubling, the skip, and two convolutions that halve the channels.

    Doubling D commutes with convolving in-plane. So each of the first kernel's three planes is applied to the coarse
    slices, which are half as many, and one matrix for each plane doubles D and moves the result by that plane's offset.
    """

    doublings: Tensor

    def __init__(self, outputs: int, shape: Sequence[int], skipped: bool) -> None:
        super().__init__()
        self.shape = tuple(shape)
        self.first = VolumeConv3d((2 + skipped) * outputs, outputs, bias=False)
        self.second = VolumeConv3d(outputs, outputs, bias=False)
        padded = np.pad(_linear_doubling(shape[0]), ((1, 1), (0, 0)))
        doublings = np.stack([padded[offset : offset + shape[0]] for offset in range(3)])
        self.register_buffer("doublings", torch.tensor(doublings, dtype=torch.float32), persistent=False)

    def forward(self, coarse: Slices, skip: Tensor | None, batch: int) -> Slices:
        if has_few_voxels(batch * math.prod(self.shape), self.first.weight):
            x = self._first_plainly(coarse(0, self.doublings.shape[2]), skip)
        else:
            x = self._first_by_planes(coarse, skip, batch)
        return _normalised(self.second.over(_normalised(x), (batch, *self.shape)))

    def _first_plainly(self, coarse: Tensor, skip: Tensor | None) -> Tensor:
        doubled = functional.interpolate(coarse.movedim(-1, 1), scale_factor=2, mode="trilinear").movedim(1, -1)
        doubled = crop(doubled, self.shape)
        return self.first(doubled if skip is None else torch.cat([doubled, skip], -1))

    def _first_by_planes(self, coarse: Slices, skip: Tensor | None, batch: int) -> Tensor:
        (depth, height, width), outputs = self.shape, self.first.out_channels
        of_coarse, of_skip = self.first.weight.tensor_split([2 * outputs], 1)
        planes = [plane.contiguous(memory_format=torch.channels_last) for plane in of_coarse.unbind(2)]

        def joined(start: int, stop: int) -> Tensor:
            first, last = max(start // 2 - 1, 0), min((stop + 3) // 2, self.doublings.shape[2])
            x = coarse(first, last).flatten(0, 1).movedim(-1, 1)
            x = functional.interpolate(x, scale_factor=2, mode="bilinear")[..., :height, :width]
            if skip is None:
                total = x.new_zeros(())
            else:
                total = convolved(slices_of(skip), depth, of_skip)(start, stop).flatten(2)
            for plane, doubling in zip(planes, self.doublings[:, None, start:stop, first:last], strict=True):
                part = functional.conv2d(x, plane, padding=1).movedim(1, -1).reshape(batch, last - first, -1)
                total = torch.baddbmm(total, doubling.expand(batch, -1, -1), part)
            return total.view(batch, -1, height, width, outputs)

        return by_slabs(joined, depth, batch * height * width * outputs)


class _Recovery(nn.Module):
    """Expands the first blocks' output to half and to full size, and merges the half-size map back."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.to_half = PatchExpanding(channels, channels // 2)
        self.to_full = PatchExpanding(channels // 2, channels // 4)
        self.to_quarter = PatchMerging(channels // 2, channels)

    def forward(self, x: Tensor, shape: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
        half = crop(self.to_half(x), patch_counts(shape))
        return crop(self.to_full(half), shape), half, self.to_quarter(half)


class RfrWwaNet(RegistrationNetwork):
    """A Swin encoder with weighted windows, and a convolutional decoder. It takes only inputs of this (D, H, W).

    Without `weighted_windows` the blocks are plain Swin. Without `recovery` the first two blocks feed the encoder
    directly, and the decoder's last two steps have no skip.
    """

    switches: ClassVar[tuple[str, ...]] = ("weighted_windows", "recovery")

    def __init__(self, shape: Sequence[int], *, weighted_windows: bool = True, recovery: bool = True) -> None:
        super().__init__()
        self.shapes = [patch_counts(shape, [2**level] * 3) for level in range(2 + len(_WIDTHS))]

        def blocks(level: int, drop_paths: Sequence[float]) -> nn.Sequential:
            size = (_WIDTHS[level], _HEADS[level], self.shapes[2 + level], _WINDOW)
            return nn.Sequential(
                *(
                    WindowBlock(*size, shifted=number % 2 == 1, weighted_windows=weighted_windows, drop_path=chance)
                    for number, chance in enumerate(drop_paths)
                )
            )

        rising = [_LAST_DROP_PATH * number / (sum(_DEPTHS) - 1) for number in range(sum(_DEPTHS))]
        self.embedding = nn.Sequential(
            *(
                nn.Sequential(VolumeConv3d(*sizes), nn.LeakyReLU(_SLOPE, inplace=True))
                for sizes in ((2, 16, 1), (16, 32, 2), (32, _WIDTHS[0], 2))
            ),
            nn.LayerNorm(_WIDTHS[0]),
        )
        self.first_blocks = blocks(0, rising[:2])
        self.recovery = _Recovery(_WIDTHS[0]) if recovery else None
        self.encoder = nn.ModuleList(
            blocks(level, rising[sum(_DEPTHS[:level]) :][:depth]) for level, depth in enumerate(_DEPTHS)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(width) for width in _WIDTHS)
        self.downs = nn.ModuleList(PatchMerging(width, 2 * width) for width in _WIDTHS[:-1])
        self.decoder = nn.ModuleList(
            _Rise(24 * 2**level, shape, skipped=recovery or level >= 2) for level, shape in enumerate(self.shapes[:-1])
        )
        self.head = VolumeConv3d(24, 3)
        start_near_zero(self.head)

    def convolutional_part(self) -> list[nn.Module]:
        # The two coarsest steps of the decoder are as wide as the transformer, and learn at its rate. So does the
        # head, whose every step moves the field directly.
        return [self.embedding, self.decoder[:3]]

    def initialise_for_quick_learning(self, *, thick_slices: bool) -> None:
        for layer in self.modules():
            if isinstance(layer, WindowBlock):
                layer.start_as_identity()
        standardise_input(cast(VolumeConv3d, self.embedding.get_submodule("0.0")))

    def predict(self, fixed: Tensor, moving: Tensor) -> Prediction:
        self._check_shape(fixed.shape[2:])
        x = self.first_blocks(self.embedding(torch.stack([fixed[:, 0], moving[:, 0]], -1)))
        skips: list[Tensor | None] = [None, None]
        if self.recovery is not None:
            skips[0], skips[1], x = self.recovery(x, self.shapes[0])
        for level, down in enumerate(self.downs):
            x = self.encoder[level](x)
            skips.append(self.norms[level](x))
            x = down(x)
        decoded = slices_of(self.norms[-1](self.encoder[-1](x)))
        for rise in reversed(self.decoder):
            decoded = rise(decoded, skips.pop(), len(fixed))
        with full_precision():
            displacement = self.head.over(decoded, (len(fixed), *self.shapes[0]))
        return Prediction([displacement.movedim(-1, 1).contiguous()])

    def _check_shape(self, shape: Sequence[int]) -> None:
        if tuple(shape) != self.shapes[0]:
            built, given = (" x ".join(map(str, sizes)) for sizes in (self.shapes[0], shape))
            raise InputError(
                f"This rfr-wwanet was built for images of {built} voxels, not {given}, and its weights depend on its "
                "number of windows. Resample the images, or build one for their shape."
            )
