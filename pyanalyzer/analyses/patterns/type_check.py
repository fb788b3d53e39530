"""List the types of replaced values before and after a round, so that the rules can compare them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from pyanalyzer.analyses.shapes.results import value_types
from pyanalyzer.core.edits import ValueType
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.core.session import Session
from pyanalyzer.datalog.syntax import Row, Rows

PROVIDER = "rewriter"
"""What the `.input` lines of the `replaced_*` relations call their provider."""


class ReplacedTypes:
    """Provides the `replaced_*` relations for `outputs`, the outputs of the matches that a round replaces.

    All ids are those of the model before the round. An output that loses its name there has no rows.
    """

    def __init__(self, before: Session, after: Session, outputs: Collection[int]) -> None:
        old_names = before.model.names(VALUE)
        by_name = {old_names[value]: value for value in outputs}
        old_ids = {new: by_name[name] for new, name in enumerate(after.model.names(VALUE)) if name in by_name}
        self._old_types = value_types(before, old_ids.values())
        self._new_types = {old_ids[new]: type for new, type in value_types(after, old_ids).items()}
        self._failures: dict[int, str] = {}
        failed_nodes: dict[int, str] = dict(after.rows("inference_failure"))
        if failed_nodes:
            for node, _, value in after.model.rows("node_output"):
                if node in failed_nodes and value in old_ids:
                    self._failures[old_ids[value]] = failed_nodes[node]
        self._tables: dict[str, list[Row]] = defaultdict(list)
        self._tables["replaced_failure"] += self._failures.items()
        self._list_types("before", self._old_types)
        self._list_types("after", self._new_types)

    def rows(self, relation: str) -> Rows:
        """Return the rows of one of the `replaced_*` relations."""
        return self._tables[relation]

    def describe(self, value: int) -> str:
        """Say what the round does to the type of a value that the rules refuse."""
        if value in self._failures:
            return self._failures[value]
        old, new = self._old_types.get(value), self._new_types.get(value)
        return f"it was {_type_text(old)} and would be {_type_text(new)}"

    def _list_types(self, stage: str, types: dict[int, ValueType]) -> None:
        for value, type in types.items():
            self._tables["replaced_dtype"].append((value, stage, type.dtype))
            if type.shape is None:
                continue
            self._tables["replaced_rank"].append((value, stage, len(type.shape)))
            for axis, size in enumerate(type.shape):
                if isinstance(size, int):
                    self._tables["replaced_dim"].append((value, stage, axis, str(size)))


def _type_text(type: ValueType | None) -> str:
    if type is None:
        return "unknown"
    dtype, shape = type.texts()
    return dtype if shape is None else f"{dtype}[{shape}]"
