"""Slice a simplified model: search, write the best choices, and let the planner judge the result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from pyanalyzer.analyses.memory.results import unchecked_plan
from pyanalyzer.analyses.prune.new_inputs import settings_after_cut
from pyanalyzer.analyses.prune.pruner import Pruning
from pyanalyzer.analyses.slicing.assembly import Assembler
from pyanalyzer.analyses.slicing.model_steps import ModelSteps
from pyanalyzer.analyses.slicing.report import Footprint, SlicedRegion
from pyanalyzer.analyses.slicing.request import FitRequest
from pyanalyzer.analyses.slicing.targets import Candidate, TargetSearch
from pyanalyzer.core.history import Round, Suspect
from pyanalyzer.core.model import Model
from pyanalyzer.core.parts import RunInParts
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.core.schedule import Schedule
from pyanalyzer.core.session import Session
from pyanalyzer.errors import InputError
from pyanalyzer.util.messages import size_text

_LEAST_GAIN = 0.01
"""A smaller share of the memory is not worth more nodes, unless it meets the capacity."""
_NOTABLE_GAIN = 0.05
_MOST_ATTEMPTS = 4
"""How often the search aims lower because a plan needed more memory or arithmetic than was estimated."""


class SlicedModel(NamedTuple):
    """A model with what it needs, its regions, and the rounds that made it."""

    session: Session
    footprint: Footprint
    regions: Sequence[SlicedRegion] = ()
    rounds: Sequence[Round] = ()


def footprint_of(session: Session, request: FitRequest) -> Footprint:
    """Plan a model and count its arithmetic. Raises InputError, with the cause, if a size is unknown."""
    plan = unchecked_plan(session.safe_reasoner, request.plan, Schedule())
    constants = plan.outside["constants"]
    if constants is None:
        raise InputError("the size of a constant that is computed at run time is unknown; infer says why")
    return Footprint(
        plan=plan,
        constant_bytes=constants,
        operations=sum(operations for _, operations in session.rows("node_arithmetic")),
        nodes=session.model.count(NODE),
    )


class Slicer:
    """Finds the best sliced form of one model. `best` is the model itself until a smaller one is planned."""

    def __init__(self, session: Session, footprint: Footprint, request: FitRequest) -> None:
        self._session, self._request = session, request
        self.best = SlicedModel(session, footprint)
        self.is_interrupted = footprint.plan.is_interrupted
        self.advice: list[str] = []
        """Which of its limits kept the search from a smaller model."""

    def run(self) -> None:
        """Search and plan until the capacity is met, nothing more is gained, or Ctrl-C is pressed."""
        try:
            self._search()
        except KeyboardInterrupt:
            if self.is_interrupted:  # a second Ctrl-C ends the program
                raise
            self.is_interrupted = True

    def _search(self) -> None:
        capacity, unsliced = self._request.capacity, self.best.footprint
        if self.is_interrupted or self._request.has_room_for(unsliced.bytes):
            return
        steps = ModelSteps(self._session, unsliced.plan, self._request.plan)
        support = self._session.format.part_support(self._session.model)
        search = TargetSearch(steps, support, self._request)
        # The estimates leave out whatever slicing does not change.
        unchanging = unsliced.lasting_bytes - search.unsliced.expense.lasting_bytes
        target = None if capacity is None else min(capacity - unchanging, search.unsliced.bytes - 1)
        judged = [search.unsliced]
        for _ in range(_MOST_ATTEMPTS):
            try:
                if not self.is_interrupted:
                    search.search(target)
            except KeyboardInterrupt:
                self.is_interrupted = True
            candidate = search.best(target)
            if any(candidate is each for each in judged):
                break
            judged.append(candidate)
            sliced = self._planned_despite_interrupt(search, candidate)
            excess = sliced.footprint.operations - unsliced.operations * (1 + self._request.extra_arithmetic)
            if excess > 0:  # the estimate leaves out some of the arithmetic on positions
                search.correct_arithmetic(candidate, excess)
                continue
            self._keep_if_better(sliced)
            planned = sliced.footprint.bytes
            if capacity is None or target is None or planned <= capacity or self.is_interrupted:
                break
            target = min(target, candidate.bytes) - (planned - capacity)
        self._advise("a higher --extra-arithmetic", search.least_over_budget + unchanging)
        self._advise("a --capacity, which lets the model run slower,", search.least_too_slow + unchanging)

    def _advise(self, remedy: str, estimate: float) -> None:
        if estimate < (1 - _NOTABLE_GAIN) * self.best.footprint.bytes:
            self.advice.append(f"{remedy} would reach about {size_text(int(estimate))} or less")

    def _keep_if_better(self, sliced: SlicedModel) -> None:
        size = sliced.footprint.bytes
        if self._request.has_room_for(size) or size < self.best.footprint.bytes * (1 - _LEAST_GAIN):
            self.best = sliced

    def _planned_despite_interrupt(self, search: TargetSearch, candidate: Candidate) -> SlicedModel:
        """Write and plan a candidate. The first Ctrl-C only makes that quicker."""
        try:
            sliced = self._planned(search, candidate)
        except KeyboardInterrupt:
            if self.is_interrupted:
                raise
            self.is_interrupted = True
            sliced = self._planned(search, candidate)
        self.is_interrupted |= sliced.footprint.plan.is_interrupted
        return sliced

    def _planned(self, search: TargetSearch, candidate: Candidate) -> SlicedModel:
        model, request = self._session.model, self._request
        if self.is_interrupted:
            request = replace(request, plan=replace(request.plan, seconds=0))
        assembler = Assembler(model, search.forms)
        edit = RunInParts(assembler.sliced(candidate.graph, candidate.choices))
        session = self._session.on(model.edited([edit]))
        # The shapes that the parts no longer read are dead.
        pruned = session.on(Pruning(session.safe_reasoner, session).apply())
        pruned = pruned.changed(settings=settings_after_cut(session, pruned.model, has_new_inputs=False))
        suspects = []
        for choice in candidate.choices:
            results = [
                model.names(VALUE)[piece.value] for piece in candidate.graph.steps[choice.end - 1].writes
            ]
            suspects.append(Suspect(f"the slicing of the region that gives {results[0]!r}", results))
        rounds = [
            Round(suspects, partial(_with_first_choices, search, candidate)),
            Round.of_one_edit("the removal of dead code by fit", lambda _: pruned.model),
        ]
        return SlicedModel(pruned, footprint_of(pruned, request), assembler.regions, rounds)


def _with_first_choices(search: TargetSearch, candidate: Candidate, model: Model, count: int) -> Model:
    sliced = Assembler(model, search.forms).sliced(candidate.graph, candidate.choices[:count])
    return model.edited([RunInParts(sliced)])
