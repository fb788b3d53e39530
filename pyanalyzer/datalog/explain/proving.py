"""Shortest proofs. The engine lists every rule instance below a row; a search picks among them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any, NamedTuple

from pyanalyzer.datalog.explain.questions import Extension, Subject
from pyanalyzer.datalog.explain.steps import Bindings, Fact, Proof
from pyanalyzer.datalog.slicing import relevant_rules
from pyanalyzer.datalog.syntax import Atom, Constant, Row, Rows, Rule, positive_atoms, variables

INSTANCES = "#instances"
"""How the names start of the relations that list a rule's instances."""


class _Traced(NamedTuple):
    written: Rule
    plain: Rule
    instances: Atom


def prove(subject: Subject, questions: Sequence[Fact]) -> list[Proof | None]:
    """For each question, the proof of least height among the rows that match it."""
    rules, stored = relevant_rules(subject.program, subject.facts, [name for name, _ in questions])
    written = {(rule.place, rule.id, rule.head.relation) for rule in rules}
    derived = {rule.head.relation for rule in rules}
    extension = Extension()
    traced: list[_Traced] = []

    def needed(atom: Atom) -> Atom:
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
            instances = extension.record(
                f"{INSTANCES} {len(traced)}", plain, names, [needed(plain.head), *plain.body]
            )
            traced.append(_Traced(rule, plain, instances))
            for atom in positive_atoms(plain.body):
                if atom.relation in derived:
                    extension.add(plain, needed(atom), [instances])
    rows = extension.run(subject, [atom.relation for atom in (*found, *(each.instances for each in traced))])
    search = _Search(subject, traced, rows, {name: stored(name) for name in derived})
    matches = (
        [(name, row) for row in rows[atom.relation]] for (name, _), atom in zip(questions, found, strict=True)
    )
    return [
        search.proof(min(facts, key=lambda f: (search.heights.get(f, 0), f))) if facts else None
        for facts in matches
    ]


class _Search:
    """Breadth first from the given rows. Ties go to the earlier rule, then to the earlier row."""

    def __init__(
        self,
        subject: Subject,
        traced: Sequence[_Traced],
        rows: Mapping[str, Rows],
        stored: Mapping[str, Rows],
    ) -> None:
        self.subject = subject
        self.instances: list[tuple[_Traced, Row]] = []
        self.heights: dict[Fact, int] = {(name, row): 0 for name in stored for row in stored[name]}
        self.chosen: dict[Fact, int] = {}
        self.deepest: dict[int, Fact] = {}
        self.proofs: dict[Fact, Proof] = {}
        heads: list[Fact] = []
        lacking: list[int] = []
        users: dict[Fact, list[int]] = defaultdict(list)
        for each in traced:
            found = sorted(rows[each.instances.relation])
            columns = dict(zip(each.instances.args, zip(*found, strict=True), strict=False))
            premises = [atom for atom in positive_atoms(each.plain.body) if atom.relation in stored]
            for atom in premises:
                for number, fact in enumerate(_facts(atom, columns, len(found)), len(heads)):
                    users[fact].append(number)
            heads += _facts(each.plain.head, columns, len(found))
            lacking += [len(premises)] * len(found)
            self.instances += zip(repeat(each), found)
        self.climb(heads, lacking, users)

    def climb(self, heads: Sequence[Fact], lacking: list[int], users: Mapping[Fact, Sequence[int]]) -> None:
        heights, chosen, deepest = self.heights, self.chosen, self.deepest
        ready = [number for number, count in enumerate(lacking) if not count]
        level, height = list(heights), 0
        while ready or level:
            for fact in level:
                for number in users.get(fact, ()):
                    lacking[number] -= 1
                    if not lacking[number]:
                        ready.append(number)
                        deepest[number] = fact
            level, height = [], height + 1
            ready.sort()
            for number in ready:
                if (fact := heads[number]) not in heights:
                    heights[fact], chosen[fact] = height, number
                    level.append(fact)
            ready = []

    def instance(self, fact: Fact) -> tuple[Rule, Rule, Bindings] | None:
        if fact not in self.chosen:
            return None
        traced, row = self.instances[self.chosen[fact]]
        return traced.written, traced.plain, dict(zip(variables(traced.instances.args), row, strict=True))

    def proof(self, fact: Fact) -> Proof:
        if fact not in self.proofs:
            self.proofs[fact] = Proof(self.subject.wording, fact, self)
        return self.proofs[fact]

    def spine(self, fact: Fact) -> list[Fact]:
        facts, chosen, deepest = [fact], self.chosen, self.deepest
        while (below := deepest.get(chosen.get(facts[-1], -1))) in chosen:
            facts.append(below)
        return facts


def _facts(atom: Atom, columns: Mapping[Any, Sequence[Any]], size: int) -> Iterable[Fact]:
    if not size or not atom.args:
        return [(atom.relation, ())] * size
    cells = (repeat(arg.value, size) if isinstance(arg, Constant) else columns[arg] for arg in atom.args)
    return zip(repeat(atom.relation), zip(*cells, strict=True))
