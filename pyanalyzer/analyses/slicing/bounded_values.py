"""Find the values that must stay in the model, since the user's bounds refer to them."""

from __future__ import annotations

from pyanalyzer.analyses.shapes.provider import inference_of
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.core.session import Session


def bounded_values(session: Session) -> set[int]:
    """Return each value that a bound names, and the first value that declares each bounded dim."""
    bounds = session.settings.bounds
    if not bounds:
        return set()
    names = {*bounds, *(name.rpartition("[")[0] for name in bounds)}
    values = {value for value, name in enumerate(session.model.names(VALUE)) if name in names}
    first_with_dim: dict[object, int] = {}
    for value, info in sorted(inference_of(session).shape_functions.declared().items()):
        for dim in info.shape or ():
            first_with_dim.setdefault(dim, value)
    return values | {first_with_dim[name] for name in bounds if name in first_with_dim}
