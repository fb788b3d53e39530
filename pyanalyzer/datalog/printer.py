"""Print rules in Soufflé's syntax."""

from __future__ import annotations

from collections.abc import Callable

from pyanalyzer.datalog.strings import quote
from pyanalyzer.datalog.syntax import (
    STRING_TESTS,
    Aggregate,
    Atom,
    Call,
    Comparison,
    Constant,
    Literal,
    Relation,
    Rule,
    Term,
    Variable,
)


def written_name(variable: str) -> str:
    """Return a variable's name as the user wrote it, without any suffix that we added."""
    return variable.partition("#")[0]


def show(item: Term | Literal, spell: Callable[[str], str] = written_name) -> str:
    """Print a term or a literal. `spell` gives the text of a variable."""
    match item:
        case Variable(name):
            return spell(name)
        case Constant(value):
            return quote(value) if isinstance(value, str) else str(value)
        case Call("as", (value,), kind):
            return f"as({show(value, spell)}, {kind})"
        case Call(op, args) if not op[0].isalpha():
            return f" {op} ".join(_operand(arg, spell) for arg in args)
        case Call(name, args) | Atom(name, args):
            sign = "!" if isinstance(item, Atom) and item.negated else ""
            return f"{sign}{name}({', '.join(show(arg, spell) for arg in args)})"
        case Aggregate(op, target, body):
            what = op if target is None else f"{op} {_operand(target, spell)}"
            return f"{what} : {{ {', '.join(show(literal, spell) for literal in body)} }}"
        case Comparison(op, left, right) if op in STRING_TESTS:
            return f"{op}({show(left, spell)}, {show(right, spell)})"
        case Comparison(op, left, right):
            return f"{show(left, spell)} {op} {show(right, spell)}"
    return "_"


def _operand(term: Term, spell: Callable[[str], str]) -> str:
    """Print a term, in parentheses if it needs them beside an operator."""
    text = show(term, spell)
    is_operation = isinstance(term, Aggregate) or (isinstance(term, Call) and not term.op[0].isalpha())
    return f"({text})" if is_operation or text.startswith("-") else text


def show_rule(rule: Rule, spell: Callable[[str], str] = written_name) -> str:
    """Print a rule on one line."""
    body = ", ".join(show(literal, spell) for literal in rule.body)
    head = show(rule.head, spell)
    return f"{head} :- {body}." if body else f"{head}."


def signature(relation: Relation) -> str:
    """Print a relation with its columns, as in `edge(a: number, b: number)`."""
    columns = ", ".join(f"{column.name}: {column.type}" for column in relation.columns)
    return f"{relation.name}({columns})"
