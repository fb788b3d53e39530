"""The options of the commands that take many models."""

import logging
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pyanalyzer.cli.options import common
from pyanalyzer.cli.options.parsers import parse_dims, parse_shapes, parse_sizes

Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
SecondsPerModel = Annotated[float | None, Option(metavar="N", help="Per model: 600 by default.")]
MemoryPerProcess = Annotated[int | None, Option(metavar="MB", help="Per process: 4096 by default.")]


def model_options(
    *,
    dims: common.Strings,
    shapes: common.Strings,
    bounds: common.Strings,
    functions: list[Path] | None,
    keep_going: bool,
    **others: Any,
) -> dict[str, Any]:
    """Parse the options for each model. Those that are not given are left out, for a config file to set."""
    options = {
        "dims": parse_dims(dims) or None,
        "shapes": parse_shapes(shapes) or None,
        "bounds": parse_sizes(bounds, "--bound") or None,
        "functions": functions or None,
        "keep_going": keep_going or None,
        **others,
    }
    return {name: value for name, value in options.items() if value is not None}


def silence_cluster(scheduler: str | None) -> None:
    """Keep Dask from logging a traceback for each broken connection. Our error says it in one line."""
    if scheduler:
        logging.disable()
