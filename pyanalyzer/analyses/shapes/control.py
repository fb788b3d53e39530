"""Infer shapes through calls, branches and loops."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import NamedTuple

import numpy as np

from pyanalyzer.analyses.shapes import joins
from pyanalyzer.analyses.shapes.dims import Cause, Dim, Unknown, causes_of, larger, least, most
from pyanalyzer.analyses.shapes.passes import Semantics
from pyanalyzer.analyses.shapes.state import InferenceState
from pyanalyzer.analyses.shapes.symbols import Symbolizer
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.analyses.shapes.wiring import Subgraph, SubgraphKind
from pyanalyzer.core.rulebook import GRAPH
from pyanalyzer.errors import AnalyzerError, InputError

MOST_RUNS = 2000
"""The most runs of one graph. A body runs until its shapes settle, so each outer loop multiplies them."""
_TRUE = TensorInfo("bool", (), np.array(True))

Arguments = Mapping[int, TensorInfo | None]
"""Inputs by slot, or parameters by position. None is an optional one that the caller leaves out."""


class _LoopStart(NamedTuple):
    """What is known before the first iteration of a loop."""

    parameters: dict[int, TensorInfo]
    trips: Dim | None
    """The most iterations, or None if nothing limits them."""


class ControlFlow:
    """Gives the parameters of each subgraph their types, runs it, and combines its results.

    `run_graph` infers the nodes of one graph. `ruled_out_roles` gives the roles of the branches that
    cannot run, for each value of a condition.
    """

    def __init__(
        self,
        state: InferenceState,
        run_graph: Callable[[int], None],
        ruled_out_roles: Mapping[bool, set[str]],
    ) -> None:
        self._state, self._wiring = state, state.wiring
        self._run_graph, self._ruled_out_roles = run_graph, ruled_out_roles
        self._run_counts: Counter[int] = Counter()

    def reset_run_counts(self) -> None:
        """Start counting towards MOST_RUNS again, for a new pass."""
        self._run_counts.clear()

    def run_unowned_graphs(self) -> None:
        """Infer the graphs that no node runs, so that their values have types too."""
        for subgraph in self._wiring.unowned:
            self._run_excusing_failures(subgraph, {}, Cause("idle", subgraph.graph))

    def run_owner(self, node: int) -> list[TensorInfo] | None:
        """Run a node's graphs and return its outputs, or None if the facts do not say how it uses them."""
        try:
            return self._outputs_of_owner(node)
        except AnalyzerError:
            raise
        except Exception:
            # The owner fails. Its graphs must not keep values without a type, which look like empty slots.
            for subgraph in self._wiring.subgraphs[node]:
                self._run_excusing_failures(subgraph, {}, Cause("failure", node))
            raise

    def _outputs_of_owner(self, node: int) -> list[TensorInfo] | None:
        by_kind: dict[SubgraphKind, list[Subgraph]] = defaultdict(list)
        for subgraph in self._wiring.subgraphs[node]:
            by_kind[subgraph.kind].append(subgraph)
        bodies = by_kind[SubgraphKind.LOOP]
        for subgraph in by_kind[SubgraphKind.OPAQUE] + bodies[1:]:
            self._run(subgraph, {}, Cause("function", self._wiring.ops[node]))
        arguments = dict(enumerate(self._state.input_infos(node)))
        if bodies:
            by_port = self._run_loop(node, bodies[0], arguments)
        elif alternatives := by_kind[SubgraphKind.FUNCTION] or by_kind[SubgraphKind.BRANCH]:
            by_port = self._run_alternatives(node, alternatives, arguments)
        else:
            return None
        return [by_port.get(port, TensorInfo()) for port in range(len(self._wiring.outputs[node]))]

    def _run(
        self, subgraph: Subgraph, parameters: Arguments, cause: Cause | None = None
    ) -> dict[int, TensorInfo]:
        """Infer one graph and return its results by position.

        A parameter that is not in `parameters` is unknown, because of `cause`.
        """
        state = self._state
        self._run_counts[subgraph.graph] += 1
        if self._run_counts[subgraph.graph] > MOST_RUNS:
            name = state.model.names(GRAPH)[subgraph.graph]
            raise InputError(f"loops are nested too deep: inference ran {name} over {MOST_RUNS:,} times")
        for position, value in subgraph.parameters.items():
            info = parameters.get(position, TensorInfo())
            if info is not None:
                info = state.with_presets(value, info, Symbolizer(state.interner, own_cause=cause))
            state.infos[value] = info
        self._run_graph(subgraph.graph)
        return {position: state.infos[value] or TensorInfo() for position, value in subgraph.results.items()}

    def _run_excusing_failures(self, subgraph: Subgraph, parameters: Arguments, cause: Cause) -> None:
        """Infer a graph that never runs. What goes wrong in it is no fault of the model."""
        earlier_failures = dict(self._state.failures)
        self._run(subgraph, parameters, cause)
        self._state.excused |= self._state.failures.keys() - earlier_failures.keys()
        self._state.failures = earlier_failures

    def _run_alternatives(
        self, node: int, subgraphs: Sequence[Subgraph], arguments: Arguments
    ) -> dict[int, TensorInfo]:
        """Return, by port, what holds whichever graph runs. A call has just one alternative."""
        condition = arguments.get(0) if subgraphs[0].kind is SubgraphKind.BRANCH else None
        ruled_out: set[str] = set()
        if condition and condition.dtype == "bool" and (entries := condition.entries()):
            ruled_out = self._ruled_out_roles[bool(entries[0])]
        results_by_port: dict[int, list[TensorInfo]] = defaultdict(list)
        for subgraph in subgraphs:
            parameters = {position: arguments.get(slot) for position, slot in subgraph.slots.items()}
            if subgraph.role in ruled_out:
                self._run_excusing_failures(subgraph, parameters, Cause("idle", subgraph.graph))
                continue
            for position, info in self._run(subgraph, parameters).items():
                if position in subgraph.ports:
                    results_by_port[subgraph.ports[position]].append(info)
        condition_causes = condition.content_causes if condition else frozenset()
        return {
            port: joins.join(results_by_port[port], Cause("branches", value), condition_causes)
            for port, value in enumerate(self._wiring.outputs[node])
            if port in results_by_port
        }

    def _run_loop(self, node: int, body: Subgraph, arguments: Arguments) -> dict[int, TensorInfo]:
        """Return the outputs of a loop by port."""
        outputs = self._wiring.outputs[node]
        # The condition is the result that goes to the next iteration and to no output.
        condition = next((result for result in body.carried if result not in body.ports), None)
        start = self._loop_start(node, body, arguments, condition)
        parameters, results = self._run_until_stable(body, start.parameters, condition)
        trips = start.trips
        if condition is not None:
            position = body.carried[condition]
            trips = _trip_count(trips, first=start.parameters[position], every=parameters[position])
        by_port = {}
        for position, port in body.ports.items():
            if position not in body.carried:
                axis = self._state.shape_functions.stack_axis(node, port)
                by_port[port] = _stack(results[position], Unknown() if trips is None else trips, axis)
                if condition is not None and trips is not None and least(trips) < 1:
                    by_port[port] = self._allow_zero_trips(node, body.results[position], by_port[port])
            elif port < len(outputs):
                final_states = [results[position].without_content()]
                if trips is None or least(trips) < 1:
                    final_states.append(start.parameters[body.carried[position]])
                by_port[port] = joins.join(final_states, Cause("loop", outputs[port]))
        return by_port

    def _loop_start(
        self, node: int, body: Subgraph, arguments: Arguments, condition: int | None
    ) -> _LoopStart:
        """Find the first parameters. A loop with a condition also has a trip limit and a counter."""
        parameters: dict[int, TensorInfo] = {}
        trips = None if condition is None else _trip_limit(arguments.get(0))
        for position, slot in body.slots.items():
            argument = arguments.get(slot)
            if position in body.sliced:
                axis = self._state.shape_functions.slice_axis(node, slot)
                parameters[position], length = _one_slice(argument or TensorInfo(), axis)
                if length is not None and not isinstance(trips, int):
                    trips = length
            elif condition is not None and position == body.carried[condition]:
                parameters[position] = self._with_declared_rank(body.parameters[position], argument or _TRUE)
            else:
                parameters[position] = (argument or TensorInfo()).without_content()
        if condition is not None:
            last_count = inf if trips is None else max(most(trips) - 1, 0)
            counter = TensorInfo("int64", (), limits=(0, last_count))
            parameters.setdefault(0, self._with_declared_rank(body.parameters[0], counter))
        return _LoopStart(parameters, trips)

    def _allow_zero_trips(self, node: int, row: int, stack: TensorInfo) -> TensorInfo:
        """Widen `stack` for a loop that makes no trip, and so has no row to take a shape from.

        The runtime then takes the row's declared shape, with 0 for each size that it does not know. If it
        knows no rank either, the stack is an empty vector.
        """
        if stack.shape is None or len(stack.shape) == 1:
            return stack
        declared = self._declared_shape(row)
        trips, *dims = stack.shape
        if declared is None or len(declared) != len(dims):
            if self._state.current_pass.takes_runtime_rank(node, Semantics.RUNTIME_WITHOUT_TRIPS):
                sizes = (size if isinstance(size, int) else 0 for size in declared or ())
                return TensorInfo(stack.dtype, (0, *sizes))
            declared = tuple(Unknown() for _ in dims)
        for axis, (dim, stated) in enumerate(zip(dims, declared, strict=True)):
            if not isinstance(stated, int) or stated != dim:
                high = max(most(dim), stated if isinstance(stated, int) else 0)
                dims[axis] = Unknown(0, high, causes_of([dim]) | {Cause("disputed", node)})
        return replace(stack, shape=(trips, *dims))

    def _declared_shape(self, value: int) -> tuple[Dim, ...] | None:
        return self._state.presets.declared.get(value, TensorInfo()).shape

    def _with_declared_rank(self, parameter: int, info: TensorInfo) -> TensorInfo:
        """Make a counter or a condition a scalar or a vector of one, whichever the body declares."""
        shape = self._declared_shape(parameter)
        if info.size != 1 or shape not in ((), (1,)):
            return info
        content = None if info.content is None else info.content.reshape((1,) * len(shape))
        return replace(info, shape=shape, content=content)

    def _run_until_stable(
        self, body: Subgraph, start: Mapping[int, TensorInfo], condition: int | None
    ) -> tuple[dict[int, TensorInfo], dict[int, TensorInfo]]:
        """Widen the parameters until they cover every iteration. Returns them, and the results for them."""
        parameters = dict(start)
        varying: set[Dim] = set()
        while True:
            results = self._run(body, parameters)
            is_stable = True
            for result, position in body.carried.items():
                old, new = parameters[position], results[result]
                if result != condition:
                    wider = self._widen(body.parameters[position], new, varying)
                elif old.entries() in (None, new.entries()):
                    wider = None
                else:
                    wider = old.without_content()
                if wider:
                    parameters[position] = wider
                    is_stable = False
            if is_stable:
                return parameters, results

    def _widen(self, parameter: int, result: TensorInfo, varying: set[Dim]) -> TensorInfo | None:
        """Return what covers a parameter and the result handed back to it, or None if the parameter does.

        `varying` collects the symbols that stand for a different size in each iteration.
        """
        declarations, old = self._state.declarations, self._state.infos[parameter]
        new = declarations.apply(parameter, result)
        if joins.covers(old, new, varying):
            return None
        cause = Cause("loop", parameter)
        symbolizer = Symbolizer(self._state.interner, frozenset([cause]))
        wider = symbolizer.finish(parameter, joins.widen(old, new, cause))
        varying.update(set(wider.shape or ()) - set(old.shape or ()))
        # A declared type can put back all that was given up, and the widening must still end.
        return None if joins.covers(old, declarations.apply(parameter, wider), varying) else wider


