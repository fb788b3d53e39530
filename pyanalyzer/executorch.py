"""A memory-planning algorithm for ExecuTorch: `MemoryPlanningPass(memory_planning_algo=Planner())`.

ExecuTorch calls it for each graph of a cond, a map or a scan, and then for the graph that holds them. Each
call plans its graph together with all the graphs inside it, so the last call's offsets stay.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from executorch.exir import memory
from executorch.exir.memory_planning import get_node_tensor_specs
from executorch.exir.tensor import TensorSpec
from torch import fx

from pyanalyzer.analyses.memory.plan import MemoryPlan
from pyanalyzer.errors import InputError
from pyanalyzer.formats.tables.buffers import Buffer, BufferList
from pyanalyzer.formats.torch import private_api
from pyanalyzer.graph import load

_DEFAULT_MEMORY = 1
_XNNPACK_PADDING = 64
_COND = torch.ops.higher_order.cond
_MAP = torch.ops.higher_order.map_impl
_SCAN = torch.ops.higher_order.scan


class _Interval(NamedTuple):
    """The steps at which a tensor is in use: from `start` to before `end`."""

    start: int
    end: int


@dataclass
class Planner:
    """Picks offsets. ExecuTorch says which tensors are one, and how long each lives in its own graph."""

    time_limit: float | None = None
    """Seconds of search for each graph and memory."""
    plans: list[MemoryPlan] = field(default_factory=list, init=False)
    """The plans made so far, one per graph and memory. A graph's plan follows and includes its subgraphs'."""

    def __call__(
        self,
        alignment: int,
        specs: Iterable[TensorSpec],
        graph_module: fx.GraphModule,
        graph_signature: Any,
        extra_padding: int = 0,
    ) -> list[int]:
        """Set the offset of each of `specs`, and return the size of each memory, by its id."""
        tensors = _Tensors(graph_module, specs)
        # Only the call for the graph that holds such a delegate is told that it reads past its tensors.
        if any(map(private_api.contains_xnnpack_delegate, tensors.inner_graphs)):
            extra_padding = max(extra_padding, _XNNPACK_PADDING)
        for spec in tensors.planned:
            spec.realign(alignment)
        memories = tensors.blocks_by_memory()
        sizes = [0] * (max([_DEFAULT_MEMORY, *memories]) + 1)
        for memory_id, blocks in sorted(memories.items()):
            buffers = BufferList(tensors.buffer(str(number), block) for number, block in enumerate(blocks))
            plan = load(buffers).plan(alignment=alignment, time_limit=self.time_limit)
            for block, placed in zip(blocks, plan.tensors, strict=True):
                for spec in block:
                    spec.mem_id = memory_id
                    spec.mem_offset = placed.offset
                    spec.mem_obj_id = None
            sizes[memory_id] = plan.arena_bytes + extra_padding
            self.plans.append(plan)
        return sizes


class _Tensors:
    """The tensors of a graph and of all graphs inside it, with their lifetimes on one line of steps.

    The runtime copies nothing into or out of a branch: it only renames the tensor. So a result of a branch is
    in use for as long as the cond's output is, and so is an operand that a branch returns.
    """

    def __init__(self, graph: fx.GraphModule, specs: Iterable[TensorSpec]) -> None:
        self.planned = dict.fromkeys(specs)
        self.inner_graphs: set[fx.GraphModule] = set()
        self._lifetimes: dict[TensorSpec, _Interval] = {}
        self._renamings: list[tuple[TensorSpec, TensorSpec]] = []
        """Pairs of an alias and a tensor that it may stand for, in the order of the run."""
        self._written_into: dict[TensorSpec, TensorSpec] = {}
        """For a result of a branch, the output of the cond in whose memory it is made."""
        self._returned = set(_results(graph))
        # With several devices there is a call for each, and only the CPU's is given sizes of inner graphs.
        self._plans_inner_graphs = bool(getattr(graph, "input_mem_buffer_sizes", None))
        self._add_graph(graph, self.planned, step=0)
        for alias, tensor in reversed(self._renamings):
            start, end = self._lifetimes[tensor]
            self._lifetimes[tensor] = _Interval(start, max(end, self._lifetimes[alias].end))

    def blocks_by_memory(self) -> dict[int, list[list[TensorSpec]]]:
        """Group the planned tensors into blocks, which get one offset each, and those by memory."""
        blocks = defaultdict(list)
        for spec in self.planned:
            blocks[self._memory_owner(spec)].append(spec)
        memories = defaultdict(list)
        for owner, block in blocks.items():
            if owner not in self.planned:
                raise InputError("an operator is to run in place over a tensor that is not planned")
            memories[_memory_id(owner)].append(block)
        return memories

    def buffer(self, name: str, block: Sequence[TensorSpec]) -> Buffer:
        """Return a buffer that is as large and as long-lived as any tensor of the block."""
        start = min(self._lifetimes[spec].start for spec in block)
        end = max(self._lifetimes[spec].end for spec in block)
        size = max(spec.allocated_memory for spec in block)
        return Buffer(name, start, end, size)

    def _memory_owner(self, spec: TensorSpec) -> TensorSpec:
        """Return the tensor whose memory `spec` takes, which may be itself."""
        while (base := spec.inplace_base or self._written_into.get(spec)) is not None:
            spec = base
        return spec

    def _add_graph(self, graph: fx.GraphModule, specs: Iterable[TensorSpec], step: int) -> int:
        """Lay out the nodes of `graph` from `step` on. Returns the step after its last."""
        own_specs = {*specs, *_specs(graph.graph.nodes)}
        starts = []
        for node in graph.graph.nodes:
            if node.target is memory.free:  # ExecuTorch adds these after it has counted the lifetimes
                continue
            starts.append(step)
            step += 1
            if self._plans_inner_graphs and node.target in (_COND, _MAP, _SCAN):
                step = self._add_subgraphs(node, graph, step)
        starts.append(step)
        for spec in own_specs:
            first, last = spec.lifetime
            if first is not None:
                self._lifetimes[spec] = _Interval(starts[first], starts[last + 1])
        return step

    def _add_subgraphs(self, node: fx.Node, parent: fx.GraphModule, step: int) -> int:
        """Lay out the graphs of `node` in turn. Its operands and outputs live through all of them."""
        if node.target is _COND:
            _predicate, *references, _operands = node.args
        else:
            references = [node.args[0]]
        graphs = list(dict.fromkeys(getattr(parent, reference.target) for reference in references))
        if not self.inner_graphs.isdisjoint(graphs):
            raise InputError(
                f"{node.name} shares a graph with another node, and a tensor has only one offset"
            )
        self.inner_graphs.update(graphs)
        for graph in graphs:
            specs = [spec for spec in _specs(graph.graph.nodes) if spec.mem_offset is not None]
            self.planned.update(dict.fromkeys(specs))
            self._add_parameters(node, graph)
            step = self._add_graph(graph, specs, step)
        if node.target is _COND:
            results = zip(*map(_results, graphs), strict=True)
            for output, alternatives in zip(node.meta["spec"], results, strict=True):
                if isinstance(output, TensorSpec):
                    self._add_output(node, output, alternatives)
        return step

    def _add_parameters(self, node: fx.Node, graph: fx.GraphModule) -> None:
        """Record that each parameter stands for its operand, except the slices that each iteration copies."""
        parameters = graph.graph.find_nodes(op="placeholder")
        if node.target is _COND:
            _predicate, _if_true, _if_false, operands = node.args
            for parameter, operand in zip(parameters, operands, strict=True):
                self._renamings += zip(_specs([parameter]), _specs([operand]), strict=False)
            return
        if node.target is _SCAN:
            _body, states, sliced, _others = node.args
        else:
            _body, sliced, _others = node.args
            states = []
        for spec in _specs([*parameters[: len(states)], *parameters[len(states) + len(sliced) :]]):
            self._leave_unplanned(spec)

    def _add_output(self, node: fx.Node, output: TensorSpec, results: Sequence[TensorSpec]) -> None:
        """Have the branches make their `results` in the memory of `output`, if they all can."""
        self._renamings += [(output, result) for result in results]
        owners = [self._memory_owner(result) for result in results]
        can_share = output in self.planned and all(
            owner in self.planned
            and _memory_id(owner) == _memory_id(output)
            and owner not in node.meta["spec"]  # a branch returns one tensor twice
            for owner in owners
        )
        if can_share:
            self._written_into.update(dict.fromkeys(owners, output))
        elif output not in self._returned:
            self._leave_unplanned(output)
        elif output in _specs(node.graph.find_nodes(op="call_function", target=memory.view)):
            raise InputError(
                f"an output of {node.name} is both returned and viewed, and a branch does not make it anew; "
                "clone it before the view"
            )

    def _leave_unplanned(self, spec: TensorSpec) -> None:
        """Take the offset from a tensor that stands for another, or its views would read unwritten bytes."""
        self.planned.pop(spec, None)
        spec.mem_id = spec.mem_offset = None


def _specs(nodes: Iterable[Any]) -> list[TensorSpec]:
    """List the tensors of these nodes. A view is listed as its base."""
    return [spec for node in nodes if isinstance(node, fx.Node) for spec in get_node_tensor_specs(node)]


def _results(graph: fx.GraphModule) -> list[Any]:
    return private_api.tree_leaves(graph.graph.output_node().meta["spec"])


def _memory_id(spec: TensorSpec) -> int:
    return _DEFAULT_MEMORY if spec.mem_id is None else int(spec.mem_id)
