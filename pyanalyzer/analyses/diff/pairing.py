"""Pair the parts of two models by structure.

Pairs grow outwards from the inputs and outputs, along edges. The strongest evidence is always used first, and
a choice among equals is put off to the end. So the growth reaches an edit from all sides before it has to
guess, even where the layers of a model are all alike.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from pyanalyzer.analyses.diff.colours import Edge, Numbers, stable_colours
from pyanalyzer.analyses.diff.contents import is_digest
from pyanalyzer.analyses.diff.parts import CONTENT, Kind, Part
from pyanalyzer.analyses.diff.reader import MODEL_PART
from pyanalyzer.analyses.diff.repair import Repair
from pyanalyzer.analyses.diff.sides import Side

Key = Callable[[Side, int], Hashable]
"""Two parts with equal keys may be the same part."""
Groups = Iterator[tuple[list[int], list[int]]]
"""The old and the new parts that have the same key, for each key that both models have."""


class Evidence(NamedTuple):
    """A reason to pair two neighbours of a pair."""

    key: Key
    needs_same_slot: bool = True


def _ends(side: Side, part: int) -> Hashable:
    return side.full.up[part], side.full.down[part]


def _upstream(side: Side, part: int) -> Hashable:
    return side.full.up[part]


def _near(side: Side, part: int) -> Hashable:
    return side.full.near[part]


def _label(side: Side, part: int) -> Hashable:
    return side.full.label[part]


def _attached_label(side: Side, part: int) -> Hashable:
    return side.full.label[part], side.attachments(side.edges[part])


def _operator(side: Side, part: int) -> Hashable:
    return side.operators[part]


def _content(side: Side, part: int) -> Hashable:
    return side.parts[part].properties.get(CONTENT, (side.is_old, part))


_SAME_OPERATOR = Evidence(_operator, needs_same_slot=False)
_SAME_CONTENT = Evidence(_content)
"""It pairs a node that holds a constant with the weight that it has become."""
_SAME_PLACE = Evidence(lambda side, part: (side.parts[part].kind, side.attachments(side.edges[part])))
"""A node with another operator is the same node only if it has the same neighbours."""
_OF_EQUAL_MODELS = [Evidence(lambda side, part: side.stable[part])]
_STRONG = [
    Evidence(lambda side, part: (side.full.near[part], _ends(side, part))),
    Evidence(lambda side, part: (side.full.near[part], side.full.down[part])),
    Evidence(lambda side, part: (side.full.near[part], side.full.up[part])),
    Evidence(_near),
]
_FAIR = [
    Evidence(lambda side, part: (side.full.adjacent[part], side.full.down[part])),
    Evidence(lambda side, part: (side.full.adjacent[part], side.full.up[part])),
    Evidence(lambda side, part: (side.full.up[part], side.attachments(side.edges[part]))),
    Evidence(lambda side, part: (side.full.down[part], side.attachments(side.edges[part]))),
    Evidence(lambda side, part: side.full.up[part], needs_same_slot=False),
    Evidence(lambda side, part: side.full.down[part]),
]
_WEAK = [
    Evidence(lambda side, part: (side.outline.near[part], side.outline.down[part])),
    Evidence(lambda side, part: (side.outline.near[part], side.outline.up[part])),
    Evidence(lambda side, part: side.outline.near[part]),
    Evidence(_attached_label),
    Evidence(lambda side, part: side.outline.adjacent[part]),
    Evidence(lambda side, part: side.outline.up[part], needs_same_slot=False),
    Evidence(lambda side, part: side.outline.down[part]),
    Evidence(lambda side, part: (side.operators[part], side.attachments(side.edges[part]))),
    _SAME_CONTENT,
    _SAME_PLACE,
    Evidence(_label),
    Evidence(_label, needs_same_slot=False),
    Evidence(_operator),
    _SAME_OPERATOR,
]
_WEAKEST = [_SAME_OPERATOR, _SAME_CONTENT, _SAME_PLACE]
"""Each other kind of evidence implies one of these."""
_ALL = [*_STRONG, *_FAIR, *_WEAK]


class Pairing:
    """The search for pairs."""

    def __init__(self, old: Sequence[Part], new: Sequence[Part]) -> None:
        numbers = Numbers()
        self.old, self.new = Side(old, numbers, is_old=True), Side(new, numbers, is_old=False)
        self._evidence: Sequence[Evidence] = ()
        self._queues: list[deque[int]] = [deque()]
        """For each kind of evidence, the paired old parts at whose neighbours it is to be tried. The last
        queue has those where all of it has been."""

    def run(self) -> dict[int, int]:
        """Return the new part for each old one that has a partner."""
        self._pair(MODEL_PART, MODEL_PART)
        if stable := stable_colours(self.old, self.new):
            self.old.stable, self.new.stable = stable
            self._use(_OF_EQUAL_MODELS)
            self._break_ties()
            self._choose(self._groups(_OF_EQUAL_MODELS[0].key, self.old.unpaired(), self.new.unpaired()))
            return self.old.partners
        self._use(_STRONG)
        self._anchor(_near, lambda side, part: True)  # this reaches the stretch between two edits
        self._use([*_STRONG, *_FAIR])
        self._anchor(_label, _is_large_tensor)
        self._use(_ALL)
        self._break_ties()
        self._pair_loose_ends()
        Repair(self.old, self.new).run()
        return self.old.partners

    def _pair(self, old: int, new: int) -> None:
        self.old.partners[old], self.new.partners[new] = new, old
        self._queues[0].append(old)

    def _use(self, evidence: Sequence[Evidence]) -> None:
        """Grow from all pairs by this evidence."""
        self._evidence = evidence
        self._queues = [self._queues[-1], *(deque() for _ in evidence)]
        self._grow()

    def _grow(self) -> None:
        """Pair each neighbour of a queued pair that only one part of the other model fits."""
        queues, level = self._queues, 0
        while level < len(self._evidence):
            if not queues[level]:
                level += 1
                continue
            part = queues[level].popleft()
            old_edges, new_edges = self._open_edges(part)
            if not old_edges or not new_edges:
                continue
            if level == len(_STRONG) and not self._has_like_neighbours(part):
                queues[-1].append(part)
                continue
            queues[level + 1].append(part)
            for olds, news in self._neighbour_groups(self._evidence[level], old_edges, new_edges):
                if len(olds) == len(news) == 1 and self._are_free(olds[0], news[0]):
                    self._pair(olds[0], news[0])
                    level = 0

    def _are_free(self, old: int, new: int) -> bool:
        return old not in self.old.partners and new not in self.new.partners

    def _neighbour_groups(self, evidence: Evidence, old_edges: list[Edge], new_edges: list[Edge]) -> Groups:
        def keyed(side: Side, edges: list[Edge]) -> Iterator[tuple[Hashable, int]]:
            for key, other, _ in edges:
                yield (key if evidence.needs_same_slot else key > 0, evidence.key(side, other)), other

        return _grouped(keyed(self.old, old_edges), keyed(self.new, new_edges))

    def _groups(self, key: Key, olds: Iterable[int], news: Iterable[int]) -> Groups:
        return _grouped(
            ((key(self.old, part), part) for part in olds), ((key(self.new, part), part) for part in news)
        )

    def _select(self, wanted: Callable[[Side, int], bool]) -> list[list[int]]:
        return [[part for part in side.unpaired() if wanted(side, part)] for side in (self.old, self.new)]

    def _anchor(self, key: Key, wanted: Callable[[Side, int], bool]) -> None:
        """Pair the wanted parts whose key no other has, wherever they lie."""
        for olds, news in self._groups(key, *self._select(wanted)):
            if len(olds) == len(news) == 1:
                self._pair(olds[0], news[0])
        self._grow()

    def _break_ties(self) -> None:
        """Choose among the neighbours that fit equally well, those with the strongest evidence first."""
        waiting = self._queues[-1]
        while waiting:
            # Most pairs wait because their neighbours have nothing in common, and trying those would be slow.
            tied = [part for part in waiting if self._has_like_neighbours(part)]
            waiting.clear()
            for evidence in self._evidence:
                for part in tied:
                    edges = self._open_edges(part)
                    if all(edges):
                        self._choose(self._neighbour_groups(evidence, *edges))

    def _open_edges(self, old: int) -> tuple[list[Edge], list[Edge]]:
        return self.old.open_edges(old), self.new.open_edges(self.old.partners[old])

    def _has_like_neighbours(self, old: int) -> bool:
        """Say whether any evidence could pair two neighbours of a pair."""
        edges = self._open_edges(old)
        return any(any(self._neighbour_groups(each, *edges)) for each in _WEAKEST)

    def _choose(self, groups: Groups) -> None:
        """Pair the parts of each group: those of the same name, and then the others in order."""
        for olds, news in groups:
            by_name = {self.new.parts[part].name: part for part in news}
            for old in olds:
                if (new := by_name.get(self.old.parts[old].name)) is not None:
                    self._guess(old, new)
            free = deque(news)
            for old in olds:
                for _ in range(len(free)):
                    if old in self.old.partners:
                        break
                    new = free.popleft()
                    self._guess(old, new)
                    if new not in self.new.partners:
                        free.append(new)

    def _guess(self, old: int, new: int) -> None:
        """Pair two free parts, and grow from them. If the models seem equal, a misfit undoes all that."""
        if not self._are_free(old, new):
            return
        paired, waiting = len(self.old.partners), len(self._queues[-1])
        self._pair(old, new)
        self._grow()
        added = islice(reversed(self.old.partners.items()), len(self.old.partners) - paired)
        if not self.old.stable or all(self._fit(*pair) for pair in added):
            return
        while len(self.old.partners) > paired:
            _, partner = self.old.partners.popitem()
            del self.new.partners[partner]
        while len(self._queues[-1]) > waiting:
            self._queues[-1].pop()

    def _fit(self, old: int, new: int) -> bool:
        return self.old.attachments(self.old.edges[old]) == self.new.attachments(self.new.edges[new])

    def _pair_loose_ends(self) -> None:
        """Pair the parts that nothing reads and that no edge has led to, such as unused weights."""
        for key in (
            lambda side, part: (_ends(side, part), side.attachments(side.edges[part])),
            _attached_label,
            _ends,
            _label,
            lambda side, part: (side.operators[part], side.parts[part].name),
            lambda side, part: (side.outline.label[part], side.attachments(side.edges[part])),
        ):
            self._choose(self._groups(key, *self._select(_is_loose_end)))
            self._break_ties()
        self._choose(self._loose_in_one_model())
        self._choose(self._groups(_label, *self._select(_feeds_only_loose_ends)))
        self._break_ties()

    def _loose_in_one_model(self) -> Groups:
        """Group the parts that compute the same, where one has gained its first reader or lost its last."""
        for olds, news in self._groups(_upstream, self.old.unpaired(), self.new.unpaired()):
            sides = ((self.old, olds), (self.new, news))
            if any(_is_loose_end(side, part) for side, parts in sides for part in parts):
                yield olds, news


def _grouped(olds: Iterable[tuple[Hashable, int]], news: Iterable[tuple[Hashable, int]]) -> Groups:
    groups: dict[Hashable, tuple[dict[int, None], dict[int, None]]] = defaultdict(lambda: ({}, {}))
    for side, keyed in enumerate((olds, news)):
        for key, part in keyed:
            groups[key][side][part] = None
    return ((list(old), list(new)) for old, new in groups.values() if old and new)


def _is_large_tensor(side: Side, part: int) -> bool:
    return is_digest(side.parts[part].properties.get(CONTENT, ""))


def _is_loose_end(side: Side, part: int) -> bool:
    """Say whether nothing is computed from a part, or it is a graph. A function outlives its last call."""
    return not any(edge.carries_data for edge in side.readers[part]) or side.parts[part].kind == Kind.GRAPH


def _feeds_only_loose_ends(side: Side, part: int) -> bool:
    """Say whether a part is a weight or a constant that only unpaired loose ends read."""
    readers = (edge.other for edge in side.readers[part])
    is_stored = CONTENT in side.parts[part].properties
    return is_stored and all(each not in side.partners and _is_loose_end(side, each) for each in readers)
