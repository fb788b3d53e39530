"""The `batch` command."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pyanalyzer.cli.options import common, many_models
from pyanalyzer.cli.options.destinations import folder_to_write
from pyanalyzer.cli.options.model import FunctionFiles, InputShapes, ScheduleFile
from pyanalyzer.cli.output import text
from pyanalyzer.cli.output.progress import show_count
from pyanalyzer.cli.output.status import exit_with_answer
from pyanalyzer.util.messages import counted

if TYPE_CHECKING:
    from pyanalyzer.batch.progress import Progress

_MOST_FAILURES = 10
"""How many failed models are listed."""


def batch(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Models, folders of them, and globs.")],
    output: Annotated[
        Path,
        Option(
            "-o", "--output", metavar="RUN", parser=folder_to_write, help="A new folder, or a run to resume."
        ),
    ],
    analyses: Annotated[
        common.Strings,
        Option("--analysis", metavar="NAME", help="Run this analysis, as in --analysis plan; repeatable."),
    ] = None,
    relations: Annotated[
        common.Strings, Option("--relation", metavar="NAME", help="Store this relation.")
    ] = None,
    rules: common.Rules = None,
    patterns: Annotated[
        common.Strings, Option("--pattern", metavar="PATTERN", help="Store its matches.")
    ] = None,
    write: Annotated[
        common.Strings, Option(metavar="KIND", help="Write such models too, as in --write pruned.")
    ] = None,
    config: common.ConfigFile = None,
    dims: common.Dims = None,
    shapes: InputShapes = None,
    bounds: common.Bounds = None,
    functions: FunctionFiles = None,
    keep_going: common.KeepGoing = False,
    schedule: ScheduleFile = None,
    opset: common.Opset = None,
    jobs: common.Jobs = None,
    scheduler: many_models.Scheduler = None,
    profile: common.Profile = "default",
    engine: common.Engine = "auto",
    max_seconds: many_models.SecondsPerModel = None,
    max_memory: many_models.MemoryPerProcess = None,
    as_json: common.Json = False,
) -> None:
    """Analyse many models into Parquet files. Run it again to finish, or to redo what has changed."""
    from pyanalyzer.batch.api import run_batch
    from pyanalyzer.batch.progress import Progress

    given_options = many_models.model_options(
        dims=dims,
        shapes=shapes,
        bounds=bounds,
        functions=functions,
        keep_going=keep_going,
        schedule=schedule,
        opset=opset,
        max_seconds=max_seconds,
        max_memory=max_memory,
    )
    many_models.silence_cluster(scheduler)
    progress = Progress(show_count)
    run = run_batch(
        paths,
        output,
        analyses=analyses or (),
        relations=relations or (),
        rules=rules or (),
        patterns=patterns or (),
        write=write or (),
        config=config,
        profile=profile,
        engine=engine,
        jobs=jobs,
        scheduler=scheduler,
        progress=progress,
        **given_options,
    )
    if as_json:
        text.print_json(
            {
                "models": progress.total,
                "worked_on": progress.worked_on,
                "failed": len(progress.failures),
                "relations": run.relations,
                "failures": dict(sorted(progress.failures.items())),
            }
        )
    else:
        text.print_lines(_outcome_lines(progress))
    exit_with_answer(not progress.failures)


def _outcome_lines(progress: "Progress") -> Iterator[str]:
    for model, error in sorted(progress.failures.items())[:_MOST_FAILURES]:
        yield f"Failed {model}: {error}"
    failed = len(progress.failures)
    analysed = progress.worked_on - failed
    up_to_date = progress.total - progress.worked_on
    models = counted(progress.total, "model")
    yield f"{models}: {analysed:,} analysed, {up_to_date:,} up to date, {failed:,} failed."
