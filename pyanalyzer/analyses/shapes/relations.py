"""The results of inference as rows of the relations in facts/inference.dl."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cache, cached_property
from typing import Any

from pyanalyzer.analyses.shapes.causes import Explainer
from pyanalyzer.analyses.shapes.dims import Dim, Polynomial, most
from pyanalyzer.analyses.shapes.functions import Split
from pyanalyzer.analyses.shapes.propagation import Propagation
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.datalog.syntax import MOST_BYTES, Row
from pyanalyzer.errors import InputError
from pyanalyzer.util.messages import one_line

_MOST_NUMBER = 2**31 - 1
_MOST_ELEMENTS = 16


def _dims(info: TensorInfo) -> list[tuple[int, Dim]]:
    return [] if info.containers else list(enumerate(info.shape or ()))


def _is_shaped(info: TensorInfo) -> bool:
    return info.shape is not None and not info.containers


def _range(info: TensorInfo) -> list[Row]:
    low, high = info.range
    is_known = not info.containers and info.dtype != "bool" and -_MOST_NUMBER <= low <= high <= _MOST_NUMBER
    return [(int(low), int(high))] if is_known else []


def _content(info: TensorInfo) -> list[Row]:
    if info.content is None or info.is_symbolic or info.content.size > _MOST_ELEMENTS:
        return []
    return [
        (",".join(map(str, info.content.astype(int if info.dtype == "bool" else info.content.dtype).flat)),)
    ]


_PER_VALUE: Mapping[str, Callable[[TensorInfo], Iterable[Row]]] = {
    "value_dtype": lambda info: [(info.type_name,)] if info.dtype else [],
    "value_shape": lambda info: [info.value_type.texts()[1:]] * _is_shaped(info),
    "value_rank": lambda info: [(len(_dims(info)),)] * _is_shaped(info),
    "value_dim": lambda info: [(axis, dim) for axis, dim in _dims(info) if isinstance(dim, int)],
    "value_dim_bound": lambda info: [
        (axis, int(most(dim)))
        for axis, dim in _dims(info)
        if not isinstance(dim, int) and most(dim) <= _MOST_NUMBER
    ],
    "value_bytes": lambda info: [] if info.bytes is None else [(info.bytes,)],
    "value_most_bytes": lambda info: [
        (size,) for size in [info.most_bytes] if size is not None and size <= MOST_BYTES
    ],
    "value_range": _range,
    "value_content": _content,
}


class Results:
    """Each relation is a method of the same name, or an entry of `_PER_VALUE`."""

    def __init__(self, propagation: Propagation) -> None:
        self.propagation, self.explain = propagation, Explainer(propagation)
        self.infos: list[TensorInfo | None] = propagation.infos[:-2]

    def rows(self, relation: str) -> list[Row]:
        return (
            self._per_value(_PER_VALUE[relation])
            if relation in _PER_VALUE
            else list(getattr(self, relation)())
        )

    def _per_value(self, rows_of: Callable[[TensorInfo], Iterable[Row]]) -> list[Row]:
        rows = {info: list(rows_of(info)) if info else [] for info in dict.fromkeys(self.infos)}
        return [(value, *row) for value, info in enumerate(self.infos) for row in rows[info]]

    def value_dim_name(self) -> list[Row]:
        name = cache(self.explain.symbol_name)
        return self._per_value(
            lambda info: [(axis, dim.text(name)) for axis, dim in _dims(info) if isinstance(dim, Polynomial)]
        )

    @cached_property
    def _causes(self) -> dict[Any, tuple[str, str]]:
        return {
            cause: self.explain(cause)
            for cause in {each for info in set(self.infos) if info for each in info.causes}
        }

    def value_waits(self) -> list[Row]:
        return self._per_value(lambda info: sorted({self._causes[cause][:1] for cause in info.causes}))

    def cause_advice(self) -> list[Row]:
        return sorted(set(self._causes.values()))

    def inference_failure(self) -> list[Row]:
        return sorted(self.propagation.failures.items())

    def stale_declaration(self) -> Iterator[Row]:
        model = self.propagation.model
        yield from self.propagation.declarations.findings()
        for value in self.propagation.library.stale_shapes:
            name = model.names("Value")[value]
            yield value, f"{name!r} may have its size from a stale declaration; export the facts again"

    def inference_outcome(self) -> Iterator[Row]:
        failures, skipped = self.propagation.failures, self.propagation.skipped | self.propagation.excused
        for node in range(len(self.propagation.ops)):
            yield node, "failure" if node in failures else "skipped" if node in skipped else "success"

    @cached_property
    def _broken(self) -> set[int]:
        return self.propagation.failures.keys() | self.propagation.excused

    def _per_node(self, kind: str) -> Iterator[tuple[int, Any]]:
        """What the picked function of a kind returns for each node, where that is something."""
        propagation, known = self.propagation, dict[Hashable, Any]()
        info_of = propagation.infos.__getitem__
        for node, op in enumerate(propagation.ops):
            signature = propagation.signatures[node]
            key = (
                signature or (node,),
                *map(info_of, propagation.inputs[node]),
                *map(info_of, propagation.outputs[node]),
            )
            if key not in known:
                function = propagation.dispatch.function(node, op, kind)
                can_run = function and (kind == "verify" or node not in self._broken)
                known[key] = self._call(function, node, kind) if can_run else None
            if known[key]:
                yield node, known[key]

    def _call(self, function: Any, node: int, kind: str) -> Any:
        view = self.propagation.view(node, with_outputs=True)
        try:
            result = function(view)
            return result if result is None or isinstance(result, str | Mapping) else list(result)
        except Exception as error:  # a user's function may raise anything
            raise InputError(
                f"the {kind} function fails at {view.name}: {type(error).__name__}: {one_line(error)}"
            ) from error

    def verify_finding(self) -> Iterator[Row]:
        for node, findings in self._per_node("verify"):
            yield from (
                (node, one_line(each)) for each in ([findings] if isinstance(findings, str) else findings)
            )

    def fixes_format(self) -> Iterator[Row]:
        propagation = self.propagation
        for node, formats in self._per_node("format"):
            for side, values in (
                ("inputs", propagation.inputs[node]),
                ("outputs", propagation.outputs[node]),
            ):
                pairs = zip(values, formats.get(side, ()), strict=False)
                yield from ((node, value, format) for value, format in pairs if format and value >= 0)

    def transposed_axis(self) -> Iterator[Row]:
        propagation = self.propagation
        for node, op in enumerate(propagation.ops):
            sources, values = propagation.inputs[node], propagation.outputs[node]
            is_unary = len(sources) == len(values) == 1 and node not in self._broken
            if is_unary and (info := propagation.infos[values[0]]) and info.shape:
                axes = propagation.library.transposed_axes(node, op, len(info.shape))
                yield from ((values[0], axis, sources[0], source_axis) for axis, source_axis in axes)

    @cached_property
    def _splits(self) -> list[tuple[int, Split]]:
        return [(node, split) for node, splits in self._per_node("slice") for split in splits]

    def entry_use(self) -> Iterator[Row]:
        propagation = self.propagation
        for node in range(len(propagation.ops)):
            if node not in self._broken:
                uses = propagation.library.entry_uses(propagation.view(node, with_outputs=True))
                yield from ((node, *use) for use in uses)

    def node_split(self) -> list[Row]:
        return [(node, split.axis) for node, split in self._splits]

    def split_input(self) -> list[Row]:
        return [(node, split.axis, *each) for node, split in self._splits for each in split.inputs.items()]

    def split_window(self) -> list[Row]:
        return [(node, split.axis, *split.window) for node, split in self._splits if split.window]
