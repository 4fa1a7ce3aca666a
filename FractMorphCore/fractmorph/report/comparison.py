"""The report on two batches of the same cases."""

from __future__ import annotations

from collections.abc import Sequence

from ..evaluation.comparison import Comparison
from ..evaluation.differences import SCORES, Difference
from ..evaluation.pairing import structure_title
from ..files import PathLike
from .page import write_page
from .plots import BoxPlot, Sample

_PER_STRUCTURE = ("dice_after", "hd95_after_mm")
_PER_CASE = ("similarity_after", "landmark_median_after_mm", "jacobian_sd_log", "seconds")


def write_comparison_report(comparison: Comparison, path: PathLike) -> None:
    """Write one HTML file: which batch is better, box plots of both, and the tables of their differences."""
    rows = {(row.score, row.structure): row for row in comparison.differences}
    structures = {name: structure_title(name) for _, name in rows if name is not None}

    def plots(groups: dict[str | None, str], scores: Sequence[str]) -> list[BoxPlot]:
        return [
            BoxPlot.of(
                SCORES[score].title, [(title, _samples(rows.get((score, key)))) for key, title in groups.items()]
            )
            for score in scores
            if (score, None) in rows
        ]

    write_page(
        "comparison",
        path,
        title=" and ".join(comparison.names),
        comparison=comparison,
        scores=SCORES,
        series=[f"{side}: {name}" for side, name in zip("AB", comparison.names, strict=True)],
        structure_plots=plots({None: "Mean of structures"} | structures, _PER_STRUCTURE),
        case_plots=plots({None: ""}, _PER_CASE),
    )


def _samples(row: Difference | None) -> list[Sample]:
    return [dict(zip(row.cases, values, strict=True)) for values in (row.test.a, row.test.b)] if row else []
