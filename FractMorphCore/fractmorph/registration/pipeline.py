"""read → prepare → align → assess → plan → predict → search → refine → verify. Every interface calls this."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from .. import io
from ..devices import on_device_or_cpu
from ..models import find_model
from ..models.model import Model, load_model
from ..progress import CancelCallback, Progress, ProgressCallback
from ..settings import OPTIONAL_INPUTS, Settings
from ..spatial import Transform, fields
from ..spatial.folds import unfolded
from ..spatial.raster import Raster
from . import findings
from .assessment import assess
from .cropping import cropped
from .deformable.discrete import discrete_search
from .deformable.schedule import Refinement, schedule, surroundings
from .deformable.solver import Problem, refine
from .directions import equalised
from .filling import without_filling
from .inputs import Inputs
from .levels import finest_spacing
from .linear.align import Alignment, align
from .overlay import EdgePair
from .plan import Plan, ignored_settings, make_plan
from .predict import Predicted, blend, predict
from .result import Result
from .scan import Scan, prepare
from .similarity import Similarity
from .steering import UNSTEERED, Anchors, Outlines, Steering
from .verification import is_worse, judge_of, local_harm, verify, with_rival

_Pair = tuple[Scan, Scan]
"""The fixed scan and the moving scan."""


def register(
    fixed: io.ImageSource,
    moving: io.ImageSource,
    *,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **keywords: Any,
) -> Result:
    """Register `moving` to `fixed`: paths, SimpleITK images or nibabel images.

    The keywords are the fields of `Settings`, such as `model` and `preset`, and the names in `OPTIONAL_INPUTS`, such
    as `fixed_mask`. Labels and landmarks are only scored, unless a setting asks for them to steer. Raises
    `InputError` for anything that cannot be used, and `Cancelled` once `cancel` returns true.
    """
    optional = {name: keywords.pop(name) for name in OPTIONAL_INPUTS if name in keywords}
    settings, whole, started = Settings.of(keywords), Progress(progress, cancel), time.perf_counter()
    whole.part(0, 0, "Reading").report(0)
    inputs = Inputs.read(fixed, moving, **optional)
    seconds = {"read": time.perf_counter() - started}
    result = register_inputs(inputs, settings, whole)
    return replace(result, seconds=seconds | result.seconds)


def register_inputs(inputs: Inputs, settings: Settings, progress: Progress) -> Result:
    inputs.check_against(settings)
    return on_device_or_cpu(
        settings.device, lambda device, notes: _Run(inputs, settings, device, progress, notes).result()
    )


@dataclass
class _Run:
    inputs: Inputs
    settings: Settings
    device: torch.device
    progress: Progress
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)

    @contextmanager
    def _stage(self, key: str, title: str, start: float, stop: float) -> Iterator[Progress]:
        part, started = self.progress.part(start, stop, title), time.perf_counter()
        part.report(0)
        yield part
        self.seconds[key] = self.seconds.get(key, 0) + time.perf_counter() - started

    @torch.no_grad()
    def result(self) -> Result:
        settings = self.settings
        with self._stage("prepare", "Preparing", 0, 0.05):
            model = None if settings.model is None else load_model(find_model(settings.model), self.device)
            inputs = self.inputs.through_initial_deformation()
            whole = prepare(inputs.fixed, self.device), prepare(inputs.moving, self.device)
            fixed, moving = cropped(whole[0].masked(inputs.fixed_mask)), cropped(whole[1].masked(inputs.moving_mask))
            edges = equalised(fixed), equalised(moving)
            self.notes += [*self.inputs.notes, *fixed.notes, *moving.notes]
            steering = self._steering(inputs, fixed, moving)
        with self._stage("align", "Aligning", 0.05, 0.15) as progress:
            alignment = self._alignment(inputs, whole, edges, steering.anchors, progress)
            if any(alignment.cut_off):
                pairs = zip((fixed, moving), alignment.cut_off, strict=True)
                fixed, moving = (without_filling(scan) if cut_off else scan for scan, cut_off in pairs)
                edges = equalised(fixed), equalised(moving)
                alignment = replace(align(*edges, alignment.rigid, steering.anchors), start=alignment.start)
            if model is None:
                # Only a model looks at the uncropped scans, and they can be large.
                whole = fixed, moving
        with self._stage("assess", "Assessing", 0.15, 0.2):
            judge = judge_of(*edges, alignment.rigid)
            assessment = assess(judge, alignment)
        plan = make_plan(assessment, settings, fixed.grid, moving.grid)
        predicted = self._prediction(model, whole, alignment.of(plan.linear)) if model else None
        if model and predicted is None:
            plan = make_plan(assessment, replace(settings, model=None), fixed.grid, moving.grid)
        problem = Problem(fixed, moving, alignment.of(plan.linear), steering)
        if model and predicted:
            motion = self._with_model(model, predicted, problem, plan, whole[0], judge)
        else:
            motion = self._checked(self._without_model(problem, plan, edges), problem, judge)
        with self._stage("verify", "Verifying", 0.9, 1) as progress:
            if motion is not None:
                motion, factor = unfolded(fields.faded(motion), progress.part(0, 0.5))
                self.warnings += findings.shrinking_warnings(factor)
            verification, verified = verify(judge.overlay(problem.linear, motion))
            may_search = settings.align and not (inputs.initial_transform or steering.anchors)
            if not (may_search and settings.start == "auto") and not (inputs.fixed_mask or inputs.moving_mask):
                verification = with_rival(verification, *edges)
            transform = self._transform(problem.linear, motion)
            learnt = model and predicted and model.card.refinement == "around-labels"
            kind = "learnt" if learnt else "deformed" if transform.matrix is None else "linear"
            self.warnings += findings.image_warnings(verification, problem.linear, kind)
            similarity = Similarity(fixed, moving)
            before, after = similarity(alignment.start), similarity(problem.linear, motion)
            progress.report(1)
        refined = "refine" in self.seconds
        plan = replace(plan, ignored_settings=ignored_settings(settings, searched=may_search, refined=refined))
        wants_refinement = settings.transform == "deformable" and settings.refine and not predicted
        return Result(
            fixed_to_moving=transform,
            inputs=self.inputs,
            settings=settings,
            measure=plan.refinement.measure if plan.refinement and refined else "ngf",
            device=self.device.type,
            similarity=(before, after),
            notes=self.notes + findings.plan_notes(plan, deformable=wants_refinement),
            image_warnings=self.warnings,
            seconds=self.seconds,
            assessment=assessment,
            plan=plan,
            verification=verification,
            verified=verified,
        )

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

    def _alignment(
        self, inputs: Inputs, whole: _Pair, edges: _Pair, anchors: Anchors | None, progress: Progress
    ) -> Alignment:
        given = inputs.initial_transform.matrix if inputs.initial_transform else None
        start = np.eye(4) if given is None else given
        if not self.settings.align:
            return Alignment(start, start, start)
        rough = given
        if rough is None and anchors:
            rough = anchors.rigid_fit()
        elif rough is None and self.settings.start == "headers":
            rough = start
        elif rough is None and (inputs.fixed_mask or inputs.moving_mask):
            # A small region on its own resembles many places, so the whole scans say roughly where it belongs.
            rough = align(equalised(cropped(whole[0])), equalised(cropped(whole[1]))).rigid
        return replace(align(*edges, rough, anchors, progress), start=start)

    def _prediction(self, model: Model, whole: _Pair, linear: np.ndarray) -> Predicted | None:
        with self._stage("predict", "Predicting", 0.2, 0.4) as progress:
            predicted = predict(model, *whole, linear, progress)
        if predicted is None:
            self.warnings.append(findings.unfit_model_warning(model.card.name))
        return predicted

    def _with_model(
        self, model: Model, predicted: Predicted, problem: Problem, plan: Plan, fixed: Scan, judge: EdgePair
    ) -> Raster | None:
        """The model's prediction, and the refinement that suits it."""
        alone, how = blend(predicted, None, fixed.grid), plan.refinement
        if how is None:
            return alone
        if model.card.refinement != "around-labels" or problem.steering is not UNSTEERED:
            return self._checked(self._refined(problem, replace(how, levels=how.levels[:2]), alone), problem, judge)
        if predicted.covers(fixed.grid):
            return alone
        # Matching intensities would undo what the network learnt from labels, so it only fills in around them.
        around = self._refined(problem, replace(how, levels=surroundings(how.levels)), None)
        return blend(predicted, around, fixed.grid)

    def _without_model(self, problem: Problem, plan: Plan, edges: _Pair) -> Raster | None:
        start = None
        if plan.search:
            with self._stage("search", "Searching for motion", 0.4, 0.5) as progress:
                pair = EdgePair(*edges, problem.linear, plan.search.voxels, blur_voxels=0)
                start = discrete_search(pair.overlay(problem.linear), plan.search.reach_voxels, progress)
        return self._refined(problem, plan.refinement, start) if plan.refinement else None

    def _refined(self, problem: Problem, how: Refinement, start: Raster | None) -> Raster:
        voxel_mm = how.levels[0].voxel_mm
        finest_mm = schedule(problem.fixed.grid, problem.moving.grid, self.settings.preset)[0].voxel_mm
        if voxel_mm == finest_mm > 1.05 * max(finest_spacing(problem.fixed.grid), finest_spacing(problem.moving.grid)):
            self.notes.append(f"The images are large, so the deformation was solved on {voxel_mm:.2g} mm voxels.")
        with self._stage("refine", "Refining", 0.5, 0.9) as progress:
            return refine(problem, how, progress, start)

    def _checked(self, motion: Raster | None, problem: Problem, judge: EdgePair) -> Raster | None:
        """The motion, but for where it made the scans agree less. What labels or landmarks ask for is kept."""
        if motion is None or problem.steering is not UNSTEERED:
            return motion
        with self._stage("verify", "Verifying", 0.9, 0.9):
            before, after = judge.overlay(problem.linear), judge.overlay(problem.linear, motion)
            if is_worse(after, before):
                self.notes.append(findings.dropped_deformation_note(before.agreement, after.agreement))
                return None
            harm = local_harm(after, before).on_parallel(motion.grid)
            return Raster(motion.values * (1 - harm.values), motion.grid)

    def _transform(self, linear: np.ndarray, motion: Raster | None) -> Transform:
        transform, initial = Transform.linear(linear), self.inputs.initial_transform
        if motion is not None:
            transform = Transform((fields.to_world(motion),)).then(transform)
        return transform.then(initial) if initial and initial.matrix is None else transform
