"""The edits that prune backwards from chosen nodes."""

from collections.abc import Mapping

from pyanalyzer.core.edits import Edits
from pyanalyzer.datalog.syntax import Rows

RELATIONS = ("cut_node", "cut_outer_node", "stubbed_node", "cut_initializer", "bridged")


def deletions(relations: Mapping[str, Rows]) -> Edits:
    return Edits(
        nodes=[node for (node,) in relations["cut_outer_node"]],
        stubs=[node for (node,) in relations["stubbed_node"]],
        initializers=[value for (value,) in relations["cut_initializer"]],
        control_edges=sorted(relations["bridged"]),
    )
