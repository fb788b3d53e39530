"""The result of matching as users see it, with names in place of ids."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

from pyanalyzer.analyses.patterns import reads
from pyanalyzer.analyses.patterns.candidates import Matcher, grouped_by_id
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
    """A place where a pattern fits. It is legal unless it has a `reason`."""

    id: int
    """Its id in the relation `candidate`."""
    pattern: str
    root: str
    """The node that produces its first output."""
    nodes: Sequence[str]
    inputs: Mapping[str, Any]
    """The value for each input of the pattern, or a list of them for an input such as `more...`."""
    outputs: Sequence[str]
    variables: Mapping[str, str]
    reason: str = ""
    """Why it is blocked, or was passed over."""


class Matches(Sequence[Match]):
    """The legal matches, in the order of the model."""

    def __init__(self, matcher: Matcher, reasoner: Reasoner) -> None:
        self.matcher = matcher
        self._rows = reasoner.read(*reads.MATCH)
        self._ids = sorted(row.id for row in self._rows["legal_match"])

    def __len__(self) -> int:
        return len(self._ids)

    @overload
    def __getitem__(self, index: int) -> Match: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Match]: ...
    def __getitem__(self, index: int | slice) -> Match | Sequence[Match]:
        if isinstance(index, slice):
            return [self.named(id) for id in self._ids[index]]
        return self.named(self._ids[index])

    def __repr__(self) -> str:
        return f"<pyanalyzer matches: {len(self):,} legal, {len(self.blocked):,} blocked>"

    @property
    def patterns(self) -> list[str]:
        """The names of the patterns that were sought."""
        return [pattern.name for pattern in self.matcher.compilation.patterns]

    @property
    def rules(self) -> str:
        """The source of the rules that the patterns were compiled to."""
        return self.matcher.compilation.text

    def named(self, id: int, reason: str = "") -> Match:
        """Describe the candidate `id` by names."""
        candidate, model = self.matcher.candidates[id], self.matcher.model
        node_names, value_names = model.names(NODE), model.names(VALUE)
        inputs: dict[str, Any] = {}
        for name, values in self.matcher.inputs(candidate).items():
            if name in candidate.values:
                inputs[name] = value_names[candidate.values[name]]
            else:
                inputs[name] = [None if value is None else value_names[value] for value in values]
        return Match(
            id=id,
            pattern=candidate.pattern,
            root=node_names[candidate.root],
            nodes=[node_names[node] for node in sorted(set(candidate.nodes.values()))],
            inputs=inputs,
            outputs=[value_names[value] for value in candidate.outputs],
            variables=candidate.variables,
            reason=reason,
        )

    @cached_property
    def blocked(self) -> list[Match]:
        """The first blocked candidate for each pattern and root that has no legal match."""
        candidates = self.matcher.candidates
        ignored = {row.id for row in self._rows["is_ignored"]}
        covered = {(candidates[id].pattern, candidates[id].root) for id in self._ids}
        blocked = []
        for id, reason in self._reasons().items():
            place = candidates[id].pattern, candidates[id].root
            if id not in ignored and place not in covered:
                covered.add(place)
                blocked.append(self.named(id, reason))
        return blocked

    def _reasons(self) -> dict[int, str]:
        """Word what blocks each candidate. A reason names the first node, or else value, that it is about."""
        names = self.matcher.model.names
        values = grouped_by_id(self._rows["blocking_value"])
        nodes = grouped_by_id(self._rows["blocking_node"])
        reasons = {}
        for id, rows in grouped_by_id(self._rows["match_blocked"]).items():
            subjects = {row.why: names(VALUE)[row.value] for row in reversed(values[id])}
            subjects |= {row.why: names(NODE)[row.node] for row in reversed(nodes[id])}
            for row in rows:
                subjects.setdefault(row.why, "it")
            reasons[id] = "; ".join(f"{subject} {why}" for why, subject in subjects.items())
        return reasons

    def frame(self) -> pd.DataFrame:
        """Return a table of the legal matches, and then the blocked ones, which have a `reason`."""
        import pandas as pd

        rows = [vars(match) for match in (*self, *self.blocked)]
        return pd.DataFrame(rows, columns=list(Match.__annotations__))

    @checked(InputError)
    def why_not(self, node: str) -> str:
        """Say which matches a node is in, or else where the nearest attempt failed."""
        id = self.matcher.model.id_of(NODE, node)
        name = self.matcher.model.names(NODE)[id]
        lines = []
        for match in (*self, *self.blocked):
            if name in match.nodes:
                objection = f", but {match.reason}" if match.reason else ""
                lines.append(f"{name} is in a match of {match.pattern} at {match.root}{objection}.")
        return paragraph(lines) or nearest_miss(self.matcher, id)

    @checked(InputError)
    def query(self, goal: str) -> pd.DataFrame:
        """Do as `Graph.query`, with the relations of the patterns too."""
        return self.matcher.reasoner.ask(goal).frame()

    @checked(InputError)
    def why(self, atom: str, *, depth: int = DEPTH) -> Explanation:
        """Do as `Graph.why`, with the relations of the patterns too."""
        return self.matcher.reasoner.why(atom, depth)
