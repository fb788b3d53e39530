"""Commands about rules, which need no model."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from pyanalyzer.cli.options import Engine, MaxMemory, MaxSeconds, Profile, Rules
from pyanalyzer.engines.limits import Limits
from pyanalyzer.files import new_file

app = Typer(help="List, test, export and run rules.", no_args_is_help=True, rich_markup_mode=None)

Operators = Annotated[str, Option(metavar="FORMAT", help="Whose table of operators to use.")]


@app.command()
def export(
    relations: Annotated[
        list[str] | None, Argument(help="What to output; by default every derived relation.")
    ] = None,
    output: Annotated[Path | None, Option("-o", "--output", metavar="FILE")] = None,
    rules: Rules = None,
    profile: Profile = "default",
    operators: Operators = "onnx",
) -> None:
    """Write one flat program, for `souffle -F FACTS -D OUT` on a fact folder."""
    from pyanalyzer.engines.export import export_program
    from pyanalyzer.rulebook import load_rules

    program = load_rules(operators, profile, rules or ())
    text = export_program(
        program, relations or [name for name in program.relations if name not in program.inputs]
    )
    if output:
        with new_file(output) as scratch:
            scratch.write_text(text, encoding="utf-8")
    else:
        sys.stdout.write(text)


@app.command()
def run(
    program: Annotated[Path, Argument(metavar="PROGRAM.dl")],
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
    from pyanalyzer.engines.solving import Solver
    from pyanalyzer.engines.standalone import run_program

    solver = Solver(engine, Limits(max_seconds, max_memory))
    for text in run_program(program, fact_dir, None if output_dir == Path("-") else output_dir, solver):
        sys.stdout.buffer.write(encode(text))
