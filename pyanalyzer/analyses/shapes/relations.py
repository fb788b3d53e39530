"""Turn the results of inference into the rows of the relations that are declared with `provider=shapes`."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cache, cached_property
from typing import Any

from pyanalyzer.analyses.shapes.blocking_causes import BlockingCauses
from pyanalyzer.analyses.shapes.causes import CauseText, CauseWriter
from pyanalyzer.analyses.shapes.dims import Cause, Polynomial
from pyanalyzer.analyses.shapes.functions import Split
from pyanalyzer.analyses.shapes.propagation import Propagation
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.analyses.shapes.value_rows import VALUE_ROWS, axes_of
from pyanalyzer.analyses.shapes.wiring import NO_INPUT, NO_OUTPUT, SPARE_VALUES
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.datalog.syntax import Row
from pyanalyzer.errors import InputError
from pyanalyzer.util.messages import one_line


class InferredRelations:
    """The relations of a finished propagation. Each is a method of the same name, or is in VALUE_ROWS.

    The format, verify and slice functions run here, when their relation is first asked for.
    """

    def __init__(self, propagation: Propagation) -> None:
        self._state, self._wiring = propagation.state, propagation.state.wiring
        self._dispatch, self._signatures = propagation.dispatch, propagation.signatures
        self._writer = CauseWriter(self._state)
        self.infos: list[TensorInfo | None] = self._state.infos[:-SPARE_VALUES]

    def rows(self, relation: str) -> list[Row]:
        """Return the rows of a relation."""
        if relation in VALUE_ROWS:
            return self._rows_per_value(VALUE_ROWS[relation])
        return list(getattr(self, relation)())

    def _rows_per_value(self, rows_of: Callable[[TensorInfo], list[Row]]) -> list[Row]:
        """Put each value before the rows for its TensorInfo, which many values share."""
        rows = {info: rows_of(info) if info else [] for info in dict.fromkeys(self.infos)}
        return [
            value + row
            for value, info in zip(self._value_cells, self.infos, strict=True)
            for row in rows[info]
        ]

    @cached_property
    def _value_cells(self) -> list[Row]:
        """Each value as a row of one cell. Adding two tuples is faster than unpacking one into another."""
        return list(zip(range(len(self.infos))))

    def value_dim_name(self) -> list[Row]:
        """Spell each symbolic dim."""
        name_of = cache(self._writer.symbol_name)

        def names(info: TensorInfo) -> list[Row]:
            return [(axis, dim.text(name_of)) for axis, dim in axes_of(info) if isinstance(dim, Polynomial)]

        return self._rows_per_value(names)

    @cached_property
    def _cause_texts(self) -> dict[Cause, CauseText]:
        causes = {cause for info in set(self.infos) if info for cause in info.causes}
        return {cause: self._writer.describe(cause) for cause in causes}

    def value_waits(self) -> list[Row]:
        """List why each shape is not fully known. Where it has no bound, list only why it has none."""
        blocking = BlockingCauses(self._state)
        return self._rows_per_value(
            lambda info: sorted({(self._cause_texts[cause].cause,) for cause in blocking.of(info)})
        )

    def cause_advice(self) -> list[Row]:
        """List what the user can do about each cause."""
        return sorted({(text.cause, text.advice) for text in self._cause_texts.values()})

    def disputed_value(self) -> list[Row]:
        """List the values on whose shape runtimes disagree."""
        return self._rows_per_value(
            lambda info: [()] if any(cause.kind == "disputed" for cause in info.causes) else []
        )

    def inference_failure(self) -> list[Row]:
        """List the nodes at which inference fails."""
        return sorted(self._state.failures.items())

    def stale_declaration(self) -> Iterator[Row]:
        """List the declarations that inference does not confirm."""
        yield from self._state.declarations.findings()
        for value in self._state.presets.trust.stale_values:
            name = self._state.model.names(VALUE)[value]
            yield value, f"{name!r} may have its size from a stale declaration; export the facts again"

    def inference_outcome(self) -> Iterator[Row]:
        """Say how inference ended at each node."""
        failures, skipped = self._state.failures, self._state.skipped | self._state.excused
        for node in range(len(self._wiring.ops)):
            if node in failures:
                yield node, "failure"
            elif node in skipped:
                yield node, "skipped"
            else:
                yield node, "success"

    @cached_property
    def _failed_nodes(self) -> set[int]:
        return self._state.failures.keys() | self._state.excused

    def _results_of_kind(self, kind: str) -> Iterator[tuple[int, Any]]:
        """Run the picked function of a kind at each node, and list the results that are not empty."""
        inputs, outputs, info_of = self._wiring.inputs, self._wiring.outputs, self._state.infos.__getitem__
        results: dict[Hashable, Any] = {}
        for node, signature in enumerate(self._signatures):
            key = (signature or (node,), *map(info_of, inputs[node]), *map(info_of, outputs[node]))
            if key not in results:
                results[key] = self._call_function(node, kind)
            if results[key]:
                yield node, results[key]

    def _call_function(self, node: int, kind: str) -> Any:
        function = self._dispatch.function(node, kind)
        # Only verification has anything to say of a node that fails.
        if function is None or (kind != "verify" and node in self._failed_nodes):
            return None
        view = self._state.view(node, with_outputs=True)
        try:
            result = function(view)
            return result if result is None or isinstance(result, str | Mapping) else list(result)
        except Exception as error:  # a user's function may raise anything
            raise InputError(
                f"the {kind} function fails at {view.name}: {type(error).__name__}: {one_line(error)}"
            ) from error

    def verify_finding(self) -> Iterator[Row]:
        """List what the verify functions find."""
        for node, result in self._results_of_kind("verify"):
            findings = [result] if isinstance(result, str) else result
            for finding in findings:
                yield node, one_line(finding)

    def fixes_format(self) -> Iterator[Row]:
        """List the layouts that the format functions fix."""
        for node, layouts in self._results_of_kind("format"):
            inputs = zip(self._wiring.inputs[node], layouts.get("inputs", ()), strict=False)
            outputs = zip(self._wiring.outputs[node], layouts.get("outputs", ()), strict=False)
            for value, layout in (*inputs, *outputs):
                if layout and value not in (NO_INPUT, NO_OUTPUT):
                    yield node, value, layout

    def transposed_axis(self) -> Iterator[Row]:
        """Say where each axis of a transposed value comes from."""
        wiring, shape_functions = self._wiring, self._state.shape_functions
        axes_of_kind: dict[Hashable, list[Row]] = {}
        for node, op in enumerate(wiring.ops):
            inputs, outputs = wiring.inputs[node], wiring.outputs[node]
            is_unary = len(inputs) == len(outputs) == 1 and node not in self._failed_nodes
            if is_unary and (info := self._state.infos[outputs[0]]) and info.shape:
                rank = len(info.shape)
                kind = self._signatures[node] or (node,), rank
                if kind not in axes_of_kind:
                    axes_of_kind[kind] = list(shape_functions.transposed_axes(node, op, rank))
                for axis, source_axis in axes_of_kind[kind]:
                    yield outputs[0], axis, inputs[0], source_axis

    def entry_use(self) -> Iterator[Row]:
        """Say what each node does with the entries of shapes."""
        state = self._state
        for node in range(len(self._wiring.ops)):
            if node not in self._failed_nodes:
                for use in state.shape_functions.entry_uses(state.view(node, with_outputs=True)):
                    yield node, *use

    @cached_property
    def _all_splits(self) -> list[tuple[int, Split]]:
        return [(node, split) for node, splits in self._results_of_kind("slice") for split in splits]

    @cached_property
    def _splits(self) -> list[tuple[int, Split]]:
        return [(node, split) for node, split in self._all_splits if split.factor is None]

    def split_scale(self) -> list[Row]:
        """List the splits along an axis that the node scales."""
        return [
            (node, split.axis, split.inputs[0], *(split.window or (1, 1, 0)), split.factor)
            for node, split in self._all_splits
            if split.factor is not None
        ]

    def node_split(self) -> list[Row]:
        """List the axes along which each node can work in parts."""
        return [(node, split.axis) for node, split in self._splits]

    def split_input(self) -> list[Row]:
        """Say how the inputs are cut for each split."""
        return [
            (node, split.axis, slot, input_axis)
            for node, split in self._splits
            for slot, input_axis in split.inputs.items()
        ]

    def split_window(self) -> list[Row]:
        """List the windows of the splits whose parts overlap."""
        return [(node, split.axis, *split.window) for node, split in self._splits if split.window]
