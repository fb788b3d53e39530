"""A program as one flat file that plain Soufflé runs on a fact folder."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from pyanalyzer.datalog.join_order import Compute, bound_by
from pyanalyzer.datalog.magic_sets import on_demand
from pyanalyzer.datalog.printer import show_rule
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.program_slice import possible_rules
from pyanalyzer.datalog.strata import dependencies, reachable, recursive_groups
from pyanalyzer.datalog.syntax import (
    NUMBER,
    SYMBOL,
    Aggregate,
    Atom,
    Call,
    Column,
    Constant,
    Relation,
    Rule,
    Term,
    Variable,
    is_name,
    map_atoms,
    map_rule,
    walk,
)
from pyanalyzer.datalog.tables import QUOTED_TABS_OPTIONS
from pyanalyzer.engines.joins import join_orders, souffle_plan
from pyanalyzer.engines.souffle_engine import KEEP_RULES_AS_WRITTEN

_RESERVED = (
    "as|autoinc|brie|btree|btree_delete|cat|contains|count|false|inline|input|magic|match|max|min|no_inline|"
    "no_magic|ord|output|overridable|printsize|range|stateful|strlen|substr|sum|to_number|to_string|true"
)


def export_program(program: Program, outputs: Sequence[str]) -> str:
    """Each output is written to NAME.csv, with names in place of ids."""
    shown = {name: _with_names(program, program.relation(name)) for name in outputs}
    program = program.extended(*zip(*shown.values(), strict=True))
    program = replace(program, rules=[_with_lookups(program, rule) for rule in program.rules])
    wanted = [relation.name for relation, _ in shown.values()]
    rules = possible_rules(program.rules, lambda atom: atom.relation in program.inputs, wanted)
    rules, added = _on_demand(program, rules, wanted)
    program = program.extended(added, [])
    groups = recursive_groups(rules)
    needed = reachable(dependencies(rules), wanted)
    lines = [KEEP_RULES_AS_WRITTEN, "", *type_lines(program)]
    for name, relation in program.relations.items():
        if name in needed:
            lines += ["", *declaration_lines(relation, is_input=name in program.inputs)]
            lines += [
                line
                for rule in rules
                if rule.head.relation == name
                for line in _rule_lines(rule, groups[name])
            ]
    lines += [
        "",
        *(f'.output {relation.name}(filename="{name}.csv")' for name, (relation, _) in shown.items()),
    ]
    return "\n".join(lines) + "\n"


def _on_demand(
    program: Program, rules: Sequence[Rule], wanted: Sequence[str]
) -> tuple[list[Rule], list[Relation]]:
    """Plain Soufflé would derive a closure whole, though an end is bound."""
    stated = {*program.inputs, *(rule.head.relation for rule in rules if rule.is_fact)}
    demanding, kinds = on_demand(
        [rule for rule in rules if not rule.is_fact], program.relations, stated, wanted
    )
    names = {name: f"{name.partition('#')[0]}?{number}" for number, name in enumerate(kinds)}

    def renamed(atom: Atom) -> Atom:
        return replace(atom, relation=names.get(atom.relation, atom.relation))

    relations = [
        Relation(names[name], tuple(Column(f"c{i}", kind, kind) for i, kind in enumerate(each)))
        for name, each in kinds.items()
    ]
    demanding = [
        replace(rule, head=renamed(rule.head), body=map_atoms(rule.body, renamed)) for rule in demanding
    ]
    facts = [rule for rule in rules if rule.is_fact]
    return possible_rules(
        [*facts, *demanding], lambda atom: atom.relation in program.inputs, wanted
    ), relations


def type_lines(program: Program) -> list[str]:
    kinds = {kind for relation in program.relations.values() for kind in relation.kinds}
    return [f".type {kind} = number" for kind in sorted(kinds - {NUMBER, SYMBOL})]


def declaration_lines(relation: Relation, *, is_input: bool) -> Iterator[str]:
    if re.fullmatch(_RESERVED, relation.name):
        raise relation.place.error(f"Soufflé reserves the word {relation.name}; rename this relation")
    if relation.doc:
        yield f"/** {relation.doc.replace('*/', '* /')} */"
    spell = _speller()
    columns = ", ".join(f"{spell(column.name)}: {column.kind}" for column in relation.columns)
    yield f".decl {relation.name}({columns})"
    if is_input:
        yield f".input {relation.name}({QUOTED_TABS_OPTIONS})"


def _speller() -> Callable[[str], str]:
    """Gives each name its own spelling that Soufflé accepts."""
    spellings: dict[str, str] = {}

    def spell(name: str) -> str:
        word = name.replace("#", "_")
        while name not in spellings:
            if word not in spellings.values() and not re.fullmatch(_RESERVED, word):
                spellings[name] = word
            word += "_"
        return spellings[name]

    return spell


def _rule_lines(rule: Rule, group: set[str]) -> Iterator[str]:
    # Soufflé drops a repeated atom, which would upset the plan.
    rule = replace(rule, body=tuple(dict.fromkeys(rule.body)))
    orders = join_orders(rule.body, rule.kinds, group)
    steps = orders[0]
    is_whole = len(steps) == len(rule.body) and not (rule.uses & group and _borrows_an_atom(rule))
    if is_whole:
        rule = replace(rule, body=tuple(step for step in steps if not isinstance(step, Compute)))
    if rule.id:
        yield f"// [{rule.id}] {rule.note}".rstrip(" \\")
    yield show_rule(map_rule(rule, _never_by_zero), _speller())
    if is_whole and (plan := souffle_plan(orders)):
        yield plan


def _borrows_an_atom(rule: Rule) -> bool:
    """Soufflé binds what an aggregate's own atoms do not from the rule's first atom that has it.
    It loses rows if that atom is recursive, so such a rule keeps its written order."""
    aggregates = (item for item in walk([rule.head, *rule.body]) if isinstance(item, Aggregate))
    return any(not each.outer <= bound_by(each.body) for each in aggregates)


def _never_by_zero(term: Term) -> Term:
    """Soufflé may divide before it tests `Y != 0`, so a divisor of zero becomes one."""
    match term:
        case Call("/" | "%", (dividend, divisor)) if not isinstance(divisor, Constant):
            is_zero = Call("^", (Constant(0), Call("max", (divisor, Call("-", (Constant(0), divisor))))))
            return Call(term.op, (dividend, Call("+", (divisor, is_zero))))
    return term


def _with_lookups(program: Program, rule: Rule) -> Rule:
    lookups: list[Atom] = []

    def look_up(term: Term) -> Term:
        if not (isinstance(term, Constant) and is_name(term)):
            return term
        id = Variable(f"{term.kind}#named{len(lookups)}")
        lookups.append(Atom(program.types.named[term.kind], (id, Constant(term.value, SYMBOL))))
        return id

    rule = map_rule(rule, look_up)
    return replace(rule, body=(*lookups, *rule.body))


def _with_names(program: Program, relation: Relation) -> tuple[Relation, Rule]:
    named = program.types.named
    ids = tuple(Variable(f"Id{i}") for i in range(len(relation.columns)))
    cells = tuple(Variable(f"Name{i}") if kind in named else ids[i] for i, kind in enumerate(relation.kinds))
    lookups = [
        Atom(named[kind], (ids[i], cells[i])) for i, kind in enumerate(relation.kinds) if kind in named
    ]
    columns = tuple(
        Column(each.name, SYMBOL, SYMBOL) if each.kind in named else each for each in relation.columns
    )
    shown = Relation(f"{relation.name}?named", columns)
    return shown, Rule(Atom(shown.name, cells), (Atom(relation.name, ids), *lookups))
