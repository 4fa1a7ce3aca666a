"""Images as they show in the scene."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from fractmorph.spatial import Grid, Segmentation, Transform, Volume


@dataclass(frozen=True)
class SceneImage:
    """A volume, label map or segmentation, and the grid that it shows on.

    If its parent transforms bend or shear it, `worldToContent` undoes them, and resampling is left to the worker.
    """

    content: Any
    grid: Grid
    worldToContent: Transform

    @property
    def isBent(self) -> bool:
        return bool(self.worldToContent.steps)

    def inWorld(self) -> Any:
        """A volume is NaN, which means no data, wherever its bent box does not fill the grid."""
        if not self.isBent:
            return self.content
        if isinstance(self.content, Volume):
            return self.worldToContent.warp(
                self.content.with_gaps_counted(), self.grid, outside=np.nan, dtype=np.float32
            )
        return self.resampled(Transform(), self.grid)

    def resampled(self, gridToWorld: Transform, onto: Grid) -> Any:
        """Through a further transform, with one interpolation in all."""
        whole = gridToWorld.then(self.worldToContent)
        warp = whole.warp_segmentation if isinstance(self.content, Segmentation) else whole.warp
        return warp(self.content, onto)
