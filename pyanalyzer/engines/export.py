"""Export a program as one flat file that plain Soufflé runs on a fact folder."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from pyanalyzer.datalog.join_order import Compute, bound_by
from pyanalyzer.datalog.magic_sets import apply_magic_sets
from pyanalyzer.datalog.printer import show_rule
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.program_slice import possible_rules
from pyanalyzer.datalog.strata import dependencies, reachable, recursive_components, rules_by_head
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
    map_rule,
    map_rule_atoms,
    walk,
)
from pyanalyzer.datalog.tables import QUOTED_TABS_OPTIONS
from pyanalyzer.engines.join_plans import join_orders, souffle_plan
from pyanalyzer.engines.souffle_engine import KEEP_RULES_AS_WRITTEN

_RESERVED = (
    "as|autoinc|brie|btree|btree_delete|cat|contains|count|false|inline|input|magic|match|max|min|no_inline|"
    "no_magic|ord|output|overridable|printsize|range|stateful|strlen|substr|sum|to_number|to_string|true"
)


def export_program(program: Program, outputs: Sequence[str]) -> str:
    """Return the text of a program that writes each output to NAME.csv, with names in place of ids."""
    views = {name: _named_view(program, program.relation(name)) for name in outputs}
    program = program.extended([view for view, _ in views.values()], [rule for _, rule in views.values()])
    program = replace(program, rules=[_look_up_names(program, rule) for rule in program.rules])
    wanted = [view.name for view, _ in views.values()]
    rules = possible_rules(program.rules, lambda atom: atom.relation in program.inputs, wanted)
    rules, added = _with_magic_sets(program, rules, wanted)
    program = program.extended(added, [])

    components, rules_of = recursive_components(rules), rules_by_head(rules)
    needed = reachable(dependencies(rules), wanted)
    lines = [KEEP_RULES_AS_WRITTEN, "", *type_lines(program)]
    for name, relation in program.relations.items():
        if name in needed:
            lines += ["", *declaration_lines(relation, is_input=name in program.inputs)]
            for rule in rules_of[name]:
                lines += _rule_lines(rule, components[name])
    lines.append("")
    lines += [f'.output {view.name}(filename="{name}.csv")' for name, (view, _) in views.items()]
    return "\n".join(lines) + "\n"


def _with_magic_sets(
    program: Program, rules: Sequence[Rule], wanted: Sequence[str]
) -> tuple[list[Rule], list[Relation]]:
    """Apply magic sets, and return the rules and the added relations under names that Soufflé accepts.

    Plain Soufflé would derive a closure in full, even with an end bound.
    """
    facts = [rule for rule in rules if rule.is_fact]
    rewritten, added_kinds = apply_magic_sets(
        [rule for rule in rules if not rule.is_fact],
        program.relations,
        with_facts={*program.inputs, *(fact.head.relation for fact in facts)},
        outputs=wanted,
    )
    names = {name: f"{name.partition('#')[0]}?{number}" for number, name in enumerate(added_kinds)}
    relations = [
        Relation(names[name], tuple(Column(f"c{i}", kind, kind) for i, kind in enumerate(kinds)))
        for name, kinds in added_kinds.items()
    ]

    def rename(atom: Atom) -> Atom:
        return replace(atom, relation=names.get(atom.relation, atom.relation))

    rules = [*facts, *(map_rule_atoms(rule, rename) for rule in rewritten)]
    return possible_rules(rules, lambda atom: atom.relation in program.inputs, wanted), relations


def type_lines(program: Program) -> list[str]:
    """Declare each kind that Soufflé does not know as a number."""
    kinds = {kind for relation in program.relations.values() for kind in relation.kinds}
    return [f".type {kind} = number" for kind in sorted(kinds - {NUMBER, SYMBOL})]


def declaration_lines(relation: Relation, *, is_input: bool) -> Iterator[str]:
    """Yield a relation's comment, its `.decl` and, for an input, its `.input`."""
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
    """Make a function that gives each name a spelling of its own which Soufflé accepts."""
    spellings: dict[str, str] = {}

    def spell(name: str) -> str:
        if name not in spellings:
            word = name.replace("#", "_")
            while word in spellings.values() or re.fullmatch(_RESERVED, word):
                word += "_"
            spellings[name] = word
        return spellings[name]

    return spell


def _rule_lines(rule: Rule, component: set[str]) -> Iterator[str]:
    """Yield a rule's id, its text in a good join order, and its `.plan`."""
    # Soufflé drops a repeated atom, which would upset the plan.
    rule = replace(rule, body=tuple(dict.fromkeys(rule.body)))
    orders = join_orders(rule.body, rule.kinds, component)
    steps = orders[0]
    is_reordered = len(steps) == len(rule.body) and not (rule.uses & component and _borrows_an_atom(rule))
    if is_reordered:
        rule = replace(rule, body=tuple(step for step in steps if not isinstance(step, Compute)))
    if rule.id:
        yield f"// [{rule.id}] {rule.note}".rstrip(" \\")
    yield show_rule(map_rule(rule, _avoid_zero_divisor), _speller())
    if is_reordered and (plan := souffle_plan(orders)):
        yield plan


def _borrows_an_atom(rule: Rule) -> bool:
    """Say whether an aggregate has an outer variable that its own atoms do not bind.

    Soufflé binds that from the rule's first atom that has it. It loses rows if that atom is recursive, so
    such a rule keeps its written order.
    """
    aggregates = (item for item in walk([rule.head, *rule.body]) if isinstance(item, Aggregate))
    return any(not each.outer <= bound_by(each.body) for each in aggregates)


def _avoid_zero_divisor(term: Term) -> Term:
    """Turn a divisor of zero into one, since Soufflé may divide before it tests `Y != 0`."""
    match term:
        case Call("/" | "%", (dividend, divisor)) if not isinstance(divisor, Constant):
            is_zero = Call("^", (Constant(0), Call("max", (divisor, Call("-", (Constant(0), divisor))))))
            return Call(term.op, (dividend, Call("+", (divisor, is_zero))))
    return term


def _look_up_names(program: Program, rule: Rule) -> Rule:
    """Replace each name in a rule by a variable, and an atom that looks up its id."""
    lookups: list[Atom] = []

    def look_up(term: Term) -> Term:
        if not (isinstance(term, Constant) and is_name(term)):
            return term
        id = Variable(f"{term.kind}#named{len(lookups)}")
        lookups.append(Atom(program.types.named[term.kind], (id, Constant(term.value, SYMBOL))))
        return id

    rule = map_rule(rule, look_up)
    return replace(rule, body=(*lookups, *rule.body))


def _named_view(program: Program, relation: Relation) -> tuple[Relation, Rule]:
    """Return a copy of a relation that has names in place of ids, and the rule that fills it."""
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
