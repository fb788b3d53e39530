"""A fixture that lets the runs of one test module share their worker processes."""

import pytest

from pyanalyzer.batch.worker_pool import pool


@pytest.fixture(scope="module", autouse=True)
def warm_workers():
    """Starting a worker takes longer than the work on a small model, so stop them only at the end."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pool, "stop", lambda: None)
        yield
    pool.stop()
