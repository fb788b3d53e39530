"""Find the cheapest regions that keep a graph within a given number of bytes.

A region takes the place of a span of consecutive steps, and leaves what is live at both ends of the span as
it was. So spans do not affect each other, and the best choice is a shortest path over their boundaries.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from pyanalyzer.analyses.slicing.expense import Expense, expense_of
from pyanalyzer.analyses.slicing.forms import part_counts
from pyanalyzer.analyses.slicing.regions import Member, Region, RegionGrower
from pyanalyzer.analyses.slicing.spans import Choice, Goal, Recipe, Solution, Solver, Span, Variant, Workbench
from pyanalyzer.analyses.slicing.structure import SpanDescriber
from pyanalyzer.analyses.slicing.usage import Usage
from pyanalyzer.core.parts import Piece, RunNode, StepList, Storage

_MOST_DEPTH = 3
"""How deep regions nest, as rows within heads within the batch."""
_ENDS_PER_START = 4
"""Once so many spans from one boundary fit, longer ones are not tried."""
_MODEST_EFFORT = 200_000
"""After so many steps have been measured, a long span is tried only from its most promising start."""
_MOST_EFFORT = 3_000_000
"""After so many steps have been measured, only short spans are tried."""
_SHORT_SPAN = 80
_LARGE_SHARE = 0.25


@dataclass
class SearchState:
    """What all the searches for one model share."""

    bench: Workbench
    variants: dict[Hashable, list[Variant]] = field(default_factory=dict)
    """The ways to slice each structure of span."""
    kinds: dict[Hashable, int] = field(default_factory=dict)


class GraphSearch:
    """Searches one graph, at any number of goals. It keeps what it has measured."""

    def __init__(self, graph: StepList, state: SearchState, depth: int = 1) -> None:
        self.graph, self.state, self.depth = graph, state, depth
        self.usage = Usage.of(graph)
        self._grower = RegionGrower(graph, slices_constants=state.bench.forms.slices_constants)
        self._grown: dict[int, dict[tuple[int, bool], dict[int, Member]]] = {}
        self._variants: dict[tuple[int, int], list[Variant]] = {}
        self._inner_searches: dict[int, list[GraphSearch]] = {}
        self._solutions: dict[Goal, Solution | None] = {}

    def solve(self, goal: Goal) -> Solution | None:
        """Return the cheapest choices that meet a goal, or None if none is found."""
        if self.usage.peak <= goal.bytes and not self._has_large_constant(0, len(self.graph.steps), goal):
            return Solution((), self.usage.peak, Expense())
        if goal not in self._solutions:
            self._solutions[goal] = self._shortest_path(goal)
        return self._solutions[goal]

    def _has_large_constant(self, start: int, end: int, goal: Goal) -> bool:
        """Say whether a span computes so large a constant that a loop should compute it in parts instead."""
        size = self._constant_bytes[end] - self._constant_bytes[start]
        return size > _LARGE_SHARE * goal.bytes and self.state.bench.forms.slices_constants

    @cached_property
    def _constant_bytes(self) -> list[int]:
        """The bytes of the constants that are computed before each step."""
        sizes = [0]
        for step in self.graph.steps:
            is_view = isinstance(step, RunNode) and step.traits.is_view
            constants = [
                piece for piece in step.writes if piece.storage is Storage.PRECOMPUTED and not is_view
            ]
            sizes.append(sizes[-1] + sum(piece.bytes for piece in constants))
        return sizes

    @cached_property
    def _boundaries(self) -> list[int]:
        """The places where a span may start or end: where little is live, or before much is freed."""
        steps, usage = self.graph.steps, self.usage
        places = [0, *filter(self._stands_apart, range(1, len(steps))), len(steps)]
        live = [usage.at_boundary[place] for place in places]
        boundaries = {0, len(steps)}
        for place, before, here, after in zip(places[1:], live, live[1:], live[2:], strict=False):
            if here <= before or after <= here // 2:
                boundaries.add(place)
        for place, step in enumerate(steps):
            if isinstance(step, RunNode) and step.bodies:
                boundaries.update((place, place + 1))
        return sorted(boundaries)

    def _stands_apart(self, place: int) -> bool:
        """Say whether a region may end just before a step.

        A step that needs no memory, such as a view, goes with the one before, unless that loses a region.
        """
        previous, step = self.graph.steps[place - 1 : place + 1]
        if self.usage.added[place]:
            return True
        if not (isinstance(previous, RunNode) and isinstance(step, RunNode)):
            return False
        if not any(piece in previous.writes and piece in self.usage.base for piece in step.reads):
            return False
        # Flattening an image keeps the cut along its channels, but loses the stripes.
        cuts = step.traits.cuts
        return not cuts or (self._has_windows and len(cuts) < len(previous.traits.cuts))

    def _shortest_path(self, goal: Goal) -> Solution | None:
        boundaries = self._boundaries
        peaks = [max(self.usage.at_step[a:b]) for a, b in pairwise(boundaries)]
        best: list[Solution | None] = [None] * len(boundaries)
        best[-1] = Solution((), 0, Expense())
        for first in reversed(range(len(peaks))):
            if self.usage.at_boundary[boundaries[first]] > goal.bytes:
                continue
            paths = list(self._paths_from(first, peaks, best, goal))
            best[first] = min(paths, key=lambda path: goal.price(path.extra), default=None)
        return best[0]

    def _paths_from(
        self, first: int, peaks: Sequence[int], best: Sequence[Solution | None], goal: Goal
    ) -> Iterator[Solution]:
        """Yield ways from the boundary number `first` to the end, given the `best` from each later one."""
        boundaries, live = self._boundaries, self.usage.at_boundary
        start, following = boundaries[first], best[first + 1]
        if following and peaks[first] <= goal.bytes:
            yield following._replace(peak=max(following.peak, peaks[first]))
        elif following and (owner := self._solve_owner(start, boundaries[first + 1], goal)):
            yield _followed_by(owner, following)
        starts_with_constant = self._has_large_constant(start, boundaries[first + 1], goal)
        highest, lowest_within, fitting = 0, None, 0
        for last in range(first + 1, len(boundaries)):
            end, rest = boundaries[last], best[last]
            highest = max(highest, peaks[last - 1])
            # Two spans that meet where less is live than at either end need no more than one would.
            is_outdone = lowest_within is not None and lowest_within <= min(live[start], live[end])
            is_wanted = fitting < _ENDS_PER_START or end == boundaries[-1]
            is_needed = highest > goal.bytes or self._has_large_constant(start, end, goal)
            if rest and is_needed and is_wanted and (starts_with_constant or not is_outdone):
                span = self._solve_span(start, boundaries[first + 1], end, goal)
                if span:
                    fitting += 1
                    yield _followed_by(span, rest)
            lowest_within = live[end] if lowest_within is None else min(lowest_within, live[end])

    def _solve_owner(self, start: int, end: int, goal: Goal) -> Solution | None:
        """Slice within the subgraphs of a step, if that is all that the span holds."""
        step = self.graph.steps[start]
        if end != start + 1 or not isinstance(step, RunNode) or not step.bodies:
            return None
        if start not in self._inner_searches:
            self._inner_searches[start] = [GraphSearch(body, self.state, self.depth) for body in step.bodies]
        held = self.usage.at_step[start] - step.inner_bytes
        inner, peak, extra = [], 0, Expense()
        for search in self._inner_searches[start]:
            solution = search.solve(goal._replace(bytes=goal.bytes - held))
            if solution is None:
                return None
            inner.append(solution.choices)
            peak, extra = max(peak, solution.peak), extra.plus(solution.extra)
        return Solution((Choice(start, end, None, inner),), held + peak, extra)

    def _solve_span(self, start: int, next_start: int, end: int, goal: Goal) -> Solution | None:
        if not self._is_worth_measuring(start, next_start, end):
            return None
        live_at_end = self._live_by_boundary[end]
        passing = sum(base.bytes for base in live_at_end if self.usage.born[base] < start)
        results = self.usage.at_boundary[end] - passing
        if self.usage.at_boundary[start] + results > goal.bytes:
            return None
        own_goal = goal._replace(bytes=goal.bytes - passing)
        found = [each for variant in self._variants_of(start, end) if (each := variant.solve(own_goal))]
        if not found:
            return None
        (choice,), peak, extra = min(found, key=lambda each: goal.price(each.extra))
        return Solution((choice._replace(start=start, end=end),), passing + peak, extra)

    def _is_worth_measuring(self, start: int, next_start: int, end: int) -> bool:
        effort = self.state.bench.measured_steps if end - start > _SHORT_SPAN else 0
        if effort > _MOST_EFFORT:
            return False
        # A span whose first steps no region reaches is no better than the one from the next boundary.
        firsts = [next(reversed(members)) for members in self._regions_ending_at(end).values()]
        firsts = [first for first in firsts if first < next_start]
        if effort > _MODEST_EFFORT:
            # Trying a long region from each of its boundaries would take quadratic time.
            return any(first > self._last_as_low[start] for first in firsts)
        return bool(firsts)

    @cached_property
    def _last_as_low(self) -> dict[int, int]:
        """For each boundary, the nearest earlier one at which no more is live, or -1."""
        live = self.usage.at_boundary
        found: dict[int, int] = {}
        earlier = -1
        for boundary in self._boundaries:
            while earlier >= 0 and live[earlier] > live[boundary]:
                earlier = found[earlier]
            found[boundary], earlier = earlier, boundary
        return found

    @cached_property
    def _live_by_boundary(self) -> dict[int, list[Piece]]:
        born, last_use = self.usage.born, self.usage.last_use
        waiting = sorted(born, key=born.__getitem__, reverse=True)
        live: list[Piece] = []
        by_boundary = {}
        for boundary in self._boundaries:
            while waiting and born[waiting[-1]] < boundary:
                live = [*live, waiting.pop()]
            live = by_boundary[boundary] = [base for base in live if last_use[base] >= boundary]
        return by_boundary

    def _regions_ending_at(self, end: int) -> Mapping[tuple[int, bool], dict[int, Member]]:
        """Return the members of the largest regions, by the axis and by whether they may have halos."""
        if end not in self._grown:
            self._grown[end] = {}
            last = self.graph.steps[end - 1]
            for axis in last.traits.cuts if isinstance(last, RunNode) else ():
                if plain := self._grower.grow(end, axis, with_halos=False):
                    self._grown[end][axis, False] = plain
                if self._has_windows:
                    wide = self._grower.grow(end, axis, with_halos=True)
                    if any(member.has_halo for member in wide.values()):
                        self._grown[end][axis, True] = wide
        return self._grown[end]

    @cached_property
    def _has_windows(self) -> bool:
        runs = [step for step in self.graph.steps if isinstance(step, RunNode)]
        return any(Member(step, axis).has_halo for step in runs for axis in step.traits.cuts)

    @cached_property
    def _describer(self) -> SpanDescriber:
        return SpanDescriber(self.graph.steps, self.usage, self._grower.last_read, self.state.kinds)

    def _variants_of(self, start: int, end: int) -> list[Variant]:
        if (start, end) not in self._variants:
            self.state.bench.measured_steps += end - start
            structure = self.depth, self._describer.describe(start, end)
            if structure not in self.state.variants:
                self.state.variants[structure] = list(self._new_variants(start, end))
            self._variants[start, end] = self.state.variants[structure]
        return self._variants[start, end]

    def _new_variants(self, start: int, end: int) -> Iterator[Variant]:
        span, bench = self._span(start, end), self.state.bench
        solver_for = self._solver_for if self.depth < _MOST_DEPTH else None
        outlines = set()
        for (axis, with_halos), members in self._regions_ending_at(end).items():
            region = self._grower.region(members, start, end)
            if not region.results or region.has_halo != with_halos or _outline(region) in outlines:
                continue
            outlines.add(_outline(region))
            for form in bench.forms.forms(region):
                if recipes := [Recipe(axis, with_halos, form, parts) for parts in part_counts(region, form)]:
                    yield Variant(span, region, recipes, bench, solver_for)

    def _span(self, start: int, end: int) -> Span:
        steps, usage, last_read = self.graph.steps[start:end], self.usage, self._grower.last_read
        given = {}
        for piece in (piece for step in steps for piece in step.reads if piece in usage.base):
            base = usage.base[piece]
            if usage.born[base] < start and usage.last_use[base] < end:
                given[piece] = base
        kept = [piece for step in steps for piece in step.writes if last_read.get(piece, 0) >= end]
        return Span(given, kept, expense_of(steps, self.state.bench.forms.support))

    def _solver_for(self, body: StepList) -> Solver:
        return GraphSearch(body, self.state, self.depth + 1).solve


def _outline(region: Region) -> Hashable:
    """Return what is the same for two equally good regions, such as the two axes of a square image."""
    return tuple(
        (member.step, member.length, member.cut.window, tuple(member.cut.inputs)) for member in region.members
    )


def _followed_by(first: Solution, rest: Solution) -> Solution:
    return Solution((*first.choices, *rest.choices), max(first.peak, rest.peak), first.extra.plus(rest.extra))
