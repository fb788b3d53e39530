"""Run an audit: list the edits, try them on the models, and search beyond those."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pyanalyzer.arguments import checked, listed
from pyanalyzer.audit import comparing
from pyanalyzer.audit.comparing import Comparison, Subject
from pyanalyzer.audit.edits import DECLARATION, Difference, difference, edits_of_other_profiles, pattern_texts
from pyanalyzer.audit.examples import Example
from pyanalyzer.audit.findings import Audit, ListedEdit, ModelChange, Proofs, RewriteChange, RowChange, Search
from pyanalyzer.audit.input_files import audit_inputs
from pyanalyzer.audit.screening import screen
from pyanalyzer.audit.searching import Disagreement, Outcome, Searcher
from pyanalyzer.audit.sides import Side, resolve_both
from pyanalyzer.batch.config import Config
from pyanalyzer.batch.executors import Workers, executor
from pyanalyzer.batch.inputs import find_models
from pyanalyzer.batch.isolating import limits_of, pool
from pyanalyzer.batch.running import Progress, largest_first
from pyanalyzer.caching import cache_folder
from pyanalyzer.engines.limits import SEARCH_SECONDS, Limits
from pyanalyzer.engines.solving import Solver
from pyanalyzer.errors import AnalyzerError, EngineError, InputError
from pyanalyzer.files import PathLike, refuse_to_replace
from pyanalyzer.rulebook import operator_tables

_MOST_PROOFS = 3
_FILES_OF_PATTERNS = ("logic/patterns.dl", "logic/fusion.dl", "facts/matching.dl", "facts/inference.dl")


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
        auditor = _Auditor(_differences(*sides), engine)
        if models and auditor.report.edits:
            folder = Path(cache or cache_folder() / "audit")
            with executor(jobs, None) as workers:
                auditor.on_models(models, settings, folder, workers, progress or Progress(), listed(paths))
        auditor.report.models = len(models)
        if searcher and auditor.report.edits:
            auditor.search(searcher, None if output is None else Path(output))
        return auditor.finished()


def _differences(old: Side, new: Side) -> list[Difference]:
    """The patterns are compiled only if they, or what they are made of, have changed."""
    plain = [difference(table, old.without_patterns(), new.without_patterns()) for table in operator_tables()]
    files = {
        each.programs[1].relations[x].place.file for each in plain for x in each.downstream & each.common
    }
    if files.isdisjoint(_FILES_OF_PATTERNS) and pattern_texts(old) == pattern_texts(new):
        return plain
    return [difference(table, old, new) for table in operator_tables()]


class _Auditor:
    def __init__(self, differences: Sequence[Difference], engine: str) -> None:
        self.differences, self.engine = differences, engine
        self.old, self.new = differences[0].sides
        edits = {edit.key: edit for each in reversed(differences) for edit in each.edits}
        edits |= {x.key: x for x in edits_of_other_profiles(self.old, self.new) if x.key not in edits}
        self.numbers = {key: number for number, key in enumerate(edits, 1)}
        self.exercised: set[int] = set()
        self.report = Audit(self.old.label, self.new.label)
        self.report.edits = [
            ListedEdit(self.numbers[key], x.kind, x.action, x.name, x.relation, x.place, x.old, x.new)
            for key, x in edits.items()
        ]
        self.report.downstream = sorted(
            {name for each in differences for name in each.downstream & each.common}
        )
        lone = {edit.name for edit in edits.values() if edit.kind == DECLARATION}
        self.report.unused_relations = sorted(
            name for name in lone if not any(each.users[name] - {name} for each in differences)
        )

    def finished(self) -> Audit:
        """A declaration does nothing by itself."""
        for edit in self.report.edits:
            edit.is_exercised = edit.number in self.exercised or (
                edit.kind == DECLARATION and bool(self.exercised)
            )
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
        self.exercised |= screened.exercised
        changes = {model: ModelChange(model, [], [], *errors) for model, errors in screened.errors.items()}
        subjects = {
            x: Subject(
                Path(x).absolute(),
                config.options(x),
                self.old,
                self.new,
                self.engine,
                kept,
                screened.arenas[x],
            )
            for x, kept in screened.suspects.items()
        }
        progress.total += len(subjects)
        order, sizes = largest_first(subjects), {}
        for model, comparison in zip(
            order, workers[0].map(_compared, map(subjects.__getitem__, order)), strict=True
        ):
            changes[model], sizes[model] = self._change(model, comparison), (comparison.nodes, model)
            self.report.sampled_models += comparison.is_sample
            progress.count(worked=True)
        smallest = [changes[x] for x in sorted(sizes, key=sizes.__getitem__)]
        self.report.proofs = list(self._proofs(smallest, subjects, workers[0]))
        # The report is cut short, so the risky ones come first.
        self.report.changes = sorted(
            (each for each in changes.values() if each.is_changed or each.new_error),
            key=lambda each: (not each.is_risky, each.model),
        )

    def _change(self, model: str, comparison: Comparison) -> ModelChange:
        rows = [
            RowChange(
                x.relation,
                x.direction,
                x.count,
                x.rows,
                sorted(map(self.numbers.__getitem__, x.edits)),
                x.is_risky,
                x.is_sample,
            )
            for x in comparison.effects
        ]
        self.exercised.update(number for each in rows for number in each.edits)
        rewrites = [
            RewriteChange(what, old, new, _permits_more(what, old, new))
            for what, (old, new) in comparison.rewrites.items()
        ]
        errors = (
            error and side.shown(error)
            for side, error in zip((self.old, self.new), comparison.errors, strict=True)
        )
        return ModelChange(model, rows, rewrites, *errors)

    def _proofs(
        self, changes: Sequence[ModelChange], subjects: dict[str, Subject], workers: Executor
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
        for each in sorted(self.differences, key=lambda each: each.operators != "onnx"):
            if covered >= (keys := {edit.key for edit in each.edits}):
                continue
            disagreement = Disagreement(
                difference(each.operators, self.old.without_patterns(), self.new.without_patterns())
            )
            if (reached := disagreement.reached()) <= covered and keys <= seen:
                continue
            seen, covered = seen | keys, covered | reached
            found = self._searched("difference", searcher.find(disagreement.any()), output)
            if not found.stopped:
                self.exercised.update(self.numbers[key] for key in reached if key in self.numbers)
            cleared = found.cleared_nodes
            # One more graph for each analysis in which none so far shows the risky direction.
            while found.change and (names := self._not_shown(disagreement.risky_groups())):
                outcome = searcher.find(disagreement.risky(names), cleared)
                files = (Path(disagreement.program.relations[name].place.file).stem for name in names)
                question = f"risky difference in {', '.join(dict.fromkeys(files))}"
                found = self._searched(question, outcome, output)
                if names == self._not_shown(disagreement.risky_groups()):
                    break

    def _not_shown(self, groups: Sequence[Sequence[str]]) -> list[str]:
        shown = {
            rows.relation
            for each in self.report.searches
            if each.change
            for rows in each.change.rows
            if rows.is_risky
        }
        return [name for names in groups if shown.isdisjoint(names) for name in names]

    def _searched(self, question: str, outcome: Outcome, output: Path | None) -> Search:
        search = Search(question, outcome.operators, outcome.bounds, outcome.cleared, outcome.stopped)
        self.report.searches.append(search)
        if outcome.tables is None:
            return search
        example, old, new = (
            Example(outcome.operators, outcome.tables),
            self.old.without_patterns(),
            self.new.without_patterns(),
        )
        search.graph = list(example.lines())
        subject = Subject(example.model, {}, old, new, "clingo")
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


def _permits_more(what: str, old: Any, new: Any) -> bool:
    if what == "arena":
        return isinstance(new, int) and (not isinstance(old, int) or new < old)
    return sum(new.values()) <= sum(old.values()) if what == "rewritten" else bool(new)


def _in_worker(function: str, subject: Subject, *arguments: object) -> Any:
    with pool.worker() as worker:
        return worker.ask(comparing.__name__, function, (subject, *arguments), limits_of(subject.options))


def _compared(subject: Subject) -> Comparison:
    try:
        comparison: Comparison = _in_worker("compare", subject)
    except AnalyzerError as error:
        return Comparison(errors=(str(error), str(error)))
    return comparison
