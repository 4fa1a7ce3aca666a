"""The scans of a cases table, held in memory for training, and the window that suits them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from .. import io
from ..errors import InputError
from ..models import Preprocessing
from ..progress import Progress
from ..registration.align import align_scans
from ..registration.intensities import Scan, prepare
from ..registration.levels import cropped
from ..settings import Settings
from ..spatial import LabelMap, Transform
from ..spatial.raster import Raster

_MOST_LABELS = 255
_LARGEST_WINDOW_VOXELS = 1_000_000
_ROOM_AROUND_LABELS = 1.25


@dataclass(frozen=True)
class Subject:
    """A scan in standard order, and on the same grid its labels (1, D, H, W), numbered from 1."""

    image: Raster
    labels: Tensor | None


@dataclass(frozen=True)
class TrainingPair:
    """`fixed_to_moving` is the linear alignment; `centre` is the middle of the anatomy in the fixed scan."""

    fixed: Subject
    moving: Subject
    fixed_to_moving: np.ndarray
    centre: np.ndarray


@dataclass(frozen=True)
class TrainingSet:
    pairs: list[TrainingPair]
    window: Preprocessing
    label_volumes_ml: dict[str, float]


_Key = tuple[Path, Path | None]


def load_training_set(cases: Sequence[io.Case], *, labels: bool, align: bool, progress: Progress) -> TrainingSet:
    """Raises one `InputError` that lists every file that cannot be used."""
    labels = labels and any(case.fixed_labels for case in cases)
    if labels and (bare := [case.id for case in cases if not case.fixed_labels]):
        raise InputError(f"The cases {', '.join(bare)} have no labels. Add them, or train without labels.")
    keys = [
        ((c.fixed, c.fixed_labels if labels else None), (c.moving, c.moving_labels if labels else None)) for c in cases
    ]
    scans, maps = _read_all(list(dict.fromkeys(key for pair in keys for key in pair)), progress.part(0, 0.5))
    values = sorted({value for labelled in maps.values() for value in labelled.values()})
    if labels and not 0 < len(values) <= _MOST_LABELS:
        raise InputError(f"The label maps hold {len(values)} different labels. Training takes 1 to {_MOST_LABELS}.")
    subjects = {key: Subject(scan.image, _numbered(maps.get(key), values)) for key, scan in scans.items()}
    pairs = []
    for done, (fixed, moving) in enumerate(keys):
        progress.report(0.5 + 0.5 * done / len(keys))
        matrix = align_scans(cropped(scans[fixed]), cropped(scans[moving]), Settings(align=align)).fixed_to_moving
        subject = subjects[fixed]
        anatomy = subject.image.values if subject.labels is None else (subject.labels > 0).float()
        centre = Raster(anatomy, subject.image.grid).centre_of_mass()
        pairs.append(TrainingPair(subject, subjects[moving], matrix, centre))
    volumes = {
        str(value): float(np.median([(m.array == value).sum() * m.grid.voxel_volume_mm3 for m in maps.values()]) / 1000)
        for value in values
    }
    return TrainingSet(pairs, _window_for(list(subjects.values())), volumes)


def _read_all(keys: list[_Key], progress: Progress) -> tuple[dict[_Key, Scan], dict[_Key, LabelMap]]:
    scans, maps, faults = {}, {}, []
    for done, key in enumerate(keys):
        progress.report(done / len(keys))
        image, labels = key
        try:
            scans[key] = prepare(io.read_volume(image))
            if labels:
                layer, *others = io.read_segmentation(labels).layers
                if others:
                    raise InputError(f"The segments of {labels} overlap. Training needs a plain label map.")
                maps[key] = Transform().warp(layer, scans[key].image.grid)
        except InputError as error:
            faults.append(str(error))
    if faults:
        raise InputError("\n".join(faults))
    return scans, maps


def _numbered(labels: LabelMap | None, values: list[int]) -> Tensor | None:
    if labels is None:
        return None
    return torch.from_numpy(np.where(labels.array != 0, np.searchsorted(values, labels.array) + 1, 0).astype(np.uint8))[
        None
    ]


def _window_for(subjects: list[Subject]) -> Preprocessing:
    """The usual spacing, and room for the labelled anatomy of nearly every scan or else for the usual whole scan."""
    grids = [subject.image.grid for subject in subjects]
    thick = bool(np.mean([grid.has_thick_slices for grid in grids]) > 0.5)
    spacing = np.median([grid.spacing_mm for grid in grids], 0)
    extent = np.median([grid.extent_mm for grid in grids], 0)
    boxes = [
        (np.ptp(np.argwhere(subject.labels[0].numpy()), axis=0) + 1) * subject.image.grid.spacing_mm
        for subject in subjects
        if subject.labels is not None and subject.labels.any()
    ]
    if boxes:
        extent = np.minimum(extent, _ROOM_AROUND_LABELS * np.percentile(boxes, 95, axis=0))
    shrinkable = np.array([not thick, True, True])
    spacing[shrinkable] = spacing[shrinkable].mean()
    if thick:
        extent[1:] = extent[1:].max()
        extent[0] = _ROOM_AROUND_LABELS * max(grid.extent_mm[0] for grid in grids)
    spacing[shrinkable] *= max(1, np.prod(extent / spacing) / _LARGEST_WINDOW_VOXELS) ** (1 / shrinkable.sum())
    multiple = np.where(shrinkable, 16, 1)
    shape = np.ceil(extent / spacing / multiple - 0.1).clip(1).astype(int) * multiple
    return Preprocessing(tuple(spacing.round(4).tolist()), tuple(shape.tolist()), thick)
