"""The pictures of a pair's report."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from ..evaluation.pairing import pair_segments
from ..registration.evidence import MAP_LEGEND
from ..registration.result import Result
from ..spatial import LabelMap, Segment, Segmentation, Transform, Volume, jacobian_determinant
from ..spatial.grid import affine_matrix
from . import drawing
from .planes import Plane, choose_planes

DIFFERENCE_COLOURS = ("#30084e", "#9890be", "#f7f7f7", "#ee9d3c", "#803c08")
JACOBIAN_COLOURS = ("#083264", "#6aacd0", "#f7f7f7", "#e58268", "#6a0420")
_LARGEST_DIFFERENCE, _DIMMED = 0.5, 0.6
_GRID_CELLS, _CHECKERS, _POINTS_PER_LINE = 22, 8, 70
_SEGMENT_COLOURS = (
    *("#56b4e9", "#f0c419", "#ff6b6b", "#2fd39a", "#d98cf0", "#ff9a3c"),
    *("#a6e22e", "#7c8cff", "#ff8fc0", "#35d6e0", "#c9a27a", "#b5c7d3"),
)


@dataclass(frozen=True)
class Window:
    low: float
    high: float

    @classmethod
    def of(cls, slices: list[np.ndarray]) -> Window:
        values = np.concatenate([np.empty(0), *(part[np.isfinite(part)] for part in slices)])
        # The lowest value is often padding, far below the anatomy.
        values = values[values > values.min(initial=np.inf)]
        low, high = np.percentile(values, (0.5, 99.5)) if values.size else (0, 1)
        return cls(low, high) if high > low else cls(low - 1, high)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.low) / (self.high - self.low)).clip(0, 1)


def draw_panels(result: Result) -> dict[str, Any]:
    """What the template needs for its figures: a row of pictures for each plane, and their scales."""
    given, transform = result.inputs, result.fixed_to_moving
    interest = _interest(result)
    planes = choose_planes(given.fixed.grid, interest)
    width_mm = max(plane.size_mm[0] for plane in planes)
    cell_mm = _round_length(width_mm / _GRID_CELLS)
    grids = [_grid_lines(plane, cell_mm) for plane in planes]
    rigid = _nearest_rigid(transform, np.concatenate([lines.reshape(-1, 3) for lines in grids]))
    states = {
        "fixed": (given.fixed, given.fixed_labels, Transform()),
        "before": (given.moving, given.moving_labels, Transform()),
        "after": (given.moving, given.moving_labels, transform),
        "rigid": (given.moving, None, rigid),
    }
    slices = {key: [_slice(image, through, plane) for plane in planes] for key, (image, _, through) in states.items()}
    fixed_window, moving_window = Window.of(slices["fixed"]), Window.of(slices["after"])
    grey = {key: [(fixed_window if key == "fixed" else moving_window)(s) for s in slices[key]] for key in states}
    same_contrast = result.plan.same_contrast if result.plan else result.measure in ("ncc", "mse")
    gain, offset = _brightness_match(grey["after"], grey["fixed"])
    volume_changes = [_log2_jacobian(transform, plane) for plane in planes]
    octaves = 2 if max(np.percentile(np.abs(change), 99) for change in volume_changes) > 1 else 1
    pairs = (
        pair_segments(given.fixed_labels, given.moving_labels)[0] if given.fixed_labels and given.moving_labels else []
    )

    rows = []
    for number, plane in enumerate(planes):
        shown = {key: grey[key][number] for key in states}
        pictures = {key: drawing.picture(values) for key, values in shown.items() if key != "rigid"}
        pictures["rigid"] = drawing.picture(_DIMMED * shown["rigid"])
        for when in ("before", "after"):
            pictures[f"compared_{when}"] = (
                _difference(shown["fixed"], gain * shown[when] + offset)
                if same_contrast
                else _checkerboard(shown["fixed"], shown[when], plane, width_mm / _CHECKERS)
            )
        pictures["jacobian"] = drawing.picture(0.5 + volume_changes[number] / (2 * octaves), JACOBIAN_COLOURS)
        if result.verified:
            pictures["verified"] = _verification(result.verified, shown["fixed"], plane)
        outlines = {
            key: _outlines(labels, through, [p.fixed if key == "fixed" else p.moving for p in pairs], plane)
            for key, (_, labels, through) in states.items()
        }
        grid = drawing.path(plane.on_page(transform.then(rigid.inverse()).map_points(grids[number])))
        rows.append({"plane": plane, "pictures": pictures, "outlines": outlines, "grid": grid})
    return {
        "rows": rows,
        "width_mm": width_mm,
        "scale_mm": _round_length(width_mm / 5),
        "cell_mm": cell_mm,
        "focus": interest is not None and ("labels" if given.fixed_labels else "mask"),
        "same_contrast": same_contrast,
        "map_legend": list(MAP_LEGEND.values()) if result.verified else [],
        "colours": [segment_colour(pair.fixed, number) for number, pair in enumerate(pairs)],
        "difference_bar": (
            drawing.colour_bar(DIFFERENCE_COLOURS),
            [f"{s * _LARGEST_DIFFERENCE:.0%}" for s in (-1, 0, 1)],
        ),
        "jacobian_bar": (drawing.colour_bar(JACOBIAN_COLOURS), [f"{2.0**n:g}" for n in range(-octaves, octaves + 1)]),
    }


def _interest(result: Result) -> np.ndarray | None:
    given = result.inputs
    layers = given.fixed_labels.layers if given.fixed_labels else [given.fixed_mask] if given.fixed_mask else []
    found = np.any([Transform().warp(layer, given.fixed.grid).array != 0 for layer in layers], axis=0)
    return found if found.any() else None


def _slice(image: Volume, transform: Transform, plane: Plane) -> np.ndarray:
    return transform.warp(image, plane.grid, outside=np.nan, dtype=np.float32).array[0]


def _outlines(
    labels: Segmentation | None, through: Transform, segments: list[Segment | None], plane: Plane
) -> list[str]:
    if labels is None:
        return []
    layers, pixel_mm = through.warp_segmentation(labels, plane.grid).layers, plane.grid.spacing_mm[1:]
    return [drawing.outline(layers[s.layer].array[0] == s.value, pixel_mm) if s else "" for s in segments]


def segment_colour(segment: Segment | None, number: int) -> str:
    """The segment's own, if Slicer gave it one."""
    try:
        red, green, blue = (float(part) for part in (segment.properties if segment else {})["Color"].split())
    except (KeyError, ValueError):
        return _SEGMENT_COLOURS[number % len(_SEGMENT_COLOURS)]
    return f"rgb({red:.0%},{green:.0%},{blue:.0%})"


