"""Put questions to the engine as extra rules, so that explanations need no evaluator of their own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pyanalyzer.datalog.explain.steps import Fact, ProofWording
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.stored_rows import Facts, with_ids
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
    """What is explained: a program, its facts, a way to run it, and a way to word its rows."""

    program: Program
    facts: Facts
    solve: Solve
    wording: ProofWording

    def normalise(self, rule: Rule) -> Rule:
        """Put ids in place of names, and a variable in place of each computed or ignored argument.

        The body keeps its order, and the equalities for the new variables follow it.
        """
        rule = with_ids(rule, self.facts)
        kinds, equalities = dict(rule.kinds), []

        def normal_term(term: Term, kind: str, atom: Atom) -> Term:
            if not isinstance(term, Call | Aggregate) and (atom.negated or term != Wildcard()):
                return term
            variable = Variable(f"_#plain{len(kinds)}")
            kinds[variable.name] = kind
            if term != Wildcard():
                equalities.append(Comparison("=", variable, term, kind, atom.place))
            return variable

        def normal_atom(atom: Atom) -> Atom:
            pairs = zip(atom.args, self.program.relations[atom.relation].kinds, strict=True)
            return replace(atom, args=tuple(normal_term(term, kind, atom) for term, kind in pairs))

        head = normal_atom(rule.head)
        body = [normal_atom(literal) if isinstance(literal, Atom) else literal for literal in rule.body]
        return replace(rule, head=head, body=(*body, *equalities), kinds=kinds)

    def pattern(self, question: Fact) -> Rule:
        """Make a rule whose head and body are both the atom that a question asks about."""
        name, row = question
        args: list[Term] = []
        kinds = {}
        for column, (cell, kind) in enumerate(zip(row, self.program.relations[name].kinds, strict=True)):
            variable = Variable(f"Any{column}")
            kinds[variable.name] = kind
            args.append(variable if cell is None else Constant(cell, kind))
        atom = Atom(name, tuple(args), place=self.place(question))
        return Rule(atom, (atom,), place=atom.place, kinds=kinds)

    def place(self, question: Fact) -> Place:
        """Return the place at which to report an error in a value of the question."""
        return Place("atom", 1, self.wording.atom(question))


@dataclass
class Extension:
    """Relations and rules added to a program for one run."""

    relations: dict[str, Relation] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)

    def declare(self, name: str, kinds: Iterable[str]) -> str:
        """Declare a relation with columns of these kinds, and return its name."""
        columns = tuple(Column(f"c{i}", kind, kind) for i, kind in enumerate(kinds))
        self.relations[name] = Relation(name, columns, hints=frozenset(["no_magic"]))
        return name

    def add(self, like: Rule, head: Atom, body: Iterable[Literal]) -> None:
        """Add a rule that takes its id, its place and the kinds of its variables from the rule `like`."""
        self.rules.append(replace(like, head=head, body=tuple(body)))

    def record(self, name: str, like: Rule, names: Sequence[str], body: Iterable[Literal]) -> Atom:
        """Add a relation of the values that `body` gives to the variables `names`. Returns its atom."""
        head = Atom(self.declare(name, (like.kinds[each] for each in names)), tuple(map(Variable, names)))
        self.add(like, head, body)
        return head

    def run(self, subject: Subject, outputs: Sequence[str]) -> Mapping[str, Rows]:
        """Derive `outputs` in the subject's program with these additions."""
        program = subject.program.extended(self.relations.values(), self.rules)
        return subject.solve(program, subject.facts, outputs)
