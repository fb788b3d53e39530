"""A graph that a search found: as text, as a model, as a drawing and as a rule test."""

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
    operators: str
    tables: Mapping[str, Sequence[Row]]

    @cached_property
    def model(self) -> FactModel:
        """Inference works out the other facts about sizes, and Python those about order."""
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

    def _column(self, relation: str) -> dict[str, list[str]]:
        """The last cells, by the first."""
        cells = defaultdict(list)
        for row in self.tables.get(relation, ()):
            cells[row[0]].append(str(row[-1]))
        return cells

    def _remarks(self, node: str) -> list[str]:
        remarks = [
            f"on {'no stream' if x == '-1' else f'stream {x}'}" for x in self._column("node_stream")[node]
        ]
        remarks += [
            f"after {before}" for before, after in self.tables.get("control_edge", ()) if after == node
        ]
        return remarks + [text for relation, text in _FLAGS.items() if self._column(relation)[node]]

    def lines(self) -> Iterator[str]:
        yield "input x, weight w"
        yield from self._body([], "")
        if len({shape for _, shape in self.tables["value_shape"]}) > 1:
            yield "lengths: " + ", ".join(f"{value} {shape}" for value, shape in self.tables["value_shape"])
        for name in _NOTES:
            yield from (f"{name}({', '.join(map(str, row))})" for row in self.tables.get(name, ()))

    def _body(self, scope: list[str], margin: str) -> Iterator[str]:
        column = self._column
        for (node,) in (row for row in self.tables["node"] if column("node_scope")[row[0]] == scope):
            (output,), (op,), inputs = (
                column(name)[node] for name in ("node_output", "node_op", "node_input")
            )
            call = f"{output} = {op}({', '.join(inputs)})"
            yield f"{margin}{node}: {', '.join([call, *self._remarks(node)])}"
            for _, role, graph in (row for row in self.tables.get("subgraph", ()) if row[0] == node):
                parameters, (result,) = column("graph_parameter")[graph], column("graph_result")[graph]
                yield f"{margin}  {role}({', '.join(parameters)}), returning {result}"
                yield from self._body([graph], f"{margin}    ")

    def dot(self) -> str:
        column, lines = self._column, ["node [shape=box]"]
        makers = {value: node for node, _, value in self.tables["node_output"]}
        lines += [f"{value} [shape=ellipse]" for (value,) in self.tables["value"] if value not in makers]
        for (node,) in self.tables["node"]:
            label = "\\n".join(map(dot_text, [f"{node}: {column('node_op')[node][0]}", *self._remarks(node)]))
            lines.append(f'{node} [label="{label}"]')
        for owner, role, graph in self.tables.get("subgraph", ()):
            inner = [
                x
                for name in ("node_scope", "value_scope")
                for x, each in self.tables.get(name, ())
                if each == graph
            ]
            result = column("graph_result")[graph][0]
            lines.append(f'subgraph cluster_{graph} {{ label="{role} of {owner}"; {"; ".join(inner)} }}')
            lines.append(
                f'{makers.get(result, result)} -> {owner} [label="{role} returns {result}", style=dotted]'
            )
        lines += [
            f'{makers.get(value, value)} -> {node} [label="{value}"]'
            for node, _, value in self.tables.get("node_input", ())
        ]
        lines += [
            f"{before} -> {after} [style=dashed]" for before, after in self.tables.get("control_edge", ())
        ]
        lines += [
            f'{makers.get(value, value)} -> outputs [label="{value}"]'
            for (value,) in self.tables["model_output"]
        ]
        return "digraph example {\n" + "".join(f"  {line};\n" for line in lines) + "}\n"

    def _case(self, claim: str, profile: str, expect: Mapping[str, Rows]) -> str:
        """JSON's strings and lists are TOML's too."""
        head = {"claim": claim, "profile": profile, "operators": self.operators}
        sections: list[Mapping[str, object]] = [
            head,
            {"[given]": None, **self.tables, **self._sizes},
            {"[expect]": None, **expect},
        ]
        return "\n".join(
            "".join(
                f"{key}\n" if value is None else f"{key} = {json.dumps(value, ensure_ascii=False)}\n"
                for key, value in section.items()
            )
            for section in sections
        )

    def save(self, folder: Path, claim: str, profile: str, expect: Mapping[str, Rows]) -> None:
        self.model.save(folder / "facts")
        for name, text in (("graph.dot", self.dot()), ("case.toml", self._case(claim, profile, expect))):
            with new_file(folder / name) as scratch:
                scratch.write_text(text, encoding="utf-8")
