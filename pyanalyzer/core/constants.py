"""Find the constants of a goal or of a user's rules that cannot be meant, such as "Matmul" and "double".

Such a constant matches no row, so without this check the mistake would look like an empty answer. A constant
is taken for an operator or a type if it stands in a built-in column called `op` or `dtype`, or reaches one
through variables and the user's own relations.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pyanalyzer.core.format import Format
from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import HOME, load_rules
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.strings import quote
from pyanalyzer.datalog.syntax import (
    NOWHERE,
    SYMBOL,
    Atom,
    Comparison,
    Constant,
    Directive,
    Place,
    Rule,
    Term,
    Variable,
    is_name,
    walk,
)
from pyanalyzer.datalog.tables import read_input
from pyanalyzer.util.dtype_names import DTYPE_NAMES, element_of, standard_name
from pyanalyzer.util.messages import suggestion

OPERATOR, DTYPE = "op", "dtype"


class WrittenConstant(NamedTuple):
    """A string that a user wrote where an operator, a type or a name belongs."""

    role: str
    """OPERATOR, DTYPE, or the kind of the id that it names."""
    text: str
    place: Place


class Misspelling(NamedTuple):
    """A constant that names nothing."""

    place: Place
    message: str
    is_certain: bool
    """Whether it is another spelling of a known name. Otherwise it may name something that is new to us."""

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


def is_users(place: Place) -> bool:
    """Say whether a place lies in a goal or a user's file. Built-in files have names relative to a home."""
    return place != NOWHERE and place.file not in _built_in_files()


@cache
def _built_in_files() -> frozenset[str]:
    return frozenset(
        path.relative_to(HOME).as_posix()
        for folder in ("facts", "logic")
        for path in HOME.glob(f"{folder}/**/*.dl")
    )


def written_constants(program: Program, relations: Sequence[str]) -> list[WrittenConstant]:
    """List the operators and types that the user's rules behind `relations` name."""
    needed = reachable(program.uses, relations)
    flow = _ConstantFlow(program)
    for rule in program.rules:
        if rule.head.relation in needed and is_users(rule.place):
            flow.add_rule(rule)
    found = flow.constants()
    for directive in program.directives:
        reads_file = directive.action == "input" and "provider" not in directive.options
        if reads_file and directive.relation in needed and is_users(directive.place):
            found += flow.constants_in_file(directive)
    return list(dict.fromkeys(found))


def written_names(program: Program, relations: Sequence[str]) -> list[WrittenConstant]:
    """List the names of nodes, values and graphs in the rules behind `relations`."""
    return [
        WrittenConstant(term.kind, str(term.value), rule.place)
        for rule in program.rules_for(relations)
        if rule.has_names
        for term in walk([rule.head, *rule.body])
        if isinstance(term, Constant) and is_name(term)
    ]


def operators_in(model: Model) -> set[str]:
    """List the operators of a model's nodes."""
    return {op for _, op in model.rows("node_op")}


def misspellings(
    constants: Iterable[WrittenConstant],
    formats: Collection[Format],
    model_operators: Collection[str],
    other_formats: Collection[str] = (),
) -> list[Misspelling]:
    """Check constants against the operator tables of the models' formats, and the operators that they have.

    An operator that one of the `other_formats` lists is taken to be meant for the models of that format.
    """
    found = []
    all_formats = [*(format.name for format in formats), *other_formats]
    for constant in constants:
        if constant.role == DTYPE:
            found.append(_misspelt_dtype(constant))
        elif constant.text not in model_operators and not _is_listed(constant.text, all_formats):
            found.append(_misspelt_operator(constant, formats, model_operators))
    return [each for each in found if each]


def _misspelt_dtype(constant: WrittenConstant) -> Misspelling | None:
    element = element_of(constant.text)
    if element in DTYPE_NAMES:
        return None
    message = f"no type is called {quote(constant.text)}"
    if meant := standard_name(constant.text):
        return Misspelling(constant.place, f"{message} (did you mean {meant!r}?)", is_certain=True)
    hint = suggestion(element, DTYPE_NAMES) or "; types have names such as float32"
    return Misspelling(constant.place, message + hint, is_certain=False)


