"""What became of one case of a cohort."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..registration.record import Record


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    id: str
    folder: str = ""
    """Its name within the cohort's folder."""
    record: Record | None = None
    error: str = ""
    set_aside: tuple[str, ...] = ()
    """A note on each earlier file in its folder that this run kept under a new name."""

    @property
    def status(self) -> str:
        """'ok', 'error', or 'pending' for a case that the batch has not reached."""
        return "error" if self.error else "ok" if self.record else "pending"

    @cached_property
    def scores(self) -> dict[str, Any]:
        """By summary.csv's column names. Those that do not apply are left out."""
        return self.record.summary() if self.record else {}

    @cached_property
    def segments(self) -> list[dict[str, Any]]:
        return self.record.segment_rows() if self.record else []

    @cached_property
    def scored_structures(self) -> dict[str, dict[str, Any]]:
        """The rows of `segments` that have a Dice, by name. Slicer lets segments share a name; these do not."""
        rows: dict[str, dict[str, Any]] = {}
        for row in self.segments:
            name = row["segment"]
            while name in rows:
                name += " (again)"
            rows[name] = row
        return {name: row for name, row in rows.items() if "dice_after" in row}

    def __repr__(self) -> str:
        return f"<Outcome of {self.id}: {self.error or self.status}>"
