"""Compile patterns to rules. Each spelling becomes one rule, for the relation `found_NAME`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from pyanalyzer.analyses.patterns.cases import CaseRelations, case_relations
from pyanalyzer.analyses.patterns.conditions import (
    conditions_by_spelling,
    evaluated_on_demand,
    read_condition_files,
)
from pyanalyzer.analyses.patterns.parse_cache import parsed_once
from pyanalyzer.analyses.patterns.reader import LoadedPattern, identifier
from pyanalyzer.core.pattern import REST, Pattern, PatternConstant, PatternNode, Spelling, is_named_variable
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.datalog.namespaces import declared_in
from pyanalyzer.datalog.parser import parse_program
from pyanalyzer.datalog.program import Program, assemble
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.strings import quote
from pyanalyzer.datalog.syntax import Relation, Statement
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import read_bytes
from pyanalyzer.util.names import fresh_name

_PARTS = ("node", "input", "output", "inner", "constant", "form", "horizon", "value")
_CANDIDATE_RELATIONS = frozenset(["candidate", "in_stretch", *(f"candidate_{part}" for part in _PARTS)])
"""The relations that the matcher makes from the rows of the compiled rules."""


class Strictness(NamedTuple):
    """How closely a match must follow its pattern."""

    const_values: bool = True
    """Whether constants must have the pattern's values."""
    attributes: bool = True
    """Whether attributes must have the pattern's values."""
    cross_subgraph: bool = True
    """Whether a constant may come from an outer graph."""


@dataclass(frozen=True, eq=False)
class Compiled:
    """One spelling as a rule. The columns of its relation are `nodes`, then `values`, then `variables`."""

    pattern: Pattern
    spelling: Spelling
    relation: str
    conditions: Sequence[Relation]
    strictness: Strictness

    @cached_property
    def nodes(self) -> list[PatternNode]:
        """The nodes that every match has. The first is the root."""
        return [node for node in self.spelling.nodes if not node.is_optional]

    @cached_property
    def values(self) -> list[str]:
        """The inputs, the outputs, the constants, and the values on each side of an optional node."""
        spelling = self.spelling
        wanted = {*spelling.outputs, *spelling.inputs, *spelling.constants}
        for node in spelling.nodes:
            if node.is_optional:
                wanted.update([node.label, spelling.bypass_input(node)])
        return [name for name in spelling.values if name in wanted and not name.endswith(REST)]

    @cached_property
    def variables(self) -> dict[str, str]:
        """The type of each variable that the pattern or one of its conditions binds."""
        types = dict.fromkeys(self.spelling.variables, "symbol")
        for condition in self.conditions:
            for column in condition.columns:
                if column.name not in self.spelling.values:
                    types.setdefault(column.name, column.type)
        return types

    @cached_property
    def optional_relations(self) -> dict[str, str]:
        """The helper relation of each optional node, by the node's label."""
        numbered = enumerate(self.spelling.nodes)
        return {node.label: f"{self.relation}_step{number}" for number, node in numbered if node.is_optional}

    @cached_property
    def constants(self) -> dict[str, PatternConstant]:
        """The constants whose values are compared, by their keys."""
        if not self.strictness.const_values:
            return {}
        return {
            self.constant_key(name): constant
            for name, constant in self.spelling.constants.items()
            if constant.tensor or constant.number is not None
        }

    def constant_key(self, name: str) -> str:
        """Return what `constant_fits` calls a constant. Equal numbers share a key across patterns."""
        number = self.spelling.constants[name].number
        if number is not None:
            return f"{number:.8g}"
        return f"{name} of {self.relation}"


class Compilation(NamedTuple):
    """Some patterns, compiled and added to a program."""

    program: Program
    spellings: Sequence[Compiled]
    text: str
    """The source of the new rules."""
    cases: Mapping[str, CaseRelations]
    """The relations of each pattern whose rules choose among its replacements."""

    @property
    def patterns(self) -> list[Pattern]:
        """The patterns, each once."""
        return list({spelling.pattern.name: spelling.pattern for spelling in self.spellings}.values())


def compiled(base: Program, patterns: Sequence[LoadedPattern], strictness: Strictness) -> Compilation:
    """Add the rules of some patterns to `base`. The result is cached until a file of conditions changes."""
    folders = dict.fromkeys(loaded.conditions.parent for loaded in patterns if loaded.conditions)
    contents = tuple(read_bytes(path) for folder in folders for path in sorted(folder.glob("*.dl")))
    return _compile(base, tuple(patterns), strictness, contents)


