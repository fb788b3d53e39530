"""The edits that take dead code out of a model."""

from collections.abc import Mapping

from pyanalyzer.core.edits import Edits
from pyanalyzer.datalog.syntax import Rows


def removals(relations: Mapping[str, Rows], listed: Rows) -> Edits:
    """The outputs come in the order in which they are `listed`."""
    wanted = set(relations["wanted_output"])
    outputs = [
        value for (value,) in (*filter(wanted.__contains__, listed), *sorted(wanted.difference(listed)))
    ]
    return Edits(
        nodes=[node for (node,) in relations["removed_node"]],
        initializers=[value for (value,) in relations["removed_initializer"]],
        inputs=[value for (value,) in relations["removed_input"]],
        functions=[function for (function,) in relations["removed_function"]],
        slots=relations["removed_slot"],
        ports=relations["removed_port"],
        parameters=relations["removed_parameter"],
        results=relations["removed_result"],
        new_outputs=outputs,
    )
