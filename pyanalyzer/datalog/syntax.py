"""The syntax tree of a rule program, and functions that walk and rebuild it.

In `far(A, N + 1) :- path(A, B, N), !edge(A, B), N > 2.`, the *head* is the atom before `:-`. The *body*
has three *literals*: an atom, a negated atom and a comparison. Their arguments are *terms*.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from pyanalyzer.errors import InputError
from pyanalyzer.util.messages import one_line, printable

# A kind is how a column is stored: one of these three, or the name of a type whose ids have names.
NUMBER, SYMBOL, BYTES = "number", "symbol", "Bytes"
MOST_BYTES = 2**63 - 1

Row = tuple[Any, ...]
Rows = Sequence[Row]


class Place(NamedTuple):
    """A line of a source file, for error messages."""

    file: str
    line: int
    text: str
    column: int | None = None
    """Set only in rules that were given as text, which often stand on one line."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.column else f"{self.file}:{self.line}"

    def error(self, cause: str) -> InputError:
        """Make an error that shows this place, the cause and the text of the line."""
        shown = f": {one_line(self.text, 160)}" if self.text.strip() else ""
        return InputError(f"{self}: {printable(cause)}{shown}")


NOWHERE = Place("<generated>", 0, "")


@dataclass(frozen=True)
class Variable:
    """A variable. One that we generate has a `#` in its name, which a user cannot write."""

    name: str


@dataclass(frozen=True)
class Wildcard:
    """The argument `_`, which matches any value."""


@dataclass(frozen=True)
class Constant:
    """A number or a string. With a named kind, a string is a name that stands for an id."""

    value: int | str
    kind: str = ""


@dataclass(frozen=True)
class Call:
    """An operator or a function applied to terms. `kind` is that of its result."""

    op: str
    args: tuple[Term, ...]
    kind: str = ""


@dataclass(frozen=True)
class Aggregate:
    """A term such as `sum X : { size(_, X) }`, where `X` is the target. A `count` has no target."""

    op: str
    target: Term | None
    body: tuple[Literal, ...]
    kind: str = ""
    outer: frozenset[str] = frozenset()
    """The variables that it shares with the rest of its rule."""


@dataclass(frozen=True)
class Atom:
    """A relation applied to terms, such as `edge(A, 3)`."""

    relation: str
    args: tuple[Term, ...]
    negated: bool = False
    place: Place = field(default=NOWHERE, compare=False)

    @cached_property
    def needs(self) -> frozenset[str]:
        """The variables that the atom shares with its rule."""
        return frozenset(outer_variables(self.args))

    @cached_property
    def bindable(self) -> frozenset[str]:
        """The variables that are arguments themselves, and so can be bound by a row."""
        return frozenset(arg.name for arg in self.args if isinstance(arg, Variable))


@dataclass(frozen=True)
class Comparison:
    """A test of two terms. `op` is a key of OPPOSITE, and `kind` is that of both sides."""

    op: str
    left: Term
    right: Term
    kind: str = ""
    place: Place = field(default=NOWHERE, compare=False)


Term = Variable | Wildcard | Constant | Call | Aggregate
Literal = Atom | Comparison

OPPOSITE = {"=": "!=", "<": ">=", ">": "<=", "match": "!match", "contains": "!contains"}
OPPOSITE |= {opposite: op for op, opposite in OPPOSITE.items()}
STRING_TESTS = {"match", "!match", "contains", "!contains"}


