"""Commands about rules, which need no model."""

import re
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from pyanalyzer.cli import display
from pyanalyzer.cli.options import (
    Engine,
    Examples,
    FileOutput,
    Json,
    MaxMemory,
    MaxSeconds,
    Profile,
    Rules,
    SearchSeconds,
)
from pyanalyzer.engines.limits import SEARCH_SECONDS, Limits
from pyanalyzer.errors import AnalyzerError, InputError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.util.files import new_file, recording_reads, refuse_to_replace
from pyanalyzer.util.messages import printable

Operators = Annotated[str, Option(metavar="FORMAT", help="Whose table of operators to use.")]


def export(
    relations: Annotated[
        list[str] | None,
        Argument(
            metavar="[RELATION]...", help="What to output; by default all that is derived, but closures."
        ),
    ] = None,
    output: FileOutput = None,
    rules: Rules = None,
    profile: Profile = "default",
    operators: Operators = FORMATS.default.name,
) -> None:
    """Write one flat program, for `souffle -F FACTS -D OUT` on a fact folder."""
    from pyanalyzer.core.rulebook import load_rules
    from pyanalyzer.engines.export import export_program

    if output:
        _refuse_to_replace_rules([output], operators, profile, rules or [])
    program = load_rules(operators, profile, rules or ())
    usual = [
        name
        for name, each in program.relations.items()
        if name in program.derived and "magic" not in each.hints
    ]
    text = export_program(program, relations or usual)
    if output:
        with new_file(output) as scratch:
            scratch.write_text(text, encoding="utf-8")
        display.tell(f"wrote {output}")
    else:
        sys.stdout.write(text)


def _refuse_to_replace_rules(outputs: list[Path], operators: str, profile: str, rules: list[Path]) -> None:
    from pyanalyzer.core.input_files import files_of_program
    from pyanalyzer.core.rulebook import load_rules

    with recording_reads() as read:
        program = load_rules(operators, profile, rules)
    for output in outputs:
        refuse_to_replace(output, read | files_of_program(program))


def run(
    program: Annotated[Path, Argument(metavar="PROGRAM.dl", help="With its own .input and .output lines.")],
    fact_dir: Annotated[Path, Option("-F", "--fact-dir", metavar="DIR", help="Where inputs are.")] = Path(),
    output_dir: Annotated[
        Path, Option("-D", "--output-dir", metavar="DIR", help="Where outputs go; - prints them.")
    ] = Path(),
    engine: Engine = "auto",
    max_seconds: MaxSeconds = Limits.seconds,
    max_memory: MaxMemory = Limits.megabytes,
) -> None:
    """Run a program on its own, with Soufflé's file conventions and none of the built-in rules."""
    from pyanalyzer.datalog.strings import encode
    from pyanalyzer.engines.solver import Solver
    from pyanalyzer.engines.standalone import run_program

    solver = Solver(engine, Limits(max_seconds, max_memory))
    for text in run_program(program, fact_dir, None if output_dir == Path("-") else output_dir, solver):
        if sys.stdout.isatty():
            text = re.sub(r"[^\t\n]+", lambda cell: printable(cell[0]), text)
        sys.stdout.buffer.write(encode(text))


def list_relations(
    rules: Rules = None,
    profile: Profile = "default",
    operators: Operators = FORMATS.default.name,
    markdown: Annotated[bool, Option("--markdown", help="Print a reference page.")] = False,
    as_json: Json = False,
) -> None:
    """Show every relation, with its columns and its comment."""
    from pyanalyzer.core.rulebook import load_rules
    from pyanalyzer.datalog import reference

    if as_json and markdown:
        raise InputError("--json and --markdown contradict each other")
    program = load_rules(operators, profile, rules or ())
    if as_json:
        display.write_json(reference.as_data(program))
    else:
        display.print_lines(reference.as_markdown(program) if markdown else reference.as_text(program))


def test(
    paths: Annotated[
        list[Path] | None, Argument(metavar="[CASES]...", help="TOML files or folders; by default ours.")
    ] = None,
    rules: Rules = None,
    coverage: Annotated[bool, Option("--coverage", help="List the rules that never fire.")] = False,
    mutate: Annotated[bool, Option("--mutate", help="List the deletions that no case notices.")] = False,
    engine: Annotated[
        str, Option(metavar="auto|clingo|souffle", help="auto runs each case on both.")
    ] = "auto",
    as_json: Json = False,
) -> None:
    """Run rule tests. With --rules, coverage and mutation look at those rules only."""
    from pyanalyzer.ruletests.suite import run_suite

    report = run_suite(paths or (), rules or (), engine, coverage=coverage, mutate=mutate)
    if as_json:
        display.write_json(asdict(report))
    else:
        display.print_lines(report.lines())
    raise Exit(0 if report.is_clean else 1)


def search(
    nodes: Annotated[int, Argument(metavar="N", help="The most nodes in a graph.")],
    rules: Rules = None,
    profile: Profile = "default",
    operators: Operators = FORMATS.default.name,
    search_seconds: SearchSeconds = SEARCH_SECONDS,
    output: Examples = None,
    as_json: Json = False,
) -> None:
    """Look for the smallest graph on which a violation_* relation has a row."""
    from pyanalyzer.audit.invariants import break_invariants
    from pyanalyzer.audit.messages import search_lines

    if output:
        written = [output / name for name in ("facts", "graph.dot", "case.toml")]
        _refuse_to_replace_rules(written, operators, profile, rules or [])
    found = break_invariants(nodes, operators, profile, rules or (), search_seconds, output)
    if as_json:
        display.write_json(asdict(found))
    else:
        display.print_lines(search_lines(found))
    raise Exit(1 if found.graph else 0 if found.is_settled else AnalyzerError.exit_status)
