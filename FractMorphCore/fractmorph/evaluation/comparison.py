"""Two sets of results on the same cases, compared by paired t-tests."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from .. import notebook
from ..errors import InputError
from ..files import PathLike
from ..io.batch_tables import BatchScores, CaseScores, read_batch_scores
from ..io.tables import write_table


@dataclass(frozen=True)
class PairedTest:
    """B against A, in the units of the values. The interval and p are NaN where nothing can be tested."""

    a: tuple[float, ...] = field(repr=False)
    b: tuple[float, ...] = field(repr=False)
    count: int
    mean_a: float
    mean_b: float
    difference: float
    """The mean of B − A."""
    interval: tuple[float, float]
    """The difference's 95% confidence interval."""
    p: float
    """The two-sided p-value."""


def paired_test(a: ArrayLike, b: ArrayLike) -> PairedTest:
    """Student's paired t-test of two equally long lists of finite numbers. One pair, or no spread, gives no p."""
    from scipy import stats

    a, b = np.asarray(a, float), np.asarray(b, float)
    if a.ndim != 1 or a.shape != b.shape or not a.size or not np.isfinite([a, b]).all():
        raise InputError("A paired test needs two equally long lists of finite numbers.")
    interval, p = (math.nan, math.nan), math.nan
    # A spread that is only rounding would make any difference look certain.
    if np.ptp(b - a) > 1e-12 * np.abs([a, b]).max():
        test = stats.ttest_rel(b, a)
        low, high = test.confidence_interval(0.95)
        interval, p = (float(low), float(high)), float(test.pvalue)
    means = float(a.mean()), float(b.mean()), float((b - a).mean())
    return PairedTest(tuple(a.tolist()), tuple(b.tolist()), a.size, *means, interval, p)


@dataclass(frozen=True)
class Score:
    title: str
    decimals: int
    source: str = ""
    """'labels' or 'landmarks', if it is measured on something that can also steer a registration."""


SCORES = {
    "dice_after": Score("Dice", 4, "labels"),
    "hd95_after_mm": Score("HD95 (mm)", 2, "labels"),
    "mean_distance_after_mm": Score("Mean distance (mm)", 2, "labels"),
    "merged_dice_after": Score("Dice of all merged", 4, "labels"),
    "landmark_median_after_mm": Score("Median landmark error (mm)", 2, "landmarks"),
    "similarity_after": Score("Similarity", 4),
    "folds_pct": Score("Folds (%)", 3),
    "jacobian_sd_log": Score("SD of log Jacobian", 3),
    "seconds": Score("Time (s)", 2),
}
"""What is compared, by its column in a batch's tables."""

_BEFORE = ("dice_before", "landmark_median_before_mm")


@dataclass(frozen=True)
class Difference:
    score: str
    """One of `SCORES`."""
    structure: str | None
    """None for whole cases, whose overlap scores are means over their structures."""
    test: PairedTest
    note: str

    def cells(self) -> list[str]:
        """For people, under `Comparison.TITLES`. ASCII, which every Windows console can show."""
        test, decimals = self.test, SCORES[self.score].decimals
        means = [f"{test.mean_a:.{decimals}f}", f"{test.mean_b:.{decimals}f}", f"{test.difference:+.{decimals}f}"]
        if math.isnan(test.p):
            return [str(test.count), *means, "", "", self.note]
        interval = " to ".join(f"{end:+.{decimals}f}" for end in test.interval)
        return [str(test.count), *means, interval, f"{test.p:#.2g}", self.note]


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
        if (difference := _difference(score, structure, list(pairs.values()), len(left_out)))
    ]
    warnings = list(_warnings(pairs, left_out))
    if len(definitions) > 1:
        warnings.append("HD95 is not compared, because the two define it differently. Run both with the same --hd95.")
    remarks = list(_remarks(differences, batches))
    return Comparison((batches[0].name, batches[1].name), list(pairs), left_out, differences, remarks, warnings)


_Pair = tuple[CaseScores, CaseScores]


def _why_left_out(case: str, batches: Sequence[BatchScores]) -> str:
    return "; ".join(
        f"{batch.unfinished.get(case, 'not')} in {side}"
        for side, batch in zip("AB", batches, strict=True)
        if case not in batch.cases
    )


def _difference(score: str, structure: str | None, pairs: Sequence[_Pair], left_out: int) -> Difference | None:
    rows = [[side.whole if structure is None else side.structures.get(structure) for side in pair] for pair in pairs]
    scored = [[row for row in pair if row and score in row.values] for pair in rows]
    if not (both := [pair for pair in scored if len(pair) == 2]):
        return None
    source, notes = SCORES[score].source, []
    if steered := [name for n, name in enumerate("AB") if any(source in pair[n].steered for pair in pairs)]:
        notes.append(f"not independent: {source} steered {' and '.join(steered)}")
    if source == "labels" and any(missed := [sum(pair[n].missed for pair in both) for n in (0, 1)]):
        notes.append(f"missed: {missed[0]} in A, {missed[1]} in B")
    if unused := left_out + sum(len(pair) == 1 for pair in scored):
        notes.append(f"left out: {unused}")
    values = ([pair[n].values[score] for pair in both] for n in (0, 1))
    return Difference(score, structure, paired_test(*values), "; ".join(notes))


def _warnings(pairs: dict[str, _Pair], left_out: dict[str, str]) -> Iterator[str]:
    if left_out:
        listed = ", ".join(f"{case} ({why})" for case, why in left_out.items())
        yield f"Left out, for want of a result on both sides: {listed}."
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
