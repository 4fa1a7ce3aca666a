"""Finding the motion of every frame of a series."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ..batch.dispatch import workers
from ..batch.job import in_turn
from ..cine.motion import follow_outwards
from ..progress import Progress
from ..registration import findings
from ..settings import MotionSettings, Settings
from ..spatial import Transform, Volume
from .checkpoints import Checkpoints
from .frames import FrameJob, FrameMotion, FrameRecord
from .registering import pulled_back, register_frame, verified_in_place

# One frame that deforms may have an artefact. Several show that the anatomy does.
_FEWEST_DEFORMED_FRAMES, _DEFORMED_SHARE = 2, 0.2


@dataclass
class SeriesRun:
    frames: list[Volume]
    settings: MotionSettings
    checkpoints: Checkpoints
    scheduler: Any
    skipped: int = 0
    """How many frames an earlier run had registered."""

    def __post_init__(self) -> None:
        chosen, reference = self.settings, self.settings.reference_frame
        settings = Settings(
            transform=chosen.transform,
            preset=chosen.preset,
            smoothness=chosen.smoothness,
            device=chosen.device,
            subjects="same",
        )
        self._jobs = {
            number: FrameJob(self.frames[reference], reference, frame, settings)
            for number, frame in enumerate(self.frames)
            if number != reference
        }

    def fingerprint(self) -> str:
        return hashlib.sha256("".join(job.fingerprint for job in self._jobs.values()).encode()).hexdigest()

    def motions(self, progress: Progress) -> list[FrameMotion]:
        """Each frame is registered to the reference on its own. Those that fail then get help from a neighbour."""
        direct, self.skipped = self._registered(self._jobs, progress.part(0, 0.6, "Registered"))
        direct |= self._slightly_deformed(direct, progress.part(0.6, 0.9, "Deformed"))

        def solve(number: int, neighbour: FrameMotion | None, part: Progress) -> FrameMotion:
            return self._helped(number, direct[number], neighbour, part)

        reference, retrying = self.settings.reference_frame, progress.part(0.9, 1, "Retrying doubtful frames")
        motions = follow_outwards(len(self.frames), reference, solve, retrying, cyclic=False)
        motions[reference] = FrameMotion(Transform(), FrameRecord(reference))
        progress.part(1, 1, "Registered").report(1)
        return [motions[number] for number in range(len(self.frames))]

    def _registered(self, jobs: dict[int, FrameJob], progress: Progress) -> tuple[dict[int, FrameMotion], int]:
        """The motions by their frames' numbers, and how many of them an earlier run had found."""
        found = {number: motion for number, job in jobs.items() if (motion := self.checkpoints.load(job))}
        pending = {job: number for number, job in jobs.items() if number not in found}

        def next_part() -> Progress:
            done, count = len(found), len(jobs)
            return progress.part(done / count, (done + 1) / count, f"{progress.stage} {done} of {count} frames")

        for job, motion in self._results(list(pending), next_part):
            self.checkpoints.save(job, motion)
            found[pending[job]] = motion
        return found, len(jobs) - len(pending)

    def _results(
        self, jobs: list[FrameJob], next_part: Callable[[], Progress]
    ) -> Iterator[tuple[FrameJob, FrameMotion]]:
        if self.scheduler is None:
            for job in jobs:
                yield job, register_frame(job, _renamed(next_part()))
        elif jobs:
            with workers(self.scheduler) as pool:
                yield from pool.results(partial(in_turn, register_frame), jobs, lambda: next_part().report(0))

    def _slightly_deformed(self, direct: dict[int, FrameMotion], progress: Progress) -> dict[int, FrameMotion]:
        """In a series that deforms, the frames that showed too little of it on their own.

        Left all but rigid between deformed frames, they would put steps into the corrected series.
        """
        moving = [m for m in direct.values() if m.record.is_verified and not m.record.is_still]
        deformed = sum(motion.reference_to_frame.matrix is None for motion in moving)
        if deformed < max(_FEWEST_DEFORMED_FRAMES, _DEFORMED_SHARE * len(direct)):
            return {}
        # With different subjects, the plan deforms scans that agree closely too, and does so stiffly.
        jobs = {
            number: replace(job, settings=replace(job.settings, subjects="different"))
            for number, job in self._jobs.items()
            if direct[number].record.is_still
        }
        return {number: m for number, m in self._registered(jobs, progress)[0].items() if m.record.is_verified}

    def _helped(
        self, number: int, direct: FrameMotion, neighbour: FrameMotion | None, progress: Progress
    ) -> FrameMotion:
        """The direct result, unless it is doubtful and the neighbour on the reference's side gives a better one."""
        if direct.record.is_verified:
            return direct
        if neighbour and neighbour.record.is_verified and direct.record.verification:
            bridged = self._through_neighbour(number, neighbour, progress)
            if bridged.record.is_verified and not self._is_misaligned(number, bridged.reference_to_frame):
                return bridged
        if direct.record.verification and not findings.is_unrelated(direct.record.verification):
            return direct
        # A fit to noise can land anywhere, whereas the patient will have stayed near the last known pose.
        record = replace(direct.record, matched_with=None, warnings=[findings.UNMATCHED_FRAME_WARNING])
        return FrameMotion(neighbour.reference_to_frame if neighbour else Transform(), record)

    def _through_neighbour(self, number: int, neighbour: FrameMotion, progress: Progress) -> FrameMotion:
        """Registered to the corrected neighbour, whose contrast is more like its own than the reference's is."""
        beside = number - 1 if number > self.settings.reference_frame else number + 1
        target = pulled_back(self.frames[beside], neighbour.reference_to_frame)
        job = replace(self._jobs[number], target=target, target_number=beside)
        if (motion := self.checkpoints.load(job)) is None:
            motion = register_frame(job, _renamed(progress))
            self.checkpoints.save(job, motion)
        return motion

    def _is_misaligned(self, number: int, transform: Transform) -> bool:
        """Against the reference. Small errors from frame to frame can add up, though each step is verified."""
        job = self._jobs[number]
        return findings.is_misaligned(verified_in_place(job.target, pulled_back(job.frame, transform)))


def _renamed(progress: Progress) -> Progress:
    """The same stretch, under its own name whatever the pipeline calls its stages."""
    return Progress(lambda _, fraction: progress.report(fraction))
