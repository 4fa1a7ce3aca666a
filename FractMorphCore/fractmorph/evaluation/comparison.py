"""Two sets of results on the same cases, compared by paired t-tests."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import notebook
from ..errors import InputError
from ..files import PathLike
from ..io.batch_tables import BatchScores, CaseScores, ScoreRow, read_batch_scores
from ..io.tables import write_table
from .conclusion import conclude
from .differences import SCORES, Difference, PairedTest, paired_test

_BEFORE = ("dice_before", "landmark_median_before_mm")


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` returns: a paired test of batch B against batch A for every score."""

    TITLES = ("Cases", "A", "B", "B - A", "95% interval", "p", "Note")

    names: tuple[str, str]
    """Of A and B."""
    paired: list[str]
    """The ids of the cases with a result in both."""
    left_out: dict[str, str]
    """Every other case, and why."""
    differences: list[Difference]
    remarks: list[str]
    warnings: list[str]
    """Reasons why the comparison may not be fair."""
    conclusion: list[str]
    """In sentences. The first says which batch is better and by how much, and the others how the two differ."""

    def test(self, score: str = "dice_after", structure: str | None = None) -> PairedTest:
        """The test of one score, over whole cases or for one structure. Raises `KeyError` if it was not compared."""
        return {(row.score, row.structure): row.test for row in self.differences}[score, structure]

    def write_table(self, path: PathLike) -> None:
        """Write the differences as a CSV file, with empty cells where nothing could be tested."""
        header = ("score", "segment", "cases", "mean_a", "mean_b", "difference", "low_95", "high_95", "p", "note")
        rows = []
        for row in self.differences:
            test = row.test
            outcome = (None,) * 3 if math.isnan(test.p) else (*test.interval, test.p)
            rows.append(
                (row.score, row.structure, test.count, test.mean_a, test.mean_b, test.difference, *outcome, row.note)
            )
        write_table(Path(path), header, rows)

    def __repr__(self) -> str:
        return f"<Comparison of {len(self.paired)} cases. A is {self.names[0]}, and B is {self.names[1]}>"

    def _repr_png_(self) -> bytes:
        first = self.differences[0]
        title = SCORES[first.score].title
        cases = list(zip(first.test.a, first.test.b, strict=True))
        return notebook.paired_png(repr(self), (f"{title} of A", f"{title} of B"), cases)


def compare(a: PathLike, b: PathLike) -> Comparison:
    """Compare two batches of the same cases, by a paired t-test of each score.

    Args:
        a: The output folder of one batch, or its summary.csv.
        b: That of the other. Differences are B − A.

    Returns:
        The tests. A case without a result in both batches is listed in its `left_out`.

    Raises:
        InputError: No case has a result in both.
    """
    batches = [read_batch_scores(Path(path), (*SCORES, *_BEFORE)) for path in (a, b)]
    cases = dict.fromkeys(case for batch in batches for case in (*batch.cases, *batch.unfinished))
    left_out = {case: why for case in cases if (why := _why_left_out(case, batches))}
    pairs = {case: (batches[0].cases[case], batches[1].cases[case]) for case in cases if case not in left_out}
    if not pairs:
        raise InputError(f"No case has a result in both {a} and {b}. Cases pair by id, so run both on one table.")
    definitions = {side.hd95 for pair in pairs.values() for side in pair} - {""}
    scores = [score for score in SCORES if score != "hd95_after_mm" or len(definitions) < 2]
    structures = dict.fromkeys(name for pair in pairs.values() for side in pair for name in side.structures)
    differences = [
        difference
        for score in scores
        for structure in (None, *structures)
        if (difference := _difference(score, structure, pairs, len(left_out)))
    ]
    # A case that has no result in either batch favours neither.
    in_neither = {case: why for case, why in left_out.items() if not any(case in batch.cases for batch in batches)}
    in_one = {case: why for case, why in left_out.items() if case not in in_neither}
    warnings = list(_warnings(pairs, in_one))
    if len(definitions) > 1:
        warnings.append("HD95 is not compared, because the two define it differently. Run both with the same --hd95.")
    remarks = list(_remarks(differences, batches))
    if in_neither:
        remarks.append(f"Left out, with a result in neither batch: {_listed(in_neither)}.")
    names, conclusion = (batches[0].name, batches[1].name), conclude(differences, batches)
    return Comparison(names, list(pairs), left_out, differences, remarks, warnings, conclusion)


