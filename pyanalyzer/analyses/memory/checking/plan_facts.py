"""Turns a plan file into facts about the model's nodes and values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from pyanalyzer.analyses.memory import reads
from pyanalyzer.analyses.memory.plan_files import MAIN, PlanFile, SharedBuffer, SharedPair
from pyanalyzer.analyses.memory.schedule import ORDER, OrderProvider, main_graph_nodes
from pyanalyzer.core.model import Model
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import NODE, VALUE
from pyanalyzer.datalog.explain.explanation import explain
from pyanalyzer.datalog.syntax import Row, Rows
from pyanalyzer.errors import InputError


def with_plan(reasoner: Reasoner, plan: PlanFile) -> Reasoner:
    """Return a reasoner that has the offsets and the order of `plan`, in place of the model's own."""
    model = reasoner.model
    if plan.is_buffer_list and not model.rows("buffer_life"):
        raise InputError(
            f"{plan.source} lists buffers with their lifetimes; check it alone, or give the plan as JSON"
        )
    placements = _placement_rows(reasoner, plan)
    sharing = _sharing_facts(reasoner, plan.shared)
    if plan.order:
        reasoner = _with_order(reasoner, plan)
    given: dict[str, Rows] = {
        "placement": placements,
        "arena_size": [(size,) for space, size in plan.arenas if space == MAIN],
        "space_size": [(space, size) for space, size in plan.arenas if space != MAIN],
        "listed_view": _pair_rows(model, plan.views),
        "listed_in_place": _pair_rows(model, plan.in_place),
        **sharing,
        # These describe the model's own offsets, which the plan replaces.
        "stated_total": (),
        "arena_region": (),
        "shifted_read": (),
        "malformed_plan": (),
        "declared_in_place": (),
    }
    return replace(reasoner, given=given)


def _placement_rows(reasoner: Reasoner, plan: PlanFile) -> Rows:
    """Make the rows of `placement`. A tensor for which the plan states no size gets the size it needs."""
    needed: dict[int, int] = dict(reasoner.rows("value_most_bytes"))
    needed |= {value: size for value, _, size in reasoner.rows("reservation") if size}
    typed = {value for value, _ in reasoner.rows("value_dtype")}
    rows: dict[int, Row] = {}
    for entry in plan.tensors:
        value = reasoner.model.id_at(VALUE, entry.name, entry.place)
        if value in rows:
            raise entry.place.error(f"{entry.name} is placed twice")
        if value not in needed and (entry.bytes is None or value in typed):
            raise entry.place.error(
                f"the size of {entry.name} is unknown, so the plan cannot be checked; infer says why"
            )
        size = needed[value] if entry.bytes is None else entry.bytes
        rows[value] = (value, entry.space, entry.offset, size)
    return list(rows.values())


def _pair_rows(model: Model, pairs: Sequence[SharedPair]) -> Rows:
    return [
        (model.id_at(VALUE, pair.base, pair.place), model.id_at(VALUE, pair.name, pair.place))
        for pair in pairs
    ]


def _sharing_facts(reasoner: Reasoner, buffers: Sequence[SharedBuffer]) -> dict[str, Rows]:
    """Make the facts about the outputs that share inputs. The user may have stated further pairs."""
    model = reasoner.model
    inputs, outputs = set(model.rows("model_input")), set(model.rows("model_output"))
    pairs, sizes, hows = set(reasoner.rows("shared_output")), [], []
    for buffer in buffers:
        output = model.id_at(VALUE, buffer.name, buffer.place)
        input = model.id_at(VALUE, buffer.input, buffer.place)
        if (output,) not in outputs:
            raise buffer.place.error(f"{buffer.name} is no output of the model")
        if (input,) not in inputs:
            raise buffer.place.error(f"{buffer.input} is no input of the model")
        pairs.add((output, input))
        if buffer.bytes is not None:
            sizes.append((output, buffer.bytes))
        if buffer.how is not None:
            hows.append((output, buffer.how))
    return {"shared_output": sorted(pairs), "listed_buffer": sizes, "listed_sharing": hows}


def _with_order(reasoner: Reasoner, plan: PlanFile) -> Reasoner:
    """Return a reasoner in which the nodes of the main graph run in the plan's order."""
    nodes = main_graph_nodes(reasoner.model)
    if max(plan.order) >= len(nodes) or len(set(plan.order)) < len(plan.order):
        raise InputError(f"{plan.source}: the order must list positions below {len(nodes)}, each once")
    order = [nodes[position] for position in plan.order]
    provider = reasoner.providers[ORDER.name]
    assert isinstance(provider, OrderProvider)
    if provider.schedule.listed:
        raise InputError(f"{plan.source} has an order, and so has the schedule; give only one")
    if order != sorted(order):
        _refuse_moved_effects(reasoner, order, plan.source)
    schedule = replace(provider.schedule, order=order, order_source=plan.source)
    return reasoner.with_provider(ORDER.name, OrderProvider(reasoner.model, schedule))


def _refuse_moved_effects(reasoner: Reasoner, order: Sequence[int], source: str) -> None:
    """Raise InputError, with the proof as a note, if `out_of_turn` finds that `order` swaps two effects."""
    keeping_turn = {row.node for row in reasoner.read(*reads.TURNS)["keeps_turn"]}
    # If any two of these nodes are swapped, then so are two that follow each other.
    pairs = list(pairwise(node for node in order if node in keeping_turn))
    if not pairs:
        return
    reasoner = reasoner.assuming(listed_before=pairs)
    swapped = reasoner.read(*reads.MOVED_EFFECTS)["out_of_turn"]
    if not swapped:
        return
    position = {node: index for index, node in enumerate(order)}
    row = min(swapped, key=lambda each: position.get(each.first, len(order)))
    names = reasoner.model.names(NODE)
    error = InputError(
        f"{source}: the order runs {names[row.first]} before {names[row.second]}, "
        f"which may change what they do"
    )
    error.add_note(explain(reasoner.subject, ("out_of_turn", (row.first, row.second))).text())
    raise error
