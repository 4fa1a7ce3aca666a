"""3D convolutions that stay fast for a single volume, small or large.

Except in `SlicewiseConv3d`, tensors have their channels last: (B, D, H, W, C).
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from .precision import accurate_type, full_precision
from .slabs import Slices, by_slabs

# Up to this C x D x H, torch takes its slow CPU kernel for a single volume.
_SMALL = 20480
_FEW_VOXELS_PER_CHANNEL = 2


def _convolve(x: Tensor, weight: Tensor, bias: Tensor | None, stride: Sequence[int], padding: Sequence[int]) -> Tensor:
    """Torch's 2D or 3D convolution, with its channels first.

    In bfloat16 on a CPU, torch gives wrong or infinite gradients for the weights if a map is thinner than the kernel.
    """
    convolve = functional.conv3d if x.ndim == 5 else functional.conv2d
    is_thin = any(size < reach for size, reach in zip(x.shape[2:], weight.shape[2:], strict=True))
    if is_thin and x.is_cpu and torch.is_grad_enabled():
        with full_precision():
            return convolve(x.to(accurate_type(x)), weight, bias, stride, padding)
    return convolve(x, weight, bias, stride, padding)


def _slicewise(x: Tensor, weight: Tensor, bias: Tensor | None, stride: Sequence[int]) -> Tensor:
    depth, margins = weight.shape[2], [(k - 1) // 2 for k in weight.shape[2:]]
    if depth > 1:
        padded = functional.pad(x, (0, 0, 0, 0, 0, 0, margins[0], margins[0]))
        count = padded.shape[1] - depth + 1
        x = torch.cat([padded[:, k : k + count : stride[0]] for k in range(depth)], -1)
    weight = weight.transpose(1, 2).flatten(1, 2).contiguous(memory_format=torch.channels_last)
    result = _convolve(x.flatten(0, 1).movedim(-1, 1), weight, bias, stride[1:], margins[1:])
    return result.movedim(1, -1).unflatten(0, x.shape[:2])


def has_few_voxels(voxels: int, weight: Tensor) -> bool:
    """Whether a convolution's cost on a CPU lies in reading its weights, which should then not be rearranged."""
    return weight.is_cpu and voxels <= _FEW_VOXELS_PER_CHANNEL * len(weight)


def _as_matrix_product(x: Tensor, weight: Tensor, bias: Tensor | None, stride: Sequence[int]) -> Tensor:
    """A linear layer over each voxel's 3³ neighbourhood (im2col), which reads the weights as they are stored."""
    neighbourhoods = functional.pad(x, (0, 0, 1, 1, 1, 1, 1, 1))
    for axis, step in enumerate(stride, 1):
        neighbourhoods = neighbourhoods.unfold(axis, 3, step)
    return functional.linear(neighbourhoods.flatten(4), weight.flatten(1), bias)


def _padded_convolution(x: Tensor, weight: Tensor, bias: Tensor | None, stride: Sequence[int]) -> Tensor:
    if has_few_voxels(x[..., 0].numel(), weight):
        return _as_matrix_product(x, weight, bias, stride)
    if x.is_cpu and len(x) == 1 and x[0, :, :, 0].numel() <= _SMALL:
        return _slicewise(x, weight, bias, stride)
    return _convolve(x.contiguous().movedim(-1, 1), weight, bias, stride, (1, 1, 1)).movedim(1, -1)


def convolved(slices: Slices, depth: int, weight: Tensor, bias: Tensor | None = None) -> Slices:
    """The 3³ convolution, with "same" zero padding, of a map that is `depth` slices deep."""

    def slab(start: int, stop: int) -> Tensor:
        first, last = max(start - 1, 0), min(stop + 1, depth)
        x = slices(first, last)
        if first == start or last == stop:
            return _padded_convolution(x, weight, bias, (1, 1, 1))[:, start - first : stop - first]
        return functional.conv3d(x.movedim(-1, 1), weight, bias, padding=(0, 1, 1)).movedim(1, -1)

    return slab


class SlicewiseConv3d(nn.Conv3d):
    """`nn.Conv3d` with "same" zero padding, computed as a 2D convolution over a batch of slices.

    For one small volume, torch leaves its tuned CPU kernels for one that is much slower.
    """

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: tuple[int, int, int],
        stride: tuple[int, int, int] = (1, 1, 1),
        bias: bool = True,
    ) -> None:
        super().__init__(inputs, outputs, kernel, stride, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        return _slicewise(x.movedim(1, -1), self.weight, self.bias, self.stride).movedim(-1, 1)


class VolumeConv3d(nn.Conv3d):
    """A 3³ `nn.Conv3d` with "same" zero padding."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1, bias: bool = True) -> None:
        super().__init__(inputs, outputs, 3, stride, padding=1, bias=bias)

    def forward(self, x: Tensor) -> Tensor:
        return _padded_convolution(x, self.weight, self.bias, self.stride)

    def over(self, slices: Slices, shape: Sequence[int]) -> Tensor:
        """The same, at stride 1, for a map of this (B, D, H, W) that is worked out a slab at a time."""
        batch, depth, height, width = shape
        result = convolved(slices, depth, self.weight, self.bias)
        return by_slabs(result, depth, batch * height * width * self.in_channels)
