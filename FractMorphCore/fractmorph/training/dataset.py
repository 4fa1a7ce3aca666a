"""The scans of a training run: read, labelled, split into two groups, and aligned pair by pair."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from ..errors import InputError
from ..models.model import Model
from ..progress import SILENT, Progress
from ..registration.cropping import cropped
from ..registration.log import Log
from ..registration.pipeline import align_and_plan
from ..registration.prediction.predict import predict
from ..registration.scan import Scan
from ..settings import Settings
from ..spatial import LabelMap
from ..spatial.raster import Raster
from .choices import Choices
from .reading import Subject, are_ct, label_values, read_subjects
from .sources import Member, Pair, list_pairs
from .split import split_by_subject

LABEL_NAMES = "label_names"
"""Under this key a card keeps the value of each named structure, so that fine-tuning gives it the same one."""

_MOST_VALIDATION_PAIRS = 40


@dataclass(frozen=True)
class Relation:
    """How the two scans of a pair belong together."""

    fixed_to_moving: np.ndarray
    """The linear transform that `register` would give a model."""
    one_series: bool
    """Whether they are frames of one series: in place as they lie, but for a part that has moved."""


@dataclass(frozen=True)
class Dataset:
    name: str
    subjects: dict[Member, Subject]
    training: list[Pair]
    validation: list[Pair]
    relations: dict[Pair, Relation]
    label_values: list[int]
    label_names: dict[str, int]
    model_labelled: bool
    """Whether the labels are those that the model to start from gave."""

    @property
    def is_of_series(self) -> bool:
        """Whether most training pairs are two frames of one series."""
        return bool(np.mean([self.relations[pair].one_series for pair in self.training]) > 0.5)

    def training_subjects(self) -> list[Subject]:
        members = dict.fromkeys(member for pair in self.training for member in pair)
        return [self.subjects[member] for member in members]


def load_dataset(source: Path, atlas: Member | None, choices: Choices, progress: Progress) -> Dataset:
    """Raises `InputError` for anything that cannot be used, before the slow alignment of the pairs."""
    settings, parent = choices.settings, choices.parent
    listing = list_pairs(source, atlas, labels=choices.uses_labels)
    known_names = parent.card.training.get(LABEL_NAMES, {}) if parent else {}
    reading = progress.part(0, 0.3, "Reading")
    subjects, names = read_subjects(listing, reading, labels=choices.uses_labels, known_names=known_names)
    if parent and parent.card.preprocessing.hounsfield and not are_ct(subjects.values()):
        raise InputError(f"'{parent.card.name}' is a model for CT, and not all of these scans are CT. Train a new one.")

    model_labelled = bool(parent and parent.card.label_volumes_ml and not label_values(subjects))
    if parent and model_labelled:
        subjects = _labelled_by(parent, subjects, progress.part(0.3, 0.3, "Finding the anatomy"))
    values = label_values(subjects)

    groups = split_by_subject(listing.pairs, settings.validation, settings.seed)
    training, validation = ([listing.pairs[number] for number in group] for group in groups)
    validation = validation[:: max(1, math.ceil(len(validation) / _MOST_VALIDATION_PAIRS))]

    pairs = list(dict.fromkeys(training + validation))
    relations = dict.fromkeys(pairs, Relation(np.eye(4), one_series=True))
    if not listing.one_series:
        aligning = progress.part(0.3, 1, "Aligning" if settings.align else "Comparing")
        for done, (fixed, moving) in enumerate(pairs):
            aligning.report(done / len(pairs))
            relations[fixed, moving] = relation_of(subjects[fixed].scan, subjects[moving].scan, align=settings.align)
    return Dataset(source.resolve().name, subjects, training, validation, relations, values, names, model_labelled)


@torch.inference_mode()
def relation_of(fixed: Scan, moving: Scan, *, align: bool) -> Relation:
    """Without `align` the scans stay where they lie. The images still say whether they are of one series."""
    settings = Settings(model="the one in training", align=align)
    aligned = align_and_plan((cropped(fixed), cropped(moving)), settings, Log(SILENT))
    plan = aligned.plan
    one_series = plan.linear == "start" and plan.motion in ("still", "local")
    return Relation(aligned.alignment.of(plan.linear), one_series)


@torch.no_grad()
def _labelled_by(model: Model, subjects: dict[Member, Subject], progress: Progress) -> dict[Member, Subject]:
    """With the model's own labels, so that it goes on finding its anatomy while it is fine-tuned without any."""
    values = np.array([0, *map(int, model.card.label_volumes_ml)])
    labelled, faults = {}, []
    for done, (member, subject) in enumerate(subjects.items()):
        progress.report(done / len(subjects))
        found = predict(model, subject.scan, subject.scan, np.eye(4), SILENT)
        if found is None or found.probabilities is None:
            faults.append(f"'{model.card.name}' does not find its anatomy in {member.image}. Give labels.")
            continue
        on_scan = Raster(found.probabilities[0], found.window).resampled(subject.scan.grid, zero_outside=True)
        highest, channel = on_scan.values.max(0)
        numbers = torch.where(highest > 0.5, channel + 1, 0).numpy()
        labelled[member] = replace(subject, labels=LabelMap(values[numbers], subject.scan.grid))
    if faults:
        raise InputError("\n".join(faults))
    return labelled
