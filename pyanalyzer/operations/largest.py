"""Find the largest size of one dim at which a plan fits into a capacity.

A plan is slow and inference is quick. So inference finds which sizes the model takes, and the lifetimes of
the latest plan turn the tensors' bytes at a size into an estimate of its arena. Only the best guess is
planned, and the answer rests on plans alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Generic, NamedTuple, TypeVar

from pyanalyzer.analyses.memory.plan import MemoryPlan
from pyanalyzer.analyses.shapes.provider import inference_of
from pyanalyzer.core.dim_formulas import ImpossibleSizeError
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.core.settings import Settings
from pyanalyzer.errors import InputError
from pyanalyzer.operations.state import GraphState
from pyanalyzer.util.messages import counted

G = TypeVar("G")

_MOST_SIZE = 2**31 - 1
_NEIGHBOURS = 32
"""How many sizes in a row are tried to find one that the model takes."""
_NEIGHBOURS_AFTER_A_RUN = 4
"""Fewer are tried where consecutive sizes were possible, since that is mostly the end of a table."""
_ROUND_NUMBERS = (16, 32, 64, 128, 256, 512, 1024)
"""After those, the next multiple of each of these is tried."""
_TRUSTED_GUESSES = 4
"""After so many plans the estimates have proved poor, and every other plan halves the range instead."""


@dataclass(frozen=True)
class LargestSize(Generic[G]):
    """The result of the search. It is true if a size was found that fits."""

    dim: str
    size: int | None
    """The largest size that was found to fit, or None if not even the smallest does."""
    reason: str
    """What was checked of the sizes above it."""
    graph: G
    """The graph with that size, or with the smallest if none fits."""
    plan: MemoryPlan
    """The checked plan of `graph`."""
    arenas: Mapping[int, int]
    """The bytes of the arena at each size that was planned, in the order of the search."""

    def __bool__(self) -> bool:
        return self.size is not None

    def __str__(self) -> str:
        if self.size is None:
            return f"no {self.dim} was found to fit: {self.reason}"
        return f"{self.dim}={self.size} fits; {self.reason}"

    @property
    def data(self) -> dict[str, Any]:
        """What `plan --largest --json` prints beside the plan."""
        planned = [{"size": size, "arena_bytes": arena} for size, arena in self.arenas.items()]
        return {"dim": self.dim, "size": self.size, "reason": self.reason, "planned": planned}


def largest_size(
    state: GraphState,
    dim: str,
    capacity: int,
    make_plan: Callable[[GraphState], tuple[G, MemoryPlan]],
    progress: Callable[[int, MemoryPlan], None] | None = None,
) -> LargestSize[G]:
    """Search for the largest size of `dim`.

    `make_plan` plans a state for `capacity`, and gives its graph too. `progress` gets each size and its plan.
    """
    sizes = _Sizes(state, dim)

    def plan_at(size: int) -> tuple[G, MemoryPlan]:
        graph, plan = make_plan(sizes.state_at(size))
        if progress:
            progress(size, plan)
        return graph, plan

    return _Search(sizes, capacity, plan_at).run()


class _Inferred(NamedTuple):
    """What inference says of one size."""

    refusal: str | None
    """Why the model cannot have the size, if it cannot."""
    bytes: Mapping[int, int]
    """The most bytes of each value."""


class _Sizes:
    """Infers the model at sizes of one dim, each at most once."""

    def __init__(self, state: GraphState, dim: str) -> None:
        self._state, self.label = state, dim
        self.dim = inference_of(state.session).input_axes.dim_called(dim)
        settings = state.settings
        stated = settings.dims.get(self.dim)
        if isinstance(stated, str):
            raise InputError(f"{dim} is stated as {stated}, so search for the largest of one of those dims")
        self.first_guess = stated
        self.bound = settings.bounds.get(self.dim)
        self.limit = _MOST_SIZE if self.bound is None else min(self.bound, _MOST_SIZE)
        self._value_ids = {name: id for id, name in enumerate(state.model.names(VALUE))}
        self._refuse_fixed_by_shape(settings)
        self._excused_nodes: set[int] = set()
        if settings.keep_going:  # what fails at every size does not count against one
            others = {name: size for name, size in settings.dims.items() if name != self.dim}
            unsized = state.session.changed(settings=replace(settings, dims=others))
            self._excused_nodes = {node for node, _ in unsized.rows("inference_failure")}
        self._inferred: dict[int, _Inferred] = {}

    def _refuse_fixed_by_shape(self, settings: Settings) -> None:
        if not settings.shapes:
            return
        for label, axis in inference_of(self._state.session).input_axes.by_label.items():
            if axis.input in settings.shapes and self.dim in (label, axis.size):
                raise InputError(f"the shape given for {axis.input} fixes {self.label}; use --dim instead")

    def state_at(self, size: int) -> GraphState:
        """Return the graph with this size for the dim."""
        settings = self._state.settings
        sized = replace(settings, dims={**settings.dims, self.dim: size})
        return replace(self._state, session=self._state.session.changed(settings=sized))

    def at(self, size: int) -> _Inferred:
        """Say whether the model takes a size, and how large its tensors then are."""
        if size not in self._inferred:
            try:
                self._inferred[size] = self._infer(size)
            except ImpossibleSizeError as error:
                self._inferred[size] = _Inferred(str(error), {})
        return self._inferred[size]

    def _infer(self, size: int) -> _Inferred:
        session = self.state_at(size).session
        for node, message in session.rows("inference_failure"):
            if node not in self._excused_nodes:
                return _Inferred(f"inference fails at {session.model.names(NODE)[node]}: {message}", {})
        return _Inferred(None, dict(session.rows("value_most_bytes")))

    def candidates_after(self, size: int) -> Iterator[int]:
        """Yield the sizes among which the next possible one is looked for, in rising order."""
        if size < self.limit:
            yield size + 1  # which mostly settles it, and saves asking about the size below
        ends_a_run = size > 1 and not self.at(size - 1).refusal
        last = size + (_NEIGHBOURS_AFTER_A_RUN if ends_a_run else _NEIGHBOURS)
        rounded = {(last // step + 1) * step for step in _ROUND_NUMBERS}
        yield from (each for each in (*range(size + 2, last + 1), *sorted(rounded)) if each <= self.limit)

    def next_possible(self, size: int) -> int | None:
        """Return the next size that the model takes, or None if there is none among the candidates."""
        return next((each for each in self.candidates_after(size) if not self.at(each).refusal), None)

    def peak(self, plan: MemoryPlan, size: int) -> int:
        """Return the most bytes that are live at once, if the buffers of `plan` are resized for `size`."""
        sizes = self.at(size).bytes
        changes = [0] * (max((buffer.upper for buffer in plan.buffers), default=0) + 1)
        for buffer in plan.buffers:
            needed = sizes.get(self._value_ids.get(buffer.name, -1), buffer.bytes)
            aligned = needed + -needed % plan.alignment
            changes[buffer.lower] += aligned
            changes[buffer.upper] -= aligned
        return max(accumulate(changes))


class _Search(Generic[G]):
    """Narrows the range between a size that fits and a larger one that does not."""

    def __init__(self, sizes: _Sizes, capacity: int, plan_at: Callable[[int], tuple[G, MemoryPlan]]) -> None:
        self._sizes, self._capacity, self._plan_at = sizes, capacity, plan_at
        self._graphs: dict[int, G] = {}
        self._plans: dict[int, MemoryPlan] = {}
        """The plan at each size, in the order in which they were made."""
        self._best = 0
        """The largest size that is known to fit, or 0 while there is none."""

    def run(self) -> LargestSize[G]:
        """Search, and on Ctrl-C return the best size so far."""
        try:
            reason = self._narrow()
        except KeyboardInterrupt:
            if not self._best:
                raise
            reason = "the search was interrupted, so a larger one may fit too"
        shown = self._best or min(self._plans)
        return LargestSize(
            dim=self._sizes.label,
            size=self._best or None,
            reason=reason,
            graph=self._graphs[shown],
            plan=self._plans[shown],
            arenas={size: plan.arena_bytes for size, plan in self._plans.items()},
        )

    def _narrow(self) -> str:
        """Plan sizes until the next possible one does not fit, and say why the search ends."""
        sizes = self._sizes
        if sizes.first_guess and not sizes.at(sizes.first_guess).refusal:
            self._plan(sizes.first_guess)
        while True:
            following = sizes.next_possible(self._best)
            if following is None:
                return self._why_none_follows()
            if following >= self._ceiling:
                return self._why_too_large(self._ceiling)
            self._plan(self._guess(following) if self._best else following)

    @property
    def _ceiling(self) -> int:
        """The smallest size above the best that has failed to fit, or else the first beyond the limit."""
        return min((size for size in self._plans if size > self._best), default=self._sizes.limit + 1)

    def _plan(self, size: int) -> None:
        graph, plan = self._plan_at(size)
        self._graphs[size], self._plans[size] = graph, plan
        if plan.fits:
            self._best = size
        if plan.is_interrupted:
            raise KeyboardInterrupt

    def _guess(self, following: int) -> int:
        """Return the largest size that is likely to fit, and at least `following`."""
        planned_size, plan = next(reversed(self._plans.items()))
        stride, ceiling = following - self._best, self._ceiling
        if len(self._plans) > _TRUSTED_GUESSES and len(self._plans) % 2:
            target = min(2 * self._best, (self._best + ceiling) // 2)
            return _climb(following, stride, lambda size: size <= target and self._is_possible(size))
        # The planner stops once the capacity is settled, so only an unsettled plan shows the real waste.
        needed = plan.arena_bytes if plan.fits is None else plan.lower_bound_bytes
        scale = 1.0 if plan.fits else needed / max(self._sizes.peak(plan, planned_size), 1)

        def may_fit(size: int) -> bool:
            return self._is_possible(size) and scale * self._sizes.peak(plan, size) <= self._capacity

        return _climb(following, stride, may_fit)

    def _is_possible(self, size: int) -> bool:
        return size < self._ceiling and not self._sizes.at(size).refusal

    def _why_too_large(self, size: int) -> str:
        plan, name = self._plans[size], f"{self._sizes.label}={size}"
        if size > self._best + 1:
            name += f", the {'next' if self._best else 'first'} size that the model was found to take,"
        if plan.fits is None:
            return (
                f"{name} got {plan.arena_bytes:,} bytes, and a fit is not ruled out; --time-limit buys more"
            )
        return f"{name} needs at least {plan.lower_bound_bytes:,} bytes"

    def _why_none_follows(self) -> str:
        sizes, first = self._sizes, self._best + 1
        if self._best and self._best == sizes.limit:
            return "that is its bound" if sizes.limit == sizes.bound else "no larger size was tried"
        if self._plans and not self._best:  # only the user's own size is possible, and it does not fit
            return self._why_too_large(self._ceiling)
        tried = counted(len(list(sizes.candidates_after(self._best))), "size")
        reason = (
            f"the model takes none of the {tried} tried from {first}; at {first}, {sizes.at(first).refusal}"
        )
        if not self._best:
            raise InputError(f"cannot search {sizes.label}, as {reason}; --dim gives a size to start from")
        return reason


def _climb(start: int, stride: int, holds: Callable[[int], bool]) -> int:
    """Go up from `start` in multiples of `stride` for as long as `holds`, by doubling and then halving.

    Each size that is tried is a round number of strides above `start - stride`, which suits the models that
    only take multiples of a power of two.
    """
    base, step = start - stride, stride
    if not holds(start):
        return start
    while holds(base + 2 * step):
        step *= 2
    size = base + step
    while step > stride:
        step //= 2
        if holds(size + step):
            size += step
    return size
