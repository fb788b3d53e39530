"""List the edits between two sets of rules, and work out which relations they bear on.

Rules are compared in canonical form, so renaming a variable or reordering a body is no edit.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from functools import cached_property, lru_cache
from itertools import product
from pathlib import Path

from pyanalyzer.analyses.patterns.library import CHOICE
from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.audit.risk import risky_direction
from pyanalyzer.audit.sides import PATTERNS, Side
from pyanalyzer.batch.digests import Rules, digest, file_digest
from pyanalyzer.core.rulebook import home_of, operator_tables
from pyanalyzer.datalog.canonical import canonical
from pyanalyzer.datalog.pairwise import pairwise_relations
from pyanalyzer.datalog.printer import show, show_rule, signature
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.strata import find_unstratified, reachable
from pyanalyzer.datalog.syntax import Rule, atoms, positive_atoms
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.util.files import read_text

RULE, ROW, DECLARATION, FILE, PATTERN = "rule", "row", "declaration", "input file", "pattern"
INVARIANTS = "logic/invariants"
SIZES = ("value_shape", "value_dim", "value_dim_name", "value_dim_bound", "value_bytes", "value_most_bytes")
"""The given relations whose rows depend on the sizes that the user sets."""
_PROFILES = "logic/profiles/"
_SIMILAR_ENOUGH = 0.6
"""A removed and an added rule count as one altered rule if more than this share of their text matches."""
# Only a request to plan gives these rows, so a model as it is loaded does not show what depends on them.
_PLAN_INPUTS = (
    "plan_setting",
    "placement",
    "arena_size",
    "memory_neighbour",
    "listed_in_place",
    "listed_view",
)
# Compiled patterns read the relations that are declared beside these, in whatever files that is.
_READ_BY_PATTERNS = ("operands", "is_constant", "legal_match", "candidate", "value_shape")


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


class Difference:
    """The edits between the old and the new rules for one format, and the relations that depend on them."""

    def __init__(self, operators: str, sides: Sequence[Side], old: Rules, new: Rules) -> None:
        self.operators, self.sides, self.old, self.new = operators, sides, old, new
        self.programs = old.program, new.program
        self.common = {
            name
            for name, relation in old.program.relations.items()
            if name in new.program.relations and new.program.relations[name].kinds == relation.kinds
        }
        """The relations that both sides declare, with columns of the same kinds."""
        self.edits = [
            *self._declaration_edits(),
            *self._rule_edits(),
            *self._file_edits(),
            *self._pattern_edits(),
        ]
        self.edited = {edit.relation for edit in self.edits}

    @cached_property
    def uses(self) -> dict[str, set[str]]:
        """For each relation, those that it reads on either side."""
        return {name: self.old.uses[name] | self.new.uses[name] for name in {*self.old.uses, *self.new.uses}}

    @cached_property
    def users(self) -> dict[str, set[str]]:
        """For each relation, those that read it on either side."""
        users = defaultdict(set)
        for name, used in self.uses.items():
            for each in used:
                users[each].add(name)
        return users

    @cached_property
    def downstream(self) -> set[str]:
        """The edited relations and all that depends on them, including results such as a plan."""
        return reachable(self.users, self.edited)

    @cached_property
    def frontier(self) -> set[str]:
        """The common relations nearest to the edits. If the sides agree on these, they agree on all."""
        users_of_one_sided = {name: users for name, users in self.users.items() if name not in self.common}
        return reachable(users_of_one_sided, self.edited) & self.common

    @cached_property
    def pairwise(self) -> set[str]:
        """The relations that are too large to derive in full, and the `inline` ones that read those."""
        found: set[str] = set()
        for program in self.programs:
            rules = [rule for rule in program.rules if not rule.is_fact]
            found |= pairwise_relations(rules, program.relations)
            found |= {
                rule.head.relation
                for rule in rules
                if rule.uses & found and "inline" in program.relations[rule.head.relation].hints
            }
        return found

    def upstream(self, relation: str) -> list[RuleEdit]:
        """Return the edits on which a relation depends."""
        sources = reachable(self.uses, [relation])
        return [edit for edit in self.edits if edit.relation in sources]

    @cached_property
    def of_plans(self) -> set[str]:
        """The relations whose rows depend on a plan that is being made or checked."""
        return reachable(self.users, _PLAN_INPUTS)

    @cached_property
    def of_sizes(self) -> set[str]:
        """The relations whose rows depend on the sizes of values."""
        return reachable(self.users, SIZES)

    @cached_property
    def of_matches(self) -> set[str]:
        """The relations about candidates for a match, whose ids mean something else on each side."""
        return reachable(self.users, ["candidate"])

    @cached_property
    def comparable(self) -> set[str]:
        """The relations that depend on an edit, and whose rows can be compared between the sides."""
        return (self.downstream & self.common) - self.of_matches

    @cached_property
    def risky(self) -> set[str]:
        """The relations that depend on an edit, and declare a risky direction."""
        return set(filter(self.risk, self.downstream))

    def risk(self, relation: str) -> str | None:
        """Return the direction of change that is a risk for a relation, if it has one."""
        return risky_direction(relation, self.programs)

    def risks_of(self, edit: RuleEdit) -> set[str]:
        """Return the risky relations that depend on `edit`."""
        return reachable(self.users, [edit.relation]) & self.risky

    def bears_on_risk(self, edit: RuleEdit) -> bool:
        """Say whether a risky relation, a plan or a rewrite depends on `edit`."""
        judged = {*self.risky, *ANALYSES.reads}
        return not judged.isdisjoint(reachable(self.users, [edit.relation]))

    def hybrid(self, applied: Collection[RuleEdit]) -> Program | None:
        """Apply only some of the edits to the old rules. Returns None if that makes no valid program.

        A relation that only one side has keeps all its rules.
        """
        old, new = self.programs
        if old.relations.keys() & (new.relations.keys() - self.common):
            return None
        removed, added = set(), []
        for edit in self.edits:
            applies = edit in applied if edit.relation in self.common else edit.old is None
            if applies:
                before, after = edit.rules
                removed.add(id(before))
                if after:
                    added.append(after)
        rules = [*(rule for rule in old.rules if id(rule) not in removed), *added]
        if find_unstratified([rule for rule in rules if not rule.is_fact]):
            return None
        with_old_file = {edit.relation for edit in self.edits if edit.kind == FILE and edit not in applied}
        directives = [
            *(x for x in old.directives if x.relation in with_old_file or x.relation not in new.relations),
            *(x for x in new.directives if x.relation not in with_old_file),
        ]
        return replace(new, relations={**old.relations, **new.relations}, rules=rules, directives=directives)

    def _declaration_edits(self) -> Iterator[RuleEdit]:
        def declaration(program: Program, name: str) -> str | None:
            if name not in program.relations:
                return None
            text = f".decl {signature(program.relations[name])}"
            return f"{text} .input" if name in program.inputs else text

        old, new = self.programs
        for name, relation in {**old.relations, **new.relations}.items():
            if name not in self.common or (name in old.inputs) != (name in new.inputs):
                place = self._shown_place(relation.place)
                yield RuleEdit(DECLARATION, name, name, declaration(old, name), declaration(new, name), place)

    def _shown_place(self, place: object) -> str:
        return self.sides[1].shown(self.sides[0].shown(str(place)))

    def _rule_edits(self) -> Iterator[RuleEdit]:
        # Most rules are written alike on both sides, and need not be put into canonical form.
        old_heads, new_heads = (
            {show_rule(rule, spell=str): rule.head.relation for rule in program.rules}
            for program in self.programs
        )
        for relation in sorted({relation for _, relation in old_heads.items() ^ new_heads.items()}):
            old, new = (
                {canonical(rule): rule for rule in program.rules if rule.head.relation == relation}
                for program in self.programs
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
                    place=self._shown_place(rule.place),
                    rules=(before, after),
                )

    def _file_edits(self) -> Iterator[RuleEdit]:
        def content(rules: Rules, name: str) -> str:
            files = [file_digest(path) for relation, path in rules.users_inputs if relation == name]
            inputs = [x for x in rules.program.directives if x.action == "input" and x.relation == name]
            return digest(files, [{**x.options, "filename": ""} for x in inputs])

        old, new = (
            {name: content(each, name) for name, _ in each.users_inputs} for each in (self.old, self.new)
        )
        for name in sorted(name for name in old.keys() & new.keys() if old[name] != new[name]):
            yield RuleEdit(FILE, name, name, old[name], new[name], place="")

    def _pattern_edits(self) -> Iterator[RuleEdit]:
        """Yield edits to what a pattern's compiled rules do not show: its constants and its replacement."""
        old, new = self.old.pattern_digests, self.new.pattern_digests
        for name in sorted({*old, *new}):
            if old.get(name) != new.get(name):
                yield RuleEdit(PATTERN, name, "candidate", old.get(name), new.get(name), place="")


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


