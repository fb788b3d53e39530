"""Patterns as rules. Each spelling becomes one rule, for the relation `found_NAME`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from pyanalyzer.analyses.patterns.reader import LoadedPattern, word
from pyanalyzer.core.edits import fresh_name
from pyanalyzer.core.pattern import REST, Pattern, PatternConstant, PatternNode, Spelling
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.datalog.namespaces import declared_in, renamed, unused_name
from pyanalyzer.datalog.parser import parse_program
from pyanalyzer.datalog.program import Program, assemble, read_unit
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.strings import quote
from pyanalyzer.datalog.syntax import Relation, Rule, Statement
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import read_bytes

_PARTS = ("node", "input", "output", "inner", "constant", "form", "horizon", "value")
LISTED = frozenset(["candidate", "in_stretch", *(f"candidate_{part}" for part in _PARTS)])
"""The relations that are made from the rows of these rules."""


class Strictness(NamedTuple):
    const_values: bool = True
    attributes: bool = True
    cross_subgraph: bool = True


@dataclass(frozen=True, eq=False)
class Compiled:
    """One spelling as a rule. Its columns are the nodes that every match has, then values, then variables."""

    pattern: Pattern
    spelling: Spelling
    relation: str
    conditions: Sequence[Relation]
    strictness: Strictness
    tables: Mapping[str, frozenset[str]]

    @cached_property
    def nodes(self) -> list[PatternNode]:
        return [node for node in self.spelling.nodes if not node.is_optional]

    @cached_property
    def steps(self) -> dict[str, str]:
        """The relation of each optional node, by its label."""
        numbered = enumerate(self.spelling.nodes)
        return {node.label: f"{self.relation}_step{number}" for number, node in numbered if node.is_optional}

    @cached_property
    def values(self) -> list[str]:
        """The ends, the constants, and the values on each side of an optional node."""
        spelling = self.spelling
        shown = {*spelling.outputs, *spelling.inputs, *spelling.constants}
        shown.update(name for x in spelling.nodes if x.is_optional for name in (x.label, spelling.passed(x)))
        return [name for name in spelling.values if name in shown and not name.endswith(REST)]

    @cached_property
    def variables(self) -> dict[str, str]:
        """The type of each."""
        types = dict.fromkeys(self.spelling.variables, "symbol")
        for column in (column for each in self.conditions for column in each.columns):
            if column.name not in self.spelling.values:
                types.setdefault(column.name, column.type)
        return types

    @cached_property
    def constants(self) -> dict[str, PatternConstant]:
        """Those that are compared, by what the rule calls them."""
        return {
            self._spelled(name): each
            for name, each in self.spelling.constants.items()
            if self.strictness.const_values and (each.tensor or each.number is not None)
        }

    def _spelled(self, name: str) -> str:
        constant = self.spelling.constants[name]
        return f"{constant.number:.8g}" if constant.number is not None else f"{name} of {self.relation}"

    @cached_property
    def _names(self) -> dict[object, str]:
        """The rule's variable for each value, each variable, and by its label in a tuple, each node."""
        spelling, taken = self.spelling, set[str]()
        names = [*spelling.inputs, *spelling.constants, *spelling.producers, *self.variables]
        words = {name: word(name) if word(name)[:1].isalpha() else f"v_{word(name)}" for name in names}
        stems: dict[object, str] = {name: words[name] for name in names}
        stems |= {(node.label,): f"{words[node.label]}_node" for node in spelling.nodes}
        return {key: fresh_name(stem[0].upper() + stem[1:], taken) for key, stem in stems.items()}

    def lines(self) -> Iterator[str]:
        names, spelling = self._names, self.spelling
        columns = {names[node.label,]: NODE for node in self.nodes}
        columns |= {names[name]: VALUE for name in self.values}
        columns |= {names[name]: type for name, type in self.variables.items()}
        body: list[str] = []
        for number, node in enumerate(spelling.nodes):
            if node.is_optional:
                yield from self._optional(node, self.steps[node.label])
                body.append(f"{self.steps[node.label]}({names[node.label]}, {names[spelling.passed(node)]})")
                body += self._constant_atoms(spelling.passed(node), None)
            else:
                body += self._atoms(node, is_root=not number)
            yield from self._facts(node)
        body += [
            f"{x.name}({', '.join(names[column.name] for column in x.columns)})" for x in self.conditions
        ]
        declared = ", ".join(f"{name}: {type}" for name, type in columns.items())
        yield f"/** The pattern {self.pattern.name} fits, with its first output at the first column. */"
        yield f".decl {self.relation}({declared}) no_magic"
        yield f"// [{self.relation}]"
        yield f"{self.relation}({', '.join(columns)}) :-\n    " + ",\n    ".join(dict.fromkeys(body)) + "."

    def _atoms(self, node: PatternNode, *, is_root: bool = False) -> Iterator[str]:
        names, spelling, me = self._names, self.spelling, self._names[node.label,]
        counts = node.op in self.tables["op_counts_outputs"]
        operator = f"node_op({me}, {quote(node.op)})"
        yield from [operator] * is_root
        for port, name in enumerate(node.outputs):
            if name in spelling.values or (name and counts):
                yield f"node_output({me}, {port}, {names[name]})"
        yield operator
        if (
            node.op in self.tables["op_commutes"]
            and len(node.inputs) == 2
            and all(node.inputs)
            and not node.rest
        ):
            yield f"operands({me}, {names[node.inputs[0]]}, {names[node.inputs[1]]})"
        else:
            for slot, name in enumerate(node.slots):
                yield f"node_input({me}, {slot}, {names[name]})" if name else f"!node_input({me}, {slot}, _)"
        yield from [f"!reads_beyond({me}, {len(node.slots)})"] * (not node.rest)
        yield from [f"!node_output({me}, {len(node.outputs)}, _)"] * counts
        for name, variable in node.variables.items():
            if not variable.startswith("_"):
                yield f"attribute({me}, {quote(name)}, {names.get(variable, '_')})"
        if self.strictness.attributes:
            yield from (
                f"attribute({me}, {quote(name)}, {quote(text)})" for name, text in node.attributes.items()
            )
            yield f"!sets_other({me}, {quote(_named(node))}, _)"
        for name in node.inputs:
            yield from self._constant_atoms(name, me)

    def _constant_atoms(self, name: str, reader: str | None) -> Iterator[str]:
        """`is_constant` goes first, so that a near miss is about the operand that is one."""
        if name not in self.spelling.constants:
            return
        value = self._names[name]
        yield f"is_constant({value})"
        if self._spelled(name) in self.constants:
            yield f"holds_constant({value}, {quote(self._spelled(name))})"
        if variable := self.spelling.constants[name].variable:
            yield f"value_content({value}, {self._names.get(variable, '_')})"
        if reader and not self.strictness.cross_subgraph:
            yield f"!outer_constant({reader}, {value})"

    def _optional(self, node: PatternNode, relation: str) -> Iterator[str]:
        output, passed = self._names[node.label], self._names[self.spelling.passed(node)]
        yield f"/** `output` is `input`, or what {word(node.op)} makes of it. */"
        yield f".decl {relation}(output: Value, input: Value) no_magic"
        body = ", ".join(dict.fromkeys(self._atoms(node, is_root=True)))
        yield f"{relation}({output}, {passed}) :- {body}."
        readers = list(self.spelling.readers[node.label][:1])
        for reader in readers:
            readers += self.spelling.readers[reader.label][:1] * reader.is_optional
        for op in dict.fromkeys(reader.op for reader in readers):
            yield f"{relation}(Value, Value) :- node_op(Reader, {quote(op)}), node_input(Reader, _, Value)."

    def _facts(self, node: PatternNode) -> Iterator[str]:
        op, names = quote(node.op), quote(_named(node))
        yield from [f"pattern_slots({op}, {len(node.slots)})."] * (not node.rest)
        yield f"pattern_attributes({op}, {names})."
        yield from (f"pattern_names({names}, {quote(name)})." for name in (*node.attributes, *node.variables))
        yield from (f"pattern_variable({op}, {quote(name)})." for name in node.variables)


