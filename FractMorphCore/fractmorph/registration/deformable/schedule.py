"""What the deformable stages are told to do, and how finely and for how many iterations each preset refines."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from ...spatial import Grid
from ..spacings import finest_spacing, longest_side, spacing_for

# The coarsest level still has this many voxels along the scan. Any coarser, and unlike organs pass for each other.
_COARSEST_SIDE = 20
# Within one thick slice, a long step needs a wider reach to draw on as many voxels. A cine's short ones do not.
_STEP_WIDTH, _THICK_SLICE_STEP_WIDTH, _CINE_STEP_WIDTH = 1.7, 3.0, 1.3
_SURROUNDING_ITERATIONS = 6


@dataclass(frozen=True)
class Level:
    """One resolution of the solver, at which the images have voxels of `voxel_mm`."""

    voxel_mm: float
    iterations: int
    step_width: float = _STEP_WIDTH
    """Of the Gaussian that smooths each step, in units of the detail that the field follows."""
    only_where_moved: bool = False
    """Whether the level keeps to the box around the motion that the coarser ones have found."""


@dataclass(frozen=True)
class Search:
    """The discrete search compares about this many voxels, and shifts them by up to `reach_voxels` along each axis."""

    voxels: int
    reach_voxels: int


@dataclass(frozen=True)
class Refinement:
    measure: str
    """'ncc', 'ncc-squared', 'mse', 'mind' or 'mi'."""
    levels: tuple[Level, ...]
    """From fine to coarse."""
    stiffness: float = 1.0
    """The size of the motion that a level follows, in its voxels."""
    finest_detail_mm: float = 0.0
    """No level follows motion that is finer than this."""
    window_voxels: float = 2.2
    difference_share: float = 0.0
    robustness: float = 0.0
    """These three are the local correlation's; see `Windows`."""
    blur_voxels: float = 0.0
    """Of a Gaussian that takes the noise out of the finest level."""
    weak_support: float = 0.3
    """Where the images' stiffness is this share of its mean, the field follows its surroundings as much as them."""
    across_slices_width: float = 0.0
    """In slices: the least width, within thick slices, of the Gaussian that smooths a step across them."""


@dataclass(frozen=True)
class _Preset:
    """Iterations are listed from the finest level on; the last number serves for all the coarser ones."""

    most_voxels: float
    iterations: tuple[int, ...]
    thick_slice_iterations: tuple[int, ...]
    cine_iterations: tuple[int, ...]


_PRESETS = {
    "fast": _Preset(4e6, (3, 10, 12), (0, 8, 12), (0, 8)),
    "balanced": _Preset(8e6, (12, 13, 14), (8, 12, 14), (5, 8)),
    "best": _Preset(16e6, (40, 40, 30), (20, 40, 30), (20, 16)),
}


def schedule(grid: Grid, moving: Grid, preset: str, *, brief: bool = True) -> list[Level]:
    """From fine to coarse, each level half as fine as the one before. The finest may have no iterations.

    If `brief`, thick slices get few iterations at the finest level, since the coarser ones will have found most motion.
    """
    chosen = _PRESETS[preset]
    iterations = chosen.thick_slice_iterations if grid.has_thick_slices and brief else chosen.iterations
    # Detail that only the fixed scan has would be matched with blur.
    sizes = [max(spacing_for(grid, chosen.most_voxels), finest_spacing(moving))]
    while len(sizes) < 2 or longest_side(grid) / (2 * sizes[-1]) >= _COARSEST_SIDE:
        sizes.append(2 * sizes[-1])
    width = _THICK_SLICE_STEP_WIDTH if grid.has_thick_slices else _STEP_WIDTH
    return [Level(size, iterations[min(n, len(iterations) - 1)], width) for n, size in enumerate(sizes)]


def after_search(levels: list[Level], grid: Grid) -> list[Level]:
    """With a shorter finest level if only one axis has such fine voxels, since it then adds little to the search."""
    finest, *coarser = levels
    share = min(finest.voxel_mm / sorted(grid.spacing_mm.tolist())[1], 1) ** 3
    return [replace(finest, iterations=math.ceil(share * finest.iterations)), *coarser]


def limited_spacing(grid: Grid, moving: Grid, preset: str) -> float | None:
    """The finest level's voxel size in mm, if the scans are too large to be solved on their own voxels."""
    spacing_mm = schedule(grid, moving, preset)[0].voxel_mm
    return spacing_mm if spacing_mm > 1.05 * max(finest_spacing(grid), finest_spacing(moving)) else None


def surroundings(levels: tuple[Level, ...]) -> tuple[Level, ...]:
    """A quick pass through the coarse ones, for what lies around a model's anatomy."""
    return tuple(replace(level, iterations=_SURROUNDING_ITERATIONS) for level in levels[2:] or levels[-1:])


def cine_schedule(grid: Grid, preset: str) -> list[Level]:
    """For a frame that starts from its neighbour's field, and so needs neither coarse levels nor many iterations."""
    finest = spacing_for(grid, _PRESETS[preset].most_voxels)
    counts = _PRESETS[preset].cine_iterations
    return [Level(finest * 2**n, count, step_width=_CINE_STEP_WIDTH) for n, count in enumerate(counts)]