def _misspelt_operator(
    constant: WrittenConstant, formats: Collection[Format], model_operators: Collection[str]
) -> Misspelling | None:
    op = constant.text
    listed = [each for format in formats for each in listed_operators(format.name) if not each.endswith("*")]
    known = sorted({*model_operators, *listed})
    message = f"no operator is called {quote(op)}"
    if meant := [other for other in known if _plain(op) in _short_forms(other)]:
        meant.sort(key=lambda other: other not in model_operators)
        return Misspelling(constant.place, f"{message} (did you mean {meant[0]!r}?)", is_certain=True)
    if formats and all(format.lists_operator(op) for format in formats):
        return Misspelling(constant.place, message + suggestion(op, known), is_certain=False)
    # Where the tables are not complete, Conv3D is no slip for Conv2D, but Covn2D is.
    if hint := suggestion(op, [other for other in known if _is_slip(op, other)]):
        return Misspelling(constant.place, message + hint, is_certain=False)
    return None


def _is_listed(op: str, formats: Iterable[str]) -> bool:
    overloads = f"{op.rpartition('.')[0]}.*"
    return any(not listed_operators(name).isdisjoint((op, overloads)) for name in formats)


def _plain(op: str) -> str:
    return op.strip().lower()


def _short_forms(op: str) -> set[str]:
    """List how people write an operator: in any case, and a.b.c also without its overload c."""
    whole = _plain(op)
    forms = {whole}
    if whole.count(".") > 1:
        forms.add(whole.rpartition(".")[0])
    return forms


def _is_slip(op: str, other: str) -> bool:
    """Say whether `op` is `other` with its letters mixed up, with one left out, or without its domain."""
    op, other = _plain(op), _plain(other)
    shortened = (other[:i] + other[i + 1 :] for i in range(len(other)) if other[i].isalpha())
    return sorted(op) == sorted(other) or op in other.split(".") or op in shortened


@cache
def listed_operators(operators: str) -> frozenset[str]:
    """List the operators that the built-in tables of a format name. a.b.* stands for all overloads of a.b."""
    program = load_rules(operators)
    return frozenset(
        row[position]
        for name, rows in program.facts.items()
        for position, column in enumerate(program.relations[name].columns)
        if column.name == OPERATOR
        for row in rows
    )


class _ConstantFlow:
    """An undirected graph that links the columns, variables and constants which must hold the same text."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.links: dict[Hashable, set[Hashable]] = defaultdict(set)

    def add_rule(self, rule: Rule) -> None:
        for item in walk([rule.head, *rule.body]):
            if isinstance(item, Atom):
                for position, arg in enumerate(item.args):
                    self._link(self._column(item.relation, position), self._term(rule, arg, item.place))
            elif isinstance(item, Comparison) and item.op in ("=", "!="):
                self._link(self._term(rule, item.left, item.place), self._term(rule, item.right, item.place))

    def _link(self, one: Hashable, other: Hashable) -> None:
        if one is not None and other is not None:
            self.links[one].add(other)
            self.links[other].add(one)

    def _column(self, name: str, position: int) -> Hashable:
        """Return the vertex of a column. That of a built-in one is its role, if it has any."""
        relation = self.program.relations[name]
        column = relation.columns[position]
        if is_users(relation.place):
            return name, position
        return column.name if column.name in (OPERATOR, DTYPE) and column.kind == SYMBOL else None

    def _term(self, rule: Rule, term: Term, place: Place) -> Hashable:
        if isinstance(term, Variable):
            return id(rule), term
        if isinstance(term, Constant) and term.kind == SYMBOL:
            return WrittenConstant("", str(term.value), place)
        return None

    def _roles(self) -> dict[str, set[Hashable]]:
        """Return the vertices of each role, less those that have both, such as a column of messages."""
        operators, dtypes = reachable(self.links, [OPERATOR]), reachable(self.links, [DTYPE])
        return {OPERATOR: operators - dtypes, DTYPE: dtypes - operators}

    def constants(self) -> list[WrittenConstant]:
        found = [
            vertex._replace(role=role)
            for role, vertices in self._roles().items()
            for vertex in vertices
            if isinstance(vertex, WrittenConstant)
        ]
        return sorted(found, key=lambda each: (each.place, each.text))

    def constants_in_file(self, directive: Directive) -> Iterator[WrittenConstant]:
        """Yield the operators and types in the table that an `.input` line reads."""
        relation, folder = self.program.relations[directive.relation], Path(directive.place.file).parent
        for role, vertices in self._roles().items():
            for position in range(len(relation.columns)):
                if self._column(relation.name, position) in vertices:
                    for row in read_input(directive, relation, folder):
                        yield WrittenConstant(role, row[position], directive.place)
