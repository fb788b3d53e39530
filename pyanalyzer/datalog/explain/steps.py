"""The steps of which an explanation is made.

A `Proof` is a row that holds, and its premises are proofs, absences and tests. An `Absence` is a row that
does not hold, with a `Miss` for each rule that could have derived it. A `Test` is a comparison.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from pyanalyzer.datalog.printer import show, written_name
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.syntax import Atom, Comparison, Constant, Literal, Row, Rule, Term, Variable

Fact = tuple[str, Row]
"""A relation and a row of ids. In a question, None stands for any value."""
Bindings = Mapping[str, Any]


@dataclass(frozen=True)
class ProofWording:
    """Words rows and literals for the user, with names in place of ids."""

    program: Program
    name_of: Callable[[str, int], str]
    """Gives the name for a kind and an id."""

    def cell(self, value: Any, kind: str) -> Any:
        """Return the name of an id, or any other value as it is."""
        if isinstance(value, int) and kind in self.program.types.named:
            return self.name_of(kind, value)
        return value

    def row(self, fact: Fact) -> Row:
        """Return the row of a fact, with names."""
        name, row = fact
        return tuple(map(self.cell, row, self.program.relations[name].kinds))

    def atom(self, fact: Fact) -> str:
        """Print a fact as an atom."""
        name, _ = fact
        return f"{name}({', '.join(map(_spelled, self.row(fact)))})"

    def words(self, fact: Fact) -> str:
        """Return the first sentence of the relation's comment, with the row in place of its `columns`."""
        name, _ = fact
        relation = self.program.relations[name]
        cells = {
            column.name: _spelled(cell) for column, cell in zip(relation.columns, self.row(fact), strict=True)
        }
        sentence = re.split(r"(?<=\.) ", relation.doc)[0]
        return re.sub(r"`(\w+)`", lambda found: cells.get(found[1], found[1]), sentence)

    def literal(self, literal: Literal, rule: Rule, bindings: Bindings) -> str:
        """Print a literal of `rule`, with the value in place of each variable that has one."""

        def spell(name: str) -> str:
            if name in bindings:
                return _spelled(self.cell(bindings[name], rule.kinds[name]))
            return written_name(name)

        return show(literal, spell)


def _spelled(cell: Any) -> str:
    return "_" if cell is None else show(Constant(cell))


def fact_of(atom: Atom, bindings: Bindings) -> Fact:
    """Fill in the variables of an atom. An argument with no known value becomes None."""

    def value(term: Term) -> Any:
        if isinstance(term, Variable):
            return bindings.get(term.name)
        return term.value if isinstance(term, Constant) else None

    return atom.relation, tuple(map(value, atom.args))


@dataclass(frozen=True, eq=False)
class Test:
    """A comparison, or an aggregate, with its values filled in."""

    text: str
    holds: bool


@dataclass(eq=False)
class _RowStep:
    """A step that is about one row, which it shows with names."""

    wording: ProofWording = field(repr=False)
    fact: Fact = field(repr=False)

    @property
    def relation(self) -> str:
        return self.fact[0]

    @property
    def row(self) -> Row:
        return self.wording.row(self.fact)

    @property
    def text(self) -> str:
        return self.wording.atom(self.fact)

    @property
    def words(self) -> str:
        return self.wording.words(self.fact)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.text}>"


@dataclass(eq=False, repr=False)
class Absence(_RowStep):
    """A row that does not hold. `misses` is None if nobody asked why, and empty if no rule could give it."""

    misses: Sequence[Miss] | None = None
    holds = False


@dataclass(frozen=True, eq=False)
class Miss:
    """How far a rule got: the conditions it met, and the one that failed.

    A Proof as `failed` is of the row that a negation forbids.
    """

    rule: Rule
    met: Sequence[str]
    met_relations: Sequence[str]
    """The relation of each positive atom among the conditions that were met."""
    failed_text: str
    failed: Proof | Absence | Test


class RuleInstance(NamedTuple):
    """A rule, as written and normalised, with a value for each variable."""

    written: Rule
    normal: Rule
    bindings: Bindings


class Derivations(Protocol):
    """Knows how each row was derived."""

    def instance(self, fact: Fact) -> RuleInstance | None:
        """Return the instance that proves a fact, or None for a given row."""

    def proof(self, fact: Fact) -> Proof:
        """Return the proof of a fact, which is the same object each time."""

    def spine(self, fact: Fact) -> Iterator[Fact]:
        """Yield `fact`, its deepest premise, that one's deepest premise, and so on."""


@dataclass(eq=False, repr=False)
class Proof(_RowStep):
    """A row that holds. Its premises are made when first read, so a long proof costs little."""

    derivations: Derivations
    holds = True

    @cached_property
    def _instance(self) -> RuleInstance | None:
        return self.derivations.instance(self.fact)

    @property
    def rule(self) -> Rule | None:
        """The rule that derives the row, or None if the row is given."""
        return self._instance.written if self._instance else None

    @property
    def bindings(self) -> dict[str, Any]:
        """The value of each variable that is written in the rule."""
        if not self._instance:
            return {}
        _, rule, values = self._instance
        return {name: self.wording.cell(values[name], rule.kinds[name]) for name in values if "#" not in name}

    @cached_property
    def premises(self) -> list[Proof | Absence | Test]:
        """A step for each condition of the rule, in written order."""
        if not self._instance:
            return []
        written, normal, values = self._instance
        premises: list[Proof | Absence | Test] = []
        for literal in normal.body[: len(written.body)]:
            if isinstance(literal, Comparison):
                premises.append(Test(self.wording.literal(literal, normal, values), holds=True))
            elif literal.negated:
                premises.append(Absence(self.wording, fact_of(literal, values)))
            else:
                premises.append(self.derivations.proof(fact_of(literal, values)))
        return premises


Step = Proof | Absence | Test | Miss
