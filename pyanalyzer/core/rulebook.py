"""Load the rules for a model: the built-in ones, its format's operator tables, a profile, then the user's.

A "home" is a folder that holds a whole set of rules, in facts/ and logic/. `HOME` is the built-in one.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from pyanalyzer.core.rule_text import TEXT_LABEL, RuleText, is_rule_text
from pyanalyzer.datalog.parser import parse_program
from pyanalyzer.datalog.program import Program, assemble, read_unit
from pyanalyzer.datalog.syntax import Relation, Rule, Statement
from pyanalyzer.errors import InputError
from pyanalyzer.util.cache import remembered
from pyanalyzer.util.files import PathLike, files_in, read_bytes, read_text

NODE, VALUE, GRAPH = "Node", "Value", "Graph"
NAME_RELATIONS = {NODE: "node_name", VALUE: "value_name", GRAPH: "graph_name"}
"""For each type of id, the relation that gives the names of those ids."""

# facts/ and logic/ are inside the package in a wheel, and beside it in a checkout.
HOME = next(folder for folder in Path(__file__).parents if (folder / "facts" / "schema.dl").is_file())
_RESERVED_NAMES = HOME / "logic" / "reserved_names.txt"
_OPTIONAL_FOLDERS = ("profiles", "invariants")
"""The folders of logic/ that are loaded only on request."""
_MAX_CACHED_PROGRAMS = 32


class _CachedProgram(NamedTuple):
    """A program with users' rules in it, and the content that their files had when it was read."""

    program: Program
    contents: dict[Path, bytes]

    def is_current(self) -> bool:
        return all(path.is_file() and read_bytes(path) == data for path, data in self.contents.items())


_external_tables: dict[str, Path] = {}
_cached_programs: dict[object, _CachedProgram] = {}
"""The most recently used one comes last."""


def add_operator_tables(name: str, folder: Path) -> None:
    """Register the operator tables of a format that keeps them outside facts/."""
    _external_tables[name] = folder
    operator_tables.cache_clear()


@cache
def operator_tables() -> list[str]:
    """List the formats that have operator tables."""
    return sorted({*(path.parent.name for path in HOME.glob("facts/*/*.dl")), *_external_tables})


@cache
def profiles(home: Path = HOME) -> list[str]:
    """List the names that `--profile` accepts."""
    return ["default", *sorted(path.stem for path in home.glob("logic/profiles/*.dl"))]


def is_home(path: Path) -> bool:
    """Say whether a folder holds a whole set of rules, as a checkout does."""
    return (path / "facts" / "schema.dl").is_file() and (path / "logic").is_dir()


def home_of(paths: Iterable[PathLike]) -> Path:
    """Return the last of the user's paths that holds a whole set of rules, or else the built-in home."""
    for path in reversed(list(paths)):
        if not is_rule_text(path) and is_home(Path(path)):
            return Path(path)
    return HOME


def load_rules(operators: str, profile: str = "default", paths: Iterable[PathLike] = ()) -> Program:
    """Return the checked program for the operator tables of one format.

    `paths` are the user's rule files, folders of them or texts, and each builds on what comes before it. A
    folder with facts/ and logic/ replaces the built-in rules. A program is cached until a file of it changes.
    """
    paths = list(paths)
    home = home_of(paths)
    if profile not in profiles(home):
        raise InputError(f"unknown profile {profile!r}; choose from {', '.join(profiles(home))}")
    known_tables = [*operator_tables(), "none"]
    if operators not in known_tables:
        raise InputError(f"unknown operator table {operators!r}; choose from {', '.join(known_tables)}")
    if not paths:
        return _built_in_program(operators, profile)

    user_files = _user_files(paths)
    home_files = [*_default_files(home, operators), *_profile_files(home, profile)]
    key = (operators, profile, Path.cwd(), *home_files, *user_files)
    cached = _cached_programs.pop(key, None)
    if cached is None or not cached.is_current():
        cached = _read_with_user_files(home, operators, profile, user_files)
    _cached_programs[key] = cached
    if len(_cached_programs) > _MAX_CACHED_PROGRAMS:
        del _cached_programs[next(iter(_cached_programs))]
    return cached.program


@cache
def schema(operators: str) -> dict[str, Relation]:
    """Return the given relations, which are those that a fact folder holds."""
    program = load_rules(operators)
    return {name: relation for name, relation in program.relations.items() if name in program.inputs}


@cache
def providers_of(operators: str) -> dict[str, str]:
    """Say who provides each given relation: "model", "request", or the name of a computation."""
    providers = {}
    for directive in load_rules(operators).directives:
        if directive.action != "input":
            continue
        if "provider" not in directive.options:
            raise directive.place.error("say who gives this relation, as in .input name(provider=model)")
        providers[directive.relation] = directive.options["provider"]
    return providers