def _named(node: PatternNode) -> str:
    return ",".join(sorted([*node.attributes, *node.variables]))


class Compilation(NamedTuple):
    program: Program
    spellings: Sequence[Compiled]
    text: str

    @property
    def patterns(self) -> list[Pattern]:
        return list({each.pattern.name: each.pattern for each in self.spellings}.values())


def compiled(base: Program, patterns: Sequence[LoadedPattern], strictness: Strictness) -> Compilation:
    """It is remembered until a file of conditions changes."""
    return _compiled(base, tuple(patterns), strictness, tuple(_texts(patterns)))


def _texts(patterns: Sequence[LoadedPattern]) -> Iterator[bytes]:
    folders = dict.fromkeys(each.conditions.parent for each in patterns if each.conditions)
    return (read_bytes(path) for folder in folders for path in sorted(folder.glob("*.dl")))


@lru_cache(maxsize=8)
def _compiled(
    base: Program, patterns: Sequence[LoadedPattern], strictness: Strictness, _: object
) -> Compilation:
    tables = {
        name: frozenset(op for (op,) in base.facts.get(name, ()))
        for name in ("op_commutes", "op_counts_outputs")
    }
    library, users = _condition_files(patterns, base)
    unit = [*library, *users]
    spellings, texts, statements, taken = [], [], list[Statement](), {*base.relations, *declared_in(unit)}
    for loaded in patterns:
        pattern, conditions = loaded.pattern, _conditions(loaded, unit)
        own = [
            Compiled(
                pattern, spelling, fresh_name(f"found_{pattern.name}", taken), applying, strictness, tables
            )
            for spelling, applying in zip(pattern.spellings, _applying(pattern, conditions), strict=True)
        ]
        _check_variables(pattern, own)
        lines = [line for each in own for line in each.lines()]
        facts = sorted({line for line in lines if line.startswith("pattern_")})
        texts.append("\n".join([*(line for line in lines if line not in facts), *facts, ""]))
        statements += parse_program(texts[-1], f"<rules of {pattern.name}>")
        spellings += own
    tests = {x.name: x for each in spellings for x in each.conditions}
    unit = [_as_test(x, unit) if isinstance(x, Relation) and x.name in tests else x for x in unit]
    library, users = unit[: len(library)], unit[len(library) :]
    program = assemble([users], base=base, built_in=[*library, *statements])
    for condition in tests.values():
        if used := sorted(LISTED & reachable(program.uses, [condition.name])):
            raise condition.place.error(
                f"a condition cannot depend on {used[0]}, which follows from it; add a rule for match_blocked"
            )
    return Compilation(program, spellings, "\n".join(texts))


