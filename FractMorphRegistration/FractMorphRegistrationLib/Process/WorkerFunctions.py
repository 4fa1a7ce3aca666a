"""What the worker can be asked to do. Each task takes a `Progress`, and the core's types in LPS world space."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import fractmorph
from fractmorph.evaluation import Scores
from fractmorph.evaluation.evaluating import evaluate as evaluated
from fractmorph.progress import Progress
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
    solving = progress.part(0, 0.75 if inverse else 0.9)
    result = fractmorph.register(
        **given,
        **settings,
        progress=lambda stage, fraction: solving.part(0, 1, stage).report(fraction),
    )
    fixed, moving, labels = inputs["fixed"], inputs["moving"], inputs.get("moving_labels")
    transform = result.fixed_to_moving
    answer: dict[str, Any] = {"transform": _flattened(transform, fixed.grid if flat else None)}
    answer["verified"] = result.verified
    if inverse:
        opposite = transform.inverse(progress.part(0.75, 0.9, "Inverting"))
        answer["inverse"] = _flattened(opposite, moving.grid if flat else None)
    progress.part(0.9, 0.95, "Warping").report(0)
    answer["warped"] = moving.resampled(transform, fixed.grid)
    if labels:
        bent = labels.worldToContent.steps
        answer["warpedLabels"] = labels.resampled(transform, fixed.grid) if bent else result.warped_labels
    progress.part(0.95, 1, "Scoring").report(0)
    scored = "fixed_labels" in inputs or "fixed_landmarks" in inputs
    answer["record"] = (result.record if scored else result.record_with(Scores())).to_json()
    return answer


def _flattened(transform: Transform, flatOn: Grid | None) -> Transform:
    return Transform((transform.flattened(flatOn),)) if flatOn else transform


def track(
    progress: Progress, frames: list[SceneImage], labels: SceneImage | None, settings: dict[str, Any]
) -> dict[str, Any]:
    prepare(progress.part(0, 0))
    tracking = fractmorph.track(
        [frame.inWorld() for frame in frames],
        labels=labels and labels.inWorld(),
        progress=lambda stage, fraction: progress.part(0, 0.6, stage).report(fraction),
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
        "record": {
            "settings": vars(tracking.settings),
            "remarks": tracking.remarks(),
            "notes": tracking.notes,
            "warnings": tracking.warnings,
        },
    }


def correctMotion(progress: Progress, frames: list[SceneImage], settings: dict[str, Any]) -> dict[str, Any]:
    prepare(progress.part(0, 0))
    correction = fractmorph.motion_correct(
        [frame.inWorld() for frame in frames],
        progress=lambda stage, fraction: progress.part(0, 0.85, stage).report(fraction),
        **settings,
    )
    return {
        "corrected": list(correction.resampled(progress.part(0.85, 1, "Warping")).layers),
        "transforms": correction.reference_to_frame,
        "table": correction.table(),
        "record": {
            "settings": vars(correction.settings),
            "remarks": correction.remarks(),
            "notes": correction.notes,
            "warnings": correction.warnings,
        },
    }


def segment(
    progress: Progress, scan: SceneImage, atlases: list[tuple[str, SceneImage, SceneImage]], settings: dict[str, Any]
) -> dict[str, Any]:
    """Each atlas is a name, an image and its labels."""
    prepare(progress.part(0, 0))
    Packages.require(Packages.FOR_FILES)
    from fractmorph.groups.members import Member

    labelling = fractmorph.segment(
        scan.inWorld(),
        # Two nodes may share a name.
        [
            Member(f"{n} ({name})", image.inWorld(), labels.inWorld())
            for n, (name, image, labels) in enumerate(atlases, 1)
        ],
        progress=lambda stage, fraction: progress.part(0, 1, stage).report(fraction),
        **settings,
    )
    findings = {"remarks": [labelling.summary], "notes": labelling.notes, "warnings": labelling.warnings}
    return {"labels": labelling.labels, "agreement": labelling.agreement, "record": {"settings": settings} | findings}


def evaluate(progress: Progress, labels: list[SceneImage], transform: Transform, grid: Grid, hd95: str) -> Scores:
    """`labels` is the fixed and the moving ones, or empty for folds alone."""
    progress.part(0, 1, "Scoring").report(0)
    fixed, moving = [side.inWorld() for side in labels] or (None, None)
    return evaluated(fixed, moving, transform, fixed=grid, hd95=hd95)


def jacobian(progress: Progress, transform: Transform, grid: Grid) -> Volume:
    progress.part(0, 1, "Measuring volume change").report(0)
    return jacobian_determinant(transform, grid)


def resample(progress: Progress, source: SceneImage, transform: Transform, grid: Grid) -> Any:
    progress.part(0, 1, "Warping").report(0)
    return source.resampled(transform, grid)


_ELSEWHERE = (
    Packages.install,
    CommandLine.run,
    CommandLine.readResult,
    FileChecks.inspectNifti,
    FileChecks.inspectDicom,
    FileChecks.readStudy,
)
FUNCTIONS: dict[str, Callable[..., Any]] = {
    task.__name__: task
    for task in (prepare, register, segment, track, correctMotion, evaluate, jacobian, resample, *_ELSEWHERE)
}
