"""`fractmorph` and `fractmorph-light`, as published (Kebriti, Nabavi and Gooya, arXiv 2508.12445).

Tensors inside have their channels last, and the fixed images come before the moving ones along the batch.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import ClassVar, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from .convolution import VolumeConv3d
from .cross_attention import SWITCHES, FractionalCrossAttention
from .initialisation import pass_images_through, pass_second_half
from .network import Prediction, RegistrationNetwork
from .patches import PatchConv3d, PatchConvTranspose3d, crop
from .precision import accurate_type, full_precision, start_near_zero

_PATCH = 4
_WIDTHS = (48, 96, 192, 384)
_DEPTHS = (2, 2, 4, 2)
_HEADS = (3, 6, 12, 24)


class _Level(nn.ModuleList):
    def forward(self, x: Tensor) -> Tensor:
        fixed, moving = x.chunk(2)
        for block in self:
            fixed, moving = block(fixed, moving)
        return torch.cat([fixed, moving])


class _Rise(nn.Module):
    """A U-Net's step up: a 2³ transposed convolution, then a 3³ convolution over that and the skip."""

    def __init__(self, inputs: int, skipped: int, outputs: int) -> None:
        super().__init__()
        self.enlarge = PatchConvTranspose3d(inputs, outputs, 2)
        self.merge = VolumeConv3d(outputs + skipped, outputs)

    def forward(self, x: Tensor, skip: Tensor) -> Tensor:
        return self.merge(torch.cat([crop(self.enlarge(x), skip.shape[1:4]), skip], -1)).relu()


def _folded(x: Tensor, enlarge: PatchConvTranspose3d, weight: Tensor, bias: Tensor | None, stride: int = 1) -> Tensor:
    """`enlarge` and then a 3³ convolution of stride 1 or 2, as one transposed convolution: (B, C, D, H, W).

    Most of a voxel's 27 neighbours come from the same token, so this takes at most half the arithmetic. The bias of
    `enlarge` rides on a channel of ones, since the zero padding keeps it from being the same everywhere. At stride 2
    each axis comes out one voxel too long.
    """
    patch = torch.cat([enlarge.weight, enlarge.bias.view(1, -1, 1, 1, 1).expand_as(enlarge.weight[:1])])
    patch = functional.pad(patch, (3 - stride, 2) * 3).contiguous(memory_format=torch.channels_last_3d)
    kernel = functional.conv3d(patch, weight, stride=stride)
    x = functional.pad(x, (0, 1), value=1.0).movedim(-1, 1)
    return functional.conv_transpose3d(x, kernel, bias, enlarge.stride[0] // stride, 2 - stride)


class _Head(nn.Module):
    """From both streams' tokens to a displacement for each voxel, through a small U-Net."""

    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(2 * _WIDTHS[0])
        self.unpatch = PatchConvTranspose3d(2 * _WIDTHS[0], 24, _PATCH)
        self.falls = nn.ModuleList(VolumeConv3d(*pair, stride=2) for pair in itertools.pairwise((24, 32, 64, 128)))
        self.bottleneck = VolumeConv3d(128, 128)
        self.rises = nn.ModuleList([_Rise(128, 64, 64), _Rise(64, 32, 32), _Rise(32, 24, 32)])
        self.output = nn.Linear(32, 3)
        start_near_zero(self.output)
        # Torch's defaults shrink the signal at every layer, and an output that starts at zero would be slow to grow.
        for layer in self.modules():
            if isinstance(layer, VolumeConv3d):
                nn.init.kaiming_normal_(layer.weight)
            elif isinstance(layer, PatchConvTranspose3d):
                nn.init.normal_(layer.weight, std=layer.in_channels**-0.5)

    def forward(self, tokens: Tensor) -> Tensor:
        # The two layers that would read full-size maps read what those are made from instead.
        tokens, first, last = self.norm(tokens), cast(VolumeConv3d, self.falls[0]), cast(_Rise, self.rises[-1])
        half = _folded(tokens, self.unpatch, first.weight, first.bias, stride=2).movedim(1, -1)[:, :-1, :-1, :-1].relu()
        quarter = self.falls[1](half).relu()
        x = self.bottleneck(self.falls[2](quarter).relu()).relu()
        x = self.rises[1](self.rises[0](x, quarter), half)
        of_x, of_skip = last.merge.weight.split([last.enlarge.out_channels, self.unpatch.out_channels], 1)
        x = _folded(x, last.enlarge, of_x, last.merge.bias).add_(_folded(tokens, self.unpatch, of_skip, None)).relu_()
        with full_precision():
            return self.output(x.movedim(1, -1).to(accurate_type(x)))


class FractMorph(RegistrationNetwork):
    """Two streams of tokens exchange fractional features at four levels, down and up again.

    It takes inputs of any size, whatever `shape` says. The switches are those of `FractionalCrossAttention`.
    """

    switches: ClassVar[tuple[str, ...]] = SWITCHES
    light: ClassVar[bool] = False

    def __init__(self, shape: Sequence[int], **switches: bool) -> None:
        super().__init__()
        self.embedding = PatchConv3d(1, _WIDTHS[0], _PATCH)
        self.encoder, self.decoder = (
            nn.ModuleList(
                _Level(FractionalCrossAttention(width, heads, light=self.light, **switches) for _ in range(depth))
                for width, depth, heads in zip(_WIDTHS, _DEPTHS, _HEADS, strict=True)
            )
            for _ in range(2)
        )
        self.downs = nn.ModuleList(nn.Sequential(PatchConv3d(n, 2 * n, 2), nn.LayerNorm(2 * n)) for n in _WIDTHS[:-1])
        self.bottom = nn.LayerNorm(_WIDTHS[-1])
        self.ups = nn.ModuleList(
            nn.Sequential(PatchConvTranspose3d(2 * n, n, 2), nn.LayerNorm(n)) for n in _WIDTHS[:-1]
        )
        self.fusions = nn.ModuleList(nn.Linear(2 * n, n) for n in _WIDTHS[:-1])
        self.head = _Head()

    def convolutional_part(self) -> list[nn.Module]:
        return [self.head.falls, self.head.bottleneck, self.head.rises, self.head.output]

    def initialise_for_quick_learning(self, *, thick_slices: bool) -> None:
        for layer in self.modules():
            if isinstance(layer, FractionalCrossAttention):
                layer.start_as_identity()
        pass_second_half(cast(nn.Linear, self.fusions[0]))
        pass_images_through(self.embedding, self.head.unpatch, thick_slices=thick_slices)

    def predict(self, fixed: Tensor, moving: Tensor) -> Prediction:
        x, skips = self.embedding(torch.cat([fixed, moving]).movedim(1, -1)), []
        for level, down in enumerate(self.downs):
            skips.append(self.encoder[level](x))
            x = down(skips[-1])
        x = self.decoder[-1](self.bottom(self.encoder[-1](x)))
        for level, skip in reversed(list(enumerate(skips))):
            x = crop(self.ups[level](x), skip.shape[1:4])
            x = self.decoder[level](self.fusions[level](torch.cat([x, skip], -1)))
        displacement = crop(self.head(torch.cat(x.chunk(2), -1)), fixed.shape[2:])
        return Prediction([displacement.movedim(-1, 1).contiguous()])


class FractMorphLight(FractMorph):
    """Each fractional branch sees a third of the channels."""

    light = True
