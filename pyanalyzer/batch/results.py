"""A finished run, to read and to query."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyarrow import ArrowException, parquet

from pyanalyzer.batch.folder import RELATIONS, SUMMARY, file_count, read_manifest, stem_of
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
_ROWS_AT_ONCE = 50_000


class Run:
    """What `batch` wrote."""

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
        return list(self.manifest["relations"])

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row per model."""
        import pandas as pd

        with _reading(self.path / SUMMARY):
            return pd.read_parquet(self.path / SUMMARY, dtype_backend="numpy_nullable")

    def __getitem__(self, relation: str) -> pd.DataFrame:
        return self.query(relation)

    @checked(InputError)
    def query(self, goal: str) -> pd.DataFrame:
        """All the rows of a relation or a rule body, with a column `model`."""
        first, *others = self.answers(goal)
        return Answer(first.relation, [row for each in others for row in each.rows]).frame()

    @checked(InputError)
    def frames(self, goal: str) -> Iterator[pd.DataFrame]:
        """The same, a piece at a time."""
        return (each.frame() for each in self.answers(goal) if each.rows)

    def answers(self, goal: str) -> Iterator[Answer]:
        """The first is empty, and has the columns. A body is solved on each model by itself."""
        try:
            program, relation = with_goal(self._program, goal)
        except InputError as error:
            hint = f"; the run holds {', '.join(self.relations)}, and batch --relation adds more"
            raise InputError(f"{error}{hint * ('unknown relation' in str(error))}") from None
        columns = [
            each._replace(name=each.name + "_" * (each.name.lower() == "model")) for each in relation.columns
        ]
        shown = Relation(relation.name, (_MODEL, *columns))
        yield Answer(shown, ())
        for model in self.models:
            stored = Stored(self, model)
            pieces = (
                stored.pieces(relation.name)
                if program is self._program
                else [sorted(self.solver.solve(program, stored, [relation.name])[relation.name])]
            )
            yield from (Answer(shown, [(model, *row) for row in rows]) for rows in pieces)

    @cached_property
    def models(self) -> list[str]:
        """Those that did not fail."""
        return [model for model, status in self.summary_rows("model", "status") if status == "ok"]

    def summary_rows(self, *columns: str) -> Rows:
        """Some columns of the summary, without the time that pandas takes to load."""
        with _reading(self.path / SUMMARY):
            table = parquet.ParquetFile(self.path / SUMMARY).read(columns).to_pydict()
        return list(zip(*table.values(), strict=True))

    @cached_property
    def _program(self) -> Program:
        statements: list[Any] = []
        for name, columns in self.manifest["relations"].items():
            statements += [
                Relation(name, tuple(Column(*each) for each in columns.items())),
                Directive("input", name, {}, NOWHERE),
            ]
        return assemble([statements])


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ArrowException):
        raise InputError(
            f"{path} is damaged or missing; remove it, and repeat the command that wrote it"
        ) from None


@dataclass(frozen=True)
class Stored:
    """The rows of one model."""

    run: Run
    model: str

    def pieces(self, relation: str) -> Iterator[Sequence[Row]]:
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
