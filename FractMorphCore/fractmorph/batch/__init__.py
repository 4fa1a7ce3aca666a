"""Many pairs in one run, on this machine or a Dask cluster. Only the workers load torch."""

from .run import Cohort, register_batch

__all__ = ["Cohort", "register_batch"]
