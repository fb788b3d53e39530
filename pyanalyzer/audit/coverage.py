"""Keep track of which edits the models and the search put to the test, and say what is left."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from pyanalyzer.audit.gaps import Gap
from pyanalyzer.audit.rule_edits import DECLARATION, PATTERN, Difference, RuleEdit

_OF_A_PROFILE = Gap("in a profile that neither side uses", "audit again with that profile as --profile")
_OF_A_SEARCH = Gap(
    "in the invariants or the graphs of `rules search`, which an audit does not run",
    "review them, and run `pyanalyzer rules search N --rules NEW`",
)
_OF_A_PATTERN = Gap(
    "an audit does not run rewritten models, so it cannot vouch for a pattern",
    "run `pyanalyzer rewrite --verify` with the new patterns, on models that they match",
)
_UNEXERCISED = Gap(
    "not exercised by any model or searched graph",
    "add a model that they apply to, or a larger --search; a rule that needs a request takes a rule test",
)
_UNWATCHED = Gap(
    "rows change, but the risky relations that depend on them need a request, or a faulty plan, to show that",
    "add a model that holds such a plan, or cover the edit with a rule test",
)
_LOST_RELATION = Gap(
    "a risky relation is gone or has other columns, so its rows cannot be compared",
    "keep the old relation beside the new one for this audit",
)


class Coverage:
    """Edits are known by their numbers."""

    def __init__(
        self,
        differences: Sequence[Difference],
        numbers: Mapping[str, int],
        of_profiles: Collection[str],
        of_searches: Collection[str],
    ) -> None:
        self._edits: dict[int, list[tuple[Difference, RuleEdit]]] = defaultdict(list)
        for each in differences:
            for edit in each.edits:
                self._edits[numbers[edit.key]].append((each, edit))
        self._untried = {numbers[key]: _OF_A_PROFILE for key in of_profiles}
        self._untried |= {numbers[key]: _OF_A_SEARCH for key in of_searches}
        self.exercised: set[int] = set()
        """The edits whose body holds somewhere, or that change rows."""
        self._changing: set[int] = set()
        self._watched: set[int] = set()

    def add_changes(self, blamed: set[int], watched: Collection[str]) -> None:
        """Note the edits that change rows on a graph, on which risky relations depend on the `watched`."""
        self.exercised |= blamed
        self._changing |= blamed
        self._watched.update(number for number in blamed if self._edit(number).relation in watched)

    def add_search(self, exercised: set[int], watched: Collection[str] | None) -> None:
        """Note a finished search. `watched` is None if it found no difference at all."""
        if watched is None:
            self.exercised |= exercised
        else:
            self.add_changes(exercised, watched)

    def is_watched(self, number: int | None) -> bool:
        """Whether the edit changes rows somewhere that a risky relation could show it."""
        return number in self._watched

    def is_exercised(self, number: int | None) -> bool:
        """A declaration does nothing by itself, so it goes with the other edits."""
        if number is None or number in self._untried:
            return False
        return number in self.exercised or (self._edit(number).kind == DECLARATION and bool(self.exercised))

    def gaps(self) -> Iterator[Gap]:
        """One for each reason why some edits are not settled."""
        numbers: dict[Gap, list[int]] = defaultdict(list)
        for number in sorted({*self._edits, *self._untried}):
            if gap := self._gap(number):
                numbers[gap].append(number)
        return (replace(gap, edits=each) for gap, each in numbers.items())

    def _edit(self, number: int) -> RuleEdit:
        return self._edits[number][0][1]

    def _gap(self, number: int) -> Gap | None:
        if number in self._untried:
            return self._untried[number]
        edit, in_formats = self._edit(number), self._edits[number]
        if edit.kind == PATTERN:
            return _OF_A_PATTERN
        if any(edit.relation in (x.risky - x.common) & x.programs[0].relations.keys() for x, _ in in_formats):
            return _LOST_RELATION
        if not self.is_exercised(number):
            return replace(_UNEXERCISED, may_hide_risk=any(x.bears_on_risk(own) for x, own in in_formats))
        if number in self._changing - self._watched and any(x.risks_of(own) for x, own in in_formats):
            return _UNWATCHED
        return None
