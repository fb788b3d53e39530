"""The edits between two sets of rules for one format, and the relations that they bear on."""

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
from pyanalyzer.audit.risk import risky_direction
from pyanalyzer.audit.sides import PATTERNS, Side
from pyanalyzer.batch.digests import Rules, digest, file_digest
from pyanalyzer.batch.job import MATCHES, PLAN, PRUNED, REWRITTEN
from pyanalyzer.core.rulebook import home_of, operator_tables
from pyanalyzer.datalog.canonical import canonical
from pyanalyzer.datalog.magic_sets import pairwise_relations
from pyanalyzer.datalog.printer import show, show_rule, signature
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.strata import reachable, unstratified
from pyanalyzer.datalog.syntax import Rule, atoms, positive_atoms
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.util.files import read_text

RULE, ROW, DECLARATION, FILE, PATTERN = "rule", "row", "declaration", "input file", "pattern"
INVARIANTS = "logic/invariants"
SIZES = ("value_shape", "value_dim", "value_dim_name", "value_dim_bound", "value_bytes", "value_most_bytes")
"""The given relations whose rows depend on the sizes that the user sets."""
_PROFILES = "logic/profiles/"
# Only a request to plan gives these rows, so a model as it is loaded does not show what depends on them.
_OF_A_PLAN = ("plan_setting", "placement", "arena_size", "memory_neighbour", "listed_in_place", "listed_view")
# Compiled patterns read the relations that are declared beside these, in whatever files that is.
_READ_BY_PATTERNS = ("operands", "legal_match", "candidate", "value_shape")


@dataclass(frozen=True)
class RuleEdit:
    kind: str
    name: str
    """A rule's id, a row, or the name of a relation or a pattern."""
    relation: str
    old: str | None
    new: str | None
    place: str = field(compare=False)
    rules: tuple[Rule | None, Rule | None] = field(default=(None, None), compare=False)

    @property
    def action(self) -> str:
        return "added" if self.old is None else "removed" if self.new is None else "altered"

    def operator(self, program: Program) -> str | None:
        """The one that a row of a table is about."""
        rule, relation = self.rules[0] or self.rules[1], program.relations.get(self.relation)
        cells = zip(relation.columns, rule.row(), strict=False) if rule and rule.is_fact and relation else ()
        return next((str(cell) for column, cell in cells if column.name == "op"), None)

    @property
    def hinges_on(self) -> set[str]:
        """The edit is not put to the test where one of these relations has no rows."""
        old, new = self.rules
        if old and new:
            before, after = ({(x.relation, show(x)) for x in atoms(each.body)} for each in (old, new))
            return {relation for relation, _ in before ^ after}
        return {atom.relation for rule in self.rules if rule for atom in positive_atoms(rule.body)}

    @property
    def key(self) -> str:
        """The same in every format's rules, and in every process."""
        return digest(self.kind, self.relation, self.old, self.new, self.kind == PATTERN and self.name)


