"""Shortest proofs. The engine lists every rule instance below a row; a search picks among them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from pyanalyzer.datalog.explain.questions import Extension, Subject
from pyanalyzer.datalog.explain.search import Search, Traced
from pyanalyzer.datalog.explain.steps import Fact, Proof
from pyanalyzer.datalog.program_slice import relevant_rules
from pyanalyzer.datalog.strata import dependencies, reachable, recursive_groups
from pyanalyzer.datalog.syntax import Atom, Rows, Rule, positive_atoms, variables

INSTANCES = "#instances"
"""How the names start of the relations that list a rule's instances."""
_FEW_ROWS = 50_000


def prove(subject: Subject, questions: Sequence[Fact]) -> list[Proof | None]:
    """For each question, the proof of least height among the rows that match it."""
    rules, stored = relevant_rules(subject.program, subject.facts, [name for name, _ in questions])
    written = {(rule.place, rule.id, rule.head.relation) for rule in rules}
    derived = {rule.head.relation for rule in rules}
    extension = Extension()
    traced: list[Traced] = []
    whole = _listed_whole(rules, stored)

    def needed(atom: Atom) -> Atom:
        if atom.relation in whole:
            return Atom(extension.declare(f"#needed {min(whole[atom.relation])}", ()), ())
        name = extension.declare(f"#needed {atom.relation}", subject.program.relations[atom.relation].kinds)
        return replace(atom, relation=name)

    found = []
    for number, question in enumerate(questions):
        pattern = subject.pattern(question)
        name = extension.declare(f"#found {number}", subject.program.relations[question[0]].kinds)
        found.append(replace(pattern.head, relation=name))
        extension.add(pattern, found[-1], pattern.body)
        extension.add(pattern, needed(pattern.head), [found[-1]])
    for rule in subject.program.rules_for(derived):
        if (rule.place, rule.id, rule.head.relation) in written and not rule.is_fact:
            plain = subject.plain(rule)
            names = list(dict.fromkeys(variables([plain.head, *plain.body], into_aggregates=False)))
            guard = needed(plain.head)
            instances = extension.record(f"{INSTANCES} {len(traced)}", plain, names, [guard, *plain.body])
            traced.append(Traced(rule, plain, instances))
            for atom in positive_atoms(plain.body):
                if atom.relation in derived and atom.relation not in whole.get(rule.head.relation, ()):
                    extension.add(plain, needed(atom), [instances])
    rows = extension.run(subject, [atom.relation for atom in (*found, *(each.instances for each in traced))])
    search = Search(subject.wording, traced, rows, {name: stored(name) for name in derived})
    matches = (
        [(name, row) for row in rows[atom.relation]] for (name, _), atom in zip(questions, found, strict=True)
    )
    return [
        search.proof(min(facts, key=lambda f: (search.height(f), f))) if facts else None for facts in matches
    ]


def _listed_whole(rules: Sequence[Rule], stored: Callable[[str], Rows]) -> dict[str, set[str]]:
    """The recursions whose every instance is listed: on few rows, that is cheaper than a second walk."""
    groups = recursive_groups(rules)
    wide = {rule.head.relation for rule in rules if len(rule.head.args) > 1}
    used = {name for rule in rules for name in rule.uses}
    if sum(len(stored(name)) for name in used) > _FEW_ROWS:
        return {}
    # Listing more than is needed would ask more of the relations below, and those may be closures.
    uses = dependencies(rules)
    closures = {name for name in wide if groups[name]}
    return {name: group for name, group in groups.items() if group and not reachable(uses, group) & closures}
