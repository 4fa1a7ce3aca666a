"""Tracking a cine series."""

from __future__ import annotations

import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .. import io
from ..devices import on_device_or_cpu
from ..errors import InputError
from ..files import paths_among
from ..models import find_model
from ..models.model import load_model
from ..progress import CancelCallback, Progress, ProgressCallback
from ..registration import findings
from ..registration.directions import equalised
from ..registration.overlay import EdgePair
from ..registration.scan import prepare
from ..registration.verification import verify
from ..settings import TrackingSettings
from ..spatial import Transform, Volume, fields
from ..spatial.folds import unfolded
from .motion import follow, follow_with_model
from .structures import find_myocardium
from .tracking import Tracking

# Fewer than for a pair, since every frame is verified.
_JUDGING_VOXELS = 50_000


@torch.no_grad()
def track(
    cine: io.CineSource,
    *,
    labels: io.LabelsSource | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **keywords: Any,
) -> Tracking:
    """Follow one heartbeat from its reference frame, whose segmentation `labels` is. There is no linear alignment.

    The keywords are the fields of `TrackingSettings`. The labels are only carried along; they never steer.
    """
    settings, whole, started = (
        TrackingSettings.of(keywords),
        Progress(progress, cancel, "Tracking"),
        time.perf_counter(),
    )
    frames = io.read_cine(cine)
    if settings.reference_frame >= len(frames):
        raise InputError(f"There is no frame {settings.reference_frame}: the frames count from 0 to {len(frames) - 1}.")
    structures = None
    if labels is not None:
        given = io.read_segmentation(labels, image_grid=frames[0].grid)
        io.check_lie_on(given, frames[0].grid, "the cine series")
        structures = Transform().warp_segmentation(given, frames[0].grid)
    myocardium = find_myocardium(structures, settings.myocardium)
    transforms, notes, warnings = on_device_or_cpu(settings.device, partial(_followed, frames, settings, whole))
    paths: dict[str, Path] = paths_among({"cine": cine, "labels": labels})
    seconds = time.perf_counter() - started
    return Tracking(
        transforms, frames[settings.reference_frame], structures, myocardium, settings, paths, notes, warnings, seconds
    )


def _followed(
    frames: list[Volume], settings: TrackingSettings, progress: Progress, device: torch.device, notes: list[str]
) -> tuple[list[Transform], list[str], list[str]]:
    """Each frame's transform, notes and warnings."""
    scans = [prepare(frame, device) for frame in frames]
    motion, warnings = None, []
    if settings.model is not None:
        model = load_model(find_model(settings.model), device)
        motion = follow_with_model(scans, settings.reference_frame, model, progress.part(0, 0.9))
        if motion is None:
            warnings.append(findings.unfit_model_warning(model.card.name))
    transforms, verifications = [], {}
    reference = equalised(scans[settings.reference_frame])
    for number, field in enumerate(motion or follow(scans, settings, progress.part(0, 0.9))):
        if field.values.any():
            field, factor = unfolded(fields.faded(field))
            warnings += findings.shrinking_warnings(factor)
        transforms.append(Transform((fields.to_world(field),) if field.values.any() else ()))
        if number != settings.reference_frame:
            pair = EdgePair(reference, equalised(scans[number]), np.eye(4), _JUDGING_VOXELS)
            verifications[number] = verify(pair.overlay(np.eye(4), field))[0]
        progress.report(0.9 + 0.1 * len(transforms) / len(frames))
    warnings = list(dict.fromkeys(warnings + findings.tracking_warnings(verifications)))
    return transforms, list(dict.fromkeys([*notes, *frames[0].notes, *scans[settings.reference_frame].notes])), warnings
