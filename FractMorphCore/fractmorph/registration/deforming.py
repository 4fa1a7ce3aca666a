"""Carrying out a plan's deformation, with or without a model's prediction. Fields are in their own voxels."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..models import ModelCard
from ..spatial import Grid
from ..spatial.raster import Raster
from . import findings
from .deformable.discrete import discrete_search
from .deformable.schedule import Refinement, surroundings
from .deformable.solver import Problem, refine
from .log import Log
from .overlay import EdgePair
from .plan import Plan
from .prediction.blend import blend
from .prediction.predicted import Predicted
from .scan import Scan
from .steering import UNSTEERED
from .verification import is_worse, local_support


@dataclass(frozen=True)
class Deforming:
    problem: Problem
    plan: Plan
    judge: EdgePair
    log: Log

    def without_model(self, equalised_scans: tuple[Scan, Scan]) -> Raster | None:
        """The search and the refinement, as far as the plan asks for each. None if there is no deformation."""
        if self.plan.refinement is None:
            return None
        start, linear = None, self.problem.linear
        if search := self.plan.search:
            with self.log.stage("search", "Searching for motion", 0.4, 0.5) as progress:
                pair = EdgePair(*equalised_scans, linear, search.voxels, blur_voxels=0)
                start = discrete_search(pair.overlay(linear), search.reach_voxels, progress)
        return self._checked(self._refined(self.plan.refinement, start))

    def with_model(self, card: ModelCard, predicted: Predicted, whole_fixed: Grid) -> Raster | None:
        """The model's prediction, and the refinement that suits it."""
        alone, how = blend(predicted, None, whole_fixed), self.plan.refinement
        if how is None:
            return alone
        if card.refinement != "around-labels" or self.problem.steering is not UNSTEERED:
            return self._checked(self._refined(replace(how, levels=how.levels[:2]), alone))
        if predicted.covers(whole_fixed):
            return alone
        # Matching intensities would undo what the network learnt from labels, so it only fills in around them.
        around = self._refined(replace(how, levels=surroundings(how.levels)), None)
        return blend(predicted, around, whole_fixed)

    def _refined(self, how: Refinement, start: Raster | None) -> Raster:
        with self.log.stage("refine", "Refining", 0.5, 0.9) as progress:
            return refine(self.problem, how, progress, start)

    def _checked(self, motion: Raster) -> Raster | None:
        """The motion, but for where it made the scans agree less. What labels or landmarks ask for is kept."""
        if self.problem.steering is not UNSTEERED:
            return motion
        with self.log.stage("verify", "Verifying", 0.9, 0.9):
            before, after = (self.judge.overlay(self.problem.linear, field) for field in (None, motion))
            if is_worse(after, before) and self.plan.motion != "still":
                self.log.notes.append(findings.dropped_deformation_note(before.agreement, after.agreement))
                return None
            kept = local_support(after, before, needs_proof=self.plan.motion == "still").on_parallel(motion.grid).values
            return Raster(motion.values * kept, motion.grid) if kept.any() else None