def _condition_files(
    patterns: Sequence[LoadedPattern], base: Program
) -> tuple[list[Statement], list[Statement]]:
    """The statements of the library's files of conditions, and those of the user's.

    A helper of the library gives way to a user's relation of the same name.
    """
    seen: set[Path] = set()  # one file may include that of another pattern, and each is read once
    library: list[Statement] = []
    users: list[Statement] = []
    for each in patterns:
        if each.conditions and each.is_built_in:
            library += read_unit(each.conditions, seen, each.shown)
    for each in patterns:
        if each.conditions and not each.is_built_in:
            users += read_unit(each.conditions, seen, each.shown)
    taken = {*base.relations, *declared_in(users)}
    names = {name: unused_name(f"{name}_library", taken) for name in declared_in(library) if name in taken}
    return list(renamed(library, names)), users


def _conditions(loaded: LoadedPattern, unit: Sequence[Statement]) -> list[Relation]:
    stem = f"{loaded.pattern.name}_where"
    named = [x for x in unit if isinstance(x, Relation) and "_where_" in f"{x.name}_"]
    conditions = [x for x in named if f"{x.name}_".startswith(f"{stem}_")]
    for stray in (x for x in named if not conditions and x.place.file == loaded.shown):
        raise stray.place.error(f"the pattern is named after its file, so call its condition {stem}")
    return conditions


def _applying(pattern: Pattern, conditions: Sequence[Relation]) -> list[list[Relation]]:
    """A condition applies to each spelling that has those of its columns which any spelling has."""
    names = [{*each.values, *each.variables} for each in pattern.spellings]
    found: list[list[Relation]] = [[] for _ in names]
    for condition in conditions:
        wanted = {
            x.name
            for x in condition.columns
            if x.type in (NODE, VALUE) or any(x.name in each for each in names)
        }
        if not any(wanted <= each for each in names):
            missing = min((sorted(wanted - each) for each in names), key=len)[0]
            raise condition.place.error(f"the pattern {pattern.source} has no value {missing} in every match")
        for column in condition.columns:
            is_value = any(column.name in each.values for each in pattern.spellings)
            if column.name in wanted and column.type != (type := VALUE if is_value else "symbol"):
                raise condition.place.error(f"the column {column.name} must be of the type {type}")
        for own, applying in zip(names, found, strict=True):
            applying += [condition] * (wanted <= own)
    return found


def _check_variables(pattern: Pattern, spellings: Sequence[Compiled]) -> None:
    wanted = {name for replacement in pattern.replacements for name in replacement.variables}
    for name in sorted(name for each in spellings for name in wanted - each.variables.keys()):
        raise InputError(
            f"{pattern.source} is no usable pattern: the replacement does not fit: nothing binds @{name}"
        )


def _as_test(condition: Relation, unit: Sequence[Statement]) -> Relation:
    """A condition on two values would otherwise be derived for every pair."""
    rules = sum(isinstance(each, Rule) and each.head.relation == condition.name for each in unit)
    return replace(condition, hints=condition.hints or frozenset(["inline" if rules == 1 else "magic"]))
