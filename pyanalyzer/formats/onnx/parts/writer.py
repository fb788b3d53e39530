"""Turn steps into ONNX nodes. A `Repeat` becomes a Scan over the parts' numbers, or copies of its body."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import deepcopy

from pyanalyzer.core.edits import ValueType
from pyanalyzer.core.parts import (
    Join,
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
from pyanalyzer.formats.onnx.parts.open_lengths import Division, MeasuredLength, divided
from pyanalyzer.formats.onnx.parts.paddings import set_paddings
from pyanalyzer.formats.onnx.parts.scans import ScanResult, add_scan
from pyanalyzer.formats.onnx.protos import GraphProto, ModelProto, NodeProto
from pyanalyzer.formats.onnx.value_types import declare


def proto_in_parts(export: OnnxFacts, main: StepList) -> ModelProto:
    """Return a copy of the exported model whose main graph runs these steps."""
    return _ModelWriter(export).write(main)


class _ModelWriter:
    """Rewrites the graphs of a copy of the model."""

    def __init__(self, export: OnnxFacts) -> None:
        self.export, self.copy = export, deepcopy(export.model)
        taken = {name for scope in export.scopes for name in scope.defined}
        taken.update(node.name for body in export.bodies.all() for node in body.nodes)
        # A declaration may be left over from a value that is gone, and would apply to a new one of its name.
        taken.update(value.name for scope in export.scopes for value in scope.body.proto.value_info)
        self.additions = ModelAdditions(self.copy, export.main.opsets.get("", 1), taken)
        # Graphs are found by position, so all are found before any changes.
        self._graphs = {scope.graph: scope.body.locate(self.copy) for scope in export.scopes}
        self._copied_nodes: set[int] = set()
        self.input_lengths: dict[str, MeasuredLength] = {}
        """The open lengths of the model's inputs, which every graph can read."""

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
        if steps.graph is None:
            self.input_lengths = dict(writer.lengths)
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
        """Put the inferred shapes in place of the declared ones, for the values that a node reads.

        onnxruntime forgives a stale shape elsewhere, but allocates the outputs of a Scan by it.
        """
        declared = {value.name for value in (*graph.value_info, *graph.output)}
        types = {}
        read = {piece for step in steps.steps for piece in step.reads}
        for piece in (piece for step in steps.steps for piece in step.writes if piece in read):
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


class _GraphWriter:
    """Writes one of the model's graphs, or one run of the body of a `Repeat`, which then lies in `outer`."""

    def __init__(self, model: _ModelWriter, outer: _GraphWriter | None) -> None:
        self._model, self._outer = model, outer
        self._top: NodeList = outer._top if outer else NodeList(model.additions)
        """The start of the model's graph, for what depends on nothing but constants."""
        self._lists = [NodeList(model.additions)]
        """A list for each step, so that a length can be read just after its tensor is written."""
        self._names: dict[Piece, str] = {}
        self.lengths: dict[str, MeasuredLength] = {}
        self._part: int | str = 0
        """The number of the current part."""
        self._division: Division | None = None
        self._before_repeat = outer._lists[-1] if outer else self._top
        """What runs once, before all the parts."""

    def nodes(self) -> list[NodeProto]:
        """List all that has been written."""
        lists = self._lists if self._outer else [self._top, *self._lists]
        return [node for each in lists for node in each.nodes]

    def write(self, steps: Sequence[Step]) -> None:
        """Add the nodes for some steps."""
        for step in steps:
            self.note_lengths(step.reads)  # those of an outer graph are seen here first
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
            self._names[piece] = self._model.additions.name(self._model.export.name_of(piece.value))
        return self._name(piece)

    def note_lengths(self, pieces: Sequence[Piece]) -> None:
        """Remember the first tensor that has each open length."""
        for piece in pieces:
            for axis, name in enumerate(piece.open_lengths):
                if name and not any(name in writer.lengths for writer in self._chain()):
                    self.lengths[name] = MeasuredLength(self._lists[-1], self._name(piece), axis)

    def _length(self, name: str) -> MeasuredLength:
        for writer in self._chain():
            if name in writer.lengths:
                return writer.lengths[name]
        return self._model.input_lengths[name]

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
        (whole,), (output,), axis, part = step.reads, step.writes, step.axis, self._part
        source, length, part_length = self._name(whole), whole.shape[axis], output.shape[axis]
        shared = self._lists[0]
        if self._division:
            nodes.add(
                "Gather", [source, self._division.positions(shared, part)], self._define(output), axis=axis
            )
        elif isinstance(part, int) and (part + 1) * part_length <= length:
            nodes.slice(source, axis, part * part_length, (part + 1) * part_length, self._define(output))
        elif length % part_length == 0 and not any(whole.open_lengths):
            # onnxruntime gathers one position at a time, so it is much quicker to make a part one position.
            shape = [*whole.shape[:axis], length // part_length, part_length, *whole.shape[axis + 1 :]]
            source = self._before_repeat.compute("Reshape", source, shape)
            nodes.add("Gather", [source, part], self._define(output), axis=axis)
        else:
            positions = shared.compute(
                "Add", shared.compute("Mul", part, part_length), self._top.count_up_to(part_length)
            )
            if length % part_length:
                positions = shared.compute("Mod", positions, length)
            nodes.add("Gather", [source, positions], self._define(output), axis=axis)

    # --- Repeating ---

    def _repeat(self, step: Repeat, nodes: NodeList) -> None:
        division = None
        if step.open_length:
            length = self._length(step.open_length.name)
            division = divided(length, step.open_length, step.parts, always_all_parts=step.is_unrolled)
        results = list(zip(step.body.results, step.writes, step.axes, strict=True))
        if step.is_unrolled:
            runs = [self._body(step, part, division) for part in range(step.parts)]
            nodes.nodes += [node for run in runs for node in run.nodes()]
            for part, joined, axis in results:
                nodes.add("Concat", [run._name(part) for run in runs], self._define(joined), axis=axis)
            return
        number = nodes.name("part")
        body = self._body(step, number, division)
        scan_results = []
        for part, joined, axis in results:
            joined_length = division.joined_length() if division else joined.shape[axis]
            scan_results.append(ScanResult(part, body._name(part), self._define(joined), joined_length, axis))
        numbers = division.numbers.tensor if division else self._model.additions.integers(range(step.parts))
        add_scan(nodes, numbers, number, body.nodes(), scan_results)

    def _body(self, step: Repeat, part: int | str, division: Division | None) -> _GraphWriter:
        body = _GraphWriter(self._model, outer=self)
        body._part, body._division = part, division
        if division and step.open_length:
            body.lengths[step.open_length.part_name] = division.offsets
        body.write(step.body.steps)
        return body
