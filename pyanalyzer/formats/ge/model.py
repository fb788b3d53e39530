"""A GE model behind the interface that every format has."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pyanalyzer.core.edits import Edit, OutlineNodes, Tensor
from pyanalyzer.core.model import Model, data_file, made_unique
from pyanalyzer.core.rulebook import GRAPH, NODE, VALUE
from pyanalyzer.core.structure import check_acyclic
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.errors import InputError
from pyanalyzer.formats.ge import codec
from pyanalyzer.formats.ge.alignment import BLOCK_ALIGNMENT, OFFSET_ALIGNMENT
from pyanalyzer.formats.ge.descriptors import tensor_of
from pyanalyzer.formats.ge.editor import SUPPORTED_EDITS, edited_proto
from pyanalyzer.formats.ge.facts import ON_REQUEST, GeFacts, side_files
from pyanalyzer.formats.ge.tied import tied_pieces
from pyanalyzer.util.files import compressed, new_file, uncompressed_name

_SUFFIXES = (".txt", ".air")


class GeModel(Model):
    """A GE model. `definition` is its protobuf, and side files with weights lie beside `source`."""

    format_name = operators = "ge"
    description = "a GE graph"
    supported_edits = SUPPORTED_EDITS
    alignment = OFFSET_ALIGNMENT
    block_alignment = BLOCK_ALIGNMENT
    plan_suffixes = _SUFFIXES

    def __init__(self, definition: Any, source: Path) -> None:
        self.definition, self.source = definition, source

    @classmethod
    def from_file(cls, path: Path) -> GeModel:
        """Read a text dump or an .air file. Raises InputError if it is damaged."""
        model = cls(codec.read_proto(path), path.absolute())
        try:
            check_acyclic(model)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return model

    @cached_property
    def export(self) -> GeFacts:
        """The model's facts, with what leads from an id back to the protobuf."""
        return GeFacts(self.definition)

    def table(self, relation: str) -> Rows:
        tables = self.export.tables
        if relation in ON_REQUEST and relation not in tables:
            tables[relation] = [row for node in self.export.nodes for row in ON_REQUEST[relation](node)]
        if relation == "stored_piece" and relation not in tables:
            tables[relation] = tied_pieces(self.export.nodes, self.table("stored_bytes"))
        return tables.get(relation, ())

    def tensor(self, value: int) -> Tensor | None:
        return tensor_of(self.export.producer(value).attributes)

    def count(self, kind: str) -> int:
        return len(self.names(kind))

    def names(self, kind: str) -> Sequence[str]:
        return self._names[kind]

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        export = self.export
        name_counts = Counter(node.proto.name for node in export.nodes)
        nodes = []
        for node in export.nodes:
            name = node.proto.name
            # A name that several graphs use gets that of its subgraph in front.
            if name_counts[name] > 1 and node.graph.owner:
                name = f"{node.graph.proto.name}/{name}"
            nodes.append(name)
        nodes = made_unique(nodes)
        values = [f"{nodes[node.id]}:{port}" for node in export.nodes for port in node.ports]
        values += [f"{nodes[node.id]}:{label}" for node, label in export.extra_values]
        return {NODE: nodes, VALUE: values, GRAPH: [graph.proto.name for graph in export.graphs]}

    def apply_edits(self, edits: Sequence[Edit]) -> GeModel:
        return GeModel(edited_proto(self.definition, self.export, edits), self.source)

    def edit_refusal(self, kind: type[Edit]) -> str:
        if kind is OutlineNodes:
            return "GE has no local functions, so a match cannot be outlined"
        return super().edit_refusal(kind)

    def data_files(self) -> list[Path]:
        # No file has a NUL in its name, and pathlib raises on one.
        return [self.source.parent / each for each in self._side_files if "\0" not in each]

    @cached_property
    def _side_files(self) -> list[str]:
        return sorted({location for node in self.export.nodes for location in side_files(node)})

    def refuse_name(self, path: Path, foreign_suffixes: Collection[str]) -> None:
        if uncompressed_name(path).suffix.lower() not in _SUFFIXES:
            raise InputError(f"a GE graph is saved as .txt or .air, not as {path}")

    def save(self, path: Path) -> list[str]:
        self._check_side_files_from(path)
        data = codec.encode(self.definition, path)
        with new_file(path) as scratch:
            scratch.write_bytes(compressed(data, path))
        return []

    def _check_side_files_from(self, path: Path) -> None:
        """Refuse a place that would overwrite a side file, or from which GE would not find one.

        GE looks for a side file from the folder of the graph that it loads.
        """
        for location in self._side_files:
            actual, expected = data_file(self.source, location), path.parent / location
            if path.resolve() in (actual.resolve(), expected.resolve()):
                raise InputError(f"{path} is the name of a side file of the graph; choose another name")
            if actual.exists() and not (expected.exists() and expected.samefile(actual)):
                raise InputError(
                    f"the weights are in files beside {self.source}; write the graph to that folder"
                )
