"""Reports on a pair and on a cohort, each one HTML file that needs no network and no other file."""

from .cohort import COHORT_REPORT_START, link_to_cohort, write_cohort_report
from .pair import write_pair_report

__all__ = ["COHORT_REPORT_START", "link_to_cohort", "write_cohort_report", "write_pair_report"]
