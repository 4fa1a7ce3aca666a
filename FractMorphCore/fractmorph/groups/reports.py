"""The reports of `segment` and `template`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..batch.light_job import LightOutcome
from ..report import drawing
from ..report.page import write_page
from ..report.panels import Window, segment_colour
from ..report.planes import Plane, choose_planes
from ..spatial import Segmentation, Transform, Volume

if TYPE_CHECKING:
    from .labelling import Labelling

_DISAGREEMENT_COLOURS = ("#000000", "#c2410c", "#fde68a")
_LARGEST_SPREAD = 0.25


def write_labelling_report(labelling: Labelling, path: Path) -> None:
    labels = labelling.labels
    planes = choose_planes(labels.grid, labels.flattened().array != 0)
    disagreement = Volume(2 * (1 - labelling.agreement.array), labels.grid)
    write_page(
        "segmentation",
        path,
        title=Path(labelling.scan.name).name,
        rows=_rows(planes, labelling.scan, disagreement, labels),
        structures=labelling.structures(),
        colours=[segment_colour(segment, number) for number, segment in enumerate(labels.segments)],
        members=labelling.atlases,
        warnings=labelling.warnings,
        notes=labelling.notes,
    )


def write_template_report(
    image: Volume, spread: Volume, scans: list[LightOutcome], warnings: list[str], notes: list[str], path: Path
) -> None:
    rows = _rows(choose_planes(image.grid, None), image, Volume(spread.array / _LARGEST_SPREAD, spread.grid), None)
    title = f"Template of {len(scans)} scans"
    write_page("template", path, title=title, rows=rows, members=scans, warnings=warnings, notes=notes)


def _rows(planes: list[Plane], image: Volume, doubt: Volume, labels: Segmentation | None) -> list[dict[str, Any]]:
    slices = [Transform().warp(image, plane.grid, dtype=np.float32).array[0] for plane in planes]
    window, widest_mm = Window.of(slices), max(plane.size_mm[0] for plane in planes)
    return [
        {
            "plane": plane,
            "percent": 100 * plane.size_mm[0] / widest_mm,
            "image": drawing.picture(window(values)),
            "doubt": drawing.picture(Transform().warp(doubt, plane.grid).array[0], _DISAGREEMENT_COLOURS),
            "outlines": _outlines(labels, plane) if labels else [],
        }
        for plane, values in zip(planes, slices, strict=True)
    ]


def _outlines(labels: Segmentation, plane: Plane) -> list[str]:
    flat = Transform().warp_segmentation(labels, plane.grid)
    return [drawing.outline(flat.mask(segment)[0], plane.grid.spacing_mm[1:]) for segment in flat.segments]
