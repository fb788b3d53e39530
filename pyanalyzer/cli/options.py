"""The options that commands share."""

import inspect
import re
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from pyanalyzer.batch.folder import is_run
from pyanalyzer.cli.outputs import file_to_write, folder_to_write, page_to_write
from pyanalyzer.engines.limits import Limits
from pyanalyzer.errors import InputError

if TYPE_CHECKING:
    from pyanalyzer.graph import Graph

ModelPath = Annotated[
    Path, Argument(metavar="MODEL", help="An ONNX, GE or .pt2 file, a fact folder, or a CSV of buffers.")
]
Dims = Annotated[
    list[str] | None, Option("--dim", metavar="NAME=N", help="Give a size to a named dimension.")
]
Rules = Annotated[
    list[Path] | None, Option("--rules", metavar="PATH", help="A file or folder of your own rules.")
]
Profile = Annotated[str, Option(metavar="default|ge", help="The safe rules, or GE's own answers.")]
Engine = Annotated[str, Option(metavar="auto|clingo|souffle", help="What runs the rules.")]
MaxSeconds = Annotated[float, Option(metavar="N", help="Stop an engine after this time.")]
MaxMemory = Annotated[int, Option(metavar="MB", help="Stop an engine at this much memory.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Shapes = Annotated[
    list[str] | None, Option("--shape", metavar="INPUT=N,N,...", help="Give a whole input its shape.")
]
Bounds = Annotated[
    list[str] | None,
    Option("--bound", metavar="NAME=N", help="The most that a dim, VALUE[AXIS] or VALUE can be."),
]
Functions = Annotated[
    list[Path] | None, Option("--functions", metavar="FILE.py", help="Your own inference functions.")
]
Schedule = Annotated[
    str | None, Option("--schedule", metavar="FILE|any", help="Streams and order, or any order.")
]
ModelOutput = Annotated[
    Path | None, Option("-o", "--output", metavar="OUT", help="Where to write the model.")
]
FileOutput = Annotated[
    Path | None,
    Option("-o", "--output", metavar="FILE", parser=file_to_write, help="Write to a file instead."),
]
Opset = Annotated[int | None, Option(metavar="N", help="Convert the model to this opset before rewriting.")]
SearchSeconds = Annotated[float, Option(metavar="N", help="Stop the search after this time.")]
Examples = Annotated[
    Path | None,
    Option(
        "-o", "--output", metavar="DIR", parser=folder_to_write, help="Save the graphs that the search finds."
    ),
]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would change, and write nothing.")]
Verify = Annotated[bool, Option("--verify", help="First run both models in onnxruntime and compare.")]
Inputs = Annotated[
    Path | None,
    Option("--inputs", metavar="FILE.npz|DIR", help="Verify on these inputs, not generated ones."),
]
Rtol = Annotated[float | None, Option(metavar="X", help="Verify with this relative tolerance.")]
Atol = Annotated[float | None, Option(metavar="X", help="Verify with this absolute tolerance.")]
Patterns = Annotated[
    list[str] | None, Option("--pattern", metavar="PATTERN", help="Add the relations of this pattern.")
]
KeepGoing = Annotated[bool, Option("--keep-going", help="Where inference fails, leave the shapes unknown.")]


def _bytes(text: str) -> int:
    if not (found := re.fullmatch(r"(\d{1,20}) *(?:([KMGT])iB)?", text.strip(), re.IGNORECASE)):
        raise InputError(f"expected a number of bytes, KiB, MiB, GiB or TiB, not {text!r}")
    return int(found[1]) << 10 * " KMGT".index((found[2] or " ").upper())


Html = Annotated[
    Path | None,
    Option(metavar="FILE.html", parser=page_to_write, help="Also write a page that works offline."),
]
Capacity = Annotated[
    int | None, Option(metavar="BYTES", parser=_bytes, help="The memory there is, such as 1048576 or 1MiB.")
]


def _load(
    model: ModelPath,
    *,
    dims: Dims = None,
    shapes: Shapes = None,
    bounds: Bounds = None,
    functions: Functions = None,
    keep_going: KeepGoing = False,
    schedule: Schedule = None,
    rules: Rules = None,
    profile: Profile = "default",
    engine: Engine = "auto",
    max_seconds: MaxSeconds = Limits.seconds,
    max_memory: MaxMemory = Limits.megabytes,
) -> "Graph":
    from pyanalyzer.graph import load

    return load(
        model,
        dims=sizes(dims, "--dim"),
        shapes=dict(_assignments(shapes, "--shape INPUT=N,N,...")),
        bounds=sizes(bounds, "--bound"),
        functions=functions or (),
        keep_going=keep_going,
        schedule=schedule,
        rules=rules or (),
        profile=profile,
        engine=engine,
        max_seconds=max_seconds,
        max_memory=max_memory,
    )


def _open_run(
    model: Path, engine: str, max_seconds: float, max_memory: int, profile: str, **others: Any
) -> Any:
    from pyanalyzer.batch.results import Run
    from pyanalyzer.engines.solver import Solver

    if any(others.values()) or profile != "default":
        raise InputError("a run is queried as it was stored; rules, sizes and the like go with batch")
    return Run(model, Solver(engine, Limits(max_seconds, max_memory)))


def chosen_format(format: str | None, as_json: bool) -> str | None:
    """--json is short for --format json."""
    if as_json and format not in (None, "json"):
        raise InputError(f"--json and --format {format} contradict each other")
    return "json" if as_json else format


def sizes(texts: list[str] | None, option: str) -> dict[str, int]:
    return {name: size for name, (size,) in _assignments(texts, f"{option} NAME=N", is_one=True)}


def _assignments(
    texts: list[str] | None, usage: str, is_one: bool = False
) -> Iterator[tuple[str, list[int]]]:
    for text in texts or ():
        name, _, right = text.rpartition("=")
        sizes = [size.strip() for size in re.split("[,x]", right.strip("[]() ")) if right]
        if not name or not all(map(str.isdecimal, sizes)) or (is_one and len(sizes) != 1):
            raise InputError(f"expected {usage} with whole numbers, not {text!r}")
        yield name.strip(), list(map(int, sizes))


def on_model(command: Callable[..., None]) -> Callable[..., None]:
    """Turn a function of a graph into a command that takes MODEL and the options for loading it."""
    model, *shared = inspect.signature(_load).parameters.values()
    _, *own = inspect.signature(command).parameters.values()

    @wraps(command)
    def run(**arguments: Any) -> None:
        loading = {each.name: arguments.pop(each.name) for each in (model, *shared)}
        if is_run(loading["model"]) and command.__name__ != "query":
            raise InputError(f"{loading['model']} is a batch run, which only query takes")
        command((_open_run if is_run(loading["model"]) else _load)(**loading), **arguments)

    run.__signature__ = inspect.Signature([model, *own, *shared])  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in (model, *own, *shared)}
    return run
