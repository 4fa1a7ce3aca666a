"""Which cases of a cohort come first, and the reasons given."""

import pytest

from fractmorph.cohort import Outcome, most_doubtful_first
from fractmorph.evaluation import JacobianScores, LandmarkScores
from report_cases import outcome, structure


def scored(name, dice=(0.5, 0.9), error_mm=(5, 1), sd_log=0.3, folds_pct=0.0):
    """Pairs are before and after."""
    return outcome(
        name,
        segments=[structure("1", dice[1], dice_before=dice[0])],
        landmarks=LandmarkScores(("A",), error_mm[:1], error_mm[1:]),
        jacobian=JacobianScores(folds_pct, 0.5, 2, sd_log),
    )


def with_twenty_structures(name, **seventh):
    segments = [structure(str(label), 0.9) for label in range(1, 21)]
    segments[6] = structure("7", **{"dice": 0.9} | seventh)
    return outcome(name, segments=segments)


def test_without_labels_the_least_alike_and_the_warned_come_first():
    ordinary = [outcome(f"fine {n}", 0.80 + n / 100) for n in range(6)]
    odd = [Outcome("later"), outcome("warned", 0.9, ["Check it."]), outcome("unlike", 0.4), Outcome("bad", error="No.")]
    doubts = most_doubtful_first(ordinary[::-1] + odd)
    assert [doubt.outcome.id for doubt in doubts] == ["bad", "unlike", "warned", *(o.id for o in ordinary), "later"]
    assert [doubt.outcome.id for doubt in doubts if doubt.reasons] == ["unlike", "warned"]
    explanations = {doubt.outcome.id: doubt.explanation for doubt in doubts}
    assert (explanations["bad"], explanations["warned"]) == ("No.", "Check it.")
    assert explanations["fine 0"].startswith("Its weakest score is the similarity (0.80; the median is 0.8")
    assert explanations["fine 5"] == "None of its scores is worse than the cohort's median."
    assert "not reached" in explanations["later"]


@pytest.mark.parametrize(
    ("scores", "reason"),
    [
        ({"dice": (0.2, 0.4)}, "Low Dice"),
        ({"dice": (0.95, 0.9)}, "Dice fell from 0.95 to 0.90"),
        ({"error_mm": (9, 6)}, "Large landmark error"),
        ({"error_mm": (0.2, 1)}, "landmark error rose"),
        ({"sd_log": 1.2}, "Uneven volume change"),
        ({"folds_pct": 0.01}, "folds in 0.01%"),
    ],
)
def test_each_sign_of_failure_gives_its_reason(scores, reason):
    first, second, *_ = most_doubtful_first([*map(scored, "abcde"), scored("x", **scores)])
    assert (first.outcome.id, len(first.reasons), second.reasons) == ("x", 1, [])
    assert reason in first.reasons[0]


@pytest.mark.parametrize(
    ("others", "seventh", "reasons"),
    [
        ("abcde", {"dice": 0.55}, ["One structure failed: Label 7 (Dice 0.55; the median is 0.90)."]),
        (
            "a",
            {"dice": 0.31, "warped_ml": 50},
            ["One structure failed: Label 7 (Dice 0.31; 5 times its fixed volume)."],
        ),
        ("abcde", {"dice": 0.8}, []),
    ],
)
def test_one_structure_that_a_mean_would_hide_puts_its_case_first(others, seventh, reasons):
    cases = [*map(with_twenty_structures, others), with_twenty_structures("x", **seventh)]
    first, second, *_ = most_doubtful_first(cases)
    assert (first.outcome.id, first.reasons, second.reasons) == ("x", reasons, [])
    assert "Label 7" in first.explanation
