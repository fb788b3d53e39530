"""The declared types with the user's sizes in them, and the user's bounds."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import Any

from pyanalyzer.analyses.shapes.dims import Cause, Dim, Polynomial, Symbol, Unknown, causes_of, interval
from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo, array_of
from pyanalyzer.core.settings import Settings
from pyanalyzer.errors import InputError
from pyanalyzer.util.dtypes import element_bits
from pyanalyzer.util.messages import suggestion

_NO_NAMES = ("?", "None")
"""What some exporters call every dim that has no name."""


class MissingAxisError(InputError):
    """A bound is for an axis that its value does not have."""


class Presets:
    def __init__(self, library: ShapeFunctions, settings: Settings) -> None:
        self.library = library
        self.model = model = library.model
        self.declared = dict(library.declared())
        self.inputs = [value for (value,) in model.rows("model_input")]
        sizes = dict(settings.dims)
        for name, shape in settings.shapes.items():
            self._set_shape(name, tuple(map(int, shape)), sizes)
        self.dims = dict(self._named_dims(sizes, settings.bounds))
        self.bounds: dict[int, dict[int | None, int]] = {}
        for name, high in settings.bounds.items():
            for value, axis in () if name in self.dims else self._places_of(name):
                self.bounds.setdefault(value, {})[axis] = int(high)
        self.values = {*self.declared, *self.bounds}

    def _named_dims(self, sizes: Mapping[str, int], bounds: Mapping[str, int]) -> Iterator[tuple[str, Dim]]:
        ranges = self.library.ranges()
        names = [name for name in self.model.dim_names() if name not in _NO_NAMES or name in sizes]
        causes = {name: Cause("dim", name) for name in names}
        for value, info in self.declared.items() if ranges.keys() - causes.keys() else ():
            for axis, dim in enumerate(info.shape or ()):
                for name in [] if isinstance(dim, int) else self.library.names_in(str(dim)):
                    causes.setdefault(name, Cause("data", value, axis))
        for name, cause in causes.items():
            low, high = ranges.get(name, (0, inf))
            low = low if low > 2 or low < 0 else 0  # torch says 2, and then accepts 0 and 1
            if name not in sizes:
                yield name, Symbol(frozenset([cause]), low, min(high, bounds.get(name, inf)), name).dim()
            elif low <= sizes[name] <= high or name not in ranges:
                yield name, int(sizes[name])
            else:
                raise InputError(f"the model takes a {name} of {low} to {high}, and not {sizes[name]}")

    def _set_shape(self, name: str, shape: tuple[int, ...], sizes: dict[str, int]) -> None:
        value = self.model.id_of("Value", name)
        if value not in self.inputs:
            raise InputError(f"{name!r} is not an input of the model, so its shape cannot be set")
        old = self.declared.get(value, TensorInfo())
        dims: tuple[Any, ...] = shape if old.shape is None else old.shape
        fits = len(dims) == len(shape)
        for dim, size in zip(dims, shape, strict=False):
            if isinstance(dim, str) and dim not in _NO_NAMES:
                fits &= sizes.setdefault(dim, size) == size
            elif isinstance(dim, int):
                fits &= dim == size
        if not fits:
            raise InputError(f"the shape {list(shape)} does not fit {name!r}, which is {old!r}")
        self.declared[value] = replace(old, shape=shape)

    def _places_of(self, name: str) -> list[tuple[int, int | None]]:
        """A bound is for a declared dim, for `value[axis]`, or for what a value holds."""
        named = [
            (value, axis, dim)
            for value, info in self.declared.items()
            for axis, dim in enumerate(info.shape or ())
            if isinstance(dim, str)
        ]
        if places := [(value, axis) for value, axis, dim in named if str(dim) == name]:
            return list(places)
        axis = re.fullmatch(r"(.*)\[(\d+)\]", name, re.DOTALL)
        try:
            if axis and name not in self.model.names("Value"):
                return [(self.model.id_of("Value", axis[1]), int(axis[2]))]
            return [(self.model.id_of("Value", name), None)]
        except InputError as error:
            raise InputError(
                f"cannot bound {name}: {error}{suggestion(name, [str(dim) for *_, dim in named])}"
            ) from None

    def bounded(self, value: int, info: TensorInfo) -> TensorInfo:
        for axis, high in self.bounds.get(value, {}).items():
            # With no lower end, a multiple of the value could wrap round to any number.
            low = -(2 ** ((element_bits(info.dtype) or 64) // 2)) if axis is None else 0
            if axis is None and info.is_symbolic:
                entries = [self._capped(value, entry, low, high) for entry in info.entries() or ()]
                info = replace(info, content=array_of(entries, info.dtype, info.shape or ()))
            elif axis is None:
                info = replace(info, limits=(min(max(info.range[0], low), high), min(info.range[1], high)))
            elif info.shape is not None:
                if axis >= len(info.shape):
                    raise MissingAxisError(
                        f"cannot bound axis {axis} of {self.model.names('Value')[value]!r}, which is {info!r}"
                    )
                dims = list(info.shape)
                dims[axis] = self._capped(value, dims[axis], low, high)
                info = replace(info, shape=tuple(dims))
        return info

    def _capped(self, value: int, dim: Dim, low: int, high: int) -> Dim:
        """A symbol takes the bound itself, so that it holds wherever that symbol stands.

        A nested graph may never run, so a bound in it says nothing of a symbol from outside.
        """
        if not isinstance(dim, Polynomial):
            return dim
        symbol, scope = dim.symbol, self._nested_scopes.get(value)
        if symbol and (
            scope is None or (not symbol.name and self._nested_scopes.get(symbol.origin[0]) == scope)
        ):
            symbol.low, symbol.high = max(symbol.low, low), min(symbol.high, high)
        least, most = interval(dim)
        if most <= high and least > -inf:
            return dim
        return Unknown(min(max(least, low), high), min(most, high), causes_of([dim]))

    @cached_property
    def _nested_scopes(self) -> dict[int, int]:
        rows = self.model.rows
        nodes: dict[int, int] = dict(rows("node_scope"))
        made = {value: nodes[node] for node, _, value in rows("node_output") if node in nodes}
        return made | dict(rows("value_scope"))
