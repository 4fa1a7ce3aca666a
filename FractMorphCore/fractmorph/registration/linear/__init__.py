"""The linear stage: a search for rough poses, and their rigid and affine fits."""