class Difference:
    def __init__(self, operators: str, sides: Sequence[Side], old: Rules, new: Rules) -> None:
        self.operators, self.sides, self.old, self.new = operators, sides, old, new
        self.programs = old.program, new.program
        self.common = {
            name
            for name, relation in old.program.relations.items()
            if name in new.program.relations and new.program.relations[name].kinds == relation.kinds
        }
        self.edits = [*self._declarations(), *self._rules(), *self._files(), *self._patterns()]
        self.edited = {edit.relation for edit in self.edits}

    @cached_property
    def uses(self) -> dict[str, set[str]]:
        return {name: self.old.uses[name] | self.new.uses[name] for name in {*self.old.uses, *self.new.uses}}

    @cached_property
    def users(self) -> dict[str, set[str]]:
        users = defaultdict(set)
        for name, used in self.uses.items():
            for each in used:
                users[each].add(name)
        return users

    @cached_property
    def downstream(self) -> set[str]:
        """The edited relations, and all that depends on them, our own parts included."""
        return reachable(self.users, self.edited)

    @cached_property
    def frontier(self) -> set[str]:
        """If both sides agree on these, they agree on everything."""
        lone = reachable(
            {name: self.users[name] for name in self.users if name not in self.common}, self.edited
        )
        return lone & self.common

    @cached_property
    def pairwise(self) -> set[str]:
        """Those that are too large to derive whole. One that is only there to be unfolded may be too."""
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
        sources = reachable(self.uses, [relation])
        return [edit for edit in self.edits if edit.relation in sources]

    @cached_property
    def of_plans(self) -> set[str]:
        """The relations whose rows depend on a plan that is being made or checked."""
        return reachable(self.users, _OF_A_PLAN)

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
        return risky_direction(relation, self.programs)

    def risks_of(self, edit: RuleEdit) -> set[str]:
        """The risky relations that depend on `edit`."""
        return reachable(self.users, [edit.relation]) & self.risky

    def bears_on_risk(self, edit: RuleEdit) -> bool:
        """Whether a risky relation, a plan or a rewrite depends on `edit`."""
        judged = {*self.risky, PLAN, MATCHES, PRUNED, REWRITTEN}
        return not judged.isdisjoint(reachable(self.users, [edit.relation]))

    def hybrid(self, applied: Collection[RuleEdit]) -> Program | None:
        """The old rules with some of the edits. A relation that only one side has keeps all its rules."""
        old, new = self.programs
        if old.relations.keys() & new.relations.keys() - self.common:
            return None
        pairs = [
            edit.rules
            for edit in self.edits
            if (edit in applied if edit.relation in self.common else edit.old is None)
        ]
        gone = {id(rule) for rule, _ in pairs}
        rules = [*(rule for rule in old.rules if id(rule) not in gone), *(rule for _, rule in pairs if rule)]
        if unstratified([rule for rule in rules if not rule.is_fact]):
            return None
        unread = {x.relation for x in self.edits if x.kind == FILE and x not in applied}
        directives = [
            *(x for x in old.directives if x.relation in unread or x.relation not in new.relations),
            *(x for x in new.directives if x.relation not in unread),
        ]
        return replace(new, relations={**old.relations, **new.relations}, rules=rules, directives=directives)

    def _declarations(self) -> Iterator[RuleEdit]:
        def spelled(program: Program, name: str) -> str | None:
            relation = program.relations.get(name)
            return f".decl {signature(relation)}{' .input' * (name in program.inputs)}" if relation else None

        old, new = self.programs
        for name, relation in {**old.relations, **new.relations}.items():
            if name not in self.common or (name in old.inputs) != (name in new.inputs):
                place = self._shown(relation.place)
                yield RuleEdit(DECLARATION, name, name, spelled(old, name), spelled(new, name), place)

    def _shown(self, place: object) -> str:
        return self.sides[1].shown(self.sides[0].shown(str(place)))

    def _rules(self) -> Iterator[RuleEdit]:
        # Most rules are written alike, and are never put into canonical form.
        written = [{show_rule(rule, str): rule for rule in each.rules} for each in self.programs]
        heads = {
            written[side][text].head.relation
            for side in (0, 1)
            for text in written[side].keys() - written[1 - side].keys()
        }
        for relation in sorted(heads):
            old, new = (
                {canonical(rule): rule for rule in each.rules if rule.head.relation == relation}
                for each in self.programs
            )
            for before, after in _paired(
                [old[x] for x in old if x not in new], [new[x] for x in new if x not in old]
            ):
                rule = after or before
                assert rule is not None
                kind, name = (ROW, show_rule(rule)) if rule.is_fact else (RULE, rule.id)
                old_text, new_text = (show_rule(each) if each else None for each in (before, after))
                yield RuleEdit(
                    kind, name, relation, old_text, new_text, self._shown(rule.place), (before, after)
                )

    def _files(self) -> Iterator[RuleEdit]:
        def content(rules: Rules, name: str) -> str:
            files = [file_digest(path) for relation, path in rules.users_inputs if relation == name]
            inputs = [x for x in rules.program.directives if x.action == "input" and x.relation == name]
            return digest(files, [{**x.options, "filename": ""} for x in inputs])

        old, new = (
            {name: content(each, name) for name, _ in each.users_inputs} for each in (self.old, self.new)
        )
        for name in sorted(name for name in old.keys() & new.keys() if old[name] != new[name]):
            yield RuleEdit(FILE, name, name, old[name], new[name], "")

    def _patterns(self) -> Iterator[RuleEdit]:
        """What compiled rules do not show: constants and replacements."""
        old, new = self.old.pattern_digests, self.new.pattern_digests
        for name in sorted({*old, *new}):
            if old.get(name) != new.get(name):
                yield RuleEdit(PATTERN, name, "candidate", old.get(name), new.get(name), "")


