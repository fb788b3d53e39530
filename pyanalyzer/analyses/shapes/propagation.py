"""Run the picked shape and range functions over a model, producers first."""

from __future__ import annotations

import operator
import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pyanalyzer.analyses.shapes.control import ControlFlow
from pyanalyzer.analyses.shapes.declarations import ContradictionError, Declarations
from pyanalyzer.analyses.shapes.dims import Cause, Polynomial, Unknown
from pyanalyzer.analyses.shapes.dispatch import Dispatch
from pyanalyzer.analyses.shapes.functions import NodeView, RunAgain, UserFunction
from pyanalyzer.analyses.shapes.nonzero import NonzeroDims
from pyanalyzer.analyses.shapes.passes import Follows, Merger, Pass
from pyanalyzer.analyses.shapes.presets import MissingAxisError, Presets
from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions
from pyanalyzer.analyses.shapes.symbols import Interner, Settling, clipped
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.core.structure import run_order
from pyanalyzer.errors import AnalyzerError, InputError
from pyanalyzer.util.dtypes import element_bits
from pyanalyzer.util.messages import one_line

MOST_ROUNDS = 10
NO_INPUT, NO_OUTPUT = -1, -2
"""Indices of two spare places in `infos`, for empty optional slots and ports."""


class _Outcome(NamedTuple):
    """What one pass found."""

    infos: list[Any]
    failures: dict[int, str]
    skipped: set[int]


