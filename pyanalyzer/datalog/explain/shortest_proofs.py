"""Pick the proofs of least height among the rule instances that an engine has listed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count, repeat
from typing import Any, NamedTuple

from pyanalyzer.datalog.explain.steps import Fact, Proof, ProofWording, RuleInstance
from pyanalyzer.datalog.syntax import Atom, Constant, Row, Rows, Rule, positive_atoms, variables

_NONE = -1


class TracedRule(NamedTuple):
    """A rule as written and normalised, with the atom of the relation that lists its instances."""

    written: Rule
    normal: Rule
    instances: Atom


class ShortestProofs:
    """Chooses one instance for each row, breadth first from the given rows.

    A given row has height 0, and a derived row one more than its highest premise. Ties go to the earlier
    rule, then to the earlier row. Facts and instances are numbered, since hashing a row at each step would
    take most of the time.
    """

    def __init__(
        self,
        wording: ProofWording,
        traced: Sequence[TracedRule],
        rows: Mapping[str, Rows],
        stored: Mapping[str, Rows],
    ) -> None:
        """`rows` has the instances of the traced rules, and `stored` the given rows of derived relations."""
        self.wording = wording
        self.proofs: dict[Fact, Proof] = {}
        self.numbers: dict[Fact, int] = defaultdict(count().__next__)
        self.traced: list[TracedRule] = []
        self.rows: list[Row] = []
        number = self.numbers.__getitem__
        given = list(dict.fromkeys(number((name, row)) for name in stored for row in stored[name]))
        heads: list[int] = []  # the fact that each instance derives
        unproved: list[int] = []  # how many of its premises have no proof yet
        uses: list[Iterable[tuple[int, int]]] = []  # pairs of an instance and one of its premises
        for each in traced:
            found = sorted(rows[each.instances.relation])
            columns = dict(zip(each.instances.args, zip(*found, strict=True), strict=False))
            premises = [atom for atom in positive_atoms(each.normal.body) if atom.relation in stored]
            for premise in premises:
                numbers = list(map(number, _ground(premise, columns, len(found))))
                uses.append(enumerate(numbers, start=len(heads)))
            heads += map(number, _ground(each.normal.head, columns, len(found)))
            unproved += [len(premises)] * len(found)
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
        self._find_heights(given, heads, unproved, users)

    def _find_heights(
        self, given: list[int], heads: Sequence[int], unproved: list[int], users: Sequence[Sequence[int]]
    ) -> None:
        """Prove facts level by level. `users` lists the instances that have each fact as a premise."""
        heights, chosen, deepest = self.heights, self.chosen, self.deepest
        for fact in given:
            heights[fact] = 0
        ready = [instance for instance, premises in enumerate(unproved) if not premises]
        level, height = given, 0
        while ready or level:
            for fact in level:
                for instance in users[fact]:
                    unproved[instance] -= 1
                    if not unproved[instance]:
                        ready.append(instance)
                        deepest[instance] = fact
            level, height = [], height + 1
            ready.sort()
            for instance in ready:
                fact = heads[instance]
                if heights[fact] == _NONE:
                    heights[fact], chosen[fact] = height, instance
                    level.append(fact)
            ready = []

    def height(self, fact: Fact) -> int:
        """Return the height of a fact's shortest proof."""
        return self.heights[self.numbers[fact]] if fact in self.numbers else 0

    def instance(self, fact: Fact) -> RuleInstance | None:
        if not self.height(fact):
            return None
        chosen = self.chosen[self.numbers[fact]]
        traced = self.traced[chosen]
        bindings = dict(zip(variables(traced.instances.args), self.rows[chosen], strict=True))
        return RuleInstance(traced.written, traced.normal, bindings)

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


def _ground(atom: Atom, columns: Mapping[Any, Sequence[Any]], size: int) -> Iterable[Fact]:
    """Return the fact that an atom stands for in each of `size` instances, which are given as columns."""
    if not size or not atom.args:
        return [(atom.relation, ())] * size
    cells = (repeat(arg.value, size) if isinstance(arg, Constant) else columns[arg] for arg in atom.args)
    return zip(repeat(atom.relation), zip(*cells, strict=True))
