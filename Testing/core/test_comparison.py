"""Two batches compared by paired t-tests."""

import csv
import math
from dataclasses import replace

import numpy as np
import pytest

import fractmorph
from fractmorph import InputError, Settings
from fractmorph.batch.summary import write_tables
from fractmorph.cli import main
from fractmorph.cohort import Outcome
from fractmorph.evaluation import Agreement, Scores, SegmentScores, paired_test
from fractmorph.registration.record import Record
from known_results import known_result

# Student's own example (1908): hours of sleep that ten patients gained with each of two drugs.
SLEEP = np.array(
    [[0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0], [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]]
)
A, B = ({f"{n:03}": 0.8 + gain / 100 for n, gain in enumerate(gains)} for gains in SLEEP)


def batch(folder, dice_by_case, dice_before=0.4, **marks):
    """The tables of a batch with two structures. The first has the given Dice, which is an error if it is text."""
    outcomes = []
    for case, dice in dice_by_case.items():
        if isinstance(dice, str):
            outcomes.append(Outcome(case, error=dice))
            continue
        before = Agreement(dice_before, 9, 4, 1, 1)
        afters = {"<b>": Agreement(dice, 10 - 9 * dice, 1, 1, float(dice > 0)), "=1+1": Agreement(0.5, 3, 1, 1, 1)}
        scores = Scores([SegmentScores(name, before, after, 1) for name, after in afters.items()], **marks)
        outcomes.append(Outcome(case, case, Record(scores=scores, similarity=(0.1, dice))))
    write_tables(folder, outcomes)
    return folder


def test_a_comparison_and_a_cohort_show_a_picture_in_a_notebook(tmp_path):
    comparison = fractmorph.compare(batch(tmp_path / "a", A), batch(tmp_path / "b", B))
    cohort = fractmorph.Cohort([Outcome("1", "1", Record(similarity=(0.1, 0.6))), Outcome("2", error="Lost.")], 0, [])
    assert repr(comparison).startswith("<Comparison of 10 cases.")
    assert repr(cohort) == "<Cohort of 2 cases: 1 failed, 0 doubtful>"
    assert comparison._repr_png_()[:4] == cohort._repr_png_()[:4] == b"\x89PNG"


def test_the_paired_test_gives_students_published_answer():
    test = paired_test(*SLEEP)
    assert (test.count, test.mean_a, test.mean_b, test.difference) == pytest.approx((10, 0.75, 2.33, 1.58))
    assert (*test.interval, test.p) == pytest.approx((0.7001, 2.4599, 0.002833), rel=1e-3)


@pytest.mark.parametrize(("a", "b"), [([1], [2]), ([0, 0], [0, 0]), ([0.1, 0.7, 0.2], [0.2, 0.8, 0.3])])
def test_there_is_no_p_without_spread(a, b):
    assert math.isnan(paired_test(a, b).p)


@pytest.mark.parametrize(("a", "b"), [([], []), ([1, 2], [1]), ([1, 2], [1, math.nan])])
def test_what_is_not_a_list_of_pairs_is_refused(a, b):
    with pytest.raises(InputError, match="equally long"):
        paired_test(a, b)


def test_cases_pair_by_id_overall_and_for_each_structure(tmp_path):
    a, b = batch(tmp_path / "a", A), batch(tmp_path / "b", dict(reversed(B.items())))
    for table in b.iterdir():
        table.write_text(table.read_text().replace(",", ";").replace(".", ",").replace("True", "TRUE"), "utf-8-sig")
    comparison = fractmorph.compare(a, b / "summary.csv")
    assert (comparison.paired, comparison.warnings) == (list(A), [])
    for score, structure, difference in (
        ("dice_after", None, 0.0079),
        ("dice_after", "<b>", 0.0158),
        ("hd95_after_mm", "<b>", -0.1422),
    ):
        test = comparison.test(score, structure)
        assert (test.difference, test.p) == pytest.approx((difference, 0.002833), rel=1e-3)
    assert comparison.test("dice_after", "=1+1").difference == 0


def test_failures_misses_and_steering_are_all_reported(tmp_path):
    a = batch(tmp_path / "a", A | {"extra": 0.9})
    comparison = fractmorph.compare(a, batch(tmp_path / "b", B | {"001": "Damaged.", "002": 0}, labels_steered=True))
    assert comparison.left_out == {"001": "failed in B", "extra": "not in B"}
    assert "001 (failed in B), extra (not in B)" in comparison.warnings[0]
    assert comparison.test("dice_after", "<b>").b[1] == 0
    notes = {(row.score, row.structure): row.note for row in comparison.differences}
    assert notes["dice_after", "<b>"] == "not independent: labels steered B; missed: 0 in A, 1 in B; left out: 2"
    assert notes["similarity_after", None] == "left out: 2"


