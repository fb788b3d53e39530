"""Keep Python's cycle collector out of code that builds millions of rows."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Turn the cycle collector off during the block.

    Rows hold no cycles, yet the collector scans them again and again as more are made. On a model of
    20,000 nodes, that took half the time of planning. Use this only where rows are built.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
