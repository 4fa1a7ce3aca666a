"""Motion correction from start to end: read the series, register the frames that are not done yet, and save."""

from __future__ import annotations

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from .. import io
from ..errors import InputError
from ..files import PathLike, paths_among
from ..io.arrays import place_frames
from ..io.cine import read_series
from ..progress import CancelCallback, Progress, ProgressCallback
from ..registration.scan import prepare
from ..settings import MotionSettings
from ..signatures import takes_settings
from ..spatial import Volume
from .checkpoints import Checkpoints
from .outputs import correction_folder, saved_motions
from .result import MotionCorrection
from .run import SeriesRun


@takes_settings(MotionSettings)
def motion_correct(
    series: io.CineSource,
    output: PathLike | None = None,
    *,
    spacing_mm: io.SpacingMm | None = None,
    scheduler: Any = None,
    report: bool = True,
    progress: ProgressCallback | None = None,
    cancel: CancelCallback | None = None,
    **keywords: Any,
) -> MotionCorrection:
    """Bring every frame of a series into the pose of its reference frame. The contrast may change with time.

    Args:
        series: The frames: a 4D file, a DICOM folder, a 4D SimpleITK or nibabel image, a list of 3D images, or an
            array or tensor that is indexed (frame, z, y, x).
        output: A folder to save the result in. A run that was stopped then goes on where it was.
        spacing_mm: The size of the voxels, (z, y, x), if the frames are arrays or tensors.
        scheduler: A Dask scheduler's address, or a cluster, to share the registrations among its workers.
        report: Write a report.html into the folder.
        progress: Called with the name of the current stage and the fraction of the work that is done.
        cancel: Called now and then. Once it returns true, the work stops with `Cancelled`.

    Returns:
        The corrected series, each frame's transform, and curves of the motion.

    Raises:
        InputError: The series or a setting cannot be used.
    """
    settings, whole, started = MotionSettings.of(keywords), Progress(progress, cancel), time.perf_counter()
    listed = series if isinstance(series, list | tuple) else ()
    paths = paths_among({"series": series} | {f"frame_{number}": frame for number, frame in enumerate(listed)})
    folder = None if output is None else correction_folder(Path(output), list(paths.values()))
    if folder:
        folder.check()
    whole.part(0, 0, "Reading").report(0)
    frames, frame_interval = read_series(place_frames(series, spacing_mm))
    _check_reference(frames, settings.reference_frame)
    run = SeriesRun(frames, settings, Checkpoints(folder.path if folder else None), scheduler)
    fingerprint = run.fingerprint()
    with ExitStack() as stack:
        if folder:
            stack.enter_context(folder.reserved())
        if motions := folder and saved_motions(folder.path, fingerprint):
            run.skipped = len(frames) - 1
        else:
            motions = run.motions(whole.part(0, 0.85 if folder else 1))
        correction = MotionCorrection(
            reference_to_frame=[motion.reference_to_frame for motion in motions],
            records=[motion.record for motion in motions],
            frames=frames,
            frame_interval=frame_interval,
            settings=settings,
            paths=paths,
            fingerprint=fingerprint,
            seconds=time.perf_counter() - started,
            skipped=run.skipped,
        )
        if folder:
            correction.set_aside.extend(correction.save(folder.path, whole.part(0.85, 1, "Saving"), report=report))
            run.checkpoints.clear()
    return correction


def _check_reference(frames: list[Volume], number: int) -> None:
    if number >= len(frames):
        raise InputError(f"There is no frame {number}: the frames count from 0 to {len(frames) - 1}.")
    try:
        prepare(frames[number])
    except InputError as error:
        raise InputError(f"{error} Choose another reference frame.") from error
