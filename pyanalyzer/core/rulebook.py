"""The rules that apply to a model: ours, the table of its format, a profile, then the user's."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache, lru_cache, partial
from pathlib import Path
from zlib import crc32

from pyanalyzer.datalog.parser import parse_program
from pyanalyzer.datalog.program import Program, assemble, read_unit
from pyanalyzer.datalog.syntax import Relation, Rule, Statement
from pyanalyzer.errors import InputError
from pyanalyzer.util.cache import remembered
from pyanalyzer.util.files import PathLike, files_in, read_bytes, read_text

NODE, VALUE, GRAPH = "Node", "Value", "Graph"
NAME_RELATIONS = {NODE: "node_name", VALUE: "value_name", GRAPH: "graph_name"}

# facts/ and logic/ are inside the package in a wheel, and beside it in a checkout.
HOME = next(folder for folder in Path(__file__).parents if (folder / "facts" / "schema.dl").is_file())
_RESERVED_NAMES = HOME / "logic" / "reserved_names.txt"
_LOADED_APART = ("profiles", "invariants")
"""The folders of logic/ that are loaded only on request."""
_outside_tables: dict[str, Path] = {}
_MOST_KEPT = 32
_kept: dict[object, tuple[Program, dict[Path, bytes]]] = {}


def add_operator_tables(name: str, folder: Path) -> None:
    """Make known the operator tables of a format that keeps them outside facts/."""
    _outside_tables[name] = folder
    operator_tables.cache_clear()


@cache
def operator_tables() -> list[str]:
    """List the formats that have operator tables."""
    return sorted({*(path.parent.name for path in HOME.glob("facts/*/*.dl")), *_outside_tables})


@cache
def profiles(home: Path = HOME) -> list[str]:
    return ["default", *sorted(path.stem for path in home.glob("logic/profiles/*.dl"))]


def is_home(path: Path) -> bool:
    """Whether it holds a whole set of rules, as a checkout does."""
    return (path / "facts" / "schema.dl").is_file() and (path / "logic").is_dir()


def home_of(paths: Iterable[PathLike]) -> Path:
    return next((Path(path) for path in reversed(list(paths)) if is_home(Path(path))), HOME)


def load_rules(operators: str, profile: str = "default", paths: Iterable[PathLike] = ()) -> Program:
    """`paths` are the user's rule files, or folders of them; each builds on what comes before it.

    A folder with facts/ and logic/ takes the place of ours. A program is kept until one of its files changes.
    """
    home = home_of(paths := list(paths))
    if profile not in profiles(home):
        raise InputError(f"unknown profile {profile!r}; choose from {', '.join(profiles(home))}")
    if operators not in (known := [*operator_tables(), "none"]):
        raise InputError(f"unknown operator table {operators!r}; choose from {', '.join(known)}")
    if not paths:
        return _our_program(operators, profile)
    files = [file for path in map(Path, paths) if not is_home(path) for file in files_in(path, "*.dl")]
    built_in = _files(home, operators) + [home / "logic" / "profiles" / f"{profile}.dl"] * (
        profile != "default"
    )
    key = operators, profile, Path.cwd(), *(built_in if home != HOME else ()), *files
    program, texts = _kept.pop(key, None) or (None, {})
    if program is None or not all(
        path.is_file() and read_bytes(path) == text for path, text in texts.items()
    ):
        # Including one of our files, say to run the same file on plain Soufflé, adds nothing.
        ours = {path.resolve() for path in _files(HOME, operators)}
        seen = ours | {path.resolve() for path in built_in}
        base = _our_program(operators, profile) if home == HOME else _program(home, operators, profile)
        program = assemble([read_unit(file, seen) for file in files], base=base) if files else base
        texts = {path: read_bytes(path) for path in seen - ours}
    _kept[key] = program, texts
    if len(_kept) > _MOST_KEPT:
        del _kept[next(iter(_kept))]
    return program


@cache
def schema(operators: str) -> dict[str, Relation]:
    """The relations that a model gives."""
    program = load_rules(operators)
    return {name: relation for name, relation in program.relations.items() if name in program.inputs}


@cache
def providers_of(operators: str) -> dict[str, str]:
    """Say who provides each given relation: "model", "request", or the name of a computation."""
    providers = {}
    for each in load_rules(operators).directives:
        if each.action == "input":
            if "provider" not in each.options:
                raise each.place.error("say who gives this relation, as in .input name(provider=model)")
            providers[each.relation] = each.options["provider"]
    return providers


def search_program(home: Path, name: str) -> Path:
    """Find one of the answer-set programs, wherever in logic/ it lies."""
    found = sorted(home.glob(f"logic/**/{name}"))
    if not found:
        raise InputError(f"{home / 'logic'} has no {name}")
    return found[0]


def rule_files(program: Program) -> set[Path]:
    places = [each.place for items in (program.rules, program.relations.values()) for each in items]
    return set(map(Path, {place.file for place in places}))


def is_built_in(rule: Rule) -> bool:
    path = HOME / rule.place.file
    return (
        rule.place.file.startswith(("logic/", "facts/"))
        and path.is_file()
        and rule.place.text in read_text(path)
    )


def _files(home: Path, operators: str) -> list[Path]:
    given = sorted(home.glob("facts/*.dl"), key=lambda path: (path.stem != "schema", path))
    tables = _outside_tables.get(operators, home / "facts" / operators)
    logic = (path for path in home.glob("logic/**/*.dl") if path.parent.name not in _LOADED_APART)
    return [*given, *sorted(tables.glob("*.dl")), *sorted(logic)]


def _statements(home: Path, path: Path) -> list[Statement]:
    shown = (path.relative_to(home) if path.is_relative_to(home) else path).as_posix()
    text = read_text(path)
    return read_unit(path, set(), shown) if "include" in text and home != HOME else _parsed(text, shown)


# Formats, and revisions, have most of their files in common.
_parsed = lru_cache(maxsize=256)(parse_program)


def _program(home: Path, operators: str, profile: str) -> Program:
    unit = [statement for path in _files(home, operators) for statement in _statements(home, path)]
    units = [unit]
    if profile != "default":
        units.append(_statements(home, home / "logic" / "profiles" / f"{profile}.dl"))
    program = assemble(units, NAME_RELATIONS)
    reserved = re.sub("#.*", "", read_text(_RESERVED_NAMES)).split()
    return replace(program, yielding=frozenset(program.relations).difference(reserved))


@cache
def _our_program(operators: str, profile: str) -> Program:
    """Parsing and checking it would be half of a small command."""
    code = Path(__file__).parents[1]
    sources = [*_files(HOME, operators), *sorted(HOME.glob("logic/profiles/*.dl")), Path(__file__)]
    sources.append(_RESERVED_NAMES)
    sources += sorted(each for each in (code / "datalog").iterdir() if each.is_file())
    name = f"rules-{operators}-{profile}-{crc32(bytes(HOME)):08x}"
    return remembered(name, sources, partial(_program, HOME, operators, profile))
