"""read → prepare → align → assess → plan → predict → search → refine → verify. Every interface calls this."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from .. import io
from ..devices import on_device_or_cpu
from ..models import ModelCard, find_model
from ..models.model import Model, load_model
from ..progress import CancelCallback, Progress, ProgressCallback
from ..settings import OPTIONAL_INPUTS, Settings
from ..signatures import takes_settings
from ..spatial import LabelMap, Spline, Transform
from ..spatial.fitting import fit_spline
from ..spatial.raster import Raster
from . import findings
from .assessment import assess
from .cropping import cropped
from .deformable.schedule import Refinement, limited_spacing, schedule
from .deformable.solver import Problem
from .deforming import Deforming
from .directions import equalised
from .evidence import Assessment, Verification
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
from .steering import UNSTEERED, Outlines, PointPairs, Steering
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
    settings, whole = Settings.of(keywords), Progress(progress, cancel)
    started = time.perf_counter()
    whole.part(0, 0, "Reading").report(0)
    inputs = Inputs.read(fixed, moving, spacing_mm, **optional)
    seconds = {"read": time.perf_counter() - started}
    result = register_inputs(inputs, settings, whole)
    return replace(result, seconds=seconds | result.seconds)


def register_inputs(inputs: Inputs, settings: Settings, progress: Progress) -> Result:
    """`register` for inputs that have been read. The command and batches start here."""
    inputs.check_against(settings)
    return on_device_or_cpu(
        settings.device, lambda device, notes: _Run(inputs, settings, device, Log(progress, notes)).result()
    )


@dataclass(frozen=True)
class AlignedPair:
    """All that is known of a pair before anything deforms it."""

    scans: _Pair
    """Less any filling that proved not to be anatomy."""
    equalised_scans: _Pair
    """The same with their histograms evened out, for comparing the directions of their edges."""
    alignment: Alignment
    judge: EdgePair
    """Those at the one resolution at which every transform of this pair is assessed and verified."""
    assessment: Assessment
    plan: Plan


def align_and_plan(
    scans: _Pair,
    settings: Settings,
    log: Log,
    *,
    start: np.ndarray | None = None,
    rough: np.ndarray | None = None,
    point_pairs: PointPairs | None = None,
) -> AlignedPair:
    """Align, assess and plan for two cropped scans. Training calls this too, so a model learns from what it will get.

    `start` is the pose before any alignment, by default the headers'. A `rough` pose replaces the search for one.
    """
    start = np.eye(4) if start is None else start
    with log.stage("align", "Aligning", 0.05, 0.15) as progress:
        equalised_scans = equalised(scans[0]), equalised(scans[1])
        alignment = Alignment(start, start, start)
        if settings.align:
            alignment = align(*equalised_scans, rough, point_pairs, progress)
        if any(alignment.cut_off):
            # The edge of a scan's field of view proved not to be anatomy, so the alignment is repeated without it.
            sides = zip(scans, alignment.cut_off, strict=True)
            fixed, moving = (without_filling(scan) if is_cut_off else scan for scan, is_cut_off in sides)
            scans, equalised_scans = (fixed, moving), (equalised(fixed), equalised(moving))
            alignment = align(*equalised_scans, alignment.rigid, point_pairs)
        alignment = replace(alignment, start=start)

    with log.stage("assess", "Assessing", 0.15, 0.2):
        judge = judge_of(*equalised_scans, alignment.rigid)
        assessment = assess(judge, alignment)
        plan = make_plan(assessment, settings, scans[0].grid, scans[1].grid)
    return AlignedPair(scans, equalised_scans, alignment, judge, assessment, plan)


@dataclass(frozen=True)
class _Prepared:
    inputs: Inputs
    """With the moving scan pulled through the initial transform, if that deforms."""
    scans: _Pair
    """The parts of the scans that are registered."""
    whole: _Pair
    """The uncropped scans, if a model will look at them; or else the same parts."""
    model: Model | None
    steering: Steering
    rough: np.ndarray | None
    """The pose that the alignment is to start from; None if it is to search for one."""


@dataclass(frozen=True)
class _Solution:
    """What was done: the plan, its fixed-to-moving matrix, and the displacement field that precedes that matrix."""

    plan: Plan
    linear: np.ndarray
    motion: Raster | None
    model: ModelCard | None
    """None too if a model was chosen, but did not fit the scans."""


@dataclass
class _Run:
    """One registration on one device. `result` takes it through the stages in order."""

    inputs: Inputs
    settings: Settings
    device: torch.device
    log: Log

    @torch.inference_mode()
    def result(self) -> Result:
        prepared = self._prepare()
        initial = prepared.inputs.initial_transform
        aligned = align_and_plan(
            prepared.scans,
            self.settings,
            self.log,
            start=initial.matrix if initial else None,
            rough=prepared.rough,
            point_pairs=prepared.steering.point_pairs,
        )
        solution = self._deform(prepared, aligned)
        with self.log.stage("verify", "Verifying", 0.9, 1) as progress:
            spline, solution = self._as_spline(solution, aligned, progress.part(0, 0.5))
            transform = self._transform(solution.linear, spline)
            verification, verified = self._verify(prepared, aligned, solution, transform)
            similarity = Similarity(*aligned.scans)
            before, after = similarity(aligned.alignment.start), similarity(solution.linear, solution.motion)
            progress.report(1)
        refinement = solution.plan.refinement if "refine" in self.log.seconds else None
        could_search = self.settings.align and not (initial or prepared.steering.point_pairs)
        ignored = ignored_settings(self.settings, searched=could_search, refined=refinement is not None)
        return Result(
            fixed_to_moving=transform,
            inputs=self.inputs,
            settings=self.settings,
            measure=refinement.measure if refinement else "ngf",
            device=self.device.type,
            similarity=(before, after),
            notes=self.log.notes + self._notes(aligned, solution, refinement, ignored),
            image_warnings=self.log.warnings,
            seconds=self.log.seconds,
            assessment=aligned.assessment,
            plan=replace(solution.plan, ignored_settings=ignored),
            verification=verification,
            verified=verified,
        )

    def _prepare(self) -> _Prepared:
        with self.log.stage("prepare", "Preparing", 0, 0.05):
            name = self.settings.model
            model = None if name is None else load_model(find_model(name), self.device)
            inputs = self.inputs.through_initial_deformation()
            whole_fixed, fixed = prepare_whole_and_part(inputs.fixed, inputs.fixed_mask, self.device)
            whole_moving, moving = prepare_whole_and_part(inputs.moving, inputs.moving_mask, self.device)
            self.log.notes += [*self.inputs.notes, *fixed.notes, *moving.notes]
            steering = self._steering(inputs, fixed, moving)
        with self.log.stage("align", "Aligning", 0.05, 0.05):
            rough = self._rough_pose(inputs, (whole_fixed, whole_moving), steering.point_pairs)
        # The uncropped scans can be large, so they are kept only for a model.
        whole = (whole_fixed, whole_moving) if model else (fixed, moving)
        return _Prepared(inputs, (fixed, moving), whole, model, steering, rough)

    def _deform(self, prepared: _Prepared, aligned: AlignedPair) -> _Solution:
        """Predict, search and refine, as far as the plan asks for each."""
        fixed, moving = aligned.scans
        plan, model = aligned.plan, prepared.model
        predicted = self._prediction(model, prepared.whole, aligned.alignment.of(plan.linear)) if model else None
        if model and predicted is None:
            plan = make_plan(aligned.assessment, replace(self.settings, model=None), fixed.grid, moving.grid)
        linear = aligned.alignment.of(plan.linear)
        deforming = Deforming(Problem(fixed, moving, linear, prepared.steering), plan, aligned.judge, self.log)
        if model and predicted:
            motion = deforming.with_model(model.card, predicted, prepared.whole[0].grid)
            return _Solution(plan, linear, motion, model.card)
        return _Solution(plan, linear, deforming.without_model(aligned.equalised_scans), None)

    def _as_spline(
        self, solution: _Solution, aligned: AlignedPair, progress: Progress
    ) -> tuple[Spline | None, _Solution]:
        """The motion as it is saved, without folds; and the solution, with the changes that this took."""
        if solution.motion is None:
            return None, solution
        fitted = fit_spline(solution.motion, aligned.scans[0].grid, progress)
        self.log.warnings += findings.shrinking_warnings(fitted.shrinkage)
        return fitted.spline, replace(solution, motion=fitted.field)

    def _verify(
        self, prepared: _Prepared, aligned: AlignedPair, solution: _Solution, transform: Transform
    ) -> tuple[Verification, LabelMap]:
        verification, verified = verify(aligned.judge.overlay(solution.linear, solution.motion))
        # Within masks the scans may rightly agree on another pose than they do as a whole.
        if prepared.rough is not None and not (prepared.inputs.fixed_mask or prepared.inputs.moving_mask):
            verification = with_rival(verification, aligned.judge, solution.linear, aligned.equalised_scans)
        kind = _kind_of_transform(transform, solution)
        self.log.warnings += findings.image_warnings(verification, solution.linear, kind)
        return verification, verified

    def _notes(
        self, aligned: AlignedPair, solution: _Solution, refinement: Refinement | None, ignored: tuple[str, ...]
    ) -> list[str]:
        """On what the plan left out."""
        fixed, moving = aligned.scans
        settings, notes = self.settings, []
        if refinement and (voxel_mm := limited_spacing(fixed.grid, moving.grid, settings.preset)):
            notes.append(findings.large_images_note(max(voxel_mm, refinement.levels[0].voxel_mm)))
        wants_refinement = settings.transform == "deformable" and settings.refine and not solution.model
        plan = replace(solution.plan, ignored_settings=ignored)
        return notes + findings.plan_notes(plan, deformable=wants_refinement)

    def _steering(self, inputs: Inputs, fixed: Scan, moving: Scan) -> Steering:
        """The only way by which labels or landmarks reach the stages."""
        steering = UNSTEERED
        if self.settings.steer_with_landmarks and (starts := inputs.fixed_landmarks) and inputs.moving_landmarks:
            steering = replace(steering, landmarks=PointPairs(starts.points, inputs.moving_landmarks.points))
        if self.settings.steer_with_labels and inputs.fixed_labels and inputs.moving_labels:
            voxel_mm = schedule(fixed.grid, moving.grid, self.settings.preset)[0].voxel_mm
            grids = fixed.grid.coarsened(voxel_mm), moving.grid.coarsened(voxel_mm)
            steering = replace(
                steering, outlines=Outlines.of((inputs.fixed_labels, inputs.moving_labels), grids, self.device)
            )
        return steering

    def _rough_pose(self, inputs: Inputs, whole: _Pair, point_pairs: PointPairs | None) -> np.ndarray | None:
        if inputs.initial_transform:
            return inputs.initial_transform.matrix
        if point_pairs and self.settings.align:
            return point_pairs.rigid_fit()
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

    def _transform(self, linear: np.ndarray, spline: Spline | None) -> Transform:
        """A fixed point passes through the spline, the matrix, and then any initial deformation."""
        transform, initial = Transform.linear(linear), self.inputs.initial_deformation
        if spline is not None:
            transform = Transform((spline,)).then(transform)
        return transform.then(initial) if initial else transform


def _kind_of_transform(transform: Transform, solution: _Solution) -> str:
    """How much agreement the transform could have made up; see `findings.image_warnings`."""
    plan = solution.plan
    if solution.model and solution.model.refinement == "around-labels":
        return "learnt"
    if transform.matrix is not None:
        return "linear"
    return "supple" if plan.refinement and plan.motion == "unlike" and plan.same_contrast else "deformed"
