"""Present a graph that a search has found: as text, as a model, as a drawing and as a rule test."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pyanalyzer.audit.search_space import EXTRAS, ORDER, size_facts
from pyanalyzer.datalog.explain.explanation import dot_text
from pyanalyzer.datalog.syntax import Row, Rows
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.formats.tables.model import FactModel
from pyanalyzer.formats.tables.reader import from_tables
from pyanalyzer.util.files import new_file

_FLAGS = {"output_aliases": "aliases its first input", "node_writes": "writes its first input"}
_NOTES = ("model_output", *EXTRAS, "sends_event", "awaits_event")


@dataclass(frozen=True)
class Example:
    """A graph that a search has found. `tables` holds its given facts, with names."""

    operators: str
    tables: Mapping[str, Sequence[Row]]

    @cached_property
    def model(self) -> FactModel:
        """The graph as a model, which works out its own facts about order and the rest about sizes."""
        tables = {name: rows for name, rows in self.tables.items() if name not in ORDER}
        return from_tables(
            tables | {"value_dtype": self._sizes["value_dtype"]}, FORMATS.named(self.operators)
        )

    @cached_property
    def _sizes(self) -> dict[str, list[Row]]:
        sizes = defaultdict(list)
        for value, shape in self.tables["value_shape"]:
            for name, cells in size_facts(int(shape)).items():
                sizes[name].append((value, *cells))
        return sizes

    def _last_cells(self, relation: str) -> dict[str, list[str]]:
        """Map the first cell of a relation's rows to their last cells, as a node to its inputs."""
        cells = defaultdict(list)
        for row in self.tables.get(relation, ()):
            cells[row[0]].append(str(row[-1]))
        return cells

    def _remarks(self, node: str) -> list[str]:
        """Describe a node's stream, control edges, aliases and writes."""
        remarks = []
        for stream in self._last_cells("node_stream")[node]:
            remarks.append("on no stream" if stream == "-1" else f"on stream {stream}")
        remarks += [
            f"after {before}" for before, after in self.tables.get("control_edge", ()) if after == node
        ]
        remarks += [text for relation, text in _FLAGS.items() if self._last_cells(relation)[node]]
        return remarks

    def lines(self) -> Iterator[str]:
        """Yield the graph as text, with a line for each node."""
        yield "input x, weight w"
        yield from self._node_lines(graph=None, margin="")
        if len({shape for _, shape in self.tables["value_shape"]}) > 1:
            yield "lengths: " + ", ".join(f"{value} {shape}" for value, shape in self.tables["value_shape"])
        for name in _NOTES:
            yield from (f"{name}({', '.join(map(str, row))})" for row in self.tables.get(name, ()))

    def _node_lines(self, graph: str | None, margin: str) -> Iterator[str]:
        """Yield the nodes of a subgraph, or with None those of the main graph."""
        graph_of: dict[str, str] = dict(self.tables.get("node_scope", ()))
        for (node,) in self.tables["node"]:
            if graph_of.get(node) != graph:
                continue
            (output,) = self._last_cells("node_output")[node]
            (op,) = self._last_cells("node_op")[node]
            call = f"{output} = {op}({', '.join(self._last_cells('node_input')[node])})"
            yield f"{margin}{node}: {', '.join([call, *self._remarks(node)])}"
            for owner, role, inner in self.tables.get("subgraph", ()):
                if owner == node:
                    parameters = self._last_cells("graph_parameter")[inner]
                    (result,) = self._last_cells("graph_result")[inner]
                    yield f"{margin}  {role}({', '.join(parameters)}), returning {result}"
                    yield from self._node_lines(inner, f"{margin}    ")

    def dot(self) -> str:
        """Draw the graph for Graphviz."""
        producers = {value: node for node, _, value in self.tables["node_output"]}

        def source(value: str) -> str:
            return str(producers.get(value, value))

        lines = ["node [shape=box]"]
        lines += [f"{value} [shape=ellipse]" for (value,) in self.tables["value"] if value not in producers]
        for (node,) in self.tables["node"]:
            (op,) = self._last_cells("node_op")[node]
            label = "\\n".join(map(dot_text, [f"{node}: {op}", *self._remarks(node)]))
            lines.append(f'{node} [label="{label}"]')
        scopes = [*self.tables.get("node_scope", ()), *self.tables.get("value_scope", ())]
        for owner, role, graph in self.tables.get("subgraph", ()):
            members = "; ".join(member for member, scope in scopes if scope == graph)
            (result,) = self._last_cells("graph_result")[graph]
            lines.append(f'subgraph cluster_{graph} {{ label="{role} of {owner}"; {members} }}')
            lines.append(f'{source(result)} -> {owner} [label="{role} returns {result}", style=dotted]')
        for node, _, value in self.tables.get("node_input", ()):
            lines.append(f'{source(value)} -> {node} [label="{value}"]')
        for before, after in self.tables.get("control_edge", ()):
            lines.append(f"{before} -> {after} [style=dashed]")
        for (value,) in self.tables["model_output"]:
            lines.append(f'{source(value)} -> outputs [label="{value}"]')
        return "digraph example {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"

    def _case(self, claim: str, profile: str, expect: Mapping[str, Rows]) -> str:
        """Write the graph as a rule test."""
        head = _toml_lines({"claim": claim, "profile": profile, "operators": self.operators})
        given = _toml_lines({**self.tables, **self._sizes})
        return f"{head}\n[given]\n{given}\n[expect]\n{_toml_lines(expect)}"

    def save(self, folder: Path, claim: str, profile: str, expect: Mapping[str, Rows]) -> None:
        """Write the graph into a folder as facts, as a drawing, and as a rule test that makes the `claim`."""
        self.model.save(folder / "facts")
        for name, text in (("graph.dot", self.dot()), ("case.toml", self._case(claim, profile, expect))):
            with new_file(folder / name) as scratch:
                scratch.write_text(text, encoding="utf-8")


def _toml_lines(table: Mapping[str, object]) -> str:
    # JSON's strings and lists are valid TOML.
    return "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in table.items())
