"""Run the picked shape and range functions over a model, producers first."""

from __future__ import annotations

import operator
import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pyanalyzer.dtypes import element_bits
from pyanalyzer.errors import AnalyzerError, InputError
from pyanalyzer.formats.structure import run_order
from pyanalyzer.inference.control import ControlFlow
from pyanalyzer.inference.dims import Cause, Polynomial, Unknown
from pyanalyzer.inference.dispatch import Dispatch
from pyanalyzer.inference.functions import NodeView, RunAgain, UserFunction
from pyanalyzer.inference.info import Info
from pyanalyzer.inference.library import Library
from pyanalyzer.inference.presets import ContradictionError, Presets
from pyanalyzer.inference.settling import Interner, Settling, clipped
from pyanalyzer.texts import one_line

MOST_ROUNDS = 10
NO_INPUT, NO_OUTPUT = -1, -2
"""Indices of two spare places in `infos`, for empty optional slots and ports."""


class Propagation:
    def __init__(self, library: Library, dispatch: Dispatch, presets: Presets) -> None:
        self.library, self.dispatch, self.presets = library, dispatch, presets
        model = self.model = library.model
        self.ops = [op for _, op in sorted(model.rows("node_op"))]
        self.inputs = _by_position(model.rows("node_input"), len(self.ops), NO_INPUT)
        self.outputs = _by_position(model.rows("node_output"), len(self.ops), NO_OUTPUT)
        self.order = run_order(model)
        self.control = ControlFlow(self)
        self.signatures: list[Hashable] = list(library.signatures())
        self.special = dispatch.special_nodes(self.ops) | self.control.graphs.keys()
        for node in self.special:
            self.signatures[node] = None
        self.intern, self.round = Interner(), 0
        self.infos: list[Any] = [None] * (model.count("Value") + 2)
        self.failures: dict[int, str] = {}
        self.skipped: set[int] = set()
        self.excused: set[int] = set()
        """Nodes that fail in a graph that never runs. They count as skipped."""
        self.again: set[int] = set()
        self._results: dict[Hashable, Sequence[Info]] = {}
        self._refined: dict[tuple[Info, Info | None], Info] = {}

    def run(self) -> Propagation:
        self._start()
        for self.round in range(MOST_ROUNDS):
            self.again.clear()
            self.run_graph(None)
            self.control.run_unowned()
            if not self.again:
                break
        self.failures |= dict.fromkeys(
            self.again, f"its function still asks to run again after {MOST_ROUNDS} rounds"
        )
        return self

    def _start(self) -> None:
        stored, frozen = self.library.stored(), {value for (value,) in self.model.rows("frozen_input")}
        given = set(self.presets.inputs) - frozen
        for value in [*self.presets.inputs, *(value for (value,) in self.model.rows("initializer"))]:
            info = Info() if value in given else stored.get(value, Info())
            try:
                self.infos[value] = self.settled(value, info, Settling(self.intern, frozenset()))
            except ValueError as error:
                raise InputError(f"{self.model.names('Value')[value]}: {error}") from None

    def run_graph(self, graph: int | None) -> None:
        infos, results, signatures, preset = self.infos, self._results, self.signatures, self.presets.values
        inputs, outputs, info_of = self.inputs, self.outputs, self.infos.__getitem__
        for node in self.order.get(graph, ()):
            key = (signatures[node], *map(info_of, inputs[node]))
            found = results.get(key) or self._infer(node, key)
            for value, info in zip(outputs[node], found, strict=False):
                infos[value] = self._with_presets(node, value, info) if value in preset else info

    def view(self, node: int, *, with_outputs: bool = False) -> NodeView:
        inputs = [self.infos[value] for value in self.inputs[node]]
        outputs = [
            Info() if value == NO_OUTPUT else self.infos[value] for value in self.outputs[node]
        ] * with_outputs
        return NodeView(
            self.library, node, self.ops[node], inputs, len(self.outputs[node]), outputs, self.round
        )

    def settled(self, value: int, info: Info, settling: Settling) -> Info:
        info = settling(value, self.presets.refined(value, info))
        return settling(value, self.presets.bounded(value, info)) if value in self.presets.bounds else info

    def _with_presets(self, node: int, value: int, info: Info) -> Info:
        key = info, self.presets.declared.get(value)
        if value not in self.presets.bounds and key in self._refined:
            return self._refined[key]
        settling = Settling(self.intern, info.causes)
        try:
            refined = self.settled(value, info, settling)
        except ValueError as error:
            self.failures[node] = str(error)
            return self.intern(Info(blame=frozenset([Cause("failure", node)])))
        if settling.is_shareable and value not in self.presets.bounds:
            self._refined[key] = refined
        return refined

    def _infer(self, node: int, key: Hashable) -> Sequence[Info]:
        view = self.view(node)
        given = list(filter(None, view.inputs))
        inherited = frozenset().union(*(info.causes | info.content_causes for info in given))
        settling = Settling(self.intern, inherited)
        found = self._attempt(view, settling)
        if found is None:
            return [settling(value, Info()) for value in self.outputs[node]]
        # Two values of unknown rank look alike, though their sizes may differ.
        is_measured_blindly = any(info.shape is None for info in given) and any(
            info.content_causes for info in found
        )
        if settling.is_shareable and not is_measured_blindly and node not in self.special:
            self._results[key] = found
        return found

    def _attempt(self, view: NodeView, settling: Settling) -> list[Info] | None:
        """Record the outcome at a node, and give its outputs if that is a success."""
        node = view.id
        self.failures.pop(node, None)
        self.skipped.discard(node)
        try:
            found = self._call(view, settling)
            if found is None:
                self.skipped.add(node)
                return None
            return [
                settling(value, self._declared_first(value, info, settling))
                for value, info in zip(self.outputs[node], found, strict=True)
            ]
        except RunAgain:
            self.again.add(node)
        except (AnalyzerError, MemoryError):
            raise
        except Exception as error:  # a library's or a user's function may raise anything
            self.failures[node] = _described(error, view)
        settling.own = Cause("failure", node)
        return None

    def _declared_first(self, value: int, info: Info, settling: Settling) -> Info:
        """A declared name can only fill in a dim that has no symbol yet."""
        if value in self.presets.declared and any(
            isinstance(dim, Unknown) and not dim.causes for dim in info.shape or ()
        ):
            settling.is_shareable = False
            return self.presets.refined(value, info)
        return info

    def _call(self, view: NodeView, settling: Settling) -> Sequence[Info] | None:
        node, op = view.id, view.op
        function = self.dispatch.function(node, op, "shape")
        found = self.control.run(node) if node in self.control.graphs else None
        if found is not None and not isinstance(function, UserFunction):
            return found
        if function is None or not view.output_count:
            settling.own = Cause("function", op)
            return None
        found = function(view)
        if isinstance(function, UserFunction):
            found = _understood(found, view)
            settling.inherited = settling.inherited or frozenset([Cause("partial", node)])
        if found is None:
            settling.own = None if settling.inherited else Cause("function", op)
            return None
        found = [*found, *[Info()] * view.output_count][: view.output_count]
        if ranges := self.dispatch.function(node, op, "range"):
            limits = ranges(replace(view, outputs=found)) or ()
            found[: len(limits)] = map(clipped, found, limits)
        return found


