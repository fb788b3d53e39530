"""Find the shortest proofs of rows.

An *instance* of a rule gives a value to each of its variables, so that its body holds. Extra rules make
the engine list every instance that could support the rows in question. For `path(A, C) :- path(A, B),
edge(B, C).`:

    instances(A, B, C) :- needed_path(A, C), path(A, B), edge(B, C).
    needed_path(A, B)  :- instances(A, B, C).

`shortest_proofs` then picks one instance for each row.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from pyanalyzer.datalog.explain.questions import Extension, Subject
from pyanalyzer.datalog.explain.shortest_proofs import ShortestProofs, TracedRule
from pyanalyzer.datalog.explain.steps import Fact, Proof
from pyanalyzer.datalog.program_slice import relevant_rules
from pyanalyzer.datalog.strata import dependencies, reachable, recursive_components
from pyanalyzer.datalog.syntax import Atom, Rows, Rule, positive_atoms, variables

INSTANCES = "#instances"
"""How the names start of the relations that list a rule's instances."""
_FEW_ROWS = 50_000


def prove(subject: Subject, questions: Sequence[Fact]) -> list[Proof | None]:
    """Return, for each question, the proof of least height among the rows that match it, or None."""
    program = subject.program
    rules, stored = relevant_rules(program, subject.facts, [name for name, _ in questions])
    relevant = {(rule.place, rule.id, rule.head.relation) for rule in rules}
    derived = {rule.head.relation for rule in rules}
    in_full = _components_listed_in_full(rules, stored)
    extension = Extension()

    def needed(atom: Atom) -> Atom:
        """Return the atom which says that a proof of `atom` is needed."""
        if atom.relation in in_full:
            return Atom(extension.declare(f"#needed {min(in_full[atom.relation])}", ()), ())
        name = extension.declare(f"#needed {atom.relation}", program.relations[atom.relation].kinds)
        return replace(atom, relation=name)

    answers = []
    for number, question in enumerate(questions):
        pattern = subject.pattern(question)
        kinds = program.relations[pattern.head.relation].kinds
        answer = replace(pattern.head, relation=extension.declare(f"#found {number}", kinds))
        extension.add(pattern, head=answer, body=pattern.body)
        extension.add(pattern, head=needed(pattern.head), body=[answer])
        answers.append(answer.relation)

    traced: list[TracedRule] = []
    # The rules are taken as written, since slicing drops negations that a proof must show.
    for rule in program.rules_for(derived):
        if rule.is_fact or (rule.place, rule.id, rule.head.relation) not in relevant:
            continue
        normal = subject.normalise(rule)
        names = list(dict.fromkeys(variables([normal.head, *normal.body], into_aggregates=False)))
        guard = needed(normal.head)
        instances = extension.record(f"{INSTANCES} {len(traced)}", normal, names, [guard, *normal.body])
        traced.append(TracedRule(rule, normal, instances))
        for atom in positive_atoms(normal.body):
            if atom.relation in derived and atom.relation not in in_full.get(rule.head.relation, ()):
                extension.add(normal, head=needed(atom), body=[instances])

    rows = extension.run(subject, [*answers, *(each.instances.relation for each in traced)])
    shortest = ShortestProofs(subject.wording, traced, rows, stored={name: stored(name) for name in derived})
    proofs: list[Proof | None] = []
    for (name, _), answer_relation in zip(questions, answers, strict=True):
        facts = [(name, row) for row in rows[answer_relation]]
        best = min(facts, key=lambda fact: (shortest.height(fact), fact), default=None)
        proofs.append(None if best is None else shortest.proof(best))
    return proofs


def _components_listed_in_full(rules: Sequence[Rule], stored: Callable[[str], Rows]) -> dict[str, set[str]]:
    """Pick the recursions whose every instance is listed, needed or not.

    On few rows, that is cheaper than a second traversal to find the needed ones.
    """
    components = recursive_components(rules)
    wide = {rule.head.relation for rule in rules if len(rule.head.args) > 1}
    used = {name for rule in rules for name in rule.uses}
    if sum(len(stored(name)) for name in used) > _FEW_ROWS:
        return {}
    # Listing more than is needed would ask more of the relations below, and those may be closures.
    uses = dependencies(rules)
    closures = {name for name in wide if components[name]}
    return {
        name: component
        for name, component in components.items()
        if component and not reachable(uses, component) & closures
    }
