"""read → prepare → align → assess → plan → predict → search → refine → verify. Every interface calls this."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from .. import io
from ..devices import on_device_or_cpu
from ..models import find_model
from ..models.model import Model, load_model
from ..progress import CancelCallback, Progress, ProgressCallback
from ..settings import OPTIONAL_INPUTS, Settings
from ..signatures import takes_settings
from ..spatial import DisplacementField, Spline, Transform
from ..spatial.fitting import fit_spline
from ..spatial.steps import Step
from . import findings
from .assessment import assess
from .cropping import cropped
from .deformable.schedule import limited_spacing, schedule
from .deformable.solver import Problem
from .deforming import Deforming
from .directions import equalised
from .evidence import Assessment
from .filling import without_filling
from .inputs import Inputs
from .large_scans import prepare_whole_and_part
from .linear.align import Alignment, align
from .log import Log
from .overlay import EdgePair
from .plan import Plan, ignored_settings, make_plan
from .prediction.predict import predict
from .prediction.predicted import Predicted
from .result import Result
from .scan import Scan
from .similarity import Similarity
from .steering import UNSTEERED, Anchors, Outlines, Steering
from .verification import judge_of, verify, with_rival

_Pair = tuple[Scan, Scan]
"""The fixed scan and the moving scan."""


@takes_settings(Settings, OPTIONAL_INPUTS)
def register(
    fixed: io.ImageSource,
    moving: io.ImageSource,
    *,
    spacing_mm: io.SpacingMm | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **keywords: Any,
) -> Result:
    """Find the transform that brings the moving image onto the fixed one, and check it against the images.

    Labels and landmarks are only scored, unless a setting asks for them to steer. A mask or labels may be an array with
    one value for each voxel of their image. Nothing is written until you call the result's `save`.

    Args:
        fixed: The image that stays in place: a file, a DICOM folder, a SimpleITK or nibabel image, or an array or
            tensor that is indexed (z, y, x).
        moving: The image that is brought onto it, in any of those forms.
        spacing_mm: The size of the voxels, (z, y, x), if the images are arrays or tensors.
        progress: Called with the name of the current stage and the fraction of the work that is done.
        cancel: Called now and then. Once it returns true, the work stops with `Cancelled`.

    Returns:
        The transform, the warped image, the scores, and a verdict on how far they can be trusted.

    Raises:
        InputError: An input or a setting cannot be used. The message names it, and says what to do.
    """
    optional = {name: keywords.pop(name) for name in OPTIONAL_INPUTS if name in keywords}
    settings, whole, started = Settings.of(keywords), Progress(progress, cancel), time.perf_counter()
    whole.part(0, 0, "Reading").report(0)
    inputs = Inputs.read(fixed, moving, spacing_mm, **optional)
    seconds = {"read": time.perf_counter() - started}
    result = register_inputs(inputs, settings, whole)
    return replace(result, seconds=seconds | result.seconds)


def register_inputs(inputs: Inputs, settings: Settings, progress: Progress) -> Result:
    inputs.check_against(settings)
    return on_device_or_cpu(
        settings.device, lambda device, notes: _Run(inputs, settings, device, Log(progress, notes)).result()
    )


@dataclass(frozen=True)
class AlignedPair:
    """All that is known of a pair before anything deforms it."""

    scans: _Pair
    """Less any filling that proved not to be anatomy."""
    edges: _Pair
    """Those scans, equalised."""
    alignment: Alignment
    judge: EdgePair
    assessment: Assessment
    plan: Plan


def align_and_plan(
    scans: _Pair,
    settings: Settings,
    log: Log,
    *,
    start: np.ndarray | None = None,
    rough: np.ndarray | None = None,
    anchors: Anchors | None = None,
) -> AlignedPair:
    """Align, assess and plan for two cropped scans. Training calls this too, so a model learns from what it will get.

    `start` is the pose before any alignment, by default the headers'. A `rough` pose replaces the search for one.
    """
    start = np.eye(4) if start is None else start
    with log.stage("align", "Aligning", 0.05, 0.15) as progress:
        edges = equalised(scans[0]), equalised(scans[1])
        alignment = align(*edges, rough, anchors, progress) if settings.align else Alignment(start, start, start)
        if any(alignment.cut_off):
            fixed, moving = (without_filling(s) if cut else s for s, cut in zip(scans, alignment.cut_off, strict=True))
            scans, edges = (fixed, moving), (equalised(fixed), equalised(moving))
            alignment = align(*edges, alignment.rigid, anchors)
        alignment = replace(alignment, start=start)

    with log.stage("assess", "Assessing", 0.15, 0.2):
        judge = judge_of(*edges, alignment.rigid)
        assessment = assess(judge, alignment)
        plan = make_plan(assessment, settings, scans[0].grid, scans[1].grid)
    return AlignedPair(scans, edges, alignment, judge, assessment, plan)


@dataclass
class _Run:
    inputs: Inputs
    settings: Settings
    device: torch.device
    log: Log

    @torch.inference_mode()
    def result(self) -> Result:
        settings, log = self.settings, self.log
        with log.stage("prepare", "Preparing", 0, 0.05):
            model = None if settings.model is None else load_model(find_model(settings.model), self.device)
            inputs = self.inputs.through_initial_deformation()
            whole, (fixed, moving) = self._prepared(inputs)
            log.notes += [*self.inputs.notes, *fixed.notes, *moving.notes]
            steering = self._steering(inputs, fixed, moving)

        with log.stage("align", "Aligning", 0.05, 0.05):
            rough = self._rough_pose(inputs, whole, steering.anchors)
        if model is None:
            # Only a model looks at the uncropped scans, and they can be large.
            whole = fixed, moving
        start = inputs.initial_transform.matrix if inputs.initial_transform else None
        aligned = align_and_plan((fixed, moving), settings, log, start=start, rough=rough, anchors=steering.anchors)
        (fixed, moving), edges, judge = aligned.scans, aligned.edges, aligned.judge
        alignment, assessment, plan = aligned.alignment, aligned.assessment, aligned.plan

        predicted = self._prediction(model, whole, alignment.of(plan.linear)) if model else None
        if model and predicted is None:
            plan = make_plan(assessment, replace(settings, model=None), fixed.grid, moving.grid)
        linear = alignment.of(plan.linear)
        deforming = Deforming(Problem(fixed, moving, linear, steering), plan, judge, log)
        if model and predicted:
            motion = deforming.with_model(model.card, predicted, whole[0].grid)
        else:
            motion = deforming.without_model(edges)

        with log.stage("verify", "Verifying", 0.9, 1) as progress:
            spline = None
            if motion is not None:
                fitted = fit_spline(motion, fixed.grid, progress.part(0, 0.5))
                spline, motion = fitted.spline, fitted.field
                log.warnings += findings.shrinking_warnings(fitted.shrinkage)
            transform = self._transform(linear, spline, resampled=inputs is not self.inputs)
            verification, verified = verify(judge.overlay(linear, motion))
            # Within masks the scans may rightly agree on another pose than they do as a whole.
            if rough is not None and not (inputs.fixed_mask or inputs.moving_mask):
                verification = with_rival(verification, judge, linear, edges)
            learnt = bool(model and predicted and model.card.refinement == "around-labels")
            log.warnings += findings.image_warnings(verification, linear, _kind(transform, plan, learnt=learnt))
            similarity = Similarity(fixed, moving)
            before, after = similarity(alignment.start), similarity(linear, motion)
            progress.report(1)

        refinement = plan.refinement if "refine" in log.seconds else None
        could_search = settings.align and not (inputs.initial_transform or steering.anchors)
        ignored = ignored_settings(settings, searched=could_search, refined=refinement is not None)
        plan = replace(plan, ignored_settings=ignored)
        if refinement and (voxel_mm := limited_spacing(fixed.grid, moving.grid, settings.preset)):
            log.notes.append(findings.large_images_note(max(voxel_mm, refinement.levels[0].voxel_mm)))
        wants_refinement = settings.transform == "deformable" and settings.refine and not predicted
        return Result(
            fixed_to_moving=transform,
            inputs=self.inputs,
            settings=settings,
            measure=refinement.measure if refinement else "ngf",
            device=self.device.type,
            similarity=(before, after),
            notes=log.notes + findings.plan_notes(plan, deformable=wants_refinement),
            image_warnings=log.warnings,
            seconds=log.seconds,
            assessment=assessment,
            plan=plan,
            verification=verification,
            verified=verified,
        )

    def _prepared(self, inputs: Inputs) -> tuple[_Pair, _Pair]:
        """The whole scans, and the parts of them that are registered."""
        whole_fixed, fixed = prepare_whole_and_part(inputs.fixed, inputs.fixed_mask, self.device)
        whole_moving, moving = prepare_whole_and_part(inputs.moving, inputs.moving_mask, self.device)
        return (whole_fixed, whole_moving), (fixed, moving)

    def _steering(self, inputs: Inputs, fixed: Scan, moving: Scan) -> Steering:
        """The only way by which labels or landmarks reach the stages."""
        steering = UNSTEERED
        if self.settings.steer_with_landmarks and (starts := inputs.fixed_landmarks) and inputs.moving_landmarks:
            steering = replace(steering, landmarks=Anchors(starts.points, inputs.moving_landmarks.points))
        if self.settings.steer_with_labels and inputs.fixed_labels and inputs.moving_labels:
            voxel_mm = schedule(fixed.grid, moving.grid, self.settings.preset)[0].voxel_mm
            grids = fixed.grid.coarsened(voxel_mm), moving.grid.coarsened(voxel_mm)
            steering = replace(
                steering, outlines=Outlines.of((inputs.fixed_labels, inputs.moving_labels), grids, self.device)
            )
        return steering

    def _rough_pose(self, inputs: Inputs, whole: _Pair, anchors: Anchors | None) -> np.ndarray | None:
        """The pose that the alignment is to start from; None if it is to search for one."""
        if inputs.initial_transform:
            return inputs.initial_transform.matrix
        if anchors and self.settings.align:
            return anchors.rigid_fit()
        if self.settings.start == "headers" or not self.settings.align:
            return np.eye(4)
        if inputs.fixed_mask or inputs.moving_mask:
            # A small region on its own resembles many places, so the whole scans say roughly where it belongs.
            return align(equalised(cropped(whole[0])), equalised(cropped(whole[1]))).rigid
        return None

    def _prediction(self, model: Model, whole: _Pair, linear: np.ndarray) -> Predicted | None:
        with self.log.stage("predict", "Predicting", 0.2, 0.4) as progress:
            predicted = predict(model, *whole, linear, progress)
        if predicted is None:
            self.log.warnings.append(findings.unfit_model_warning(model.card.name))
        return predicted

    def _transform(self, linear: np.ndarray, spline: Spline | None, *, resampled: bool) -> Transform:
        """`resampled` says that the moving scan was first pulled through the initial transform."""
        transform, initial = Transform.linear(linear), self.inputs.initial_transform
        if spline is not None:
            transform = Transform((spline,)).then(transform)
        if initial is None or not resampled:
            return transform
        # The result may lead beyond the initial transform's fields, where ITK would cut them off and so fold.
        return transform.then(Transform(tuple(map(_without_edge, initial.steps))))


def _kind(transform: Transform, plan: Plan, *, learnt: bool) -> str:
    """How much agreement the transform could have made up; see `findings.image_warnings`."""
    if learnt:
        return "learnt"
    if transform.matrix is not None:
        return "linear"
    return "supple" if plan.refinement and plan.motion == "unlike" and plan.same_contrast else "deformed"


def _without_edge(step: Step) -> Step:
    if not isinstance(step, DisplacementField) or step.grid.shape[0] == 1:
        return step
    return step.faded()
