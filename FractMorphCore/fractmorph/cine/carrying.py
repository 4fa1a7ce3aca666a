"""Carrying the reference frame's labels to another frame, also where they stop short of the ventricle's end.

Such an end is a cut through the ventricle, and no surface of it. Carried like a surface, it would leave the last
labelled slice empty as the base descends, although that slice still shows the cavity.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..spatial import Grid, Segment, Segmentation, Transform, Volume

# Slices are compared over the cavity and this much of the wall around it.
_WALL_MM = 6.0
# Two slices through a ventricle often correlate better than this, and its last slice and the atrium hardly ever do.
_LEAST_CORRELATION = 0.85


@dataclass(frozen=True)
class Carrier:
    continued: Segmentation
    """The labels, with each cut end repeated in the slices beyond it."""
    axis: int
    counted: np.ndarray
    """For each slice along `axis`: false beyond a cut end."""

    @classmethod
    def of(cls, labels: Segmentation, cavity: Segment | None, image: Volume) -> Carrier:
        axis = labels.grid.standard_order()[0][0]
        own = np.arange(labels.grid.shape[axis])
        source = own.copy()
        if cavity and labels.grid.has_thick_slices and labels.mask(cavity).any():
            inside, values = (np.moveaxis(array, axis, 0) for array in (labels.mask(cavity), image.array))
            labelled = np.flatnonzero(np.moveaxis(labels.flattened().array, axis, 0).any((1, 2)))
            spacing_mm = np.delete(labels.grid.spacing_mm, axis)
            for end, step in ((labelled[0], -1), (labelled[-1], 1)):
                # Towards the apex the cavity narrows, and any two slices show much the same wall.
                wide = 2 * inside[end].sum() > inside.sum((1, 2)).max()
                if wide and end + step in own and _goes_on(inside[end], values[[end, end + step]], spacing_mm):
                    source[step * own > step * end] = end
        layers = tuple(replace(layer, array=layer.array.take(source, axis)) for layer in labels.layers)
        return cls(replace(labels, layers=layers), axis, source == own)

    @property
    def is_cut(self) -> bool:
        return not self.counted.all()

    def carried(self, frame_to_reference: Transform, onto: Grid) -> Segmentation:
        """On a grid with the labels' own axes and slices. Nothing is labelled beyond a cut end."""
        warped = frame_to_reference.warp_segmentation(self.continued, onto)
        if not self.is_cut:
            return warped
        first = round(onto.index_to(self.continued.grid)[self.axis, 3])
        counted = self.counted[first:][: onto.shape[self.axis]].reshape(-1, *[1] * (2 - self.axis))
        return replace(warped, layers=tuple(replace(layer, array=layer.array * counted) for layer in warped.layers))


def _goes_on(cavity: np.ndarray, slices: np.ndarray, spacing_mm: np.ndarray) -> bool:
    """Whether the second of two slices shows what the first does, around the cavity (H, W) of the first."""
    near = ndimage.distance_transform_edt(~cavity, spacing_mm) <= _WALL_MM
    values = ndimage.gaussian_filter(slices.astype(float), (0, 1, 1))[:, near]
    return bool(values.std(1).min() > 0 and np.corrcoef(values)[0, 1] > _LEAST_CORRELATION)
