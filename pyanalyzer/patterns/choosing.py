"""Hand each group of overlapping matches to clingo."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count

from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.engines import worker
from pyanalyzer.engines.limits import Limits
from pyanalyzer.files import read_text
from pyanalyzer.rulebook import HOME


def chosen(
    benefits: Mapping[int, int], parts: Mapping[int, Collection[int]], precedes: Rows, limits: Limits
) -> list[int]:
    """Groups that are alike, as in the layers of one model, are solved once."""
    later = defaultdict(list)
    for earlier, other in sorted(precedes):
        if earlier in benefits and other in benefits:
            later[earlier].append(other)
    groups = list(_groups(benefits, parts, later))
    texts = [_facts(group, benefits, parts, later) if len(group) > 1 else "" for group in groups]
    answers: dict[str, list[int]] = {"": [0]}
    if asked := list(dict.fromkeys(filter(None, texts))):
        arguments = read_text(HOME / "logic" / "choice.lp"), asked
        answers.update(
            zip(
                asked,
                worker.call("pyanalyzer.engines.optimising", "best_sets", arguments, limits),
                strict=True,
            )
        )
    return sorted(group[index] for group, text in zip(groups, texts, strict=True) for index in answers[text])


def _groups(
    ids: Collection[int], parts: Mapping[int, Collection[int]], later: Mapping[int, list[int]]
) -> Iterator[list[int]]:
    first: dict[int, int] = {}
    links = defaultdict(list)
    for id in ids:
        for other in (*(first.setdefault(node, id) for node in parts[id]), *later.get(id, ())):
            links[id].append(other)
            links[other].append(id)
    seen: set[int] = set()
    for id in ids:
        if id not in seen:
            seen.update(group := reachable(links, [id]))
            yield sorted(group)


def _facts(
    group: Sequence[int],
    benefits: Mapping[int, int],
    parts: Mapping[int, Collection[int]],
    later: Mapping[int, list[int]],
) -> str:
    index, nodes = dict(zip(group, count())), defaultdict[int, int](count().__next__)
    facts = []
    for id in group:
        facts.append(f"benefit({index[id]},{benefits[id]}).")
        facts += [f"part({index[id]},{nodes[node]})." for node in sorted(parts[id])]
        facts += [f"precedes({index[id]},{index[other]})." for other in later.get(id, ())]
    return "".join(facts)
