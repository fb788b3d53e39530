"""A torch program behind the interface that every format has."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from pyanalyzer.core.edits import Edits
from pyanalyzer.core.model import Model, made_unique
from pyanalyzer.core.rulebook import GRAPH, NODE, VALUE
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.errors import InputError
from pyanalyzer.formats.torch.archive import Archive
from pyanalyzer.formats.torch.facts import ON_REQUEST, TorchFacts
from pyanalyzer.formats.torch.formulas import parsed, symbols_in
from pyanalyzer.formats.torch.program import Revision, TensorLayout, TorchProgram
from pyanalyzer.formats.torch.stored import StoredProgram
from pyanalyzer.util.files import uncompressed_name
from pyanalyzer.util.messages import one_line


class TorchModel(Model):
    format_name = operators = "torch"

    def __init__(self, program: TorchProgram, label: str) -> None:
        self.program, self.label, self.description = program, label, program.description
        with _reading(label):
            self.export = TorchFacts(program)

    @classmethod
    def from_file(cls, path: Path) -> TorchModel:
        with _reading(str(path)):
            program = StoredProgram(Archive.read(path))
        return cls(program, str(path))

    @classmethod
    def from_object(cls, source: Any) -> TorchModel:
        from pyanalyzer.formats.torch.live import LiveProgram, TracedProgram

        if isinstance(source, torch.export.ExportedProgram):
            return cls(LiveProgram(source), "the program")
        if isinstance(source, torch.fx.GraphModule):
            return cls(TracedProgram(source), "the graph")
        raise InputError(f"a {type(source).__name__} has no graph; give what torch.export.export makes of it")

    def table(self, relation: str) -> Rows:
        tables = self.export.tables
        if relation in ON_REQUEST and relation not in tables:
            with _reading(self.label):
                tables[relation] = list(getattr(self.export, relation)())
        return tables.get(relation, ())

    @cached_property
    def layouts(self) -> list[TensorLayout | None]:
        with _reading(self.label):
            return list(map(self.export.layout, range(self.count(VALUE))))

    def dim_names(self) -> Sequence[str]:
        """A number among the inputs has no axes. Its symbol, unlike one for data, starts with s."""
        inputs = (self.layouts[value] for (value,) in self.table("model_input"))
        with _reading(self.label):
            given = (name for name in _symbols(self.layouts) if name.startswith("s"))
            return list(dict.fromkeys([*_symbols(inputs), *given]))

    def count(self, kind: str) -> int:
        export = self.export
        return len({NODE: export.calls, VALUE: export.values, GRAPH: export.bodies}[kind])  # type: ignore[arg-type]

    def names(self, kind: str) -> Sequence[str]:
        return self._names[kind]

    @cached_property
    def _names(self) -> dict[str, list[str]]:
        export = self.export
        return {
            NODE: made_unique(export.node_names),
            VALUE: made_unique([export.prefixes[body] + name for body, name in export.values]),
            GRAPH: made_unique([export.prefixes[body][:-1] for body in export.bodies]),
        }

    def edited(self, edits: Edits) -> TorchModel:
        """Its metadata holds every shape already, so there are no types to write."""
        if edits.new_ops or edits.fusions or edits.stubs or edits.control_edges:
            raise InputError(f"{self.description} can be pruned and reordered, but not rewritten otherwise")
        export, parameters, ports = self.export, defaultdict(set), defaultdict(set)
        for graph, position in edits.parameters:
            parameters[export.bodies[graph]].add(position)
        for node, port in edits.ports:
            ports[export.calls[node]].add(port)
        revision = Revision(
            {export.calls[node] for node in edits.nodes},
            {export.values[value] for value in edits.initializers},
            parameters,
            ports,
            {export.calls[node]: turn for turn, node in enumerate(edits.order or ())},
            None if edits.new_outputs is None else [export.values[value][1] for value in edits.new_outputs],
        )
        if not isinstance(self.program, StoredProgram):
            return TorchModel(self.program.revised(revision), self.label)
        with _reading(self.label):
            return TorchModel(self.program.revised(revision), self.label)

    def refuse_name(self, path: Path) -> None:
        if uncompressed_name(path).suffix.lower() != ".pt2":
            raise InputError(f"a torch program is saved as .pt2, not as {path}")

    def save(self, path: Path) -> list[str]:
        self.program.save(path)
        return []

    def in_memory(self, library: str) -> Any:
        return self.program.in_memory() if library == "torch" else super().in_memory(library)


def _symbols(layouts: Iterable[TensorLayout | None]) -> list[str]:
    sizes = dict.fromkeys(size for each in layouts if each for size in each.shape if isinstance(size, str))
    return [name for size in sizes for name in symbols_in(parsed(size))]


@contextmanager
def _reading(label: str) -> Iterator[None]:
    """A file's JSON can have any form, and is checked only by being read."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"{type(error).__name__}: {one_line(error)}"
        raise InputError(f"{label} does not follow torch's schema ({cause})") from error
    except InputError as error:
        raise InputError(str(error) if label in str(error) else f"{label}: {error}") from None