def differences(old: Side, new: Side) -> list[Difference]:
    """Compare two sides for each format. Patterns are compiled only if they or what they read changed."""
    plain = [difference(table, old.without_patterns(), new.without_patterns()) for table in operator_tables()]
    old_files, new_files = _pattern_files(old), _pattern_files(new)
    words = {
        word for path in new_files if path.suffix == ".dl" for word in re.findall(r"\w+", read_text(path))
    }
    if _digests(old_files) == _digests(new_files) and not any(_reaches_patterns(x, words) for x in plain):
        return plain
    return [difference(table, old, new) for table in operator_tables()]


def _reaches_patterns(found: Difference, words: set[str]) -> bool:
    """Say whether a pattern may read an edited relation. `words` are those in the patterns' rule files."""
    relations = found.programs[1].relations
    files = {relations[name].place.file for name in _READ_BY_PATTERNS if name in relations}
    read = words | {name for name, relation in relations.items() if relation.place.file in files}
    return not read.isdisjoint(found.downstream)


def _pattern_files(side: Side) -> list[Path]:
    home = home_of(side.paths)
    folders = [*sorted(home.glob(f"facts/*/{PATTERNS}")), *map(Path, side.patterns[1:])]
    files = [
        *home.glob(f"logic/**/{Path(CHOICE).name}"),
        *(path for folder in folders for path in sorted(folder.glob("*.*"))),
    ]
    return [path for path in files if path.is_file()]


