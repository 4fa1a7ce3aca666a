"""What tracking returns."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .. import notebook
from ..files import PathLike
from ..progress import SILENT, Progress
from .measurements import MeasuredMotion
from .outputs import save_tracking


@dataclass(frozen=True, repr=False)
class Tracking(MeasuredMotion):
    """What `track` returns. Its lists and curves have one entry for each frame, and are worked out when asked for."""

    def save(self, folder: PathLike, progress: Progress = SILENT) -> list[str]:
        """Write every output into a folder, or none. An earlier tracking there is replaced; other files never are."""
        return save_tracking(self, Path(folder), progress)

    def __repr__(self) -> str:
        structures = len(self.labels.segments) if self.labels else 0
        doubt = f". Doubtful: {self.warnings[0]}" if self.warnings else ""
        return f"<Tracking of {structures} structures through {len(self.reference_to_frame)} frames{doubt}>"

    def _repr_png_(self) -> bytes:
        if self.volumes_ml:
            curves = {segment.name or f"Label {segment.value}": ml for segment, ml in self.volumes_ml.items()}
            return notebook.curves_png(repr(self), "Volume (ml)", curves)
        points = self.reference.grid.coarsened(self.reference.grid.extent_mm / 32).points()
        motion = [np.linalg.norm(to_frame.map_points(points) - points, axis=-1) for to_frame in self.reference_to_frame]
        curves = {"Largest in the image": np.array([distances.max() for distances in motion])}
        return notebook.curves_png(repr(self), "Displacement from the reference frame (mm)", curves)
