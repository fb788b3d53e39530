"""One model, one set of rules and one engine: rows in terms of names."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Mapping, Sequence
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
from pyanalyzer.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


@dataclass(frozen=True)
class Answer:
    """Rows with names in place of ids, in the order of the model."""

    relation: Relation
    rows: Sequence[Row]

    @property
    def columns(self) -> list[str]:
        return [column.name for column in self.relation.columns]

    def table(self) -> pa.Table:
        import pyarrow as pa

        if not self.columns:
            return pa.table({"holds": pa.array([True] * len(self.rows), pa.bool_())})
        types = [pa.int64() if kind in (NUMBER, BYTES) else pa.string() for kind in self.relation.kinds]
        cells = zip(*self.rows, strict=True) if self.rows else [()] * len(types)
        try:
            return pa.Table.from_arrays(list(map(pa.array, cells, types)), self.columns)
        except UnicodeEncodeError:
            raise InputError(
                "a string function has cut a character in two; its positions count UTF-8 bytes"
            ) from None

    def frame(self) -> pd.DataFrame:
        frame: pd.DataFrame = self.table().to_pandas()
        return frame


class Provider(Protocol):
    """Gives the relations that one computation works out from the model."""

    def rows(self, relation: str) -> Rows: ...


@cache
def _row_type(relation: Relation) -> type[Row]:
    return namedtuple(relation.name, [column.name for column in relation.columns], rename=True)


@dataclass(frozen=True)
class Reasoner:
    model: Model
    program: Program
    solver: Solver
    given: Mapping[str, Rows] = field(default_factory=dict)
    """Rows that come from the request, not from the model."""
    providers: Mapping[str, Provider] = field(default_factory=dict)
    """By the name of their computation."""
    _known: dict[str, Rows] = field(default_factory=dict, init=False)

    def assuming(self, **given: Rows) -> Reasoner:
        given = {name: rows for name, rows in given.items() if rows}
        return replace(self, given={**self.given, **given}) if given else self

    def with_provider(self, name: str, provider: Provider) -> Reasoner:
        return replace(self, providers={**self.providers, name: provider})

    def read(self, *relations: str) -> dict[str, list[Any]]:
        """Derive relations as named rows, whose fields are the columns of their declarations."""
        return {
            name: list(map(partial(tuple.__new__, _row_type(self.program.relations[name])), rows))
            for name, rows in self.derive(*relations).items()
        }

    def derive(self, *relations: str) -> dict[str, Rows]:
        """Rows of ids. Relations that are asked for together share one run of the engine."""
        if missing := [name for name in relations if name not in self._known]:
            for name in missing:
                if name not in self.program.relations:
                    raise InputError(f"the rules lack the relation {name}, which this analysis reads")
            self._known.update(self.solver.solve(self.program, self, missing))
        return {name: self._known[name] for name in relations}

    def ask(self, goal: str) -> Answer:
        program, relation = with_goal(self.program, goal)
        name = relation.name
        rows = self.derive(name) if program is self.program else self.solver.solve(program, self, [name])
        return self.named(relation, rows[name])

    def why(self, atom: str, depth: int = DEPTH) -> Explanation:
        return explain(self.subject, parse_question(self.subject, atom), depth)

    @property
    def subject(self) -> Subject:
        wording = ProofWording(self.program, lambda kind, id: self.model.names(kind)[id])
        return Subject(self.program, self, self.solver.solve, wording)

    def named(self, relation: Relation, rows: Rows) -> Answer:
        if not rows or not relation.columns:
            return Answer(relation, rows)
        columns = (
            map(self.model.names(kind).__getitem__, cells) if kind in NAME_RELATIONS else cells
            for cells, kind in zip(zip(*sorted(rows), strict=True), relation.kinds, strict=True)
        )
        return Answer(relation, list(zip(*columns, strict=True)))

    def rows(self, relation: str) -> Rows:
        if relation in self.given:
            return self.given[relation]
        provider = providers_of(self.model.operators).get(relation)
        if provider is None:
            return self._users_input(relation)
        # A fact folder or a rule test can also state what a request or a computation would give.
        return self.providers.get(provider, self.model).rows(relation)

    def id_of(self, kind: str, name: str) -> int:
        return self.model.id_of(kind, name)

    def _users_input(self, name: str) -> Rows:
        """The `.input` of a user's rule file is read from beside that file, with names for ids."""
        relation = self.program.relations[name]
        return [
            tuple(
                self.id_of(kind, cell) if kind in NAME_RELATIONS else cell
                for cell, kind in zip(row, relation.kinds, strict=True)
            )
            for directive in self.program.directives
            if directive.action == "input" and directive.relation == name
            for row in read_input(directive, relation, Path(directive.place.file).parent)
        ]
