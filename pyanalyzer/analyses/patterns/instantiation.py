"""Turn a match and its replacement into edits. This is the same for every format."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from pyanalyzer.core.edits import (
    Edit,
    NewNode,
    NewValue,
    NodeTemplate,
    OutlineNodes,
    ReplaceNodes,
    ReplaceUses,
    ValueRef,
    VariableBinding,
)
from pyanalyzer.core.pattern import Replacement


class MatchSite(NamedTuple):
    """The place of a match in the model, with what the rules decided about replacing it."""

    pattern: str
    root: int
    nodes: Sequence[int]
    """In an order in which they can run."""
    inputs: Mapping[str, Sequence[int | None]]
    """The values that each input and constant of the pattern stands for. None is an empty slot."""
    outputs: Sequence[int]
    bindings: Mapping[str, VariableBinding]
    identities: Collection[int]
    """The outputs that need a producer even where the replacement only passes an input on."""
    awaits: Sequence[int]
    """The nodes that the replacement must wait for."""


def outlining_edits(site: MatchSite) -> list[Edit]:
    """Return the edits that make a match the call of a new function."""
    return [OutlineNodes(site.nodes, site.root, site.outputs, function_name=site.pattern)]


def replacement_edits(site: MatchSite, replacement: Replacement) -> list[Edit]:
    """Return the edits that put a replacement in the place of a match.

    The new nodes take over the outputs of the match. Where the replacement returns one of its inputs,
    the readers of that output read the input instead, or an Identity passes it on.
    """
    inherited: dict[str, int] = {}
    identities, forwardings = [], []
    for name, output in zip(replacement.outputs, site.outputs, strict=True):
        if name not in replacement.inputs:
            inherited[name] = output
            continue
        (source,) = site.inputs[name]
        assert source is not None  # only an input that stands for several can have an empty slot
        if output in site.identities:
            identities.append(NewNode("Identity", inputs=[source], outputs=[output]))
        else:
            forwardings.append(ReplaceUses(output, source))

    # What each name in the replacement stands for. The empty name is an empty slot.
    values: dict[str, Sequence[ValueRef | None]] = {**site.inputs, "": [None]}
    new_nodes = []
    for node in replacement.nodes:
        inputs = [value for name in node.inputs for value in values[name]]
        for name in node.outputs:
            if name in inherited:
                values[name] = [inherited[name]]
            elif name:
                values[name] = [NewValue(name, named_after=site.outputs[0])]
        outputs = [value for name in node.outputs for value in values[name]]
        template = NodeTemplate(node.native, site.pattern, site.bindings)
        new_nodes.append(NewNode(node.op, inputs, outputs, template=template))
    return [ReplaceNodes(site.nodes, site.root, [*new_nodes, *identities], site.awaits), *forwardings]
