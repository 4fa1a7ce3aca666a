"""How finely, and for how many steps, each preset refines."""

from __future__ import annotations

from dataclasses import dataclass

from ..spatial import Grid
from ..tune import t
from .levels import spacing_for

# The coarsest level still has this many voxels along the scan. Any coarser, and unlike organs pass for each other.
_COARSEST_SIDE = 20
_STIFFER_ACROSS_CONTRASTS = 4.0


@dataclass(frozen=True)
class Level:
    """The images have voxels of `voxel_mm`. The field follows detail that is `stiffer` times as large."""

    voxel_mm: float
    steps: int
    stiffer: float = 1.0


@dataclass(frozen=True)
class _Preset:
    """Steps are listed from the finest level on; the last number serves for all the coarser ones.

    Across thick slices the finest level has little left to find, and so gets fewer steps.
    """

    most_voxels: float
    steps: tuple[int, ...]
    thick_slice_steps: tuple[int, ...]
    cine_steps: tuple[int, ...]


_PRESETS = {
    "fast": _Preset(4e6, (3, 10, 12), (0, 8, 12), (0, 8)),
    "balanced": _Preset(8e6, (12, 18, 16), (4, 14, 16), (5, 8)),
    "best": _Preset(16e6, (40, 40, 30), (20, 40, 30), (20, 16)),
}


def schedule(grid: Grid, preset: str, stiffer: float = 1.0) -> list[Level]:
    """From fine to coarse, each level half as fine as the one before. The finest may have no steps."""
    chosen = _PRESETS[preset]
    if t('levels', 0): return [Level(*x) for x in reversed(t('levels', 0))]
    steps = t("steps", chosen.thick_slice_steps if grid.has_thick_slices else chosen.steps)
    sizes = [spacing_for(grid, chosen.most_voxels)]
    length_mm = max(extent for extent, count in zip(grid.extent_mm, grid.shape, strict=True) if count > 1)
    while len(sizes) < 2 or length_mm / (2 * sizes[-1]) >= t("side", _COARSEST_SIDE):
        sizes.append(2 * sizes[-1])
    return [Level(size, steps[min(n, len(steps) - 1)], stiffer) for n, size in enumerate(sizes)]


def recontrasted_schedule(grid: Grid, preset: str) -> list[Level]:
    """For one anatomy in two contrasts: sharp images and a stiff field.

    Blurring moves edges differently in each contrast, and a supple field would make up matches for what only one shows.
    """
    chosen = _PRESETS[preset]
    finest = spacing_for(grid, chosen.most_voxels / 2)
    return [Level(finest * 2**n, chosen.steps[1], _STIFFER_ACROSS_CONTRASTS) for n in range(t("rl", 2))]


def cine_schedule(grid: Grid, preset: str) -> list[Level]:
    """For a frame that starts from its neighbour's field, and so needs neither coarse levels nor many steps."""
    finest = spacing_for(grid, _PRESETS[preset].most_voxels)
    return [Level(finest * 2**n, steps, t('cst', 1)) for n, steps in enumerate(t("csteps", _PRESETS[preset].cine_steps))]
