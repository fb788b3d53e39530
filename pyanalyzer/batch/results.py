"""A finished run, to read and to query."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyarrow import ArrowException, parquet

from pyanalyzer.batch.folder import RELATIONS, SUMMARY, column_name, file_count, read_manifest, stem_of
from pyanalyzer.core.reasoner import Answer
from pyanalyzer.datalog.goals import with_goal
from pyanalyzer.datalog.program import Program, assemble
from pyanalyzer.datalog.syntax import NOWHERE, Column, Directive, Relation, Row, Rows
from pyanalyzer.engines.solver import Solver
from pyanalyzer.errors import InputError
from pyanalyzer.util.arguments import checked
from pyanalyzer.util.files import PathLike

if TYPE_CHECKING:
    import pandas as pd

_MODEL = Column("model", "symbol", "symbol")
_STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_RELATION_IN_GOAL = re.compile(r"\w+(?=\s*\()|^\w+$")
_ROWS_AT_ONCE = 50_000


class Run:
    """The folder that `batch` wrote. Opening it checks that it is finished and whole."""

    def __init__(self, path: PathLike, solver: Solver | None = None) -> None:
        self.path, self.solver = Path(path), solver or Solver()
        self.manifest: dict[str, Any] = read_manifest(self.path)
        if not self.manifest.get("finished"):
            raise InputError(f"the run in {path} is not finished; the same batch command finishes it")
        if not all(isinstance(self.manifest.get(key), dict) for key in ("inputs", "relations", "files")):
            raise InputError(f"the run in {path} is damaged; the same batch command mends it")
        # A model with no rows has no file, so a lost file would pass for no rows.
        for name in self.relations:
            if file_count(self.path, name) != self.manifest["files"].get(name):
                raise InputError(
                    f"the run in {path} has lost or gained files of {name}; the same batch command mends it"
                )

    def __repr__(self) -> str:
        return f"<pyanalyzer run: {len(self.manifest['inputs']):,} models; {', '.join(self.relations)}>"

    @property
    def relations(self) -> list[str]:
        """The names of the data sets that the run holds."""
        return list(self.manifest["relations"])

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The summary table, with one row per model."""
        import pandas as pd

        with _reading(self.path / SUMMARY):
            return pd.read_parquet(self.path / SUMMARY, dtype_backend="numpy_nullable")

    def __getitem__(self, relation: str) -> pd.DataFrame:
        return self.query(relation)

    @checked(InputError)
    def query(self, goal: str) -> pd.DataFrame:
        """Return all the rows of a relation or a rule body, with a column `model`."""
        header, *pieces = self.answers(goal)
        return Answer(header.relation, [row for each in pieces for row in each.rows]).frame()

    @checked(InputError)
    def frames(self, goal: str) -> Iterator[pd.DataFrame]:
        """Yield the rows of `query` a piece at a time, so that they are never all in memory."""
        return (each.frame() for each in self.answers(goal) if each.rows)

    def answers(self, goal: str) -> Iterator[Answer]:
        """Yield the rows of a goal in pieces. The first piece is empty, and gives the columns.

        A rule body is solved on each model by itself.
        """
        program, relation = self._parsed(goal)
        columns = [each._replace(name=column_name(each.name)) for each in relation.columns]
        shown = Relation(relation.name, (_MODEL, *columns))
        yield Answer(shown, ())
        for model in self.models:
            stored = StoredRows(self, model)
            pieces: Iterable[Sequence[Row]]
            if program is self._program:  # the goal is a relation's name
                pieces = stored.pieces(relation.name)
            else:
                pieces = [sorted(self.solver.solve(program, stored, [relation.name])[relation.name])]
            for rows in pieces:
                yield Answer(shown, [(model, *row) for row in rows])

    def _parsed(self, goal: str) -> tuple[Program, Relation]:
        try:
            return with_goal(self._program, goal)
        except InputError as error:
            named = set(_RELATION_IN_GOAL.findall(_STRING.sub("", goal)))
            if named.issubset(self.relations):
                raise
            stored = ", ".join(self.relations)
            raise InputError(f"{error}; the run holds {stored}, and batch --relation adds more") from None

    @cached_property
    def models(self) -> list[str]:
        """The models that did not fail."""
        return [model for model, status in self.summary_rows("model", "status") if status == "ok"]

    def summary_rows(self, *columns: str) -> Rows:
        """Read some columns of the summary, without the time that pandas takes to load."""
        with _reading(self.path / SUMMARY):
            table = parquet.ParquetFile(self.path / SUMMARY).read(columns).to_pydict()
        return list(zip(*table.values(), strict=True))

    @cached_property
    def _program(self) -> Program:
        """A program with no rules, which declares each data set as an input."""
        statements: list[Any] = []
        for name, columns in self.manifest["relations"].items():
            statements += [
                Relation(name, tuple(Column(*each) for each in columns.items())),
                Directive("input", name, {}, NOWHERE),
            ]
        return assemble([statements])


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Turn a failure to read a Parquet file into an InputError that names it."""
    try:
        yield
    except (OSError, ArrowException):
        raise InputError(
            f"{path} is damaged or missing; remove it, and repeat the command that wrote it"
        ) from None


@dataclass(frozen=True)
class StoredRows:
    """The rows that a run holds for one model, in the form that an engine reads."""

    run: Run
    model: str

    def pieces(self, relation: str) -> Iterator[Sequence[Row]]:
        """Yield the rows of a relation in batches, without the column `model`."""
        path = self.run.path / RELATIONS / relation / f"{stem_of(self.model)}.parquet"
        if path.exists():
            with _reading(path), parquet.ParquetFile(path) as file:
                for batch in file.iter_batches(_ROWS_AT_ONCE, use_threads=False):
                    columns = [column.to_pylist() for column in batch.columns[1:]]
                    yield list(zip(*columns, strict=True)) if columns else [()]

    def rows(self, relation: str) -> Rows:
        return [row for piece in self.pieces(relation) for row in piece]

    def id_of(self, kind: str, name: str) -> int:
        raise InputError("a run holds names, not ids")
