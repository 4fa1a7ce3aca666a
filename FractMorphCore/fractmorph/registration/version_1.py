"""Reading a result.json of format version 1, which held its scores only in the short form of the tables."""

from __future__ import annotations

import math
import statistics
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..io.tables import read_number, read_table
from ..manifest import Manifest

_LANDMARKS_LOST = "landmarks.csv is missing or has been changed, so only the median landmark error is known."


def upgraded(manifest: Manifest) -> dict[str, Any]:
    """The same content in the form of version 2."""
    stored = manifest.content
    summary, settings, notes = stored["scores"], stored["settings"], list(stored["notes"])
    scores = {
        "segments": [_segment(row) for row in stored["segments"]],
        "merged_dice": [summary.get("merged_dice_before"), summary.get("merged_dice_after")],
        "jacobian": {"folds_pct": summary["folds_pct"]}
        | {key: summary[f"jacobian_{key}"] for key in ("minimum", "maximum", "sd_log")},
        "hd95": settings["hd95"],
        "labels_steered": settings["steer_with_labels"],
        "landmarks_steered": settings["steer_with_landmarks"],
    }
    if "landmark_median_after_mm" in summary:
        medians = {when: summary[f"landmark_median_{when}_mm"] for when in ("before", "after")}
        scores["landmarks"] = _landmarks(manifest.path.with_name("landmarks.csv"), medians)
        if scores["landmarks"] is None:
            scores["landmarks"] = {"labels": ["median"]} | {f"{when}_mm": [mm] for when, mm in medians.items()}
            notes.append(_LANDMARKS_LOST)
    return stored | {"format_version": 2, "all_scores": scores, "notes": notes}


def _segment(row: dict[str, Any]) -> dict[str, Any]:
    def agreement(when: str, moving_ml: float | None) -> dict[str, Any]:
        return {
            "dice": row.get(f"dice_{when}"),
            "hd95_mm": row.get(f"hd95_{when}_mm"),
            "mean_distance_mm": row.get(f"mean_distance_{when}_mm"),
            "fixed_ml": row["fixed_ml"],
            "moving_ml": moving_ml,
        }

    # The volume that the moving structure had on the fixed grid before registration was not stored.
    before, after = agreement("before", None), agreement("after", row["warped_ml"])
    return {"name": row["segment"], "before": before, "after": after, "moving_ml": row["moving_ml"]}


def _landmarks(table: Path, medians: dict[str, float]) -> dict[str, Any] | None:
    """The error of each landmark was only in the table. None unless that still gives the recorded medians."""
    with suppress(InputError, statistics.StatisticsError):
        rows = read_table(table, ("landmark", "error_before_mm", "error_after_mm")).values()
        errors = {f"{when}_mm": [read_number(row[f"error_{when}_mm"]) for row in rows] for when in medians}
        if all(math.isclose(statistics.median(errors[f"{when}_mm"]), mm) for when, mm in medians.items()):
            return {"labels": [row["landmark"] for row in rows]} | errors
    return None
