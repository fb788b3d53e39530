"""Run rules on the facts of one model, and translate between the ids in rows and the names that users see."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import NAME_RELATIONS, providers_of
from pyanalyzer.datalog.explain.explanation import DEPTH, Explanation, explain, parse_question
from pyanalyzer.datalog.explain.questions import Subject
from pyanalyzer.datalog.explain.steps import ProofWording
from pyanalyzer.datalog.goals import with_goal
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.syntax import BYTES, NUMBER, Relation, Row, Rows
from pyanalyzer.datalog.tables import read_input
from pyanalyzer.engines.solver import Solver
from pyanalyzer.engines.worker import Meanwhile
from pyanalyzer.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


@dataclass(frozen=True)
class Answer:
    """The rows that answer a query, with names in place of ids, in the order of the model."""

    relation: Relation
    rows: Sequence[Row]

    @property
    def columns(self) -> list[str]:
        """The names of the columns."""
        return [column.name for column in self.relation.columns]

    def table(self) -> pa.Table:
        """Return the rows as an Arrow table. A goal with no variables gets the one column `holds`."""
        import pyarrow as pa

        if not self.columns:
            return pa.table({"holds": pa.array([True] * len(self.rows), pa.bool_())})
        types = [pa.int64() if kind in (NUMBER, BYTES) else pa.string() for kind in self.relation.kinds]
        columns = zip(*self.rows, strict=True) if self.rows else [() for _ in types]
        try:
            return pa.Table.from_arrays(list(map(pa.array, columns, types)), self.columns)
        except UnicodeEncodeError:
            raise InputError(
                "a string function has cut a character in two; its positions count UTF-8 bytes"
            ) from None

    def frame(self) -> pd.DataFrame:
        """Return the rows as a pandas DataFrame."""
        frame: pd.DataFrame = self.table().to_pandas()
        return frame


class Provider(Protocol):
    """Gives the relations that one computation works out from the model."""

    def rows(self, relation: str) -> Rows:
        """Return the rows of one of those relations."""


@cache
def _row_type(relation: Relation) -> type[Row]:
    """Make the named tuple whose fields are the columns of a relation."""
    return namedtuple(relation.name, [column.name for column in relation.columns], rename=True)


@dataclass(frozen=True)
class Reasoner:
    """Derives the relations of a program from the facts of a model, and caches what it has derived."""

    model: Model
    program: Program
    solver: Solver
    given: Mapping[str, Rows] = field(default_factory=dict)
    """Rows that come from the request, not from the model."""
    providers: Mapping[str, Provider] = field(default_factory=dict)
    """The provider of each computation, by the computation's name."""
    _derived: dict[str, Rows] = field(default_factory=dict, init=False)

    def assuming(self, **given: Rows) -> Reasoner:
        """Return a reasoner in which these given relations have these rows. Empty ones are ignored."""
        given = {name: rows for name, rows in given.items() if rows}
        if not given:
            return self  # which keeps what has been derived
        return replace(self, given={**self.given, **given})

    def with_provider(self, name: str, provider: Provider) -> Reasoner:
        """Return a reasoner that gets the relations of the computation `name` from `provider`."""
        return replace(self, providers={**self.providers, name: provider})

    def read(self, *relations: str) -> dict[str, list[Any]]:
        """Derive relations as named rows, whose fields are the columns of their declarations."""
        named_rows = {}
        for name, rows in self.derive(*relations).items():
            # This is the row type's `_make`, without a Python call for each row.
            make_row = partial(tuple.__new__, _row_type(self.program.relations[name]))
            named_rows[name] = list(map(make_row, rows))
        return named_rows

    def derive(self, *relations: str, meanwhile: Meanwhile = None) -> dict[str, Rows]:
        """Derive relations as plain rows of ids. Those that are asked for together share one engine run."""
        if missing := [name for name in relations if name not in self._derived]:
            for name in missing:
                if name not in self.program.relations:
                    raise InputError(f"the rules lack the relation {name}, which this analysis reads")
            self._derived.update(self.solver.solve(self.program, self, missing, meanwhile))
        return {name: self._derived[name] for name in relations}

    def ask(self, goal: str) -> Answer:
        """Answer a query, which is the name of a relation or the body of a rule."""
        program, relation = with_goal(self.program, goal)
        if program is self.program:  # the goal is a whole relation, so its rows are worth caching
            derived = self.derive(relation.name)
        else:
            derived = self.solver.solve(program, self, [relation.name])
        return self.named(relation, derived[relation.name])

    def why(self, atom: str, depth: int = DEPTH) -> Explanation:
        """Prove an atom, or explain to `depth` levels why it does not hold."""
        return explain(self.subject, parse_question(self.subject, atom), depth)

    @property
    def subject(self) -> Subject:
        """What the code that explains needs of this reasoner: its rules, facts, engine and names."""
        wording = ProofWording(self.program, lambda kind, id: self.names(kind)[id])
        return Subject(self.program, self, self.solver.solve, wording)

    def named(self, relation: Relation, rows: Rows) -> Answer:
        """Sort rows by their ids, which is the order of the model, and replace each id with its name."""
        if not rows or not relation.columns:
            return Answer(relation, rows)
        columns: list[Iterable[Any]] = list(zip(*sorted(rows), strict=True))
        for position, kind in enumerate(relation.kinds):
            if kind in NAME_RELATIONS:
                columns[position] = map(self.names(kind).__getitem__, columns[position])
        return Answer(relation, list(zip(*columns, strict=True)))

    def rows(self, relation: str) -> Rows:
        """Return a given relation's rows, from the request, a computation, the model or a user's file."""
        if relation in self.given:
            return self.given[relation]
        provider = providers_of(self.model.operators).get(relation)
        if provider is None:
            return self._read_user_input(relation)
        # A fact folder or a rule test can also state what a request or a computation would give.
        return self.providers.get(provider, self.model).rows(relation)

    def names(self, kind: str) -> Sequence[str]:
        """List the name of each node, value or graph, by id."""
        return self.model.names(kind)

    def id_of(self, kind: str, name: str) -> int:
        """Return the id of the node, value or graph that has this name."""
        return self.model.id_of(kind, name)

    def _read_user_input(self, name: str) -> Rows:
        """Read an `.input` of a user's rule file. Its rows lie beside that file, and hold names."""
        relation = self.program.relations[name]
        rows: list[Row] = []
        for directive in self.program.directives:
            if directive.action == "input" and directive.relation == name:
                rows += read_input(directive, relation, Path(directive.place.file).parent)
        return [self.with_ids(row, relation) for row in rows]

    def with_ids(self, row: Row, relation: Relation) -> Row:
        """Put ids in place of the names in a row."""
        return tuple(
            self.id_of(kind, cell) if kind in NAME_RELATIONS else cell
            for cell, kind in zip(row, relation.kinds, strict=True)
        )
