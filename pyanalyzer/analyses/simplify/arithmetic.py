"""Compare the shapes and the small tensors that inference found, and state the results as facts."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from math import inf

import numpy as np

from pyanalyzer.analyses.shapes.dims import Dim, interval, product
from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions
from pyanalyzer.analyses.shapes.tensor_info import Array, TensorInfo
from pyanalyzer.analyses.simplify.edges import Edges
from pyanalyzer.analyses.simplify.evaluator import EvaluationError, Evaluator
from pyanalyzer.datalog.syntax import Row

_FEW_ELEMENTS = 8
_MOST_NEUTRAL_BYTES = 2**20
"""A stored operand of up to this size is read to see whether it is all zeros or all ones."""
_UNKNOWN = TensorInfo()


def is_known(info: TensorInfo) -> bool:
    """Say whether inference has every element of a tensor as a number."""
    return info.content is not None and not info.is_symbolic and not info.containers


class ShapeArithmetic:
    """Each public method gives the rows of the relation of its name."""

    def __init__(
        self,
        edges: Edges,
        infos: Sequence[TensorInfo],
        functions: ShapeFunctions,
        evaluator: Evaluator,
        *,
        reshape_ops: Collection[str],
        cast_ops: Collection[str],
        idle_ops: Collection[str],
    ) -> None:
        self.edges, self.functions, self.evaluator, self.reshape_ops = (
            edges,
            functions,
            evaluator,
            reshape_ops,
        )
        self.infos, self.cast_ops = infos, cast_ops
        self._may_idle = [node for node, op in enumerate(edges.ops) if op in idle_ops]
        """The nodes for which it is worth asking whether they do nothing."""

    def known_value(self) -> list[Row]:
        """List the values whose elements inference has as numbers."""
        known = {info for info in set(self.infos) if is_known(info)}
        return [(value,) for value, info in enumerate(self.infos) if info in known]

    def uniform_value(self) -> Iterator[Row]:
        """Find the operands whose elements are all 1, all 0 or all -0."""
        operands = {value for node in self._may_idle for value in self.edges.by_slot(node).values()}
        stored_bytes: dict[int, int] = dict(self.edges.model.rows("stored_bytes"))
        of_known = cache(lambda info: _uniform_elements(info.content, info.dtype))
        for value in operands:
            info = self.infos[value]
            elements: Sequence[str] = ()
            if is_known(info):
                elements = of_known(info)
            elif stored_bytes.get(value, inf) <= _MOST_NEUTRAL_BYTES:
                with suppress(EvaluationError):
                    elements = _uniform_elements(self.evaluator.read(value), info.dtype)
            yield from ((value, element) for element in elements)

    def container_value(self) -> list[Row]:
        """List the values that are sequences, optionals or maps."""
        return [(value,) for value, info in enumerate(self.infos) if info.containers]

    def fixed_bytes(self) -> list[Row]:
        """List the size of each value that has a fixed one, unless it is a few known numbers."""
        sizes = {
            info: info.bytes for info in set(self.infos) if info.bytes is not None and not _is_tiny(info)
        }
        return [(value, sizes[info]) for value, info in enumerate(self.infos) if info in sizes]

    def keeps_shape(self) -> Iterator[Row]:
        """Find the inputs that have the type and the shape of their node's output."""
        has_same_type = cache(_has_same_type)
        for node in self._may_idle:
            output = self._output_info(node)
            for slot, value in self.edges.by_slot(node).items():
                if has_same_type(self.infos[value], output):
                    yield node, slot

    def keeps_dtype(self) -> Iterator[Row]:
        """Find the casts to the type that their input has already."""
        for node in self.edges.nodes_of(*self.cast_ops):
            dtype = self._output_info(node).dtype
            if dtype and self._input_info(node, 0).dtype == dtype:
                yield node, dtype

    def restores_axes(self) -> Iterator[Row]:
        """Find the transposes that move no axis, alone (1) or with the transpose before them (2)."""
        for count, permutations in ((1, self._permutations), (2, self._composed_permutations)):
            yield from ((node, count) for node, axes in permutations.items() if axes == sorted(axes))

    def composed_permutation(self) -> list[Row]:
        """List the joint permutation of each transpose and the transpose before it."""
        return [(node, _joined(axes)) for node, axes in self._composed_permutations.items()]

    def constant_target(self) -> Iterator[Row]:
        """Find a constant that can stand for the computed target of a reshape at every size."""
        target_for = cache(_constant_target)
        for node, output in self._reshapes:
            if is_known(self._input_info(node, 1)):
                continue
            target = target_for(self._input_info(node, 0), output)
            if target is not None:
                yield node, target

    def absolute_target(self) -> Iterator[Row]:
        """Find the reshapes whose targets copy no size from their input."""
        is_never_zero = cache(_is_never_zero)
        for node, _ in self._reshapes:
            if is_never_zero(self._input_info(node, 1)) or not self.evaluator.zero_copies_size(node):
                yield (node,)

    def _input_info(self, node: int, slot: int) -> TensorInfo:
        value = self.edges.input(node, slot)
        return _UNKNOWN if value is None else self.infos[value]

    def _output_info(self, node: int) -> TensorInfo:
        value = self.edges.first_output(node)
        return _UNKNOWN if value is None else self.infos[value]

    @cached_property
    def _reshapes(self) -> list[tuple[int, TensorInfo]]:
        """Each reshape that takes its target as an input, with what is known of its output."""
        nodes = self.edges.nodes_of(*self.reshape_ops)
        return [(node, self._output_info(node)) for node in nodes if self.edges.input(node, 1) is not None]

    @cached_property
    def _permutations(self) -> dict[int, list[int]]:
        """For each transpose, the axis of its input that each axis of its output is."""
        permutations = {}
        for node, inputs in enumerate(self.edges.inputs):
            if len(inputs) == 1 and (shape := self._output_info(node).shape):
                pairs = self.functions.transposed_axes(node, self.edges.ops[node], len(shape))
                axes = [axis for _, axis in pairs]
                if axes and sorted(axes) == list(range(len(shape))):
                    permutations[node] = axes
        return permutations

    @cached_property
    def _composed_permutations(self) -> dict[int, list[int]]:
        composed = {}
        for node, outer in self._permutations.items():
            value = self.edges.input(node, 0)
            inner = self._permutations.get(self.edges.producers.get(value, -1)) if value is not None else None
            if inner and len(inner) == len(outer):
                composed[node] = [inner[axis] for axis in outer]
        return composed