def search_program(home: Path, name: str) -> Path:
    """Find one of the answer-set programs, wherever in logic/ it lies."""
    found = sorted(home.glob(f"logic/**/{name}"))
    if not found:
        raise InputError(f"{home / 'logic'} has no {name}")
    return found[0]


def rule_files(program: Program) -> set[Path]:
    """Return the files that hold the program's rules and declarations, named as messages name them."""
    files = {rule.place.file for rule in program.rules}
    files.update(relation.place.file for relation in program.relations.values())
    return set(map(Path, files))


def is_built_in(rule: Rule) -> bool:
    """Say whether a rule is built in. In a user's copy of the rules, this goes by the rule's first line."""
    if not rule.place.file.startswith(("logic/", "facts/")):
        return False
    path = HOME / rule.place.file
    return path.is_file() and rule.place.text in read_text(path)


def _user_files(paths: Iterable[PathLike]) -> list[Path | RuleText]:
    """List the user's rule files and texts, in the order in which they build on each other."""
    files: list[Path | RuleText] = []
    texts = 0
    for path in paths:
        if is_rule_text(path):
            texts += 1
            files.append(RuleText(str(path), TEXT_LABEL if texts == 1 else f"<rules{texts}>"))
        elif not is_home(Path(path)):
            files += files_in(Path(path), "*.dl")
    return files


def _default_files(home: Path, operators: str) -> list[Path]:
    """List the files that every profile loads: given relations, operator tables, then analyses."""
    given = sorted(home.glob("facts/*.dl"), key=lambda path: (path.stem != "schema", path))
    tables = _external_tables.get(operators, home / "facts" / operators)
    logic = (path for path in home.glob("logic/**/*.dl") if path.parent.name not in _OPTIONAL_FOLDERS)
    return [*given, *sorted(tables.glob("*.dl")), *sorted(logic)]


def _profile_files(home: Path, profile: str) -> list[Path]:
    if profile == "default":
        return []
    return [home / "logic" / "profiles" / f"{profile}.dl"]


def _read_with_user_files(
    home: Path, operators: str, profile: str, user_files: Sequence[Path | RuleText]
) -> _CachedProgram:
    """Add the user's files to the rules of a home, and note the content of each file that can change."""
    program = _built_in_program(operators, profile) if home == HOME else _read_home(home, operators, profile)
    # A user's file may include a built-in one, so that it also runs on plain Soufflé. That adds nothing here.
    built_in = {path.resolve() for path in _default_files(HOME, operators)}
    home_files = [*_default_files(home, operators), *_profile_files(home, profile)]
    seen = built_in | {path.resolve() for path in home_files}
    if user_files:
        units = [
            read_unit(file, seen) if isinstance(file, Path) else list(file.statements(seen))
            for file in user_files
        ]
        program = assemble(units, base=program)
    return _CachedProgram(program, {path: read_bytes(path) for path in seen - built_in})


@cache
def _built_in_program(operators: str, profile: str) -> Program:
    """Load the built-in rules through a cache on disk. Parsing them would be half of a small command."""
    datalog_package = Path(__file__).parents[1] / "datalog"
    sources = [
        *_default_files(HOME, operators),
        *sorted(HOME.glob("logic/profiles/*.dl")),
        _RESERVED_NAMES,
        Path(__file__),
        *sorted(path for path in datalog_package.iterdir() if path.is_file()),
    ]
    name = f"rules-{operators}-{profile}-{crc32(bytes(HOME)):08x}"
    return remembered(name, sources, lambda: _read_home(HOME, operators, profile).compacted())


def _read_home(home: Path, operators: str, profile: str) -> Program:
    """Parse and check the rules of a home. The profile is a unit of its own, so that it can override."""
    default_unit: list[Statement] = []
    for path in _default_files(home, operators):
        default_unit += _read_home_file(home, path)
    profile_units = [_read_home_file(home, path) for path in _profile_files(home, profile)]
    program = assemble([default_unit, *profile_units], NAME_RELATIONS)
    reserved = re.sub("#.*", "", read_text(_RESERVED_NAMES)).split()
    return replace(program, yielding=frozenset(program.relations).difference(reserved))


def _read_home_file(home: Path, path: Path) -> list[Statement]:
    shown = (path.relative_to(home) if path.is_relative_to(home) else path).as_posix()
    text = read_text(path)
    if home != HOME and "include" in text:  # no built-in file includes another, but a user's copy may
        statements = read_unit(path, set(), shown)
    else:
        statements = _parse_cached(text, shown)
    return [_whole_by_default(each) if isinstance(each, Relation) else each for each in statements]


def _whole_by_default(relation: Relation) -> Relation:
    """Have a built-in relation derived whole, unless it is marked `magic` or `inline`.

    Most grow only linearly with the model, so a copy for each bound use would cost more than it saves.
    """
    if relation.hints & {"magic", "inline"}:
        return relation
    return replace(relation, hints=relation.hints | {"no_magic"})


# The programs of different formats, and of different revisions, have most of their files in common.
_parse_cached = lru_cache(maxsize=256)(parse_program)
