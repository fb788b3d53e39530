"""What matching found, in terms of names."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

from pyanalyzer.analyses.patterns import reads
from pyanalyzer.analyses.patterns.candidates import Matcher, by_id
from pyanalyzer.analyses.patterns.near_misses import nearest_miss
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.datalog.explain.explanation import DEPTH, Explanation
from pyanalyzer.errors import InputError
from pyanalyzer.util.arguments import checked
from pyanalyzer.util.messages import paragraph

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Match:
    id: int
    """As in the relation `candidate`."""
    pattern: str
    root: str
    """The node of its first output."""
    nodes: Sequence[str]
    inputs: Mapping[str, Any]
    outputs: Sequence[str]
    variables: Mapping[str, str]
    reason: str = ""
    """Why it is blocked, or was passed over."""


class Matches(Sequence[Match]):
    """The legal matches, in the order of the model."""

    def __init__(self, matcher: Matcher, reasoner: Reasoner) -> None:
        self.matcher, self.reasoner = matcher, reasoner
        self._found = reasoner.derive(*reads.MATCH)
        self._ids = sorted(id for (id,) in self._found["legal_match"])

    def __len__(self) -> int:
        return len(self._ids)

    @overload
    def __getitem__(self, index: int) -> Match: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Match]: ...
    def __getitem__(self, index: int | slice) -> Match | Sequence[Match]:
        return (
            list(map(self.named, self._ids[index]))
            if isinstance(index, slice)
            else self.named(self._ids[index])
        )

    def __repr__(self) -> str:
        return f"<pyanalyzer matches: {len(self):,} legal, {len(self.blocked):,} blocked>"

    @property
    def patterns(self) -> list[str]:
        return [each.name for each in self.matcher.compilation.patterns]

    @property
    def rules(self) -> str:
        """What the patterns were compiled to."""
        return self.matcher.compilation.text

    def named(self, id: int, reason: str = "") -> Match:
        each, model = self.matcher.candidates[id], self.matcher.model
        nodes, values = model.names(NODE), model.names(VALUE)
        inputs = {
            name: names[0] if name in each.values else names
            for name, ids in self.matcher.inputs(each).items()
            for names in [[None if value is None else values[value] for value in ids]]
        }
        members = [nodes[node] for node in sorted(set(each.nodes.values()))]
        outputs = [values[value] for value in each.outputs]
        return Match(id, each.pattern, nodes[each.root], members, inputs, outputs, each.variables, reason)

    @cached_property
    def blocked(self) -> list[Match]:
        """One per pattern and root that has no legal match."""
        candidates, ignored = self.matcher.candidates, set(self._found["is_ignored"])
        shown = {(candidates[id].pattern, candidates[id].root): -1 for id in self._ids}
        for id in self._reasons:
            if (id,) not in ignored:
                shown.setdefault((candidates[id].pattern, candidates[id].root), id)
        return [self.named(id, self._reasons[id]) for id in shown.values() if id >= 0]

    @cached_property
    def _reasons(self) -> dict[int, str]:
        found, names = self._found, self.matcher.model.names
        parts = [(VALUE, by_id(found["blocking_value"])), (NODE, by_id(found["blocking_node"]))]
        reasons = {}
        for id, whys in by_id(found["match_blocked"]).items():
            subjects = {why: names(kind)[part] for kind, rows in parts for part, why in reversed(rows[id])}
            said = [f"{subject} {why}" for why, subject in subjects.items()]
            reasons[id] = "; ".join([*said, *(f"it {why}" for (why,) in whys if why not in subjects)])
        return reasons

    def frame(self) -> pd.DataFrame:
        """The legal matches, and then the blocked ones, which have a `reason`."""
        import pandas as pd

        return pd.DataFrame([vars(each) for each in self._all()], columns=list(Match.__annotations__))

    def _all(self) -> Iterator[Match]:
        yield from self
        yield from self.blocked

    @checked(InputError)
    def why_not(self, node: str) -> str:
        """What matches at a node, or else where the nearest attempt failed."""
        id = self.matcher.model.id_of(NODE, node)
        name = self.matcher.model.names(NODE)[id]
        lines = [
            f"{name} is in a match of {each.pattern} at {each.root}"
            + (f", but {each.reason}." if each.reason else ".")
            for each in self._all()
            if name in each.nodes
        ]
        return paragraph(lines) or nearest_miss(self.matcher, id)

    @checked(InputError)
    def query(self, goal: str) -> pd.DataFrame:
        """As `Graph.query`, with the relations of the patterns too."""
        return self.reasoner.ask(goal).frame()

    @checked(InputError)
    def why(self, atom: str, *, depth: int = DEPTH) -> Explanation:
        return self.reasoner.why(atom, depth)
