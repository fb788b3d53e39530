"""Of the causes of an unbounded size, pick those that the user must act on."""

from __future__ import annotations

from functools import cache
from math import inf

from pyanalyzer.analyses.shapes.dims import Cause, Causes, Dim, Unknown, causes_of, most
from pyanalyzer.analyses.shapes.state import InferenceState
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo

_AT_AN_AXIS = ("data", "loop", "branches")
"""The kinds of cause whose subject is a value, and which may name one of its axes."""


class BlockingCauses:
    """Leaves out the causes that have a bound already, and those that will get one from other causes."""

    def __init__(self, state: InferenceState) -> None:
        self._state = state
        self._blocks = cache(self._is_blocking)

    def of(self, info: TensorInfo) -> Causes:
        """Return what keeps a value from having a bound, or all its causes if it has one."""
        if info.most_bytes is not None:
            return info.causes
        return frozenset(filter(self._blocks, info.causes)) or info.causes

    def _is_blocking(self, cause: Cause) -> bool:
        if not self._is_unbounded(cause):
            return False
        if cause.kind != "data":
            return True
        # What a node selects from its input is bounded as soon as that input is.
        causes_of_input = causes_of([self._size_at(cause)]) - {cause}
        return not any(map(self._is_unbounded, causes_of_input))

    def _is_unbounded(self, cause: Cause) -> bool:
        return most(self._size_at(cause)) == inf

    def _size_at(self, cause: Cause) -> Dim:
        """Return the number that a cause leaves open. It is unknown if the cause is about no one number."""
        if cause.kind == "dim":
            return self._state.presets.dims[cause.subject]
        if cause.kind not in ("content", *_AT_AN_AXIS):
            return Unknown()
        origin: TensorInfo = self._state.infos[cause.subject] or TensorInfo()
        if cause.kind == "content":
            return Unknown(*origin.range)
        shape = origin.shape or ()
        return shape[cause.axis] if cause.axis is not None and cause.axis < len(shape) else Unknown()
