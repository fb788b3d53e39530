"""Hand each group of overlapping matches to clingo."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count
from pathlib import Path

from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.engines import worker
from pyanalyzer.engines.limits import Limits
from pyanalyzer.util.files import read_text


def chosen(
    benefits: Mapping[int, int],
    parts: Mapping[int, Collection[int]],
    edges: Rows,
    rules: Path,
    limits: Limits,
) -> list[int]:
    """`edges` are rows of `stretch_edge`. Groups that are alike, as in a model's layers, are solved once."""
    later = defaultdict(list)
    for before, after in sorted(edges):
        later[before].append(after)
    groups = list(_groups(parts, later))
    texts = [_facts(ids, nodes, benefits, parts, later) if len(ids) > 1 else "" for ids, nodes in groups]
    answers: dict[str, list[int]] = {"": [0]}
    if asked := list(dict.fromkeys(filter(None, texts))):
        arguments = read_text(rules), asked
        answers.update(
            zip(
                asked,
                worker.call("pyanalyzer.engines.answer_sets", "best_sets", arguments, limits),
                strict=True,
            )
        )
    return sorted(ids[index] for (ids, _), text in zip(groups, texts, strict=True) for index in answers[text])


def _groups(
    parts: Mapping[int, Collection[int]], later: Mapping[int, list[int]]
) -> Iterator[tuple[list[int], list[int]]]:
    """The matches and the nodes that shared nodes, or edges, tie together."""
    links, starting = defaultdict(list), defaultdict(list)
    for id, nodes in parts.items():
        starting[min(nodes)].append(id)
    for node, others in (*((min(nodes), nodes) for nodes in parts.values()), *later.items()):
        for other in others:
            links[node].append(other)
            links[other].append(node)
    seen: set[int] = set()
    for start in starting:
        if start not in seen:
            seen.update(group := sorted(reachable(links, [start])))
            yield sorted(id for node in group for id in starting.get(node, ())), group


def _facts(
    ids: Sequence[int],
    nodes: Sequence[int],
    benefits: Mapping[int, int],
    parts: Mapping[int, Collection[int]],
    later: Mapping[int, list[int]],
) -> str:
    numbers = dict(zip(nodes, count()))
    facts = [f"edge({numbers[node]},{numbers[after]})." for node in nodes for after in later.get(node, ())]
    for index, id in enumerate(ids):
        facts.append(f"benefit({index},{benefits[id]}).")
        facts += [f"part({index},{numbers[node]})." for node in sorted(parts[id])]
    return "".join(facts)
