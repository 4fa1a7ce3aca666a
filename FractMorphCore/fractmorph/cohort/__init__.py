"""What became of the cases of a batch, as the terminal, the tables and the report all show it."""

from .outcomes import Outcome
from .ranking import most_doubtful_first

__all__ = ["Outcome", "most_doubtful_first"]
