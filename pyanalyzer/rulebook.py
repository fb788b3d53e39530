"""The rules that apply to a model: ours, the table of its format, a profile, then the user's."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from pathlib import Path

from pyanalyzer.datalog.program import Program, assemble, read_unit
from pyanalyzer.datalog.syntax import Relation, Rule, Statement
from pyanalyzer.errors import InputError
from pyanalyzer.files import PathLike, files_in, read_text

NODE, VALUE, GRAPH = "Node", "Value", "Graph"
NAME_RELATIONS = {NODE: "node_name", VALUE: "value_name", GRAPH: "graph_name"}

# facts/ and logic/ are inside the package in a wheel, and beside it in a checkout.
HOME = next(folder for folder in Path(__file__).parents if (folder / "facts" / "schema.dl").is_file())


@cache
def operator_tables() -> list[str]:
    return sorted({path.parent.name for path in HOME.glob("facts/*/*.dl")})


@cache
def profiles() -> list[str]:
    return ["default", *sorted(path.stem for path in HOME.glob("logic/profiles/*.dl"))]


def load_rules(operators: str = "onnx", profile: str = "default", paths: Iterable[PathLike] = ()) -> Program:
    """`paths` are the user's rule files, or folders of them; each overrides what comes before it."""
    if profile not in profiles():
        raise InputError(f"unknown profile {profile!r}; choose from {', '.join(profiles())}")
    if operators not in (known := [*operator_tables(), "none"]):
        raise InputError(f"unknown operator table {operators!r}; choose from {', '.join(known)}")
    ours = _our_program(operators, profile)
    files = [file for path in paths for file in files_in(Path(path), "*.dl")]
    if not files:
        return ours
    # Including one of our files, say to run the same file on plain Soufflé, adds nothing.
    seen = {path.resolve() for path in _our_files(operators)}
    return assemble([read_unit(file, seen) for file in files], base=ours)


@cache
def schema(operators: str = "onnx") -> dict[str, Relation]:
    """The relations that a model gives."""
    program = load_rules(operators)
    return {name: relation for name, relation in program.relations.items() if name in program.inputs}


def rule_files(program: Program) -> set[Path]:
    return {Path(each.place.file) for items in (program.rules, program.relations.values()) for each in items}


def is_built_in(rule: Rule) -> bool:
    path = HOME / rule.place.file
    return (
        rule.place.file.startswith(("logic/", "facts/"))
        and path.is_file()
        and rule.place.text in read_text(path)
    )


def _our_files(operators: str) -> list[Path]:
    given = sorted(HOME.glob("facts/*.dl"), key=lambda path: (path.stem != "schema", path))
    tables = sorted(HOME.glob(f"facts/{operators}/*.dl"))
    return [*given, *tables, *sorted(HOME.glob("logic/*.dl"))]


def _statements(path: Path) -> list[Statement]:
    return read_unit(path, set(), path.relative_to(HOME).as_posix())


@cache
def _our_program(operators: str, profile: str) -> Program:
    if profile != "default":
        overrides = _statements(HOME / "logic" / "profiles" / f"{profile}.dl")
        return assemble([overrides], base=_our_program(operators, "default"))
    unit = [statement for path in _our_files(operators) for statement in _statements(path)]
    return assemble([unit], NAME_RELATIONS)
