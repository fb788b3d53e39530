"""Measure the ways in which one span of steps can be sliced."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from pyanalyzer.analyses.slicing.expense import Expense, expense_of
from pyanalyzer.analyses.slicing.forms import Form, FormChoice
from pyanalyzer.analyses.slicing.regions import Region
from pyanalyzer.analyses.slicing.usage import Usage
from pyanalyzer.core.parts import Piece, Repeat, StepList


class Goal(NamedTuple):
    """The bytes to stay within, and how other costs weigh against one unit of time."""

    bytes: int
    operation_weight: float
    lasting_byte_weight: float

    def price(self, expense: Expense) -> float:
        weighted = (
            self.operation_weight * expense.operations + self.lasting_byte_weight * expense.lasting_bytes
        )
        return expense.time + weighted


class Recipe(NamedTuple):
    """How to slice a span. It fits every span of the same structure."""

    axis: int
    with_halos: bool
    form: Form
    parts: int


class Choice(NamedTuple):
    """What to do with the steps from `start` to before `end`."""

    start: int
    end: int
    recipe: Recipe | None
    """None for a step that owns subgraphs, where only `inner` changes anything."""
    inner: Sequence[Sequence[Choice]] = ()
    """The choices within each subgraph, or within the body of the region."""


class Solution(NamedTuple):
    """Choices for a graph or a span, with its estimated peak and what they add to its costs."""

    choices: tuple[Choice, ...]
    peak: int
    extra: Expense


Solver = Callable[[Goal], Solution | None]
"""Returns the cheapest choices that meet a goal, or None if it finds none."""


@dataclass
class Workbench:
    """What is needed to write and to measure a region, and how much of that has been done."""

    forms: FormChoice
    measured_steps: int = 0


class Span(NamedTuple):
    """What is needed to measure any steps that take the place of a span."""

    given: Mapping[Piece, Piece]
    """The earlier pieces whose memory is freed within the span, with their bases."""
    kept: Sequence[Piece]
    expense: Expense


class Variant:
    """One region of a span in one form. It measures a number of parts when that is first asked for.

    `solver_for` starts a search within the body of the region. It is None if regions may nest no deeper.
    """

    def __init__(
        self,
        span: Span,
        region: Region,
        recipes: Sequence[Recipe],
        bench: Workbench,
        solver_for: Callable[[StepList], Solver] | None,
    ) -> None:
        self._bench, self._solver_for = bench, solver_for
        self._span, self._region, self._recipes = span, region, recipes
        self._measured: dict[int, Solution] = {}

    def solve(self, goal: Goal) -> Solution | None:
        """Return the fewest parts that meet a goal. If even the most do not, each is sliced further."""
        if self._least_bytes > goal.bytes or self._with_recipe(len(self._recipes) - 1).peak > goal.bytes:
            return self._nested(goal)
        low, high = 0, len(self._recipes) - 1
        while low < high:
            middle = (low + high) // 2
            if self._with_recipe(middle).peak <= goal.bytes:
                high = middle
            else:
                low = middle + 1
        return self._with_recipe(high)

    @cached_property
    def _least_bytes(self) -> int:
        """A quick estimate from below, which saves measuring many stripes."""
        largest = max(sum(piece.bytes for piece in member.step.writes) for member in self._region.members)
        return largest // self._recipes[-1].parts

    def _with_recipe(self, index: int) -> Solution:
        if index not in self._measured:
            recipe = self._recipes[index]
            steps = self._bench.forms.steps(self._region, recipe.form, recipe.parts)
            self._bench.measured_steps += len(steps) + len(self._region.members)
            peak = Usage(steps, self._span.given, self._span.kept).peak
            extra = expense_of(steps, self._bench.forms.support).plus(self._span.expense, times=-1)
            self._measured[index] = Solution((Choice(0, 0, recipe),), peak, extra)
        return self._measured[index]

    def _nested(self, goal: Goal) -> Solution | None:
        recipe = self._recipes[-1]
        if recipe.form not in (Form.LOOP, Form.UNROLLED) or not self._solver_for:
            return None
        held, elsewhere, solve_body = self._around_body
        inner = solve_body(goal._replace(bytes=goal.bytes - held)) if elsewhere <= goal.bytes else None
        if inner is None:
            return None
        added = Expense().plus(inner.extra, times=recipe.parts)
        if recipe.form is Form.LOOP:
            added = added._replace(lasting_bytes=inner.extra.lasting_bytes)
        extra = self._with_recipe(len(self._recipes) - 1).extra.plus(added)
        return Solution((Choice(0, 0, recipe, [inner.choices]),), max(elsewhere, held + inner.peak), extra)

    @cached_property
    def _around_body(self) -> tuple[int, int, Solver]:
        """With the most parts: what is held while the body runs, the peak apart from it, and its search."""
        recipe, position = self._recipes[-1], len(self._region.whole_steps)
        steps = self._bench.forms.steps(self._region, recipe.form, recipe.parts)
        repeat = steps[position]
        assert isinstance(repeat, Repeat) and self._solver_for
        steps[position] = replace(repeat, inner_bytes=0)
        usage = Usage(steps, self._span.given, self._span.kept)
        held, elsewhere = usage.at_step[position], usage.peak
        if repeat.is_unrolled:
            elsewhere = max(elsewhere, held + sum(piece.bytes for piece in repeat.writes))
        return held, elsewhere, self._solver_for(repeat.body)
