"""Find the module and the source line of each ONNX node, where the exporter recorded them."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar

from pyanalyzer.core.provenance import SourceLine, module_of_scoped_name, source_line
from pyanalyzer.datalog.syntax import Row
from pyanalyzer.formats.onnx.bodies import text
from pyanalyzer.formats.onnx.facts import OnnxFacts
from pyanalyzer.formats.onnx.protos import NodeProto

T = TypeVar("T")
_NAME_SCOPES = "pkg.torch.onnx.name_scopes"
"""A list such as ['', 'encoder', 'encoder.mlp', 'linear_3']: each module's path, then the node's name."""
_STACK_TRACE = "pkg.torch.onnx.stack_trace"
_QUOTED = re.compile(r"'([^']*)'|\"([^\"]*)\"")


def node_modules(facts: OnnxFacts) -> list[Row]:
    """Return the rows of `node_module`."""
    # A function's body is written once for all its calls, so only the call can tell the module.
    return list(_by_node(facts, _module, reads_functions=False).items())


def node_sources(facts: OnnxFacts) -> list[Row]:
    """Return the rows of `node_source`."""
    return [(node, *source) for node, source in _by_node(facts, _source, reads_functions=True).items()]


def _by_node(
    facts: OnnxFacts, read: Callable[[NodeProto], T | None], *, reads_functions: bool
) -> dict[int, T]:
    """Read something of each node. An inner node that says nothing gets what its owner has."""
    found: dict[int, T] = {}
    for scope in facts.scopes:
        inherited = None if scope.owner is None else found.get(scope.owner)
        is_read = reads_functions or scope.function is None
        for node, proto in enumerate(scope.body.nodes, scope.first_node):
            own = read(proto) if is_read else None
            if result := own or inherited:
                found[node] = result
    return found


def _module(node: NodeProto) -> str:
    scopes = _metadata(node, _NAME_SCOPES)
    if not scopes:
        return module_of_scoped_name(text(node.name))
    paths = _QUOTED.findall(scopes)[:-1]
    return "".join(paths[-1]) if paths else ""


def _source(node: NodeProto) -> SourceLine | None:
    return source_line(_metadata(node, _STACK_TRACE) or text(node.doc_string))


def _metadata(node: NodeProto, key: str) -> str:
    for entry in node.metadata_props:
        if entry.key == key:
            return text(entry.value)
    return ""
