"""The functions that Slicer can call in the worker. Each takes a `Progress`, and the core's types in LPS space."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import fractmorph
from fractmorph.evaluation import Scores
from fractmorph.evaluation.evaluating import evaluate as evaluated
from fractmorph.progress import Progress, ProgressCallback
from fractmorph.spatial import Grid, Transform, Volume, jacobian_determinant

from . import CommandLine, FileChecks, Packages
from .SceneImage import SceneImage


def prepare(progress: Progress) -> None:
    """Load all that a registration needs, so that the first is as quick as the second."""
    progress.part(0, 1, "Loading PyTorch").report(0)
    Packages.require(Packages.FOR_REGISTERING)
    importlib.import_module("fractmorph.registration.pipeline")


def register(
    progress: Progress, inputs: dict[str, Any], settings: dict[str, Any], inverse: bool, flat: bool
) -> dict[str, Any]:
    """`inputs` has the keywords of `fractmorph.register`."""
    prepare(progress.part(0, 0))
    given = {key: value.inWorld() if isinstance(value, SceneImage) else value for key, value in inputs.items()}
    result = fractmorph.register(**given, **settings, progress=_callback(progress, until=0.75 if inverse else 0.9))
    fixed, moving = inputs["fixed"], inputs["moving"]
    transform = result.fixed_to_moving
    answer: dict[str, Any] = {"transform": _flattened(transform, fixed.grid if flat else None)}
    answer["verified"] = result.verified
    if inverse:
        opposite = transform.inverse(progress.part(0.75, 0.9, "Inverting"))
        answer["inverse"] = _flattened(opposite, moving.grid if flat else None)
    progress.part(0.9, 0.95, "Warping").report(0)
    answer["warped"] = moving.resampled(transform, fixed.grid)
    if labels := inputs.get("moving_labels"):
        # The result's own would have been interpolated twice if a parent transform bends them.
        answer["warpedLabels"] = labels.resampled(transform, fixed.grid) if labels.isBent else result.warped_labels
    progress.part(0.95, 1, "Scoring").report(0)
    scored = "fixed_labels" in inputs or "fixed_landmarks" in inputs
    answer["record"] = (result.record if scored else result.record_with(Scores())).to_json()
    return answer


def _callback(progress: Progress, until: float) -> ProgressCallback:
    """For a function of the core, whose work takes the bar from its start to `until`."""
    return lambda stage, fraction: progress.part(0, until, stage).report(fraction)


def _recordOf(result: Any, remarks: list[str], settings: dict[str, Any]) -> dict[str, Any]:
    """What stays in the scene of a tracking, a motion correction or an atlas segmentation."""
    return {"settings": settings, "remarks": remarks, "notes": result.notes, "warnings": result.warnings}


def _flattened(transform: Transform, flatOn: Grid | None) -> Transform:
    return Transform((transform.flattened(flatOn),)) if flatOn else transform


def track(
    progress: Progress, frames: list[SceneImage], labels: SceneImage | None, settings: dict[str, Any]
) -> dict[str, Any]:
    prepare(progress.part(0, 0))
    tracking = fractmorph.track(
        [frame.inWorld() for frame in frames],
        labels=labels and labels.inWorld(),
        progress=_callback(progress, until=0.6),
        **settings,
    )
    progress.part(0.6, 0.8, "Inverting").report(0)
    transforms = tracking.frame_to_reference
    progress.part(0.8, 1, "Measuring").report(0)
    return {
        "transforms": transforms,
        "labels": tracking.frame_labels,
        "volumes": list(tracking.volumes_ml.items()),
        "strain": tracking.strain,
        "ahaSegments": tracking.segment_rows(),
        "modelLabelled": tracking.model_labelled,
        "record": _recordOf(tracking, tracking.remarks(), vars(tracking.settings)),
    }


def correctMotion(progress: Progress, frames: list[SceneImage], settings: dict[str, Any]) -> dict[str, Any]:
    prepare(progress.part(0, 0))
    correction = fractmorph.motion_correct(
        [frame.inWorld() for frame in frames],
        progress=_callback(progress, until=0.85),
        **settings,
    )
    return {
        "corrected": list(correction.resampled(progress.part(0.85, 1, "Warping")).layers),
        "transforms": correction.reference_to_frame,
        "table": correction.table(),
        "record": _recordOf(correction, correction.remarks(), vars(correction.settings)),
    }


def segment(
    progress: Progress, scan: SceneImage, atlases: list[tuple[str, SceneImage, SceneImage]], settings: dict[str, Any]
) -> dict[str, Any]:
    """Each atlas is a name, an image and its labels."""
    prepare(progress.part(0, 0))
    Packages.require(Packages.FOR_FILES)
    from fractmorph.groups.members import Member

    # The number keeps apart two nodes that share a name.
    members = [
        Member(f"{number} ({name})", image.inWorld(), labels.inWorld())
        for number, (name, image, labels) in enumerate(atlases, 1)
    ]
    labelling = fractmorph.segment(scan.inWorld(), members, progress=_callback(progress, until=1), **settings)
    return {
        "labels": labelling.labels,
        "agreement": labelling.agreement,
        "record": _recordOf(labelling, [labelling.summary], settings),
    }


def evaluate(progress: Progress, labels: list[SceneImage], transform: Transform, grid: Grid, hd95: str) -> Scores:
    """`labels` is the fixed and the moving ones, or empty for folds alone."""
    progress.part(0, 1, "Scoring").report(0)
    fixed, moving = [side.inWorld() for side in labels] or (None, None)
    return evaluated(fixed, moving, transform, fixed=grid, hd95=hd95)


def jacobian(progress: Progress, transform: Transform, grid: Grid) -> Volume:
    progress.part(0, 1, "Measuring volume change").report(0)
    return jacobian_determinant(transform, grid)


def resample(progress: Progress, source: SceneImage, transform: Transform, grid: Grid, invert: bool = False) -> Any:
    if invert:
        transform = transform.inverse(progress.part(0, 0.5, "Inverting"))
    progress.part(0.5 if invert else 0, 1, "Warping").report(0)
    return source.resampled(transform, grid)


_CALLABLE_FROM_SLICER: tuple[Callable[..., Any], ...] = (
    prepare,
    register,
    track,
    correctMotion,
    segment,
    evaluate,
    jacobian,
    resample,
    CommandLine.runCommand,
    CommandLine.readResult,
    FileChecks.inspectNifti,
    FileChecks.inspectDicom,
    FileChecks.readStudy,
    Packages.install,
)
FUNCTIONS = {function.__name__: function for function in _CALLABLE_FROM_SLICER}
