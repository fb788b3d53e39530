"""Advises on a limit that the engine meets while it answers a question about memory.

The engine's own advice is to narrow a query, which the user of `plan`, `check` or `reuse` has not written.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE
from pyanalyzer.errors import LimitError


@contextmanager
def advice_on_limits(reasoner: Reasoner, task: str) -> Iterator[None]:
    """Replace the advice of a LimitError from this block. `task` says what was being done, as "planning"."""
    try:
        yield
    except LimitError as error:
        raise LimitError(error.limit, _advice(reasoner, task)) from None


def _advice(reasoner: Reasoner, task: str) -> str:
    remedies = ["raise that limit"]
    if reasoner.solver.engine == "clingo":
        remedies.append("use --engine souffle")
    count = reasoner.model.count(NODE)
    if len(reasoner.rows("on_stream")) < count:
        remedies.append("give every node a stream with --schedule, since nodes on no stream cost the most")
    size = f" for {count:,} nodes" if count else ""  # a list of buffers has none
    return f"{task}{size} needs more: {', or '.join(remedies)}"
