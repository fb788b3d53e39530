"""Improve a pairing by exchanging partners near its differences.

Growth never takes a pair back. Among twins next to an edit it can pick the wrong one, and the edit then shows
as several. The cost here only estimates what the rules will report, so it cannot hide a change.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from pyanalyzer.analyses.diff.colours import Edge
from pyanalyzer.analyses.diff.sides import Side

_MOST_SUSPECTS = 100
"""With more differences than this the models are far apart, and a few less would not help anyone."""
_MOST_TRIALS = 3000
_MOST_EDGES = 50
"""The search does not pass through a part with more edges, such as a mask that every layer reads."""
_MOST_EXCHANGES = 3
"""How many exchanges may be needed before one of them pays."""
_CHANGE = 10
"""The cost of a part that is reported. Each of its differences adds 1."""


class Repair:
    """A local search on the pairs of two sides."""

    def __init__(self, old: Side, new: Side) -> None:
        self.old, self.new = old, new
        self._trials = 0

    def run(self) -> None:
        """Exchange partners for as long as that makes the report shorter."""
        olds = [part for part in range(len(self.old.parts)) if self._is_suspect(part)]
        olds += [part for new in self.new.unpaired() for part in self._olds_around(new)]
        suspects = list(dict.fromkeys(olds))
        if len(suspects) > _MOST_SUSPECTS:
            return
        for exchanges in range(1, _MOST_EXCHANGES + 1):
            while self._improve(suspects, exchanges, loss=0):
                pass

    def _is_suspect(self, part: int) -> bool:
        """Say whether a part differs in more than its content. Training changes that of every weight."""
        new = self.old.partners.get(part)
        if new is None:
            return True
        if not self._cost(part):
            return False
        return self.old.outline.label[part] != self.new.outline.label[new] or bool(self.old.sources[part])

    def _olds_around(self, new: int) -> list[int]:
        return [self.new.partners[each] for each in _around(self.new, [new]) if each in self.new.partners]

    def _improve(self, suspects: Iterable[int], exchanges: int, loss: int) -> bool:
        """Make up to so many exchanges that together gain more than `loss`, or else change nothing."""
        for old, new in list(self._candidates(suspects)):
            if self._trials >= _MOST_TRIALS:
                return False
            self._trials += 1
            other_old, other_new = self.new.partners.get(new), self.old.partners.get(old)
            olds = [each for each in (old, other_old) if each is not None]
            news = [each for each in (new, other_new) if each is not None]
            affected = self._affected(olds, news)
            before = sum(map(self._cost, affected)) + _CHANGE * self._count_lone(news)
            self._assign((old, new), (other_old, other_new))
            after = sum(map(self._cost, affected)) + _CHANGE * self._count_lone(news)
            now_lost = loss + after - before
            if now_lost < 0:
                return True
            is_promising = exchanges > 1 and now_lost <= _CHANGE + 2
            if is_promising and self._improve(filter(self._cost, affected), exchanges - 1, now_lost):
                return True
            self._assign((old, other_new), (other_old, new))
        return False

    def _candidates(self, suspects: Iterable[int]) -> Iterator[tuple[int, int]]:
        """Yield the pairs of like parts that lie near the same difference, and are not partners yet."""
        seen = set()
        for suspect in suspects:
            olds = _around(self.old, [suspect])
            partners = [self.old.partners[each] for each in olds if each in self.old.partners]
            for new in _around(self.new, _around(self.new, partners)):
                for old in olds:
                    is_like = self.old.full.label[old] == self.new.full.label[new]
                    if is_like and self.old.partners.get(old) != new and (old, new) not in seen:
                        seen.add((old, new))
                        yield old, new

    def _assign(self, *pairs: tuple[int | None, int | None]) -> None:
        for old, new in pairs:
            for side, part, partner in ((self.old, old, new), (self.new, new, old)):
                if part is None:
                    continue
                if partner is None:
                    side.partners.pop(part, None)
                else:
                    side.partners[part] = partner

    def _count_lone(self, news: Iterable[int]) -> int:
        return sum(new not in self.new.partners for new in news)

    def _affected(self, olds: list[int], news: list[int]) -> list[int]:
        """List the old parts whose cost depends on the partners of these parts."""
        in_new = (self.new.partners.get(each) for each in _with_readers(self.new, news))
        return list(dict.fromkeys([*_with_readers(self.old, olds), *(x for x in in_new if x is not None)]))

    def _cost(self, old: int) -> int:
        new = self.old.partners.get(old)
        if new is None:
            return _CHANGE
        first, second = self.old.sources[old], self.new.sources[new]
        differences = int(self.old.full.label[old] != self.new.full.label[new])
        differences += abs(len(first) - len(second))
        origins = {(edge.key, origin) for edge in second for origin in _origins(self.new, edge)}
        for edge in first:
            own = [(edge.key, self.old.partners[origin]) for origin in _origins(self.old, edge)]
            differences += origins.isdisjoint(own)
        return _CHANGE + differences if differences else 0


def _origins(side: Side, edge: Edge) -> list[int]:
    """List the paired parts that an edge comes from, directly or through one that has no partner."""
    if edge.other in side.partners:
        return [edge.other]
    return [each.other for each in side.sources[edge.other] if each.other in side.partners]


def _around(side: Side, parts: Iterable[int]) -> list[int]:
    """List some parts and their neighbours."""
    found = dict.fromkeys(parts)
    for part in list(found):
        if len(side.edges[part]) <= _MOST_EDGES:
            found.update(dict.fromkeys(edge.other for edge in side.edges[part]))
    return list(found)


def _with_readers(side: Side, parts: list[int]) -> list[int]:
    """List some parts, their readers, and the readers of those that have no partner."""
    readers = [edge.other for part in parts for edge in side.readers[part]]
    beyond = [edge.other for part in readers if part not in side.partners for edge in side.readers[part]]
    return [*parts, *readers, *beyond]
