"""First weights with which the papers' networks start to learn at once.

With torch's own, the images reach a network's last layers only as noise, through a dozen random blocks.
"""

from __future__ import annotations

import numpy as np
import scipy.fft
import torch
from torch import Tensor, nn

# Windows run from 0 to 1. Less this middle and times this gain, they have a mean near 0 and a spread near 1.
_MIDDLE, _GAIN = 0.4, 4.0


def set_to_zero(layer: nn.Module) -> None:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)


@torch.no_grad()
def standardise_input(layer: nn.Conv3d) -> None:
    """Fold the centring and scaling of the images into the layer that reads them."""
    assert layer.bias is not None
    layer.weight *= _GAIN
    layer.bias -= _MIDDLE * layer.weight.flatten(1).sum(1)


@torch.no_grad()
def pass_second_half(fusion: nn.Linear) -> None:
    """Make a layer that fuses two maps return the second as it is."""
    set_to_zero(fusion)
    fusion.weight[:, fusion.out_features :] = torch.eye(fusion.out_features)


@torch.no_grad()
def pass_images_through(embedding: nn.Conv3d, unpatch: nn.ConvTranspose3d, *, thick_slices: bool) -> None:
    """Make `unpatch` give back mixtures of the two images whose tokens `embedding` made, across a LayerNorm.

    A token holds the lowest frequencies of its patch. It has a mean of zero, and a large constant part keeps its
    length nearly the same, so that LayerNorm changes it little.
    """
    assert embedding.bias is not None
    channels = embedding.out_channels
    with_ones_first = torch.randn(channels, channels).index_fill_(1, torch.tensor(0), 1.0)
    axes = torch.linalg.qr(with_ones_first).Q
    constant_axis, frequency_axes = axes[:, 1], axes[:, 2:]
    to_token = frequency_axes @ _lowest_frequencies(embedding.kernel_size[0], channels - 2, thick_slices)
    embedding.weight.copy_(1.5 / _GAIN * to_token.view_as(embedding.weight))
    embedding.bias.copy_(6 * constant_axis)
    standardise_input(embedding)

    of_sum, of_difference = torch.randn(2, unpatch.out_channels)
    mixtures = torch.stack([of_sum + 2 * of_difference, of_sum - 2 * of_difference])
    set_to_zero(unpatch)
    unpatch.weight.copy_(torch.einsum("io,cv->icov", mixtures, to_token).reshape_as(unpatch.weight))


def _lowest_frequencies(size: int, count: int, thick_slices: bool) -> Tensor:
    """(count, size³): the smoothest patches of the discrete cosine transform. Thick slices are not blended."""
    along_axis = scipy.fft.dct(np.eye(size), axis=0, norm="ortho")
    patches = np.kron(np.kron(along_axis, along_axis), along_axis)
    frequencies = np.indices((size, size, size)).reshape(3, -1)
    roughness = np.array([0.01 if thick_slices else 1, 1, 1]) @ frequencies**2
    return torch.tensor(patches[roughness.argsort(kind="stable")[:count]], dtype=torch.float32)
