"""What two sets of rules make of one model, and which edit is to blame. This runs in a worker process."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from typing import Any, TypeVar

from pyanalyzer.audit.edits import GAINED, LOST, Edit, difference
from pyanalyzer.audit.keeping import Kept
from pyanalyzer.audit.sides import Side
from pyanalyzer.batch.job import MATCHES, PLAN, REWRITTEN
from pyanalyzer.batch.ledger import stamp
from pyanalyzer.batch.working import loaded
from pyanalyzer.collector import collector_paused
from pyanalyzer.datalog.explain.questions import Extension
from pyanalyzer.datalog.explain.steps import Wording
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.syntax import Atom, Constant, Row, Rows, Rule, variables
from pyanalyzer.errors import AnalyzerError, InputError
from pyanalyzer.formats.opening import open_model
from pyanalyzer.graph import Graph
from pyanalyzer.reasoner import Reasoner
from pyanalyzer.rulebook import NODE, VALUE

MOST_SAMPLED = 120
"""Of the nodes, and of the values, whose pairs are compared."""
MOST_ROWS_SHOWN = 20
_MOST_EXPERIMENTS = 12
Table = Mapping[str, set[Row]]
T = TypeVar("T")


@dataclass(frozen=True)
class Subject:
    source: object
    options: Mapping[str, Any]
    old: Side
    new: Side
    engine: str
    kept: Kept | None = None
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
    is_sample: bool


@dataclass
class Comparison:
    nodes: int = 0
    effects: list[Effect] = field(default_factory=list)
    rewrites: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    """What differs of "removed", "fusions", "rewritten" and "arena", on each side."""
    errors: tuple[str | None, str | None] = (None, None)
    is_sample: bool = False
    """Whether some pairs were not compared."""


@collector_paused()
def compare(subject: Subject) -> Comparison:
    try:
        return _Comparer(subject).run()
    except AnalyzerError as error:
        return Comparison(errors=(str(error), str(error)))


def explain(subject: Subject, relation: str, row: Row) -> tuple[str, ...]:
    """The row, and its proof or why it has none, on each side."""
    comparer = _Comparer(subject)
    atom = Wording(comparer.difference.new.program, lambda kind, id: "").atom((relation, row))
    return atom, *(each.why(atom, 2).text() for each in comparer.reasoners)


def old_rows(subject: Subject, relations: Sequence[str]) -> dict[str, Rows]:
    return {name: _Comparer(subject).reasoners[0].ask(name).rows for name in relations}


class _Comparer:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.model = model = open_model(subject.source)
        self.difference = found = difference(model.operators, subject.old, subject.new)
        sides, options = (subject.old, subject.new), {**subject.options, "keep_going": True}
        self.opset = options.get("opset")
        self.graphs = [loaded(model, side.paths, side.profile, subject.engine, options) for side in sides]
        self.patterns = found.old.patterns, found.new.patterns
        self.reasoners = list(map(Graph.with_patterns, self.graphs, self.patterns))
        self.ops = {op for _, op in model.rows("node_op")}
        self.errors: list[str | None] = [None, None]
        self.sample: dict[str, Sequence[int]] = {}

    def run(self) -> Comparison:
        found = self.difference
        # The ids of candidates mean something else on each side; matches stand for them.
        compared = found.downstream & found.common - reachable(found.users, ["candidate"])
        changed = self._changed("rows", compared - found.pairwise)
        self.sample = self._sampled(changed)
        pairs = {
            x for x in compared & found.pairwise if x in found.frontier or found.risk(x) or not found.users[x]
        }
        if has_pairs := bool(pairs and (changed or found.frontier & found.pairwise)):
            changed |= self._changed("pairs", pairs)
        effects = list(self._effects(changed))
        rewrites = {name: pair for name, pair in self._rewrites(changed) if pair and pair[0] != pair[1]}
        errors = self.errors[0], self.errors[1]
        return Comparison(self.model.count(NODE), effects, rewrites, errors, has_pairs and self.is_partial)

    @property
    def is_partial(self) -> bool:
        return any(len(ids) < self.model.count(kind) for kind, ids in self.sample.items())

    def _both(self, name: str, parts: Sequence[str], work: Callable[[int], T]) -> tuple[T, T] | None:
        """`parts` are those of the rules that the work depends on."""
        results, kept = [], self.subject.kept
        for side in (0, 1):
            try:
                if kept and side == 0:
                    sample = self.difference.pairwise.isdisjoint(parts) or self.sample
                    depends_on = parts, self.difference.old.digest(*parts), sample, self._weights
                    results.append(kept.result(name, depends_on, partial(work, side)))
                else:
                    results.append(work(side))
            except AnalyzerError as error:
                self.errors[side] = self.errors[side] or str(error)
        return (results[0], results[1]) if len(results) == 2 else None

    @cached_property
    def _weights(self) -> object:
        """Only patterns read them."""
        return list(map(stamp, self.model.data_files())) if self.patterns[0] else []

    def _changed(self, what: str, relations: Collection[str]) -> dict[tuple[str, str], set[Row]]:
        if not relations or not (
            tables := self._both(
                what, sorted(relations), lambda side: self.rows(self.reasoners[side], relations)
            )
        ):
            return {}
        old, new = tables
        return {
            (name, direction): rows
            for name in sorted(relations)
            for direction, rows in ((GAINED, new[name] - old[name]), (LOST, old[name] - new[name]))
            if rows
        }

    def rows(self, reasoner: Reasoner, relations: Collection[str]) -> Table:
        """A pairwise relation is asked about the sample only."""
        subject, extension, outputs = reasoner.subject, Extension(), {name: name for name in relations}
        for kind, ids in self.sample.items():
            name = extension.declare(f"#sample {kind}", [kind])
            extension.rules += [Rule(Atom(name, (Constant(id, kind),)), ()) for id in ids]
        for name in self.difference.pairwise.intersection(relations):
            kinds = subject.program.relations[name].kinds
            rule = subject.pattern((name, (None,) * len(kinds)))
            ends = [
                Atom(f"#sample {kind}", (arg,))
                for kind, arg in zip(kinds[:2], rule.head.args, strict=False)
                if kind in self.sample
            ]
            # As one relation, the ends are both bound before the question is put.
            asked = extension.record(f"#ends of {name}", rule, variables(ends), ends)
            outputs[name] = extension.record(f"#{name}", rule, list(rule.kinds), [asked, rule.head]).relation
        rows = extension.run(subject, list(outputs.values()))
        return {name: set(rows[output]) for name, output in outputs.items()}

    def _sampled(self, changed: Mapping[tuple[str, str], set[Row]]) -> dict[str, Sequence[int]]:
        """Those in changed rows with their neighbours, some in a run, and some from all over the model."""
        relations, sample = self.difference.new.program.relations, {}
        for kind in (NODE, VALUE):
            count = self.model.count(kind)
            firsts = (
                cell
                for (name, _), rows in changed.items()
                for row in sorted(rows)[:5]
                for cell, each in zip(row, relations[name].kinds, strict=True)
                if each == kind
            )
            near = [id + step for id in list(dict.fromkeys(firsts))[:15] for step in range(-1, 3)]
            spread = range(0, count, max(count // 30, 1))
            ids = dict.fromkeys(
                id for id in chain(near, spread, range(count // 2, count), range(count)) if 0 <= id < count
            )
            sample[kind] = sorted(list(ids)[:MOST_SAMPLED])
        return dict(sample)

    def _effects(self, changed: Mapping[tuple[str, str], set[Row]]) -> Iterator[Effect]:
        found, blame = self.difference, _Blame(self, {name for name, _ in changed})
        made = {value for _, _, value in self.model.rows("node_output")}
        # A table differs for every model, but a row about an operator is news only to one that has it.
        absent = {edit.operator(found.new.program) for edit in found.edits} - {None, *self.ops}
        for (name, direction), differing in changed.items():
            relation, groups, rows = found.new.program.relations[name], defaultdict(list), differing
            if absent and {NODE, VALUE}.isdisjoint(relation.kinds):
                rows = {row for row in rows if absent.isdisjoint(row)}
            is_of_values, is_risky = relation.kinds == (VALUE, VALUE), found.risk(name) == direction
            for row, edits in zip(ordered := sorted(rows), blame.of(name, direction, ordered), strict=True):
                # As in the search, nobody asks whether an input may be written, or a value into itself.
                groups[
                    edits, is_risky and (not is_of_values or (row[0] != row[1] and row[0] in made))
                ].append(row)
            for (edits, is_risky), blamed in groups.items():
                shown = self.reasoners[1].named(relation, blamed[:MOST_ROWS_SHOWN]).rows
                yield Effect(
                    name,
                    direction,
                    len(blamed),
                    shown,
                    edits,
                    is_risky,
                    self.is_partial and name in found.pairwise,
                )

    def _rewrites(
        self, changed: Mapping[tuple[str, str], set[Row]]
    ) -> Iterator[tuple[str, tuple[Any, Any] | None]]:
        nodes = self.model.names(NODE)
        gone = [changed.get(("removed_node", direction), ()) for direction in (LOST, GAINED)]
        yield "removed", (*([nodes[node] for (node,) in sorted(each)] for each in gone),)  # type: ignore[misc]
        if PLAN in self.difference.downstream:
            arenas = self._both("arena", [PLAN], self._arena)
            yield "arena", arenas if any(isinstance(each, int) for each in arenas or ()) else None
        if any(self.patterns):
            yield "fusions", _apart(self._both("matches", [MATCHES], self._matches))
            yield "rewritten", self._both("rewritten", [REWRITTEN], self._rewritten)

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


def _apart(pair: tuple[set[str], set[str]] | None) -> tuple[list[str], list[str]] | None:
    return pair and (sorted(pair[0] - pair[1]), sorted(pair[1] - pair[0]))


class _Blame:
    """By experiment, which sees through negation: an edit is to blame if it changes a row alone.

    Failing that, those are to blame without which the row would not change.
    """

    def __init__(self, comparer: _Comparer, relations: set[str]) -> None:
        self.comparer, self.difference, self.relations = comparer, comparer.difference, relations
        self._tables: dict[frozenset[Edit], Table | None] = {}

    @cached_property
    def _groups(self) -> list[frozenset[Edit]]:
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

    def _may_matter(self, edit: Edit) -> bool:
        """A row about an operator that the model lacks cannot."""
        op = edit.operator(self.difference.new.program)
        return op is None or op in self.comparer.ops

    def of(self, relation: str, direction: str, rows: Sequence[Row]) -> Iterator[tuple[str, ...]]:
        upstream = self.difference.upstream(relation)
        groups = [group for group in self._groups if not group.isdisjoint(upstream)]
        everything, is_there = frozenset().union(*self._groups), direction == GAINED

        def holding(applied: frozenset[Edit], row: Row) -> bool | None:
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

    def _table(self, applied: frozenset[Edit]) -> Table | None:
        if applied not in self._tables:
            self._tables[applied] = None
            if (program := self.difference.hybrid(applied)) is not None:
                with suppress(AnalyzerError):
                    reasoner = replace(self.comparer.reasoners[1], program=program)
                    self._tables[applied] = self.comparer.rows(reasoner, self.relations)
        return self._tables[applied]
