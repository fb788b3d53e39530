"""Parse the text of rules into statements."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import cache
from itertools import chain, product
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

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

# Most commands take their rules from the cache, so Lark is imported only where a text is parsed.
if TYPE_CHECKING:
    from lark import Lark, ParseTree, Token
    from lark.exceptions import UnexpectedInput, UnexpectedToken

MAX_ALTERNATIVES = 4096
"""The most rules that the heads and the `;` of one written rule may multiply out to."""
MAX_CONDITIONS = 1000
PUBLIC = "@public"
"""At the start of a declaration's comment, this marks the relation as public. It becomes one of its hints."""

_MAX_NUMBER_LENGTH = 100  # Python refuses to convert a very long string of digits
_BASES = {"0x": 16, "0b": 2}
_DIRECTIVES = ("decl", "type", "input", "output", "printsize", "override", "include", "plan", "pragma")
_PUNCTUATION = {"DOT": "'.'", "COMMA": "','", "RPAR": "')'", "RBRACE": "'}'", "COLON": "':'", "LPAR": "'('"}
_COMMENT_AT_LINE_START = re.compile(r"^[ \t]*(?://+([^\n]*)|/\*+([\s\S]*?)\*/)", re.MULTILINE)
_RULE_ID_AND_NOTE = re.compile(r"\[([\w.-]+)\]\s*(.*)")

Conjunction = tuple[Literal, ...]


def parse_program(text: str, file: str, *, with_columns: bool = False) -> list[Statement]:
    """Parse a rule file. `file` is its name in messages. Raises InputError if the text is not valid."""
    parser = _Parser(text, file, with_columns=with_columns)
    return [statement for tree in parser.parse("program").children for statement in parser.statements(tree)]


def parse_goal(text: str, file: str = "goal") -> list[Conjunction]:
    """Parse a rule body, and return one conjunction for each alternative that its `;` allow."""
    parser = _Parser(text, file)
    return parser.alternatives(parser.parse("goal").children[0], negated=False)


@cache
def _lark() -> Lark:
    from lark import Lark

    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", start=["program", "goal"])


class _Comment(NamedTuple):
    first_line: int
    text: str


def _comments_by_last_line(text: str) -> dict[int, _Comment]:
    """Find the comments that start a line, and join the words of each with single spaces."""
    comments = {}
    line, position = 1, 0
    for found in _COMMENT_AT_LINE_START.finditer(text):
        line += text.count("\n", position, found.start())
        position = found.start()
        without_stars = re.sub(r"\n[ \t]*\*", "\n", found[1] or found[2] or "")
        comments[line + found[0].count("\n")] = _Comment(line, " ".join(without_stars.split()))
    return comments


def _negation(literal: Literal) -> Literal:
    if isinstance(literal, Atom):
        return replace(literal, negated=True)
    return replace(literal, op=OPPOSITE[literal.op])


