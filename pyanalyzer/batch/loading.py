"""Load one model of a run or an audit with its options."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.analyses.shapes.input_axes import InputAxes
from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions
from pyanalyzer.batch.size_names import SIZE_OPTIONS, SizeNames
from pyanalyzer.core.analysis import AnalysisInput
from pyanalyzer.core.dim_formulas import dims_among, mentioned_dims
from pyanalyzer.core.model import Model
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.errors import InputError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.graph import Graph, load, state_of


def load_for_analyses(
    model: Model,
    *,
    rules: Sequence[str],
    patterns: Sequence[object],
    profile: str,
    engine: str,
    options: Mapping[str, Any],
) -> AnalysisInput:
    """Load a model with those of its options that `load` takes. The others are left to the analyses."""
    for_load = {key: value for key, value in options.items() if key not in ANALYSES.options}
    for_load |= _sizes_that_apply(model, options)
    graph = load(model, rules=rules, profile=profile, engine=engine, **for_load)
    return AnalysisInput(graph, state_of(graph).session, patterns, options)


def size_names_of(model: Model, options: Mapping[str, Any]) -> SizeNames:
    """Say which of the sizes in `options` apply to a model, and what else could have been given one."""
    if not any(map(options.get, SIZE_OPTIONS)):
        return SizeNames()
    used = {(key, name) for key, sizes in _sizes_that_apply(model, options).items() for name in sizes}
    known = set(model.dim_names())
    if options.get("shapes"):
        known.update(model.names(VALUE)[value] for (value,) in model.rows("model_input"))
    return SizeNames(frozenset(used), frozenset(known))


def reasoner_with_patterns(given: AnalysisInput) -> Reasoner:
    """Return a reasoner that can also derive the relations about the patterns."""
    graph: Graph = given.graph
    return state_of(graph).with_patterns(given.patterns)


def has_dim(model: Model, name: str) -> bool:
    """Say whether `name` is a named dim of a model, or an open axis of an input such as x[0]."""
    if name in model.dim_names():
        return True
    if "[" not in name:
        return False
    shape_functions = FORMATS.named(model.format_name).shape_functions(model) or ShapeFunctions(model)
    try:
        InputAxes(shape_functions).dim_called(name)
    except InputError:
        return False
    return True


def _sizes_that_apply(model: Model, options: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the sizes that this model has no use for, since they are given for a whole zoo."""
    dims, shapes, bounds = (options.get(key, {}) for key in ("dims", "shapes", "bounds"))
    value_names = set(model.names(VALUE)) if shapes or bounds else set()

    def can_be_bounded(name: str) -> bool:
        """A bound is for a dim, a value, or an axis of a value such as x[0]."""
        return name in value_names or name.rpartition("[")[0] in value_names or has_dim(model, name)

    return {
        "dims": dims_among(dims, {name for name in mentioned_dims(dims) if has_dim(model, name)}),
        "shapes": {name: shape for name, shape in shapes.items() if name in value_names},
        "bounds": {name: size for name, size in bounds.items() if can_be_bounded(name)},
    }
