"""What a map says of each value, including those that have no rectangle: views, inputs and weights."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from pyanalyzer.analyses.memory.plan import Placed
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.util.messages import printable

OUTSIDE_READS = ("holds", "outside_arena", "never_made")
"""The relations that say why a value has no rectangle."""
_OUTSIDE_KINDS = {"inputs": "an input of the model", "weights": "a weight", "constants": "a constant"}
_NEVER_MADE = "no result needs it, so it is not computed"
_NOT_PLACED = "the plan gives it no memory"


class ValueRows:
    """Describes values as the lists that map/data.js unpacks. Lists keep the page of a large model small."""

    def __init__(self, reasoner: Reasoner) -> None:
        self._reasoner = reasoner
        model = reasoner.model
        self._names = names = model.names(VALUE)
        ops: dict[int, str] = dict(model.rows("node_op"))
        self._producer_ops = {names[value]: ops[node] for node, _, value in model.rows("node_output")}
        shapes: dict[int, str] = dict(reasoner.rows("value_shape"))
        self._types = {
            names[value]: f"{dtype}[{shapes[value]}]" if value in shapes else dtype
            for value, dtype in reasoner.rows("value_dtype")
        }

    def _described(self, name: str) -> list[object]:
        texts = name, self._types.get(name, ""), self._producer_ops.get(name, "")
        return list(map(printable, texts))

    def drawn(self, tensor: Placed) -> list[object]:
        """Give a tensor's name, type, operator, offset, bytes and lifetime."""
        return [*self._described(tensor.name), tensor.offset, tensor.bytes, tensor.lower, tensor.upper]

    def others(self, drawn: Collection[str], views: Iterable[tuple[str, str]]) -> Iterator[list[object]]:
        """Give the name, type, operator, bytes and bases of each value that is not drawn.

        The last cell says why the value lies outside the arena, and is empty for a view of a drawn tensor.
        `views` pairs each view that the plan knows of with the tensor whose memory it is.
        """
        names, reasoner = self._names, self._reasoner
        missing = [value for value, name in enumerate(names) if name not in drawn]
        if not missing:
            return
        found = reasoner.derive(*OUTSIDE_READS)
        reasons = {names[value]: _NEVER_MADE for (value,) in found["never_made"]}
        held = [(names[value], names[origin]) for origin, value in sorted(found["holds"])]
        bases = _bases((view, base) for view, base in held if view not in reasons)
        bases |= _bases((view, base) for view, base in views if base in drawn)
        reasons |= {names[value]: _OUTSIDE_KINDS[kind] for value, kind in sorted(found["outside_arena"])}
        sizes: dict[int, int] = dict(reasoner.rows("value_most_bytes"))
        for value in missing:
            name = names[value]
            own_bases = bases.get(name, [])
            if any(base in drawn for base in own_bases):
                reason = ""
            else:
                reason = next((reasons[each] for each in (name, *own_bases) if each in reasons), _NOT_PLACED)
            yield [*self._described(name), sizes.get(value), list(map(printable, own_bases)), reason]


def _bases(views: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """Map each view to its bases. The result of a branching node has one in each branch."""
    bases = defaultdict(list)
    for view, base in views:
        if view != base:
            bases[view].append(base)
    return dict(bases)
