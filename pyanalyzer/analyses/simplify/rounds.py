"""Turn what the rules decide in one round into edits, and say what each edit is for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pyanalyzer.analyses.shapes.tensor_info import Array
from pyanalyzer.analyses.simplify import reads
from pyanalyzer.analyses.simplify.focus import Focus
from pyanalyzer.analyses.simplify.provider import evidence_of
from pyanalyzer.core.edits import (
    AddNode,
    Edit,
    InlineBranch,
    LiftConstants,
    NewNode,
    NewValue,
    RemoveNodes,
    ReplaceNodes,
    ReplaceUses,
    SetAttribute,
    SetInput,
    SetOperator,
    SetOutput,
    StoreConstant,
    Tensor,
    ValueRef,
)
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.core.session import Session
from pyanalyzer.errors import RewriteError


class NodeReason(NamedTuple):
    """A node by its id, and why it goes or stays."""

    node: int
    reason: str


class SimplifyRound:
    """The decisions of the rules on one model. `session` must ignore sizes and declarations.

    Given the `previous` round, it looks only at what has changed since.
    """

    def __init__(self, session: Session, previous: SimplifyRound | None = None) -> None:
        self.session, self.evidence = session, evidence_of(session)
        self.edges = self.evidence.edges
        self._open_before: set[str] = set()
        if previous and previous._allows_focus_on(session):
            self._open_before = previous.open_nodes
            before, now = previous.evidence.named_facts, self.evidence.named_facts
            self.evidence.focus = Focus(session.reasoner, self.edges, before, now, self._open_before)
        self.rows = self.evidence.decisions
        self._needless = {row.node for row in self.rows["needless_node"]}
        self._scopes: dict[int, int] = dict(session.rows("node_scope"))
        self._vectors: dict[tuple[int | None, str], tuple[NewValue, int]] = {}

    @property
    def has_edits(self) -> bool:
        """Whether the rules change anything."""
        return self._absorbs_scales or any(self.rows[name] for name in reads.EDITS)

    @property
    def _absorbs_scales(self) -> bool:
        """Whether it folds scales into weights. That waits until nothing else can touch the same nodes."""
        return bool(self.rows["absorbed_scale"]) and not any(self.rows[name] for name in reads.EDITS)

    @cached_property
    def open_nodes(self) -> set[str]:
        """The names of the nodes that the next round must see, whether or not they change."""
        return {self.session.model.names(NODE)[row.node] for row in self.rows["open_node"]}

    @property
    def may_have_missed(self) -> bool:
        """Whether it saw only a part of the model, and found a new open node, whose context may be cut."""
        return self.evidence.focus is not None and not self.open_nodes <= self._open_before

    def _allows_focus_on(self, later: Session) -> bool:
        """Say whether a round on the edited model can leave out what has not changed."""
        # Effects reach far, and so does the count of a constant's readers once every byte matters.
        if self.evidence.has_unique_values or later.rows("folds_must_pay") or self.may_have_missed:
            return False
        # Where a third of the nodes went, too few are unchanged to repay the comparison.
        return 3 * later.model.count(NODE) > 2 * self.session.model.count(NODE)

    def edits(self) -> list[Edit]:
        """List the edits. A branch is inlined in a round of its own, since that moves all that it holds."""
        rows = self.rows
        if rows["inlined_branch"]:
            return [InlineBranch(row.node, row.graph) for row in sorted(rows["inlined_branch"])]
        if self._absorbs_scales:
            return list(self._scaled_products())
        return [
            RemoveNodes(sorted(self._needless)),
            LiftConstants([row.value for row in sorted(rows["lifted_constant"])]),
            *(ReplaceUses(row.value, row.source) for row in rows["replaced_value"]),
            *self._folds(),
            *self._returned_values(),
            *self._transposes_and_reshapes(),
            *self._sequences(),
            *self._assembled_shapes(),
            *self._store_vectors(),
        ]

    def removed(self) -> list[NodeReason]:
        """List the nodes that the edits remove."""
        rows, producers = self.rows, self.edges.producers
        if rows["inlined_branch"]:
            return [
                NodeReason(row.node, "one branch is always taken") for row in sorted(rows["inlined_branch"])
            ]
        if self._absorbs_scales:
            return [NodeReason(row.node, "folded into the weights") for row in sorted(rows["absorbed_scale"])]
        reasons = {row.value: row.why for row in (*rows["replaced_value"], *rows["returned_twin"])}
        reasons |= {row.value: "the result is constant" for row in rows["folded_value"]}
        by_node = {producers[value]: why for value, why in sorted(reasons.items()) if value in producers}
        by_node = {node: by_node[node] for node in self._needless}
        by_node |= {
            producers[row.value]: "the constant is an initializer now" for row in rows["lifted_constant"]
        }
        for row in rows["unpacked_sequence"]:
            by_node |= dict.fromkeys(self._sequence_readers[row.node].values(), "a split gives the part")
        return [NodeReason(*pair) for pair in sorted(by_node.items())]

    def refused(self) -> list[NodeReason]:
        """List the nodes whose inputs are all constant, and the scales of products, that stay."""
        refusals = sorted([*self.rows["fold_refused"], *self.rows["scale_refused"]])
        return [NodeReason(row.node, row.why) for row in refusals]

    def _folds(self) -> Iterator[Edit]:
        for row in sorted(self.rows["folded_value"]):
            array = self.evidence.folder.array(row.value)
            if array is None:
                name = self.session.model.names(VALUE)[row.value]
                raise RewriteError(f"the rules fold {name}, which is not foldable and so has no elements")
            tensor = _tensor_of(array, self.evidence.infos[row.value].dtype)
            yield StoreConstant(row.value, tensor, anchor=self.edges.producers[row.value])

    def _scaled_products(self) -> Iterator[Edit]:
        """Give each product its new weights, and the output of the node that scaled it."""
        for node, product in sorted(self.rows["absorbed_scale"]):
            scaled, result = self.evidence.scale_folder.products[node], self.edges.outputs[node][0]
            for slot, array in enumerate(scaled.operands, start=1):
                value = NewValue("weights" if slot == 1 else "bias", named_after=result)
                yield StoreConstant(value, _tensor_of(array, array.dtype.name), anchor=product)
                yield SetInput(product, slot, value)
            if scaled.new_op:
                yield SetOperator(product, scaled.new_op)
            for name in scaled.dropped_attributes:
                yield SetAttribute(product, name, None)
            yield SetOutput(product, 0, result)
            yield RemoveNodes([node])

    def _returned_values(self) -> Iterator[Edit]:
        """Give each returned value that equals an earlier one a new producer, so that it keeps its name."""
        for row in sorted(self.rows["takes_name"]):
            yield from self._release(row.value)
            yield SetOutput(*self._port_of(row.source), row.value)
            yield ReplaceUses(row.source, row.value)
        for row in sorted(self.rows["copied_value"]):
            yield from self._release(row.value)
            copy = NewNode(self.evidence.evaluator.copy_op, inputs=[row.source], outputs=[row.value])
            yield AddNode(copy, anchor=self.edges.producers[row.value])

    def _release(self, value: int) -> Iterator[Edit]:
        """Free the name of a value whose node stays for its other outputs."""
        node, port = self._port_of(value)
        if node not in self._needless:
            yield SetOutput(node, port, NewValue("unused", named_after=value))

    def _port_of(self, value: int) -> tuple[int, int]:
        node = self.edges.producers[value]
        return node, self.edges.outputs[node].index(value)

    def _transposes_and_reshapes(self) -> Iterator[Edit]:
        evaluator = self.evidence.evaluator
        for row in self.rows["composed_transpose"]:
            yield SetInput(row.node, 0, row.source)
            yield SetAttribute(row.node, evaluator.permutation_attribute, _numbers(row.permutation))
        for row in self.rows["skipped_reshape"]:
            yield SetInput(row.node, 0, row.source)
        for row in self.rows["composed_unsqueeze"]:
            yield SetInput(row.node, 0, row.source)
            yield SetInput(row.node, 1, self._vector(row.axes, row.node))
        for row in self.rows["retargeted_reshape"]:
            yield SetInput(row.node, 1, self._vector(row.target, row.node))
            yield SetAttribute(row.node, evaluator.literal_zero_attribute, None)

    def _sequences(self) -> Iterator[Edit]:
        """Replace each cut sequence, and the nodes that take its parts, by one node with several outputs."""
        for row in sorted(self.rows["unpacked_sequence"]):
            readers, sequence = self._sequence_readers[row.node], self.edges.first_output(row.node)
            parts: list[ValueRef | None] = [NewValue("unused", sequence) for _ in _numbers(row.sizes)]
            for position, reader in readers.items():
                parts[position] = self.edges.first_output(reader)
            inputs = [self.edges.input(row.node, 0), self._vector(row.sizes, row.node)]
            split = self.evidence.evaluator.split_like(row.node)._replace(inputs=inputs, outputs=parts)
            yield RemoveNodes(list(readers.values()))
            yield ReplaceNodes([row.node], row.node, [split])

    def _assembled_shapes(self) -> Iterator[Edit]:
        pieces: dict[int, list[ValueRef]] = {row.node: [] for row in sorted(self.rows["assembled_shape"])}
        for node, _, holder, size in sorted(self.evidence.rows("shape_piece")):
            if node in pieces:
                pieces[node].append(self._vector(size, node) if size else holder)
        for node, inputs in pieces.items():
            join = self.evidence.evaluator.join_vectors._replace(
                inputs=inputs, outputs=[self.edges.first_output(node)]
            )
            yield ReplaceNodes([node], node, [join])

    @cached_property
    def _sequence_readers(self) -> dict[int, dict[int, int]]:
        """For each node that cuts a sequence, the reader of each position."""
        readers: dict[int, dict[int, int]] = defaultdict(dict)
        for row in self.rows["sequence_reader"]:
            readers[row.node][row.position] = row.reader
        return readers

    def _vector(self, numbers: str, reader: int) -> NewValue:
        """Return a new constant of integers for a node to read. The nodes of one graph share equal ones."""
        key = self._scopes.get(reader), numbers
        value, first_reader = self._vectors.get(key) or (NewValue("ints"), reader)
        self._vectors[key] = value, min(first_reader, reader)
        return value

    def _store_vectors(self) -> Iterator[Edit]:
        for (_, numbers), (value, first_reader) in sorted(self._vectors.items(), key=lambda item: item[1][1]):
            yield StoreConstant(value, _tensor_of(np.array(_numbers(numbers)), "int64"), anchor=first_reader)


def _tensor_of(array: Array, dtype: str) -> Tensor:
    return Tensor(dtype, array.shape, array.astype(dtype, copy=False).tobytes)


def _numbers(text: str) -> list[int]:
    return [int(number) for number in text.split(",") if number]
