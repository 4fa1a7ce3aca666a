"""The loss that a network is trained on, and the score that it is validated by."""

from __future__ import annotations

import math

import torch
from torch import Tensor
from torch.nn import functional

from ..networks import Prediction
from ..objectives.losses import correlation_loss, dice_loss, diffusion_loss, folding_loss, volume_loss
from ..spatial.constants import constant
from ..spatial.filters import Filter
from ..spatial.sampling import index_grid, sample_each, warp
from .augment import Batch
from .recipes import Loss

_COARSE_WEIGHT = 0.25


def loss(prediction: Prediction, batch: Batch, terms: Loss, thick_slices: bool) -> Tensor:
    displacement = _with_smoothed_gradient(prediction.displacements[-1], terms.gradient_smoothing, thick_slices)
    total = _image_loss(displacement, batch, terms, thick_slices) + _regularisation(prediction, batch, terms)
    if batch.labels.shape[1]:
        total = total + _label_loss(prediction, displacement, batch, terms)
    return total


def mismatch(prediction: Prediction, batch: Batch, terms: Loss, thick_slices: bool) -> Tensor:
    """The weighted mean of the terms that compare the images."""
    total = _image_loss(prediction.displacements[-1], batch, terms, thick_slices)
    return total / (terms.squared_difference + terms.correlation)


def overlap(prediction: Prediction, batch: Batch) -> Tensor:
    """The Dice of the warped labels in the window, averaged over the labels that either side has."""
    warped, fixed = (labels > 0.5 for labels in _carried_labels(batch.labels, prediction.displacements[-1]))
    shared = (warped & fixed).flatten(2).sum(2)
    sizes = warped.flatten(2).sum(2) + fixed.flatten(2).sum(2)
    return (2 * shared / sizes).nanmean().nan_to_num()


def _with_smoothed_gradient(displacement: Tensor, share: float, thick_slices: bool) -> Tensor:
    """The same values. A gradient that comes back through them is blurred, as in demons' fluid regularisation.

    Images pull only at their edges. Left at that, a network moves each voxel to the nearest one of like brightness,
    which matches the images but not the anatomy. A blurred pull makes it move whole walls.
    """
    if not share:
        return displacement
    shape = displacement.shape[2:]
    free_sizes = shape[1:] if thick_slices else shape
    width = 2 * int(share * math.prod(free_sizes) ** (1 / len(free_sizes)) / 2) + 1
    box = Filter.box(shape, (1 if thick_slices else width, width, width), displacement.device)
    blurred = box(box(displacement))
    return blurred + (displacement - blurred).detach()


def _image_loss(displacement: Tensor, batch: Batch, terms: Loss, thick_slices: bool) -> Tensor:
    fixed, moving = batch.images.chunk(2)
    warped = warp(moving, displacement)
    total = warped.new_zeros(())
    if terms.squared_difference:
        total = total + terms.squared_difference * functional.mse_loss(warped, fixed)
    if terms.correlation:
        box = terms.thick_slice_correlation_box if thick_slices else terms.correlation_box
        total = total + terms.correlation * correlation_loss(warped, fixed, box)
    return total


def _regularisation(prediction: Prediction, batch: Batch, terms: Loss) -> Tensor:
    full, solved = prediction.displacements[-1], prediction.solved
    if terms.diffusion_in_voxels:
        roughness = diffusion_loss(full, torch.ones_like(batch.spacing_mm)) / 3
    else:
        coarsening = tuple(n / m for n, m in zip(full.shape[2:], solved.shape[2:], strict=True))
        roughness = diffusion_loss(solved, batch.spacing_mm * constant(coarsening, solved.device))
    total = terms.diffusion * roughness
    return total + terms.folding * folding_loss(solved) if terms.folding else total


def _label_loss(prediction: Prediction, displacement: Tensor, batch: Batch, terms: Loss) -> Tensor:
    total = terms.dice * dice_loss(*_carried_labels(batch.labels, displacement))
    for coarse in prediction.displacements[:-2]:
        total = total + terms.dice * _COARSE_WEIGHT * dice_loss(*_carried_labels(batch.labels, coarse))
    if terms.volume:
        fixed, moving = _shrunk(batch.labels, prediction.solved).chunk(2)
        total = total + terms.volume * volume_loss(prediction.solved, fixed, moving)
    if prediction.label_logits is not None:
        total = total + terms.dice * _segmentation_loss(prediction.label_logits, batch.labels)
    return total


def _segmentation_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """Dice and cross-entropy."""
    log_probabilities = logits.log_softmax(1)
    with_background = torch.cat([1 - labels.sum(1, keepdim=True), labels], 1)
    cross_entropy = -(with_background * log_probabilities).sum(1).mean()
    return dice_loss(log_probabilities[:, 1:].exp(), labels) + cross_entropy


def _carried_labels(labels: Tensor, displacement: Tensor) -> tuple[Tensor, Tensor]:
    """The warped and the fixed labels at the displacement's size. Beyond the window is background, as in scoring."""
    fixed, moving = _shrunk(labels, displacement).chunk(2)
    index = index_grid(displacement.shape[2:], displacement) + displacement + 1
    return sample_each(functional.pad(moving, (1,) * 6), index), fixed


def _shrunk(labels: Tensor, like: Tensor) -> Tensor:
    _, _, depth, height, width = like.shape
    same = labels.shape[2:] == like.shape[2:]
    return labels if same else functional.adaptive_avg_pool3d(labels, (depth, height, width))