def _trip_limit(count: TensorInfo | None) -> Dim | None:
    if count is None:
        return None
    entries = count.entries()
    return larger(entries[0] if entries else Unknown(*count.range), 0)


def _trip_count(limit: Dim | None, first: TensorInfo, every: TensorInfo) -> Dim:
    """Return the number of iterations, given the condition at the `first` and what holds of `every` one."""
    if limit is not None and every.entries() == [True]:
        return limit
    always_starts = first.entries() == [True] and (limit is None or least(limit) > 0)
    return Unknown(1 if always_starts else 0, inf if limit is None else most(limit), on_data=True)


def _one_slice(whole: TensorInfo, axis: int) -> tuple[TensorInfo, Dim | None]:
    """Return the type of one slice along `axis`, and the number of slices."""
    if whole.shape is None:
        return whole.without_content(), None
    dims = list(whole.shape)
    length = dims.pop(axis)
    return TensorInfo(whole.dtype, tuple(dims), limits=whole.limits), length


def _stack(row: TensorInfo, trips: Dim, axis: int) -> TensorInfo:
    """Return the type of `trips` rows, stacked along a new axis."""
    if row.shape is None:
        return row.without_content()
    axis %= len(row.shape) + 1
    return TensorInfo(row.dtype, (*row.shape[:axis], trips, *row.shape[axis:]))
