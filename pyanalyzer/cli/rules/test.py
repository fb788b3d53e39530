"""The `rules test` command."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pyanalyzer.cli.options import common
from pyanalyzer.cli.output import text
from pyanalyzer.cli.output.status import exit_with_answer


def test(
    paths: Annotated[
        list[Path] | None, Argument(metavar="[CASES]...", help="TOML files or folders; by default ours.")
    ] = None,
    rules: common.Rules = None,
    coverage: Annotated[bool, Option("--coverage", help="List the rules that never fire.")] = False,
    mutate: Annotated[bool, Option("--mutate", help="List the deletions that no case notices.")] = False,
    engine: Annotated[
        str, Option(metavar="auto|clingo|souffle", help="auto runs each case on both.")
    ] = "auto",
    as_json: common.Json = False,
) -> None:
    """Run rule tests. With --rules, coverage and mutation look at those rules only."""
    from pyanalyzer.ruletests.suite import run_suite

    report = run_suite(paths or (), rules or (), engine, coverage=coverage, mutate=mutate)
    if as_json:
        text.print_json(asdict(report))
    else:
        text.print_lines(report.lines())
    exit_with_answer(report.is_clean)
