"""Give each value a number that only equal values share, by hashing.

Three things make values equal: the same elements, as numbers or as expressions in the dims; the same stored
bytes; or the same operator and attributes on equal inputs. The rules say which values are exempt, and which
copy an input.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import cache

from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.analyses.shapes.wiring import NO_OUTPUT
from pyanalyzer.analyses.simplify.edges import Edges
from pyanalyzer.analyses.simplify.evaluator import Evaluator
from pyanalyzer.core.model import Model
from pyanalyzer.datalog.syntax import Row

_PROBE_BYTES = 4096
"""Weights are read in full only if they agree in this many first bytes."""


class ValueNumbering:
    """Numbers the values of a model in the order of a run. A `unique` value shares its number with none."""

    def __init__(
        self,
        edges: Edges,
        infos: Sequence[TensorInfo],
        evaluator: Evaluator,
        *,
        unique: Collection[int],
        stored: Collection[int],
        copies: Mapping[int, int],
    ) -> None:
        """`copies` maps each value that is the same tensor as an earlier one to that one."""
        self.edges, self.infos, self.model = edges, infos, edges.model
        self.unique, self.copies = unique, copies
        self._digests = _digests_of_twins(stored, infos, evaluator)
        self._attributes = _attributes(self.model, edges.ops)
        self._content_key = cache(_content_key)
        self._numbers_by_key: dict[Hashable, int] = {}
        self._numbers: dict[int, int] = {}
        """By value, in the order of a run."""

        model = self.model
        self._graphs = {node: [each.graph for each in owned] for node, owned in edges.subgraphs.items()}
        self._functions = {graph for graph, _ in model.rows("function_graph")}
        self._parameters = {value for *_, value in model.rows("graph_parameter")}
        scopes: dict[int, int] = dict(model.rows("value_scope"))
        self._given: dict[int | None, list[int]] = defaultdict(list)
        for value in range(len(infos)):
            if value not in edges.producers:
                self._given[scopes.get(value)].append(value)
        self._firsts: dict[tuple[int | None, int], Row] = {}
        """By graph and number."""
        self._number_graph(None)
        self._counts = Counter(self._numbers.values())

    def value_number(self) -> list[Row]:
        """Return the rows of that relation, which leave out the numbers that only one value has."""
        return [(value, number) for value, number in self._numbers.items() if self._counts[number] > 1]

    def first_with_number(self) -> list[Row]:
        """Return the rows of that relation."""
        return [row for (_, number), row in self._firsts.items() if self._counts[number] > 1]

    def _number_graph(self, graph: int | None) -> None:
        """Number what a graph is given, then its nodes. An owner's outputs come after all that it holds."""
        for value in self._given[graph]:
            self._number(graph, value, None, 0)
        for node in self.edges.order.get(graph, ()):
            for inner in self._graphs.get(node, ()):
                self._number_graph(inner)
            for port, output in enumerate(self.edges.outputs[node]):
                if output != NO_OUTPUT:
                    self._number(graph, output, node, port)

    def _number(self, graph: int | None, value: int, node: int | None, port: int) -> None:
        source = self.copies.get(value)
        if source in self._numbers and value not in self.unique:
            number = self._numbers[source]
        else:
            number = self._numbers_by_key.setdefault(self._key(value, node, port), len(self._numbers_by_key))
        if (graph, number) not in self._firsts:
            self._firsts[graph, number] = value, number, len(self._numbers)
        self._numbers[value] = number

    def _key(self, value: int, node: int | None, port: int) -> Hashable:
        """Return what equal values have in common. A value that equals no other is its own key."""
        if value in self.unique or value in self._parameters:
            return value
        info = self.infos[value]
        key = self._content_key(info) or self._digests.get(value)
        if key is not None:
            return key
        edges = self.edges
        if (
            node is None
            or not edges.inputs[node]
            or not self._functions.issuperset(self._graphs.get(node, ()))
        ):
            return value
        # An empty slot has no number, and so equals only another empty slot.
        inputs = [self._numbers.get(each, (each,)) for each in edges.inputs[node]]
        ports = tuple([each == NO_OUTPUT for each in edges.outputs[node]])
        return edges.ops[node], self._attributes.get(node), info.dtype, port, ports, *inputs


def _content_key(info: TensorInfo) -> Hashable:
    """Return the elements of a tensor bit for bit, or None if inference does not follow them."""
    if info.content is None or info.containers:
        return None
    elements = tuple(info.content.flat) if info.is_symbolic else info.content.tobytes()
    return info.dtype, info.shape, elements


def _digests_of_twins(
    stored: Collection[int], infos: Sequence[TensorInfo], evaluator: Evaluator
) -> dict[int, Hashable]:
    """Hash the stored values that may equal another. Each step reads more, and of fewer values."""
    keys: dict[int, Hashable] = {
        value: (infos[value].dtype, infos[value].shape) for value in stored if infos[value].content is None
    }
    for most_bytes in (_PROBE_BYTES, None):
        digests = {value: evaluator.digest(value, most_bytes) for value in _with_shared_key(keys)}
        keys = {value: (keys[value], digest) for value, digest in digests.items() if digest is not None}
    return keys


def _with_shared_key(keys: Mapping[int, Hashable]) -> Iterator[int]:
    counts = Counter(keys.values())
    return (value for value, key in keys.items() if counts[key] > 1)


def _attributes(model: Model, ops: Sequence[str]) -> dict[int, Hashable]:
    """Map each node to its attributes, other than those that only spell out a default."""
    defaults = set(model.rows("op_default"))
    attributes: dict[int, list[tuple[str, str]]] = defaultdict(list)
    for node, name, text in model.rows("node_attribute"):
        if (ops[node], name, text) not in defaults:
            attributes[node].append((name, text))
    return {node: frozenset(pairs) for node, pairs in attributes.items()}
