"""After a failed verification, find the edit at fault and the first value that it changes."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pyanalyzer.analyses.verify.comparison import Tolerance, difference
from pyanalyzer.analyses.verify.trials import Trial
from pyanalyzer.core.history import Step, Suspect, edits_in, replay
from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.core.runtime import RunError, Runtime, Values
from pyanalyzer.core.structure import run_order

_FIRST_BATCH = 64
_LARGEST_BATCH = 512
"""How many values are fetched from one run. All at once could take many times the model's memory."""


@dataclass(frozen=True)
class Blame:
    """Finds out why `outputs` are wrong, or cannot be computed, in one trial."""

    runtime: Runtime
    original: Model
    history: Sequence[Step]
    trial: Trial
    outputs: Sequence[str]
    tolerance: Tolerance

    def explain(self) -> str:
        """Say which edit is at fault, by bisecting the history for one that makes right outputs wrong."""
        edits = edits_in(self.history)
        index = bisect_left(range(1, len(edits) + 1), True, key=self._fails_after)
        if index == len(edits):
            return "The model is right in memory, so the fault lies in the file as it is written."
        edit = edits[index]
        accusation = f"The edit that made it is {edit.description}."
        before = replay(self.original, self.history, index)
        after = replay(self.original, self.history, index + 1)
        try:
            return " ".join([accusation, *self._first_divergence(before, after, edit)])
        except RunError:  # a model that does not run has no values to compare
            return accusation

    def _fails_after(self, count: int) -> bool:
        """Say whether the trial fails once the first `count` edits are applied."""
        try:
            found = self._values(replay(self.original, self.history, count), self.outputs)
        except RunError:
            return True
        expected = self.trial.expected
        return any(difference(expected[name], found[name], self.tolerance) for name in self.outputs)

    def _values(self, model: Model, names: Sequence[str]) -> Values:
        return self.runtime.open(model, names).run(self.trial.inputs)

    def _first_divergence(self, before: Model, after: Model, edit: Suspect) -> Iterator[str]:
        """Yield sentences about the first value, in the order of running, that the edit changes."""
        old_producers, producers = _producers(before), _producers(after)
        order = list(old_producers)
        start = min((order.index(name) for name in edit.values if name in old_producers), default=0)
        for batch in _batches([name for name in order[start:] if name in producers]):
            old, new = self._values(before, batch), self._values(after, batch)
            for name in batch:
                if change := difference(old[name], new[name], self.tolerance):
                    yield f"The first value that diverges is {name!r}, from {producers[name]}: {change}."
                    is_downstream = bool(edit.values) and name not in edit.values
                    if is_downstream and producers.keys() >= set(edit.values):
                        yield from self._amplified(before, after, edit)
                    return
        yield "No value diverges by that edit alone; it adds to the errors of those before it."

    def _amplified(self, before: Model, after: Model, edit: Suspect) -> Iterator[str]:
        """Yield a sentence if the edit's own results differ, but only within the tolerance."""
        old, new = self._values(before, edit.values), self._values(after, edit.values)
        if any(difference(old[name], new[name], self.tolerance) for name in edit.values):
            return
        exact = Tolerance(is_exact=True)
        for name in edit.values:
            if change := difference(old[name], new[name], exact):
                yield (
                    f"The edit's own result {name!r} is within the tolerance, and the model amplifies "
                    f"its error: {change}. --rtol and --atol set the tolerance."
                )
                return


def _producers(model: Model) -> dict[str, str]:
    """Map each value of the main graph to a description of its node, in an order that can run."""
    nodes, values = model.names(NODE), model.names(VALUE)
    ops: dict[int, str] = dict(model.rows("node_op"))
    outputs = defaultdict(list)
    for node, _, value in model.rows("node_output"):
        outputs[node].append(value)
    producers = {}
    for node in run_order(model)[None]:
        for value in outputs[node]:
            producers[values[value]] = f"the {ops[node]} node {nodes[node]!r}"
    return producers


def _batches(names: Sequence[str]) -> Iterator[Sequence[str]]:
    """Split names into batches. The first is small, since the value is usually close to the edit."""
    if names:
        yield names[:_FIRST_BATCH]
    for start in range(_FIRST_BATCH, len(names), _LARGEST_BATCH):
        yield names[start : start + _LARGEST_BATCH]
