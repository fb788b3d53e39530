"""The edits that take dead code out of a model."""

from collections.abc import Mapping, Sequence

from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.edits import Edits

RELATIONS = (
    "removed_node",
    "removed_initializer",
    "removed_input",
    "removed_function",
    "removed_slot",
    "removed_port",
    "removed_parameter",
    "removed_result",
)


def removals(relations: Mapping[str, Rows], new_outputs: Sequence[int] | None) -> Edits:
    return Edits(
        nodes=[node for (node,) in relations["removed_node"]],
        initializers=[value for (value,) in relations["removed_initializer"]],
        inputs=[value for (value,) in relations["removed_input"]],
        functions=[function for (function,) in relations["removed_function"]],
        slots=relations["removed_slot"],
        ports=relations["removed_port"],
        parameters=relations["removed_parameter"],
        results=relations["removed_result"],
        new_outputs=new_outputs,
    )
