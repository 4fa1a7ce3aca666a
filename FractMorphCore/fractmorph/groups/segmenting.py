"""Labelling a scan from several atlases."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from .. import io
from ..batch.fingerprint import fingerprint_of, image_digest
from ..batch.folders import folder_name
from ..batch.light_job import LightJob, LightOutcome
from ..batch.light_runs import runner
from ..batch.run import portable
from ..errors import InputError
from ..files import PathLike
from ..progress import CancelCallback, Progress, ProgressCallback
from ..registration import findings
from ..settings import SegmentSettings, Settings
from ..signatures import takes_settings
from ..spatial import Segmentation, Volume
from .labelling import Labelling, labelling_folder
from .members import Member, read_atlases, whole_path, with_arrays_placed
from .voting import Ballot


@takes_settings(SegmentSettings)
def segment(
    image: io.ImageSource,
    atlases: PathLike | Iterable[Any],
    output: PathLike | None = None,
    *,
    spacing_mm: io.SpacingMm | None = None,
    scheduler: Any = None,
    report: bool = True,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **keywords: Any,
) -> Labelling:
    """Label a scan from several atlases: each is registered to it, and they vote with weights for their local match.

    An atlas that cannot be read, or whose registration is doubtful, is left out with a note.

    Args:
        image: The scan to label, in any form that `register` takes.
        atlases: A table with the columns image and labels, or a list of (image, labels) pairs.
        output: A folder to save the result in. A second run then skips the registrations that still hold.
        spacing_mm: The size of the voxels, (z, y, x), if the scan and the atlases are arrays or tensors.
        scheduler: A Dask scheduler's address, or a cluster, to share the registrations among its workers.
        report: Write a report.html into the folder.
        progress: Called with the name of the current stage and the fraction of the work that is done.
        cancel: Called now and then. Once it returns true, the work stops with `Cancelled`.

    Returns:
        The labels, and how well the atlases agreed at each voxel.

    Raises:
        InputError: The scan or a setting cannot be used, or no atlas is left.
    """
    chosen, whole = SegmentSettings.of(keywords), Progress(progress, cancel)
    settings = portable(Settings(subjects="different", **asdict(chosen)))
    if scheduler is not None and output is None:
        raise InputError("A scheduler needs an output folder that its workers can see. Give one.")
    target, *members = with_arrays_placed([Member("", whole_path(image)), *read_atlases(atlases)], spacing_mm)
    inputs = [path for member in (target, *members) for path in member.paths]
    with ExitStack() as stack:
        path = Path(stack.enter_context(TemporaryDirectory()) if output is None else output).absolute()
        folder = labelling_folder(path, inputs)
        folder.check()
        whole.part(0, 0, "Reading").report(0)
        scan = io.read_volume(target.image, "the scan")
        ballot, digest = Ballot(scan), image_digest(scan)
        stack.enter_context(folder.reserved())
        jobs, outcomes = {}, {}
        for member in members:
            whole.part(0, 0, "Reading").report(0)
            try:
                _read_labels(member)
                stamp = fingerprint_of({"fixed": digest, "moving": image_digest(member.image)}, settings)
            except InputError as error:
                outcomes[member] = LightOutcome(member.id, str(error))
                continue
            place = path / "atlases" / folder_name(member.id)
            jobs[member] = LightJob(member.id, scan, member.image, place, settings, stamp)
        with runner(scheduler) as run:
            outcomes |= dict(zip(jobs, run(list(jobs.values()), whole.part(0, 0.8, "Atlases")), strict=True))
        voters = [member for member in members if outcomes[member].is_trusted]
        if not voters:
            first = outcomes[members[0]]
            raise InputError(f"No atlas could be used for {scan.name}. The first, {first.id}: {first.fault}")
        for done, member in enumerate(voters):
            whole.part(0.8, 0.95, "Voting").report(done / len(voters))
            atlas, transform = io.read_volume(member.image), jobs[member].transform()
            ballot.add(atlas, _read_labels(member), transform, same_contrast=outcomes[member].same_contrast)
        labelling = _labelling(ballot, scan, [outcomes[member] for member in members], chosen)
        if output is not None:
            whole.part(0.95, 1, "Saving").report(0)
            labelling = replace(labelling, notes=labelling.notes + labelling.save(folder, report=report))
    if progress:
        progress("Done", 1)
    return labelling


def _read_labels(atlas: Member) -> Segmentation:
    grid = io.read_grid(atlas.image, f"the atlas {atlas.id}")
    labels = io.read_segmentation(atlas.labels, f"the labels of the atlas {atlas.id}", grid)
    io.check_lie_on(labels, grid, f"the atlas {atlas.id}")
    return labels


def _labelling(ballot: Ballot, scan: Volume, outcomes: list[LightOutcome], settings: SegmentSettings) -> Labelling:
    labels, agreement = ballot.result()
    left_out = [outcome for outcome in outcomes if not outcome.is_trusted]
    voters = len(outcomes) - len(left_out)
    notes = [*ballot.notes, *(f"The atlas {outcome.id} was left out. {outcome.fault}" for outcome in left_out)]
    counts = zip(labels.segments, ballot.structures.atlas_counts, strict=True)
    if rare := [structure.title for structure, count in counts if count < voters]:
        notes.append(f"Not every atlas has these structures, and the others voted against them: {', '.join(rare)}.")
    warnings = findings.group_warnings(len(left_out), len(outcomes), "atlases")
    return Labelling(labels, agreement, scan, outcomes, settings, notes, warnings)
