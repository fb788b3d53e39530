"""Searches that can be paused, and ways to run one for a while.

Effort is counted in work and not in time wherever it can be, so that the same input gives the same result.
"""

import time
from collections.abc import Iterator

Resumable = Iterator[int]
"""A search that yields, now and then, the work done since it last did. The caller may stop at any yield."""


def limit_work(search: Resumable, most_work: int) -> Resumable:
    """Go on with a search until it ends or has done this much more work, and yield its work."""
    for work in search:
        yield work
        most_work -= work
        if most_work <= 0:
            return


def spend_work(search: Resumable, most_work: int) -> None:
    """Go on with a search until it ends or has done this much more work."""
    for _ in limit_work(search, most_work):
        pass


def spend_seconds(search: Resumable, seconds: float) -> None:
    """Go on with a search until it ends or the time is up."""
    deadline = time.monotonic() + seconds
    for _ in search:
        if time.monotonic() >= deadline:
            return
