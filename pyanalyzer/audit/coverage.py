"""Keep track of which edits the models and the search put to the test, and say what is left."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.audit.difference import Difference
from pyanalyzer.audit.gaps import Gap, request_gap
from pyanalyzer.audit.rule_edits import DECLARATION, PATTERN, RuleEdit
from pyanalyzer.core.analysis import RequestKind
from pyanalyzer.datalog.strata import reachable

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


def requests_at_risk(risky: Collection[str]) -> list[RequestKind]:
    """List the kinds of request whose commands act on one of the `risky` relations."""
    return [kind for kind in ANALYSES.requests if not set(kind.reads).isdisjoint(risky)]


class Coverage:
    """Records how far each edit has been put to the test. Edits are known by their numbers.

    An edit is *exercised* once its body holds on some graph. It is *watched* once it changes rows on a
    graph where a risky relation could have shown the change.
    """

    def __init__(
        self,
        differences: Sequence[Difference],
        numbers: Mapping[str, int],
        of_profiles: Collection[str],
        of_searches: Collection[str],
    ) -> None:
        """`of_profiles` and `of_searches` hold the keys of the edits that no audit of these sides tries."""
        self._edits: dict[int, list[tuple[Difference, RuleEdit]]] = defaultdict(list)
        for each in differences:
            for edit in each.edits:
                self._edits[numbers[edit.key]].append((each, edit))
        self._untried = {numbers[key]: _OF_A_PROFILE for key in of_profiles}
        self._untried |= {numbers[key]: _OF_A_SEARCH for key in of_searches}
        self.exercised: set[int] = set()
        self._changing: set[int] = set()
        self._watched: set[int] = set()
        self._searched_given: dict[int, set[str]] = defaultdict(set)
        """For each edit, the given relations whose rows a finished search has varied."""

    def add_changes(self, blamed: set[int], watched: Collection[str]) -> None:
        """Note the edits that change rows on a graph. On it, risky relations depend on those in `watched`."""
        self.exercised |= blamed
        self._changing |= blamed
        self._watched.update(number for number in blamed if self._edit(number).relation in watched)

    def add_search(self, exercised: set[int], watched: Collection[str] | None) -> None:
        """Note a finished search. `watched` is None if it found no difference at all."""
        if watched is None:
            self.exercised |= exercised
        else:
            self.add_changes(exercised, watched)

    def add_requests(self, edits: set[int], given: Collection[str]) -> None:
        """Note that a finished search has tried some edits with all rows of the `given` relations."""
        for number in edits:
            self._searched_given[number].update(given)

    def is_watched(self, number: int | None) -> bool:
        """Say whether an edit changes rows somewhere that a risky relation could show it."""
        return number in self._watched

    def is_exercised(self, number: int | None) -> bool:
        """Say whether an edit was put to use. A declaration does nothing, so it goes with the others."""
        if number is None or number in self._untried:
            return False
        if self._edit(number).kind == DECLARATION:
            return bool(self.exercised)
        return number in self.exercised

    def gaps(self) -> Iterator[Gap]:
        """Yield one gap for each reason why some edits are not settled."""
        numbers: dict[Gap, list[int]] = defaultdict(list)
        for number in sorted({*self._edits, *self._untried}):
            if gap := self._gap(number):
                numbers[gap].append(number)
        return (replace(gap, edits=each) for gap, each in numbers.items())

    def _edit(self, number: int) -> RuleEdit:
        _, edit = self._edits[number][0]
        return edit

    def _gap(self, number: int) -> Gap | None:
        if number in self._untried:
            return self._untried[number]
        if self._edit(number).kind == PATTERN:
            return _OF_A_PATTERN
        in_formats = self._edits[number]
        if any(_loses_risky_relation(difference, edit) for difference, edit in in_formats):
            return _LOST_RELATION
        if not self.is_exercised(number):
            may_hide_risk = any(difference.bears_on_risk(edit) for difference, edit in in_formats)
            return replace(_UNEXERCISED, may_hide_risk=may_hide_risk)
        is_unwatched = number in self._changing and number not in self._watched
        if is_unwatched and any(difference.risks_of(edit) for difference, edit in in_formats):
            return _UNWATCHED
        if options := self._untried_requests(number):
            return request_gap(options)
        return None

    def _untried_requests(self, number: int) -> list[str]:
        """List the options under which an edit could do a harm that nothing has looked for.

        Models are compared with no request. That vouches for every request only if the edited relation
        has the same rows on both sides, and those rows do not depend on the request.
        """
        options = set()
        for difference, edit in self._edits[number]:
            if edit.kind == DECLARATION:  # the rules that use it are edits of their own
                continue
            for kind in requests_at_risk(difference.risks_of(edit)):
                depends_on_request = edit.relation in reachable(difference.users, kind.given)
                is_searched = self._searched_given[number].issuperset(kind.given)
                if (number in self._changing or depends_on_request) and not is_searched:
                    options.add(kind.option)
        return sorted(options)


def _loses_risky_relation(difference: Difference, edit: RuleEdit) -> bool:
    """Say whether an edit is to a risky relation of the old side that the new side lacks or has changed."""
    name = edit.relation
    return (
        name in difference.risky
        and name in difference.old.program.relations
        and name not in difference.common
    )
