"""The reports of `segment` and `template`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..batch.light_job import LightOutcome
from ..registration import findings
from ..report.page import write_page
from ..report.pictures import ColourScale, StackPictures, Window, segment_colour, within_size_limit
from ..report.slices import Focus, ShownStack, choose_regions
from ..spatial import Segmentation, Volume

if TYPE_CHECKING:
    from .labelling import Labelling

_DOUBT_COLOURS = ("#000000", "#c2410c", "#fde68a")
_LARGEST_DISAGREEMENT, _LARGEST_SPREAD = 0.5, 0.25


def write_labelling_report(labelling: Labelling, path: Path) -> None:
    labels, warnings = labelling.labels, labelling.warnings
    disagreement = Volume(1 - labelling.agreement.array, labels.grid)
    pictures = _pictures(labelling.scan, disagreement, _LARGEST_DISAGREEMENT, labels)
    write_page(
        "segmentation",
        path,
        title=Path(labelling.scan.name).name,
        verdict=findings.verdict(None, warnings) if warnings else labelling.summary,
        titles=("Labels", "Disagreement"),
        pictures=pictures,
        segment_legend=[(s.title, colour) for s, colour in zip(labels.segments, pictures["colours"], strict=True)],
        structures=labelling.structures(),
        members=labelling.atlases,
        warnings=warnings,
        notes=labelling.notes,
    )


def write_template_report(
    image: Volume, spread: Volume, scans: list[LightOutcome], warnings: list[str], notes: list[str], path: Path
) -> None:
    trusted = sum(scan.is_trusted for scan in scans)
    summary = f"{trusted} of the {len(scans)} scans were registered to the template without a warning."
    write_page(
        "template",
        path,
        title=f"Template of {len(scans)} scans",
        verdict=findings.verdict(None, warnings) if warnings else summary,
        titles=("Template", "Spread"),
        pictures=_pictures(image, spread, _LARGEST_SPREAD, None),
        segment_legend=[],
        members=scans,
        warnings=warnings,
        notes=notes,
    )


def _pictures(image: Volume, doubt: Volume, largest_doubt: float, labels: Segmentation | None) -> dict[str, Any]:
    """The slices of 'image', with any labels, and of 'doubt', which is a share from 0 to 1."""
    grid = labels.grid if labels else image.grid
    focus = Focus.on_mask(grid, labels.flattened().array != 0) if labels else Focus.on_middle(grid)
    ticks = ("0", f"{100 * largest_doubt / 2:g}%", f"≥{largest_doubt:.0%}")

    def draw_stacks(stacks: list[ShownStack]) -> list[dict[str, Any]]:
        slices = [stack.sample(image) for stack in stacks]
        window, drawn = Window.of(slices), []
        for stack, values in zip(stacks, slices, strict=True):
            pictures = StackPictures(stack)
            pictures.add_image("image", window.shades(values))
            pictures.add_image("doubt", Window(0, largest_doubt).shades(stack.sample(doubt)))
            if labels:
                pictures.add_contours("image", labels, labels.segments)
            drawn.append(pictures.to_json())
        return drawn

    def draw(most_pixels: int) -> dict[str, Any]:
        regions = choose_regions(grid, focus, most_pixels)
        return {
            "regions": [{"title": title, "stacks": draw_stacks(stacks)} for title, stacks in regions.items()],
            "colours": [segment_colour(s, number) for number, s in enumerate(labels.segments)] if labels else [],
            "scales": {"doubt": ColourScale(_DOUBT_COLOURS, ticks)},
        }

    return within_size_limit(draw)
