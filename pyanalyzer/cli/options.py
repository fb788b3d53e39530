"""The options that commands share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pyanalyzer.engines.limits import Limits
from pyanalyzer.errors import InputError

if TYPE_CHECKING:
    from pyanalyzer.graph import Graph

ModelPath = Annotated[Path, Argument(metavar="MODEL", help="An ONNX file or a fact folder.")]
Dims = Annotated[
    list[str] | None, Option("--dim", metavar="NAME=N", help="Give a size to a named dimension.")
]
Rules = Annotated[
    list[Path] | None, Option("--rules", metavar="PATH", help="A file or folder of your own rules.")
]
Profile = Annotated[str, Option(metavar="NAME", help="Which variant of the built-in rules to use.")]
Engine = Annotated[str, Option(metavar="auto|clingo|souffle", help="What runs the rules.")]
MaxSeconds = Annotated[float, Option(metavar="N", help="Stop an engine after this time.")]
MaxMemory = Annotated[int, Option(metavar="MB", help="Stop an engine at this much memory.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def _load(
    model: ModelPath,
    *,
    dims: Dims = None,
    rules: Rules = None,
    profile: Profile = "default",
    engine: Engine = "auto",
    max_seconds: MaxSeconds = Limits.seconds,
    max_memory: MaxMemory = Limits.megabytes,
) -> "Graph":
    from pyanalyzer.graph import load

    return load(
        model,
        dims=dict(map(_parse_dim, dims or ())),
        rules=rules or (),
        profile=profile,
        engine=engine,
        max_seconds=max_seconds,
        max_memory=max_memory,
    )


def _parse_dim(text: str) -> tuple[str, int]:
    name, _, size = text.rpartition("=")
    if not name or not size.strip().isdecimal():
        raise InputError(f"--dim takes NAME=N with a whole number, not {text!r}")
    return name.strip(), int(size)


def on_model(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a function of a graph into a command that takes MODEL and the options for loading it."""
    model, *shared = inspect.signature(_load).parameters.values()
    _, *own = inspect.signature(command).parameters.values()

    @wraps(command)
    def run(**arguments: Any) -> None:
        command(_load(**{each.name: arguments.pop(each.name) for each in (model, *shared)}), **arguments)

    run.__signature__ = inspect.Signature([model, *own, *shared])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in (model, *own, *shared)}
    return run
