"""Give a command the MODEL argument and the options for loading it."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pyanalyzer.batch.folder import is_run
from pyanalyzer.cli.options import common
from pyanalyzer.cli.options.parsers import parse_dims, parse_shapes, parse_sizes
from pyanalyzer.engines.limits import Limits
from pyanalyzer.errors import InputError

if TYPE_CHECKING:
    from pyanalyzer.graph import Graph

Command = Callable[..., None]

ModelPath = Annotated[
    Path,
    Argument(metavar="MODEL", help="An ONNX, .tflite, GE or .pt2 file, a fact folder, or a CSV of buffers."),
]
InputShapes = Annotated[
    common.Strings, Option("--shape", metavar="INPUT=N,N,...", help="Give a whole input its shape.")
]
FunctionFiles = Annotated[
    list[Path] | None, Option("--functions", metavar="FILE.py", help="Your own inference functions.")
]
ScheduleFile = Annotated[
    str | None, Option("--schedule", metavar="FILE|any", help="Streams and order, or any order.")
]


def on_model(command: Command) -> Command:
    """Turn a function whose first parameter is a graph into a command that loads MODEL."""
    return _with_model_options(command, load_graph)


def with_model_options(load: Callable[..., object]) -> Callable[[Command], Command]:
    """Do as `on_model` does, for a function whose first parameter is what `load` makes of the options."""
    return lambda command: _with_model_options(command, load)


def _with_model_options(command: Command, load: Callable[..., object]) -> Command:
    """Wrap a command so that its first parameter gives way to the parameters of `load_graph`."""
    model, *loading_options = inspect.signature(load_graph).parameters.values()
    _graph, *own_options = inspect.signature(command).parameters.values()

    @wraps(command)
    def run(**arguments: Any) -> None:
        for_loading = {each.name: arguments.pop(each.name) for each in (model, *loading_options)}
        command(load(**for_loading), **arguments)

    # Typer reads a command's options from these two attributes.
    parameters = [model, *own_options, *loading_options]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in parameters}
    return run


def load_graph(
    model: ModelPath,
    *,
    dims: common.Dims = None,
    shapes: InputShapes = None,
    bounds: common.Bounds = None,
    functions: FunctionFiles = None,
    keep_going: common.KeepGoing = False,
    schedule: ScheduleFile = None,
    rules: common.Rules = None,
    profile: common.Profile = "default",
    engine: common.Engine = "auto",
    max_seconds: common.MaxSeconds = Limits.seconds,
    max_memory: common.MaxMemory = Limits.megabytes,
) -> "Graph":
    if is_run(model):
        raise InputError(f"{model} is a batch run, which only query and lint take")
    from pyanalyzer.graph import load

    return load(
        model,
        dims=parse_dims(dims),
        shapes=parse_shapes(shapes),
        bounds=parse_sizes(bounds, "--bound"),
        functions=functions or (),
        keep_going=keep_going,
        schedule=schedule,
        rules=rules or (),
        profile=profile,
        engine=engine,
        max_seconds=max_seconds,
        max_memory=max_memory,
    )
