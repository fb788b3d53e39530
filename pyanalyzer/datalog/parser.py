"""Rule text to statements."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache
from itertools import chain, product
from pathlib import Path
from typing import Any, NamedTuple

from lark import Lark, Token, Tree
from lark.exceptions import UnexpectedInput, UnexpectedToken

from pyanalyzer.datalog import subset
from pyanalyzer.datalog.strings import unquote
from pyanalyzer.datalog.syntax import (
    NUMBER,
    OPPOSITE,
    SYMBOL,
    Aggregate,
    Atom,
    Call,
    Column,
    Comparison,
    Constant,
    Directive,
    Include,
    Literal,
    Override,
    Place,
    Relation,
    Rule,
    Statement,
    Term,
    TypeDeclaration,
    Variable,
    Wildcard,
)
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import MOST_NESTING
from pyanalyzer.util.messages import suggestion

MOST_ALTERNATIVES = 4096
MOST_CONDITIONS = 1000

Node = Tree[Token]
Conjunction = tuple[Literal, ...]

_DIRECTIVES = ("decl", "type", "input", "output", "printsize", "override", "include", "plan", "pragma")
_PUNCTUATION = {"DOT": "'.'", "COMMA": "','", "RPAR": "')'", "RBRACE": "'}'", "COLON": "':'", "LPAR": "'('"}


def parse_program(text: str, file: str) -> list[Statement]:
    source = _Source(text, file)
    return [made for node in source.parse("program").children for made in source.statement(node)]


def parse_goal(text: str, file: str = "goal") -> list[Conjunction]:
    """The alternatives of a rule body."""
    source = _Source(text, file)
    return source.alternatives(source.parse("goal").children[0], negated=False)


@cache
def _lark() -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", start=["program", "goal"])


class _Comment(NamedTuple):
    first_line: int
    text: str


class _Source:
    def __init__(self, text: str, file: str) -> None:
        self.text, self.file = re.sub(r"\r\n?", "\n", text), file
        self.lines = self.text.split("\n")
        if unsupported := subset.first_unsupported(self.text):
            raise self.at(unsupported[0]).error(unsupported[1])
        self.last_rule_line = 0
        self.comments = {}  # those that start a line, by their last line
        line, position = 1, 0
        for found in re.finditer(r"^[ \t]*(?://+([^\n]*)|/\*+([\s\S]*?)\*/)", self.text, re.MULTILINE):
            line += self.text.count("\n", position, found.start())
            position = found.start()
            words = re.sub(r"\n[ \t]*\*", "\n", found[1] or found[2] or "").split()
            self.comments[line + found[0].count("\n")] = _Comment(line, " ".join(words))

    def at(self, line: int) -> Place:
        return Place(self.file, line, self.lines[line - 1])

    def place(self, node: Any) -> Place:
        while isinstance(node, Tree):
            node = node.children[0]
        return self.at(node.line)

    def comment_above(self, line: int) -> str:
        texts: list[str] = []
        while comment := self.comments.get(line - 1):
            line = comment.first_line
            texts.insert(0, comment.text)
        return " ".join(texts)

    def parse(self, start: str) -> Any:
        try:
            return _lark().parse(self.text, start=start)
        except UnexpectedInput as error:
            raise self.syntax_error(error) from None

    def syntax_error(self, error: UnexpectedInput) -> InputError:
        place = self.at(max(error.line, 1))
        word = re.match(r"\s*\.(\w+)\s", place.text + " ")
        if word and word[1] not in _DIRECTIVES:
            return place.error(f"unknown directive .{word[1]}{suggestion(word[1], _DIRECTIVES)}")
        if not isinstance(error, UnexpectedToken):
            character = self.text[error.pos_in_stream or 0]
            if character == '"':
                return place.error("this string has no closing quote")
            hint = '; strings go in straight double quotes (")' if character in "'\u2018\u201c" else ""
            return place.error(f"unexpected {character!r} at column {error.column}{hint}")
        if error.token == "<=":
            return place.error(subset.refusal("subsumptive rules", "<="))
        found = "end" if error.token.type == "$END" else f"{str(error.token)!r} at column {error.column}"
        wanted = [shown for name, shown in _PUNCTUATION.items() if name in error.accepts]
        if error.token.column == 1 and "'.'" in wanted:
            return place.error(f"unexpected {found}; is a '.' missing before this line?")
        return place.error(f"unexpected {found}" + (f", expected {' or '.join(wanted)}" if wanted else ""))

    def statement(self, node: Node) -> list[Statement]:
        if node.data == "once":  # every file is included once anyway
            return []
        items: list[Any] = node.children
        place = self.place(node)
        match node.data:
            case "clause":
                return self.rules(items, place)
            case "relation":
                return self.relations(items, place)
            case "directive":
                options = {str(key): self.string(value) for key, value in (o.children for o in items[2:])}
                return [Directive(items[0][1:], str(name), options, place) for name in items[1].children]
            case "subtype" | "union":
                members = tuple(map(str, items[1:])) or (SYMBOL,)
                is_subtype = node.data == "subtype" or len(items) == 1
                return [TypeDeclaration(str(items[0]), members, is_subtype, place)]
            case "old_type":
                return [TypeDeclaration(str(items[1]), (items[0][1:].removesuffix("_type"),), True, place)]
            case "override":
                return [Override(str(name), place) for name in items[0].children]
            case "include":
                return [Include(self.string(items[0]), place)]
        if self.string(items[0]) not in subset.HARMLESS_PRAGMAS:
            raise place.error(subset.refusal("pragmas other than tuning hints", items[0]))
        return []

    def relations(self, items: list[Any], place: Place) -> list[Statement]:
        _, names, declared, qualifiers = items
        columns = tuple(
            Column(str(name), str(type)) for name, type in (c.children for c in declared.children)
        )
        actions = [str(word) for word in qualifiers.children if word in ("input", "output", "printsize")]
        hints = frozenset(map(str, qualifiers.children))
        made: list[Statement] = []
        for name in map(str, names.children):
            made.append(Relation(name, columns, self.comment_above(place.line), place, hints))
            made += [Directive(action, name, {}, place) for action in actions]
        return made

    def rules(self, items: list[Any], place: Place) -> list[Statement]:
        has_body = len(items) > 1 and items[1].data != "plan"
        bodies = self.alternatives(items[1], negated=False) if has_body else [()]
        # A comment names only the first rule of the line below it.
        comment = "" if place.line == self.last_rule_line else self.comment_above(place.line)
        self.last_rule_line = place.line
        label = re.search(r"\[([\w.-]+)\]\s*(.*)", comment)
        id, note = label.groups() if label else ("", "")
        heads = [self.atom(head, 0) for head in items[0].children]
        self.limit_alternatives(items[0], len(heads) * len(bodies))
        return [Rule(head, body, id, note, place) for head in heads for body in bodies]

    def alternatives(self, node: Any, *, negated: bool, depth: int = 0) -> list[Conjunction]:
        """The disjunctive normal form of a condition."""
        self.limit_nesting(node, depth)
        if node.data == "negation":
            return self.alternatives(node.children[0], negated=not negated, depth=depth + 1)
        if node.data not in ("conjunction", "disjunction"):
            literal = self.literal(node, depth)
            if negated and isinstance(literal, Atom):
                literal = replace(literal, negated=True)
            elif negated and isinstance(literal, Comparison):
                literal = replace(literal, op=OPPOSITE[literal.op])
            return [(literal,)]
        is_choice = (node.data == "disjunction") != negated
        choices, number = [], 0 if is_choice else 1
        for child in node.children:
            choices.append(self.alternatives(child, negated=negated, depth=depth + 1))
            number = number + len(choices[-1]) if is_choice else number * len(choices[-1])
            self.limit_alternatives(node, number)
        if is_choice:
            return list(chain(*choices))
        if sum(max(map(len, choice)) for choice in choices) > MOST_CONDITIONS:
            raise self.place(node).error(f"this rule has more than {MOST_CONDITIONS} conditions")
        return [tuple(chain(*chosen)) for chosen in product(*choices)]

    def literal(self, node: Any, depth: int) -> Literal:
        place, items = self.place(node), node.children
        if node.data == "comparison":
            return Comparison(
                str(items[1]), self.term(items[0], depth), self.term(items[2], depth), "", place
            )
        if node.data == "variable" and items[0] in ("true", "false"):
            return Comparison("=", Constant(1), Constant(int(items[0] == "true")), NUMBER, place)
        if node.data != "call":
            raise place.error("expected a condition, such as relation(X) or X < 1")
        atom = self.atom(node, depth)
        if atom.relation not in ("match", "contains"):
            return atom
        if len(atom.args) != 2:
            raise place.error(f"{atom.relation} takes 2 arguments")
        return Comparison(atom.relation, atom.args[0], atom.args[1], "", place)

    def atom(self, node: Any, depth: int) -> Atom:
        name, *args = node.children
        return Atom(str(name), tuple(self.term(arg, depth) for arg in args), False, self.place(name))

    def term(self, node: Any, depth: int) -> Term:
        self.limit_nesting(node, depth)
        items, depth = node.children, depth + 1
        match node.data:
            case "variable":
                return Wildcard() if items[0] == "_" else Variable(str(items[0]))
            case "string":
                return Constant(self.string(items[0]))
            case "number" if len(items[0]) < 100:
                return Constant(int(items[0], {"0x": 16, "0b": 2}.get(items[0][:2], 10)))
            case "negative":
                return Call("-", (Constant(0), self.term(items[1], depth)))
            case "operation":
                return Call(str(items[1]), (self.term(items[0], depth), self.term(items[2], depth)))
            case "call":
                depth += max(len(items) - 3, 0)  # min(A, B, C) will become min(min(A, B), C)
                return Call(str(items[0]), tuple(self.term(arg, depth) for arg in items[1:]))
            case "aggregate":
                bodies = self.alternatives(items[2], negated=False, depth=depth)
                if len(bodies) > 1:
                    raise self.place(node).error(
                        "an aggregate cannot hold ';'; give it a relation of its own"
                    )
                target = None if items[1] is None else self.term(items[1], depth)
                return Aggregate(str(items[0]), target, bodies[0])
        raise self.place(node).error("expected a variable, a string or a number of up to 64 bits")

    def string(self, token: Token) -> str:
        try:
            return unquote(token) if token.type == "STRING" else str(token)
        except KeyError as error:
            letter = error.args[0]
            raise self.place(token).error(f"unknown escape \\{letter}; write \\\\{letter}") from None

    def limit_alternatives(self, node: Any, number: int) -> None:
        if number > MOST_ALTERNATIVES:
            raise self.place(node).error(f"the ';' in this rule give over {MOST_ALTERNATIVES} alternatives")

    def limit_nesting(self, node: Any, depth: int) -> None:
        if depth > MOST_NESTING:
            raise self.place(node).error(f"this is nested more than {MOST_NESTING} deep")
