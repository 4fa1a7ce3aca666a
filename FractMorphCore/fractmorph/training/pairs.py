"""Pairs of scans, aligned and held where the network runs, ready to cut windows from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..models import Preprocessing
from ..models.model import Model
from ..models.window import middle_of, window_source
from ..progress import SILENT, Progress
from ..registration.cropping import cropped
from ..registration.log import Log
from ..registration.pipeline import align_and_plan
from ..registration.predict import predict
from ..settings import Settings
from ..spatial import LabelMap, Transform
from ..spatial.raster import Raster
from .reading import Subject
from .sources import Member, Pair


@dataclass(frozen=True)
class Source:
    """A scan as the model scales it, and on the same grid its labels (1, D, H, W), numbered from 1."""

    image: Raster
    labels: Tensor | None
    centre: np.ndarray
    """The middle of its anatomy, in world mm."""
    brightness: float
    """The image's mean."""


@dataclass(frozen=True)
class TrainingPair:
    fixed: Source
    moving: Source
    fixed_to_moving: np.ndarray
    """The linear alignment."""

    @property
    def one_series(self) -> bool:
        return np.array_equal(self.fixed_to_moving, np.eye(4))


def alignments(pairs: Sequence[Pair], subjects: dict[Member, Subject], progress: Progress) -> list[np.ndarray]:
    """The linear transform that `register` would give a model for each pair."""
    matrices = []
    for done, pair in enumerate(pairs):
        progress.report(done / len(pairs))
        fixed, moving = (cropped(subjects[member].scan) for member in pair)
        aligned = align_and_plan((fixed, moving), Settings(model="the one in training"), Log(SILENT))
        matrices.append(aligned.alignment.of(aligned.plan.linear))
    return matrices


@torch.no_grad()
def labelled_by(model: Model, subjects: dict[Member, Subject], progress: Progress) -> dict[Member, Subject]:
    """With the model's own labels, so that it goes on finding its anatomy while it is fine-tuned without any."""
    values = np.array([0, *map(int, model.card.label_volumes_ml)])
    labelled, faults = {}, []
    for done, (member, subject) in enumerate(subjects.items()):
        progress.report(done / len(subjects))
        found = predict(model, subject.scan, subject.scan, np.eye(4), SILENT)
        if found is None or found.probabilities is None:
            faults.append(f"'{model.card.name}' does not find its anatomy in {member.image}. Give labels.")
            continue
        probability, channel = (
            Raster(found.probabilities[0], found.window).resampled(subject.scan.grid, zero_outside=True).values.max(0)
        )
        labels = LabelMap(values[((channel + 1) * (probability > 0.5)).numpy()], subject.scan.grid)
        labelled[member] = replace(subject, labels=labels)
    if faults:
        raise InputError("\n".join(faults))
    return labelled


def source_of(
    subject: Subject, window: Preprocessing, values: list[int], device: torch.device, *, found: bool
) -> Source:
    """`found` says whether the model will look for the labels. If not, its window lies at the scan's centre of mass."""
    image = window_source(window, subject.scan.image, subject.scan.value_range)
    centre, numbered = subject.scan.image.centre_of_mass(), None
    if subject.labels:
        array = Transform().warp(subject.labels, image.grid).array
        numbered = torch.from_numpy(np.where(array != 0, np.searchsorted(values, array) + 1, 0).astype(np.uint8))[None]
        if found:
            centre = middle_of(Raster((numbered > 0).float(), image.grid))
        numbered = numbered.to(device)
    return Source(Raster(image.values.to(device), image.grid), numbered, centre, float(image.values.mean()))
