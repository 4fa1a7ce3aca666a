"""Training a model on a cases table."""
