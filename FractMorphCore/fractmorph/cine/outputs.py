"""The folder that a tracking is saved as."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .. import io
from ..io.tables import write_table
from ..output_folders import OutputFolder
from ..progress import Progress
from ..spatial import Image, Stack
from ..version import __version__
from .measurements import MeasuredMotion

FORMAT_VERSION = 1
RECORD = "tracking.json"
_MODEL_LABELLED = "model-labelled"
_OUTPUTS = (
    r"frame_\d+\.h5|(volumes|ejection_fraction|strain|aha_segments)\.csv|(curves|strain_maps|bulls_eye)\.png"
    r"|(labels|strain_radial|strain_circumferential)\.nii\.gz"
)


def tracking_folder(path: Path, inputs: Collection[Path]) -> OutputFolder:
    return OutputFolder(path, RECORD, _OUTPUTS, inputs)


def save_tracking(tracking: MeasuredMotion, folder: Path, progress: Progress) -> list[str]:
    """Returns a note on each earlier file that was kept under a new name."""
    return tracking_folder(folder, list(tracking.paths.values())).save(partial(_write, tracking, progress))


def _write(tracking: MeasuredMotion, progress: Progress, draft: Path) -> dict[str, Any]:
    """Write the files, and return what tracking.json says of them."""
    # This loads matplotlib, which a run that saves nothing need not wait for.
    from .plots import plot_bulls_eye, plot_curves, plot_strain_maps

    for number, transform in enumerate(tracking.reference_to_frame):
        progress.report(0.3 * number / len(tracking.reference_to_frame))
        io.write_transform(transform, draft / f"frame_{number:03}.h5")
    _write_tables(tracking, draft)
    if tracking.labels:
        _write_series([labels.flattened().array for labels in tracking.frame_labels], tracking, draft / "labels.nii.gz")
        progress.report(0.7)
        plot_curves(tracking, draft / "curves.png")
    for name in tracking.strain:
        _write_series(tracking.strain_maps(name), tracking, draft / f"strain_{name}.nii.gz")
    if tracking.strain:
        plot_strain_maps(tracking, draft / "strain_maps.png")
    if tracking.segment_strain:
        plot_bulls_eye(tracking, draft / "bulls_eye.png")
    progress.report(1)
    return {
        "format_version": FORMAT_VERSION,
        "versions": {"fractmorph": __version__},
        "inputs": {name: str(path) for name, path in tracking.paths.items()},
        "settings": asdict(tracking.settings),
        "labels": (_MODEL_LABELLED if tracking.model_labelled else "given") if tracking.labels else None,
        "end_diastole_frame": tracking.end_diastole,
        "end_systole_frame": tracking.end_systole,
        "myocardium": tracking.myocardium and tracking.myocardium.title,
        "ejection_fraction_pct": {s.title: percent for s, percent in tracking.ejection_fraction_pct.items()},
        "peak_strain": tracking.peak_strain,
        "seconds": {"track": round(tracking.seconds, 3)},
        "notes": tracking.notes,
        "warnings": tracking.warnings,
    }


def _write_tables(tracking: MeasuredMotion, folder: Path) -> None:
    """A table that would have no rows is left out."""
    frames, volumes = range(len(tracking.reference_to_frame)), tracking.volumes_ml
    tables: dict[str, tuple[Sequence[str], list[tuple[Any, ...]]]] = {
        "volumes.csv": (
            ("frame", "label", "volume_ml"),
            [(frame, segment.title, round(ml[frame], 3)) for frame in frames for segment, ml in volumes.items()],
        ),
        "ejection_fraction.csv": (
            ("label", "largest_frame", "largest_ml", "smallest_frame", "smallest_ml", "ejection_fraction_pct"),
            [
                (s.title, ml.argmax(), round(ml.max(), 3), ml.argmin(), round(ml.min(), 3), round(percent, 2))
                for s, percent in tracking.ejection_fraction_pct.items()
                for ml in [volumes[s]]
            ],
        ),
        "strain.csv": (
            ("frame", "radial", "circumferential"),
            [(frame, *(_rounded(c[frame]) for c in tracking.strain.values())) for frame in frames if tracking.strain],
        ),
        "aha_segments.csv": (
            ("segment", "name", "frame", "radial", "circumferential"),
            [
                (number, name, tracking.pictured_frame, _rounded(radial), _rounded(circumferential))
                for number, name, radial, circumferential in tracking.segment_rows()
            ],
        ),
    }
    for name, (header, rows) in tables.items():
        if rows and tracking.model_labelled:
            write_table(folder / name, (*header, "source"), ((*row, _MODEL_LABELLED) for row in rows))
        elif rows:
            write_table(folder / name, header, rows)


def _rounded(strain: float) -> float:
    # Adding zero turns -0.0 into 0.0.
    return round(strain, 5) + 0


def _write_series(arrays: Iterable[np.ndarray], tracking: MeasuredMotion, path: Path) -> None:
    frames = tuple(Image(array, tracking.reference.grid) for array in arrays)
    io.write_image(Stack(frames, frame_interval=tracking.frame_interval), path)