_Pair = tuple[CaseScores, CaseScores]


def _why_left_out(case: str, batches: Sequence[BatchScores]) -> str:
    return "; ".join(
        f"{batch.unfinished.get(case, 'not')} in {side}"
        for side, batch in zip("AB", batches, strict=True)
        if case not in batch.cases
    )


def _difference(score: str, structure: str | None, pairs: dict[str, _Pair], left_out: int) -> Difference | None:
    scored = {case: _rows_with(score, structure, pair) for case, pair in pairs.items()}
    both = {case: rows for case, rows in scored.items() if len(rows) == 2}
    if not both:
        return None
    rows_a, rows_b = zip(*both.values(), strict=True)
    source, notes = SCORES[score].source, []
    steered = [name for n, name in enumerate("AB") if any(source in pair[n].steered for pair in pairs.values())]
    if steered:
        notes.append(f"not independent: {source} steered {' and '.join(steered)}")
    missed = [sum(row.missed for row in rows) for rows in (rows_a, rows_b)]
    if source == "labels" and any(missed):
        notes.append(f"missed: {missed[0]} in A, {missed[1]} in B")
    if unused := left_out + sum(len(rows) == 1 for rows in scored.values()):
        notes.append(f"left out: {unused}")
    test = paired_test([row.values[score] for row in rows_a], [row.values[score] for row in rows_b])
    return Difference(score, structure, test, "; ".join(notes), tuple(both), is_independent=not steered)


def _rows_with(score: str, structure: str | None, pair: _Pair) -> list[ScoreRow]:
    rows = [side.whole if structure is None else side.structures.get(structure) for side in pair]
    return [row for row in rows if row and score in row.values]


def _listed(left_out: dict[str, str]) -> str:
    return ", ".join(f"{case} ({why})" for case, why in left_out.items())


def _warnings(pairs: dict[str, _Pair], left_out: dict[str, str]) -> Iterator[str]:
    if left_out:
        yield f"Left out, because only one batch has a result: {_listed(left_out)}."
    if one_sided := [case for case, (a, b) in pairs.items() if a.whole.values.keys() != b.whole.values.keys()]:
        yield f"Some scores are left out because only one side has them, in: {', '.join(one_sided)}."
    if unlike := [case for case, pair in pairs.items() if not _start_alike(*pair)]:
        yield f"The two differ even before registration, so their scans or labels may differ, in: {', '.join(unlike)}."
    for n, name in enumerate("AB"):
        for source in sorted({source for pair in pairs.values() for source in pair[n].steered}):
            yield f"The {source} steered {name}, so its scores on them are not independent."


def _start_alike(a: CaseScores, b: CaseScores) -> bool:
    if a.structures and b.structures and a.structures.keys() != b.structures.keys():
        return False
    shared = [key for key in _BEFORE if key in a.whole.values and key in b.whole.values]
    return all(math.isclose(a.whole.values[key], b.whole.values[key], abs_tol=0.005) for key in shared)


def _remarks(differences: Sequence[Difference], batches: Sequence[BatchScores]) -> Iterator[str]:
    yield "Each p is from a two-sided paired t-test over cases, and is not corrected for the number of tests."
    if any(math.isnan(row.test.p) for row in differences):
        yield "There is no p for a single case, or where the difference is the same in every case."
    if any("missed" in row.note for row in differences):
        yield "A missed structure counts, with Dice 0 and the image's diagonal as its distance."
    for batch in batches:
        if any("dice_after" in case.whole.values and not case.structures for case in batch.cases.values()):
            yield f"Single structures are not compared without the segments.csv of {batch.name}."
