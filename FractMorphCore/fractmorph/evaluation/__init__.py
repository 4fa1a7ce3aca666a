"""Scores of any transform: overlap and surface distances of labels, landmark error, and folds. Needs no torch."""

from .comparison import Comparison, compare
from .differences import PairedTest, paired_test
from .evaluating import evaluate
from .overlap import Agreement
from .scores import JacobianScores, LandmarkScores, Scores, SegmentScores

__all__ = [
    "Agreement",
    "Comparison",
    "JacobianScores",
    "LandmarkScores",
    "PairedTest",
    "Scores",
    "SegmentScores",
    "compare",
    "evaluate",
    "paired_test",
]
