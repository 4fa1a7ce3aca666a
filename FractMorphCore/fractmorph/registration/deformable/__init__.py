"""The deformable stages: a discrete search for large motion, and the solver that refines a field."""
