"""What is fixed before inference starts: the declared types, and the user's sizes and bounds."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import Any, NamedTuple

from pyanalyzer.analyses.shapes.dependents import computed_from
from pyanalyzer.analyses.shapes.dims import (
    Cause,
    Dim,
    Polynomial,
    Symbol,
    Unknown,
    causes_of,
    interval,
    least,
)
from pyanalyzer.analyses.shapes.input_axes import PLACEHOLDER_NAMES, InputAxes
from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions
from pyanalyzer.analyses.shapes.stated_dims import StatedDims
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo, array_of, with_unknown_sizes
from pyanalyzer.core.dim_formulas import ImpossibleSizeError, mentioned_dims
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.core.settings import Settings
from pyanalyzer.errors import InputError
from pyanalyzer.util.dtypes import element_bits
from pyanalyzer.util.messages import suggestion


class ImpossibleBoundError(ImpossibleSizeError):
    """A bound is for an axis that its value does not have, or is below the least size of that axis."""


class DeclarationTrust(NamedTuple):
    """How far the types that a model declares can be relied on."""

    sizes_are_current: bool
    """Whether the declarations are up to date, so that a declared size holds wherever it is possible."""
    stale_values: Collection[int]
    """The values whose declared sizes may be wrong, as may those of all that follows from them."""
    ignored_values: Collection[int]
    """The values whose declarations do not count at all."""


class Presets:
    """The declared types with the user's shapes in them, the named dims, and the user's bounds."""

    def __init__(self, shape_functions: ShapeFunctions, settings: Settings, trust: DeclarationTrust) -> None:
        self.shape_functions, self.model, self.trust = shape_functions, shape_functions.model, trust
        self.declared = self._trusted_declarations()
        self.inputs = [value for (value,) in self.model.rows("model_input")]
        self.given_inputs = set(self.inputs) - {value for (value,) in self.model.rows("frozen_input")}
        """The inputs that a caller can set."""
        self.input_axes = InputAxes(shape_functions)
        dim_names = self._name_dims(settings)
        sizes = {name: int(size) for name, size in settings.dims.items() if not isinstance(size, str)}
        for name, shape in settings.shapes.items():
            if name not in settings.removed_names:
                self._set_input_shape(name, tuple(map(int, shape)), sizes)
        ranges = shape_functions.dim_ranges()
        causes = {name: Cause("dim", name) for name in dim_names}
        if ranges.keys() - causes.keys():
            self._add_data_dependent_dims(causes)
        self.dims = StatedDims(settings.dims, sizes, settings.bounds, ranges).resolve(causes)
        """The size or the symbol of each named dim."""
        self.bounds: dict[int, dict[int | None, int]] = {}
        """The user's bounds by value and axis. The axis None stands for the value's elements."""
        for name, high in settings.bounds.items():
            if name not in self.dims and name not in settings.removed_names:
                for value, axis in self._targets_of_bound(name):
                    self.bounds.setdefault(value, {})[axis] = int(high)
        self.values = {*self.declared, *self.bounds}
        """The values that have a declaration or a bound."""

    def _trusted_declarations(self) -> dict[int, TensorInfo]:
        declared = dict(self.shape_functions.declared())
        for value in self.trust.ignored_values:
            declared.pop(value, None)
        for value in computed_from(self.model, self.trust.stale_values):
            if value in declared:
                declared[value] = with_unknown_sizes(declared[value])
        return declared

    def _name_dims(self, settings: Settings) -> list[str]:
        """List the dims of the inputs. A nameless one that the user mentions is declared as `INPUT[AXIS]`."""
        names = [
            name for name in self.model.dim_names() if name not in PLACEHOLDER_NAMES or name in settings.dims
        ]
        for label in mentioned_dims(settings.dims):
            if label not in names and (found := self.input_axes.by_label.get(label)):
                shape: list[Any] = list(self.declared[found.value].shape or ())
                shape[found.axis] = label
                self.declared[found.value] = replace(self.declared[found.value], shape=tuple(shape))
                names.append(label)
        return names

    def _add_data_dependent_dims(self, causes: dict[str, Cause]) -> None:
        """Add the names that no input has, each with the first place that declares it."""
        for value, info in self.declared.items():
            for axis, dim in enumerate(info.shape or ()):
                if not isinstance(dim, int):
                    for name in self.shape_functions.names_in(str(dim)):
                        causes.setdefault(name, Cause("data", value, axis))

    def _set_input_shape(self, name: str, shape: tuple[int, ...], sizes: dict[str, int]) -> None:
        """Declare the user's shape for an input, and add the sizes of its named dims to `sizes`."""
        value = self.model.id_of(VALUE, name)
        if value not in self.inputs:
            raise InputError(f"{name!r} is not an input of the model, so its shape cannot be set")
        old = self.declared.get(value, TensorInfo())
        old_dims: tuple[Any, ...] = shape if old.shape is None else old.shape
        fits, known = len(old_dims) == len(shape), set(sizes)
        for dim, size in zip(old_dims, shape, strict=False):
            if isinstance(dim, str) and dim not in PLACEHOLDER_NAMES:
                fits &= sizes.setdefault(dim, size) == size
            elif isinstance(dim, int):
                fits &= dim == size
        if not fits:
            given = [f"{dim}={sizes[dim]}" for dim in dict.fromkeys(old_dims) if dim in known]
            where = f" with {', '.join(given)}" if given else ""
            raise ImpossibleSizeError(
                f"the shape {list(shape)} does not fit {name!r}, which is {old!r}{where}"
            )
        self.declared[value] = replace(old, shape=shape)

    def _targets_of_bound(self, name: str) -> list[tuple[int, int | None]]:
        """Find the values and axes that a bound is for: a declared dim, `value[axis]`, or a whole value."""
        places: dict[str, list[tuple[int, int | None]]] = {}
        for value, info in self.declared.items():
            dims: tuple[Any, ...] = info.shape or ()
            for axis, dim in enumerate(dims):
                if isinstance(dim, str):
                    places.setdefault(dim, []).append((value, axis))
        if name in places:
            return places[name]
        indexed = re.fullmatch(r"(?P<value>.*)\[(?P<axis>\d+)\]", name, re.DOTALL)
        try:
            if indexed and name not in self.model.names(VALUE):
                return [(self.model.id_of(VALUE, indexed["value"]), int(indexed["axis"]))]
            return [(self.model.id_of(VALUE, name), None)]
        except InputError as error:
            raise InputError(f"cannot bound {name}: {error}{suggestion(name, list(places))}") from None

    def apply_bounds(self, value: int, info: TensorInfo) -> TensorInfo:
        """Return `info` narrowed by the user's bounds on `value`."""
        for axis, high in self.bounds.get(value, {}).items():
            if axis is None:
                info = self._bound_elements(value, info, high)
            elif info.shape is not None:
                if axis >= len(info.shape):
                    name = self.model.names(VALUE)[value]
                    raise ImpossibleBoundError(f"cannot bound axis {axis} of {name!r}, which is {info!r}")
                if least(info.shape[axis]) > high and value not in self._subgraph_of_value:
                    name = self.model.names(VALUE)[value]
                    raise ImpossibleBoundError(
                        f"{name!r} is {info!r}, above the bound of {high} on axis {axis}"
                    )
                dims = list(info.shape)
                dims[axis] = self._bound_dim(value, dims[axis], 0, high)
                info = replace(info, shape=tuple(dims))
        return info

    def _bound_elements(self, value: int, info: TensorInfo, high: int) -> TensorInfo:
        # With no lower end, a multiple of the value could wrap round to any number.
        low = -(2 ** ((element_bits(info.dtype) or 64) // 2))
        if info.is_symbolic:
            entries = [self._bound_dim(value, entry, low, high) for entry in info.entries() or ()]
            return replace(info, content=array_of(entries, info.dtype, info.shape or ()))
        old_low, old_high = info.range
        return replace(info, limits=(min(max(old_low, low), high), min(old_high, high)))

    def _bound_dim(self, value: int, dim: Dim, low: int, high: int) -> Dim:
        """Narrow a dim. A symbol takes the bound itself, so that it holds wherever that symbol stands."""
        if not isinstance(dim, Polynomial):
            return dim
        symbol = dim.symbol
        if symbol and self._can_bound(symbol, value):
            symbol.low, symbol.high = max(symbol.low, low), min(symbol.high, high)
        old_low, old_high = interval(dim)
        if old_high <= high and old_low > -inf:
            return dim
        return Unknown(min(max(old_low, low), high), min(old_high, high), causes_of([dim]))

    def _can_bound(self, symbol: Symbol, value: int) -> bool:
        """Say whether a bound on `value` holds for `symbol` everywhere.

        A subgraph may never run, so a bound in it says nothing of a symbol from outside.
        """
        subgraph = self._subgraph_of_value.get(value)
        if subgraph is None:
            return True
        origin_value, _ = symbol.origin
        return not symbol.name and self._subgraph_of_value.get(origin_value) == subgraph

    @cached_property
    def _subgraph_of_value(self) -> dict[int, int]:
        rows = self.model.rows
        node_scopes: dict[int, int] = dict(rows("node_scope"))
        outputs = {value: node_scopes[node] for node, _, value in rows("node_output") if node in node_scopes}
        return outputs | dict(rows("value_scope"))