def _is_tiny(info: TensorInfo) -> bool:
    return is_known(info) and info.size is not None and info.size <= _FEW_ELEMENTS


def _uniform_elements(content: Array | None, dtype: str) -> Sequence[str]:
    if content is None or not content.size:
        return ()
    if (content == 1).all():
        return ("1",)
    if not (content == 0).all():
        return ()
    if "float" not in dtype:
        return "0", "-0"
    signs = np.signbit(content)
    if signs.all():
        return ("-0",)
    return () if signs.any() else ("0",)


def _has_same_type(one: TensorInfo, other: TensorInfo) -> bool:
    if one.shape is None or not one.dtype or one.containers or other.containers:
        return False
    return (one.dtype, one.shape) == (other.dtype, other.shape)


def _is_never_zero(target: TensorInfo) -> bool:
    entries = target.entries()
    return entries is not None and all(entry == -1 or interval(entry)[0] > 0 for entry in entries)


def _constant_target(source: TensorInfo, output: TensorInfo) -> str | None:
    """Spell the output's shape with numbers, 0 for a size that stays on its axis, and at most one -1."""
    if output.shape is None:
        return None
    source_dims = source.shape or ()
    entries = []
    spelled: list[Dim] = []
    for axis, dim in enumerate(output.shape):
        if isinstance(dim, int) and dim > 0:
            entries.append(dim)
        elif axis < len(source_dims) and dim == source_dims[axis]:
            entries.append(0)
        else:
            entries.append(-1)
            continue
        spelled.append(dim)
    # A -1 is ambiguous where another size can be 0.
    if entries.count(-1) > 1 or (-1 in entries and interval(product(spelled))[0] <= 0):
        return None
    return _joined(entries)


def _joined(numbers: Sequence[int]) -> str:
    return ",".join(map(str, numbers))
