"""Declared types and the user's sizes and bounds, and how they refine what was inferred."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from math import inf
from typing import Any

from pyanalyzer.errors import InputError
from pyanalyzer.inference.dims import Cause, Dim, Polynomial, Symbol, Unknown, causes_of, interval
from pyanalyzer.inference.info import Info, array_of
from pyanalyzer.inference.library import Library
from pyanalyzer.inference.settings import Settings
from pyanalyzer.texts import suggestion


class ContradictionError(ValueError):
    """A declared type cannot be the inferred one."""


class Presets:
    def __init__(self, library: Library, settings: Settings) -> None:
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
        # Some exporters call every nameless dim "?".
        causes = {name: Cause("dim", name) for name in self.model.dim_names() if name != "?" or name in sizes}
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
        old = self.declared.get(value, Info())
        dims: tuple[Any, ...] = shape if old.shape is None else old.shape
        pairs = (
            (sizes.setdefault(dim, size) if isinstance(dim, str) else dim, size)
            for dim, size in zip(dims, shape, strict=False)
        )
        if len(dims) != len(shape) or any([isinstance(dim, int) and dim != size for dim, size in pairs]):  # noqa: C419 - every name is bound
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

    def refined(self, value: int, inferred: Info) -> Info:
        """Each side fills in what the other leaves open. Raises ContradictionError."""
        declared = self.declared.get(value)
        if declared is None:
            return inferred
        shape = inferred.shape
        if shape is None and declared.shape is not None:
            shape = tuple(map(self._dim, declared.shape))
        elif shape is not None and declared.shape is not None and len(shape) == len(declared.shape):
            shape = tuple(map(self._finer, shape, declared.shape))
        is_typed = bool(inferred.dtype and declared.dtype)
        if (is_typed and _plain(inferred) != _plain(declared)) or not _fits(shape, declared.shape):
            name = self.model.names("Value")[value]
            raise ContradictionError(f"{name!r} is declared as {declared!r} but inferred as {inferred!r}")
        if shape == inferred.shape and inferred.dtype:
            return inferred
        containers = inferred.containers if inferred.dtype else declared.containers
        dtype = inferred.dtype or declared.dtype
        return replace(inferred, dtype=dtype, shape=shape, containers=containers)

    def _dim(self, declared: Any) -> Dim:
        if not isinstance(declared, str):
            return declared if isinstance(declared, int) else Unknown()
        return self.dims[declared] if declared in self.dims else self.library.size_of(declared, self.dims)

    def _finer(self, inferred: Dim, declared: Any) -> Dim:
        """Exporters reuse names carelessly, so a name never overrides a size that depends on the data."""
        if isinstance(inferred, int):
            return inferred
        low, high = interval(inferred)
        if isinstance(declared, int):
            return declared if low <= declared <= high else -1
        is_blank = isinstance(inferred, Unknown) and not (inferred.causes or inferred.on_data or high < inf)
        return self._dim(declared) if is_blank else inferred

    def bounded(self, value: int, info: Info) -> Info:
        for axis, high in self.bounds.get(value, {}).items():
            if axis is None and info.is_symbolic:
                entries = [self._capped(value, entry, high) for entry in info.entries() or ()]
                info = replace(info, content=array_of(entries, info.dtype, info.shape or ()))
            elif axis is None:
                info = replace(info, limits=(min(info.range[0], high), min(info.range[1], high)))
            elif info.shape is not None:
                if axis >= len(info.shape):
                    raise InputError(
                        f"cannot bound axis {axis} of {self.model.names('Value')[value]!r}, which is {info!r}"
                    )
                dims = list(info.shape)
                dims[axis] = self._capped(value, dims[axis], high)
                info = replace(info, shape=tuple(dims))
        return info

    def _capped(self, value: int, dim: Dim, high: int) -> Dim:
        """A symbol takes the bound itself, so that it holds wherever that symbol stands.

        A nested graph may never run, so a bound in it says nothing of a symbol from outside.
        """
        if not isinstance(dim, Polynomial):
            return dim
        symbol, scope = dim.symbol, self._nested_scopes.get(value)
        if symbol and (
            scope is None or (not symbol.name and self._nested_scopes.get(symbol.origin[0]) == scope)
        ):
            symbol.high = min(symbol.high, high)
        low, most = interval(dim)
        return dim if most <= high else Unknown(min(low, high), high, causes_of([dim]))

    @cached_property
    def _nested_scopes(self) -> dict[int, int]:
        rows = self.model.rows
        nodes: dict[int, int] = dict(rows("node_scope"))
        made = {value: nodes[node] for node, _, value in rows("node_output") if node in nodes}
        return made | dict(rows("value_scope"))


def _plain(info: Info) -> tuple[str, ...]:
    """A value may stand where an optional one is declared."""
    return *(each for each in info.containers if each != "optional"), info.dtype


def _fits(shape: tuple[Dim, ...] | None, declared: tuple[Any, ...] | None) -> bool:
    if shape is None or declared is None:
        return True
    return len(shape) == len(declared) and all(
        a == b for a, b in zip(shape, declared, strict=True) if isinstance(b, int)
    )
