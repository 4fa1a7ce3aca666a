"""MIND (Heinrich et al., Medical Image Analysis 2012): a description of local shape that ignores contrast."""

from __future__ import annotations

import torch
from torch.nn import functional

from ..spatial.raster import Raster

_PATCH_VOXELS = 0.8
# Differences this small, relative to the image's usual ones, are not blown up into structure.
_NOISE_SHARE = 0.05
_FACES = ((0, 0, 1), (0, 0, -1), (0, 1, 0), (0, -1, 0), (1, 0, 0), (-1, 0, 0))
_IN_PLANE = (*_FACES[:4], (0, 1, 1), (0, -1, -1), (0, 1, -1), (0, -1, 1))


def mind_features(image: Raster) -> Raster:
    """How like each voxel's patch is to those of its neighbours, from 0 to 1. Thick slices are described one by one."""
    depth, height, width = image.grid.shape
    offsets = _IN_PLANE if image.grid.has_thick_slices or depth == 1 else _FACES
    padded = functional.pad(image.values[None], (1,) * 6, mode="replicate")[0, 0]
    shifted = torch.stack([padded[1 + k :, 1 + j :, 1 + i :][:depth, :height, :width] for k, j, i in offsets])
    differences = Raster(shifted.sub_(image.values).square_(), image.grid)
    distances = differences.blurred(_PATCH_VOXELS * image.grid.spacing_mm.min()).values
    distances -= distances.amin(0)
    scale = distances.mean(0)
    return Raster(distances.div_(scale.add_(_NOISE_SHARE * scale.mean() + 1e-9)).neg_().exp_(), image.grid)
