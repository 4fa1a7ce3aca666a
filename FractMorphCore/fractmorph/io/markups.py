"""Slicer's `.mrk.json` files: lists of points, and boxes."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..spatial import LPS_TO_RAS, Grid, LabelMap, Landmarks, Transform
from .tables import read_text

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
_ROI_DIVISIONS = 32
_UNPLACED = [np.nan] * 3


@contextmanager
def _markup(path: Path, expected: str) -> Iterator[tuple[dict[str, Any], np.ndarray]]:
    """The file's markup, and the 3×3 matrix from its frame to LPS."""
    text = read_text(path)
    try:
        (markup,) = json.loads(text)["markups"]
        yield markup, {"LPS": np.eye(3), "RAS": LPS_TO_RAS[:3, :3]}[markup.get("coordinateSystem", "LPS")]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} cannot be read as {expected} from Slicer. Save it again as .mrk.json.") from error


def read_points(path: Path) -> Landmarks:
    with _markup(path, "one point list") as (markup, to_lps):
        entries = markup["controlPoints"]
        positions = [e["position"] if e.get("positionStatus", "defined") == "defined" else _UNPLACED for e in entries]
        labels = [str(entry.get("label", "")) for entry in entries]
        return Landmarks.of_list(np.array(positions, float).reshape(len(entries), 3) @ to_lps, labels, str(path))


def points_as_json(landmarks: Landmarks) -> str:
    positions, labels = landmarks.whole_list()
    entries = [
        {"label": label} | ({"positionStatus": "undefined"} if np.isnan(position).all() else {"position": position})
        for label, position in zip(labels, positions.tolist(), strict=True)
    ]
    markup = {"type": "Fiducial", "coordinateSystem": "LPS", "controlPoints": entries}
    return json.dumps({"@schema": _SCHEMA, "markups": [markup]}, indent=2)


@dataclass(frozen=True, eq=False)
class Roi:
    """A box from a file or from a node in Slicer. The columns of `edges` and the `centre` are in LPS mm."""

    edges: np.ndarray
    centre: np.ndarray
    inside_out: bool
    name: str

    def mask(self, image_grid: Grid | None) -> LabelMap:
        """1 within the box; or, if it is inside out, on all the rest of its image."""
        if not (np.isfinite(self.centre).all() and 0 < abs(np.linalg.det(self.edges)) < np.inf):
            raise InputError(f"The ROI {self.name} is empty. Draw a box around what should count.")
        grid = Grid.centred((_ROI_DIVISIONS,) * 3, self.edges / _ROI_DIVISIONS, self.centre)
        box = LabelMap(np.ones(grid.shape, np.uint8), grid, self.name)
        if not self.inside_out:
            return box
        if image_grid is None:
            raise InputError(f"The ROI {self.name} is inside out, so it needs the image that it belongs to.")
        outside = Transform().warp(box, image_grid).array == 0
        if not outside.any():
            raise InputError(f"The ROI {self.name} is inside out and covers its whole image. Make the box smaller.")
        return LabelMap(outside.view(np.uint8), image_grid, self.name)


def read_roi(path: Path) -> Roi:
    with _markup(path, "one ROI") as (markup, to_lps):
        edges = to_lps @ np.reshape(markup["orientation"], (3, 3)) * markup["size"]
        return Roi(edges, to_lps @ markup["center"], bool(markup.get("insideOut")), str(path))
