"""Put the causes of unknown shapes into words, each with what the user can do about it."""

from __future__ import annotations

import shlex
from functools import cached_property
from typing import NamedTuple

from pyanalyzer.analyses.shapes.dims import Cause, Symbol
from pyanalyzer.analyses.shapes.state import InferenceState
from pyanalyzer.core.rulebook import GRAPH, NODE, VALUE

_WHY_SHAPE_IS_OPEN = {
    "branches": "differs between the branches",
    "data": "depends on the data",
    "loop": "changes from one iteration to the next",
    "rank": "cannot be worked out",
}


class CauseText(NamedTuple):
    """A row of `cause_advice`."""

    cause: str
    advice: str


class CauseWriter:
    """Describes causes, and names the symbols that the model does not name."""

    def __init__(self, state: InferenceState) -> None:
        self._state, self._model = state, state.model
        self._symbols_by_place: dict[str, dict[Symbol, int]] = {}

    def symbol_name(self, symbol: Symbol) -> str:
        """Return a unique name. Several symbols from one place, as in a loop's body, are numbered."""
        place = self._place_of(symbol)
        numbers = self._symbols_by_place.setdefault(place, {})
        number = numbers.setdefault(symbol, len(numbers) + 1)
        return place if number == 1 else f"{place}~{number}"

    def _place_of(self, symbol: Symbol) -> str:
        """Spell where a symbol arose: `value[axis]` for a size, and `value#position` for an entry."""
        value, axis = symbol.origin
        name = symbol.name or self._model.names(VALUE)[value]
        if "*" in name or "+" in name:  # an input's dim called 2*n need not be twice n
            name = f"({name})"
        if axis is not None:
            return f"{name}[{axis}]"
        if symbol.name:
            return name
        entries = self._state.infos[value].entries() or []
        if len(entries) <= 1:
            return name
        position = entries.index(symbol.dim()) if symbol.dim() in entries else ""
        return f"{name}#{position}"

    def describe(self, cause: Cause) -> CauseText:
        """Say why something is unknown, and what to do."""
        subject, shape_functions = cause.subject, self._state.shape_functions
        match cause.kind:
            case "dim":
                option = f"--dim {shlex.quote(f'{subject}=N')}"
                place = self._state.presets.input_axes.place_of(subject)
                where = f" (it is {place})" if place else ""
                return CauseText(f"the dim {subject} has no size{where}", f"give it one with {option}")
            case "function":
                return CauseText(*shape_functions.describe_missing_function(str(subject)))
            case "idle":
                graph = self._model.names(GRAPH)[subject]
                return CauseText(f"{graph} never runs", "prune the model, or ignore this")
            case "failure":
                return CauseText(
                    f"inference fails at {self._node_text(subject)}",
                    "mend that node, or the sizes that you gave",
                )
            case "partial":
                return CauseText(
                    f"the function for {self._node_text(subject)} leaves a size open",
                    "bound the size with --bound 'VALUE[AXIS]=N'",
                )
            case "disputed":
                return CauseText(
                    f"{shape_functions.disputing_parties} give different sizes at {self._node_text(subject)}",
                    "a plan takes the larger; to choose one, attach a function with --functions",
                )
            case "selection":
                return CauseText(
                    f"the shape at {self._node_text(subject)} depends on the data, and its input has no rank",
                    "settle the input's shape first",
                )
        return self._describe_value(cause.kind, subject, cause.axis)

    def _node_text(self, node: int) -> str:
        return f"{self._model.names(NODE)[node]} ({self._state.wiring.ops[node]})"

    @cached_property
    def _producers(self) -> dict[int, int]:
        return {value: node for node, values in enumerate(self._state.wiring.outputs) for value in values}

    def _describe_value(self, kind: str, value: int, axis: int | None) -> CauseText:
        name = self._model.names(VALUE)[value]
        subject = name
        if value in self._producers:
            subject = f"{name}, from {self._node_text(self._producers[value])},"
        if kind == "content":
            advice = self._advise_bound(name, value, axis=None)
            return CauseText(f"what {subject} holds is only known at run time", advice)
        if value in self._state.presets.inputs:
            option = f"--shape {shlex.quote(f'{name}=N,N,...')}"
            return CauseText(f"the input {name} has no full shape", f"give it one with {option}")
        why = _WHY_SHAPE_IS_OPEN[kind]
        if axis is None:
            return CauseText(f"the shape of {subject} {why}", "attach a function with --functions")
        return CauseText(
            f"axis {axis} of {subject} {why}", self._advise_bound(f"{name}[{axis}]", value, axis)
        )

    def _advise_bound(self, name: str, value: int, axis: int | None) -> str:
        stated = self._state.presets.bounds.get(value, {}).get(axis)
        if stated is not None:
            return f"nothing more to do, as it is at most {stated}"
        return f"bound it with --bound {shlex.quote(f'{name}=N')}"
