"""The `diff` command."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Argument, Option

from pyanalyzer.batch.folder import is_run
from pyanalyzer.cli.audit import ReportFormat
from pyanalyzer.cli.options import common
from pyanalyzer.cli.options.model import FunctionFiles, InputShapes
from pyanalyzer.cli.options.parsers import chosen_format, parse_dims, parse_shapes, parse_sizes
from pyanalyzer.cli.output import text
from pyanalyzer.cli.output.status import exit_with_answer
from pyanalyzer.core.dim_formulas import Dims, dims_among, mentioned_dims
from pyanalyzer.engines.limits import Limits
from pyanalyzer.errors import InputError

if TYPE_CHECKING:
    from pyanalyzer.core.model import Model

T = TypeVar("T")


def diff(
    old: Annotated[Path, Argument(metavar="OLD", help="A model's file, a fact folder, or a CSV of buffers.")],
    new: Annotated[Path, Argument(metavar="NEW", help="Likewise.")],
    format: Annotated[
        ReportFormat | None, Option(help="By default text; markdown is for a pull request.")
    ] = None,
    full: Annotated[
        bool, Option("--full", help="List every change, not the first few of each kind.")
    ] = False,
    as_json: common.Json = False,
    dims: common.Dims = None,
    shapes: InputShapes = None,
    bounds: common.Bounds = None,
    functions: FunctionFiles = None,
    rules: common.Rules = None,
    engine: common.Engine = "auto",
    max_seconds: common.MaxSeconds = Limits.seconds,
    max_memory: common.MaxMemory = Limits.megabytes,
) -> None:
    """Say what changed between two models. New names and another order of the nodes are no change."""
    from pyanalyzer.formats.registry import FORMATS
    from pyanalyzer.graph import load

    chosen = chosen_format(format, as_json)
    for path in (old, new):
        if is_run(path):
            raise InputError(f"{path} is a batch run, and diff compares two models")
    models = [FORMATS.open(old), FORMATS.open(new)]
    sizes = zip(
        _dims_for_each(models, parse_dims(dims)),
        _for_each(models, parse_shapes(shapes), _has_value),
        _for_each(models, parse_sizes(bounds, "--bound"), _can_be_bounded),
        strict=True,
    )
    old_graph, new_graph = (
        load(
            model,
            dims=own_dims,
            shapes=own_shapes,
            bounds=own_bounds,
            functions=functions or (),
            rules=rules or (),
            engine=engine,
            max_seconds=max_seconds,
            max_memory=max_memory,
        )
        for model, (own_dims, own_shapes, own_bounds) in zip(models, sizes, strict=True)
    )
    result = replace(old_graph.diff(new_graph), old=str(old), new=str(new))
    if chosen == ReportFormat.JSON:
        text.print_json(result.data)
    elif chosen == ReportFormat.MARKDOWN:
        text.print_paragraph(result.markdown(full=full).rstrip())
    else:
        text.print_paragraph(result.text(full=full))
    exit_with_answer(None if result.is_changed is None else not result.is_changed)


def _for_each(
    models: Sequence["Model"], given: Mapping[str, T], has: Callable[["Model", str], bool]
) -> list[dict[str, T]]:
    """Give each model the entries whose names it has. One that neither has goes to both, which refuse it."""
    unknown = {name for name in given if not any(has(model, name) for model in models)}
    return [
        {name: each for name, each in given.items() if name in unknown or has(model, name)}
        for model in models
    ]


def _dims_for_each(models: Sequence["Model"], dims: Dims) -> list[Dims]:
    """Restate the dims for each model. A name that neither has is left for both to refuse."""
    from pyanalyzer.batch.loading import has_dim

    names = dict.fromkeys(mentioned_dims(dims))
    return [dims_among(dims, own_names) for own_names in _for_each(models, names, has_dim)]


def _has_value(model: "Model", name: str) -> bool:
    from pyanalyzer.core.rulebook import VALUE

    try:
        model.id_of(VALUE, name)
    except InputError:
        return False
    return True


def _can_be_bounded(model: "Model", name: str) -> bool:
    without_axis, _, _ = name.rpartition("[")
    return name in model.dim_names() or _has_value(model, name) or _has_value(model, without_axis)
