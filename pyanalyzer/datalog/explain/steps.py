"""The parts of an explanation, in terms of names."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from pyanalyzer.datalog.printer import show, written_name
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.syntax import Atom, Comparison, Constant, Literal, Row, Rule, Term, Variable

Fact = tuple[str, Row]
"""A relation and a row of ids. In a question, None stands for any value."""
Bindings = Mapping[str, Any]


@dataclass(frozen=True)
class ProofWording:
    program: Program
    name_of: Callable[[str, int], str]

    def cell(self, value: Any, kind: str) -> Any:
        return (
            self.name_of(kind, value)
            if isinstance(value, int) and kind in self.program.types.named
            else value
        )

    def row(self, fact: Fact) -> Row:
        return tuple(map(self.cell, fact[1], self.program.relations[fact[0]].kinds))

    def atom(self, fact: Fact) -> str:
        return f"{fact[0]}({', '.join(map(_spelled, self.row(fact)))})"

    def words(self, fact: Fact) -> str:
        """The first sentence of the relation's comment, with the row in place of its `columns`."""
        relation = self.program.relations[fact[0]]
        cells = {
            column.name: _spelled(cell) for column, cell in zip(relation.columns, self.row(fact), strict=True)
        }
        sentence = re.split(r"(?<=\.) ", relation.doc)[0]
        return re.sub(r"`(\w+)`", lambda found: cells.get(found[1], found[1]), sentence)

    def literal(self, literal: Literal, rule: Rule, bindings: Bindings) -> str:
        def spell(name: str) -> str:
            return (
                _spelled(self.cell(bindings[name], rule.kinds[name]))
                if name in bindings
                else written_name(name)
            )

        return show(literal, spell)


def _spelled(cell: Any) -> str:
    return "_" if cell is None else show(Constant(cell))


def fact_of(atom: Atom, bindings: Bindings) -> Fact:
    def value(term: Term) -> Any:
        return bindings.get(term.name) if isinstance(term, Variable) else getattr(term, "value", None)

    return atom.relation, tuple(map(value, atom.args))


@dataclass(frozen=True, eq=False)
class Test:
    """A comparison, or an aggregate, with its values filled in."""

    text: str
    holds: bool


@dataclass(eq=False)
class _AboutRow:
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
class Absence(_AboutRow):
    """No row matches. `misses` is None where nobody asked why, and empty if no rule could give one."""

    misses: Sequence[Miss] | None = None
    holds = False


@dataclass(frozen=True, eq=False)
class Miss:
    """How far a rule got: the conditions it met, and the one that failed.

    A Proof as `failed` is of the row that a negation forbids.
    """

    rule: Rule
    met: Sequence[str]
    failed_text: str
    failed: Proof | Absence | Test


class Derivations(Protocol):
    def instance(self, fact: Fact) -> tuple[Rule, Rule, Bindings] | None:
        """The rule as written and with plain arguments, and its variables; None for a given row."""

    def proof(self, fact: Fact) -> Proof: ...

    def spine(self, fact: Fact) -> Iterator[Fact]:
        """`fact`, its deepest premise, that one's deepest premise, and so on."""


@dataclass(eq=False, repr=False)
class Proof(_AboutRow):
    """A row that holds. Its premises are made when first read, so a long proof costs little."""

    derivations: Derivations
    holds = True

    @cached_property
    def _instance(self) -> tuple[Rule, Rule, Bindings] | None:
        return self.derivations.instance(self.fact)

    @property
    def rule(self) -> Rule | None:
        """None for a row that is given."""
        return self._instance and self._instance[0]

    @property
    def bindings(self) -> dict[str, Any]:
        if not self._instance:
            return {}
        _, rule, values = self._instance
        return {name: self.wording.cell(values[name], rule.kinds[name]) for name in values if "#" not in name}

    @cached_property
    def premises(self) -> list[Proof | Absence | Test]:
        """One per condition of the rule, in written order."""
        if not self._instance:
            return []
        written, rule, values = self._instance
        return [
            Test(self.wording.literal(literal, rule, values), holds=True)
            if isinstance(literal, Comparison)
            else Absence(self.wording, fact_of(literal, values))
            if literal.negated
            else self.derivations.proof(fact_of(literal, values))
            for literal in rule.body[: len(written.body)]
        ]


Step = Proof | Absence | Test | Miss
