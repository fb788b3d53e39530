"""Causes of unknown shapes in words, each with what the user can do about it."""

from __future__ import annotations

import shlex

from pyanalyzer.inference.dims import Cause, Symbol
from pyanalyzer.inference.propagation import Propagation


class Explainer:
    def __init__(self, propagation: Propagation) -> None:
        self.model, self.ops = propagation.model, propagation.ops
        self.inputs = set(propagation.presets.inputs)
        self.outputs, self.infos = propagation.outputs, propagation.infos

    def symbol_name(self, symbol: Symbol) -> str:
        value, axis = symbol.origin
        name = symbol.name or self.model.names("Value")[value]
        if axis is None and not symbol.name and (entries := self.infos[value].entries()) and len(entries) > 1:
            return f"{name}#{next((i for i, each in enumerate(entries) if each == symbol.dim()), '')}"
        return name if axis is None else f"{name}[{axis}]"

    def __call__(self, cause: Cause) -> tuple[str, str]:
        kind, subject, axis = cause
        if kind == "dim":
            return f"the dim {subject} has no size", f"give it one with --dim {shlex.quote(f'{subject}=N')}"
        if kind == "function":
            return (
                f"no function infers the shapes of {subject}",
                "register one with --functions, or declare its outputs",
            )
        if kind == "idle":
            return f"{self.model.names('Graph')[subject]} never runs", "prune the model, or ignore this"
        if kind in ("data", "content", "rank"):
            return self._about_value(kind, subject, axis)
        node = f"{self.model.names('Node')[subject]} ({self.ops[subject]})"
        bound = "bound the size with --bound 'VALUE[AXIS]=N'"
        return {
            "failure": (f"inference fails at {node}", "mend that node, or the sizes that you gave"),
            "partial": (f"the function for {node} leaves a size open", bound),
            "branches": (
                f"the branches of {node} give different shapes",
                f"{bound}, unless both branches do",
            ),
            "loop": (f"a shape changes from one iteration of {node} to the next", bound),
        }[kind]

    def _about_value(self, kind: str, value: int, axis: int | None) -> tuple[str, str]:
        name = self.model.names("Value")[value]
        maker = next((node for node, values in enumerate(self.outputs) if value in values), None)
        where = (
            name if maker is None else f"{name}, from {self.model.names('Node')[maker]} ({self.ops[maker]}),"
        )
        if kind == "content":
            return (
                f"what {where} holds is only known at run time",
                f"bound it with --bound {shlex.quote(f'{name}=N')}",
            )
        if value in self.inputs:
            return (
                f"the input {name} has no full shape",
                f"give it one with --shape {shlex.quote(f'{name}=N,N,...')}",
            )
        if kind == "rank":
            return (
                f"the shape of {where} cannot be worked out",
                "declare it, or attach a function with --functions",
            )
        return (
            f"axis {axis} of {where} depends on the data",
            f"bound it with --bound {shlex.quote(f'{name}[{axis}]=N')}",
        )