@dataclass(frozen=True)
class Rule:
    """One head and one conjunction. Several heads and `;` are multiplied out by the parser."""

    head: Atom
    body: tuple[Literal, ...]
    id: str = field(default="", compare=False)
    note: str = field(default="", compare=False)
    place: Place = field(default=NOWHERE, compare=False)
    kinds: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The kind of each variable, once the rule is checked."""

    @cached_property
    def is_fact(self) -> bool:
        """Whether the rule only states a row."""
        return not self.body and all(isinstance(arg, Constant) for arg in self.head.args)

    @cached_property
    def has_names(self) -> bool:
        """Whether a constant in the rule is a name that stands for an id."""
        return any(map(is_name, walk([self.head, *self.body])))

    @cached_property
    def uses(self) -> frozenset[str]:
        """The relations that the rule reads."""
        return frozenset(atom.relation for atom in atoms([*self.body, *self.head.args]))

    def row(self) -> Row:
        """Return the row that a fact states."""
        return tuple(arg.value for arg in self.head.args if isinstance(arg, Constant))


class Column(NamedTuple):
    """A column of a relation, with its declared type and the kind in which that type is stored."""

    name: str
    type: str
    kind: str = ""


@dataclass(frozen=True)
class Relation:
    name: str
    columns: tuple[Column, ...]
    doc: str = ""
    place: Place = NOWHERE
    hints: frozenset[str] = frozenset()
    """Its qualifiers, such as `inline` and `no_magic`."""

    @property
    def kinds(self) -> tuple[str, ...]:
        return tuple(column.kind for column in self.columns)


class TypeDeclaration(NamedTuple):
    """A `.type` line, which declares a subtype of one member or a union of several."""

    name: str
    members: tuple[str, ...]
    is_subtype: bool
    place: Place


class Directive(NamedTuple):
    """`.input`, `.output` or `.printsize`."""

    action: str
    relation: str
    options: Mapping[str, str]
    place: Place


class Override(NamedTuple):
    """`.override`, which drops the rules, facts and directives that earlier files gave a relation."""

    relation: str
    place: Place


class Include(NamedTuple):
    """A line that includes another file."""

    path: str
    place: Place


Statement = Rule | Relation | TypeDeclaration | Directive | Override | Include


def parts(item: Term | Literal) -> tuple[Term | Literal, ...]:
    """Return the terms and literals directly inside an item."""
    if isinstance(item, Atom | Call):
        return item.args
    if isinstance(item, Comparison):
        return item.left, item.right
    if isinstance(item, Aggregate):
        return item.body if item.target is None else (item.target, *item.body)
    return ()


def walk(items: Iterable[Term | Literal], *, into_aggregates: bool = True) -> Iterator[Term | Literal]:
    """Yield the items and everything inside them, in written order."""
    waiting = list(items)[::-1]
    while waiting:
        item = waiting.pop()
        yield item
        if into_aggregates or not isinstance(item, Aggregate):
            waiting += parts(item)[::-1]


def variables(items: Iterable[Term | Literal], *, into_aggregates: bool = True) -> list[str]:
    """List every occurrence of a variable, in written order."""
    return [item.name for item in walk(items, into_aggregates=into_aggregates) if isinstance(item, Variable)]


def outer_variables(terms: Iterable[Term]) -> Iterator[str]:
    """Yield the variables of some terms, leaving out those that are local to an aggregate."""
    for term in terms:
        if isinstance(term, Variable):
            yield term.name
        elif isinstance(term, Call):
            yield from outer_variables(term.args)
        elif isinstance(term, Aggregate):
            yield from term.outer


def atoms(items: Iterable[Term | Literal]) -> list[Atom]:
    """List all atoms, including negated ones and those inside aggregates."""
    return [item for item in walk(items) if isinstance(item, Atom)]


def positive_atoms(body: Iterable[Literal]) -> list[Atom]:
    """List the atoms that must hold, leaving out those inside aggregates."""
    return [literal for literal in body if isinstance(literal, Atom) and not literal.negated]


def is_computed(items: Iterable[Term | Literal]) -> bool:
    """Say whether any item contains a call or an aggregate."""
    return any(isinstance(item, Call | Aggregate) for item in walk(items))


def is_name(term: Term | Literal) -> bool:
    """Say whether a term is a string that stands for an id."""
    return isinstance(term, Constant) and isinstance(term.value, str) and term.kind != SYMBOL


def map_term(term: Term, change: Callable[[Term], Term]) -> Term:
    """Rebuild `term` from the leaves up, passing each part through `change`."""
    if isinstance(term, Call):
        term = Call(term.op, tuple(map_term(arg, change) for arg in term.args), term.kind)
    elif isinstance(term, Aggregate):
        target = None if term.target is None else map_term(term.target, change)
        term = replace(term, target=target, body=map_body(term.body, change))
    return change(term)


def map_atom(atom: Atom, change: Callable[[Term], Term]) -> Atom:
    """Pass each term of an atom through `change`."""
    return Atom(atom.relation, tuple(map_term(arg, change) for arg in atom.args), atom.negated, atom.place)


def map_body(body: Iterable[Literal], change: Callable[[Term], Term]) -> tuple[Literal, ...]:
    """Pass each term of some literals through `change`."""
    return tuple(
        map_atom(literal, change)
        if isinstance(literal, Atom)
        else replace(literal, left=map_term(literal.left, change), right=map_term(literal.right, change))
        for literal in body
    )


def map_rule(rule: Rule, change: Callable[[Term], Term]) -> Rule:
    """Pass each term of a rule through `change`."""
    return replace(rule, head=map_atom(rule.head, change), body=map_body(rule.body, change))


def map_atoms(body: Iterable[Literal], change: Callable[[Atom], Atom]) -> tuple[Literal, ...]:
    """Pass each atom through `change`, those inside aggregates too."""

    def change_aggregate(term: Term) -> Term:
        return replace(term, body=map_atoms(term.body, change)) if isinstance(term, Aggregate) else term

    result = []
    for literal in body:
        if any(isinstance(item, Aggregate) for item in walk([literal])):
            (literal,) = map_body([literal], change_aggregate)
        result.append(change(literal) if isinstance(literal, Atom) else literal)
    return tuple(result)


def map_rule_atoms(rule: Rule, change: Callable[[Atom], Atom]) -> Rule:
    """Pass the head and each other atom of a rule through `change`."""
    head, *body = map_atoms([rule.head, *rule.body], change)
    assert isinstance(head, Atom)
    return replace(rule, head=head, body=tuple(body))
