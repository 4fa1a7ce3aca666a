"""The loss that a network is trained on, and the score that it is validated by."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from ..networks import Prediction
from ..objectives.losses import correlation_loss, dice_loss, diffusion_loss, folding_loss, volume_loss
from ..spatial.constants import constant
from ..spatial.sampling import index_grid, sample_each, warp
from .augment import Batch
from .recipes import Recipe

_DIFFERENCE_WEIGHT, _CORRELATION_WEIGHT = 2.0, 0.5
_COARSE_WEIGHT = 0.25
_FOLDING_WEIGHT = 10.0
_VOLUME_WEIGHT = 0.1
_CORRELATION_WIDTH = 5


def loss(prediction: Prediction, batch: Batch, recipe: Recipe, thick_slices: bool) -> Tensor:
    *coarse, displacement = prediction.displacements
    image = image_loss(prediction, batch, recipe, thick_slices)
    if recipe.published:
        return image + recipe.diffusion_weight * diffusion_loss(displacement, torch.ones_like(batch.spacing_mm)) / 3
    solved = prediction.solved
    shrink = tuple(n / m for n, m in zip(displacement.shape[2:], solved.shape[2:], strict=True))
    total = (_CORRELATION_WEIGHT if recipe.correlation else _DIFFERENCE_WEIGHT) * image
    total = total + recipe.diffusion_weight * diffusion_loss(solved, batch.spacing_mm * constant(shrink, solved.device))
    total = total + _FOLDING_WEIGHT * folding_loss(solved)
    if not batch.labels.shape[1]:
        return total
    total = total + dice_loss(*_carried_labels(batch.labels, displacement))
    total = total + _VOLUME_WEIGHT * volume_loss(solved, *_shrunk(batch.labels, solved).chunk(2))
    for field in coarse[:-1]:
        total = total + _COARSE_WEIGHT * dice_loss(*_carried_labels(batch.labels, field))
    if prediction.label_logits is None:
        return total
    log_probabilities = prediction.label_logits.log_softmax(1)
    truth = torch.cat([1 - batch.labels.sum(1, keepdim=True), batch.labels], 1)
    return total + dice_loss(log_probabilities[:, 1:].exp(), batch.labels) - (truth * log_probabilities).sum(1).mean()


def image_loss(prediction: Prediction, batch: Batch, recipe: Recipe, thick_slices: bool) -> Tensor:
    fixed, moving = batch.images.chunk(2)
    warped = warp(moving, prediction.displacements[-1])
    if not recipe.correlation:
        return functional.mse_loss(warped, fixed)
    if recipe.published:
        return correlation_loss(warped, fixed)
    return correlation_loss(warped, fixed, (1, 9, 9) if thick_slices else (_CORRELATION_WIDTH,) * 3)


def overlap(prediction: Prediction, batch: Batch) -> Tensor:
    """The Dice of the warped labels in the window, averaged over the labels that either side has."""
    warped, fixed = (labels > 0.5 for labels in _carried_labels(batch.labels, prediction.displacements[-1]))
    shared, sizes = (warped & fixed).flatten(2).sum(2), warped.flatten(2).sum(2) + fixed.flatten(2).sum(2)
    return (2 * shared / sizes).nanmean().nan_to_num()


def _carried_labels(labels: Tensor, displacement: Tensor) -> tuple[Tensor, Tensor]:
    """The warped and the fixed labels at the displacement's size. Beyond the window is background, as in scoring."""
    fixed, moving = _shrunk(labels, displacement).chunk(2)
    index = index_grid(displacement.shape[2:], displacement) + displacement + 1
    return sample_each(functional.pad(moving, (1,) * 6), index), fixed


def _shrunk(labels: Tensor, like: Tensor) -> Tensor:
    _, _, depth, height, width = like.shape
    same = labels.shape[2:] == like.shape[2:]
    return labels if same else functional.adaptive_avg_pool3d(labels, (depth, height, width))
