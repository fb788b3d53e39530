"""Type-check one rule against the declarations, and mark each of its terms with its kind.

Checking also simplifies the rule. Constant arithmetic is folded, and an id that is used as a string gets
an atom that looks up its name. A conversion between a number and Bytes stays, as a call of `as`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pyanalyzer.datalog.arithmetic import OPERATORS
from pyanalyzer.datalog.printer import show, written_name
from pyanalyzer.datalog.scopes import scoped
from pyanalyzer.datalog.strings import regex
from pyanalyzer.datalog.syntax import (
    BYTES,
    MOST_BYTES,
    NUMBER,
    STRING_TESTS,
    SYMBOL,
    Aggregate,
    Atom,
    Call,
    Comparison,
    Constant,
    Literal,
    Place,
    Relation,
    Rule,
    Term,
    Variable,
    Wildcard,
    atoms,
    map_rule,
    variables,
    walk,
)
from pyanalyzer.datalog.types import Types
from pyanalyzer.util.messages import suggestion


class _FunctionType(NamedTuple):
    arguments: tuple[str, ...]
    result: str


_FUNCTIONS = {
    "cat": _FunctionType((SYMBOL, SYMBOL), SYMBOL),
    "strlen": _FunctionType((SYMBOL,), NUMBER),
    "substr": _FunctionType((SYMBOL, NUMBER, NUMBER), SYMBOL),
    "to_string": _FunctionType((NUMBER,), SYMBOL),
}
_VARIADIC = ("cat", "min", "max")
_SCALING = ("*", "/", "%")
"""The operators that take a number beside Bytes, and then give Bytes."""
_CONVERTIBLE = {NUMBER, BYTES}


def check_rule(rule: Rule, relations: Mapping[str, Relation], types: Types) -> Rule:
    """Return a rule with its kinds filled in. Raises InputError if it is ill-typed or unsafe."""
    for atom in atoms([rule.head, *rule.body]):
        check_atom(atom, relations)
    if rule.is_fact:
        return replace(rule, head=_TypeChecker(relations, types, rule.place).atom(rule.head))
    rule = scoped(map_rule(rule, lambda term: _simplify(term, rule.place, types)))
    return _TypeChecker(relations, types, rule.place).rule(rule)


def check_atom(atom: Atom, relations: Mapping[str, Relation]) -> None:
    """Raise InputError unless an atom names a declared relation and has one argument per column."""
    relation = relations.get(atom.relation)
    if relation is None:
        raise atom.place.error(f"unknown relation {atom.relation}{suggestion(atom.relation, relations)}")
    if len(atom.args) != len(relation.columns):
        wanted = ", ".join(column.name for column in relation.columns)
        raise atom.place.error(
            f"{atom.relation}({wanted}) takes {len(relation.columns)} arguments, not {len(atom.args)}"
        )


def _fold(op: str, a: int, b: int) -> int:
    """Compute an operation on constants. Raises ArithmeticError if it is undefined or far too large.

    A step may pass 64 bits, as in 2^63 - 1, but a tower of powers must not fill the memory.
    """
    result = OPERATORS[op](a, b)
    if result.bit_length() > 256:
        raise OverflowError
    return result


def _simplify(term: Term, place: Place, types: Types) -> Term:
    """Fold constant arithmetic, exactly, and give every function a fixed number of arguments."""
    if not isinstance(term, Call):
        return term
    match term:
        case Call(op, (Constant(int(a)), Constant(int(b)))) if op in OPERATORS:
            try:
                return Constant(_fold(op, a, b))
            except ArithmeticError:
                raise place.error(f"{a} {op} {b} is no number of up to 64 bits") from None
        case Call("as", (value, Variable(type))):
            return Call("as", (value,), types.kind(type, place))
        case Call("as", (_,), kind) if kind:  # the rule has been checked before
            return term
        case Call(op, (first, *others)) if op in _VARIADIC:
            for other in others:
                first = Call(op, (first, other))
            return first
    if term.op in OPERATORS:
        return term
    if term.op not in _FUNCTIONS:
        raise place.error(f"unknown function {term.op}{suggestion(term.op, [*_FUNCTIONS, *_VARIADIC])}")
    arity = len(_FUNCTIONS[term.op].arguments)
    if len(term.args) != arity:
        raise place.error(f"{term.op} takes {arity} arguments, not {len(term.args)}")
    return term


class _TypeChecker:
    """Checks one rule. Each method that is named after a part of the syntax returns that part, typed."""

    def __init__(self, relations: Mapping[str, Relation], types: Types, place: Place) -> None:
        self.relations, self.types, self.place = relations, types, place
        self.kinds: dict[str, str] = {}
        self.lookups: list[Literal] = []

    def rule(self, rule: Rule) -> Rule:
        self.infer_from_columns(rule)
        self.infer_from_equalities(rule)
        body = tuple(map(self.literal, rule.body))
        head = self.atom(rule.head)
        return replace(rule, head=head, body=(*body, *self.lookups), kinds=self.kinds)

    def infer_from_columns(self, rule: Rule) -> None:
        """Give each variable the kind of the columns in which it stands, which must agree."""
        types_seen: dict[str, list[str]] = {}
        for atom in atoms([*rule.body, rule.head]):
            for arg, column in zip(atom.args, self.relations[atom.relation].columns, strict=True):
                if not isinstance(arg, Variable) or not column.kind:
                    continue
                kind = self.kinds.setdefault(arg.name, column.kind)
                clashes = []
                if not atom.negated:
                    seen = types_seen.setdefault(arg.name, [])
                    clashes = [other for other in seen if not self.types.overlap(other, column.type)]
                    seen.append(column.type)
                if clashes or kind != column.kind:
                    raise atom.place.error(
                        f"{_describe(arg)} is a {clashes[0] if clashes else kind}, "
                        f"but the column {column.name} of {atom.relation} holds a {column.type}"
                    )

    def infer_from_equalities(self, rule: Rule) -> None:
        """Give each remaining variable the kind of a term that it equals."""
        equalities = [x for x in walk(rule.body) if isinstance(x, Comparison) and x.op == "="]
        sides = [pair for x in equalities for pair in ((x.left, x.right), (x.right, x.left))]
        # A constant fits several kinds, so it settles a variable only when nothing else does. And a product
        # is Bytes if any factor is, so it waits for the kinds of all its variables while it can.
        for guess, waits in ((False, True), (False, False), (True, False)):
            known = -1
            while known < len(self.kinds):
                known = len(self.kinds)
                for side, other in sides:
                    if not isinstance(side, Variable) or (waits and self.has_open_variable(other)):
                        continue
                    if kind := self.kind(other, guess):
                        self.kinds.setdefault(side.name, kind)

    def has_open_variable(self, term: Term) -> bool:
        return any(name not in self.kinds for name in variables([term]))

    def kind(self, term: Term | None, guess: bool) -> str:
        """Return a term's kind, or "" if it is open. With `guess`, a constant is a number or a symbol."""
        match term:
            case Variable(name):
                return self.kinds.get(name, "")
            case Constant(value) if guess:
                return SYMBOL if isinstance(value, str) else NUMBER
            case Call("as"):
                return term.kind
            case Call(op, args) if op in _SCALING:
                kinds = [self.kind(arg, guess=False) for arg in args]
                if BYTES in kinds:
                    return BYTES
                return next(filter(None, kinds), NUMBER if guess else "")
            case Call(op, args):
                return _FUNCTIONS[op].result if op in _FUNCTIONS else self.common_kind(args, guess)
            case Aggregate(_, target):
                return NUMBER if target is None else self.kind(target, guess)
        return ""

    def common_kind(self, terms: Sequence[Term], guess: bool) -> str:
        """Return the kind of the first term that has one. A guess is the last resort."""
        kind = next(filter(None, (self.kind(term, guess=False) for term in terms)), "")
        if guess and not kind:
            return next(filter(None, (self.kind(term, guess=True) for term in terms)), "")
        return kind

    def literal(self, literal: Literal) -> Literal:
        if isinstance(literal, Atom):
            return self.atom(literal)
        self.place = literal.place
        sides = literal.left, literal.right
        kind = SYMBOL if literal.op in STRING_TESTS else self.common_kind(sides, guess=True)
        if literal.op not in ("=", "!=") and kind in self.types.named and Constant in map(type, sides):
            raise self.place.error(f"a {kind} can only be compared with a name by = and !=")
        if literal.op.endswith("match") and isinstance(literal.left, Constant):
            try:
                regex(str(literal.left.value))
            except ValueError as error:
                raise self.place.error(str(error)) from None
        left, right = (self.term(side, kind, by_name=literal.op in STRING_TESTS) for side in sides)
        return replace(literal, left=left, right=right, kind=kind)

    def atom(self, atom: Atom) -> Atom:
        self.place = atom.place
        args = tuple(
            self.term(arg, column.kind or self.kind(arg, guess=True))
            for arg, column in zip(atom.args, self.relations[atom.relation].columns, strict=True)
        )
        return Atom(atom.relation, args, atom.negated, atom.place)

    def term(self, term: Term, wanted: str, *, by_name: bool = False) -> Term:
        """Check that a term is of the kind `wanted`. With `by_name`, an id may stand for its name."""
        if isinstance(term, Wildcard):
            return term
        if isinstance(term, Constant):
            return self.constant(term.value, wanted)
        found = self.kind(term, guess=False) or wanted
        if by_name and wanted == SYMBOL and found in self.types.named and isinstance(term, Variable):
            name = Variable(f"{written_name(term.name)}Name#{len(self.kinds)}")
            self.kinds[name.name] = SYMBOL
            self.lookups.append(Atom(self.types.named[found], (term, name), place=self.place))
            return name
        if found != wanted:
            hint = f"; convert it with as(..., {wanted})" if {found, wanted} == _CONVERTIBLE else ""
            raise self.place.error(f"{_describe(term)} is a {found}, where a {wanted} is needed{hint}")
        if isinstance(term, Call):
            return self.call(term, wanted)
        return self.aggregate(term, wanted) if isinstance(term, Aggregate) else term

    def constant(self, value: int | str, wanted: str) -> Constant:
        if isinstance(value, str) == (wanted in (NUMBER, BYTES)):
            hint = "; write its name in quotes" if wanted in self.types.named else ""
            raise self.place.error(f"{_describe(Constant(value))} is not a {wanted}{hint}")
        lowest = 0 if wanted == BYTES else -MOST_BYTES
        if isinstance(value, int) and not lowest <= value <= MOST_BYTES:
            raise self.place.error(f"{value} is outside the range of a {wanted}")
        return Constant(value, wanted)

    def call(self, call: Call, kind: str) -> Term:
        if call.op == "as":
            return self.converted(call.args[0], kind)
        if call.op == "to_string" and self.kind(call.args[0], guess=True) == SYMBOL:
            return self.term(call.args[0], kind)
        if call.op == "to_string" and self.kind(call.args[0], guess=True) == BYTES:
            return Call(call.op, (self.term(call.args[0], BYTES),), kind)
        if call.op == "to_string" and self.kind(call.args[0], guess=True) in self.types.named:
            return self.term(call.args[0], kind, by_name=True)
        if call.op in _FUNCTIONS:
            pairs = zip(call.args, _FUNCTIONS[call.op].arguments, strict=True)
            return Call(call.op, tuple(self.term(arg, wanted, by_name=True) for arg, wanted in pairs), kind)
        self.check_arithmetic(call.op, kind)
        operand = self.converted if call.op in _SCALING else self.term
        return Call(call.op, tuple(operand(arg, kind) for arg in call.args), kind)

    def converted(self, term: Term, wanted: str) -> Term:
        """Check a term that may be a number where Bytes are wanted, or the other way round."""
        found = self.kind(term, guess=False)
        if {found, wanted} == _CONVERTIBLE:
            return Call("as", (self.term(term, found),), wanted)
        return self.term(term, wanted)

    def aggregate(self, aggregate: Aggregate, kind: str) -> Aggregate:
        self.check_arithmetic(aggregate.op, kind)
        # The names of an aggregate's variables are looked up inside it.
        outer, self.lookups = self.lookups, []
        target = aggregate.target and self.term(aggregate.target, kind)
        body = tuple(map(self.literal, aggregate.body))
        inner, self.lookups = self.lookups, outer
        return replace(aggregate, target=target, body=(*body, *inner), kind=kind)

    def check_arithmetic(self, op: str, kind: str) -> None:
        if kind == BYTES and op == "^":
            raise self.place.error("^ takes numbers; convert Bytes with as(..., number)")
        if kind == SYMBOL or (kind in self.types.named and op not in ("min", "max")):
            raise self.place.error(f"{op} takes numbers, not a {kind}")


def _describe(term: Term) -> str:
    return f"the result of {term.op}" if isinstance(term, Call | Aggregate) else show(term)
