"""Work out what would help a plan that misses its capacity, by making a quick plan for each change."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pyanalyzer.analyses.memory import reads
from pyanalyzer.analyses.memory.plan import MemoryPlan, Remedy
from pyanalyzer.analyses.memory.request import ELEMENTWISE, NORMS, PlanRequest
from pyanalyzer.analyses.memory.results import unchecked_plan
from pyanalyzer.analyses.memory.shared_pairs import WILDCARD, shared_pairs
from pyanalyzer.core.parts import RunInParts
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.core.schedule import Schedule
from pyanalyzer.errors import AnalyzerError, InputError
from pyanalyzer.operations import editing
from pyanalyzer.operations.state import GraphState

_MOST_DIMS = 3
"""Only the largest dims are tried, since each takes an inference and a plan."""


@dataclass(frozen=True)
class _Change:
    """One thing to try: other fields of the request, or another graph."""

    options: Sequence[str]
    description: str
    request: Mapping[str, Any] = field(default_factory=dict)
    make_state: Callable[[], GraphState] | None = None
    command: str = "plan"
    may_help_alone: bool = True
    """False if it leaves the present peak as it is, so that it is tried only together with the others."""


def find_remedies(state: GraphState, request: PlanRequest, missed: MemoryPlan) -> list[Remedy]:
    """List the changes that lower the arena of `missed`, the smallest arena first, and then `fit`."""
    if state.model.buffers:
        return []
    advisor = _Advisor(state, request, missed)
    of_options = list(advisor.option_changes())
    remedies = advisor.tried([change for change in of_options if change.may_help_alone])
    if len(of_options) > 1 and not any(remedy.fits for remedy in remedies):
        most_saved = max((remedy.saved_bytes or 0 for remedy in remedies), default=0)
        together = advisor.tried([_together(of_options)])
        remedies += [remedy for remedy in together if (remedy.saved_bytes or 0) > most_saved]
    remedies += advisor.tried(
        [*advisor.schedule_changes(), *advisor.output_changes(), *advisor.size_changes()]
    )
    remedies.sort(key=lambda remedy: remedy.arena_bytes or 0)
    if RunInParts in state.model.supported_edits and state.settings.schedule == Schedule():
        options = ["--capacity", str(request.capacity)]
        remedies.append(Remedy(options, "rewrite the model to run its peak in parts", command="fit"))
    return remedies


def _together(changes: Sequence[_Change]) -> _Change:
    request: dict[str, Any] = {}
    for change in changes:
        request |= change.request
    options = [option for change in changes for option in change.options]
    return _Change(options, ", and ".join(change.description for change in changes), request)


class _Advisor:
    """Proposes changes that suit a plan's peak, and tries them."""

    def __init__(self, state: GraphState, request: PlanRequest, missed: MemoryPlan) -> None:
        self._state, self._request, self._missed = state, request, missed
        self._reasoner, self._names = state.session.safe_reasoner, state.model.names(VALUE)

    def tried(self, changes: Sequence[_Change]) -> list[Remedy]:
        """Plan with each change, and list those that help."""
        missed, remedies = self._missed, []
        assert missed.capacity is not None
        for change in changes:
            request = replace(self._request, capacity=None, seconds=0, progress=None, **change.request)
            try:
                state = change.make_state() if change.make_state else self._state
                plan = unchecked_plan(state.session.safe_reasoner, request, state.settings.schedule)
            except AnalyzerError:
                continue  # the model does not take this change, so it is no remedy
            if plan.is_interrupted:
                raise KeyboardInterrupt
            fits = plan.arena_bytes + plan.persistent_bytes <= missed.capacity
            saved = missed.arena_bytes - plan.arena_bytes
            # With the same bound, a smaller arena would be the luck of the search, and not due to the change.
            if saved > 0 and (fits or plan.lower_bound_bytes < missed.lower_bound_bytes):
                remedies.append(
                    Remedy(change.options, change.description, plan.arena_bytes, saved, fits, change.command)
                )
        return remedies

    def option_changes(self) -> Iterator[_Change]:
        """Yield the changes of the request: more kernels in place, views, a free order and shared caches."""
        request = self._request
        if not request.in_place:
            yield _Change([], "leave out --no-in-place", {"in_place": [ELEMENTWISE]})
        if NORMS not in request.in_place:
            yield from self._norms_change()
        if not request.views:
            yield _Change([], "leave out --no-views", {"views": True})
        if request.keep_order:
            yield _Change([], "leave out --keep-order", {"keep_order": False})
        if patterns := self._share_patterns():
            options = [word for output, input in patterns for word in ("--share", f"{output}={input}")]
            yield _Change(
                options, "keep outputs in their inputs' memory", {"share": [*request.share, *patterns]}
            )

    def _norms_change(self) -> Iterator[_Change]:
        norms = {row.op for row in self._reasoner.read(*reads.NORMALISATIONS)["op_normalises"]}
        nodes = {node for node, op in self._reasoner.rows("node_op") if op in norms}
        if not nodes or not self._missed.steps:
            return
        # The plan may be for a model that was written in a new order, whose nodes have other ids.
        operators: dict[int, str] = dict(self._missed.model.rows("node_op"))
        is_at_peak = operators[self._missed.steps[self._missed.peak["step"]]] in norms
        description = "run Softmax and normalisations in place"
        if not self._request.in_place:
            description += ", instead of --no-in-place"
        kernels = list(dict.fromkeys([ELEMENTWISE, *self._request.in_place, NORMS]))
        yield _Change(["--in-place", NORMS], description, {"in_place": kernels}, may_help_alone=is_at_peak)

    def _share_patterns(self) -> list[tuple[str, str]]:
        """Pair outputs with the inputs whose next state they seem to be, with wildcards where those fit."""
        model, names = self._state.model, self._names
        in_arena = {tensor.name for tensor in self._missed.tensors}
        taken = {value for pair in shared_pairs(model, self._request.share) for value in pair}
        candidates = self._reasoner.read(*reads.SHARE_CANDIDATES)["share_candidate"]
        candidates.sort(
            key=lambda row: (-row.is_updated, -len(_common_end(names[row.output], names[row.input])), row)
        )
        pairs = []
        for row in candidates:
            # An input that merely has the output's shape, and is not in the budget, is the caller's to keep.
            if (row.is_updated or names[row.input] in in_arena) and taken.isdisjoint((row.output, row.input)):
                taken.update((row.output, row.input))
                pairs.append((row.output, row.input))
        pairs.sort()
        exact = [(names[output], names[input]) for output, input in pairs]
        short = list(dict.fromkeys(_with_wildcard(output, input) for output, input in exact))
        try:
            return short if len(short) < len(exact) and shared_pairs(model, short) == pairs else exact
        except InputError:  # a wildcard matches a further output, which has no input
            return exact

    def schedule_changes(self) -> Iterator[_Change]:
        """Yield the change to a free order, if the user gave a schedule."""
        if self._state.settings.schedule != Schedule():
            yield _Change([], "leave out --schedule", make_state=lambda: self._with(schedule=Schedule()))

    def output_changes(self) -> Iterator[_Change]:
        """Try without the largest output at the peak, and without all there but the model's first."""
        missed = self._missed
        outputs = [self._names[value] for (value,) in self._state.model.rows("model_output")]
        sizes = {t.name: t.bytes for t in missed.tensors if t.lower <= missed.peak["step"] < t.upper}
        shared = {each.name for each in missed.shared}
        at_peak = [name for name in outputs if name in sizes and name not in shared]
        if len(outputs) < 2 or not at_peak:
            return
        yield self._dropping([max(at_peak, key=sizes.__getitem__)])
        if len(others := [name for name in at_peak if name != outputs[0]]) > 1:
            yield self._dropping(others)

    def _dropping(self, outputs: Sequence[str]) -> _Change:
        def pruned() -> GraphState:
            return editing.prune(self._state, keep=(), drop=outputs, start=(), must_delete=False)

        options = [word for name in outputs for word in ("--drop", name)]
        description = "do without an output" if len(outputs) == 1 else f"do without {len(outputs)} outputs"
        return _Change(options, description, make_state=pruned, command="prune")

    def size_changes(self) -> Iterator[_Change]:
        """Yield the halving of each of the largest sizes and bounds that the user gave."""
        settings = self._state.settings
        stated = [(size, name) for name, size in settings.dims.items() if not isinstance(size, str)]
        stated += [(size, name) for name, size in settings.bounds.items() if name not in settings.dims]
        for size, name in sorted(stated, reverse=True)[:_MOST_DIMS]:
            if size > 1:
                yield self._halving(name, size // 2)

    def _halving(self, name: str, half: int) -> _Change:
        settings = self._state.settings
        if name in settings.dims:
            option, changed = "--dim", {"dims": {**settings.dims, name: half}}
        else:
            option, changed = "--bound", {"bounds": {**settings.bounds, name: half}}
        description = f"halve it; --largest {name} finds the largest that fits"
        return _Change([option, f"{name}={half}"], description, make_state=lambda: self._with(**changed))

    def _with(self, **settings: Any) -> GraphState:
        session = self._state.session.changed(settings=replace(self._state.settings, **settings))
        return replace(self._state, session=session)


def _common_end(one: str, other: str) -> str:
    """Return the longest text that both names end with."""
    while not other.endswith(one):
        one = one[1:]
    return one


def _with_wildcard(output: str, input: str) -> tuple[str, str]:
    """Put a wildcard in place of the end that two names have in common."""
    # The last letters of two different words, as of present and past, may be the same by chance.
    end = re.sub(r"^[A-Za-z]*[\W_]", "", _common_end(output, input))
    if not end:
        return output, input
    return output.removesuffix(end) + WILDCARD, input.removesuffix(end) + WILDCARD
