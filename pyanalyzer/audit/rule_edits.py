"""List the edits between two sets of rules.

Rules are compared in canonical form, so renaming a variable or reordering a body is no edit.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import product

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.audit.sides import Side
from pyanalyzer.batch.digests import Rules, digest, file_digest
from pyanalyzer.datalog.canonical import canonical
from pyanalyzer.datalog.printer import show, show_rule, signature
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.syntax import Rule, atoms, positive_atoms

RULE, ROW, DECLARATION, FILE, PATTERN = "rule", "row", "declaration", "input file", "pattern"
_SIMILAR_ENOUGH = 0.6
"""A removed and an added rule count as one altered rule if more than this share of their text matches."""


@dataclass(frozen=True)
class RuleEdit:
    """One rule, row, declaration, input file or pattern that was added, removed or altered."""

    kind: str
    name: str
    """A rule's id, a row, or the name of a relation or a pattern."""
    relation: str
    old: str | None
    new: str | None
    """`old` and `new` are its text or digest on each side, and None on a side that lacks it."""
    place: str = field(compare=False)
    rules: tuple[Rule | None, Rule | None] = field(default=(None, None), compare=False)

    @property
    def action(self) -> str:
        """The word for the edit in a report."""
        if self.old is None:
            return "added"
        return "removed" if self.new is None else "altered"

    def operator(self, program: Program) -> str | None:
        """Return the operator that an edited row of a table is about, if there is one."""
        old, new = self.rules
        rule, relation = old or new, program.relations.get(self.relation)
        if rule is None or relation is None or not rule.is_fact:
            return None
        cells = zip(relation.columns, rule.row(), strict=False)
        return next((str(cell) for column, cell in cells if column.name == "op"), None)

    @property
    def hinges_on(self) -> set[str]:
        """The relations that must have rows for a model to put the edit to the test."""
        old, new = self.rules
        if old and new:
            before, after = ({(x.relation, show(x)) for x in atoms(each.body)} for each in (old, new))
            return {relation for relation, _ in before ^ after}
        return {atom.relation for rule in self.rules if rule for atom in positive_atoms(rule.body)}

    @property
    def key(self) -> str:
        """A digest that identifies the edit, in every format's rules and in every process."""
        return digest(self.kind, self.relation, self.old, self.new, self.kind == PATTERN and self.name)


def list_edits(old: Rules, new: Rules, sides: Sequence[Side]) -> list[RuleEdit]:
    """List all the edits from `old` to `new`, which are the rules of `sides` for one format."""
    return [
        *_declaration_edits(old.program, new.program, sides),
        *_rule_edits((old.program, new.program), sides),
        *_file_edits(old, new),
        *_pattern_edits(old, new),
    ]


def common_relations(old: Program, new: Program) -> set[str]:
    """Return the relations that both programs declare, with columns of the same kinds."""
    return {
        name
        for name, relation in old.relations.items()
        if name in new.relations and new.relations[name].kinds == relation.kinds
    }


def _declaration_edits(old: Program, new: Program, sides: Sequence[Side]) -> Iterator[RuleEdit]:
    def declaration(program: Program, name: str) -> str | None:
        if name not in program.relations:
            return None
        text = f".decl {signature(program.relations[name])}"
        return f"{text} .input" if name in program.inputs else text

    common = common_relations(old, new)
    for name, relation in {**old.relations, **new.relations}.items():
        if name not in common or (name in old.inputs) != (name in new.inputs):
            place = _shown_place(relation.place, sides)
            yield RuleEdit(DECLARATION, name, name, declaration(old, name), declaration(new, name), place)


def _shown_place(place: object, sides: Sequence[Side]) -> str:
    old, new = sides
    return new.shown(old.shown(str(place)))


def _rule_edits(programs: Sequence[Program], sides: Sequence[Side]) -> Iterator[RuleEdit]:
    # Most rules are written alike on both sides, and need not be put into canonical form.
    old_heads, new_heads = (
        {show_rule(rule, spell=str): rule.head.relation for rule in program.rules} for program in programs
    )
    for relation in sorted({relation for _, relation in old_heads.items() ^ new_heads.items()}):
        old, new = (
            {canonical(rule): rule for rule in program.rules if rule.head.relation == relation}
            for program in programs
        )
        removed = [rule for text, rule in old.items() if text not in new]
        added = [rule for text, rule in new.items() if text not in old]
        for before, after in _pair_up(removed, added):
            rule = after or before
            assert rule is not None
            yield RuleEdit(
                kind=ROW if rule.is_fact else RULE,
                name=show_rule(rule) if rule.is_fact else rule.id,
                relation=relation,
                old=show_rule(before) if before else None,
                new=show_rule(after) if after else None,
                place=_shown_place(rule.place, sides),
                rules=(before, after),
            )


def _file_edits(old_rules: Rules, new_rules: Rules) -> Iterator[RuleEdit]:
    def content(rules: Rules, name: str) -> str:
        files = [file_digest(path) for relation, path in rules.users_inputs if relation == name]
        inputs = [x for x in rules.program.directives if x.action == "input" and x.relation == name]
        return digest(files, [{**x.options, "filename": ""} for x in inputs])

    old, new = (
        {name: content(each, name) for name, _ in each.users_inputs} for each in (old_rules, new_rules)
    )
    for name in sorted(name for name in old.keys() & new.keys() if old[name] != new[name]):
        yield RuleEdit(FILE, name, name, old[name], new[name], place="")


def _pattern_edits(old_rules: Rules, new_rules: Rules) -> Iterator[RuleEdit]:
    """Yield edits to what a pattern's compiled rules do not show: its constants and its replacement."""
    old, new = old_rules.pattern_digests, new_rules.pattern_digests
    for name in sorted({*old, *new}):
        if old.get(name) != new.get(name):
            yield RuleEdit(
                PATTERN, name, ANALYSES.pattern_compiler.candidates, old.get(name), new.get(name), place=""
            )


def _pair_up(removed: list[Rule], added: list[Rule]) -> Iterator[tuple[Rule | None, Rule | None]]:
    """Pair each removed rule with the added one that keeps its written id or most of its text, if any."""

    def similarity(pair: tuple[Rule, Rule]) -> float:
        before, after = pair
        score = SequenceMatcher(None, show_rule(before), show_rule(after)).ratio()
        has_generated_id = re.fullmatch(rf"{re.escape(before.head.relation)}\.\d+", before.id)
        if before.id == after.id and not has_generated_id:
            score += 1
        return score

    pairs = product([x for x in removed if not x.is_fact], [x for x in added if not x.is_fact])
    paired: set[int] = set()
    for pair in sorted(pairs, key=similarity, reverse=True):
        if similarity(pair) > _SIMILAR_ENOUGH and paired.isdisjoint(map(id, pair)):
            paired.update(map(id, pair))
            yield pair
    yield from ((rule, None) for rule in removed if id(rule) not in paired)
    yield from ((None, rule) for rule in added if id(rule) not in paired)