class Propagation:
    def __init__(
        self, library: ShapeFunctions, dispatch: Dispatch, presets: Presets, results: Collection[int]
    ) -> None:
        """`results` are the values that every run of the model computes."""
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
        self.declarations = Declarations(presets, self.infos)
        self.nonzero = NonzeroDims(self, results)
        self.current_pass = Pass(self.nonzero)
        self.failures: dict[int, str] = {}
        self.skipped: set[int] = set()
        self.excused: set[int] = set()
        """Nodes that fail in a graph that never runs. They count as skipped."""
        self.again: set[int] = set()
        self._results: dict[Hashable, Sequence[TensorInfo]] = {}
        self._refined: dict[tuple[TensorInfo, TensorInfo | None], TensorInfo] = {}

    def run(self) -> Propagation:
        self._start()
        self._run_pass(Follows.SPECIFICATION)
        if self.nonzero.is_wanted:
            self.nonzero.raise_bounds()
        if self.nonzero.came_late:
            self._results.clear()
            self._refined.clear()
            self._run_pass(Follows.SPECIFICATION)
        if self.current_pass.disputes:
            self._merge_other_passes()
        return self

    def _merge_other_passes(self) -> None:
        """Keep what holds in every runtime that can run the model."""
        merge = Merger(min(self.current_pass.disputes))
        outcomes = [self._outcome()]
        for follows in (Follows.RUNTIME, Follows.RUNTIME_WITHOUT_TRIPS):
            if follows in self.current_pass.disputes.values():
                # A bound on an axis that this pass lacks rules the pass out.
                with suppress(MissingAxisError):
                    self._run_pass(follows)
                    outcomes.append(self._outcome())
        fewest = min(len(each.failures) for each in outcomes)
        outcomes = [each for each in outcomes if len(each.failures) == fewest]
        _, self.failures, self.skipped = outcomes[0]
        for value, infos in enumerate(zip(*(each.infos for each in outcomes), strict=True)):
            self.infos[value] = merge(value, infos) if all(infos) else infos[0]

    def _outcome(self) -> _Outcome:
        return _Outcome(list(self.infos), dict(self.failures), set(self.skipped))

    def _run_pass(self, follows: Follows) -> None:
        self.current_pass = Pass(self.nonzero, follows)
        self.failures.clear()
        self.control.forget_runs()
        for self.round in range(MOST_ROUNDS):
            self.again.clear()
            self.run_graph(None)
            self.control.run_unowned()
            if not self.again:
                break
        self.failures |= dict.fromkeys(
            self.again, f"its function still asks to run again after {MOST_ROUNDS} rounds"
        )

    def _start(self) -> None:
        stored, frozen = self.library.stored(), {value for (value,) in self.model.rows("frozen_input")}
        given = set(self.presets.inputs) - frozen
        for value in [*self.presets.inputs, *(value for (value,) in self.model.rows("initializer"))]:
            info = TensorInfo() if value in given else stored.get(value, TensorInfo())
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
            TensorInfo() if value == NO_OUTPUT else self.infos[value] for value in self.outputs[node]
        ] * with_outputs
        return NodeView(
            self.library,
            node,
            self.ops[node],
            inputs,
            len(self.outputs[node]),
            self.current_pass,
            outputs,
            self.round,
        )

    def settled(
        self, value: int, info: TensorInfo, settling: Settling, stale_sizes: Iterable[int] = ()
    ) -> TensorInfo:
        info = settling(value, self.declarations.applied(value, info, stale_sizes))
        return settling(value, self.presets.bounded(value, info)) if value in self.presets.bounds else info

    def _with_presets(self, node: int, value: int, info: TensorInfo) -> TensorInfo:
        # These record or check something for the value itself, so their results are not shared.
        is_individual = value in self.presets.bounds or self.library.declarations_stand
        if not is_individual and info.bytes is not None:
            return info
        # What is declared for an unknown operator's result is no newer than what is for its inputs.
        stale_sizes = list(self.declarations.stale_sizes(self.inputs[node])) if info.shape is None else []
        is_shared = not is_individual and not stale_sizes
        key = info, self.presets.declared.get(value)
        if is_shared and key in self._refined:
            return self._refined[key]
        settling = Settling(self.intern, info.causes)
        try:
            refined = self.settled(value, info, settling, stale_sizes)
        except ValueError as error:
            self.failures[node] = str(error)
            return self.intern(TensorInfo(blame=frozenset([Cause("failure", node)])))
        if settling.is_shareable and is_shared:
            self._refined[key] = refined
        return refined

    def _infer(self, node: int, key: Hashable) -> Sequence[TensorInfo]:
        view = self.view(node)
        given = list(filter(None, view.inputs))
        inherited = frozenset().union(*(info.causes | info.content_causes for info in given))
        settling = Settling(self.intern, inherited)
        found = self._attempt(view, settling)
        if found is None:
            return [settling(value, TensorInfo()) for value in self.outputs[node]]
        # Two values of unknown rank look alike, though their sizes may differ.
        is_measured_blindly = any(info.shape is None for info in given) and any(
            info.content_causes for info in found
        )
        is_special = node in self.special or node in self.current_pass.disputes
        if settling.is_shareable and not is_measured_blindly and not is_special:
            self._results[key] = found
        return found

    def _attempt(self, view: NodeView, settling: Settling) -> list[TensorInfo] | None:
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
                settling(value, self._declared_first(view, value, info, settling))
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

    def _declared_first(self, view: NodeView, value: int, info: TensorInfo, settling: Settling) -> TensorInfo:
        """Fill in what a user's function leaves open, before that is blamed on the node's inputs."""
        if value not in self.presets.declared or info.size is not None:
            return info
        is_users = isinstance(self.dispatch.function(view.id, view.op, "shape"), UserFunction)
        has_blank = any(isinstance(dim, Unknown) and not dim.causes for dim in info.shape or ())
        if is_users or (has_blank and self.library.declarations_narrow):
            settling.is_shareable = False
            return self.declarations.applied(value, info)
        return info

    def _call(self, view: NodeView, settling: Settling) -> Sequence[TensorInfo] | None:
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
            if found is None and any(value in self.presets.declared for value in self.outputs[node]):
                settling.inherited = frozenset([Cause("function", op)])
            settling.inherited = settling.inherited or frozenset([Cause("partial", node)])
        if found is None:
            settling.own = None if settling.inherited else Cause("function", op)
            return None
        found = [*found, *[TensorInfo()] * view.output_count][: view.output_count]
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


def _understood(returned: Any, view: NodeView) -> list[TensorInfo] | None:
    """A user's function returns, per output, an input or a pair of dtype and shape."""
    if returned is None:
        return None
    results = returned if isinstance(returned, list) else [returned]
    if len(results) != view.output_count:
        raise ValueError(f"its function returned {len(results)} types for {view.output_count} outputs")
    return [each.without_content() if isinstance(each, TensorInfo) else _typed(*each) for each in results]


def _typed(dtype: Any, shape: Sequence[Any] | None) -> TensorInfo:
    name = dtype if isinstance(dtype, str) else np.dtype(dtype).name
    if name != "string" and element_bits(name) is None:
        raise ValueError(f"its function returned the unknown dtype {name!r}; write one such as float32")
    dims = (
        Unknown() if dim is None else dim if isinstance(dim, Polynomial | Unknown) else operator.index(dim)
        for dim in shape or ()
    )
    return TensorInfo(name, None if shape is None else tuple(dims))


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
