"""What two sets of rules make of one model, and which edit is to blame. This runs in a worker process."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from pyanalyzer.audit.gaps import Gap, failure_gap, plan_gap, size_gap
from pyanalyzer.audit.pairs import Change, Table, changed_pairs, every_row
from pyanalyzer.audit.risk import ARENA, FUSIONS, GAINED, LOST, OPERATORS, REMOVED, risk_conditions
from pyanalyzer.audit.rule_edits import RuleEdit, difference
from pyanalyzer.audit.sides import Side
from pyanalyzer.batch.job import MATCHES, PLAN, REWRITTEN
from pyanalyzer.batch.worker import loaded
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.datalog.explain.questions import Extension
from pyanalyzer.datalog.explain.steps import ProofWording
from pyanalyzer.datalog.program_slice import relevant_rules
from pyanalyzer.datalog.strata import dependencies, reachable
from pyanalyzer.datalog.syntax import NOWHERE, Atom, Directive, Literal, Row, Rows
from pyanalyzer.errors import AnalyzerError, InputError, RewriteError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.graph import Graph
from pyanalyzer.util.gc_pause import collector_paused

MOST_ROWS_SHOWN = 20
_MOST_EXPERIMENTS = 12
T = TypeVar("T")


@dataclass(frozen=True)
class AuditedModel:
    source: object
    options: Mapping[str, Any]
    old: Side
    new: Side
    engine: str
    arenas: Sequence[int | str] = ()
    """On each side, if they are known."""


@dataclass(frozen=True)
class Effect:
    """Rows that one relation gains or loses through the same edits."""

    relation: str
    direction: str
    count: int
    rows: Sequence[Row]
    """The first few."""
    edits: Sequence[str]
    is_risky: bool
    is_complete: bool


@dataclass
class ModelComparison:
    nodes: int = 0
    effects: list[Effect] = field(default_factory=list)
    rewrites: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    """What differs of REMOVED, FUSIONS, OPERATORS and ARENA, on each side."""
    errors: tuple[str | None, str | None] = (None, None)
    """Why the rules of each side cannot be applied to the model. A limit or a fault of ours is a gap."""
    gaps: list[Gap] = field(default_factory=list)
    watched: set[str] = field(default_factory=set)
    """The relations from which a change could reach a risky relation on this model."""


@collector_paused()
def compare(subject: AuditedModel) -> ModelComparison:
    try:
        return _Comparer(subject).run()
    except AnalyzerError as error:
        return ModelComparison(gaps=[failure_gap(error)])


def explain(subject: AuditedModel, relation: str, row: Row) -> tuple[str, ...]:
    """The row, and its proof or why it has none, on each side."""
    comparer = _Comparer(subject)
    atom = ProofWording(comparer.difference.new.program, lambda kind, id: "").atom((relation, row))
    return atom, *(each.why(atom, 2).text() for each in comparer.reasoners)


def old_rows(subject: AuditedModel, relations: Sequence[str]) -> dict[str, Rows]:
    return {name: _Comparer(subject).reasoners[0].ask(name).rows for name in relations}


class _Comparer:
    def __init__(self, subject: AuditedModel) -> None:
        self.subject = subject
        self.model = model = FORMATS.open(subject.source)
        self.difference = found = difference(model.operators, subject.old, subject.new)
        sides, options = (subject.old, subject.new), {**subject.options, "keep_going": True}
        self.opset = options.get("opset")
        self.graphs = [loaded(model, side.paths, side.profile, subject.engine, options) for side in sides]
        self.patterns = found.old.patterns, found.new.patterns
        self.reasoners = list(map(Graph.with_patterns, self.graphs, self.patterns))
        self.ops = {op for _, op in model.rows("node_op")}
        self.result = ModelComparison(model.count(NODE))

    def run(self) -> ModelComparison:
        found, result = self.difference, self.result
        whole = sorted(found.comparable - found.pairwise)
        tables = self._both(lambda side: _table(self.reasoners[side], whole))
        if tables is None:
            return result
        old, new = tables
        changed = {(name, GAINED): new[name] - old[name] for name in whole}
        changed |= {(name, LOST): old[name] - new[name] for name in whole}
        unfinished: set[Change] = set()
        with self._failure_as_gap():
            shown = [x for x in found.pairwise if x in found.frontier or found.risk(x) or not found.users[x]]
            pairs = changed_pairs(found, self.reasoners, tables, shown)
            changed, unfinished = changed | pairs.rows, pairs.unfinished
            if pairs.limit:
                result.gaps.append(failure_gap(pairs.limit))
        changed = self._about_this_model(changed)
        result.effects = list(self._effects(changed, unfinished))
        # Equal rows here do not vouch for a relation whose rows depend on a request or on unknown sizes.
        unvouched = found.frontier & (found.of_plans | found.of_sizes | found.of_matches | found.pairwise)
        affected = reachable(found.users, {name for name, _ in changed} | unvouched)
        rewrites = self._rewrites(changed, affected)
        result.rewrites = {what: pair for what, pair in rewrites if pair and pair[0] != pair[1]}
        with self._failure_as_gap():
            if not result.gaps and affected & found.of_sizes & found.comparable:
                result.gaps += self._size_gaps()
            if changed:
                result.watched = self._watched(old)
        return result

    @contextmanager
    def _failure_as_gap(self) -> Iterator[None]:
        """Record a limit or an internal error as a gap, and keep what the other steps found."""
        try:
            yield
        except Exception as error:
            self.result.gaps.append(failure_gap(error))

    def _both(self, work: Callable[[int], T]) -> tuple[T, T] | None:
        """The result on each side, or None if a side has none."""
        results: list[T] = []
        errors: list[str | None] = [None, None]
        with self._failure_as_gap():
            for side in (0, 1):
                try:
                    results.append(work(side))
                except (InputError, RewriteError) as error:
                    errors[side] = str(error)
            # Only now is it known that a side without an error has really succeeded.
            if not any(self.result.errors):
                self.result.errors = errors[0], errors[1]
        return (results[0], results[1]) if len(results) == 2 else None

    def _about_this_model(self, changed: Mapping[Change, set[Row]]) -> dict[Change, set[Row]]:
        """A table differs for every model, but a row about an operator is news only to one that has it."""
        program = self.difference.new.program
        absent = {edit.operator(program) for edit in self.difference.edits} - {None, *self.ops}
        news = {}
        for change in sorted(changed):
            rows = changed[change]
            if absent and {NODE, VALUE}.isdisjoint(program.relations[change[0]].kinds):
                rows = {row for row in rows if absent.isdisjoint(row)}
            if rows:
                news[change] = rows
        return news

    def _effects(self, changed: Mapping[Change, set[Row]], unfinished: set[Change]) -> Iterator[Effect]:
        blame = _Blame(self, changed)
        for (name, direction), rows in changed.items():
            relation, groups = self.difference.new.program.relations[name], defaultdict(list)
            risky = self._risks(name, rows) if self.difference.risk(name) == direction else set()
            for row, edits in zip(ordered := sorted(rows), blame.of(name, direction, ordered), strict=True):
                groups[edits, row in risky].append(row)
            is_complete = (name, direction) not in unfinished
            for (edits, is_risky), blamed in groups.items():
                shown = self.reasoners[1].named(relation, blamed[:MOST_ROWS_SHOWN]).rows
                yield Effect(name, direction, len(blamed), shown, edits, is_risky, is_complete)

    def _risks(self, relation: str, rows: set[Row]) -> set[Row]:
        def conditions(atom: Atom) -> Sequence[Literal]:
            return risk_conditions(relation, atom.args)

        return _passing(self.reasoners[0], {relation: rows}, conditions)[relation]

    def _watched(self, old: Table) -> set[str]:
        """The relations that a risky one depends on, through rules that can apply to this model."""
        found = self.difference
        # A relation that has no rows cannot show that it would lose some.
        risky = [x for x in found.risky & found.comparable if found.risk(x) == GAINED or old.get(x, True)]
        watched = reachable(found.uses, found.risky & found.of_matches) if any(self.patterns) else set()
        for reasoner in self.reasoners:
            uses = dependencies(relevant_rules(reasoner.program, reasoner, risky)[0])
            watched |= reachable(uses, risky)
        return watched

    def _size_gaps(self) -> list[Gap]:
        rows = self.reasoners[0].rows
        sized = {value for value, _ in rows("value_most_bytes")}
        unknown = sorted(row for row in rows("value_waits") if row[0] not in sized)
        if not unknown:
            return []
        value, cause = unknown[0]
        return [size_gap(self.model.names(VALUE)[value], cause, dict(rows("cause_advice"))[cause])]

    def _rewrites(
        self, changed: Mapping[Change, set[Row]], affected: set[str]
    ) -> Iterator[tuple[str, tuple[Any, Any] | None]]:
        nodes = self.model.names(NODE)
        kept, removed = (
            [nodes[node] for (node,) in sorted(changed.get(("removed_node", direction), ()))]
            for direction in (LOST, GAINED)
        )
        yield REMOVED, (kept, removed)
        if PLAN in affected and (arenas := self._both(self._arena)):
            if reasons := [each for each in arenas if isinstance(each, str)]:
                self.result.gaps.append(plan_gap(reasons[-1]))
            if len(reasons) < len(arenas):
                yield ARENA, arenas
        if any(self.patterns) and not affected.isdisjoint([MATCHES, REWRITTEN]):
            yield FUSIONS, _apart(self._both(self._matches))
            yield OPERATORS, self._both(self._rewritten)

    def _arena(self, side: int) -> int | str:
        if self.subject.arenas:
            return self.subject.arenas[side]
        try:
            return self.graphs[side].plan(time_limit=0).arena_bytes
        except InputError as error:
            return str(error)

    def _matches(self, side: int) -> set[str]:
        found = self.graphs[side].match(self.patterns[side]) if self.patterns[side] else ()
        return {f"{each.pattern} at {each.root}" for each in found}

    def _rewritten(self, side: int) -> dict[str, int]:
        graph = (
            self.graphs[side].rewrite(self.patterns[side], opset=self.opset)
            if self.patterns[side]
            else self.graphs[side]
        )
        return dict(Counter(op for _, op in graph.reasoner.rows("node_op")))


def _table(reasoner: Reasoner, relations: Collection[str]) -> dict[str, set[Row]]:
    return {name: set(rows) for name, rows in reasoner.derive(*relations).items()}


def _passing(reasoner: Reasoner, rows: Table, conditions: Callable[[Atom], Sequence[Literal]]) -> Table:
    """Of the `rows` of each relation, those that meet the `conditions` on an atom of that relation."""
    extension, passing = Extension(), dict(rows)
    outputs, given = {}, dict[str, Rows]()
    for name in rows:
        like = every_row(reasoner.program.relations[name])
        if tests := conditions(like.head):
            asked = Atom(extension.declare(f"#asked {name}", like.kinds.values()), like.head.args)
            given[asked.relation] = list(rows[name])
            outputs[name] = extension.record(f"#passing {name}", like, list(like.kinds), [asked, *tests])
    if not outputs:
        return passing
    inputs = [*reasoner.program.directives, *(Directive("input", name, {}, NOWHERE) for name in given)]
    asking = replace(reasoner.assuming(**given), program=replace(reasoner.program, directives=inputs))
    derived = extension.run(asking.subject, [atom.relation for atom in outputs.values()])
    return passing | {name: set(derived[atom.relation]) for name, atom in outputs.items()}


def _apart(pair: tuple[set[str], set[str]] | None) -> tuple[list[str], list[str]] | None:
    return pair and (sorted(pair[0] - pair[1]), sorted(pair[1] - pair[0]))


class _Blame:
    """By experiment, which sees through negation: an edit is to blame if it changes a row alone.

    Failing that, those are to blame without which the row would not change.
    """

    def __init__(self, comparer: _Comparer, changed: Mapping[Change, set[Row]]) -> None:
        self.comparer, self.difference = comparer, comparer.difference
        self.changed: dict[str, set[Row]] = defaultdict(set)
        for (name, _), rows in changed.items():
            self.changed[name] |= rows
        self._tables: dict[frozenset[RuleEdit], Table | None] = {}

    @cached_property
    def _groups(self) -> list[frozenset[RuleEdit]]:
        """Many edits are tried a relation at a time."""
        edits = [
            edit
            for edit in self.difference.edits
            if edit.relation in self.difference.common and self._may_matter(edit)
        ]
        groups = defaultdict(set)
        for edit in edits:
            groups[edit.relation if len(edits) > _MOST_EXPERIMENTS else edit].add(edit)
        return list(map(frozenset, groups.values()))

    def _may_matter(self, edit: RuleEdit) -> bool:
        """A row about an operator that the model lacks cannot."""
        op = edit.operator(self.difference.new.program)
        return op is None or op in self.comparer.ops

    def of(self, relation: str, direction: str, rows: Sequence[Row]) -> Iterator[tuple[str, ...]]:
        upstream = self.difference.upstream(relation)
        groups = [group for group in self._groups if not group.isdisjoint(upstream)]
        everything, is_there = frozenset().union(*self._groups), direction == GAINED

        def holding(applied: frozenset[RuleEdit], row: Row) -> bool | None:
            table = self._table(applied)
            return None if table is None else row in table[relation]

        for row in rows:
            blamed = groups
            if len(groups) > 1:
                alone = [group for group in groups if holding(group, row) is is_there]
                blamed = (
                    alone or [x for x in groups if holding(everything - x, row) is (not is_there)] or groups
                )
            yield tuple(sorted(edit.key for group in blamed or [frozenset(upstream)] for edit in group))

    def _table(self, applied: frozenset[RuleEdit]) -> Table | None:
        if applied not in self._tables:
            self._tables[applied] = None
            if (program := self.difference.hybrid(applied)) is not None:
                with suppress(AnalyzerError):
                    reasoner = replace(self.comparer.reasoners[1], program=program)
                    self._tables[applied] = _passing(reasoner, self.changed, lambda atom: [atom])
        return self._tables[applied]