def _digests(files: Iterable[Path]) -> list[tuple[str, str]]:
    return [(path.name, file_digest(path)) for path in files]


def edits_of_searches(old: Side, new: Side) -> Iterator[RuleEdit]:
    """Yield the edits to the invariants and to the graphs of a search. No model shows them."""
    homes = [home_of(side.paths) for side in (old, new)]
    before, after = (_digests(sorted(home.glob(f"{INVARIANTS}/*.dl"))) for home in homes)
    if before != after:
        sides = (
            replace(side, paths=(*side.paths, str(home / INVARIANTS))) if files else side
            for side, home, files in zip((old, new), homes, (before, after), strict=True)
        )
        yield from difference(FORMATS.default.name, *map(Side.without_patterns, sides)).edits
    programs = [dict(_digests(home.glob("logic/**/*.lp"))) for home in homes]
    for name in sorted({name for name, _ in programs[0].items() ^ programs[1].items()} - {Path(CHOICE).name}):
        yield RuleEdit(FILE, name, "", programs[0].get(name), programs[1].get(name), place="")


def edits_of_other_profiles(old: Side, new: Side) -> Iterator[RuleEdit]:
    """Yield the edits to the profiles that neither side uses. Nothing tries these, but they are a change."""
    old_digests, new_digests = (
        {path.stem: file_digest(path) for path in home_of(side.paths).glob(f"{_PROFILES}*.dl")}
        for side in (old, new)
    )
    changed = {name for name, _ in old_digests.items() ^ new_digests.items()}
    for name in sorted(changed - {old.profile, new.profile}):
        before = replace(old, profile=name if name in old_digests else "default", patterns=())
        after = replace(new, profile=name if name in new_digests else "default", patterns=())
        for edit in difference(FORMATS.default.name, before, after).edits:
            if edit.place.startswith(_PROFILES):
                yield edit


def difference(operators: str, old: Side, new: Side) -> Difference:
    """Compare two sides with the operator tables of one format."""
    return _difference(operators, (old, new), old.rules(operators), new.rules(operators))


_difference = lru_cache(maxsize=8)(Difference)