def _paired(removed: list[Rule], added: list[Rule]) -> Iterator[tuple[Rule | None, Rule | None]]:
    """A rule is altered if it keeps the id that it was given, or most of its text."""

    def likeness(pair: tuple[Rule, Rule]) -> float:
        before, after = pair
        is_named = not re.fullmatch(rf"{re.escape(before.head.relation)}\.\d+", before.id)
        return SequenceMatcher(None, show_rule(before), show_rule(after)).ratio() + (
            is_named and before.id == after.id
        )

    pairs = product([x for x in removed if not x.is_fact], [x for x in added if not x.is_fact])
    taken: set[int] = set()
    for pair in sorted(pairs, key=likeness, reverse=True):
        if likeness(pair) > 0.6 and taken.isdisjoint(map(id, pair)):
            taken.update(map(id, pair))
            yield pair
    yield from ((rule, None) for rule in removed if id(rule) not in taken)
    yield from ((None, rule) for rule in added if id(rule) not in taken)


def differences(old: Side, new: Side) -> list[Difference]:
    """One for each format. The patterns are compiled only if they, or what they read, have changed."""
    plain = [difference(table, old.without_patterns(), new.without_patterns()) for table in operator_tables()]
    old_files, new_files = _pattern_files(old), _pattern_files(new)
    words = {
        word for path in new_files if path.suffix == ".dl" for word in re.findall(r"\w+", read_text(path))
    }
    if _digests(old_files) == _digests(new_files) and not any(_reaches_patterns(x, words) for x in plain):
        return plain
    return [difference(table, old, new) for table in operator_tables()]


def _reaches_patterns(found: Difference, words: set[str]) -> bool:
    """Whether a pattern may read an edited relation. `words` are those in the patterns' own rule files."""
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
    """Edits to the invariants and to the graphs of a search. No model shows them."""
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
        yield RuleEdit(FILE, name, "", programs[0].get(name), programs[1].get(name), "")


def edits_of_other_profiles(old: Side, new: Side) -> Iterator[RuleEdit]:
    """Edits to the profiles that neither side uses. Nothing tries these, but they are a change."""
    files = [
        {path.stem: file_digest(path) for path in home_of(side.paths).glob(f"{_PROFILES}*.dl")}
        for side in (old, new)
    ]
    for name in sorted(
        {name for name, _ in files[0].items() ^ files[1].items()} - {old.profile, new.profile}
    ):
        sides = (
            replace(side, profile=name if name in own else "default", patterns=())
            for side, own in zip((old, new), files, strict=True)
        )
        yield from (
            edit
            for edit in difference(FORMATS.default.name, *sides).edits
            if edit.place.startswith(_PROFILES)
        )


def difference(operators: str, old: Side, new: Side) -> Difference:
    return _difference(operators, (old, new), old.rules(operators), new.rules(operators))


_difference = lru_cache(maxsize=8)(Difference)
