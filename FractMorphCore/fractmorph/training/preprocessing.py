"""The window and the scaling of values that suit a set of scans."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from ..models import Preprocessing
from ..models.placement import extent_of_motion_mm
from ..spatial import Grid, LabelMap
from ..spatial.raster import subsample
from .choices import Choices, check_window_shape
from .dataset import Dataset
from .reading import Subject, are_ct

# The papers' networks work at full size and attend globally, so each voxel costs them more.
_COMPACT_VOXELS, _LARGE_NETWORK_VOXELS, _SMALL_WINDOW_VOXELS = 1_000_000, 400_000, 50_000
_ROOM_AROUND_LABELS = 1.25
# A window is not enlarged for the sake of less than this share of the network's `size_multiple`.
_NEGLIGIBLE_OVERHANG = 0.2


def preprocessing_for(dataset: Dataset, choices: Choices) -> Preprocessing:
    """The usual spacing, and room for the usual scan or for the part of it that matters."""
    subjects = dataset.training_subjects()
    grids = [subject.scan.grid for subject in subjects]
    if choices.spacing_mm is None:
        thick = bool(np.mean([grid.has_thick_slices for grid in grids]) > 0.5)
    else:
        thick = Grid.centred((2, 2, 2), np.diag(choices.spacing_mm), (0, 0, 0)).has_thick_slices
    segments = choices.network.compact and bool(dataset.label_values)
    follows_motion = choices.recipe.small_window and dataset.is_of_series and not segments

    extent_mm = np.median([grid.extent_mm for grid in grids], 0)
    if segments:
        label_boxes_mm = [_box_mm(subject.labels) for subject in subjects if subject.labels]
        extent_mm = np.minimum(extent_mm, _ROOM_AROUND_LABELS * np.percentile(label_boxes_mm, 95, axis=0))
    elif follows_motion:
        extent_mm = _usual_extent_of_motion_mm(dataset)
    if thick:
        # Such slices come turned every way, and a stack is never cut short.
        extent_mm[1:] = extent_mm[1:].max()
        spare_slices = _ROOM_AROUND_LABELS if choices.network.any_depth else 1
        extent_mm[0] = spare_slices * max(grid.extent_mm[0] for grid in grids)

    usual_spacing_mm = np.median([grid.spacing_mm for grid in grids], 0)
    shape, spacing_mm = _divided(extent_mm, usual_spacing_mm, thick, choices)
    check_window_shape(shape)
    return Preprocessing(
        tuple(spacing_mm.round(4).tolist()),
        tuple(shape.astype(int).tolist()),
        thick,
        hounsfield=(choices.recipe.hounsfield or _hounsfield_range(subjects)) if are_ct(subjects) else None,
        any_depth=choices.network.any_depth,
        placement="motion" if follows_motion else "centre-of-mass",
    )


def _box_mm(labels: LabelMap) -> np.ndarray:
    return (np.ptp(np.argwhere(labels.array), axis=0) + 1) * labels.grid.spacing_mm


def _usual_extent_of_motion_mm(dataset: Dataset) -> np.ndarray:
    extents_mm = []
    for pair in dataset.training:
        fixed, moving = (dataset.subjects[member].scan.image for member in pair)
        extents_mm.append(extent_of_motion_mm(fixed, moving, dataset.relations[pair].fixed_to_moving))
    return np.median(extents_mm, 0)


def _divided(
    extent_mm: np.ndarray, usual_spacing_mm: np.ndarray, thick: bool, choices: Choices
) -> tuple[np.ndarray, np.ndarray]:
    """The window's shape and spacing. All axes but that of thick slices are free, and get one spacing."""
    free = np.array([not thick, True, True])
    multiple = np.where(free, choices.network.size_multiple, 1)

    def covering(spacing_mm: np.ndarray) -> np.ndarray:
        return np.ceil(extent_mm / spacing_mm / multiple - _NEGLIGIBLE_OVERHANG).clip(1) * multiple

    shape = choices.shape
    if choices.spacing_mm is not None:
        return covering(choices.spacing_mm) if shape is None else shape, choices.spacing_mm
    finest_mm = np.where(free, usual_spacing_mm[free].mean(), usual_spacing_mm)
    if shape is None:
        excess = max(1, np.prod(extent_mm / finest_mm) / _most_voxels(choices))
        spacing_mm = np.where(free, finest_mm * excess ** (1 / free.sum()), finest_mm)
        if excess == 1 or not choices.recipe.small_window:
            return covering(spacing_mm), spacing_mm
        # Rounding so small a window up could double its voxels, so it is rounded to the nearest and stretched to fit.
        nearest = np.rint(extent_mm / spacing_mm / multiple).clip(1) * multiple
        shape = np.where(free, nearest, covering(spacing_mm))
    return shape, np.where(free, np.maximum(finest_mm, extent_mm / shape)[free].max(), finest_mm)


def _most_voxels(choices: Choices) -> int:
    if choices.recipe.small_window:
        return _SMALL_WINDOW_VOXELS
    return _COMPACT_VOXELS if choices.network.compact else _LARGE_NETWORK_VOXELS


def _hounsfield_range(subjects: Sequence[Subject]) -> tuple[float, ...]:
    """That of the labelled tissue with room on both sides, or else that of the scans."""
    labelled_values = []
    for subject in subjects:
        if subject.labels:
            zero, one = subject.scan.value_range
            scaled = subsample(subject.scan.image.values[0][torch.from_numpy(subject.labels.array != 0)])
            labelled_values.append(zero + (one - zero) * scaled)
    if not labelled_values:
        return tuple(np.median([subject.scan.value_range for subject in subjects], 0).round().tolist())
    low, high = np.percentile(np.concatenate(labelled_values), (0.5, 99.5))
    room = max(100, (high - low) / 4)
    return float(round(low - room)), float(round(high + room))
