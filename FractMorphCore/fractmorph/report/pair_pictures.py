"""The slices of a pair's report: the fixed image, and the moving one before and after registration."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from ..evaluation.pairing import SegmentPair
from ..registration.result import Result
from ..spatial import Grid, LabelMap, Transform
from . import encoding
from .pictures import StackPictures, Window, some_values
from .slices import Focus, ShownStack

# Maps that have no fine detail are sampled at this share of a slice's rows and columns.
_COARSE_SHARE = 0.2
# After a failed registration the overlap may hold no anatomy, and a full match would leave nothing to be seen.
_LARGEST_GAIN = 2
_MOST_PIXELS_ACROSS_A_STILL = 200


def have_same_contrast(result: Result) -> bool:
    return result.plan.same_contrast if result.plan else result.measure in ("ncc", "mse")


def focus_of(result: Result) -> Focus:
    """On the fixed labels, mask or landmarks, whichever there are."""
    given, grid = result.inputs, result.inputs.fixed.grid
    layers = given.fixed_labels.layers if given.fixed_labels else [given.fixed_mask] if given.fixed_mask else []
    if layers:
        mask = np.zeros(grid.shape, bool)
        for layer in layers:
            mask |= Transform().warp(layer, grid).array != 0
        return Focus.on_mask(grid, mask)
    return Focus.on_points(grid, given.fixed_landmarks.points) if given.fixed_landmarks else Focus.on_middle(grid)


def draw_stacks(
    result: Result, stacks: Sequence[ShownStack], pairs: Sequence[SegmentPair], landmarks: dict[str, np.ndarray]
) -> list[dict[str, Any]]:
    """The images 'fixed', 'before' and 'after', with their contours, landmarks and gaps, and the map 'verified'."""
    given = result.inputs
    values = {
        "fixed": [stack.sample(given.fixed) for stack in stacks],
        "before": [stack.sample(given.moving) for stack in stacks],
        "after": [_registered(result, stack) for stack in stacks],
    }
    fixed_window, moving_window = Window.of(values["fixed"]), Window.of(values["before"] + values["after"])
    if have_same_contrast(result):
        moving_window = _matched(moving_window, values["after"], fixed_window, values["fixed"])
    windows = {"fixed": fixed_window, "before": moving_window, "after": moving_window}
    drawn = []
    for number, stack in enumerate(stacks):
        pictures = StackPictures(stack)
        for name, window in windows.items():
            pictures.add_image(name, window.shades(values[name][number]))
            if values[name][number].dtype.kind == "f" and (gaps := np.isnan(values[name][number])).any():
                pictures.add_map(f"{name} gaps", gaps)
        if result.verified:
            pictures.add_map("verified", Transform().warp(result.verified, _coarse(stack.grid)).array)
        _add_contours(pictures, result, pairs)
        for name, points in landmarks.items():
            pictures.add_points(name, points)
        slices = stack.slice_of(landmarks["fixed"]).tolist() if landmarks else []
        drawn.append(pictures.to_json() | {"landmarkSlices": slices})
    return drawn


def draw_stills(result: Result, stacks: Sequence[ShownStack]) -> dict[str, list[tuple[ShownStack, str]]]:
    """A plain picture of each stack's first slice, for the previews in mail and on phones that run no scripts."""
    planes, stills = [stack.only_start() for stack in stacks], {}
    step = math.ceil(max(max(plane.grid.shape) for plane in planes) / _MOST_PIXELS_ACROSS_A_STILL)
    for title, image in (("Fixed", result.inputs.fixed), ("Moving, after", result.warped)):
        slices = [plane.sample(image)[:, ::step, ::step] for plane in planes]
        window = Window.of(slices)
        stills[title] = [(p, encoding.jpeg(window.shades(values[0]))) for p, values in zip(planes, slices, strict=True)]
    return stills


def _add_contours(pictures: StackPictures, result: Result, pairs: Sequence[SegmentPair]) -> None:
    given = result.inputs
    for name, labels, segments in (
        ("fixed", given.fixed_labels, [pair.fixed for pair in pairs]),
        ("before", given.moving_labels, [pair.moving for pair in pairs]),
        ("after", result.warped_labels, [pair.moving for pair in pairs]),
    ):
        if labels:
            pictures.add_contours(name, labels, segments)


def _coarse(grid: Grid) -> Grid:
    return grid.resized(np.ceil(np.multiply(grid.shape, (1, _COARSE_SHARE, _COARSE_SHARE))).astype(int))


def _registered(result: Result, stack: ShownStack) -> np.ndarray:
    """The warped image, which a saved result already has, with NaN where the moving image has no data.

    It is 0 there, but 0 is also water in a CT. A coarse map of what the moving image covers tells the two apart.
    """
    values, moving_box = stack.sample(result.warped), result.inputs.moving.grid.resized((1, 1, 1))
    coarse = _coarse(stack.grid)
    beyond = result.fixed_to_moving.warp(LabelMap(np.zeros((1, 1, 1), np.uint8), moving_box), coarse, outside=1).array
    if not beyond.any():
        return values
    near_beyond = ndimage.maximum_filter(beyond, (1, 3, 3)).astype(bool)
    for axis in (1, 2):
        nearest = np.arange(values.shape[axis]) * coarse.shape[axis] // values.shape[axis]
        near_beyond = near_beyond.take(nearest, axis)
    with_gaps = values.astype(np.float32, order="C")
    with_gaps[near_beyond & (with_gaps == 0)] = np.nan
    return with_gaps


def _matched(window: Window, moving: list[np.ndarray], fixed_window: Window, fixed: list[np.ndarray]) -> Window:
    """A window that gives the registered image's shades about the mean and spread of the fixed image's."""
    own, target = window.shades(some_values(moving)), fixed_window.shades(some_values(fixed))
    # Black is background or no data, of which there may be more than of the anatomy.
    anatomy = (own > 0) & (target > 0)
    own, target = own[anatomy] / 255, target[anatomy] / 255
    if not own.size or not own.std():
        return window
    gain = np.clip(target.std() / own.std(), 1 / _LARGEST_GAIN, _LARGEST_GAIN)
    black = own.mean() - target.mean() / gain
    width = window.high - window.low
    low = window.low + black * width
    return Window(float(low), float(low + width / gain))
