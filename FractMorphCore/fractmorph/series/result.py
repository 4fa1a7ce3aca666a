"""What motion correction returns."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from .. import notebook
from ..files import PathLike
from ..progress import SILENT, Progress
from .corrected import CorrectedSeries
from .outputs import save_correction


@dataclass(frozen=True, repr=False)
class MotionCorrection(CorrectedSeries):
    """What `motion_correct` returns. Its lists and curves have one entry for each frame."""

    def __repr__(self) -> str:
        return f"<MotionCorrection of {len(self.frames)} frames, {len(self.doubtful_frames)} of them doubtful>"

    def _repr_png_(self) -> bytes:
        curves = {"Mean over the tissue": self.motion["mean_displacement_mm"]}
        return notebook.curves_png(repr(self), "Displacement from the reference frame (mm)", curves)

    def save(self, folder: PathLike, progress: Progress = SILENT, *, report: bool = True) -> list[str]:
        """Write every output into a folder, or none. An earlier correction there is replaced; other files never are."""
        return save_correction(self, Path(folder), progress, report=report)
