"""Write a model, and the files that it needs, so that it loads from where it is written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path

from pyanalyzer.core.model import data_file
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx import codec, contexts, weights
from pyanalyzer.formats.onnx.bodies import Bodies
from pyanalyzer.formats.onnx.protos import ModelProto, TensorProto
from pyanalyzer.util.files import compressed, is_same_entry, new_file


def save(
    proto: ModelProto, source: Path | None, target: Path, check: Callable[[Path], None] | None = None
) -> list[str]:
    """Write the model, and return notes for the user.

    `check` is given the finished file before it takes the name `target`. If it raises, nothing is left.
    """
    data = codec.encode(proto, target)
    notes = []
    with ExitStack() as undo:
        with new_file(target) as scratch:
            if contexts.may_have_contexts(data):
                for location in contexts.context_locations(Bodies(proto)):
                    _require_folder(target)
                    notes += contexts.copy_context(location, source, target, undo)
            if weights.may_have_external(data):
                proto = deepcopy(proto)
                if weight_notes := _move_weights(proto, source, target, undo):
                    notes += weight_notes
                    data = codec.encode(proto, target)
            scratch.write_bytes(compressed(data, target))
            if check:
                check(scratch)
        undo.pop_all()
    return notes


def _move_weights(proto: ModelProto, source: Path | None, target: Path, undo: ExitStack) -> list[str]:
    """Copy the external weights beside `target`, and point `proto` at them. Returns no note if they stay."""
    tensors = weights.external_extents(Bodies(proto))
    locations = {extent.location for _, extent in tensors}
    files = {}
    for location in locations:
        if source and (file := data_file(source, location)).is_file():
            files[location] = file
    notes = []
    if absent := sorted(locations - files.keys()):
        notes.append(f"the external weights {absent[0]!r} are absent; the model still refers to that name")
    present = [(tensor, extent) for tensor, extent in tensors if extent.location in files]
    if not source or not present:
        return notes
    if is_same_entry(source, target) and _can_stay(present, files, target):
        return notes
    _require_folder(target)
    copy = weights.relocate(present, source, target, reserved=absent, undo=undo)
    return [*notes, f"the weights are in {copy}"]


def _require_folder(target: Path) -> None:
    """Refuse a target such as a pipe, beside which no other file can be put."""
    if target.exists() and not target.is_file():
        raise InputError(f"cannot write to {target}, since the weights need a file beside the model")


def _can_stay(
    tensors: Sequence[tuple[TensorProto, weights.Extent]], files: dict[str, Path], target: Path
) -> bool:
    """Say whether a model that is written in place can keep its files of weights.

    It can if a copy would save under a hundredth of their bytes, and they really lie in its folder: a link
    into a download cache serves only as long as the model is such a link too.
    """
    extents = set()
    for tensor, extent in tensors:
        extents.update([extent, *weights.prepacked(tensor, extent)])
    used_bytes = sum(extent.length for extent in extents)
    file_bytes = sum(file.stat().st_size for file in files.values())
    are_in_folder = all(file.resolve().is_relative_to(target.parent.resolve()) for file in files.values())
    return used_bytes >= 0.99 * file_bytes and are_in_folder