@lru_cache(maxsize=8)
def _compile(
    base: Program, patterns: Sequence[LoadedPattern], strictness: Strictness, _cache_key: object
) -> Compilation:
    library, users = read_condition_files(patterns, base)
    written = [*library, *users]
    taken = {*base.relations, *declared_in(written)}
    spellings: list[Compiled] = []
    texts: dict[LoadedPattern, str] = {}
    cases = {}
    for loaded in patterns:
        pattern, own = loaded.pattern, []
        for spelling, applying in zip(
            pattern.spellings, conditions_by_spelling(loaded, written), strict=True
        ):
            relation = fresh_name(f"found_{pattern.name}", taken)
            own.append(Compiled(pattern, spelling, relation, applying, strictness))
        if pattern.has_cases:
            cases[pattern.name] = case_relations(loaded, written)
        else:
            _check_variables_are_bound(pattern, own)
        texts[loaded] = _source_of(loaded, own, base)
        spellings += own
    conditions = list({each.name: each for spelling in spellings for each in spelling.conditions}.values())
    marked = evaluated_on_demand(written, conditions)
    library, users = marked[: len(library)], marked[len(library) :]
    program = assemble([users], base=base, built_in=[*library, *_parsed(texts)])
    for condition in conditions:
        if circular := _CANDIDATE_RELATIONS & reachable(program.uses, [condition.name]):
            raise condition.place.error(
                f"a condition cannot depend on {min(circular)}, which follows from it; "
                "add a rule for match_blocked"
            )
    return Compilation(program, spellings, "\n".join(texts.values()), cases)


def _parsed(texts: Mapping[LoadedPattern, str]) -> Iterator[Statement]:
    """Parse the rules of each pattern. Those that come with the whole library are cached on disk."""

    def parse(name: str, text: str) -> list[Statement]:
        return parse_program(text, f"<rules of {name}>")

    library = {loaded.pattern.name: text for loaded, text in texts.items() if not loaded.is_named}
    cached: dict[str, list[Statement]] = {}
    if library:
        cached = parsed_once(library, [], lambda: {name: parse(name, text) for name, text in library.items()})
    for loaded, text in texts.items():
        yield from cached.get(loaded.pattern.name) or parse(loaded.pattern.name, text)


def _check_variables_are_bound(pattern: Pattern, spellings: Sequence[Compiled]) -> None:
    needed = {name for replacement in pattern.replacements for name in replacement.variables}
    unbound = {name for spelling in spellings for name in needed - spelling.variables.keys()}
    if unbound:
        raise InputError(
            f"{pattern.source} is no usable pattern: the replacement does not fit: "
            f"nothing binds @{min(unbound)}"
        )


def _source_of(loaded: LoadedPattern, spellings: Sequence[Compiled], base: Program) -> str:
    """Write the rules of one pattern, and after them the facts that those need."""
    rules = [line for spelling in spellings for line in _RuleWriter(spelling, base).lines()]
    nodes = [node for each in spellings for node in each.spelling.nodes]
    facts = {fact for node in nodes for fact in _facts_about(node)}
    if loaded.is_named:
        facts.add(f"pattern_named({quote(loaded.pattern.name)}).")
    return "\n".join([*rules, *sorted(facts), ""])


def _facts_about(node: PatternNode) -> Iterator[str]:
    """Tell the built-in rules which slots and attributes of an operator a pattern asks about."""
    op, names = quote(node.op), quote(_attribute_names(node))
    if not node.rest:
        yield f"pattern_slots({op}, {len(node.slots)})."
    yield f"pattern_attributes({op}, {names})."
    for name in (*node.attributes, *node.variables):
        yield f"pattern_names({names}, {quote(name)})."
    for name in node.variables:
        yield f"pattern_variable({op}, {quote(name)})."


def _attribute_names(node: PatternNode) -> str:
    return ",".join(sorted([*node.attributes, *node.variables]))


