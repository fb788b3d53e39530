"""The limits on the time and memory of one run of an engine."""

import resource
from dataclasses import dataclass

from pyanalyzer.errors import InputError, LimitError

SEARCH_SECONDS = 300.0
"""The default time for all the searches of one audit together."""


@dataclass(frozen=True)
class Limits:
    """What one run of an engine may use."""

    seconds: float = 60
    megabytes: int = 4096

    def __post_init__(self) -> None:
        if not 0 < self.seconds <= 1e6 or not 256 <= self.megabytes <= 2**30:
            raise InputError(
                "the time limit must be from 0 to 1,000,000 s, and the memory limit at least 256 MB"
            )

    def out_of_time(self) -> LimitError:
        """Make the error for a run that has hit the time limit."""
        return LimitError(f"stopped at the time limit of {self.seconds:g} s (--max-seconds)")

    def out_of_memory(self) -> LimitError:
        """Make the error for a run that has hit the memory limit."""
        _, ceiling = resource.getrlimit(resource.RLIMIT_AS)
        if 0 <= ceiling < self.megabytes << 20:  # no limit is -1
            return LimitError(f"stopped at the system's memory limit of {ceiling >> 20} MB (ulimit -v)")
        return LimitError(f"stopped at the memory limit of {self.megabytes} MB (--max-memory)")
