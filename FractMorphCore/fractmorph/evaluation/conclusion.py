"""Which of two batches is better, by how much, and how they differ, in sentences that any console can show."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from ..io.batch_tables import BatchScores
from ..manifest import Manifest
from .differences import SCORES, Difference
from .pairing import structure_title

# The scores of accuracy, with the one that decides first.
_ACCURACY = ("dice_after", "landmark_median_after_mm")
_SIMILARITY = "similarity_after"
_MOST_NAMED_STRUCTURES = 5


def conclude(differences: Sequence[Difference], batches: Sequence[BatchScores]) -> list[str]:
    """The verdict comes first."""
    overall = {row.score: row for row in differences if row.structure is None}
    accuracy = [overall[score] for score in _ACCURACY if score in overall]
    independent = [row for row in accuracy if row.is_independent]
    deciding = next(iter(independent), overall.get(_SIMILARITY))
    if deciding is None:
        return ["The two batches share no score that can tell which is better.", *_how_they_ran(batches)]
    names = {side: f"{side} ({batch.name})" for side, batch in zip("AB", batches, strict=True)}
    # Two scores of accuracy may disagree, or only the second may tell the batches apart.
    deciding = next((row for row in independent if row.clearly_better), deciding)
    disagree = {row.clearly_better for row in independent} >= {"A", "B"}
    sentences = [_verdict(deciding, names, disagree=disagree)]
    if not independent:
        sentences.append("With no independent labels or landmarks, nothing shows which of the two is more accurate.")
    sentences += _how_they_ran(batches)
    sentences += _failures(batches)
    if len(deciding.cases) > 1 and deciding.test.a != deciding.test.b:
        sentences.append(_case_by_case(deciding))
    sentences += _other_scores([row for row in overall.values() if row is not deciding and row.is_independent])
    if deciding.score == "dice_after":
        sentences += _structures([row for row in differences if row.score == deciding.score and row is not deciding])
    return sentences


def _verdict(row: Difference, names: dict[str, str], *, disagree: bool) -> str:
    score, test = SCORES[row.score], row.test
    if not row.leader:
        return f"Neither batch is better: both have a mean {score.name} of {score.text(test.mean_a)}."
    better, worse = (test.mean_a, test.mean_b) if row.leader == "A" else (test.mean_b, test.mean_a)
    lead = (
        f"mean {score.name} is {score.text(abs(test.difference))} {'higher' if score.higher_is_better else 'lower'} "
        f"({score.text(better)} against {score.text(worse)})"
    )
    leader = names[row.leader]
    if math.isnan(test.p):
        why = "one case is too few for a test" if test.count == 1 else "it leads by the same amount in every case"
        return f"{leader} is ahead: its {lead}, but {why}."
    evidence = f"over {test.count} cases, with p = {test.p:.2g}"
    if not row.clearly_better:
        return f"Neither batch is clearly better. In {leader} the {lead} {evidence}, which may be chance."
    if disagree:
        return f"The labels and the landmarks disagree on which is better. In {leader} the {lead} {evidence}."
    claim = "makes the images more alike" if row.score == _SIMILARITY else "is better"
    return f"{leader} {claim}: its {lead} {evidence}."


def _case_by_case(row: Difference) -> str:
    score, test = SCORES[row.score], row.test
    sign = 1 if score.higher_is_better else -1
    gains = sign * np.subtract(test.b, test.a)
    wins_a, wins_b = np.count_nonzero(gains < 0), np.count_nonzero(gains > 0)
    worst_a, worst_b = (score.text(min(values, key=lambda value: sign * value)) for values in (test.a, test.b))
    return (
        f"A has the better {score.name} in {wins_a} of the {test.count} cases, and B in {wins_b}. "
        f"The worst case has {worst_a} in A, and {worst_b} in B."
    )


def _other_scores(rows: Sequence[Difference]) -> Iterator[str]:
    for side in "AB":
        leads = [
            f"{SCORES[row.score].name} (by {SCORES[row.score].text(abs(row.test.difference))})"
            for row in rows
            if row.clearly_better == side
        ]
        if leads:
            yield f"Of the other scores, {side} is better in {_and(leads)}."


def _structures(rows: Sequence[Difference]) -> Iterator[str]:
    largest_first = sorted(rows, key=lambda row: -abs(row.test.difference))
    for side in "AB":
        titles = [structure_title(str(row.structure)) for row in largest_first if row.clearly_better == side]
        if titles and len(rows) > 1:
            named = titles[:_MOST_NAMED_STRUCTURES] + ["others"] * (len(titles) > _MOST_NAMED_STRUCTURES)
            yield f"{side} has a clearly higher Dice in {len(titles)} of the {len(rows)} structures: {_and(named)}."


def _failures(batches: Sequence[BatchScores]) -> Iterator[str]:
    for side, own, other in zip("AB", batches, reversed(batches), strict=True):
        if count := sum(fate == "failed" and case in other.cases for case, fate in own.unfinished.items()):
            yield f"{side} failed in {count} of the cases that the other finished, which its scores do not show."


def _how_they_ran(batches: Sequence[BatchScores]) -> Iterator[str]:
    a, b = map(_method, batches)
    if not (a and b):
        yield "Their settings are not known, because the folders of their cases are not beside both tables."
        return
    differing = [_differing_setting(name, a[name], b[name]) for name in a if name in b and a[name] != b[name]]
    yield f"They were run differently: {'; '.join(differing)}." if differing else "They were run with equal settings."


def _method(batch: BatchScores) -> dict[str, Any]:
    """The settings, device and version of a batch, which all its cases share. Empty if no case's record is there."""
    for case in batch.cases.values():
        manifest = case.folder and Manifest.read(case.folder / "result.json")
        if manifest and isinstance(settings := manifest.content.get("settings"), dict):
            version = manifest.content["versions"]["fractmorph"]
            return settings | {"device": manifest.content.get("device"), "FractMorph's version": version}
    return {}


def _differing_setting(name: str, a: Any, b: Any) -> str:
    whole = [value if isinstance(value, str) else str(value).lower() for value in (a, b)]
    # A model's file is named without its folders, unless only those differ.
    short = [PureWindowsPath(text).name for text in whole]
    shown = short if short[0] != short[1] else whole
    return f"{name.replace('_', ' ')} is {shown[0]} in A and {shown[1]} in B"


def _and(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else parts[0]