class _RuleWriter:
    """Writes the rules of one spelling."""

    def __init__(self, compiled: Compiled, base: Program) -> None:
        self.compiled, self.spelling = compiled, compiled.spelling
        self.commutative_ops = {op for (op,) in base.facts.get("op_commutes", ())}
        self.ops_that_count_outputs = {op for (op,) in base.facts.get("op_counts_outputs", ())}
        spelling = self.spelling
        taken: set[str] = set()
        names = dict.fromkeys(
            [*spelling.inputs, *spelling.constants, *spelling.producers, *compiled.variables]
        )
        self.terms = {name: fresh_name(_as_rule_variable(name), taken) for name in names}
        """The rule's variable for each value and each variable of the pattern."""
        self.node_terms = {
            node.label: fresh_name(f"{_as_rule_variable(node.label)}_node", taken) for node in spelling.nodes
        }
        """The rule's variable for each node, by its label."""

    def lines(self) -> Iterator[str]:
        """Yield the rules of the optional nodes, and then the declaration and the rule of the spelling."""
        compiled = self.compiled
        for node in self.spelling.nodes:
            if node.is_optional:
                yield from self._rules_of_optional(node)
        columns: Mapping[str, str] = {
            **{self.node_terms[node.label]: NODE for node in compiled.nodes},
            **{self.terms[name]: VALUE for name in compiled.values},
            **{self.terms[name]: type for name, type in compiled.variables.items()},
        }
        declared = ", ".join(f"{name}: {type}" for name, type in columns.items())
        body = ",\n    ".join(dict.fromkeys(self._body()))
        yield f"/** The pattern {compiled.pattern.name} fits, with its first output at the first column. */"
        yield f".decl {compiled.relation}({declared}) no_magic"
        yield f"// [{compiled.relation}]"
        yield f"{compiled.relation}({', '.join(columns)}) :-\n    {body}."

    def _body(self) -> Iterator[str]:
        for node in self.spelling.nodes:
            if node.is_optional:
                relation = self.compiled.optional_relations[node.label]
                bypass = self.spelling.bypass_input(node)
                yield f"{relation}({self.terms[node.label]}, {self.terms[bypass]})"
                yield from self._constant_atoms(bypass, reader=None)
            else:
                yield from self._node_atoms(node, is_first=node is self.spelling.nodes[0])
        for condition in self.compiled.conditions:
            arguments = ", ".join(self.terms[column.name] for column in condition.columns)
            yield f"{condition.name}({arguments})"

    def _node_atoms(self, node: PatternNode, *, is_first: bool) -> Iterator[str]:
        """Yield the atoms of one node, in an order that is cheap to join.

        The first node is found by its operator, and any other through a value of an earlier node.
        """
        term = self.node_terms[node.label]
        counts_outputs = node.op in self.ops_that_count_outputs
        operator = f"node_op({term}, {quote(node.op)})"
        if is_first:
            yield operator
        for port, name in enumerate(node.outputs):
            if name in self.spelling.values or (name and counts_outputs):
                yield f"node_output({term}, {port}, {self.terms[name]})"
        if not is_first:
            yield operator
        yield from self._input_atoms(node, term)
        if counts_outputs:
            yield f"!node_output({term}, {len(node.outputs)}, _)"
        yield from self._attribute_atoms(node, term)
        for name in node.inputs:
            yield from self._constant_atoms(name, reader=term)

    def _input_atoms(self, node: PatternNode, term: str) -> Iterator[str]:
        is_binary = len(node.inputs) == 2 and all(node.inputs) and not node.rest
        if is_binary and node.op in self.commutative_ops:
            left, right = node.inputs
            yield f"operands({term}, {self.terms[left]}, {self.terms[right]})"
        else:
            for slot, name in enumerate(node.slots):
                if name:
                    yield f"node_input({term}, {slot}, {self.terms[name]})"
                else:
                    yield f"!node_input({term}, {slot}, _)"
        if not node.rest:
            yield f"!reads_beyond({term}, {len(node.slots)})"

    def _attribute_atoms(self, node: PatternNode, term: str) -> Iterator[str]:
        for name, variable in node.variables.items():
            if is_named_variable(variable):
                yield f"attribute({term}, {quote(name)}, {self.terms.get(variable, '_')})"
        if self.compiled.strictness.attributes:
            for name, text in node.attributes.items():
                yield f"attribute({term}, {quote(name)}, {quote(text)})"
            yield f"!sets_other({term}, {quote(_attribute_names(node))}, _)"

    def _constant_atoms(self, name: str, *, reader: str | None) -> Iterator[str]:
        """Yield the atoms of an input if it is a constant of the pattern."""
        if name not in self.spelling.constants:
            return
        term, key = self.terms[name], self.compiled.constant_key(name)
        # This goes first, so that a near miss is about the operand that is a constant.
        yield f"is_constant({term})"
        if key in self.compiled.constants:
            yield f"holds_constant({term}, {quote(key)})"
        if variable := self.spelling.constants[name].variable:
            yield f"value_content({term}, {self.terms.get(variable, '_')})"
        if reader and not self.compiled.strictness.cross_subgraph:
            yield f"!outer_constant({reader}, {term})"

    def _rules_of_optional(self, node: PatternNode) -> Iterator[str]:
        """Yield a relation with one rule for where the node is there, and others for where it is not."""
        relation = self.compiled.optional_relations[node.label]
        output, bypass = self.terms[node.label], self.terms[self.spelling.bypass_input(node)]
        body = ", ".join(dict.fromkeys(self._node_atoms(node, is_first=True)))
        yield f"/** `output` is `input`, or what {identifier(node.op)} makes of it. */"
        yield f".decl {relation}(output: Value, input: Value) no_magic"
        yield f"{relation}({output}, {bypass}) :- {body}."
        # Only a value that the next node of the pattern could read needs a row. That may be optional too.
        reader, ops = node, []
        while reader.is_optional and self.spelling.readers[reader.label]:
            reader = self.spelling.readers[reader.label][0]
            ops.append(reader.op)
        for op in dict.fromkeys(ops):
            yield f"{relation}(Value, Value) :- node_op(Reader, {quote(op)}), node_input(Reader, _, Value)."


def _as_rule_variable(name: str) -> str:
    """Spell a name as a variable of a rule, which starts with a capital letter."""
    word = identifier(name)
    if not word[:1].isalpha():
        word = f"v_{word}"
    return word[0].upper() + word[1:]
