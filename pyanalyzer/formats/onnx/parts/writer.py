"""Turn steps into ONNX nodes. A `Repeat` becomes a Scan over the parts' numbers, or copies of its body."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import NamedTuple

from onnx import helper

from pyanalyzer.core.edits import ValueType
from pyanalyzer.core.parts import (
    Join,
    OpenLength,
    Piece,
    Repeat,
    RunNode,
    Step,
    StepList,
    TakePart,
    TakeRange,
)
from pyanalyzer.formats.onnx.body_editor import forget_values
from pyanalyzer.formats.onnx.facts import OnnxFacts
from pyanalyzer.formats.onnx.parts.node_list import ModelAdditions, NodeList
from pyanalyzer.formats.onnx.parts.paddings import set_paddings
from pyanalyzer.formats.onnx.protos import GraphProto, ModelProto, NodeProto, TensorProto
from pyanalyzer.formats.onnx.value_types import declare, type_proto


def proto_in_parts(export: OnnxFacts, main: StepList) -> ModelProto:
    """Return a copy of the exported model whose main graph runs these steps."""
    return _ModelWriter(export).write(main)


class _ModelWriter:
    """Rewrites the graphs of a copy of the model."""

    def __init__(self, export: OnnxFacts) -> None:
        self.export, self.copy = export, deepcopy(export.model)
        taken = {name for scope in export.scopes for name in scope.defined}
        taken.update(node.name for body in export.bodies.all() for node in body.nodes)
        self.additions = ModelAdditions(self.copy, export.main.opsets.get("", 1), taken)
        # Graphs are found by position, so all are found before any changes.
        self._graphs = {scope.graph: scope.body.locate(self.copy) for scope in export.scopes}
        self._copied_nodes: set[int] = set()

    def write(self, main: StepList) -> ModelProto:
        self.rewrite(main)
        return self.copy

    def rewrite(self, steps: StepList) -> None:
        """Put new nodes in place of those of one of the model's graphs."""
        graph = self._graphs[steps.graph]
        if not isinstance(graph, GraphProto):  # a function stays as it is
            return
        writer = _GraphWriter(self, outer=None)
        writer.note_lengths(steps.parameters)
        writer.write(steps.steps)
        nodes = writer.nodes()
        if steps.graph is None:
            nodes = [*self.additions.constant_nodes, *nodes]
        gone = {name for node in graph.node for name in node.output}
        gone.difference_update(name for node in nodes for name in node.output)
        old_count = len(graph.node)
        graph.node.extend(nodes)
        del graph.node[:old_count]
        forget_values(graph, gone)
        self._correct_declarations(graph, steps)

    def _correct_declarations(self, graph: GraphProto, steps: StepList) -> None:
        """Put the inferred shapes in place of the declared ones.

        onnxruntime forgives a stale shape elsewhere, but allocates the outputs of a Scan by it.
        """
        declared = {value.name for value in (*graph.value_info, *graph.output)}
        types = {}
        for piece in (piece for step in steps.steps for piece in step.writes):
            if piece.is_original and piece.shape and (name := self.export.name_of(piece.value)) in declared:
                types[name] = ValueType((), piece.dtype, piece.fixed_shape)
        declare(graph, types, stored=())

    def copy_of(self, step: RunNode) -> NodeProto:
        """Return a copy of a step's node. Only the first keeps its name and its notes, which can be long."""
        for body in step.bodies:
            self.rewrite(body)
        id, scope = step.traits.node, self.export.scope_of_node(step.traits.node)
        node: NodeProto = deepcopy(self._graphs[scope.graph].node[id - scope.first_node])
        if id in self._copied_nodes:
            for field in ("name", "doc_string", "metadata_props"):
                node.ClearField(field)
        self._copied_nodes.add(id)
        return node


class _Length(NamedTuple):
    """A length that is known at run time, as the axis of a tensor. Nodes that use it go into `nodes`."""

    nodes: NodeList
    tensor: str
    axis: int

    def scalar(self) -> str:
        return self.nodes.length(self.tensor, self.axis)


