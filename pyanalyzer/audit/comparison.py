"""Compare what two sets of rules make of one model. This runs in a worker process."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.audit.blame import RuleBlame, passing_rows
from pyanalyzer.audit.difference import difference
from pyanalyzer.audit.findings import RewriteChange
from pyanalyzer.audit.gaps import Gap, failure_gap, size_gap
from pyanalyzer.audit.pairs import Change, Table, changed_pairs
from pyanalyzer.audit.risk import GAINED, LOST, risk_conditions
from pyanalyzer.audit.sides import Side
from pyanalyzer.batch.loading import load_for_analyses, reasoner_with_patterns
from pyanalyzer.core.analysis import Metric
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.datalog.explain.steps import ProofWording
from pyanalyzer.datalog.program_slice import relevant_rules
from pyanalyzer.datalog.strata import dependencies, reachable
from pyanalyzer.datalog.syntax import Row, Rows
from pyanalyzer.errors import AnalyzerError, InputError, RewriteError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.util.gc_pause import collector_paused

MOST_ROWS_SHOWN = 20
_OLD, _NEW = 0, 1
_PROOF_DEPTH = 2
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class AuditedModel:
    """A model, with all that a worker needs to load it under both sets of rules."""

    source: object
    options: Mapping[str, Any]
    old: Side
    new: Side
    engine: str
    known_metrics: Mapping[str, tuple[Any, Any]] = field(default_factory=dict)
    """The old and new values of the metrics that need not be computed again."""


@dataclass(frozen=True, kw_only=True)
class BlamedRows:
    """The rows that one relation gains or loses through the same edits."""

    relation: str
    """Its name inside the program."""
    columns: Sequence[str]
    meaning: str
    direction: str
    count: int
    rows: Sequence[Row]
    """The first few."""
    edits: Sequence[str]
    """The keys of the edits."""
    is_risky: bool
    is_complete: bool


@dataclass
class ModelComparison:
    """What differs on one model, and what could not be compared."""

    nodes: int = 0
    rows: list[BlamedRows] = field(default_factory=list)
    metrics: list[RewriteChange] = field(default_factory=list)
    old_error: str | None = None
    """Why the old rules cannot be applied to the model. A limit or an internal error is a gap instead."""
    new_error: str | None = None
    gaps: list[Gap] = field(default_factory=list)
    watched: set[str] = field(default_factory=set)
    """The relations from which a change could reach a risky relation on this model."""


@collector_paused()
def compare(audited: AuditedModel) -> ModelComparison:
    """Compare the rows and the metrics of both sides."""
    try:
        return _Comparer(audited).run()
    except AnalyzerError as error:
        return ModelComparison(gaps=[failure_gap(error)])


def explain(audited: AuditedModel, relation: str, row: Row) -> tuple[str, str, str]:
    """Return a row as an atom, and its proof, or why it has none, on the old and on the new side."""
    comparer = _Comparer(audited)
    atom = ProofWording(comparer.difference.new.program, lambda kind, id: "").atom((relation, row))
    # The atom has the internal name, so no name in it is to be read as one of the user's.
    old, new = (replace(each, program=replace(each.program, aliases={})) for each in comparer.reasoners)
    return atom, old.why(atom, _PROOF_DEPTH).text(), new.why(atom, _PROOF_DEPTH).text()


def old_rows(audited: AuditedModel, relations: Sequence[str]) -> dict[str, Rows]:
    """Return the rows that the old side gives some relations, which are named as the user knows them."""
    reasoner = _Comparer(audited).reasoners[_OLD]
    return {name: reasoner.ask(name).rows for name in relations}


class _Comparer:
    """One model, loaded under both sets of rules. Its lists hold the old side, then the new."""

    def __init__(self, audited: AuditedModel) -> None:
        self.known_metrics = audited.known_metrics
        self.model = FORMATS.open(audited.source)
        self.difference = difference(self.model.operators, audited.old, audited.new)
        self.inputs = [
            load_for_analyses(
                self.model,
                rules=side.paths,
                patterns=rules.patterns,
                profile=side.profile,
                engine=audited.engine,
                options={**audited.options, "keep_going": True},
            )
            for side, rules in ((audited.old, self.difference.old), (audited.new, self.difference.new))
        ]
        self.reasoners = list(map(reasoner_with_patterns, self.inputs))
        self.has_patterns = any(each.patterns for each in self.inputs)
        self.ops = {op for _, op in self.model.rows("node_op")}
        self.result = ModelComparison(nodes=self.model.count(NODE))

    def run(self) -> ModelComparison:
        difference, result = self.difference, self.result
        tables = self._on_both_sides(self._whole_relations)
        if tables is None:
            return result
        changed, unfinished = self._changed_rows(tables)
        result.rows = list(self._blamed_rows(changed, unfinished))

        # Equal rows here do not vouch for a relation whose rows depend on a request or on unknown sizes.
        not_shown = difference.of_plans | difference.of_sizes | difference.of_matches | difference.pairwise
        may_differ = {name for name, _ in changed} | (difference.frontier & not_shown)
        affected = reachable(difference.users, may_differ)
        for metric in ANALYSES.metrics:
            applies = self.has_patterns or not metric.needs_patterns
            if applies and not affected.isdisjoint(metric.depends_on):
                self._compare_metric(metric)

        with self._failure_as_gap():
            if not result.gaps and affected & difference.of_sizes & difference.comparable:
                result.gaps += self._size_gaps()
            if changed:
                result.watched = self._watched(tables[_OLD])
        return result

    @contextmanager
    def _failure_as_gap(self) -> Iterator[None]:
        """Record a limit or an internal error as a gap, and keep what the other steps found."""
        try:
            yield
        except Exception as error:
            self.result.gaps.append(failure_gap(error))

    def _on_both_sides(self, work: Callable[[int], T]) -> tuple[T, T] | None:
        """Return the old and the new result. If a side has none, record why and return None."""
        results: dict[int, T] = {}
        errors: dict[int, str] = {}
        with self._failure_as_gap():
            for side in (_OLD, _NEW):
                try:
                    results[side] = work(side)
                except (InputError, RewriteError) as error:
                    errors[side] = str(error)
            # Only now is it known that a side without an error has really succeeded.
            if not (self.result.old_error or self.result.new_error):
                self.result.old_error, self.result.new_error = errors.get(_OLD), errors.get(_NEW)
        if _OLD in results and _NEW in results:
            return results[_OLD], results[_NEW]
        return None

    def _whole_relations(self, side: int) -> dict[str, set[Row]]:
        """Derive the relations that depend on an edit and are small enough to derive whole."""
        names = sorted(self.difference.comparable - self.difference.pairwise)
        return {name: set(rows) for name, rows in self.reasoners[side].derive(*names).items()}

    def _changed_rows(self, tables: tuple[Table, Table]) -> tuple[dict[Change, set[Row]], set[Change]]:
        """Return the rows that each relation gains and loses, and the changes that are not listed in full."""
        difference = self.difference
        old, new = tables
        changed: dict[Change, set[Row]] = {}
        for name in old:
            changed[name, GAINED] = new[name] - old[name]
            changed[name, LOST] = old[name] - new[name]
        unfinished: set[Change] = set()
        with self._failure_as_gap():
            reported = [
                name
                for name in difference.pairwise
                if name in difference.frontier or difference.risk(name) or not difference.users[name]
            ]
            pairs = changed_pairs(difference, self.reasoners, tables, reported)
            changed.update(pairs.rows)
            unfinished = pairs.unfinished
            if pairs.limit:
                self.result.gaps.append(failure_gap(pairs.limit))
        return self._about_this_model(changed), unfinished

    def _about_this_model(self, changed: Mapping[Change, set[Row]]) -> dict[Change, set[Row]]:
        """Drop the rows of tables about operators that the model lacks, since they differ for every model."""
        program = self.difference.new.program
        absent_ops = {edit.operator(program) for edit in self.difference.edits} - {None, *self.ops}
        relevant = {}
        for (name, direction), rows in sorted(changed.items()):
            is_table = {NODE, VALUE}.isdisjoint(program.relations[name].kinds)
            if absent_ops and is_table:
                rows = {row for row in rows if absent_ops.isdisjoint(row)}
            if rows:
                relevant[name, direction] = rows
        return relevant

    def _blamed_rows(
        self, changed: Mapping[Change, set[Row]], unfinished: set[Change]
    ) -> Iterator[BlamedRows]:
        """Group the changed rows by the edits that are to blame, and by whether they are risky."""
        blame = RuleBlame(self.difference, self.reasoners[_NEW], self.ops, changed)
        for (name, direction), rows in changed.items():
            risky = self._risky_rows(name, rows) if self.difference.risk(name) == direction else set()
            ordered = sorted(rows)
            groups = defaultdict(list)
            for row, edits in zip(ordered, blame.of(name, direction, ordered), strict=True):
                groups[edits, row in risky].append(row)
            relation = self.difference.new.program.relations[name]
            for (edits, is_risky), group in groups.items():
                yield BlamedRows(
                    relation=name,
                    columns=[column.name for column in relation.columns],
                    meaning=relation.doc,
                    direction=direction,
                    count=len(group),
                    rows=self.reasoners[_NEW].named(relation, group[:MOST_ROWS_SHOWN]).rows,
                    edits=edits,
                    is_risky=is_risky,
                    is_complete=(name, direction) not in unfinished,
                )

    def _risky_rows(self, name: str, rows: set[Row]) -> set[Row]:
        reasoner = self.reasoners[_OLD]
        return passing_rows(reasoner, {name: rows}, lambda atom: risk_conditions(name, atom.args))[name]

    def _compare_metric(self, metric: Metric) -> None:
        values = self.known_metrics.get(metric.name)
        if values is None:
            values = self._on_both_sides(lambda side: metric.measure(self.inputs[side]))
        if values is None:
            return
        old, new = values
        old_obstacle, new_obstacle = metric.obstacle(old), metric.obstacle(new)
        if obstacle := new_obstacle or old_obstacle:
            self.result.gaps.append(Gap(obstacle.cause, obstacle.remedy))
        if old_obstacle and new_obstacle:
            return
        if isinstance(old, list) and isinstance(new, list):
            common = set(old) & set(new)
            old = [name for name in old if name not in common]
            new = [name for name in new if name not in common]
        if old != new:
            self.result.metrics.append(RewriteChange(metric.name, old, new, metric.permits_more(old, new)))

    def _watched(self, old: Table) -> set[str]:
        """Find the relations that a risky one depends on, through rules that can apply to this model."""
        difference = self.difference
        # A relation that has no rows cannot show that it would lose some.
        empty = {name for name, rows in old.items() if not rows}
        risky = [
            name
            for name in difference.risky & difference.comparable
            if difference.risk(name) == GAINED or name not in empty
        ]
        watched: set[str] = set()
        if self.has_patterns:
            watched = reachable(difference.uses, difference.risky & difference.of_matches)
        for reasoner in self.reasoners:
            rules, _ = relevant_rules(reasoner.program, reasoner, risky)
            watched |= reachable(dependencies(rules), risky)
        return watched

    def _size_gaps(self) -> list[Gap]:
        """Return a gap for the first value whose size is unknown, if there is one."""
        rows = self.reasoners[_OLD].rows
        sized = {value for value, _ in rows("value_most_bytes")}
        unknown = [(value, cause) for value, cause in rows("value_waits") if value not in sized]
        if not unknown:
            return []
        value, cause = min(unknown)
        return [size_gap(self.model.names(VALUE)[value], cause, dict(rows("cause_advice"))[cause])]
