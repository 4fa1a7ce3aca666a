"""Running a model on whole scans: locating its anatomy, accepting or refusing its answer, and blending that in."""
