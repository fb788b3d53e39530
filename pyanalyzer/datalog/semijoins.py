"""Use semi-joins to find the stored rows that can bear on some outputs, so that an engine gets no others.

With `out(X) :- kind(X, "red"), edge(X, Y), !marked(Y).`, an engine needs only the edges that leave a red
thing, and the marks at their ends.

Each variable of a rule gets a *domain*, a set that has every value which the variable can take. Only positive
atoms narrow a domain. Then each atom, negated or not, *demands* the rows that lie within the domains. A
stored relation keeps those rows, and a derived one passes the demand on to its own rules.

With the kept rows alone, the rules get every demanded row right. They may get other rows wrong, but those lie
outside the domains of each rule that reads them, and so never reach an output.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from operator import itemgetter
from typing import Any

from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.program_slice import relevant_rules
from pyanalyzer.datalog.stored_rows import Facts
from pyanalyzer.datalog.strata import dependencies, reachable, rules_by_head
from pyanalyzer.datalog.syntax import (
    BYTES,
    NUMBER,
    SYMBOL,
    Aggregate,
    Atom,
    Constant,
    Row,
    Rows,
    Rule,
    Variable,
    Wildcard,
    atoms,
    is_computed,
    positive_atoms,
    walk,
)

Domain = frozenset[Any]
Bounds = tuple[Domain | None, ...]
"""A domain for each column of a relation. None allows any value."""

_MOST_DEPTH = 8
"""How many derived relations deep the narrowing of a domain looks."""
_MOST_DEMANDS = 24
"""After this many steps of a recursion, its relation is demanded whole. An engine takes long walks faster."""
_SCANS_PER_INDEX = 3
"""Building an index takes about as long as this many scans of its relation."""


@dataclass(frozen=True)
class NeededFacts:
    """The part of some facts that is enough to derive `outputs`."""

    whole: Facts
    tables: Mapping[str, Rows]
    outputs: Sequence[str]
    """The outputs that were asked for, less those that can have no rows."""

    def rows(self, relation: str) -> Rows:
        """Return the needed rows of an input relation."""
        return self.tables.get(relation, ())

    def id_of(self, kind: str, name: str) -> int:
        """Return the id that a name stands for."""
        return self.whole.id_of(kind, name)


def needed_facts(program: Program, facts: Facts, outputs: Sequence[str]) -> NeededFacts:
    """Cut `facts` down to rows from which the rules derive the same `outputs`."""
    rules, stored = relevant_rules(program, facts, outputs)
    demand = _Demand(_Narrower(program, rules, stored))
    for name in outputs:
        demand.add(name, (None,) * len(program.relations[name].columns))
    demand.pass_down()
    possible = [name for name in outputs if name in demand.may_hold]
    return NeededFacts(facts, demand.tables(), possible)


class _Index:
    """Finds rows by one column. It scans them at first, since most columns are asked only a few times."""

    def __init__(self, rows: Rows, column: int) -> None:
        self._rows, self._column = rows, column
        self._lookups = 0

    def look_up(self, domain: Domain) -> Rows:
        """Return the rows that have one of some values in the column."""
        self._lookups += 1
        if self._lookups <= _SCANS_PER_INDEX:
            column = self._column
            return [row for row in self._rows if row[column] in domain]
        if len(self._last_row) == len(self._rows):
            return list(filter(None, map(self._last_row.get, domain)))
        return list(chain.from_iterable(filter(None, map(self._all_rows.get, domain))))

    @cached_property
    def _last_row(self) -> dict[Any, Row]:
        """The last row with each value. This is far quicker to build, and enough if no value repeats."""
        return dict(zip(map(itemgetter(self._column), self._rows), self._rows, strict=True))

    @cached_property
    def _all_rows(self) -> dict[Any, list[Row]]:
        groups, column = defaultdict(list), self._column
        for row in self._rows:
            groups[row[column]].append(row)
        return groups


class _Narrower:
    """Finds domains for the variables of rules."""

    def __init__(self, program: Program, rules: Sequence[Rule], stored: Callable[[str], Rows]) -> None:
        self.program, self.stored = program, stored
        self.rules_of = rules_by_head(rules)
        uses = dependencies(rules)
        self.below = defaultdict(set, {name: reachable(uses, used) for name, used in uses.items()})
        """The relations that each one depends on."""
        self._indexes: dict[tuple[str, int], _Index] = {}
        self._narrowed: dict[tuple[str, Bounds], Bounds | None] = {}

    def domains(self, rule: Rule, head: Bounds, depth: int = 0) -> dict[str, Domain] | None:
        """Return the domains of a rule whose head lies within bounds, or None if it then cannot fire."""
        domains: dict[str, Domain] = {}
        if not _restrict(domains, rule.head, head):
            return None
        order = _join_order(rule, frozenset(domains), None if domains else self._rarest_start(rule))
        # A recursive atom is taken to allow anything, since narrowing it would lead back here.
        order = [atom for atom in order if rule.head.relation not in self.below[atom.relation]]
        # On the way back, the first atoms learn what the later ones have ruled out.
        for atom in chain(order, order[-2::-1]):
            found = self._narrow(atom.relation, _bounds_of(atom, domains), depth)
            if found is None or not _restrict(domains, atom, found):
                return None
        return domains

    def rows_within(self, name: str, bounds: Bounds) -> Rows:
        """Return the stored rows of a relation that lie within bounds."""
        rows = self.stored(name)
        bound = {column: domain for column, domain in enumerate(bounds) if domain is not None}
        if not rows or not bound:
            return rows
        # An id picks a few rows, where a symbol or a number may pick most of them.
        kinds = self.program.relations[name].kinds
        ids = [column for column in bound if kinds[column] not in (SYMBOL, NUMBER, BYTES)]
        key = min(ids, key=lambda column: len(bound[column]), default=min(bound))
        if (name, key) not in self._indexes:
            self._indexes[name, key] = _Index(rows, key)
        rows = self._indexes[name, key].look_up(bound.pop(key))
        for column, domain in bound.items():
            rows = [row for row in rows if row[column] in domain]
        return rows

    def _rarest_start(self, rule: Rule) -> Atom | None:
        """Pick the atom with the fewest rows among those that read the same stored relation as the first.

        A pattern then starts from its rarest operator.
        """
        joined = positive_atoms(rule.body)
        alike = [atom for atom in joined if atom.relation == joined[0].relation]
        if len(alike) < 2 or self.rules_of[joined[0].relation]:
            return None
        return min(alike, key=lambda atom: len(self.rows_within(atom.relation, _bounds_of(atom, {}))))

    def _narrow(self, name: str, bounds: Bounds, depth: int) -> Bounds | None:
        """Return tighter bounds for the rows of a relation within `bounds`, or None if it has none there."""
        if depth > _MOST_DEPTH:
            return bounds
        if (name, bounds) in self._narrowed:
            return self._narrowed[name, bounds]
        parts: list[Bounds] = []
        if rows := self.rows_within(name, bounds):
            parts.append(tuple(map(frozenset, zip(*rows, strict=True))))
        for rule in self.rules_of[name]:
            domains = self.domains(rule, bounds, depth + 1)
            if domains is not None:
                parts.append(_bounds_of(rule.head, domains))
        found = self._narrowed[name, bounds] = _union(parts) if parts else None
        if found is not None:
            self._narrowed[name, found] = found
        return found


class _Demand:
    """Passes the demand for rows down from the outputs, and collects the stored rows that it reaches."""

    def __init__(self, narrower: _Narrower) -> None:
        self._narrower = narrower
        self.may_hold: set[str] = set()
        """The relations that may have a demanded row."""
        self._kept: dict[str, set[Row]] = defaultdict(set)
        self._whole: set[str] = set()
        # Demands that bind the same columns of a relation are merged.
        self._waiting: dict[tuple[str, tuple[bool, ...]], list[Bounds]] = defaultdict(list)
        self._passed: dict[tuple[str, tuple[bool, ...]], Bounds] = {}
        self._times_passed: Counter[str] = Counter()

    def add(self, name: str, bounds: Bounds) -> None:
        """Demand the rows of a relation that lie within bounds."""
        if name in self._whole:
            return
        if self._times_passed[name] > _MOST_DEMANDS or self._needs_its_guards(name):
            bounds = (None,) * len(bounds)
        if not any(bounds):
            self._whole.add(name)
        self._waiting[name, tuple(map(bool, bounds))].append(bounds)

    def pass_down(self) -> None:
        """Work off the demands. A relation waits for those above it, so that most are visited once."""
        narrower = self._narrower
        while self._waiting:
            key = max(self._waiting, key=lambda key: len(narrower.below[key[0]]))
            name, bounds = key[0], self._take(key)
            if bounds is None or (name in self._whole and any(bounds)):
                continue
            if rows := narrower.rows_within(name, bounds):
                self.may_hold.add(name)
                if name not in self._whole:
                    self._kept[name].update(rows)
            for rule in narrower.rules_of[name]:
                self._pass_into(rule, bounds)

    def tables(self) -> dict[str, Rows]:
        """Return the demanded rows of each relation."""
        parts: dict[str, Rows] = {name: sorted(rows) for name, rows in self._kept.items()}
        return parts | {name: self._narrower.stored(name) for name in self._whole}

    def _take(self, key: tuple[str, tuple[bool, ...]]) -> Bounds | None:
        """Remove a demand from those that wait. Returns None if it has been passed on before."""
        bounds = _union(self._waiting.pop(key))
        if key not in self._passed:
            self._passed[key] = bounds
            return bounds
        before = self._passed[key]
        merged = self._passed[key] = _union([before, bounds])
        if merged == before:
            return None
        self._times_passed[key[0]] += 1
        if sum(key[1]) > 1:
            return merged
        return tuple(new - old if new and old else None for new, old in zip(merged, before, strict=True))

    def _pass_into(self, rule: Rule, head: Bounds) -> None:
        domains = self._narrower.domains(rule, head)
        if domains is None:
            return
        self.may_hold.add(rule.head.relation)
        for atom in rule.body:
            if not isinstance(atom, Atom):
                continue
            if Wildcard() in atom.args and not self._narrower.rules_of[atom.relation]:
                self._keep_witnesses(atom, _bounds_of(atom, domains))
            else:
                self.add(atom.relation, _bounds_of(atom, domains))
        for atom in _aggregated_atoms(rule):
            self.add(atom.relation, _bounds_of(atom, {}))

    def _keep_witnesses(self, atom: Atom, bounds: Bounds) -> None:
        """Keep one of the stored rows that differ only where an atom has a wildcard."""
        rows = self._narrower.rows_within(atom.relation, bounds)
        columns = [column for column, arg in enumerate(atom.args) if not isinstance(arg, Wildcard)]
        if columns:
            self._kept[atom.relation].update(
                dict(zip(map(itemgetter(*columns), rows), rows, strict=True)).values()
            )
        else:
            self._kept[atom.relation].update(rows[:1])

    def _needs_its_guards(self, name: str) -> bool:
        """Say whether a wrong row outside the demand could make a relation overflow, or grow without end.

        That takes a rule that computes, and a negation or an aggregate that could let a wrong row in.
        """
        rules_of = self._narrower.rules_of
        if not any(map(_computes, rules_of[name])):
            return False
        rules = (rule for each in (name, *self._narrower.below[name]) for rule in rules_of[each])
        return not all(map(_is_monotonic, rules))


def _bounds_of(atom: Atom, domains: Mapping[str, Domain]) -> Bounds:
    bounds: list[Domain | None] = []
    for arg in atom.args:
        if isinstance(arg, Variable):
            bounds.append(domains.get(arg.name))
        elif isinstance(arg, Constant):
            bounds.append(frozenset([arg.value]))
        else:
            bounds.append(None)
    return tuple(bounds)


def _restrict(domains: dict[str, Domain], atom: Atom, bounds: Bounds) -> bool:
    """Narrow the domains of an atom's variables to `bounds`, and say whether the atom can still hold."""
    for arg, allowed in zip(atom.args, bounds, strict=True):
        if allowed is None:
            continue
        if isinstance(arg, Constant) and arg.value not in allowed:
            return False
        if isinstance(arg, Variable):
            known = domains.get(arg.name)
            if known is None or allowed is known or allowed <= known:
                domains[arg.name] = allowed
            elif common := known & allowed:
                domains[arg.name] = common
            else:
                return False
    return True


