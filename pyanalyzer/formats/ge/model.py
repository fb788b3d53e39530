"""A GE model behind the interface that every format has."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from pyanalyzer.core.edits import Edits
from pyanalyzer.core.model import Model, Tensor, data_file, made_unique
from pyanalyzer.core.rulebook import GRAPH, NODE, VALUE
from pyanalyzer.core.structure import check_acyclic
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.errors import InputError
from pyanalyzer.formats.ge import codec
from pyanalyzer.formats.ge.alignment import BLOCK_ALIGNMENT, OFFSET_ALIGNMENT
from pyanalyzer.formats.ge.descriptors import tensor_of
from pyanalyzer.formats.ge.editor import edited_proto
from pyanalyzer.formats.ge.facts import ON_REQUEST, GeFacts, side_files
from pyanalyzer.formats.ge.tied import tied_pieces
from pyanalyzer.util.files import compressed, new_file, uncompressed_name


class GeModel(Model):
    format_name = operators = "ge"
    description = "a GE graph"
    alignment, block_alignment = OFFSET_ALIGNMENT, BLOCK_ALIGNMENT
    plan_suffixes = (".txt", ".air")

    def __init__(self, definition: Any, source: Path) -> None:
        self.definition, self.source = definition, source

    @classmethod
    def from_file(cls, path: Path) -> GeModel:
        model = cls(codec.read_proto(path), path.absolute())
        try:
            check_acyclic(model)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return model

    @cached_property
    def export(self) -> GeFacts:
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
        holders = Counter(node.proto.name for node in export.nodes)
        nodes = made_unique(
            [
                f"{node.graph.proto.name}/{name}" if holders[name] > 1 and node.graph.owner else name
                for node in export.nodes
                for name in [node.proto.name]
            ]
        )
        values = [f"{nodes[node.id]}:{port}" for node in export.nodes for port in node.ports]
        values += [f"{nodes[node.id]}:{label}" for node, label in export.extra_values]
        return {NODE: nodes, VALUE: values, GRAPH: [graph.proto.name for graph in export.graphs]}

    def edited(self, edits: Edits) -> GeModel:
        return GeModel(edited_proto(self.definition, self.export, edits), self.source)

    def data_files(self) -> list[Path]:
        return [self.source.parent / each for each in self._locations if "\0" not in each]

    @cached_property
    def _locations(self) -> list[str]:
        return sorted({each for node in self.export.nodes for each in side_files(node)})

    def refuse_name(self, path: Path) -> None:
        if uncompressed_name(path).suffix.lower() not in (".txt", ".air"):
            raise InputError(f"a GE graph is saved as .txt or .air, not as {path}")

    def save(self, path: Path) -> list[str]:
        for location in self._locations:
            # GE looks for a side file from the folder of the graph that it loads.
            file, sought = data_file(self.source, location), path.parent / location
            if path.resolve() in (file.resolve(), sought.resolve()):
                raise InputError(f"{path} is the name of a side file of the graph; choose another name")
            if file.exists() and not (sought.exists() and sought.samefile(file)):
                raise InputError(
                    f"the weights are in files beside {self.source}; write the graph to that folder"
                )
        data = codec.encode(self.definition, path)
        with new_file(path) as scratch:
            scratch.write_bytes(compressed(data, path))
        return []
