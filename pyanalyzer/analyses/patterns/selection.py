"""Choose among overlapping matches. clingo solves each group of them with the program choice.lp."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.engines import worker
from pyanalyzer.engines.limits import Limits
from pyanalyzer.util.files import read_text


class _MatchGroup(NamedTuple):
    """Matches that shared nodes or edges tie together, with all the nodes involved. Both are sorted."""

    ids: list[int]
    nodes: list[int]


def select_matches(
    *,
    benefits: Mapping[int, int],
    nodes_of: Mapping[int, Collection[int]],
    edges: Rows,
    program: Path,
    limits: Limits,
) -> list[int]:
    """Return the matches of the greatest total benefit that neither overlap nor form a cycle together.

    `edges` are the rows of `stretch_edge`.
    """
    successors = defaultdict(list)
    for before, after in sorted(edges):
        successors[before].append(after)
    chosen: list[int] = []
    # Groups that are alike, as in the layers of a model, have the same facts and are solved once.
    groups_by_facts: dict[str, list[_MatchGroup]] = defaultdict(list)
    for group in _groups(nodes_of, successors):
        if len(group.ids) == 1:
            chosen += group.ids
        else:
            groups_by_facts[_facts(group, benefits, nodes_of, successors)].append(group)
    if groups_by_facts:
        arguments = read_text(program), list(groups_by_facts)
        answers = worker.call("pyanalyzer.engines.answer_sets", "best_sets", arguments, limits)
        for groups, positions in zip(groups_by_facts.values(), answers, strict=True):
            chosen += [group.ids[position] for group in groups for position in positions]
    return sorted(chosen)


def _groups(
    nodes_of: Mapping[int, Collection[int]], successors: Mapping[int, list[int]]
) -> Iterator[_MatchGroup]:
    """Split the matches into the connected components of their nodes."""
    neighbours: dict[int, list[int]] = defaultdict(list)

    def link(node: int, others: Collection[int]) -> None:
        neighbours[node] += others
        for other in others:
            neighbours[other].append(node)

    ids_by_first_node = defaultdict(list)
    for id, nodes in nodes_of.items():
        ids_by_first_node[min(nodes)].append(id)
        link(min(nodes), nodes)
    for node, others in successors.items():
        link(node, others)
    seen: set[int] = set()
    for start in ids_by_first_node:
        if start not in seen:
            component = sorted(reachable(neighbours, [start]))
            seen.update(component)
            ids = sorted(id for node in component for id in ids_by_first_node.get(node, ()))
            yield _MatchGroup(ids, component)


def _facts(
    group: _MatchGroup,
    benefits: Mapping[int, int],
    nodes_of: Mapping[int, Collection[int]],
    successors: Mapping[int, list[int]],
) -> str:
    """Write a group as facts for choice.lp, with its matches and its nodes numbered from 0."""
    numbers = {node: number for number, node in enumerate(group.nodes)}
    facts = []
    for node in group.nodes:
        facts += [f"edge({numbers[node]},{numbers[after]})." for after in successors.get(node, ())]
    for position, id in enumerate(group.ids):
        facts.append(f"benefit({position},{benefits[id]}).")
        facts += [f"part({position},{numbers[node]})." for node in sorted(nodes_of[id])]
    return "".join(facts)
