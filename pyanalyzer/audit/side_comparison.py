"""Compare two sides as a whole: the rules of each format, the patterns, the profiles and the invariants."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from pyanalyzer.analyses.patterns.library import CHOICE
from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.audit.difference import Difference, difference
from pyanalyzer.audit.rule_edits import FILE, RuleEdit
from pyanalyzer.audit.sides import PATTERNS, Side
from pyanalyzer.batch.digests import file_digest
from pyanalyzer.core.rulebook import home_of, operator_tables
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.util.files import read_text

INVARIANTS = "logic/invariants"
_PROFILES = "logic/profiles/"


def differences(old: Side, new: Side) -> list[Difference]:
    """Compare two sides for each format. Patterns are compiled only if they or what they read changed."""
    plain = [difference(table, old.without_patterns(), new.without_patterns()) for table in operator_tables()]
    old_files, new_files = _pattern_files(old), _pattern_files(new)
    words = {word for path in new_files if path.suffix == ".dl" for word in _words_in_rules(path)}
    if _digests(old_files) == _digests(new_files) and not any(_reaches_patterns(x, words) for x in plain):
        return plain
    return [difference(table, old, new) for table in operator_tables()]


def _words_in_rules(path: Path) -> list[str]:
    """List the words of a rule file outside its strings and comments, whose English may name a relation."""
    code = re.sub(r'"(?:\\.|[^"\\])*"|//[^\n]*|/\*.*?\*/', " ", read_text(path), flags=re.DOTALL)
    return re.findall(r"\w+", code)


def _reaches_patterns(found: Difference, words: set[str]) -> bool:
    """Say whether a pattern may read an edited relation. `words` are those in the patterns' rule files."""
    relations = found.programs[1].relations
    beside = ANALYSES.pattern_compiler.reads_beside
    files = {relations[name].place.file for name in beside if name in relations}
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