class _Division(NamedTuple):
    """How an open length is divided: the vectors 0 to before the number of parts, and before their length."""

    nodes: NodeList
    numbers: str
    offsets: str
    wrap: str
    """The whole length, or 1 if that is 0."""


class _GraphWriter:
    """Writes one of the model's graphs, or one run of the body of a `Repeat`, which then lies in `outer`."""

    def __init__(self, model: _ModelWriter, outer: _GraphWriter | None) -> None:
        self._model, self._outer = model, outer
        self._top: NodeList = outer._top if outer else NodeList(model.additions)
        """The start of the model's graph, for what depends on nothing but constants."""
        self._lists = [NodeList(model.additions)]
        """A list for each step, so that a length can be read just after its tensor is written."""
        self._names: dict[Piece, str] = {}
        self._lengths: dict[str, _Length] = {}
        self._part: int | str = 0
        """The number of the current part."""
        self._division: _Division | None = None
        self._index_nodes = self._lists[0]
        self._before_repeat = outer._lists[-1] if outer else self._top
        """What runs once, before all the parts."""

    def nodes(self) -> list[NodeProto]:
        """List all that has been written."""
        lists = self._lists if self._outer else [self._top, *self._lists]
        return [node for each in lists for node in each.nodes]

    def write(self, steps: Sequence[Step]) -> None:
        """Add the nodes for some steps."""
        for step in steps:
            self._lists.append(nodes := NodeList(self._model.additions))
            if isinstance(step, RunNode):
                self._run(step, nodes)
            elif isinstance(step, Repeat):
                self._repeat(step, nodes)
            elif isinstance(step, TakePart):
                self._take_part(step, nodes)
            elif isinstance(step, TakeRange):
                self._take_range(step, nodes)
            else:
                assert isinstance(step, Join)
                inputs = list(map(self._name, step.reads))
                nodes.add("Concat", inputs, self._define(step.writes[0]), axis=step.axis)
            self.note_lengths(step.writes)

    # --- Names and lengths ---

    def _chain(self) -> Iterator[_GraphWriter]:
        writer: _GraphWriter | None = self
        while writer:
            yield writer
            writer = writer._outer

    def _name(self, piece: Piece) -> str:
        if piece.is_original:
            return self._model.export.name_of(piece.value)
        return next(writer._names[piece] for writer in self._chain() if piece in writer._names)

    def _define(self, piece: Piece) -> str:
        if not piece.is_original:
            self._names[piece] = self._new_name(piece)
        return self._name(piece)

    def _new_name(self, piece: Piece) -> str:
        return self._model.additions.name(self._model.export.name_of(piece.value))

    def note_lengths(self, pieces: Sequence[Piece]) -> None:
        """Remember the first tensor that has each open length."""
        for piece in pieces:
            for axis, name in enumerate(piece.open_lengths):
                if name and not any(name in writer._lengths for writer in self._chain()):
                    self._lengths[name] = _Length(self._lists[-1], self._name(piece), axis)

    def _length(self, name: str) -> _Length:
        return next(writer._lengths[name] for writer in self._chain() if name in writer._lengths)

    # --- Nodes of the model ---

    def _run(self, step: RunNode, nodes: NodeList) -> None:
        node = self._model.copy_of(step)
        for slot, source in enumerate(step.inputs):
            if source and not source.is_original:
                node.input[slot] = self._name(source)
        for port, output in enumerate(step.outputs):
            if output and not output.is_original:
                node.output[port] = self._define(output)
        if step.paddings:
            set_paddings(node, step, self._model.additions)
        self._set_lengths(node, step, nodes)
        nodes.nodes.append(node)

    def _set_lengths(self, node: NodeProto, step: RunNode, nodes: NodeList) -> None:
        """Put the lengths of a part into the operand that has those of the whole."""
        changed = {each.position: each for each in step.traits.length_operands if each.axis in step.cut_axes}
        if not changed:
            return
        slot = next(iter(changed.values())).slot
        operand, output = step.inputs[slot], step.writes[0]
        assert operand
        entries: list[int | str] = []
        for position in range(operand.shape[0]):
            known = operand.entries[position] if operand.entries else None
            axis = len(output.shape) - operand.shape[0] + position
            open_length = output.open_lengths[axis]
            if not open_length and (position in changed or node.op_type == "Reshape"):
                entries.append(output.shape[axis])
            elif open_length and position in changed and known not in (0, -1):
                entries.append(self._length(open_length).scalar())
            elif known is not None:  # in a Reshape, 0 and -1 stand for the right length in a part too
                entries.append(known)
            else:
                entries.append(nodes.compute("Gather", self._name(operand), position))
        vector = nodes.vector(entries)
        node.input[slot] = vector if isinstance(vector, str) else self._model.additions.integers(vector)

    # --- Cutting ---

    def _take_range(self, step: TakeRange, nodes: NodeList) -> None:
        source, (output,) = self._name(step.reads[0]), step.writes
        if name := output.open_lengths[step.axis]:
            # Unlike a Slice, this shows to inference that the result has that very length.
            length = self._length(name)
            positions = length.nodes.count_up_to(length.scalar())
            nodes.add("Gather", [source, positions], self._define(output), axis=step.axis)
        else:
            nodes.slice(
                source, step.axis, step.start, step.start + output.shape[step.axis], self._define(output)
            )

    def _take_part(self, step: TakePart, nodes: NodeList) -> None:
        (whole,), (output,) = step.reads, step.writes
        length, part_length = whole.shape[step.axis], output.shape[step.axis]
        indexing = self._index_nodes
        if self._division:
            offsets, wrap = self._division.offsets, self._division.wrap
            start = indexing.compute("Mul", self._part, self._division.nodes.length(offsets, 0))
            positions = indexing.compute("Mod", indexing.compute("Add", start, offsets), wrap)
        elif isinstance(self._part, int) and (self._part + 1) * part_length <= length:
            first = self._part * part_length
            nodes.slice(self._name(whole), step.axis, first, first + part_length, self._define(output))
            return
        elif length % part_length == 0 and not any(whole.open_lengths):
            # onnxruntime gathers one position at a time, so whole parts are much quicker to gather.
            before, after = whole.shape[: step.axis], whole.shape[step.axis + 1 :]
            shape = [*before, length // part_length, part_length, *after]
            divided = self._before_repeat.compute("Reshape", self._name(whole), shape)
            nodes.add("Gather", [divided, self._part], self._define(output), axis=step.axis)
            return
        else:
            start = indexing.compute("Mul", self._part, part_length)
            positions = indexing.compute("Add", start, self._top.count_up_to(part_length))
            if length % part_length:
                positions = indexing.compute("Mod", positions, length)
        nodes.add("Gather", [self._name(whole), positions], self._define(output), axis=step.axis)

    def _divide(self, open_length: OpenLength, repeat: Repeat) -> _Division:
        """Work out at run time how many parts an open length gets, and how long they are.

        Each number is looked up in a table. That bounds it for inference in any opset, and makes the runtime
        refuse a length above the bound, where the parts might be wrong.
        """
        length = self._length(open_length.name)
        nodes, whole = length.nodes, length.scalar()

        def divided_up(dividend: str, divisor: int | str) -> str:
            return nodes.compute(
                "Div", nodes.compute("Add", dividend, nodes.compute("Sub", divisor, 1)), divisor
            )

        needed = divided_up(whole, open_length.most_in_part)
        excess = nodes.compute("Mul", nodes.compute("Div", whole, open_length.most + 1), repeat.parts + 1)
        counts = (
            [repeat.parts] * (repeat.parts + 1) if repeat.is_unrolled else [1, *range(1, repeat.parts + 1)]
        )
        count = nodes.compute("Gather", counts, nodes.compute("Add", needed, excess))
        lengths = self._top.count_up_to(open_length.most_in_part + 1)
        offsets = nodes.count_up_to(nodes.compute("Gather", lengths, divided_up(whole, count)))
        is_empty = nodes.compute("Cast", nodes.compute("Equal", whole, 0), to=TensorProto.INT64)
        return _Division(nodes, nodes.count_up_to(count), offsets, wrap=nodes.compute("Add", whole, is_empty))

    # --- Repeating ---

    def _repeat(self, step: Repeat, nodes: NodeList) -> None:
        self._note_captured_lengths(step)
        division = self._divide(step.open_length, step) if step.open_length else None
        if step.is_unrolled:
            runs = [self._body(step, part, division) for part in range(step.parts)]
            nodes.nodes += [node for run in runs for node in run.nodes()]
            for result, joined, axis in zip(step.body.results, step.writes, step.axes, strict=True):
                nodes.add("Concat", [run._name(result) for run in runs], self._define(joined), axis=axis)
        else:
            self._scan(step, division, nodes)

    def _note_captured_lengths(self, step: Repeat) -> None:
        """Find the lengths that come from outside this graph, or from a tensor that is not kept whole."""
        self._lists.insert(-1, before := NodeList(self._model.additions))
        for piece in step.reads:
            for axis, name in enumerate(piece.open_lengths):
                if name and not any(name in writer._lengths for writer in self._chain()):
                    self._lengths[name] = _Length(before, self._name(piece), axis)

    def _body(self, step: Repeat, part: int | str, division: _Division | None) -> _GraphWriter:
        body = _GraphWriter(self._model, outer=self)
        body._part, body._division = part, division
        if division and step.open_length:
            body._lengths[step.open_length.part_name] = _Length(division.nodes, division.offsets, 0)
        body.write(step.body.steps)
        return body

    def _scan(self, step: Repeat, division: _Division | None, nodes: NodeList) -> None:
        additions = self._model.additions
        number = additions.name("part")
        body = self._body(step, number, division)
        results = []
        for piece in step.body.results:
            results.append(
                helper.make_value_info(body._name(piece), type_proto((), piece.dtype, piece.fixed_shape))
            )
        parameter = helper.make_value_info(number, type_proto((), "int64", ()))
        # onnxruntime transposes a stack along any axis but 0, which is needless after axes of length 1.
        stack_axes = [
            axis if any(piece.open_lengths[:axis]) or max(piece.shape[:axis], default=1) > 1 else 0
            for piece, axis in zip(step.body.results, step.axes, strict=True)
        ]
        stacks = list(map(self._new_name, step.writes))
        nodes.nodes.append(
            helper.make_node(
                "Scan",
                inputs=[division.numbers if division else self._top.count_up_to(step.parts)],
                outputs=stacks,
                name=additions.name("parts"),
                body=helper.make_graph(body.nodes(), "part", [parameter], results),
                num_scan_inputs=1,
                scan_output_axes=stack_axes if any(stack_axes) else None,
            )
        )
        for stack, stack_axis, joined, axis in zip(stacks, stack_axes, step.writes, step.axes, strict=True):
            if not any(joined.open_lengths):
                nodes.add("Reshape", [stack, joined.shape], self._define(joined))
                continue
            # With the rank kept, a 0 copies the length on the same axis, so this is right if one is 0 too.
            target: list[int | str] = [0] * (len(joined.shape) + 1)
            target[stack_axis], target[axis + 1] = 1, joined.shape[axis]
            if division:
                lengths = [division.nodes.length(each, 0) for each in (division.numbers, division.offsets)]
                target[axis + 1] = division.nodes.compute("Mul", *lengths)
            merged = nodes.add("Reshape", [stack, nodes.vector(target)], self._new_name(joined))
            nodes.squeeze(merged, stack_axis, self._define(joined))
