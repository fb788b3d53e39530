"""The `facts` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from pyanalyzer.cli.options.destinations import folder_to_write
from pyanalyzer.cli.options.model import on_model
from pyanalyzer.cli.output import text

if TYPE_CHECKING:
    from pyanalyzer.graph import Graph


@on_model
def facts(
    graph: "Graph",
    output: Annotated[
        Path,
        Option(
            "-o", "--output", metavar="DIR", parser=folder_to_write, help="A new folder, or one of facts."
        ),
    ],
) -> None:
    """Write a model's facts to a folder, which Soufflé and pandas read and every command accepts."""
    graph.save_facts(output)
    text.tell_saved(output)
