"""The folder that a motion correction is saved as."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .. import io
from ..io.tables import write_table
from ..json_form import from_json, to_json
from ..manifest import Manifest, State
from ..output_folders import OutputFolder, any_of
from ..progress import Progress
from ..registration.result_files import REPORT
from .corrected import CorrectedSeries
from .frames import FrameMotion, FrameRecord

FORMAT_VERSION = 1
RECORD, CORRECTED, TABLE, PLOT = "motion.json", "corrected.nii.gz", "motion.csv", "motion.png"


def correction_folder(path: Path, inputs: Collection[Path]) -> OutputFolder:
    return OutputFolder(path, RECORD, r"frame_\d+\.h5|" + any_of(CORRECTED, TABLE, PLOT, REPORT), inputs)


def _transform_path(folder: Path, number: int) -> Path:
    return folder / f"frame_{number:03}.h5"


def save_correction(correction: CorrectedSeries, folder: Path, progress: Progress, *, report: bool) -> list[str]:
    """Returns a note on each earlier file that was kept under a new name."""
    # These load matplotlib, which a run that is refused need not wait for.
    from .plots import plot_motion
    from .report import write_motion_report

    def write(draft: Path) -> dict[str, Any]:
        io.write_image(correction.resampled(progress.part(0, 0.5)), draft / CORRECTED)
        for number, transform in enumerate(correction.reference_to_frame):
            progress.report(0.6 + 0.2 * number / len(correction.frames))
            io.write_transform(transform, _transform_path(draft, number))
        rows = correction.table()
        write_table(draft / TABLE, list(rows[0]), (list(row.values()) for row in rows))
        plot_motion(correction, draft / PLOT)
        if report:
            write_motion_report(correction, draft / REPORT)
        progress.report(1)
        return {
            "format_version": FORMAT_VERSION,
            "inputs": to_json(correction.paths),
            "settings": asdict(correction.settings),
            "fingerprint": correction.fingerprint,
            "seconds": {"register": round(correction.seconds, 3)},
            "notes": correction.notes,
            "warnings": correction.warnings,
            "frames": to_json(correction.records),
        }

    return correction_folder(folder, list(correction.paths.values())).save(write)


def saved_motions(folder: Path, fingerprint: str) -> list[FrameMotion] | None:
    """What an earlier run found for the same frames and settings, if its transforms are still as it saved them."""
    manifest = Manifest.read(folder / RECORD)
    if manifest is None or manifest.content.get("fingerprint") != fingerprint:
        return None
    paths = [_transform_path(folder, number) for number in range(len(manifest.content["frames"]))]
    if any(manifest.state_of(path) is not State.UNCHANGED for path in paths):
        return None
    records = from_json(list[FrameRecord], manifest.content["frames"])
    return [FrameMotion(io.read_transform(path), record) for path, record in zip(paths, records, strict=True)]