def _by_position(rows: Any, count: int, empty: int) -> list[list[int]]:
    lists: list[list[int]] = [[] for _ in range(count)]
    for node, position, value in sorted(rows):
        if len(values := lists[node]) < position:
            values += [empty] * (position - len(values))
        values.append(value)
    return lists


def _understood(returned: Any, view: NodeView) -> list[Info] | None:
    """A user's function returns, per output, an input or a pair of dtype and shape."""
    if returned is None:
        return None
    results = returned if isinstance(returned, list) else [returned]
    if len(results) != view.output_count:
        raise ValueError(f"its function returned {len(results)} types for {view.output_count} outputs")
    return [each.without_content() if isinstance(each, Info) else _typed(*each) for each in results]


def _typed(dtype: Any, shape: Sequence[Any] | None) -> Info:
    name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    if name != "string" and element_bits(name) is None:
        raise ValueError(f"its function returned the unknown dtype {name!r}; write one such as float32")
    dims = (
        Unknown() if dim is None else dim if isinstance(dim, Polynomial | Unknown) else operator.index(dim)
        for dim in shape or ()
    )
    return Info(name, None if shape is None else tuple(dims))


def _described(error: Exception, view: NodeView) -> str:
    cause = re.sub(r"\[\w+Error\] |\(op_type:[^)]*\): ", "", one_line(error))
    kind = (
        ""
        if isinstance(error, ValueError) or type(error).__module__.startswith("onnx")
        else f"{type(error).__name__}: "
    )
    inputs = (
        ""
        if isinstance(error, ContradictionError)
        else f" (inputs: {', '.join(map(repr, filter(None, view.inputs)))})"
    )
    return f"{kind}{cause}{inputs}"
