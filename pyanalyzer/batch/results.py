"""A finished run, to read and to query."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyarrow import ArrowException, parquet

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.batch.config import Config
from pyanalyzer.batch.folder import RELATIONS, SUMMARY, file_count, read_manifest, stem_of
from pyanalyzer.batch.job import TYPES
from pyanalyzer.batch.progress import Progress
from pyanalyzer.batch.questions import ask_models, parse_goal, warn_of_doubts, with_model_column
from pyanalyzer.batch.request import table_formats
from pyanalyzer.batch.sources import RuleSources, RunSources, needs_inference
from pyanalyzer.batch.visits import Visitor
from pyanalyzer.core.constants import written_constants
from pyanalyzer.core.misspellings import misspellings
from pyanalyzer.core.reasoner import Answer
from pyanalyzer.core.rulebook import load_rules
from pyanalyzer.core.unknowns import gaps_behind
from pyanalyzer.datalog.goals import with_goal
from pyanalyzer.datalog.program import Program, assemble
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.syntax import NOWHERE, Column, Directive, Relation, Row, Rows
from pyanalyzer.engines.solver import Solver
from pyanalyzer.errors import InputError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.util.arguments import checked
from pyanalyzer.util.files import PathLike, refuse_to_replace
from pyanalyzer.util.messages import counted

if TYPE_CHECKING:
    import pandas as pd

_ROWS_AT_ONCE = 50_000


class Run:
    """The folder that `batch` wrote. Opening it checks that it is finished and whole.

    A goal that needs more than it holds is put to its models, with `config` and `rules` on top of its own.
    """

    def __init__(
        self,
        path: PathLike,
        solver: Solver | None = None,
        *,
        config: Config | None = None,
        rules: RuleSources | None = None,
    ) -> None:
        self.path, self.solver = Path(path), solver or Solver()
        self._config, self._rules = config or Config(None, {}), rules or RuleSources()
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
        header, *pieces = self._all_answers(goal)
        return Answer(header.relation, [row for each in pieces for row in each.rows]).frame()

    @checked(InputError)
    def frames(self, goal: str) -> Iterator[pd.DataFrame]:
        """Yield the rows of `query` a piece at a time, so that they are never all in memory."""
        return (each.frame() for each in self._all_answers(goal) if each.rows)

    def _all_answers(self, goal: str) -> Iterator[Answer]:
        """Do as `answers`, and end with an InputError if a model could not answer."""
        progress = Progress()
        yield from self.answers(goal, progress)
        if progress.failures:
            model, error = min(progress.failures.items())
            failed = counted(len(progress.failures), "model")
            raise InputError(
                f"the run lacks what this goal needs, and {failed} could not give it; {model}: {error}"
            )

    def answers(self, goal: str, progress: Progress, jobs: int | None = None) -> Iterator[Answer]:
        """Yield the rows of a goal in pieces. The first piece is empty, and gives the columns.

        A rule body is solved on each model by itself. `progress` gathers the models that could not answer.
        """
        parsed = None
        if self._rules == RuleSources():
            with suppress(InputError):  # the rules know more relations, and say what is wrong with the goal
                parsed = with_goal(self._program, goal)
        if parsed:
            yield from self._stored_answers(*parsed)
        else:
            yield from self._fetched_answers(
                goal, Visitor(progress=progress, config=self._config, engine=self.solver.engine, jobs=jobs)
            )
        if failed := len(self.manifest["inputs"]) - len(self.models):
            warnings.warn(f"no rows for {counted(failed, 'model')} that failed in the run", stacklevel=2)

    def refuse_output(self, output: Path) -> None:
        """Refuse to write the rows of a query into the run, or over one of its inputs."""
        if output.resolve().is_relative_to(self.path.resolve()):
            raise InputError("a query of a run cannot be written into the run")
        files = [*RunSources(self.path, self.manifest).files(), *self._config.files(), *self._rules.files()]
        refuse_to_replace(output, files)

    def _stored_answers(self, program: Program, relation: Relation) -> Iterator[Answer]:
        shown = with_model_column(relation)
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
        self._warn_of_constants(program, relation)
        self._warn_of_doubts(reachable(program.uses, [relation.name]))

    def _fetched_answers(self, text: str, visitor: Visitor) -> Iterator[Answer]:
        sources = RunSources(self.path, self.manifest, self._rules)
        stored = self.manifest["relations"]
        # Rules give the same rows again if the options are known. No rule gives the rows of a data set.
        if sources.is_recorded:
            stored = {name: stored[name] for name in stored if name in ANALYSES.data_sets and name in text}
        goal = parse_goal(text, sources.rules(), stored)
        infers = needs_inference(goal.program, goal.operators, [goal.relation.name])
        models = sources.models(self.models, self._config, needs_inference=infers)
        yield from ask_models(goal, models, visitor, lambda model, name: StoredRows(self, model).rows(name))
        self._warn_of_doubts(reachable(goal.program.uses, [goal.relation.name]) & ANALYSES.data_sets.keys())

    def _warn_of_doubts(self, relations: set[str]) -> None:
        doubts: dict[str, str] = {}
        for name in sorted(relations.intersection(self.relations)):
            doubts = self._doubts_about(name) | doubts
        warn_of_doubts(doubts)

    def _warn_of_constants(self, program: Program, goal: Relation) -> None:
        constants = written_constants(program, [goal.name])
        formats = [FORMATS.named(name) for name in self.manifest.get("formats", table_formats())]
        found = misspellings(constants, formats, model_operators=())
        if found and "node_op" in self.relations:  # only now is it worth reading every model's operators
            operators = {op for model in self.models for _, op in StoredRows(self, model).rows("node_op")}
            found = misspellings(constants, formats, operators)
        for each in found:
            warnings.warn(str(each), stacklevel=2)

    def _doubts_about(self, relation: str) -> dict[str, str]:
        """Return, for each model whose rows of a stored relation may not be all, the cause."""
        recorded: dict[str, dict[str, str]] = self.manifest.get("doubts", {})
        if relation in recorded:
            return recorded[relation]
        if relation == "planned_tensor":
            return {
                model: reason for model, reason in self.summary_rows("model", "no_arena_reason") if reason
            }
        if not gaps_behind(load_rules(FORMATS.default.name), [relation]):
            return {}
        cause = "the run has shapes that are not fully known, and infer says why"
        if relation == TYPES:  # only a run of release 0.1 gets here
            cause = "the run does not record whether every type is known; repeat its batch command"
        return {
            model: cause
            for model, status, coverage in self.summary_rows("model", "status", "shape_coverage")
            if status == "ok" and coverage != 1
        }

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