def _union(parts: Sequence[Bounds]) -> Bounds:
    """Return bounds that cover all of several others."""
    if len(parts) == 1:
        return parts[0]
    columns: Iterable[Sequence[Any]] = zip(*parts, strict=True)
    return tuple(None if None in domains else frozenset().union(*domains) for domains in columns)


@lru_cache(maxsize=4096)
def _join_order(rule: Rule, given: frozenset[str], start: Atom | None) -> list[Atom]:
    """List a rule's positive atoms as written, but let each wait until one of its variables has a domain."""
    waiting, bound = positive_atoms(rule.body), set(given)
    order = []
    while waiting:
        fallback = start if start in waiting else waiting[0]
        atom = next((atom for atom in waiting if atom.bindable & bound), fallback)
        waiting.remove(atom)
        order.append(atom)
        bound |= atom.bindable
    return order


@lru_cache(maxsize=4096)
def _aggregated_atoms(rule: Rule) -> list[Atom]:
    return atoms(item for item in walk([rule.head, *rule.body]) if isinstance(item, Aggregate))


@lru_cache(maxsize=4096)
def _computes(rule: Rule) -> bool:
    return is_computed([rule.head, *rule.body])


def _is_monotonic(rule: Rule) -> bool:
    """Say whether fewer rows in what a rule reads can only make it derive fewer."""
    negates = any(isinstance(literal, Atom) and literal.negated for literal in rule.body)
    return not negates and not _aggregated_atoms(rule)
