"""The `query` command."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Option

from pyanalyzer.batch.folder import is_run
from pyanalyzer.cli.options import common, many_models
from pyanalyzer.cli.options.model import load_graph, with_model_options
from pyanalyzer.cli.options.parsers import chosen_format
from pyanalyzer.cli.output import text
from pyanalyzer.cli.output.progress import show_count
from pyanalyzer.cli.output.rows import RowFormat, format_of, print_rows, save_rows
from pyanalyzer.cli.output.status import exit_with_answer
from pyanalyzer.engines.limits import Limits
from pyanalyzer.errors import InputError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.util.files import refuse_to_replace
from pyanalyzer.util.messages import counted

if TYPE_CHECKING:
    from pyanalyzer.batch.progress import Progress
    from pyanalyzer.core.reasoner import Answer


class _Source(NamedTuple):
    """What MODEL names, with the options for loading it as the command line gives them."""

    path: Path
    options: dict[str, Any]


class _Request(NamedTuple):
    goal: str
    patterns: Sequence[str]
    output: Path | None
    config: Path | None
    jobs: int | None


@with_model_options(lambda model, **options: _Source(model, options))
def query(
    source: _Source,
    goal: Annotated[str, Argument(metavar="GOAL", help="A relation's name, or a rule body.")],
    output: common.FileOutput = None,
    format: Annotated[
        RowFormat | None, Option(help="By default the suffix of FILE, or else a table.")
    ] = None,
    patterns: common.PatternRelations = None,
    config: common.ConfigFile = None,
    jobs: common.Jobs = None,
    as_json: common.Json = False,
) -> None:
    """Print the rows of a relation, or those that satisfy a rule body. MODEL may be a folder or a batch run.

    For example: dead_node, or 'node_op(N, "Cast"), live_node(N)'.
    """
    format = RowFormat(chosen_format(format, as_json) or format_of(output))
    if format == RowFormat.PARQUET and not output:
        raise InputError("Parquet needs a file: add -o FILE")
    request = _Request(goal, patterns or (), output, config, jobs)
    if not _names_many_models(source.path):
        _write(_ask_graph(source, request), format, output)
        return

    from pyanalyzer.batch.progress import Progress

    progress = Progress(show_count)
    _write(_ask_many(source, request, progress), format, output)
    for model, error in progress.failures.items():
        text.tell(f"no rows for {model}: {error}")
    if progress.failures:
        exit_with_answer(None)


def _names_many_models(path: Path) -> bool:
    """Say whether a path is a run, a glob, or a folder other than a fact folder."""
    if not os.path.lexists(path):
        return glob.escape(str(path)) != str(path)
    return path.is_dir() and not any(format.is_model(path) for format in FORMATS)


def _write(answers: Iterator["Answer"], format: RowFormat, output: Path | None) -> None:
    if output:
        row_count = save_rows(answers, format, output)
        text.tell(f"wrote {counted(row_count, 'row')} to {output}")
    else:
        print_rows(answers, format)


def _ask_graph(source: _Source, request: _Request) -> Iterator["Answer"]:
    from pyanalyzer.core.queries import ask_with_notes
    from pyanalyzer.graph import state_of

    if request.config:
        raise InputError("--config goes with a folder of models; give one model its options directly")
    state = state_of(load_graph(source.path, **source.options))
    if request.output:
        refuse_to_replace(request.output, state.files(request.patterns))
    return iter([ask_with_notes(state.with_patterns(request.patterns), state.session.formats, request.goal)])


def _ask_many(source: _Source, request: _Request, progress: "Progress") -> Iterator["Answer"]:
    from pyanalyzer.batch.config import Config
    from pyanalyzer.batch.questions import ask_folder
    from pyanalyzer.batch.results import Run
    from pyanalyzer.batch.sources import RuleSources
    from pyanalyzer.batch.visits import Visitor
    from pyanalyzer.engines.solver import Solver

    given = dict(source.options)
    limits = Limits(given.pop("max_seconds"), given.pop("max_memory"))
    solver = Solver(given.pop("engine"), limits)
    rules = RuleSources.checked(given.pop("rules") or (), request.patterns, given.pop("profile"))
    options = many_models.model_options(**given)
    changes_sizes = request.config or options.keys() - {"functions"}
    # A limit that the user did not set is that of a batch, or of the run.
    if limits.seconds != Limits.seconds:
        options["max_seconds"] = limits.seconds
    if limits.megabytes != Limits.megabytes:
        options["max_memory"] = limits.megabytes
    config = Config(request.config, options)
    if not is_run(source.path):
        visitor = Visitor(progress=progress, config=config, engine=solver.engine, jobs=request.jobs)
        return ask_folder(request.goal, source.path, rules, visitor, request.output)
    if changes_sizes or rules.profile != "default":
        raise InputError("a run is queried with its own sizes and profile; give others to batch")
    run = Run(source.path, solver, config=config, rules=rules)
    if request.output:
        run.refuse_output(request.output)
    return run.answers(request.goal, progress, request.jobs)