@pytest.mark.parametrize(
    ("first", "second", "marks", "verdict"),
    [
        (A, B, {}, "B (b) is better: its mean Dice is 0.0079 higher (0.6617 against 0.6538) over 10 cases"),
        (B, A, {}, "A (a) is better: its mean Dice is 0.0079 higher (0.6617 against 0.6538) over 10 cases"),
        (A, A, {}, "Neither batch is better: both have a mean Dice of 0.6538."),
        ({"1": 0.5, "2": 0.8}, {"1": 0.7, "2": 0.7}, {}, "Neither batch is clearly better. In B (b) the mean Dice"),
        ({"1": 0.5}, {"1": 0.7}, {}, "B (b) is ahead: its mean Dice is 0.1000 higher (0.6000 against 0.5000), but one"),
        (A, B, {"labels_steered": True}, "B (b) makes the images more alike: its mean similarity is 0.0158 higher"),
    ],
)
def test_the_conclusion_claims_no_more_than_the_scores_show(tmp_path, monkeypatch, first, second, marks, verdict):
    monkeypatch.chdir(tmp_path)
    batch(tmp_path / "a", first)
    batch(tmp_path / "b", second, **marks)
    assert fractmorph.compare("a", "b").conclusion[0].startswith(verdict)


def test_the_conclusion_says_how_the_batches_differ(tmp_path):
    a, b = batch(tmp_path / "a", A | {"hard": 0.4}), batch(tmp_path / "b", B | {"hard": "Damaged."})
    for folder, settings in ((a, Settings()), (b, Settings(preset="best", model="models/liver.safetensors"))):
        replace(known_result(), settings=settings).save(folder / "003")
    assert fractmorph.compare(a, b).conclusion[1:] == [
        "They were run differently: model is none in A and liver.safetensors in B; "
        "preset is balanced in A and best in B.",
        "B failed in 1 of the cases that the other finished, which its scores do not show.",
        "A has the better Dice in 0 of the 10 cases, and B in 9. The worst case has 0.6420 in A, and 0.6495 in B.",
        "Of the other scores, B is better in HD95 (by 0.07 mm) and similarity (by 0.0158).",
        "B has a clearly higher Dice in 1 of the 2 structures: <b>.",
    ]


def test_batches_that_were_not_scored_alike_are_not_passed_off_as_comparable(tmp_path):
    comparison = fractmorph.compare(batch(tmp_path / "a", A), batch(tmp_path / "b", B, 0.6, hd95="slicerrt"))
    assert "hd95_after_mm" not in {row.score for row in comparison.differences}
    assert "differ even before registration" in comparison.warnings[0]
    assert "HD95 is not compared" in comparison.warnings[1]


def test_the_command_prints_the_test_and_writes_a_table_or_box_plots(tmp_path, capsys):
    a, b = str(batch(tmp_path / "a", A)), str(batch(tmp_path / "b", B | {"<i>": "Damaged."}))
    assert main(["evaluate", a, b, "-o", str(tmp_path / "c.csv")]) == 0
    printed = capsys.readouterr()
    assert "+0.0079 +0.0035 to +0.0123 0.0028" in " ".join(printed.out.split())
    assert f"B ({b}) is better" in " ".join(printed.out.split())
    # A case that neither batch finished is named, and does not make the comparison unfair.
    assert "<i> (not in A; failed in B)" in " ".join(printed.out.split())
    assert not printed.err
    rows = list(csv.DictReader((tmp_path / "c.csv").read_text().splitlines()))
    assert [row["segment"] for row in rows[:3]] == ["", "<b>", "'=1+1"]
    assert float(rows[1]["high_95"]) == pytest.approx(0.024599, rel=1e-4)

    assert main(["evaluate", "--compare", a, b, "-o", str(tmp_path / "c.html")]) == 0
    page = (tmp_path / "c.html").read_text("utf-8")
    assert page.count("<figure") == 2
    assert "&lt;i&gt; (not in A; failed in B)" in page
    assert '<td class="name">&lt;b&gt;</td>' in page


def test_the_command_names_what_cannot_be_compared(tmp_path, capsys):
    a, other = batch(tmp_path / "a", A), batch(tmp_path / "other", {"x": 0.5})
    for arguments, message in (
        ((a, other), "No case has a result in both"),
        ((a, tmp_path), "is not the output of a batch"),
        ((a,), "two batches to compare"),
        ((a, a, "--fixed-labels", a), "no other input"),
        ((a, a, "-o", a / "segments.csv", "--overwrite"), "also an input"),
    ):
        assert main(["evaluate", *map(str, arguments)]) == 1
        assert message in capsys.readouterr().err
