"""The compiled binaries that onnxruntime's EPContext nodes keep beside a model."""

from __future__ import annotations

import filecmp
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

from pyanalyzer.core.model import data_file
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx.bodies import Bodies
from pyanalyzer.util.files import is_same_entry, new_file

_OP = "com.microsoft.EPContext"


def may_have_contexts(encoded: bytes) -> bool:
    """Say whether a serialised model may have such a node. This is faster than visiting its nodes."""
    return b"EPContext" in encoded


def context_locations(bodies: Bodies) -> list[str]:
    """List the binaries, each by its path from the model's folder."""
    locations = []
    for body in bodies.all():
        for node, op in zip(body.nodes, body.ops, strict=True):
            if op != _OP:
                continue
            attributes = {attribute.name: attribute for attribute in node.attribute}
            is_embedded = "embed_mode" not in attributes or attributes["embed_mode"].i
            if not is_embedded and "ep_cache_context" in attributes:
                locations.append(os.fsdecode(attributes["ep_cache_context"].s))
    return list(dict.fromkeys(filter(None, locations)))


def copy_context(location: str, source: Path | None, target: Path, undo: ExitStack) -> list[str]:
    """Copy a binary beside `target`, and return notes for the user. `undo` removes what is new.

    It keeps its name, since only its execution provider knows what else depends on that.
    """
    if source and source.parent.samefile(target.parent) and not Path(location).is_absolute():
        return []
    if not source or not (file := data_file(source, location)).exists():
        return [f"the compiled context {location!r} is absent; the model still refers to that name"]
    copy = target.parent / location
    if not file.is_file() or Path(location).is_absolute() or ".." in Path(location).parts:
        raise InputError(f"cannot move the compiled context {file}; write the model to {source.parent}")
    is_taken = os.path.lexists(copy) and not (copy.is_file() and filecmp.cmp(file, copy, shallow=False))
    if is_taken or is_same_entry(copy, target):
        raise InputError(f"the model needs its compiled context at {copy}, and that name is taken")
    if not copy.exists():
        missing_folders = [folder for folder in copy.parents if not folder.exists()]
        for folder in reversed(missing_folders):
            folder.mkdir()
            undo.callback(folder.rmdir)
        with new_file(copy) as scratch:
            shutil.copyfile(file, scratch)
        undo.callback(copy.unlink)
    return [f"the compiled context is in {copy}"]
