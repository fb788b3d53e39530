"""Put questions to the engine as more rules, so that nothing is evaluated a second way."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pyanalyzer.datalog.explain.steps import Fact, ProofWording
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.program_slice import Facts, with_ids
from pyanalyzer.datalog.syntax import (
    Aggregate,
    Atom,
    Call,
    Column,
    Comparison,
    Constant,
    Literal,
    Place,
    Relation,
    Rows,
    Rule,
    Term,
    Variable,
    Wildcard,
)

Solve = Callable[[Program, Facts, Sequence[str]], Mapping[str, Rows]]


@dataclass(frozen=True)
class Subject:
    """What is explained: a program on some facts."""

    program: Program
    facts: Facts
    solve: Solve
    wording: ProofWording

    def plain(self, rule: Rule) -> Rule:
        """`rule` with ids for names, and a variable for each computed or ignored argument of an atom.

        The body keeps its order, and the equalities for the new variables follow it.
        """
        rule = with_ids(rule, self.facts)
        kinds, equalities = dict(rule.kinds), []

        def plain_term(term: Term, kind: str, atom: Atom) -> Term:
            if not isinstance(term, Call | Aggregate) and (atom.negated or term != Wildcard()):
                return term
            variable = Variable(f"_#plain{len(kinds)}")
            kinds[variable.name] = kind
            if term != Wildcard():
                equalities.append(Comparison("=", variable, term, kind, atom.place))
            return variable

        def plain_atom(atom: Atom) -> Atom:
            pairs = zip(atom.args, self.program.relations[atom.relation].kinds, strict=True)
            return replace(atom, args=tuple(plain_term(term, kind, atom) for term, kind in pairs))

        head = plain_atom(rule.head)
        body = [plain_atom(literal) if isinstance(literal, Atom) else literal for literal in rule.body]
        return replace(rule, head=head, body=(*body, *equalities), kinds=kinds)

    def pattern(self, question: Fact) -> Rule:
        """A rule whose head and body are both the rows that the question asks about."""
        name, row = question
        cells = list(enumerate(zip(row, self.program.relations[name].kinds, strict=True)))
        args = tuple(
            Variable(f"Any{i}") if cell is None else Constant(cell, kind) for i, (cell, kind) in cells
        )
        atom = Atom(name, args, place=self.place(question))
        return Rule(atom, (atom,), place=atom.place, kinds={f"Any{i}": kind for i, (_, kind) in cells})

    def place(self, question: Fact) -> Place:
        """Where an error in a value of the question is reported."""
        return Place("atom", 1, self.wording.atom(question))


@dataclass
class Extension:
    """Relations and rules added to a program for one run."""

    relations: dict[str, Relation] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)

    def declare(self, name: str, kinds: Iterable[str]) -> str:
        columns = tuple(Column(f"c{i}", kind, kind) for i, kind in enumerate(kinds))
        self.relations[name] = Relation(name, columns, hints=frozenset(["no_magic"]))
        return name

    def add(self, like: Rule, head: Atom, body: Iterable[Literal]) -> None:
        self.rules.append(replace(like, head=head, body=tuple(body)))

    def record(self, name: str, like: Rule, names: Sequence[str], body: Iterable[Literal]) -> Atom:
        """A relation of the values that `body` gives to the variables `names`."""
        head = Atom(self.declare(name, (like.kinds[each] for each in names)), tuple(map(Variable, names)))
        self.add(like, head, body)
        return head

    def run(self, subject: Subject, outputs: Sequence[str]) -> Mapping[str, Rows]:
        return subject.solve(
            subject.program.extended(self.relations.values(), self.rules), subject.facts, outputs
        )
