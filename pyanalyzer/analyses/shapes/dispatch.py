"""Find the function that the rules picked for a node."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from pyanalyzer.analyses.shapes.functions import Function, UserFunction
from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions
from pyanalyzer.datalog.syntax import Row, Rows
from pyanalyzer.errors import InputError


class Functions:
    """Those that exist. A later one of the user's replaces an earlier one for the same thing."""

    def __init__(self, library: ShapeFunctions, users: Sequence[UserFunction]) -> None:
        self.library = library
        self.custom = {(each.op, each.kind): each for each in users if each.op}
        self.attached = {
            (library.model.id_of("Node", each.node), each.kind): each for each in users if each.node
        }

    def op_rows(self) -> Iterator[Row]:
        ops = dict.fromkeys(op for _, op in self.library.model.rows("node_op"))
        yield from ((op, kind, source) for op in ops for kind, source in self.library.functions(op))
        yield from ((op, kind, "custom") for op, kind in self.custom if op in ops)


class Dispatch:
    def __init__(self, functions: Functions, picks: Mapping[str, Rows]) -> None:
        self.functions = functions
        self.by_op = {(op, kind): source for op, kind, source in picks["op_pick"]}
        self.by_node = {(node, kind): source for node, kind, source in picks["node_pick"]}
        if len(self.by_op) < len(picks["op_pick"]) or len(self.by_node) < len(picks["node_pick"]):
            raise InputError("the rules pick two functions of one kind; see op_pick and node_pick")

    def source(self, node: int, op: str, kind: str) -> str:
        return str(self.by_node.get((node, kind)) or self.by_op.get((op, kind), ""))

    def function(self, node: int, op: str, kind: str) -> Function | None:
        match source := self.source(node, op, kind):
            case "custom":
                return self.functions.custom.get((op, kind))
            case "attached":
                return self.functions.attached.get((node, kind))
        return self.functions.library.functions(op).get((kind, source))

    def special_nodes(self, ops: Sequence[str]) -> set[int]:
        """Those whose results another node with the same signature and inputs need not share."""
        custom = {op for op, _ in self.functions.custom}
        return {node for node, _ in self.by_node} | {
            node for node, op in enumerate(ops if custom else ()) if op in custom
        }
