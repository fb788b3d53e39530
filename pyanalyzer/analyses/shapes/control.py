"""Shapes through calls, branches and loops, from the facts about their borders."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import inf
from typing import TYPE_CHECKING

import numpy as np

from pyanalyzer.analyses.shapes.dims import Cause, Causes, Dim, Unknown, causes_of, interval, larger, most
from pyanalyzer.analyses.shapes.passes import Follows
from pyanalyzer.analyses.shapes.symbols import Settling
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo, common
from pyanalyzer.errors import AnalyzerError, InputError

if TYPE_CHECKING:
    from pyanalyzer.analyses.shapes.propagation import Propagation

MOST_RUNS = 2000
"""Of one graph. A loop is run until its shapes settle, so each loop around it multiplies the runs."""
_TRUE = TensorInfo("bool", (), np.array(True))


@dataclass
class Border:
    """Each mapping is by position of parameter or result."""

    graph: int
    kind: str = "opaque"
    role: str = ""
    parameters: dict[int, int] = field(default_factory=dict)
    results: dict[int, int] = field(default_factory=dict)
    slots: dict[int, int] = field(default_factory=dict)
    ports: dict[int, int] = field(default_factory=dict)
    carried: dict[int, int] = field(default_factory=dict)
    sliced: set[int] = field(default_factory=set)
    runs: int = 0


class ControlFlow:
    def __init__(self, propagation: Propagation) -> None:
        self.propagation, rows = propagation, propagation.model.rows
        borders = [Border(graph) for graph in range(propagation.model.count("Graph"))]
        for kind in ("function", "branch", "loop"):
            for graph, *_ in rows(f"{kind}_graph"):
                borders[graph].kind = kind
        tables = {"parameters": "graph_parameter", "results": "graph_result", "slots": "parameter_slot"}
        for name, relation in {**tables, "ports": "result_port", "carried": "result_carried"}.items():
            for graph, position, target in rows(relation):
                getattr(borders[graph], name)[position] = target
        for graph, position in rows("parameter_sliced"):
            borders[graph].sliced.add(position)
        self.graphs: dict[int, list[Border]] = defaultdict(list)
        for node, role, graph in rows("subgraph"):
            borders[graph].role = role
            self.graphs[node].append(borders[graph])
        owned = {graph for *_, graph in rows("subgraph")}
        self.unowned = [border for border in borders if border.graph not in owned]

    def forget_runs(self) -> None:
        for borders in (self.unowned, *self.graphs.values()):
            for border in borders:
                border.runs = 0

    def run_unowned(self) -> None:
        for border in self.unowned:
            self._run_excused(border, {}, Cause("idle", border.graph))

    def run(self, node: int) -> list[TensorInfo] | None:
        """The outputs of an owner, or None if the facts do not say how it uses its graphs."""
        try:
            return self._outputs(node)
        except AnalyzerError:
            raise
        except Exception:
            # The owner fails. Its graphs must not keep values without a type, which look like empty slots.
            for border in self.graphs[node]:
                self._run_excused(border, {}, Cause("failure", node))
            raise

    def _outputs(self, node: int) -> list[TensorInfo] | None:
        by_kind: dict[str, list[Border]] = defaultdict(list)
        for border in self.graphs[node]:
            by_kind[border.kind].append(border)
        for border in by_kind["opaque"] + by_kind["loop"][1:]:
            self._run(border, {}, Cause("function", self.propagation.ops[node]))
        arguments = dict(enumerate(self.propagation.view(node).inputs))
        if by_kind["loop"]:
            ports = self._loop(node, by_kind["loop"][0], arguments)
        elif graphs := by_kind["function"] or by_kind["branch"]:
            ports = self._choice(node, graphs, arguments)
        else:
            return None
        return [ports.get(port, TensorInfo()) for port in range(len(self.propagation.outputs[node]))]

    def _run(
        self, border: Border, given: Mapping[int, TensorInfo | None], cause: Cause | None
    ) -> dict[int, TensorInfo]:
        """The results, by position.

        A parameter that is not in `given` is unknown; None is left out by the caller.
        """
        propagation = self.propagation
        border.runs += 1
        if border.runs > MOST_RUNS:
            name = propagation.model.names("Graph")[border.graph]
            raise InputError(f"loops are nested too deep: inference ran {name} over {MOST_RUNS:,} times")
        for position, value in border.parameters.items():
            info = given.get(position, TensorInfo())
            settling = Settling(propagation.intern, frozenset(), cause)
            propagation.infos[value] = info and propagation.settled(value, info, settling)
        propagation.run_graph(border.graph)
        return {
            position: propagation.infos[value] or TensorInfo() for position, value in border.results.items()
        }

    def _run_excused(self, border: Border, given: Mapping[int, TensorInfo | None], cause: Cause) -> None:
        """What goes wrong in a graph that never runs is no fault of the model."""
        failures = dict(self.propagation.failures)
        self._run(border, given, cause)
        self.propagation.excused |= self.propagation.failures.keys() - failures.keys()
        self.propagation.failures = failures

    def _choice(
        self, node: int, graphs: Sequence[Border], arguments: Mapping[int, TensorInfo | None]
    ) -> dict[int, TensorInfo]:
        condition = arguments.get(0) if graphs[0].kind == "branch" else None
        entries = condition.entries() if condition and condition.dtype == "bool" else None
        never = ("else_branch" if entries[0] else "then_branch") if entries else None
        ports: dict[int, list[TensorInfo]] = defaultdict(list)
        for border in graphs:
            given = {position: arguments.get(slot) for position, slot in border.slots.items()}
            if border.role == never:
                self._run_excused(border, given, Cause("idle", border.graph))
                continue
            for position, info in self._run(border, given, None).items():
                ports[border.ports.get(position, -1)].append(info)
        waits = condition.content_causes if condition else frozenset()
        return {
            port: _either(ports[port], Cause("branches", value), waits)
            for port, value in enumerate(self.propagation.outputs[node])
            if port in ports
        }

    def _loop(
        self, node: int, body: Border, arguments: Mapping[int, TensorInfo | None]
    ) -> dict[int, TensorInfo]:
        library, outputs = self.propagation.library, self.propagation.outputs[node]
        condition = next((result for result in body.carried if result not in body.ports), None)
        start: dict[int, TensorInfo] = {}
        trips = _trip_limit(arguments.get(0)) if condition is not None else None
        for position, slot in body.slots.items():
            argument = arguments.get(slot)
            if position in body.sliced:
                start[position], length = _slice_of(argument or TensorInfo(), library.slice_axis(node, slot))
                trips = trips if isinstance(trips, int) or length is None else length
            elif condition is not None and position == body.carried[condition]:
                start[position] = self._single(body.parameters[position], argument or _TRUE)
            else:
                start[position] = (argument or TensorInfo()).without_content()
        if condition is not None:
            counter = TensorInfo("int64", (), limits=(0, inf if trips is None else max(most(trips) - 1, 0)))
            start.setdefault(0, self._single(body.parameters[0], counter))
        given, results = self._run_until_stable(body, start, condition)
        if condition is not None and (trips is None or given[body.carried[condition]].entries() != [True]):
            starts = start[body.carried[condition]].entries() == [True]
            least = 1 if starts and (trips is None or interval(trips)[0] > 0) else 0
            trips = Unknown(least, inf if trips is None else most(trips), on_data=True)
        ports = {}
        for position, port in body.ports.items():
            if position not in body.carried:
                ports[port] = _stack_of(
                    results[position], Unknown() if trips is None else trips, library.stack_axis(node, port)
                )
                if condition is not None and trips is not None and interval(trips)[0] < 1:
                    ports[port] = self._also_without_trips(node, body.results[position], ports[port])
            elif port < len(outputs):
                ends = [results[position].without_content()]
                ends += [start[body.carried[position]]] if trips is None or interval(trips)[0] < 1 else []
                ports[port] = _either(ends, Cause("loop", outputs[port]))
        return ports

    def _also_without_trips(self, node: int, row: int, stack: TensorInfo) -> TensorInfo:
        """Widen `stack` for a loop that makes no trip, and so has no row to take a shape from.

        ONNX Runtime then takes the row's declared shape, with 0 for each size that it does not know. If it
        knows no rank either, the stack is an empty vector.
        """
        if stack.shape is None or len(stack.shape) == 1:
            return stack
        declared = self.propagation.presets.declared.get(row, TensorInfo()).shape
        trips, *dims = stack.shape
        if declared is None or len(declared) != len(dims):
            if self.propagation.current_pass.departs(node, Follows.RUNTIME_WITHOUT_TRIPS):
                sizes = (size if isinstance(size, int) else 0 for size in declared or ())
                return TensorInfo(stack.dtype, (0, *sizes))
            declared = tuple(Unknown() for _ in dims)
        for axis, (dim, stated) in enumerate(zip(dims, declared, strict=True)):
            if not isinstance(stated, int) or stated != dim:
                high = max(most(dim), stated if isinstance(stated, int) else 0)
                dims[axis] = Unknown(0, high, causes_of([dim]) | {Cause("disputed", node)})
        return replace(stack, shape=(trips, *dims))

    def _single(self, parameter: int, info: TensorInfo) -> TensorInfo:
        """A loop hands over its counter and condition as scalars or as vectors, as its body declares them."""
        shape = self.propagation.presets.declared.get(parameter, TensorInfo()).shape
        if info.size != 1 or shape not in ((), (1,)):
            return info
        content = None if info.content is None else info.content.reshape((1,) * len(shape))
        return replace(info, shape=shape, content=content)

    def _run_until_stable(
        self, body: Border, start: Mapping[int, TensorInfo], condition: int | None
    ) -> tuple[dict[int, TensorInfo], dict[int, TensorInfo]]:
        """Parameters that cover every iteration, and the results for those."""
        given, varying = dict(start), set[Dim]()
        while True:
            results, is_stable = self._run(body, given, None), True
            for position, parameter in body.carried.items():
                old, new = given[parameter], results[position]
                if position != condition:
                    wider = self._widened(body.parameters[parameter], new, varying)
                else:
                    wider = None if old.entries() in (None, new.entries()) else old.without_content()
                if wider:
                    given[parameter], is_stable = wider, False
            if is_stable:
                return given, results

    def _widened(self, parameter: int, result: TensorInfo, varying: set[Dim]) -> TensorInfo | None:
        """What covers both a parameter and the result handed back to it, or None if the parameter does.

        `varying` collects the symbols that stand for a different size in each iteration.
        """
        declarations, old = self.propagation.declarations, self.propagation.infos[parameter]
        new = declarations.applied(parameter, result)
        if _covers(old, new, varying):
            return None
        cause = Cause("loop", parameter)
        wider = _blamed(_unbounded(common([old, new]).without_content()), cause)
        wider = Settling(self.propagation.intern, frozenset([cause]))(parameter, wider)
        varying.update(set(wider.shape or ()) - set(old.shape or ()))
        # A declared type can put back all that was given up, and the widening must still end.
        return None if _covers(old, declarations.applied(parameter, wider), varying) else wider


def _either(infos: Sequence[TensorInfo], cause: Cause, waits: Causes = frozenset()) -> TensorInfo:
    """What `infos` disagree on is unknown for `cause`, unless they, or the choice, wait already."""
    info = common(infos)
    if info in infos:
        return info
    return _blamed(info, cause, frozenset().union(*(each.causes for each in infos)) or waits)


def _blamed(info: TensorInfo, cause: Cause, instead: Causes = frozenset()) -> TensorInfo:
    def causes(axis: int | None) -> Causes:
        return instead or frozenset([cause._replace(axis=None if info.containers else axis)])

    shape = info.shape and tuple(
        replace(dim, causes=causes(axis)) if isinstance(dim, Unknown) else dim
        for axis, dim in enumerate(info.shape)
    )
    return replace(info, shape=shape, blame=causes(None) if shape is None or info.containers else frozenset())


def _trip_limit(count: TensorInfo | None) -> Dim | None:
    if count is None:
        return None
    entries = count.entries()
    return larger(entries[0] if entries else Unknown(*count.range), 0)


def _covers(old: TensorInfo, new: TensorInfo, varying: set[Dim]) -> bool:
    if not old.dtype:
        return True
    if old.type_name != new.type_name or (old.items is not None and old.items != new.items):
        return False
    if old.shape is None:
        return True
    return (
        new.shape is not None
        and len(old.shape) == len(new.shape)
        and all(
            a == b or isinstance(a, Unknown) or a in varying
            for a, b in zip(old.shape, new.shape, strict=True)
        )
    )


def _unbounded(info: TensorInfo) -> TensorInfo:
    """Two iterations say nothing of how far a size grows in later ones."""
    return replace(
        info, shape=info.shape and tuple(Unknown() if isinstance(dim, Unknown) else dim for dim in info.shape)
    )


def _slice_of(whole: TensorInfo, axis: int) -> tuple[TensorInfo, Dim | None]:
    if whole.shape is None:
        return whole.without_content(), None
    dims = list(whole.shape)
    length = dims.pop(axis)
    return TensorInfo(whole.dtype, tuple(dims), limits=whole.limits), length


def _stack_of(row: TensorInfo, trips: Dim, axis: int) -> TensorInfo:
    if row.shape is None:
        return row.without_content()
    axis %= len(row.shape) + 1
    return TensorInfo(row.dtype, (*row.shape[:axis], trips, *row.shape[axis:]))
