"""A torch program behind the interface that every format has."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from pyanalyzer.core.edits import (
    AddInputs,
    Edit,
    NarrowSignatures,
    RemoveInitializers,
    RemoveInputs,
    RemoveNodes,
    SetOrder,
    SetOutputs,
    SetTypes,
    of_kind,
)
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
    """An exported program or a traced module. `label` is what messages call its file or object."""

    format_name = operators = "torch"
    # A program's metadata holds every shape already, so SetTypes has nothing left to write.
    supported_edits = (
        AddInputs,
        NarrowSignatures,
        RemoveInitializers,
        RemoveInputs,
        RemoveNodes,
        SetOrder,
        SetOutputs,
        SetTypes,
    )

    def __init__(self, program: TorchProgram, label: str) -> None:
        self.program, self.label, self.description = program, label, program.description
        with reading(label):
            self.export = TorchFacts(program)

    @classmethod
    def from_file(cls, path: Path) -> TorchModel:
        """Read a .pt2 archive. Raises InputError if it is damaged."""
        with reading(str(path)):
            program = StoredProgram(Archive.read(path))
        return cls(program, str(path))

    @classmethod
    def from_object(cls, source: Any) -> TorchModel:
        """Wrap an ExportedProgram or a GraphModule that is in memory."""
        from pyanalyzer.formats.torch.live import LiveProgram, TracedProgram

        if isinstance(source, torch.export.ExportedProgram):
            return cls(LiveProgram(source), "the program")
        if isinstance(source, torch.fx.GraphModule):
            return cls(TracedProgram(source), "the graph")
        raise InputError(f"a {type(source).__name__} has no graph; give what torch.export.export makes of it")

    def table(self, relation: str) -> Rows:
        tables = self.export.tables
        if relation in ON_REQUEST and relation not in tables:
            with reading(self.label):
                tables[relation] = list(getattr(self.export, relation)())
        return tables.get(relation, ())

    @cached_property
    def layouts(self) -> list[TensorLayout | None]:
        """The layout of each value, by id, or None where the program states none."""
        with reading(self.label):
            return list(map(self.export.layout, range(self.count(VALUE))))

    def dim_names(self) -> Sequence[str]:
        """List the symbols that a caller chooses: those in the inputs' shapes, and numeric inputs."""
        inputs = (self.layouts[value] for (value,) in self.table("model_input"))
        with reading(self.label):
            # A number among the inputs has no axes. Its symbol, unlike one for data, starts with s.
            callers_symbols = [name for name in _symbols(self.layouts) if name.startswith("s")]
            return list(dict.fromkeys([*_symbols(inputs), *callers_symbols]))

    def count(self, kind: str) -> int:
        export = self.export
        counts = {NODE: len(export.calls), VALUE: len(export.values), GRAPH: len(export.bodies)}
        return counts[kind]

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

    def apply_edits(self, edits: Sequence[Edit]) -> TorchModel:
        revision = self._revision(edits)
        if isinstance(self.program, StoredProgram):
            # Editing reads parts of the file that nothing has read, and so checked, before.
            with reading(self.label):
                return TorchModel(self.program.revised(revision), self.label)
        return TorchModel(self.program.revised(revision), self.label)

    def _revision(self, edits: Sequence[Edit]) -> Revision:
        """Restate edits in terms of the program's own calls and names."""
        export = self.export
        # The slots of an owner follow from the parameters of its graphs, and their results from its ports.
        parameters, ports = defaultdict(set), defaultdict(set)
        for narrowing in of_kind(edits, NarrowSignatures):
            for graph, position in narrowing.parameters:
                parameters[export.bodies[graph]].add(position)
            for node, port in narrowing.ports:
                ports[export.calls[node]].add(port)
        main = self.program.main
        for removal in of_kind(edits, RemoveInputs):
            parameters[main].update(
                main.parameters.index(export.values[value][1]) for value in removal.values
            )
        inputs = [export.values[value][1] for edit in of_kind(edits, AddInputs) for value in edit.types]
        for name in inputs:
            if name in self.program.signature.weights or name in main.weights:
                raise InputError(f"{name} is a weight, and torch takes those from the module, not as inputs")
        nodes = [node for edit in of_kind(edits, RemoveNodes) for node in edit.nodes]
        weights = [value for edit in of_kind(edits, RemoveInitializers) for value in edit.values]
        order = [node for edit in of_kind(edits, SetOrder) for node in edit.nodes]
        outputs = None
        for edit in of_kind(edits, SetOutputs):
            outputs = [name for _, name in map(export.values.__getitem__, edit.values)]
        return Revision(
            calls={export.calls[node] for node in nodes},
            weights={export.values[value] for value in weights},
            parameters=parameters,
            ports=ports,
            turns={export.calls[node]: turn for turn, node in enumerate(order)},
            outputs=outputs,
            inputs=inputs,
        )

    def edit_refusal(self, kind: type[Edit]) -> str:
        return f"{self.description} can be pruned and reordered, but not rewritten otherwise"

    def refuse_name(self, path: Path, foreign_suffixes: Collection[str]) -> None:
        if uncompressed_name(path).suffix.lower() != ".pt2":
            raise InputError(f"a torch program is saved as .pt2, not as {path}")

    def save(self, path: Path) -> list[str]:
        self.program.save(path)
        return []

    def in_memory(self, library: str) -> Any:
        if library == "torch":
            return self.program.in_memory()
        return super().in_memory(library)


def _symbols(layouts: Iterable[TensorLayout | None]) -> list[str]:
    """List the symbols in the shapes of some layouts."""
    sizes = dict.fromkeys(size for layout in layouts if layout for size in layout.shape)
    return [name for size in sizes if isinstance(size, str) for name in symbols_in(parsed(size))]


@contextmanager
def reading(label: str) -> Iterator[None]:
    """Turn the errors of reading a malformed program into an InputError that names it.

    A file's JSON can have any form, and is checked only by being read.
    """
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        cause = f"{type(error).__name__}: {one_line(error)}"
        raise InputError(f"{label} does not follow torch's schema ({cause})") from error
    except InputError as error:
        raise InputError(str(error) if label in str(error) else f"{label}: {error}") from None
