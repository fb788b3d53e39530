"""Try the search at one target after another, to meet a capacity or to find the least memory worth having."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from pyanalyzer.analyses.slicing.expense import Expense, expense_of
from pyanalyzer.analyses.slicing.forms import FormChoice
from pyanalyzer.analyses.slicing.model_steps import ModelSteps
from pyanalyzer.analyses.slicing.recomputing import with_copies
from pyanalyzer.analyses.slicing.request import FitRequest
from pyanalyzer.analyses.slicing.search import GraphSearch, SearchState
from pyanalyzer.analyses.slicing.spans import Choice, Goal, Workbench
from pyanalyzer.core.parts import PartSupport, StepList

_EXTRA_TIME, _NEGLIGIBLE_TIME = 0.15, 1e8
"""With no capacity, the estimated time may grow by this share, or else by a few milliseconds."""
_OPERATION_WEIGHTS = (0.0, 30.0, 3000.0)
"""If the quickest choice has too much arithmetic, the search is repeated with more weight on that."""
_FIRST_STRIDE, _PRECISION = 0.6, 0.02
"""Targets first fall by the one factor, and are then bisected until they differ by the other share."""
_LARGE_SHARE = 256
"""A cheap value is worth copying if it takes at least the peak divided by this."""


class Candidate(NamedTuple):
    """Choices for a main graph, with their estimated peak and all the costs of the result."""

    graph: StepList
    choices: tuple[Choice, ...]
    peak: int
    expense: Expense

    @property
    def bytes(self) -> int:
        return self.peak + self.expense.lasting_bytes


class _Start(NamedTuple):
    """A main graph to search, and its costs before any region is sliced."""

    search: GraphSearch
    expense: Expense


class TargetSearch:
    """Finds candidates for one model. `found` has all so far, so an interrupted search loses nothing."""

    def __init__(self, steps: ModelSteps, support: PartSupport, request: FitRequest) -> None:
        self.forms = FormChoice(steps.may_loop, request.unroll, steps.folds_constants, support)
        self._request = request
        state = SearchState(Workbench(self.forms))
        plain = _Start(GraphSearch(steps.main, state), expense_of(steps.main.steps, support))
        self._starts = [plain]
        least_bytes = plain.search.usage.peak // _LARGE_SHARE
        if copied := with_copies(steps.main, steps.recomputable, least_bytes):
            self._starts.insert(0, _Start(GraphSearch(copied, state), expense_of(copied.steps, support)))
        self.unsliced = Candidate(steps.main, (), plain.search.usage.peak, plain.expense)
        self.found = [self.unsliced]
        self.least_over_budget: float = inf
        """The fewest bytes of any choice that was refused for its arithmetic."""
        self.least_too_slow: float = inf
        """Likewise for its estimated time."""
        self._most_operations = plain.expense.operations * (1 + request.extra_arithmetic)
        self._spare_time = max(plain.expense.time * _EXTRA_TIME, _NEGLIGIBLE_TIME)

    def search(self, capacity: int | None) -> None:
        """Add to `found` until `best` has its answer."""
        if capacity is not None:
            for start in self._starts:
                self._meet(start, capacity)
            if self._least_bytes() <= capacity:
                return
        most_time = self.unsliced.expense.time + self._spare_time if capacity is None else inf
        for start in self._starts:
            self._descend(start, most_time)

    def best(self, capacity: int | None) -> Candidate:
        """Return the quickest candidate that meets the capacity, or else that is about as small as any."""
        enough = self._least_bytes() * (1 + _PRECISION / 2)
        if capacity is not None and self._least_bytes() <= capacity:
            enough = capacity
        return min((each for each in self.found if each.bytes <= enough), key=lambda each: each.expense.time)

    def correct_arithmetic(self, candidate: Candidate, excess: float) -> None:
        """Lower the limit on the estimates, since a candidate proved to have `excess` too many operations."""
        self._most_operations = max(candidate.expense.operations - excess, self.unsliced.expense.operations)
        allowed = [each for each in self.found if each.expense.operations <= self._most_operations]
        self.found = [each for each in allowed if each is not candidate]

    def _least_bytes(self) -> int:
        return min(each.bytes for each in self.found)

    def _meet(self, start: _Start, capacity: int) -> None:
        """Lower the target until it leaves room for the lasting bytes of the choices that meet it."""
        candidate = self._try(start, capacity, inf)
        while candidate and candidate.bytes > capacity:
            target = min(capacity - candidate.expense.lasting_bytes, candidate.peak - 1)
            candidate = self._try(start, target, inf)

    def _descend(self, start: _Start, most_time: float) -> None:
        """Find the lowest target that can be met. Lasting bytes can make a higher one the better."""
        reached = [self._try(start, int(self._least_bytes() * (1 + _PRECISION)), most_time)]
        if len(self.found) > 1 and not reached[0]:
            return  # the other start is better
        high, low = reached[0].peak if reached[0] else start.search.usage.peak, 0
        while high - low > max(1, high * _PRECISION):
            target = (low + high) // 2 if low else int(high * _FIRST_STRIDE)
            reached.append(candidate := self._try(start, target, most_time))
            if candidate:
                high = candidate.peak
            else:
                low = max(target, 1)
        self._try_between(start, filter(None, reached), most_time)

    def _try_between(self, start: _Start, reached: Iterable[Candidate], most_time: float) -> None:
        """Try the targets that were skipped above the lowest, where they may have fewer bytes in all."""
        candidates = sorted(reached, key=lambda each: each.peak)
        if not candidates:
            return
        least_lasting = min(each.expense.lasting_bytes for each in (self.unsliced, *candidates))
        target = self._least_bytes() - least_lasting
        while (target := int(target * (1 - _PRECISION))) > candidates[0].peak:
            if candidate := self._try(start, target, most_time):
                target = candidate.peak

    def _try(self, start: _Start, target: int, most_time: float) -> Candidate | None:
        """Return the cheapest candidate with a peak of at most `target`, if its costs are allowed."""
        # Lasting bytes as many as the target would undo all the gain, so they weigh more than the time.
        lasting_byte_weight = 4 * self._spare_time / max(target, 1)
        for operation_weight in _OPERATION_WEIGHTS:
            solution = start.search.solve(Goal(target, operation_weight, lasting_byte_weight))
            if solution is None:
                return None
            expense = start.expense.plus(solution.extra)
            candidate = Candidate(start.search.graph, solution.choices, solution.peak, expense)
            if expense.time > most_time:
                if expense.operations <= self._most_operations:
                    self.least_too_slow = min(self.least_too_slow, candidate.bytes)
                return None
            if expense.operations <= self._most_operations:
                self._keep(candidate)
                return candidate
        self.least_over_budget = min(self.least_over_budget, candidate.bytes)
        return None

    def _keep(self, candidate: Candidate) -> None:
        is_least = candidate.bytes < self._least_bytes()
        self.found.append(candidate)
        if is_least and self._request.progress:
            self._request.progress(candidate.bytes)
