"""Pick the proofs of least height among the rule instances that an engine has listed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, repeat
from typing import Any, NamedTuple

from pyanalyzer.datalog.explain.steps import Bindings, Fact, Proof, ProofWording
from pyanalyzer.datalog.syntax import Atom, Constant, Row, Rows, Rule, positive_atoms, variables

_NONE = -1


class Traced(NamedTuple):
    written: Rule
    plain: Rule
    instances: Atom


class Search:
    """Breadth first from the given rows. Ties go to the earlier rule, then to the earlier row.

    Facts and instances are numbered, since hashing a row at each step would take most of the time.
    """

    def __init__(
        self,
        wording: ProofWording,
        traced: Sequence[Traced],
        rows: Mapping[str, Rows],
        stored: Mapping[str, Rows],
    ) -> None:
        """`stored` has the given rows of each derived relation."""
        self.wording = wording
        self.proofs: dict[Fact, Proof] = {}
        self.numbers: dict[Fact, int] = defaultdict(count().__next__)
        self.traced: list[Traced] = []
        self.rows: list[Row] = []
        number = self.numbers.__getitem__
        given = list(dict.fromkeys(number((name, row)) for name in stored for row in stored[name]))
        heads: list[int] = []
        lacking: list[int] = []
        uses: list[Iterable[tuple[int, int]]] = []
        for each in traced:
            found = sorted(rows[each.instances.relation])
            columns = dict(zip(each.instances.args, zip(*found, strict=True), strict=False))
            premises = [atom for atom in positive_atoms(each.plain.body) if atom.relation in stored]
            uses += (
                enumerate(list(map(number, _facts(x, columns, len(found)))), len(heads)) for x in premises
            )
            heads += map(number, _facts(each.plain.head, columns, len(found)))
            lacking += [len(premises)] * len(found)
            self.traced += [each] * len(found)
            self.rows += found
        self.facts = list(self.numbers)
        self.heights = [_NONE] * len(self.facts)
        self.chosen = [_NONE] * len(self.facts)  # the instance that proves each fact
        self.deepest = [_NONE] * len(heads)  # the premise that each instance got last
        users: list[list[int]] = [[] for _ in self.facts]
        for pairs in uses:
            for instance, fact in pairs:
                users[fact].append(instance)
        self.climb(given, heads, lacking, users)

    def climb(
        self, given: list[int], heads: Sequence[int], lacking: list[int], users: Sequence[Sequence[int]]
    ) -> None:
        heights, chosen, deepest = self.heights, self.chosen, self.deepest
        for fact in given:
            heights[fact] = 0
        ready = [instance for instance, premises in enumerate(lacking) if not premises]
        level, height = given, 0
        while ready or level:
            for fact in level:
                for instance in users[fact]:
                    lacking[instance] -= 1
                    if not lacking[instance]:
                        ready.append(instance)
                        deepest[instance] = fact
            level, height = [], height + 1
            ready.sort()
            for instance in ready:
                if heights[fact := heads[instance]] == _NONE:
                    heights[fact], chosen[fact] = height, instance
                    level.append(fact)
            ready = []

    def height(self, fact: Fact) -> int:
        return self.heights[self.numbers[fact]] if fact in self.numbers else 0

    def instance(self, fact: Fact) -> tuple[Rule, Rule, Bindings] | None:
        if not self.height(fact):
            return None
        instance = self.chosen[self.numbers[fact]]
        written, plain, atom = self.traced[instance]
        return written, plain, dict(zip(variables(atom.args), self.rows[instance], strict=True))

    def proof(self, fact: Fact) -> Proof:
        if fact not in self.proofs:
            self.proofs[fact] = Proof(self.wording, fact, self)
        return self.proofs[fact]

    def spine(self, fact: Fact) -> Iterator[Fact]:
        yield fact
        facts, chosen, deepest = self.facts, self.chosen, self.deepest
        below = self.numbers.get(fact, _NONE)
        for _ in range(self.height(fact) - 1):
            below = deepest[chosen[below]]
            yield facts[below]


def _facts(atom: Atom, columns: Mapping[Any, Sequence[Any]], size: int) -> Iterable[Fact]:
    if not size or not atom.args:
        return [(atom.relation, ())] * size
    cells = (repeat(arg.value, size) if isinstance(arg, Constant) else columns[arg] for arg in atom.args)
    return zip(repeat(atom.relation), zip(*cells, strict=True))
