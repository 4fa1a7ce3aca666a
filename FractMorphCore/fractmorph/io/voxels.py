"""What a reader finds in a file, before it is taken as a scan, labels or a series."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from ..errors import InputError
from ..spatial import Grid, Volume


@dataclass
class Voxels:
    """An image as it was stored: `array` is (D, H, W, layers), where layers are channels or time frames."""

    array: np.ndarray
    grid: Grid
    name: str
    notes: list[str] = field(default_factory=list)
    header: dict[str, str] = field(default_factory=dict)
    has_channels: bool = False
    """Whether the file calls the layers components of one voxel, which colours are and time frames need not be."""
    frame_interval: float = 1.0
    """The time from one frame to the next, in seconds if the file states its unit."""
    is_dose: bool = False
    """Whether the file says so. A dose is never a label map, however few and whole its values are."""
    mm_per_unit: tuple[float, ...] = (1, 1, 1)
    """Along x, y and z, if the grid was converted from another unit. The values were not."""

    def single(self) -> np.ndarray:
        frames = self.array.shape[3]
        if frames > 1:
            raise InputError(
                f"There are {frames} time frames or channels in {self.name}. "
                "Save one, align them all with `fractmorph motion-correct`, or follow a heartbeat with "
                "`fractmorph track`. Slicer's panel has both."
            )
        return self.array[..., 0]

    def volume(self) -> Volume:
        """Colours become grey."""
        array, notes = self.array, tuple(self.notes)
        if self.has_channels and array.shape[3] in (3, 4) and array.dtype == np.uint8 and array.max() > 1:
            note = f"The colours of {self.name} were converted to grey."
            return Volume(array[..., :3].mean(-1, dtype=np.float32), self.grid, self.name, (*notes, note))
        return Volume(self.single(), self.grid, self.name, notes)