class _Parser:
    """Parses one text with Lark, and turns the parse trees into statements that know their place in it."""

    def __init__(self, text: str, file: str, *, with_columns: bool = False) -> None:
        self.text = re.sub(r"\r\n?", "\n", text)
        self.file = file
        self.with_columns = with_columns
        self.lines = self.text.split("\n")
        if unsupported := subset.first_unsupported(self.text):
            line, message = unsupported
            raise self.place_at(line).error(message)
        self.comments = _comments_by_last_line(self.text)
        self.last_rule_line = 0

    def place_at(self, line: int, column: int | None = None) -> Place:
        return Place(self.file, line, self.lines[line - 1], column if self.with_columns else None)

    def place_of(self, tree: Any) -> Place:
        """Return the place of a token, or of the first token of a tree."""
        while hasattr(tree, "children"):
            tree = tree.children[0]
        return self.place_at(tree.line, tree.column)

    def comments_above(self, line: int) -> list[str]:
        """Return the comments that stand directly above a line, with no blank line in between."""
        texts: list[str] = []
        while comment := self.comments.get(line - 1):
            line = comment.first_line
            texts.insert(0, comment.text)
        return texts

    def parse(self, start: str) -> Any:
        from lark.exceptions import UnexpectedInput

        try:
            return _lark().parse(self.text, start=start)
        except UnexpectedInput as error:
            raise self.syntax_error(error) from None

    def syntax_error(self, error: UnexpectedInput) -> InputError:
        """Turn Lark's error into one that names the likely mistake."""
        from lark.exceptions import UnexpectedToken

        place = self.place_at(max(error.line, 1), max(error.column, 1))
        directive = re.match(r"\s*\.(\w+)\s", place.text + " ")
        if directive and directive[1] not in _DIRECTIVES:
            return place.error(f"unknown directive .{directive[1]}{suggestion(directive[1], _DIRECTIVES)}")
        if isinstance(error, UnexpectedToken):
            return place.error(_about_token(error))
        return place.error(_about_character(self.text[error.pos_in_stream or 0], error.column))

    def statements(self, tree: ParseTree) -> list[Statement]:
        """Convert one written statement. It can stand for several, as `.input a, b` does, or for none."""
        if tree.data == "once":  # every file is included only once anyway
            return []
        children: list[Any] = tree.children
        place = self.place_of(tree)
        match tree.data:
            case "clause":
                return self.rules(children, place)
            case "relation":
                return self.relations(children, place)
            case "directive":
                return self.directives(children, place)
            case "subtype" | "union":
                name, *members = map(str, children)
                if not members:  # a bare `.type Name` is a kind of symbol
                    return [TypeDeclaration(name, (SYMBOL,), is_subtype=True, place=place)]
                return [TypeDeclaration(name, tuple(members), is_subtype=tree.data == "subtype", place=place)]
            case "old_type":
                keyword, name = map(str, children)
                base = keyword.removeprefix(".").removesuffix("_type")
                return [TypeDeclaration(name, (base,), is_subtype=True, place=place)]
            case "override":
                return [Override(str(name), place) for name in children[0].children]
            case "include":
                return [Include(self.string(children[0]), place)]
        pragma = children[0]
        if self.string(pragma) not in subset.HARMLESS_PRAGMAS:
            raise place.error(subset.refusal("pragmas other than tuning hints", pragma))
        return []

    def directives(self, children: list[Any], place: Place) -> list[Statement]:
        keyword, names, *option_trees = children
        options = {}
        for option in option_trees:
            key, value = option.children
            options[str(key)] = self.string(value)
        return [Directive(keyword.removeprefix("."), str(name), options, place) for name in names.children]

    def relations(self, children: list[Any], place: Place) -> list[Statement]:
        """Convert a `.decl`. A qualifier such as `input` also gives the directive of that name."""
        _, names, column_trees, qualifier_tree = children
        columns = tuple(Column(*map(str, column.children)) for column in column_trees.children)
        qualifiers = list(map(str, qualifier_tree.children))
        actions = [word for word in qualifiers if word in ("input", "output", "printsize")]
        comments = self.comments_above(place.line)
        if comments and comments[-1].partition(" ")[0] == PUBLIC:
            comments[-1] = comments[-1].removeprefix(PUBLIC).lstrip()
            qualifiers.append(PUBLIC)
        statements: list[Statement] = []
        for name in map(str, names.children):
            statements.append(Relation(name, columns, " ".join(comments), place, frozenset(qualifiers)))
            statements += [Directive(action, name, {}, place) for action in actions]
        return statements

    def rules(self, children: list[Any], place: Place) -> list[Statement]:
        """Convert a written rule or fact into one rule for each head and each alternative of its body."""
        head_trees, *rest = children
        bodies: list[Conjunction] = [()]
        if rest and rest[0].data != "plan":
            bodies = self.alternatives(rest[0], negated=False)
        id, note = self.id_and_note(place.line)
        heads = [self.atom(head, depth=0) for head in head_trees.children]
        self.check_alternatives(head_trees, len(heads) * len(bodies))
        return [Rule(head, body, id, note, place) for head in heads for body in bodies]

    def id_and_note(self, line: int) -> tuple[str, str]:
        """Read `[id] note` from the comment above a rule. Only the first rule of a line gets them."""
        if line == self.last_rule_line:
            return "", ""
        self.last_rule_line = line
        found = _RULE_ID_AND_NOTE.search(" ".join(self.comments_above(line)))
        if not found:
            return "", ""
        return found[1], found[2]

    def alternatives(self, tree: Any, *, negated: bool, depth: int = 0) -> list[Conjunction]:
        """Put a condition into disjunctive normal form: it holds if any of the returned conjunctions does."""
        self.check_nesting(tree, depth)
        if tree.data == "negation":
            return self.alternatives(tree.children[0], negated=not negated, depth=depth + 1)
        if tree.data not in ("conjunction", "disjunction"):
            literal = self.literal(tree, depth)
            return [(_negation(literal) if negated else literal,)]
        # By De Morgan's laws, a negation turns each of the two into the other.
        if (tree.data == "disjunction") != negated:
            return self.any_of(tree, negated=negated, depth=depth)
        return self.all_of(tree, negated=negated, depth=depth)

    def any_of(self, tree: Any, *, negated: bool, depth: int) -> list[Conjunction]:
        alternatives: list[Conjunction] = []
        for child in tree.children:
            alternatives += self.alternatives(child, negated=negated, depth=depth + 1)
            self.check_alternatives(tree, len(alternatives))
        return alternatives

    def all_of(self, tree: Any, *, negated: bool, depth: int) -> list[Conjunction]:
        """Multiply out the alternatives of the children, after checking that the result will not be huge."""
        factors = []
        count = 1
        for child in tree.children:
            factor = self.alternatives(child, negated=negated, depth=depth + 1)
            factors.append(factor)
            count *= len(factor)
            self.check_alternatives(tree, count)
        if sum(max(map(len, factor)) for factor in factors) > MAX_CONDITIONS:
            raise self.place_of(tree).error(f"this rule has more than {MAX_CONDITIONS} conditions")
        return [tuple(chain(*chosen)) for chosen in product(*factors)]

    def literal(self, tree: Any, depth: int) -> Literal:
        place = self.place_of(tree)
        if tree.data == "comparison":
            left, op, right = tree.children
            return Comparison(str(op), self.term(left, depth), self.term(right, depth), "", place)
        if tree.data == "variable" and tree.children[0] in ("true", "false"):
            truth = Constant(int(tree.children[0] == "true"))
            return Comparison("=", Constant(1), truth, NUMBER, place)
        if tree.data != "call":
            raise place.error("expected a condition, such as relation(X) or X < 1")
        atom = self.atom(tree, depth)
        if atom.relation not in ("match", "contains"):
            return atom
        # These two tests of strings are written like atoms.
        if len(atom.args) != 2:
            raise place.error(f"{atom.relation} takes 2 arguments")
        return Comparison(atom.relation, atom.args[0], atom.args[1], "", place)

    def atom(self, tree: Any, depth: int) -> Atom:
        name, *args = tree.children
        return Atom(str(name), tuple(self.term(arg, depth) for arg in args), place=self.place_of(name))

    def term(self, tree: Any, depth: int) -> Term:
        self.check_nesting(tree, depth)
        depth += 1
        match tree.data, tree.children:
            case "variable", ["_"]:
                return Wildcard()
            case "variable", [name]:
                return Variable(str(name))
            case "string", [token]:
                return Constant(self.string(token))
            case "number", [digits] if len(digits) < _MAX_NUMBER_LENGTH:
                return Constant(int(digits, _BASES.get(digits[:2], 10)))
            case "negative", [_, operand]:
                return Call("-", (Constant(0), self.term(operand, depth)))
            case "operation", [left, op, right]:
                return Call(str(op), (self.term(left, depth), self.term(right, depth)))
            case "call", [name, *args]:
                depth += max(len(args) - 2, 0)  # min(A, B, C) will become min(min(A, B), C)
                return Call(str(name), tuple(self.term(arg, depth) for arg in args))
            case "aggregate", _:
                return self.aggregate(tree, depth)
        raise self.place_of(tree).error("expected a variable, a string or a number of up to 64 bits")

    def aggregate(self, tree: Any, depth: int) -> Aggregate:
        function, target_tree, body_tree = tree.children
        bodies = self.alternatives(body_tree, negated=False, depth=depth)
        if len(bodies) > 1:
            raise self.place_of(tree).error("an aggregate cannot hold ';'; give it a relation of its own")
        target = None if target_tree is None else self.term(target_tree, depth)
        return Aggregate(str(function), target, bodies[0])

    def string(self, token: Token) -> str:
        """Return the text that a token stands for, without quotes and escapes."""
        if token.type != "STRING":
            return str(token)
        try:
            return unquote(token)
        except KeyError as error:
            letter = error.args[0]
            raise self.place_of(token).error(f"unknown escape \\{letter}; write \\\\{letter}") from None

    def check_alternatives(self, tree: Any, count: int) -> None:
        if count > MAX_ALTERNATIVES:
            raise self.place_of(tree).error(f"the ';' in this rule give over {MAX_ALTERNATIVES} alternatives")

    def check_nesting(self, tree: Any, depth: int) -> None:
        if depth > MOST_NESTING:
            raise self.place_of(tree).error(f"this is nested more than {MOST_NESTING} deep")


def _about_character(character: str, column: int) -> str:
    """Describe a character with which no token starts."""
    if character == '"':
        return "this string has no closing quote"
    message = f"unexpected {character!r} at column {column}"
    if character in "'\u2018\u201c":
        message += '; strings go in straight double quotes (")'
    return message


def _about_token(error: UnexpectedToken) -> str:
    """Describe a token that the grammar does not allow where it stands."""
    if error.token == "<=":
        return subset.refusal("subsumptive rules", "<=")
    found = "end" if error.token.type == "$END" else f"{str(error.token)!r} at column {error.column}"
    if error.token.column == 1 and "DOT" in error.accepts:
        return f"unexpected {found}; is a '.' missing before this line?"
    expected = [shown for name, shown in _PUNCTUATION.items() if name in error.accepts]
    if not expected:
        return f"unexpected {found}"
    return f"unexpected {found}, expected {' or '.join(expected)}"
