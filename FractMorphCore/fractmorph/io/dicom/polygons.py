"""Closed polygons as masks."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np


def filled(polygon: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The pixels whose centres are inside a polygon of (row, column) points, by the even-odd rule."""
    start, end = polygon, np.roll(polygon, -1, axis=0)
    first, last = np.ceil(np.sort([start[:, 0], end[:, 0]], axis=0)).clip(0, shape[0]).astype(int)
    # One entry for each crossing of an edge with a row of pixel centres.
    edges = np.repeat(np.arange(len(polygon)), last - first)
    rows = first[edges] + np.arange(len(edges)) - np.searchsorted(edges, edges)
    start, step = start[edges], (end - start)[edges]
    columns = start[:, 1] + (rows - start[:, 0]) * step[:, 1] / step[:, 0]
    flips = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(flips, (rows, np.ceil(columns).clip(0, shape[1]).astype(int)), True)
    crossed = np.unique(rows)
    flips[crossed] = np.logical_xor.accumulate(flips[crossed], axis=1)
    return flips[:, :-1]


def filled_with_holes(polygons: list[np.ndarray], shape: Sequence[int], exclusive: bool) -> np.ndarray:
    """A polygon within a larger one is a hole, or an island in a hole. Others unite, unless they are `exclusive`."""
    masks = sorted((filled(polygon, shape) for polygon in polygons), key=np.count_nonzero, reverse=True)
    whole, outline, previous = masks[0].copy(), masks[0].copy(), masks[0]
    for mask in masks[1:]:
        # Some programs export a contour twice.
        if not exclusive and np.array_equal(mask, previous):
            continue
        is_within = not (mask & ~outline).any()
        if exclusive or is_within:
            whole ^= mask
        else:
            whole |= mask
        outline |= mask
        previous = mask
    return whole


def normal_of(polygons: list[np.ndarray]) -> np.ndarray:
    """The unit normal that parallel polygons in space share, pointing along the positive side of its main axis."""
    centred = np.concatenate([polygon - polygon.mean(0) for polygon in polygons])
    normal = np.linalg.eigh(centred.T @ centred)[1][:, 0]
    return normal * np.sign(normal[np.abs(normal).argmax()])
