"""Whether a model fits the scans that it was given."""

from __future__ import annotations

import numpy as np
from torch import Tensor

from ...models import ModelCard
from ...objectives.losses import dice_loss
from ...spatial import Grid
from ..directions import equalised
from ..scan import Scan
from ..verification import is_worse, judge_of
from .blend import blend
from .predicted import Predicted, Predictor

VOLUME_FACTOR = 8.0
"""A scan, and each label that a model finds in it, may differ by this factor from the volume that it learnt."""

_LEAST_MIRRORED_DICE = 0.93


def is_too_large(scan: Grid, card: ModelCard) -> bool:
    """A model that learnt from crops has never seen what lies around them, and would find its anatomy anywhere."""
    scan_ml = scan.extent_mm.prod() / 1000
    return bool(card.scan_volume_ml and scan_ml > VOLUME_FACTOR * card.scan_volume_ml)


def shows_the_anatomy(predicted: Predicted, predictor: Predictor) -> bool:
    """Whether the network found its labels in both scans, at plausible sizes.

    It must either be certain of them, or find them again in a mirror image. Real anatomy is still there when
    mirrored, while labels that the network made up come out differently.
    """
    assert predicted.probabilities is not None
    if not _has_plausible_volumes(predicted.probabilities, predicted.window, predictor.card):
        return False
    if certainties(predicted.probabilities).min() > predictor.card.least_certainty:
        return True
    return _dice_with_mirror_image(predicted, predictor) > _LEAST_MIRRORED_DICE


def does_harm(predicted: Predicted, fixed: Scan, moving: Scan, fixed_to_moving: np.ndarray) -> bool:
    """Whether the scans' edges agree less after it. No more can be told of a network that does not segment."""
    judge = judge_of(equalised(fixed), equalised(moving), fixed_to_moving)
    motion = blend(predicted, None, fixed.grid)
    return is_worse(judge.overlay(fixed_to_moving, motion), judge.overlay(fixed_to_moving))


def certainties(probabilities: Tensor) -> Tensor:
    """For each of (B, labels, D, H, W): the share of all the labels' probability that lies where it is over a half."""
    confident = probabilities * (probabilities > 0.5)
    return confident.flatten(1).sum(1) / (probabilities.flatten(1).sum(1) + 1e-6)


def _has_plausible_volumes(probabilities: Tensor, window: Grid, card: ModelCard) -> bool:
    voxels = (probabilities > 0.5).flatten(2).sum(2).cpu().numpy()
    expected = card.volumes_ml > 0
    ratios = voxels[:, expected] * window.voxel_volume_mm3 / 1000 / card.volumes_ml[expected]
    return bool(voxels.any(1).all() and ((ratios > 1 / VOLUME_FACTOR) & (ratios < VOLUME_FACTOR)).all())


def _dice_with_mirror_image(predicted: Predicted, predictor: Predictor) -> float:
    """The mean soft Dice with the labels found in a window whose rows run the other way, in the worse scan."""
    window = predicted.window
    mirrored = predictor(Grid.centred(window.shape, window.voxel_vectors * (1, -1, 1), window.centre))
    assert predicted.probabilities is not None
    assert mirrored.probabilities is not None
    scans = zip(predicted.probabilities, mirrored.probabilities.flip(3), strict=True)
    return 1 - max(float(dice_loss(own[None], other[None])) for own, other in scans)
