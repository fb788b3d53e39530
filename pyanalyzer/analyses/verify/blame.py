"""After a failed verification, find the edit at fault and the first value that it changes."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pyanalyzer.analyses.verify.comparison import Tolerance, difference
from pyanalyzer.analyses.verify.trials import Trial
from pyanalyzer.core.history import Step, Suspect, edits_in, replay
from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.core.runtime import RunError, Runtime, Values
from pyanalyzer.core.structure import run_order

_FIRST_BATCH, _LARGEST_BATCH = 64, 512
"""How many values are fetched from one run. All at once could take many times the model's memory."""


@dataclass(frozen=True)
class Blame:
    """The search for why `outputs` are wrong, or cannot be computed, in one trial."""

    runtime: Runtime
    loaded: Model
    history: Sequence[Step]
    trial: Trial
    outputs: Sequence[str]
    tolerance: Tolerance

    def explain(self) -> str:
        """Bisect the history for an edit before which the outputs are right, and after which they are not."""
        edits = edits_in(self.history)
        index = bisect_left(range(1, len(edits) + 1), True, key=self._fails_after)
        if index == len(edits):
            return "The model is right in memory, so the fault lies in the file as it is written."
        sentences = [f"The edit that made it is {edits[index].description}."]
        before, after = (replay(self.loaded, self.history, count) for count in (index, index + 1))
        try:
            return " ".join([*sentences, *self._first_divergence(before, after, edits[index])])
        except RunError:  # a model that does not run has no values to compare
            return sentences[0]

    def _fails_after(self, count: int) -> bool:
        try:
            found = self._values(replay(self.loaded, self.history, count), self.outputs)
        except RunError:
            return True
        return any(difference(self.trial.expected[x], found[x], self.tolerance) for x in self.outputs)

    def _values(self, model: Model, names: Sequence[str]) -> Values:
        return self.runtime.open(model, names).run(self.trial.inputs)

    def _first_divergence(self, before: Model, after: Model, edit: Suspect) -> Iterator[str]:
        old_makers, makers = _makers(before), _makers(after)
        order = list(old_makers)
        start = min((order.index(name) for name in edit.values if name in old_makers), default=0)
        for batch in _batches([name for name in order[start:] if name in makers]):
            old, new = self._values(before, batch), self._values(after, batch)
            for name in batch:
                if words := difference(old[name], new[name], self.tolerance):
                    yield f"The first value that diverges is {name!r}, from {makers[name]}: {words}."
                    if edit.values and name not in edit.values and makers.keys() >= set(edit.values):
                        yield from self._amplified(before, after, edit)
                    return
        yield "No value diverges by that edit alone; it adds to the errors of those before it."

    def _amplified(self, before: Model, after: Model, edit: Suspect) -> Iterator[str]:
        old, new = self._values(before, edit.values), self._values(after, edit.values)
        if any(difference(old[name], new[name], self.tolerance) for name in edit.values):
            return
        exact = Tolerance(is_exact=True)
        for name in edit.values:
            if words := difference(old[name], new[name], exact):
                yield (
                    f"The edit's own result {name!r} is within the tolerance, and the model amplifies "
                    f"its error: {words}. --rtol and --atol set the tolerance."
                )
                return


def _makers(model: Model) -> dict[str, str]:
    """Map each value of the main graph to its node in words, in an order in which they can run."""
    nodes, values = model.names(NODE), model.names(VALUE)
    ops: dict[int, str] = dict(model.rows("node_op"))
    places = {node: place for graph in run_order(model).values() for place, node in enumerate(graph)}
    made = [(node, value) for node, _, value in model.rows("node_output") if not model.is_inner(NODE, node)]
    made.sort(key=lambda pair: places[pair[0]])
    return {values[value]: f"the {ops[node]} node {nodes[node]!r}" for node, value in made}


def _batches(names: Sequence[str]) -> Iterator[Sequence[str]]:
    """The first is small, since the value is usually close to the edit."""
    if names:
        yield names[:_FIRST_BATCH]
    for start in range(_FIRST_BATCH, len(names), _LARGEST_BATCH):
        yield names[start : start + _LARGEST_BATCH]
