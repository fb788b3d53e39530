"""The parts of a rule program, and ways to walk them."""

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
    file: str
    line: int
    text: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def error(self, cause: str) -> InputError:
        shown = f": {one_line(self.text, 160)}" if self.text.strip() else ""
        return InputError(f"{self}: {printable(cause)}{shown}")


NOWHERE = Place("<generated>", 0, "")


@dataclass(frozen=True)
class Variable:
    name: str


@dataclass(frozen=True)
class Wildcard:
    pass


@dataclass(frozen=True)
class Constant:
    """A number or a string. With a named kind, a string is a name that stands for an id."""

    value: int | str
    kind: str = ""


@dataclass(frozen=True)
class Call:
    """An operator or a function; `kind` is that of its result."""

    op: str
    args: tuple[Term, ...]
    kind: str = ""


@dataclass(frozen=True)
class Aggregate:
    op: str
    target: Term | None
    body: tuple[Literal, ...]
    kind: str = ""
    outer: frozenset[str] = frozenset()
    """The variables that it shares with the rest of its rule."""


@dataclass(frozen=True)
class Atom:
    relation: str
    args: tuple[Term, ...]
    negated: bool = False
    place: Place = field(default=NOWHERE, compare=False)

    @cached_property
    def needs(self) -> frozenset[str]:
        return frozenset(outer_variables(self.args))

    @cached_property
    def direct(self) -> frozenset[str]:
        """The variables that are arguments themselves, and so can be bound by a row."""
        return frozenset(arg.name for arg in self.args if isinstance(arg, Variable))


@dataclass(frozen=True)
class Comparison:
    """`op` is a key of OPPOSITE; `kind` is that of both sides."""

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
        return not self.body and all(isinstance(arg, Constant) for arg in self.head.args)

    @cached_property
    def has_names(self) -> bool:
        return any(map(is_name, walk([self.head, *self.body])))

    @cached_property
    def uses(self) -> frozenset[str]:
        return frozenset(atom.relation for atom in atoms([*self.body, *self.head.args]))

    def row(self) -> Row:
        """The row that a fact states."""
        return tuple(arg.value for arg in self.head.args if isinstance(arg, Constant))


class Column(NamedTuple):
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
    path: str
    place: Place


Statement = Rule | Relation | TypeDeclaration | Directive | Override | Include


def parts(item: Term | Literal) -> tuple[Term | Literal, ...]:
    if isinstance(item, Atom | Call):
        return item.args
    if isinstance(item, Comparison):
        return item.left, item.right
    if isinstance(item, Aggregate):
        return item.body if item.target is None else (item.target, *item.body)
    return ()


def walk(items: Iterable[Term | Literal], *, into_aggregates: bool = True) -> Iterator[Term | Literal]:
    """The items and everything inside them, in written order."""
    waiting = list(items)[::-1]
    while waiting:
        item = waiting.pop()
        yield item
        if into_aggregates or not isinstance(item, Aggregate):
            waiting += parts(item)[::-1]


def variables(items: Iterable[Term | Literal], *, into_aggregates: bool = True) -> list[str]:
    """Every occurrence of a variable, in written order."""
    return [item.name for item in walk(items, into_aggregates=into_aggregates) if isinstance(item, Variable)]


def outer_variables(terms: Iterable[Term]) -> Iterator[str]:
    """Those of an aggregate count only if it shares them with its rule."""
    for term in terms:
        if isinstance(term, Variable):
            yield term.name
        elif isinstance(term, Call):
            yield from outer_variables(term.args)
        elif isinstance(term, Aggregate):
            yield from term.outer


def atoms(items: Iterable[Term | Literal]) -> list[Atom]:
    return [item for item in walk(items) if isinstance(item, Atom)]


def positive_atoms(body: Iterable[Literal]) -> list[Atom]:
    """The atoms that must hold, leaving out those inside aggregates."""
    return [literal for literal in body if isinstance(literal, Atom) and not literal.negated]


def is_computed(items: Iterable[Term | Literal]) -> bool:
    return any(isinstance(item, Call | Aggregate) for item in walk(items))


def is_name(term: Term | Literal) -> bool:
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
    return Atom(atom.relation, tuple(map_term(arg, change) for arg in atom.args), atom.negated, atom.place)


def map_body(body: Iterable[Literal], change: Callable[[Term], Term]) -> tuple[Literal, ...]:
    return tuple(
        map_atom(literal, change)
        if isinstance(literal, Atom)
        else replace(literal, left=map_term(literal.left, change), right=map_term(literal.right, change))
        for literal in body
    )


def map_rule(rule: Rule, change: Callable[[Term], Term]) -> Rule:
    return replace(rule, head=map_atom(rule.head, change), body=map_body(rule.body, change))


def map_atoms(body: Iterable[Literal], change: Callable[[Atom], Atom]) -> tuple[Literal, ...]:
    """Pass each atom through `change`, those inside aggregates too."""

    def here(literals: Iterable[Literal]) -> tuple[Literal, ...]:
        return tuple(change(literal) if isinstance(literal, Atom) else literal for literal in literals)

    def inside(term: Term) -> Term:
        return replace(term, body=here(term.body)) if isinstance(term, Aggregate) else term

    return here(
        map_body([literal], inside)[0] if any(isinstance(x, Aggregate) for x in walk([literal])) else literal
        for literal in body
    )
