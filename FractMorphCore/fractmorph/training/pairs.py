"""Pairs of scans, aligned and held where the network runs, ready to cut windows from."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..models import ModelCard, Preprocessing
from ..models.placement import middle_of, window_centre
from ..models.window import window_source
from ..spatial import Transform
from ..spatial.raster import Raster
from .dataset import Dataset
from .reading import Subject
from .sources import Pair


@dataclass(frozen=True)
class Source:
    """A scan as the model scales it, and on the same grid its labels (1, D, H, W), numbered from 1."""

    image: Raster
    labels: Tensor | None
    brightness: float
    """The image's mean."""


@dataclass(frozen=True)
class TrainingPair:
    fixed: Source
    moving: Source
    fixed_to_moving: np.ndarray
    """The linear alignment."""
    centre: np.ndarray
    """Of the window in the fixed scan, in world mm."""
    one_series: bool


def training_pairs(dataset: Dataset, card: ModelCard, device: torch.device) -> dict[Pair, TrainingPair]:
    window = card.preprocessing
    members = dict.fromkeys(member for pair in dataset.relations for member in pair)
    sources = {member: source_of(dataset.subjects[member], window, dataset.label_values, device) for member in members}
    pairs = {}
    for (fixed, moving), relation in dataset.relations.items():
        labels = sources[fixed].labels
        if card.label_volumes_ml and labels is not None:
            # This model will look for its anatomy, and centre the window on what it finds.
            centre = middle_of(Raster((labels > 0).float(), sources[fixed].image.grid))
        else:
            fixed_image, moving_image = dataset.subjects[fixed].scan.image, dataset.subjects[moving].scan.image
            centre = window_centre(window, fixed_image, moving_image, relation.fixed_to_moving)
        pairs[fixed, moving] = TrainingPair(
            sources[fixed], sources[moving], relation.fixed_to_moving, centre, relation.one_series
        )
    return pairs


def source_of(subject: Subject, window: Preprocessing, label_values: list[int], device: torch.device) -> Source:
    image = window_source(window, subject.scan.image, subject.scan.value_range)
    numbered = None
    if subject.labels:
        array = Transform().warp(subject.labels, image.grid).array
        numbers = np.where(array != 0, np.searchsorted(label_values, array) + 1, 0)
        numbered = torch.from_numpy(numbers.astype(np.uint8))[None].to(device)
    return Source(Raster(image.values.to(device), image.grid), numbered, float(image.values.mean()))
