"""Preparing scans of any size. No stage works on all the voxels of a very large one, and they would take gigabytes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import torch

from ..spatial import Grid, LabelMap, Volume
from ..spatial.grid import apply_matrix
from .cropping import cropped
from .scan import Scan, prepare

# A scan with more voxels than the first number is coarsened to the second, which is still more than any preset uses.
_LARGE_VOXELS, _KEPT_VOXELS = 36e6, 18e6
_SMALL_PART = 0.5


def prepare_whole_and_part(volume: Volume, mask: LabelMap | None, device: torch.device) -> tuple[Scan, Scan]:
    """The whole scan, and the part of it that is registered: the anatomy within the mask, and a margin.

    A very large scan is coarsened. A small part of it is cut from its own voxels, and so keeps its detail.
    """
    whole = _prepared(volume, device)
    part = cropped(whole.masked(mask))
    was_coarsened = whole.grid.voxel_count < volume.grid.voxel_count
    if was_coarsened and part.grid.voxel_count < _SMALL_PART * whole.grid.voxel_count:
        finer = _prepared(_cut_to(volume, part.grid), device)
        part = replace(finer, notes=whole.notes).masked(mask)
    return whole, part


def _prepared(volume: Volume, device: torch.device) -> Scan:
    return prepare(volume, device, _KEPT_VOXELS if volume.grid.voxel_count > _LARGE_VOXELS else np.inf)


def _cut_to(volume: Volume, box: Grid) -> Volume:
    corners = apply_matrix(volume.grid.world_to_index, box.corners()) + 0.5
    start, stop = (np.rint(ends).clip(0, volume.grid.shape).astype(int) for ends in (corners.min(0), corners.max(0)))
    return replace(
        volume, array=volume.array[tuple(map(slice, start, stop))], grid=volume.grid.region(start, stop - start)
    )