def _brightness_match(source: list[np.ndarray], target: list[np.ndarray]) -> tuple[float, float]:
    """The gain and offset that give one image the mean and spread of another, where both have data."""
    both = np.stack([np.concatenate([part.ravel() for part in slices]) for slices in (source, target)])
    a, b = both[:, np.isfinite(both).all(0)]
    if not a.size or not a.std():
        return 1, 0
    return (gain := b.std() / a.std()), b.mean() - gain * a.mean()


def _difference(fixed: np.ndarray, moving: np.ndarray) -> str:
    return drawing.picture(0.5 + (moving - fixed) / (2 * _LARGEST_DIFFERENCE), DIFFERENCE_COLOURS)


def _checkerboard(fixed: np.ndarray, moving: np.ndarray, plane: Plane, square_mm: float) -> str:
    squares = (np.indices(fixed.shape) * plane.grid.spacing_mm[1:, None, None] // square_mm).sum(0)
    return drawing.picture(np.where(squares % 2, moving, fixed))


def _verification(verified: LabelMap, fixed: np.ndarray, plane: Plane) -> str:
    labels = Transform().warp(verified, plane.grid).array[0]
    return drawing.tinted(fixed, labels, {label: colour for label, (_, colour) in MAP_LEGEND.items()})


def _log2_jacobian(transform: Transform, plane: Plane) -> np.ndarray:
    slab = plane.grid.region((-1, 0, 0), (3, *plane.grid.shape[1:]))
    return np.log2(jacobian_determinant(transform, slab).array[1].clip(1e-3))


def _grid_lines(plane: Plane, cell_mm: float) -> np.ndarray:
    """A regular grid over a plane: (lines, points, 3) in world mm."""
    lines = []
    for axis, (across, along) in enumerate((plane.size_mm, plane.size_mm[::-1])):
        places = np.arange(across % cell_mm / 2, across, cell_mm)
        points = np.stack(np.meshgrid(places, np.linspace(0, along, _POINTS_PER_LINE), indexing="ij"), -1)
        lines.append(points[..., ::-1] if axis else points)
    return plane.in_world(np.concatenate(lines))


def _nearest_rigid(transform: Transform, points: np.ndarray) -> Transform:
    mapped = transform.map_points(points)
    turn = Rotation.align_vectors(mapped - mapped.mean(0), points - points.mean(0))[0].as_matrix()
    return Transform.linear(affine_matrix(turn, mapped.mean(0) - turn @ points.mean(0)))


def _round_length(length: float) -> float:
    decade = 10.0 ** math.floor(math.log10(length))
    return min((step * decade for step in (1, 2, 3, 5, 7.5, 10)), key=lambda nice: abs(math.log(nice / length)))
