"""Write a model, and its external weights, so that it loads from where it is written."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from copy import deepcopy
from pathlib import Path

from pyanalyzer.errors import InputError
from pyanalyzer.files import compressed, new_file
from pyanalyzer.formats.model import data_file
from pyanalyzer.formats.onnx import encoding, weights
from pyanalyzer.formats.onnx.bodies import Bodies
from pyanalyzer.formats.onnx.protos import ModelProto


def save(proto: ModelProto, source: Path | None, target: Path) -> list[str]:
    data, notes = encoding.encode(proto, target), []
    # The weights must outlast the block that writes the model, to be removed if that fails.
    with ExitStack() as weights_kept, new_file(target) as scratch:
        if weights.may_have_external(data):
            proto = deepcopy(proto)
            tensors = weights.external_extents(Bodies(proto))
            locations = {extent.location for _, extent in tensors}
            files = {location: data_file(source, location) for location in locations} if source else {}
            files = {location: file for location, file in files.items() if file.is_file()}
            if absent := sorted(locations - files.keys()):
                notes.append(
                    f"the external weights {absent[0]!r} are absent; the model still refers to that name"
                )
            present = [(tensor, extent) for tensor, extent in tensors if extent.location in files]
            if source and present and not (_is_same(source, target) and _fills(present, files)):
                if target.exists() and not target.is_file():
                    raise InputError(
                        f"cannot write to {target}, since the weights need a file beside the model"
                    )
                file = weights_kept.enter_context(weights.relocated(present, source, target))
                notes.append(f"the weights are in {file}")
                data = encoding.encode(proto, target)
        scratch.write_bytes(compressed(data, target))
    return notes


def _is_same(source: Path, target: Path) -> bool:
    return source.parent.resolve() / source.name == target.parent.resolve() / target.name


def _fills(tensors: Sequence[tuple[object, weights.Extent]], files: dict[str, Path]) -> bool:
    """Whether a copy would save under a hundredth of the space."""
    used = sum(extent.length for extent in {extent for _, extent in tensors})
    return used >= 0.99 * sum(file.stat().st_size for file in files.values())
