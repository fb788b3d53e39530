"""Combine the types that a value has on different paths: in two branches, or in two iterations."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pyanalyzer.analyses.shapes.dims import Cause, Causes, Dim, Unknown
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo, common


def join(infos: Sequence[TensorInfo], cause: Cause, condition_causes: Causes = frozenset()) -> TensorInfo:
    """Return what holds of each of `infos`.

    What they disagree on is unknown because of `cause`. If they are not fully known themselves, or the
    condition that chooses among them is not, those causes come first, since mending them may settle it.
    """
    joined = common(infos)
    if joined in infos:
        return joined
    earlier_causes = frozenset().union(*(info.causes for info in infos)) or condition_causes
    return _with_cause(joined, cause, earlier_causes)


def widen(old: TensorInfo, new: TensorInfo, cause: Cause) -> TensorInfo:
    """Return a type for all iterations, given that of two. A size that changes loses its bounds."""
    joined = common([old, new]).without_content()
    shape = joined.shape and tuple(Unknown() if isinstance(dim, Unknown) else dim for dim in joined.shape)
    return _with_cause(replace(joined, shape=shape), cause)


def covers(old: TensorInfo, new: TensorInfo, varying: set[Dim]) -> bool:
    """Say whether all that `old` claims also holds of `new`. A dim in `varying` can be any size."""
    if not old.dtype:
        return True
    if old.type_name != new.type_name or (old.items is not None and old.items != new.items):
        return False
    if old.shape is None:
        return True
    if new.shape is None or len(old.shape) != len(new.shape):
        return False
    return all(
        old_dim == new_dim or isinstance(old_dim, Unknown) or old_dim in varying
        for old_dim, new_dim in zip(old.shape, new.shape, strict=True)
    )


def _with_cause(info: TensorInfo, cause: Cause, earlier_causes: Causes = frozenset()) -> TensorInfo:
    """Explain each unknown of `info` by `earlier_causes`, or by `cause` if there are none."""

    def causes_at(axis: int | None) -> Causes:
        return earlier_causes or frozenset([cause._replace(axis=None if info.containers else axis)])

    shape = info.shape and tuple(
        replace(dim, causes=causes_at(axis)) if isinstance(dim, Unknown) else dim
        for axis, dim in enumerate(info.shape)
    )
    is_type_open = shape is None or info.containers
    return replace(info, shape=shape, type_causes=causes_at(None) if is_type_open else frozenset())
