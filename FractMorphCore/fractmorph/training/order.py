"""Which pairs each step takes. It follows from the step's number, so a checkpoint needs no random state."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..models import Preprocessing
from ..models.window import window_grid
from .pairs import TrainingPair

_CROPPED_STACKS = 0.2
_FEWEST_CROPPED_SLICES = 6


def window_depths(pairs: Sequence[TrainingPair], window: Preprocessing) -> np.ndarray:
    return np.array([window_grid(window, pair.fixed.image.grid, pair.centre).shape[0] for pair in pairs])


def pairs_of_step(depths: np.ndarray, size: int, seed: int, step: int, *, crop: bool) -> tuple[np.ndarray, int]:
    """The numbers of `size` pairs, and the depth of their windows. Steps are numbered from 1.

    Each epoch takes every pair, batched with others of like depth. With `crop`, some batches lose a slice or two.
    """
    steps = math.ceil(len(depths) / size)
    epoch, place = divmod(step - 1, steps)
    rng = np.random.default_rng([seed, 0, epoch])
    shuffled = np.resize(rng.permutation(len(depths)), steps * size)
    batches = shuffled[np.argsort(depths[shuffled], kind="stable")].reshape(steps, size)
    chosen = batches[rng.permutation(steps)[place]]
    depth = int(depths[chosen].max())
    lost_slices = rng.integers(1, 3, steps) * (rng.random(steps) < _CROPPED_STACKS)
    cropped_depth = depth - int(lost_slices[place])
    return chosen, cropped_depth if crop and cropped_depth >= _FEWEST_CROPPED_SLICES else depth
