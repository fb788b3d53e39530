"""The `rules run` command."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pyanalyzer.cli.options import common
from pyanalyzer.cli.output import text
from pyanalyzer.engines.limits import Limits
from pyanalyzer.util.messages import printable


def run(
    program: Annotated[Path, Argument(metavar="PROGRAM.dl", help="With its own .input and .output lines.")],
    fact_dir: Annotated[Path, Option("-F", "--fact-dir", metavar="DIR", help="Where inputs are.")] = Path(),
    output_dir: Annotated[
        Path, Option("-D", "--output-dir", metavar="DIR", help="Where outputs go; - prints them.")
    ] = Path(),
    engine: common.Engine = "auto",
    max_seconds: common.MaxSeconds = Limits.seconds,
    max_memory: common.MaxMemory = Limits.megabytes,
) -> None:
    """Run a program on its own, with Soufflé's file conventions and none of the built-in rules."""
    from pyanalyzer.datalog.strings import encode
    from pyanalyzer.engines.solver import Solver
    from pyanalyzer.engines.standalone import run_program

    solver = Solver(engine, Limits(max_seconds, max_memory))
    folder = None if output_dir == Path("-") else output_dir
    for table in run_program(program, fact_dir, folder, solver):
        out = text.result_stream()
        if out.isatty():  # a pipe gets the very bytes that Soufflé would print
            table = re.sub(r"[^\t\n]+", lambda cell: printable(cell[0]), table)
        out.buffer.write(encode(table))
