"""Looking for the anatomy of a model that segments it."""

from __future__ import annotations

import itertools

import numpy as np

from ...models import Preprocessing
from ...models.placement import centre_of_motion, middle_of
from ...spatial import Grid
from ...spatial.raster import Raster
from .accept import VOLUME_FACTOR
from .predicted import Predicted, Predictor

_MOST_TILES = 15
_MOST_MOVES = 2
# A window is left where it is if the anatomy lies within this share of its width from its centre.
_CENTRED_SHARE = 0.08


def places_to_look(predictor: Predictor) -> list[np.ndarray]:
    """Centres of windows in world mm: first where the scans differ most, then across the fixed scan."""
    preprocessing, fixed, moving = predictor.card.preprocessing, predictor.fixed.image, predictor.moving.image
    tiles = _tiles(fixed.grid, preprocessing)
    if len(tiles) == 1:
        return tiles
    return [centre_of_motion(preprocessing, fixed, moving, predictor.fixed_to_moving), *tiles]


def centred_on_anatomy(predictor: Predictor, start: np.ndarray) -> Predicted:
    """The prediction in a window that starts at a point, and moves onto whatever anatomy the network sees."""
    predicted = predictor(predictor.window_at(start))
    for _ in range(_MOST_MOVES):
        anatomy, window = predicted.anatomy(), predicted.window
        found_ml = float(anatomy.values.sum()) * window.voxel_volume_mm3 / 1000
        if found_ml < predictor.card.volumes_ml.sum() / VOLUME_FACTOR:
            break
        better = predictor.window_at(middle_of(Raster(anatomy.values.square(), window)))
        if np.linalg.norm(better.centre - window.centre) < _CENTRED_SHARE * window.extent_mm.max():
            break
        predicted = predictor(better)
    return predicted


def _tiles(scan: Grid, preprocessing: Preprocessing) -> list[np.ndarray]:
    """Centres of overlapping windows over the scan, from its middle outwards."""
    size_mm = np.multiply(preprocessing.spacing_mm, preprocessing.shape)
    tiles_each_way = np.rint((scan.extent_mm - size_mm).clip(0) / size_mm).astype(int)
    steps = itertools.product(*(range(-count, count + 1) for count in tiles_each_way))
    offsets_mm = np.array(list(steps)) * size_mm / 2
    nearest = np.argsort(np.linalg.norm(offsets_mm, axis=1).round(3), kind="stable")[:_MOST_TILES]
    return list(scan.centre + offsets_mm[nearest] @ scan.directions.T)
