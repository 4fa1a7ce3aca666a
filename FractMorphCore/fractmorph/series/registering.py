"""Registering one frame, here or on a cluster's worker."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..progress import SILENT, Progress
from ..registration import findings
from ..registration.directions import equalised
from ..registration.evidence import Verification
from ..registration.inputs import Inputs
from ..registration.pipeline import register_inputs
from ..registration.result import Result
from ..registration.scan import prepare
from ..registration.verification import judge_of, verify
from ..spatial import LabelMap, Transform, Volume
from .frames import FrameJob, FrameMotion, FrameRecord
from .uptake import changed_region


def register_frame(job: FrameJob, progress: Progress = SILENT) -> FrameMotion:
    """A frame with nothing in it, as the first of a dynamic PET can be, gets a warning and no motion."""
    try:
        prepare(job.frame)
    except InputError as error:
        return FrameMotion(Transform(), FrameRecord(None, None, [findings.UNMATCHED_FRAME_WARNING], [str(error)]))
    result = register_inputs(Inputs(job.target, job.frame), job.settings, progress.part(0, 0.7))
    if result.fixed_to_moving.matrix is None:
        result = _around_uptake(job, result, progress.part(0.7, 1))
    assert result.plan
    assert result.verification
    # A frame that needs no deformation is nothing to remark on in a series.
    of_plan = findings.plan_notes(result.plan, deformable=True)
    notes = [note for note in result.notes if note not in of_plan]
    warnings = findings.frame_warnings(result.verification, result.warnings)
    record = FrameRecord(job.target_number, result.verification, warnings, notes, result.plan.motion == "still")
    return FrameMotion(result.fixed_to_moving, record)


def _around_uptake(job: FrameJob, first: Result, progress: Progress) -> Result:
    """Registered again without the places whose brightness has changed, which then follow their surroundings.

    The first result stays if those places show edges that moved on their own, as an enhancing kidney's do.
    """
    region = changed_region(job.target, pulled_back(job.frame, first.fixed_to_moving))
    if region is None:
        return first
    if first.plan and first.plan.motion == "still":
        # In a frame that has hardly deformed, a slight field is more likely to follow the uptake than any motion.
        return register_inputs(Inputs(job.target, job.frame), replace(job.settings, transform="rigid"), progress)
    elsewhere = replace(region, array=1 - region.array)
    second = register_inputs(Inputs(job.target, job.frame, fixed_mask=elsewhere), job.settings, progress)
    corrected = pulled_back(job.frame, second.fixed_to_moving)
    if second.warnings or findings.is_misaligned(verified_in_place(job.target, corrected, region)):
        return first
    return replace(second, verification=verified_in_place(job.target, corrected))


def pulled_back(frame: Volume, reference_to_frame: Transform) -> Volume:
    """A frame in the reference frame's pose, with no data for what had moved out of view."""
    return reference_to_frame.warp(frame.with_gaps_counted(), frame.grid, outside=np.nan, dtype=np.float32)


def verified_in_place(target: Volume, corrected: Volume, mask: LabelMap | None = None) -> Verification:
    """Of a frame that has been pulled back; with a `mask`, of that part alone."""
    fixed, moving = equalised(prepare(target).masked(mask)), equalised(prepare(corrected))
    return verify(judge_of(fixed, moving, np.eye(4)).overlay(np.eye(4)))[0]
