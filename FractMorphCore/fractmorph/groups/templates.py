"""Building an unbiased template: register every scan to it, move it to their mean shape, average them, and repeat."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from .. import io
from ..batch.fingerprint import fingerprint_of, image_digest
from ..batch.folders import folder_name
from ..batch.light_job import TRANSFORM, LightJob, LightOutcome
from ..batch.light_runs import RunJobs, runner
from ..batch.run import portable
from ..errors import InputError
from ..files import PathLike
from ..progress import CancelCallback, Progress, ProgressCallback
from ..settings import Settings, TemplateSettings
from ..signatures import takes_settings
from ..spatial import Grid, Transform, Volume
from ..volume_change import jacobian
from .averaging import Average, grid_around, to_mean_shape
from .intensities import normalised
from .members import Member, read_scans, with_arrays_placed
from .template_folder import LOG_JACOBIAN, WARPED, Template, TemplateFolder


@dataclass(frozen=True)
class _Survey:
    """What is known of a scan before any registration."""

    member: Member
    digest: str
    size_mm3: float
    spacing_mm: np.ndarray


@takes_settings(TemplateSettings)
def template(
    scans: PathLike | Iterable[io.ImageSource],
    output: PathLike,
    *,
    spacing_mm: io.SpacingMm | None = None,
    scheduler: Any = None,
    report: bool = True,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **keywords: Any,
) -> Template:
    """Average a group's scans into a template that has their mean shape, and map how each scan differs from it.

    A run that was stopped goes on from its finished registrations.

    Args:
        scans: Two or more 3D images in any form that `register` takes, or a table with the column image.
        output: The folder for `template.nii.gz`. Each scan's transform and log-Jacobian map go into `output/<id>/`.
        spacing_mm: The size of the voxels, (z, y, x), if the scans are arrays or tensors.
        scheduler: A Dask scheduler's address, or a cluster, to share the registrations among its workers.
        report: Write a report.html into the folder.
        progress: Called with the name of the current stage and the fraction of the work that is done.
        cancel: Called now and then. Once it returns true, the work stops with `Cancelled`.

    Returns:
        The template, from which each scan's transform and map can be read.

    Raises:
        InputError: A scan or a setting cannot be used.
    """
    chosen, whole = asdict(TemplateSettings.of(keywords)), Progress(progress, cancel)
    members = with_arrays_placed(read_scans(scans), spacing_mm)
    rounds = chosen.pop("rounds")
    settings = portable(Settings(subjects="different", **chosen))
    if len(members) < 2:
        raise InputError("A template needs two scans or more. Give them all, or a table with the column image.")
    folder = TemplateFolder(Path(output).absolute(), members)
    folder.check()
    # Everything follows the order of the scans' contents, so neither their names nor the given order count.
    surveys = sorted(map(_survey, _counted(members, whole.part(0, 0.03, "Reading"))), key=lambda scan: scan.digest)
    stamp = fingerprint_of({"scans": [scan.digest for scan in surveys], "rounds": rounds}, settings)
    with folder.top.reserved(), runner(scheduler) as run:
        build = _Build(surveys, folder, stamp, run)
        for number in range(1, rounds + 1):
            part = whole.part(0.03, 0.97).part((number - 1) / rounds, number / rounds, f"Round {number} of {rounds}")
            is_last = number == rounds
            build.improve(number, settings if is_last else replace(settings, preset="fast"), part, is_last=is_last)
        whole.part(0.97, 1, "Saving").report(0)
        outcomes = [build.outcomes[member.id] for member in members]
        built = folder.publish(build.average, outcomes, chosen | {"rounds": rounds}, report=report)
        shutil.rmtree(folder.work, ignore_errors=True)
    if progress:
        progress("Done", 1)
    return built


def _counted(items: list[Any], progress: Progress) -> Iterator[Any]:
    for done, item in enumerate(items):
        progress.report(done / len(items))
        yield item


def _survey(member: Member) -> _Survey:
    scan, _ = normalised(io.read_volume(member.image, f"the scan {member.id}"))
    if 1 in scan.grid.shape:
        raise InputError(f"There is only one slice in {scan.name}. A template needs 3D scans.")
    size_mm3 = np.count_nonzero(scan.array > np.nanmean(scan.array)) * scan.grid.voxel_volume_mm3
    return _Survey(member, image_digest(scan), size_mm3, np.sort(scan.grid.spacing_mm))


class _Build:
    """The template as it stands. It starts as the scan of median size, whose own shape the first round takes out."""

    def __init__(self, surveys: list[_Survey], folder: TemplateFolder, stamp: str, run: RunJobs) -> None:
        self._members = [scan.member for scan in surveys]
        self._folder, self._stamp, self._run = folder, stamp, run
        typical = sorted(surveys, key=lambda scan: scan.size_mm3)[len(surveys) // 2]
        self._image: Volume = normalised(io.read_volume(typical.member.image))[0]
        ranks = self._image.grid.spacing_mm.argsort().argsort()
        self._spacing_mm = np.median([scan.spacing_mm for scan in surveys], 0)[ranks]
        self.average = Average(self._image.grid)
        self.outcomes: dict[str, LightOutcome] = {}

    def improve(self, number: int, settings: Settings, progress: Progress, *, is_last: bool) -> None:
        jobs = self._register(number, settings, progress.part(0, 0.7))
        trusted = [job for job in jobs if self.outcomes[job.id].is_trusted]
        counted = trusted if TemplateFolder.leaves_out(list(self.outcomes.values())) else jobs
        to_mean = to_mean_shape(self._image, (job.transform() for job in _counted(counted, progress.part(0.7, 0.8))))
        grid = self._image.grid
        if number == 1:
            grid = grid_around(grid, np.asarray(Transform(to_mean.steps[1:]).matrix), self._spacing_mm)
        from_mean, self.average = to_mean.inverse(corrected=False), Average(grid)
        for job in _counted(jobs, progress.part(0.8, 1)):
            scan, transform = io.read_volume(job.moving), from_mean.then(job.transform())
            # The chain is slow to evaluate, so that is done once. A single slice needs it on both sides too.
            sampled = transform if 1 in grid.shape else Transform((transform.flattened(grid),))
            if job in counted:
                self.average.add(scan, sampled)
            if is_last:
                self._draft(job.id, scan, transform, sampled, grid)
        self._image = self.average.image()

    def _register(self, number: int, settings: Settings, progress: Progress) -> list[LightJob]:
        work = self._folder.work / str(number)
        # Jobs get it as a file, so that a scheduler does not hold a copy for each of them.
        io.write_image(self._image, fixed := work / "fixed.nrrd")
        jobs = [
            LightJob(member.id, fixed, member.image, work / str(place), settings, self._stamp)
            for place, member in enumerate(self._members)
        ]
        self.outcomes = {outcome.id: outcome for outcome in self._run(jobs, progress)}
        for outcome in self.outcomes.values():
            if outcome.error:
                raise InputError(f"The scan {outcome.id} could not be registered. {outcome.error}")
        return jobs

    def _draft(self, scan_id: str, scan: Volume, transform: Transform, sampled: Transform, grid: Grid) -> None:
        """`sampled` is the same transform, in a form that is quick on the grid."""
        draft = self._folder.drafts / folder_name(scan_id)
        io.write_transform(transform, draft / TRANSFORM)
        io.write_image(jacobian(sampled, grid, log=True), draft / LOG_JACOBIAN)
        io.write_image(sampled.warp(scan, grid), draft / WARPED)
