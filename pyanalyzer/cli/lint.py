"""The `lint` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from pyanalyzer.cli.options import common, many_models
from pyanalyzer.cli.options.model import FunctionFiles, InputShapes, ScheduleFile
from pyanalyzer.cli.options.parsers import chosen_format
from pyanalyzer.cli.output import text
from pyanalyzer.cli.output.progress import show_count
from pyanalyzer.cli.output.status import exit_with_answer
from pyanalyzer.lint.examples import example_policy


class LintFormat(StrEnum):
    """The ways to print what a policy finds."""

    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


def _print_example(name: str | None) -> None:
    if name is not None:
        text.print_lines(example_policy(name).splitlines())
        raise Exit


def lint(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Models, folders, globs and batch runs.")],
    rules: Annotated[
        list[Path], Option("--rules", metavar="POLICY", help="A file or folder of rules; repeatable.")
    ],
    waivers: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Accept these rows, each for a reason.")
    ] = None,
    why: Annotated[bool, Option("--why", help="Prove the violations, and list each undecided row.")] = False,
    format: Annotated[LintFormat | None, Option(help="By default text.")] = None,
    example: Annotated[
        str | None,
        Option(
            metavar="operators|tensors|arena",
            callback=_print_example,
            is_eager=True,
            help="Print an example policy, and do nothing else.",
        ),
    ] = None,
    config: common.ConfigFile = None,
    dims: common.Dims = None,
    shapes: InputShapes = None,
    bounds: common.Bounds = None,
    functions: FunctionFiles = None,
    keep_going: common.KeepGoing = False,
    schedule: ScheduleFile = None,
    jobs: common.Jobs = None,
    scheduler: many_models.Scheduler = None,
    profile: common.Profile = "default",
    engine: common.Engine = "auto",
    max_seconds: many_models.SecondsPerModel = None,
    max_memory: many_models.MemoryPerProcess = None,
    as_json: common.Json = False,
) -> None:
    """Check models against a policy of rules. The status is 0 if clean, 1 if violated, and 3 if undecided."""
    from pyanalyzer.batch.progress import Progress
    from pyanalyzer.lint.api import lint_models

    chosen = chosen_format(format, as_json)
    options = many_models.model_options(
        dims=dims,
        shapes=shapes,
        bounds=bounds,
        functions=functions,
        keep_going=keep_going,
        schedule=schedule,
        max_seconds=max_seconds,
        max_memory=max_memory,
    )
    many_models.silence_cluster(scheduler)
    report = lint_models(
        paths,
        rules,
        waivers=waivers,
        why=why,
        config=config,
        profile=profile,
        engine=engine,
        jobs=jobs,
        scheduler=scheduler,
        progress=Progress(show_count),
        **options,
    )
    if chosen == LintFormat.JSON:
        text.print_json(report.data)
    else:
        text.print_paragraph(report.markdown() if chosen == LintFormat.MARKDOWN else str(report))
    exit_with_answer(report.is_clean)
