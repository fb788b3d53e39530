"""The conditions of patterns: the relations called `NAME_where` in the .dl file beside each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pyanalyzer.analyses.patterns.parse_cache import parsed_once
from pyanalyzer.analyses.patterns.reader import LoadedPattern
from pyanalyzer.core.pattern import Pattern, Spelling
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.datalog.namespaces import declared_in, renamed
from pyanalyzer.datalog.parser import PUBLIC
from pyanalyzer.datalog.program import Program, read_unit
from pyanalyzer.datalog.syntax import Relation, Rule, Statement
from pyanalyzer.util.names import fresh_name


def read_condition_files(
    patterns: Sequence[LoadedPattern], base: Program
) -> tuple[list[Statement], list[Statement]]:
    """Return the statements of the library's files of conditions, and those of the user's.

    A relation of the library is renamed if the user has one of the same name.
    """
    library, seen = _read_library_files(patterns)
    users: list[Statement] = []
    for loaded in patterns:
        if loaded.conditions and not loaded.is_built_in:
            users += read_unit(loaded.conditions, seen, loaded.conditions_label)
    taken = {*base.relations, *declared_in(users)}
    clashing = [name for name in declared_in(library) if name in taken]
    new_names = {name: fresh_name(f"{name}_library", taken) for name in clashing}
    return list(renamed(library, new_names)), users


def _read_library_files(patterns: Sequence[LoadedPattern]) -> tuple[list[Statement], set[Path]]:
    """Return the statements of the library's files of conditions, and the files that were read."""
    labels = {
        each.conditions: each.conditions_label for each in patterns if each.conditions and each.is_built_in
    }

    def read() -> tuple[list[Statement], set[Path]]:
        seen: set[Path] = set()  # one file may include that of another pattern, and each is read once
        return [each for path, label in labels.items() for each in read_unit(path, seen, label)], seen

    # A few patterns are parsed quickly, and every choice of them would leave an entry in the cache.
    if all(loaded.is_named for loaded in patterns):
        return read()
    files = sorted(path for folder in {path.parent for path in labels} for path in folder.glob("*.dl"))
    return parsed_once(labels, files, read)


def conditions_by_spelling(loaded: LoadedPattern, statements: Sequence[Statement]) -> list[list[Relation]]:
    """List the conditions that apply to each spelling of a pattern.

    A column names a value or a variable of the pattern, or else binds a new variable. A condition applies
    to the spellings that have all of the first kind.
    """
    pattern = loaded.pattern
    spelling_names = [_names_in(spelling) for spelling in pattern.spellings]
    known = set().union(*spelling_names)
    applying: list[list[Relation]] = [[] for _ in spelling_names]
    for condition in _conditions_of(loaded, statements):
        needed = {each.name for each in condition.columns if each.type in (NODE, VALUE) or each.name in known}
        missing = min((sorted(needed - names) for names in spelling_names), key=len)
        if missing:
            raise condition.place.error(
                f"the pattern {pattern.source} has no value {missing[0]} in every match"
            )
        _check_column_types(condition, pattern, needed)
        for names, conditions in zip(spelling_names, applying, strict=True):
            if needed <= names:
                conditions.append(condition)
    return applying


def evaluated_on_demand(statements: Sequence[Statement], conditions: Sequence[Relation]) -> list[Statement]:
    """Mark conditions so that they are tested for the candidates alone.

    A condition on two values would otherwise be derived for every pair of values in the model.
    """
    names = {condition.name for condition in conditions}
    heads = [statement.head.relation for statement in statements if isinstance(statement, Rule)]
    result: list[Statement] = []
    for statement in statements:
        if isinstance(statement, Relation) and statement.name in names and statement.hints <= {PUBLIC}:
            hint = "inline" if heads.count(statement.name) == 1 else "magic"
            result.append(replace(statement, hints=statement.hints | {hint}))
        else:
            result.append(statement)
    return result


def _names_in(spelling: Spelling) -> set[str]:
    return {*spelling.values, *spelling.variables}


def _conditions_of(loaded: LoadedPattern, statements: Sequence[Statement]) -> list[Relation]:
    """Find a pattern's conditions. Refuses a file that has only those of another name."""
    stem = f"{loaded.pattern.name}_where"
    relations = [statement for statement in statements if isinstance(statement, Relation)]
    own = [relation for relation in relations if f"{relation.name}_".startswith(f"{stem}_")]
    if not own:
        for relation in relations:
            if "_where_" in f"{relation.name}_" and relation.place.file == loaded.conditions_label:
                raise relation.place.error(
                    f"the pattern is named after its file, so call its condition {stem}"
                )
    return own


def _check_column_types(condition: Relation, pattern: Pattern, needed: set[str]) -> None:
    for column in condition.columns:
        is_value = any(column.name in spelling.values for spelling in pattern.spellings)
        expected = VALUE if is_value else "symbol"
        if column.name in needed and column.type != expected:
            raise condition.place.error(f"the column {column.name} must be of the type {expected}")
