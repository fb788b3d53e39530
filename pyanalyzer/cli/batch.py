"""The `batch` command."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from pyanalyzer.cli import display, options
from pyanalyzer.cli.outputs import folder_to_write
from pyanalyzer.cli.progress import show_count
from pyanalyzer.util.messages import counted

Names = list[str] | None
Config = Annotated[Path | None, Option(metavar="FILE.toml", help="Dims and other options, per model.")]
Jobs = Annotated[
    int | None, Option("-j", "--jobs", metavar="N", help="Models at once; by default one per core.")
]
_MOST_SHOWN = 10


def batch(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Models, folders of them, and globs.")],
    output: Annotated[
        Path,
        Option(
            "-o", "--output", metavar="RUN", parser=folder_to_write, help="A new folder, or a run to resume."
        ),
    ],
    analyses: Annotated[
        Names, Option("--analysis", metavar="liveness|shapes|plan", help="Run this analysis; repeatable.")
    ] = None,
    relations: Annotated[Names, Option("--relation", metavar="NAME", help="Store this relation.")] = None,
    rules: options.Rules = None,
    patterns: Annotated[Names, Option("--pattern", metavar="PATTERN", help="Store its matches.")] = None,
    write: Annotated[Names, Option(metavar="pruned|rewritten", help="Write these models too.")] = None,
    config: Config = None,
    dims: options.Dims = None,
    bounds: options.Bounds = None,
    keep_going: options.KeepGoing = False,
    opset: options.Opset = None,
    jobs: Jobs = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")] = None,
    profile: options.Profile = "default",
    engine: options.Engine = "auto",
    max_seconds: Annotated[float | None, Option(metavar="N", help="Per model: 600 by default.")] = None,
    max_memory: Annotated[int | None, Option(metavar="MB", help="Per process: 4096 by default.")] = None,
    as_json: options.Json = False,
) -> None:
    """Analyse many models into Parquet files. Run it again to finish, or to redo what has changed."""
    from pyanalyzer.batch.api import run_batch
    from pyanalyzer.batch.runner import Progress

    given: dict[str, Any] = {
        "opset": opset,
        "max_seconds": max_seconds,
        "max_memory": max_memory,
        "keep_going": keep_going or None,
        "dims": options.sizes(dims, "--dim") or None,
        "bounds": options.sizes(bounds, "--bound") or None,
    }
    if scheduler:
        logging.disable()  # Dask logs a traceback for each broken connection; our error says it in one line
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
        **{key: value for key, value in given.items() if value is not None},
    )
    counts = {"models": progress.total, "worked_on": progress.worked_on, "failed": len(progress.failures)}
    if as_json:
        display.write_json(
            {**counts, "relations": run.relations, "failures": dict(sorted(progress.failures.items()))}
        )
    else:
        shown = sorted(progress.failures.items())[:_MOST_SHOWN]
        display.print_lines(f"Failed {model}: {error}" for model, error in shown)
        print(
            f"{counted(progress.total, 'model')}: {progress.worked_on - counts['failed']:,} analysed, "
            f"{progress.total - progress.worked_on:,} up to date, {counts['failed']:,} failed."
        )
    raise Exit(1 if progress.failures else 0)
