"""Run an audit: list the edits, try them on the models, and search beyond those."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pyanalyzer.audit import comparison as comparing
from pyanalyzer.audit.comparison import AuditedModel, ModelComparison
from pyanalyzer.audit.coverage import Coverage
from pyanalyzer.audit.examples import Example
from pyanalyzer.audit.findings import (
    Audit,
    ListedEdit,
    ModelChange,
    Proofs,
    RewriteChange,
    RowChange,
    SearchReport,
)
from pyanalyzer.audit.gaps import Gap, failure_gap, search_gap
from pyanalyzer.audit.input_files import audit_inputs
from pyanalyzer.audit.prefilter import screen
from pyanalyzer.audit.risk import ARENA, OFFSETS, permits_more
from pyanalyzer.audit.rule_edits import (
    DECLARATION,
    Difference,
    difference,
    differences,
    edits_of_other_profiles,
    edits_of_searches,
)
from pyanalyzer.audit.search import Disagreement, Searcher, SearchOutcome
from pyanalyzer.audit.sides import resolve_both
from pyanalyzer.batch.config import Config
from pyanalyzer.batch.executors import Workers, executor
from pyanalyzer.batch.inputs import find_models
from pyanalyzer.batch.runner import Progress, largest_first
from pyanalyzer.batch.worker_pool import limits_of, pool
from pyanalyzer.engines.limits import SEARCH_SECONDS, Limits
from pyanalyzer.engines.solver import Solver
from pyanalyzer.errors import AnalyzerError, EngineError, InputError, LimitError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.util.arguments import checked, listed
from pyanalyzer.util.cache import cache_folder
from pyanalyzer.util.files import PathLike, refuse_to_replace

_MOST_PROOFS = 3


@checked(InputError)
def audit_rules(
    old: PathLike,
    new: PathLike,
    paths: PathLike | Iterable[PathLike] = (),
    *,
    search: int | None = None,
    search_seconds: float = SEARCH_SECONDS,
    output: PathLike | None = None,
    config: PathLike | None = None,
    profile: str = "default",
    engine: str = "auto",
    jobs: int | None = None,
    cache: PathLike | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Audit:
    """What changes from the rules `old` to `new`: each a profile, a folder, or a git revision of one.

    It is tried on the models at `paths`, and with `search` on all graphs of up to that many nodes. Those
    that it finds are saved in the folder `output`. `config` and `options` are as for `run_batch`.
    """
    Solver(engine)
    paths = listed(paths)
    if output and search:
        for written in Path(output).glob("graph[0-9]*/*"):
            refuse_to_replace(written, audit_inputs(old, new, paths, config))
    models, settings = find_models(listed(paths)), Config(config, options)
    settings.warn_of_unused(models)
    searcher = None if search is None else Searcher(search, Limits(search_seconds))
    with TemporaryDirectory(prefix="pyanalyzer-") as scratch:
        sides = resolve_both(str(old), str(new), profile, Path(scratch))
        auditor = _Auditor(differences(*sides), engine)
        if models and auditor.report.edits:
            folder = Path(cache or cache_folder() / "audit")
            with executor(jobs, None) as workers:
                auditor.on_models(models, settings, folder, workers, progress or Progress(), listed(paths))
        auditor.report.models = len(models)
        if searcher and auditor.report.edits:
            auditor.search(searcher, None if output is None else Path(output))
        return auditor.finished()


class _Auditor:
    def __init__(self, differences: Sequence[Difference], engine: str) -> None:
        self.differences, self.engine = differences, engine
        self.old, self.new = differences[0].sides
        edits = {edit.key: edit for each in reversed(differences) for edit in each.edits}
        of_profiles = {x.key: x for x in edits_of_other_profiles(self.old, self.new) if x.key not in edits}
        edits |= of_profiles
        of_searches = {x.key: x for x in edits_of_searches(self.old, self.new) if x.key not in edits}
        edits |= of_searches
        self.numbers = {key: number for number, key in enumerate(edits, 1)}
        self.coverage = Coverage(differences, self.numbers, of_profiles.keys(), of_searches.keys())
        self.report = Audit(self.old.label, self.new.label)
        self.report.edits = [
            ListedEdit(self.numbers[key], x.kind, x.action, x.name, x.relation, x.place, x.old, x.new)
            for key, x in edits.items()
        ]
        self.report.downstream = sorted(
            {name for each in differences for name in each.downstream & each.common}
        )
        lone = {edit.name for each in differences for edit in each.edits if edit.kind == DECLARATION}
        self.report.unused_relations = sorted(
            name for name in lone if not any(each.users[name] - {name} for each in differences)
        )

    def finished(self) -> Audit:
        for edit in self.report.edits:
            edit.is_exercised = self.coverage.is_exercised(edit.number)
        self.report.unsettled += self.coverage.gaps()
        return self.report

    def on_models(
        self,
        models: Sequence[str],
        config: Config,
        cache: Path,
        workers: Workers,
        progress: Progress,
        key: object,
    ) -> None:
        config.common = config.common | {"keep_going": True, "time_limit": 0}
        screened = screen(
            self.differences, self.numbers, models, config, cache, key, self.engine, workers, progress
        )
        self.coverage.exercised |= screened.exercised
        for model, gap in screened.gaps.items():
            self._add_gap(model, gap)
        changes = {}
        subjects = {
            model: AuditedModel(
                Path(model).absolute(), config.options(model), self.old, self.new, self.engine, arenas
            )
            for model, arenas in screened.suspects.items()
        }
        progress.total += len(subjects)
        order, sizes = largest_first(subjects), {}
        for model, comparison in zip(
            order, workers[0].map(_compared, map(subjects.__getitem__, order)), strict=True
        ):
            changes[model], sizes[model] = self._change(model, comparison), (comparison.nodes, model)
            if model in screened.other_plans and ARENA not in comparison.rewrites:
                offsets = RewriteChange(OFFSETS, None, None, permits_more(OFFSETS, None, None))
                changes[model].rewrites.append(offsets)
            progress.count(worked=True)
        smallest = [changes[x] for x in sorted(sizes, key=sizes.__getitem__)]
        self.report.proofs = list(self._proofs(smallest, subjects, workers[0]))
        # The report is cut short, so the risky ones come first.
        self.report.changes = sorted(
            (each for each in changes.values() if each.is_changed or each.new_error),
            key=lambda each: (not each.is_risky, each.model),
        )

    def _add_gap(self, model: str, gap: Gap) -> None:
        cause = self.new.shown(self.old.shown(gap.cause))
        self.report.unsettled.append(replace(gap, cause=cause, model=model))

    def _change(self, model: str, comparison: ModelComparison) -> ModelChange:
        rows = [
            RowChange(
                x.relation,
                x.direction,
                x.count,
                x.rows,
                sorted(map(self.numbers.__getitem__, x.edits)),
                x.is_risky,
                x.is_complete,
            )
            for x in comparison.effects
        ]
        self.coverage.add_changes({number for each in rows for number in each.edits}, comparison.watched)
        for gap in comparison.gaps:
            self._add_gap(model, gap)
        if error := comparison.errors[0] or comparison.errors[1]:
            self._add_gap(model, failure_gap(InputError(error)))
        rewrites = [
            RewriteChange(what, old, new, permits_more(what, old, new))
            for what, (old, new) in comparison.rewrites.items()
        ]
        errors = (
            error and side.shown(error)
            for side, error in zip((self.old, self.new), comparison.errors, strict=True)
        )
        return ModelChange(model, rows, rewrites, *errors)

    def _proofs(
        self, changes: Sequence[ModelChange], subjects: dict[str, AuditedModel], workers: Executor
    ) -> Iterator[Proofs]:
        """For each set of edits that is to blame, from the smallest model, in a relation that was edited."""
        edited, samples = {edit.relation for edit in self.report.edits}, dict[object, tuple[str, RowChange]]()
        for change in changes:
            for rows in sorted(
                change.rows, key=lambda each: (each.relation not in edited, not each.is_risky)
            ):
                samples.setdefault(tuple(rows.edits), (change.model, rows))
        asked = [
            (model, workers.submit(_in_worker, "explain", subjects[model], rows.relation, rows.rows[0]))
            for model, rows in list(samples.values())[:_MOST_PROOFS]
        ]
        for model, future in asked:
            if not isinstance(future.exception(), AnalyzerError):
                atom, old, new = future.result()
                yield Proofs(model, atom, self.old.shown(old), self.new.shown(new))

    def search(self, searcher: Searcher, output: Path | None) -> None:
        """A further format is searched only for edits of its own, and for those that only it puts to use."""
        seen, covered = set[str](), set[str]()
        for each in sorted(self.differences, key=lambda each: each.operators != FORMATS.default.name):
            if covered >= (keys := {edit.key for edit in each.edits}):
                continue
            disagreement = Disagreement(
                difference(each.operators, self.old.without_patterns(), self.new.without_patterns())
            )
            reached = {edit.key for edit in disagreement.in_reach}
            if reached <= covered and keys <= seen:
                continue
            seen, covered = seen | keys, covered | reached
            try:
                self._search_format(searcher, disagreement, output)
            except LimitError as error:
                self.report.unsettled.append(search_gap(str(error)))
                return

    def _search_format(self, searcher: Searcher, disagreement: Disagreement, output: Path | None) -> None:
        """Raises LimitError if the search does not finish."""
        first = self._searched("difference", searcher.find(disagreement.any), output)
        watched = None
        if first.change:
            watched = disagreement.watched(self._search_risks(searcher, disagreement, first, output))
        untried = [x for x in disagreement.in_reach if not self.coverage.is_watched(self.numbers.get(x.key))]
        exercised = {self.numbers.get(edit.key) for edit in disagreement.exercised(searcher, untried)}
        self.coverage.add_search({number for number in exercised if number}, watched)
        if not first.change:
            left = (x for x in disagreement.difference.edits if x.kind != DECLARATION)
            first.unexercised = [
                x.name for x in left if not self.coverage.is_exercised(self.numbers.get(x.key))
            ]

    def _search_risks(
        self, searcher: Searcher, disagreement: Disagreement, first: SearchReport, output: Path | None
    ) -> set[str]:
        """Find a graph for each analysis that can show its risky direction.

        Returns the risky relations that the graphs put to the test.
        """
        groups = disagreement.risky_groups()
        risky = {name for group in groups for name in group}
        while names := self._not_shown(groups):
            outcome = searcher.find(disagreement.risky(names), first.cleared_nodes)
            if outcome.tables is None and not outcome.stopped:
                # Finding nothing says nothing of a relation that never has rows.
                tested = disagreement.with_rows(searcher, names)
                if tested:
                    self._searched(f"risky difference in {', '.join(sorted(tested))}", outcome, output)
                return risky.difference(names) | tested
            self._searched("risky difference", outcome, output)
            if names == self._not_shown(groups):
                raise EngineError("running both sides does not confirm the risk that the search found")
        return risky

    def _not_shown(self, groups: Sequence[Sequence[str]]) -> list[str]:
        shown = {
            rows.relation
            for each in self.report.searches
            if each.change
            for rows in each.change.rows
            if rows.is_risky
        }
        return [name for names in groups if shown.isdisjoint(names) for name in names]

    def _searched(self, question: str, outcome: SearchOutcome, output: Path | None) -> SearchReport:
        search = SearchReport(question, outcome.operators, outcome.bounds, outcome.cleared, outcome.stopped)
        self.report.searches.append(search)
        if outcome.stopped:
            raise LimitError(outcome.stopped)
        if outcome.tables is None:
            return search
        example, old, new = (
            Example(outcome.operators, outcome.tables),
            self.old.without_patterns(),
            self.new.without_patterns(),
        )
        search.graph = list(example.lines())
        subject = AuditedModel(example.model, {}, old, new, "clingo")
        search.change = self._change("the graph", comparing.compare(subject))
        if not search.change.is_changed:
            raise EngineError(
                f"running both sides does not confirm the graph that was found: {'; '.join(search.graph)}"
            )
        if output is not None:
            search.saved_in = str(output / f"graph{sum(bool(each.graph) for each in self.report.searches)}")
            telling = {each.relation for each in search.change.rows if each.is_risky} or {
                x.relation for x in search.change.rows
            }
            claim = f"The rules {old.label} give these rows, and {new.label} others."
            example.save(
                Path(search.saved_in), claim, old.profile, comparing.old_rows(subject, sorted(telling)[:3])
            )
        return search


def _in_worker(function: str, subject: AuditedModel, *arguments: object) -> Any:
    with pool.worker() as worker:
        return worker.ask(comparing.__name__, function, (subject, *arguments), limits_of(subject.options))


def _compared(subject: AuditedModel) -> ModelComparison:
    try:
        comparison: ModelComparison = _in_worker("compare", subject)
    except AnalyzerError as error:
        return ModelComparison(gaps=[failure_gap(error)])
    return comparison
