"""The small pictures that images and results show in a notebook, each as the bytes of a PNG.

Jupyter asks an object's `_repr_png_` for them. The reports are the place for a close look.
"""

from __future__ import annotations

import io
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WIDTH_INCHES, _CHART_HEIGHT_INCHES, _TALLEST_ROW_INCHES = 7.5, 3.6, 2.6
_TITLE_LETTERS, _TITLE_LINE_INCHES = 100, 0.2
_WINDOW_PERCENTILES = (0.5, 99.5)
_LABEL_OPACITY = 0.45
_MOST_NAMED = 12


@dataclass(frozen=True)
class View:
    """One slice as it is shown: (rows, columns) of values, or (rows, columns, 3) of colours from 0 to 1."""

    pixels: np.ndarray
    width_mm: float
    height_mm: float


def in_grey(views: Sequence[View]) -> list[View]:
    """With one window for all the views. Where there are no data they are black."""
    values = np.concatenate([view.pixels[np.isfinite(view.pixels)] for view in views]).astype(np.float64)
    low, high = np.percentile(values, _WINDOW_PERCENTILES) if values.size else (0, 1)
    if low == high:
        low, high = values.min(), values.max()
    brightness = (np.nan_to_num((view.pixels - low) / (high - low or 1)).clip(0, 1) for view in views)
    return [replace(view, pixels=np.stack([grey] * 3, -1)) for view, grey in zip(views, brightness, strict=True)]


def _overlaid(fixed: Sequence[View], moving: Sequence[View]) -> list[View]:
    pairs = zip(in_grey(fixed), in_grey(moving), strict=True)
    is_green = np.array([False, True, False])
    return [replace(green, pixels=np.where(is_green, green.pixels, magenta.pixels)) for green, magenta in pairs]


def in_colour(labels: Sequence[View], scan: Sequence[View] | None = None) -> list[View]:
    """A colour for each label, over a scan on the same grid if there is one."""
    from matplotlib import colormaps

    palette = colormaps["tab10"](np.arange(10))[:, :3]
    views, greys = [], in_grey(scan) if scan else None
    for number, view in enumerate(labels):
        colours = palette[(view.pixels.astype(np.int64) - 1) % len(palette)]
        opacity = (view.pixels != 0)[..., None] * (_LABEL_OPACITY if scan else 1)
        behind = greys[number].pixels if greys else 0
        views.append(replace(view, pixels=opacity * colours + (1 - opacity) * behind))
    return views


def views_png(title: str, rows: Mapping[str, Sequence[View]]) -> bytes:
    """Rows of coloured views, each with its name at the left. All rows show the same slices."""
    first = next(iter(rows.values()))
    widths_mm = [view.width_mm for view in first]
    row_inches = min(_WIDTH_INCHES * max(view.height_mm for view in first) / sum(widths_mm), _TALLEST_ROW_INCHES)
    figure = _figure(title, row_inches * len(rows))
    panels = figure.subplots(len(rows), len(first), squeeze=False, width_ratios=widths_mm)
    for row_of_panels, (name, views) in zip(panels, rows.items(), strict=True):
        row_of_panels[0].set_ylabel(name, parse_math=False)
        for panel, view in zip(row_of_panels, views, strict=True):
            panel.imshow(view.pixels.clip(0, 1), extent=(0, view.width_mm, 0, view.height_mm))
            panel.set(xticks=[], yticks=[])
    return _png(figure)


def before_and_after_png(title: str, fixed: Sequence[View], before: Sequence[View], after: Sequence[View]) -> bytes:
    """The moving image over the fixed one, without the transform and with it."""
    legend = "The fixed image is green and the moving one magenta, so they are grey where they agree."
    return views_png(f"{title}\n{legend}", {"Before": _overlaid(fixed, before), "After": _overlaid(fixed, after)})


def curves_png(title: str, quantity: str, curves: Mapping[str, np.ndarray]) -> bytes:
    """Named curves with one value for each frame."""
    figure = _figure(title, _CHART_HEIGHT_INCHES)
    panel = figure.subplots()
    lines = [panel.plot(values, marker=".")[0] for values in curves.values()]
    panel.set(xlabel="Frame", ylabel=quantity)
    panel.locator_params(axis="x", integer=True)
    legend = panel.legend(lines[:_MOST_NAMED], list(curves)[:_MOST_NAMED], fontsize="small")
    for text in legend.get_texts():
        text.set_parse_math(False)
    return _png(figure)


def paired_png(title: str, axes: tuple[str, str], pairs: ArrayLike, names: Sequence[str] = ()) -> bytes:
    """A dot for each pair of values, such as a score before and after, and the line on which they are equal."""
    figure = _figure(title, _CHART_HEIGHT_INCHES)
    panel = figure.subplots()
    points = np.asarray(pairs, float).reshape(-1, 2)
    finite = points[np.isfinite(points)]
    ends = (finite.min(), finite.max()) if finite.size else (0, 1)
    panel.plot(ends, ends, color="grey", linestyle="dashed", linewidth=1)
    panel.scatter(points[:, 0], points[:, 1])
    panel.set_box_aspect(1)
    panel.set_xlabel(axes[0], parse_math=False)
    panel.set_ylabel(axes[1], parse_math=False)
    if len(names) <= _MOST_NAMED:
        for name, (x, y) in zip(names, points, strict=False):
            panel.annotate(name, (x, y), xytext=(4, 3), textcoords="offset points", fontsize="small", parse_math=False)
    return _png(figure)


def _figure(title: str, height_inches: float) -> Figure:
    """Made without pyplot, so that the notebook's own figures and backend are left alone."""
    # matplotlib is slow to import, and Slicer does not have it.
    from matplotlib.figure import Figure

    lines = [line for sentence in title.splitlines() for line in textwrap.wrap(sentence, _TITLE_LETTERS)]
    figure = Figure((_WIDTH_INCHES, height_inches + _TITLE_LINE_INCHES * (len(lines) + 1)), layout="constrained")
    figure.suptitle("\n".join(lines), fontsize=9, parse_math=False)
    return figure


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=100, facecolor="white")
    return file.getvalue()
