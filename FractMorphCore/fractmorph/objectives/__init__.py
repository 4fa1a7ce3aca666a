"""Similarity and regularity terms, for refinement and for training."""
