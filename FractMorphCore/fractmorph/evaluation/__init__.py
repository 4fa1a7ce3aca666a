"""Scores of any transform: overlap and surface distances of labels, landmark error, and folds. Needs no torch."""

from .overlap import Agreement
from .scores import JacobianScores, LandmarkScores, Scores, SegmentScores
from .scoring import evaluate

__all__ = ["Agreement", "JacobianScores", "LandmarkScores", "Scores", "SegmentScores", "evaluate"]
