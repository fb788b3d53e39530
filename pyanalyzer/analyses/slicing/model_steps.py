"""Turn a planned model and the rows of the rules into the steps that the search works on."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from math import prod

from pyanalyzer.analyses.memory.plan import MemoryPlan
from pyanalyzer.analyses.memory.request import PlanRequest, kernel_rows
from pyanalyzer.analyses.shapes.wiring import NO_INPUT, NO_OUTPUT, Subgraph, SubgraphKind, wiring_of
from pyanalyzer.analyses.slicing import reads
from pyanalyzer.analyses.slicing.bounded_values import bounded_values
from pyanalyzer.analyses.slicing.usage import peak_of
from pyanalyzer.core.parts import (
    AxisCut,
    LengthOperand,
    NodeTraits,
    Piece,
    RunNode,
    StepList,
    Storage,
    Window,
)
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.core.session import Session


class ModelSteps:
    """The steps of a model in the order of its plan, and what the rules allow for them."""

    def __init__(self, session: Session, plan: MemoryPlan, request: PlanRequest) -> None:
        self._session, self._plan, self._request = session, plan, request
        reasoner = session.safe_reasoner
        self._rows = reasoner.assuming(**kernel_rows(reasoner, request.in_place)).derive(*reads.STEPS)
        self._wiring = wiring_of(session.model)
        self._bounded = bounded_values(session)
        self._pieces = self._make_pieces()
        self._traits = self._make_traits()
        self._nodes_by_graph: dict[int | None, list[int]] = defaultdict(list)
        scopes: dict[int, int] = dict(session.rows("node_scope"))
        for node in plan.steps:
            self._nodes_by_graph[scopes.get(node)].append(node)
        self._scratch_bytes: Counter[int] = Counter()
        for node, value in session.rows("workspace"):
            self._scratch_bytes[node] += self._pieces[value].bytes
        self.may_loop = bool(self._rows["parts_may_loop"])
        self.folds_constants = not self._rows["folds_no_constants"]
        self.recomputable = {value for (value,) in self._rows["may_recompute"]} - self._bounded
        inputs, outputs = session.rows("model_input"), session.rows("model_output")
        self.main = self._step_list(None, [value for (value,) in inputs], [value for (value,) in outputs])

    def _make_pieces(self) -> list[Piece]:
        rows = self._session.rows
        dtypes: dict[int, str] = dict(rows("value_dtype"))
        sizes: dict[int, int] = dict(rows("value_most_bytes"))
        ranks: dict[int, int] = dict(rows("value_rank"))
        contents: dict[int, str] = dict(rows("value_content"))
        lengths = {
            (value, axis): size for value, axis, size in (*rows("value_dim"), *rows("value_dim_bound"))
        }
        names = {(value, axis): name for value, axis, name in rows("value_dim_name")}
        pieces = []
        for value, storage in enumerate(self._storages()):
            axes = [(value, axis) for axis in range(ranks.get(value, 0))]
            piece = Piece(
                value=value,
                dtype=dtypes.get(value, ""),
                shape=tuple(lengths.get(axis, 0) for axis in axes),
                open_lengths=tuple(map(names.get, axes)),
                bytes=sizes.get(value, 0),
                storage=storage,
                is_original=True,
            )
            if contents.get(value) and piece.dtype in ("int32", "int64"):
                piece.entries = tuple(map(int, contents[value].split(",")))
            pieces.append(piece)
        return pieces

    def _storages(self) -> list[Storage]:
        storages = [Storage.PRECOMPUTED] * self._session.model.count(VALUE)
        for (value,) in self._rows["is_weight"]:
            storages[value] = Storage.WEIGHTS
        for (value,) in self._rows["transient"]:
            storages[value] = Storage.OUTSIDE
        for value in self._plan.offsets:
            storages[value] = Storage.ARENA
        # A branch writes its results into the outputs of its owner, which count there.
        for subgraphs in self._wiring.subgraphs.values():
            for subgraph in subgraphs:
                if subgraph.kind is SubgraphKind.BRANCH:
                    self._mark_own_results(subgraph, storages)
        return storages

    def _mark_own_results(self, branch: Subgraph, storages: list[Storage]) -> None:
        own_nodes = [node for node, graph in self._session.rows("node_scope") if graph == branch.graph]
        own_values = {value for node in own_nodes for value in self._wiring.outputs[node]}
        for value in own_values.intersection(branch.results.values()):
            if storages[value] is Storage.ARENA:
                storages[value] = Storage.OUTSIDE

    def _make_traits(self) -> list[NodeTraits]:
        rows, cuts = self._rows, self._cuts()
        operands = defaultdict(list)
        for node, axis, slot, position in sorted(rows["part_operand"]):
            operands[node].append(LengthOperand(axis, slot, position))
        in_place_slots = defaultdict(list)
        if self._request.in_place:
            for op, slot in sorted(rows["in_place_slot"]):
                in_place_slots[op].append(slot)
        rereading = {node for (node,) in rows["rereads_input"]}
        views = {view for _, view in rows["optional_view"]} if self._request.views else set()
        operations: dict[int, int] = dict(self._session.rows("node_arithmetic"))
        traits = []
        for node, op in enumerate(self._wiring.ops):
            outputs = _present(self._pieces_at(self._wiring.outputs[node]))
            first = next(iter(self._pieces_at(self._wiring.inputs[node])), None)
            # An operator of the user's own has no formula, and is taken to do something for each element.
            elements = sum(prod(piece.shape) for piece in outputs)
            traits.append(
                NodeTraits(
                    node=node,
                    op=op,
                    cuts=cuts[node],
                    length_operands=tuple(operands[node]),
                    is_view=bool(outputs) and outputs[0].value in views,
                    in_place_slots=() if node in rereading else tuple(in_place_slots[op]),
                    input_shape=first.fixed_shape if first else (),
                    operations=operations.get(node, elements),
                    output_bytes=sum(piece.bytes for piece in outputs),
                )
            )
        return traits

    def _cuts(self) -> dict[int, dict[int, AxisCut]]:
        inputs: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
        for node, axis, slot, input_axis in sorted(self._rows["part_input"]):
            inputs[node, axis][slot] = input_axis
        windows = {(node, axis): Window(*numbers) for node, axis, *numbers in self._rows["part_window"]}
        cuts: dict[int, dict[int, AxisCut]] = defaultdict(dict)
        # A user's rules may allow more, but a part can be written only if inference says how.
        for node, axis in sorted(set(self._rows["may_run_in_parts"]).intersection(self._rows["has_split"])):
            if self._bounded.isdisjoint(self._wiring.outputs[node]):
                cuts[node][axis] = AxisCut(inputs[node, axis], windows.get((node, axis)))
        return cuts

    def _pieces_at(self, values: Iterable[int]) -> list[Piece | None]:
        return [None if value in (NO_INPUT, NO_OUTPUT) else self._pieces[value] for value in values]

    def _step_list(self, graph: int | None, parameters: Iterable[int], results: Iterable[int]) -> StepList:
        steps = [self._step(node) for node in self._nodes_by_graph[graph]]
        return StepList(
            steps, _present(self._pieces_at(parameters)), _present(self._pieces_at(results)), graph
        )

    def _step(self, node: int) -> RunNode:
        inputs = self._pieces_at(self._wiring.inputs[node])
        outputs = self._pieces_at(self._wiring.outputs[node])
        bodies = [
            self._step_list(each.graph, each.parameters.values(), each.results.values())
            for each in self._wiring.subgraphs.get(node, ())
        ]
        captured = [piece for body in bodies for piece in outer_pieces(body)]
        return RunNode(
            reads=[*_present(inputs), *captured],
            writes=_present(outputs),
            traits=self._traits[node],
            inputs=inputs,
            outputs=outputs,
            bodies=bodies,
            inner_bytes=max(map(peak_of, bodies), default=0) + self._scratch_bytes[node],
        )


def _present(pieces: Iterable[Piece | None]) -> list[Piece]:
    return [piece for piece in pieces if piece is not None]


def outer_pieces(body: StepList) -> list[Piece]:
    """List what a graph reads or returns without defining it."""
    defined = {*body.parameters, *(piece for step in body.steps for piece in step.writes)}
    used = [*(piece for step in body.steps for piece in step.reads), *body.results]
    return [piece for piece in dict.fromkeys(used) if piece not in defined]
