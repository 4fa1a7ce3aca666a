"""The one description of a result: what result.json holds, and what batches, reports and Slicer show."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..evaluation import Scores
from ..json_form import from_json, to_json
from ..manifest import Manifest
from ..settings import Settings
from . import findings
from .evidence import Assessment, Verification
from .plan import Plan
from .version_1 import upgraded

FORMAT_VERSION = 2
RECORD = "result.json"


@dataclass(frozen=True, kw_only=True)
class Record:
    """All that is known about a result, but for its transforms and images.

    A field is stored and read back by its annotation, and is copied from and to the field of `Result` that has its
    name. Every field has a default, which a record from before that field takes.
    """

    versions: dict[str, str] = field(default_factory=dict)
    """Of FractMorph and of the libraries that did the arithmetic."""
    input_paths: dict[str, Path] = field(default_factory=dict)
    """Of the inputs that came from files."""
    settings: Settings = field(default_factory=Settings)
    measure: str = ""
    device: str = ""
    similarity: tuple[float, float] = (math.nan, math.nan)
    """Before and after."""
    scores: Scores = field(default_factory=Scores)
    seconds: dict[str, float] = field(default_factory=dict)
    """For each stage."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    assessment: Assessment | None = None
    plan: Plan | None = None
    verification: Verification | None = None
    fingerprint: str | None = None
    """Of the inputs and settings, by which a batch knows a finished case."""
    files: list[str] = field(default_factory=list)
    """The names of those that were saved with it."""

    @property
    def verdict(self) -> str:
        return findings.verdict(self.verification, self.warnings)

    @property
    def registration_seconds(self) -> float:
        """Without reading and saving."""
        return sum(seconds for stage, seconds in self.seconds.items() if stage not in ("read", "save"))

    def summary(self) -> dict[str, Any]:
        """One value for each score, by the names of summary.csv's columns. Those that do not apply are left out."""
        before, after = self.similarity
        similarity = {"similarity_before": before, "similarity_after": after}
        verified = {"verified_share": self.verification.verified_share} if self.verification else {}
        return (
            _applicable(similarity)
            | verified
            | self.scores.summary()
            | {"seconds": round(self.registration_seconds, 3)}
        )

    def segment_rows(self) -> list[dict[str, Any]]:
        """The scores of each structure, by the names of metrics.csv's columns. Those that do not apply are left out."""
        return [_applicable(row) for row in self.scores.segment_rows()]

    def to_json(self) -> dict[str, Any]:
        """The form of result.json. `scores` and `segments` repeat `all_scores` in the short form of the tables."""
        stored = {"format_version": FORMAT_VERSION, "verdict": self.verdict} | to_json(self)
        stored["inputs"] = stored.pop("input_paths")
        stored["similarity"] = dict(zip(("before", "after"), stored["similarity"], strict=True))
        stored["all_scores"] = stored["scores"]
        return stored | to_json({"scores": self.scores.summary(), "segments": self.segment_rows()})

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Record:
        """From what `to_json` gave."""
        similarity = [stored["similarity"][when] for when in ("before", "after")]
        fields = {"input_paths": stored["inputs"], "similarity": similarity, "scores": stored["all_scores"]}
        return from_json(cls, stored | fields)

    @classmethod
    def of(cls, manifest: Manifest) -> Record:
        """From the result.json of any version so far. Raises `InputError` if it is damaged, or of a later one."""
        stored = manifest.content
        try:
            if stored["format_version"] <= FORMAT_VERSION:
                record = cls.from_json(upgraded(manifest) if stored["format_version"] == 1 else stored)
                # Version 1 left the warnings about its scores to the reports.
                warnings = dict.fromkeys(record.warnings + record.scores.warnings)
                return replace(record, warnings=list(warnings))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{manifest.path} is damaged. Register the pair again.") from error
        raise InputError(f"{manifest.path} is from a later version of FractMorph. Upgrade to open it.")


def read_record(folder: Path) -> Record | None:
    """The record of the result in a folder; None unless all of its files are there, as they were saved."""
    manifest = Manifest.read(folder / RECORD)
    return Record.of(manifest) if manifest and manifest.is_whole() else None


def _applicable(row: dict[str, Any]) -> dict[str, Any]:
    return {key: cell for key, cell in row.items() if not (isinstance(cell, float) and math.isnan(cell))}
