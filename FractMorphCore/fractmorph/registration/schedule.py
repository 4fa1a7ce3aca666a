"""How finely, and for how many steps, each preset refines."""

from __future__ import annotations

from dataclasses import dataclass

from ..spatial import Grid
from ..tune import t
from .levels import spacing_for

# The coarsest level still has this many voxels along the scan's longest side.
_COARSEST_SIDE = 11


@dataclass(frozen=True)
class Level:
    voxel_mm: float
    steps: int


@dataclass(frozen=True)
class _Preset:
    """Steps are listed from the finest level on; the last number serves for all the coarser ones.

    Across thick slices the finest level has little left to find, and so gets fewer steps.
    """

    most_voxels: float
    steps: tuple[int, ...]
    thick_slice_steps: tuple[int, ...]


_PRESETS = {
    "fast": _Preset(4e6, (3, 10, 12), (0, 8, 12)),
    "balanced": _Preset(8e6, (16, 18, 16), (4, 14, 16)),
    "best": _Preset(16e6, (50, 50, 40), (20, 40, 40)),
}


def schedule(grid: Grid, preset: str) -> list[Level]:
    """From fine to coarse, each level half as fine as the one before. Some may have no steps."""
    chosen = _PRESETS[preset]
    steps = t("steps", chosen.thick_slice_steps if grid.has_thick_slices else chosen.steps)
    sizes = [spacing_for(grid, chosen.most_voxels)]
    while len(sizes) < 2 or grid.extent_mm[grid.shape.index(max(grid.shape))] / (2 * sizes[-1]) >= t(
        "side", _COARSEST_SIDE
    ):
        sizes.append(2 * sizes[-1])
    return [Level(size, steps[min(n, len(steps) - 1)]) for n, size in enumerate(sizes)]
