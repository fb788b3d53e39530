"""What simplifying did to a model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple


class NodeNote(NamedTuple):
    """A node by name, and why it went or stayed."""

    node: str
    op: str
    reason: str


class DiscardedResult(NamedTuple):
    """A simplified model that was thrown away since its file was larger, and what was done instead."""

    nodes: int
    bytes: int
    instead: str


@dataclass(frozen=True)
class Simplifications:
    """The report of `simplify`. Each node is named as it was in its round."""

    nodes_before: int
    nodes_after: int
    """Both counts take in subgraphs, and a function's nodes once for each call."""
    bytes_before: int
    bytes_after: int
    """Both sizes are of the binary file with its external weights."""
    rounds: int
    removed: list[NodeNote]
    unfolded: list[NodeNote]
    """The nodes that stay although all their inputs are constant, or although they only scale a product."""
    discarded: list[DiscardedResult]
