"""Tracking a cine series."""

from __future__ import annotations

import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .. import io
from ..devices import on_device_or_cpu
from ..errors import InputError
from ..evaluation.strain import Wall
from ..files import PathLike, paths_among
from ..io.arrays import place_frames, place_on_image
from ..io.cine import read_frame_labels, read_series
from ..models import find_model
from ..models.model import load_model
from ..progress import CancelCallback, Progress, ProgressCallback
from ..registration import findings
from ..registration.directions import equalised
from ..registration.overlay import EdgePair
from ..registration.scan import Scan, prepare
from ..registration.verification import verify
from ..settings import TrackingSettings
from ..signatures import takes_settings
from ..spatial import Segmentation, Transform, Volume
from ..spatial.fitting import fit_spline
from ..spatial.raster import Raster
from .incompressibility import keeping_volume
from .labelling import fullest_frame, segment_frames
from .motion import follow, follow_with_model
from .outputs import tracking_folder
from .result import Tracking
from .structures import find_myocardium

# Fewer than for a pair, since every frame is verified.
_JUDGING_VOXELS = 50_000


@takes_settings(TrackingSettings)
@torch.no_grad()
def track(
    cine: io.CineSource,
    output: PathLike | None = None,
    *,
    labels: io.LabelsSource | None = None,
    spacing_mm: io.SpacingMm | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **keywords: Any,
) -> Tracking:
    """Follow one heartbeat through a cine series, and measure its volumes, ejection fraction and strain.

    With a `model` and no labels, the model segments every frame, and end-diastole is the reference frame. If a label is
    the myocardium, its motion is made to keep its volume. There is no linear alignment.

    Args:
        cine: The frames: a 4D file, a DICOM folder, a 4D SimpleITK or nibabel image, a list of 3D images, or an
            array or tensor that is indexed (frame, z, y, x).
        output: A folder to save the result in.
        labels: The segmentation of the reference frame, or a 4D label map from which that frame is taken. With
            neither labels nor a model, only the motion is found.
        spacing_mm: The size of the voxels, (z, y, x), if the frames are arrays or tensors.
        progress: Called with the name of the current stage and the fraction of the work that is done.
        cancel: Called now and then. Once it returns true, the work stops with `Cancelled`.

    Returns:
        Each frame's transform and labels, and the curves of volume and strain.

    Raises:
        InputError: The series, the labels or a setting cannot be used.
    """
    started = time.perf_counter()
    settings, paths = TrackingSettings.of(keywords), paths_among({"cine": cine, "labels": labels})
    if output is not None:
        tracking_folder(Path(output), list(paths.values())).check()
    frames, frame_interval = read_series(place_frames(cine, spacing_mm))
    if (settings.reference_frame or 0) >= len(frames):
        raise InputError(f"There is no frame {settings.reference_frame}: the frames count from 0 to {len(frames) - 1}.")
    given = None
    if labels is not None:
        first = cine[0] if isinstance(cine, list | tuple) else cine
        labels = place_on_image(labels, "the labels", first, frames[0])
        given = read_frame_labels(labels, frames, settings.reference_frame or 0)
    whole, tracking_share = Progress(progress, cancel, "Tracking"), 1 if output is None else 0.6
    work = partial(_tracked, frames, given, settings, whole.part(0, tracking_share))
    tracking = on_device_or_cpu(settings.device, work)
    tracking = replace(tracking, frame_interval=frame_interval, paths=paths, seconds=time.perf_counter() - started)
    if output is not None:
        set_aside = tracking.save(output, whole.part(tracking_share, 1, "Saving"))
        tracking.notes.extend(set_aside)
    return tracking


def _tracked(
    frames: list[Volume],
    labels: Segmentation | None,
    settings: TrackingSettings,
    progress: Progress,
    device: torch.device,
    notes: list[str],
) -> Tracking:
    scans = [prepare(frame, device) for frame in frames]
    model = None if settings.model is None else load_model(find_model(settings.model), device)
    segmented: list[Segmentation] = []
    if model and labels is None:
        segmented = segment_frames(scans, frames[0].grid, model, progress.part(0, 0.25, "Segmenting"))
        progress = progress.part(0.25, 1)
    reference = settings.reference_frame
    if reference is None:
        reference = fullest_frame(segmented) if segmented else 0
    labels = segmented[reference] if segmented else labels
    myocardium = find_myocardium(labels, settings.myocardium)

    predicted = model and follow_with_model(scans, reference, model, progress.part(0, 0.8))
    motion = predicted or follow(scans, reference, settings, progress.part(0, 0.8))
    transforms, warnings = _verified(scans, reference, motion, progress.part(0.8, 0.9))
    if model and not predicted:
        warnings.insert(0, findings.unfit_model_warning(model.card.name))
    wall = Wall.of(labels.mask(myocardium), labels.grid) if labels and myocardium else None
    if wall:
        transforms = keeping_volume(transforms, wall, progress.part(0.9, 1), learnt=bool(predicted))
    on_inputs = [*frames[0].notes, *(labels.notes if labels else ()), *scans[reference].notes]
    return Tracking(
        reference_to_frame=transforms,
        reference=frames[reference],
        labels=labels,
        myocardium=myocardium,
        settings=replace(settings, reference_frame=reference),
        notes=list(dict.fromkeys(notes + on_inputs)),
        warnings=warnings,
        segmented_frames=segmented,
    )


def _verified(
    scans: list[Scan], reference: int, motion: list[Raster], progress: Progress
) -> tuple[list[Transform], list[str]]:
    """Each frame's field as a transform without folds, and the reasons to doubt them."""
    transforms, verifications, warnings = [], {}, []
    target = equalised(scans[reference])
    judge = EdgePair(target, target, np.eye(4), _JUDGING_VOXELS)
    for number, field in enumerate(motion):
        transform = Transform()
        if field.values.any():
            fitted = fit_spline(field, scans[reference].grid)
            transform, field = Transform((fitted.spline,)), fitted.field
            warnings += findings.shrinking_warnings(fitted.shrinkage)
        transforms.append(transform)
        if number != reference:
            pair = judge.with_moving(equalised(scans[number]))
            verifications[number] = verify(pair.overlay(np.eye(4), field))[0]
        progress.report(len(transforms) / len(scans))
    return transforms, list(dict.fromkeys(warnings + findings.tracking_warnings(verifications)))
