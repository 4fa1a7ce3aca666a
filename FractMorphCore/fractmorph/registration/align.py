"""The linear stage: search for a pose, fit it rigidly, then fit an affine transform."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..objectives.measures import build_measure
from ..progress import SILENT, Progress
from ..settings import Settings
from ..spatial.grid import affine_matrix
from ..tune import t
from .intensities import Scan
from .levels import spacing_for
from .linear import Likeness, LinearLevel
from .search import rough_poses
from .steering import Anchors

_COARSE_VOXELS, _MIDDLE_VOXELS, _FINE_VOXELS = 4_000, 20_000, 300_000
_SEARCHED_POSES = 3
# Frames of one series agree at least this well as they lie. Fitting them would only chase their deformation.
_ALREADY_ALIGNED = 0.8


@dataclass(frozen=True)
class Alignment:
    """`level` can judge any later result against `before`, the likeness of the scans at the start."""

    fixed_to_moving: np.ndarray
    before: Likeness
    after: Likeness
    level: LinearLevel


def align_scans(
    fixed: Scan,
    moving: Scan,
    settings: Settings,
    *,
    start: np.ndarray | None = None,
    anchors: Anchors | None = None,
    progress: Progress = SILENT,
) -> Alignment:
    """A given `start`, or else the anchors' fit, is trusted to be roughly right; with neither, poses are searched."""
    level = LinearLevel(fixed, moving, spacing_for(fixed.grid, t("av", _MIDDLE_VOXELS)))
    pose = np.eye(4) if start is None else start
    (before,) = level.likeness(pose[None])
    is_final = settings.transform != "deformable" or not (settings.refine or settings.model)
    in_place = before.signed > _ALREADY_ALIGNED and before.overlap > 0.9 and not anchors
    if not settings.align or (in_place and not is_final):
        return Alignment(pose, before, before, level)

    coarse = LinearLevel(level.fixed, level.moving, spacing_for(fixed.grid, t("cv", _COARSE_VOXELS)))
    if start is None and anchors:
        pose = anchors.rigid_fit()
    elif start is None and not in_place:
        pose = _best_pose(coarse, level, overlapping=before.overlap > 0.3)
    stages = [(coarse, t("n2", 10)), (level, t("n3", 6))]
    if is_final:
        stages += [(level, 15), (LinearLevel(fixed, moving, spacing_for(fixed.grid, _FINE_VOXELS)), 15)]
    name = settings.measure
    if name not in ("mse", "mi"):
        name = "ncc" if level.likeness(pose[None])[0].same_contrast else "ncc-squared"
    for done, (stage, steps) in enumerate(stages):
        progress.report((done + 1) / (len(stages) + 1))
        measure = build_measure(name, stage.fixed.image, stage.spacing_mm)
        (pose,) = stage.fit(pose[None], measure, steps, rigid=settings.transform == "rigid", anchors=anchors)
    return Alignment(pose, before, level.likeness(pose[None])[0], level)


def _best_pose(coarse: LinearLevel, judge: LinearLevel, *, overlapping: bool) -> np.ndarray:
    """Fit rigidly from where the scans lie, or from their centres if they lie apart, and from the search's poses."""
    centred = affine_matrix(np.eye(3), coarse.moving.grid.centre - coarse.fixed.grid.centre)
    starts = [np.eye(4) if overlapping else centred, *rough_poses(judge.fixed, judge.moving, t("k", _SEARCHED_POSES))]
    poses = coarse.fit(np.array(starts), coarse.correlation, t("n1", 8), rigid=True, tolerance=0.1)
    # A small overlap agrees well by chance more easily than a large one.
    merits = [
        (x.squared + t("sgn", 0.5) * max(x.signed, 0)) * x.overlap ** t("jov", 0.5) for x in judge.likeness(poses)
    ]
    return poses[np.argmax(merits)]
