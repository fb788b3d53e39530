"""Make inner values inputs of the model, as `prune --input` does."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from pyanalyzer.analyses.prune import reads
from pyanalyzer.analyses.prune.interface_types import interface_types
from pyanalyzer.analyses.shapes.dims import most
from pyanalyzer.analyses.shapes.provider import inference_of
from pyanalyzer.core.dim_formulas import MOST_SIZE
from pyanalyzer.core.edits import AddInputs
from pyanalyzer.core.model import Model
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.core.session import Session
from pyanalyzer.core.settings import Settings
from pyanalyzer.errors import InputError


def with_inputs_in_main_graph(session: Session, names: Sequence[str]) -> tuple[Model, list[str]]:
    """Refuse values that cannot be inputs, and make inputs of those that lie in functions.

    That can give a call a function of its own, so it must come before the rules decide what is live.
    Returns the model, and the full names of all the values.
    """
    model = session.model
    model.require_edit(AddInputs)
    values = list(dict.fromkeys(model.id_of(VALUE, name) for name in names))
    reasoner = session.reasoner.assuming(new_input=[(value,) for value in values])
    if refusals := reasoner.read(*reads.INPUT_REFUSALS)["input_refused"]:
        first = min(refusals)
        raise InputError(f"{model.names(VALUE)[first.value]} cannot be an input, since {first.reason}")
    full_names = [model.names(VALUE)[value] for value in values]
    if inner := [value for value in values if model.is_inner(VALUE, value)]:
        model = model.edited([AddInputs(interface_types(session, inner))])
    return model, full_names


def cut_at(reasoner: Reasoner, values: Collection[int]) -> Reasoner:
    """Return a reasoner on the facts as they will be once `values` are inputs, and types need no checks."""
    rows = reasoner.rows
    new_inputs = [(value,) for value in values]
    checks = reasoner.derive(*reads.TYPE_CHECKS)["op_checks_type"]
    facts = {
        "op_has_effect": [row for row in rows("op_has_effect") if row not in checks],
        "op_pure": [*rows("op_pure"), *checks],
        "new_input": new_inputs,
        "model_input": list(dict.fromkeys([*rows("model_input"), *new_inputs])),
        "node_output": [
            (node, port, value) for node, port, value in rows("node_output") if value not in values
        ],
    }
    return replace(reasoner, given={**reasoner.given, **facts})


def settings_after_cut(original: Session, pruned: Model, *, has_new_inputs: bool) -> Settings:
    """Carry the user's sizes over to a pruned model, which has lost inputs and may have new ones."""
    settings = original.settings
    if not (settings.dims or settings.shapes or settings.bounds):
        return settings
    gone = set(original.model.names(VALUE)).difference(pruned.names(VALUE))
    gone.update(set(original.model.dim_names()).difference(pruned.dim_names()))
    given = [*settings.shapes, *settings.bounds]
    removed = [name for name in given if name in gone or name.rpartition("[")[0] in gone]
    settings = replace(settings, removed_names={*settings.removed_names, *removed})
    return _with_former_sizes(settings, original, pruned) if has_new_inputs else settings


def _with_former_sizes(settings: Settings, original: Session, pruned: Model) -> Settings:
    """Give each open dim of the inputs the size, or else the bound, that it had in the original."""
    dims, bounds = dict(settings.dims), dict(settings.bounds)
    old_ids = {name: id for id, name in enumerate(original.model.names(VALUE))}
    dim_names = pruned.dim_names()
    for label, axis in inference_of(original.on(pruned)).input_axes.by_label.items():
        dim = label if axis.is_nameless else axis.size
        is_open = axis.is_nameless or dim in dim_names
        if not is_open or dim in dims or axis.input in settings.shapes or axis.input not in old_ids:
            continue
        info = inference_of(original).infos[old_ids[axis.input]]
        if info is None or info.shape is None:
            continue
        size = info.shape[axis.axis]
        if isinstance(size, int):
            dims[dim] = size
        elif most(size) <= MOST_SIZE:
            bounds.setdefault(dim, int(most(size)))
    return replace(settings, dims=dims, bounds=bounds)
