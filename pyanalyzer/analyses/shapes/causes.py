"""Causes of unknown shapes in words, each with what the user can do about it."""

from __future__ import annotations

import shlex
from functools import cached_property

from pyanalyzer.analyses.shapes.dims import Cause, Symbol
from pyanalyzer.analyses.shapes.propagation import Propagation


class Explainer:
    def __init__(self, propagation: Propagation) -> None:
        self.model, self.ops = propagation.model, propagation.ops
        self.inputs, self.bounds = set(propagation.presets.inputs), propagation.presets.bounds
        self.outputs, self.infos = propagation.outputs, propagation.infos
        self.library = propagation.library
        self._namesakes: dict[str, dict[Symbol, int]] = {}

    def symbol_name(self, symbol: Symbol) -> str:
        """One place can give rise to several symbols, as a sequence or a loop's body does."""
        place = self._place_of(symbol)
        namesakes = self._namesakes.setdefault(place, {})
        number = namesakes.setdefault(symbol, len(namesakes) + 1)
        return place if number == 1 else f"{place}~{number}"

    def _place_of(self, symbol: Symbol) -> str:
        value, axis = symbol.origin
        name = symbol.name or self.model.names("Value")[value]
        if "*" in name or "+" in name:  # an input's dim called 2*n need not be twice n
            name = f"({name})"
        if axis is None and not symbol.name and (entries := self.infos[value].entries()) and len(entries) > 1:
            return f"{name}#{next((i for i, each in enumerate(entries) if each == symbol.dim()), '')}"
        return name if axis is None else f"{name}[{axis}]"

    def __call__(self, cause: Cause) -> tuple[str, str]:
        kind, subject, axis = cause
        if kind == "dim":
            return f"the dim {subject} has no size", f"give it one with --dim {shlex.quote(f'{subject}=N')}"
        if kind == "function":
            return self.library.missing_function(str(subject))
        if kind == "idle":
            return f"{self.model.names('Graph')[subject]} never runs", "prune the model, or ignore this"
        if kind not in ("failure", "partial", "disputed", "selection"):
            return self._about_value(kind, subject, axis)
        node = self._node(subject)
        return {
            "failure": (f"inference fails at {node}", "mend that node, or the sizes that you gave"),
            "partial": (
                f"the function for {node} leaves a size open",
                "bound the size with --bound 'VALUE[AXIS]=N'",
            ),
            "disputed": (
                f"ONNX's schema and ONNX Runtime give different sizes at {node}",
                "a plan takes the larger; to choose one, attach a function with --functions",
            ),
            "selection": (
                f"the shape at {node} depends on the data, and its input has no rank",
                "settle the input's shape first",
            ),
        }[kind]

    def _node(self, node: int) -> str:
        return f"{self.model.names('Node')[node]} ({self.ops[node]})"

    @cached_property
    def _has_stale_facts(self) -> bool:
        return bool(self.library.stale_shapes)

    @cached_property
    def _makers(self) -> dict[int, int]:
        return {value: node for node, values in enumerate(self.outputs) for value in values}

    def _about_value(self, kind: str, value: int, axis: int | None) -> tuple[str, str]:
        name = self.model.names("Value")[value]
        where = f"{name}, from {self._node(self._makers[value])}," if value in self._makers else name
        if kind == "content":
            return f"what {where} holds is only known at run time", self._bound(name, value, None)
        if value in self.inputs:
            return (
                f"the input {name} has no full shape",
                f"give it one with --shape {shlex.quote(f'{name}=N,N,...')}",
            )
        how = {
            "branches": "differs between the branches",
            "data": "depends on the data",
            "loop": "changes from one iteration to the next",
            "rank": "cannot be worked out",
        }[kind]
        if axis is None:
            return f"the shape of {where} {how}", "attach a function with --functions"
        return f"axis {axis} of {where} {how}", self._bound(f"{name}[{axis}]", value, axis)

    def _bound(self, name: str, value: int, axis: int | None) -> str:
        option = f"--bound {shlex.quote(f'{name}=N')}"
        stated = self.bounds.get(value, {}).get(axis)
        return (
            f"bound it with {option}" if stated is None else f"nothing more to do, as it is at most {stated}"
        )
