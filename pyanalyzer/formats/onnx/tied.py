"""Find ONNX weights that are tied: external tensors that name the same bytes of one file."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator

from pyanalyzer.core.shared_storage import StoredRange, stored_pieces
from pyanalyzer.datalog.syntax import Row
from pyanalyzer.formats.onnx.bodies import text
from pyanalyzer.formats.onnx.facts import OnnxFacts
from pyanalyzer.formats.onnx.protos import AttributeProto, TensorProto
from pyanalyzer.formats.onnx.tensors import holders, tensor_bytes


def tied_pieces(facts: OnnxFacts) -> list[Row]:
    """Return the rows of `stored_piece`."""
    return stored_pieces(_external_ranges(facts))


def _external_ranges(facts: OnnxFacts) -> Iterator[StoredRange]:
    # The first call of a function stands for the others.
    first_scopes = {scope.body: scope for scope in reversed(facts.scopes)}
    for body, scope in first_scopes.items():
        for name, holder in holders(body).items():
            tensor = holder.t if isinstance(holder, AttributeProto) else holder
            if not name or tensor.data_location != TensorProto.EXTERNAL:
                continue
            entries = {entry.key: text(entry.value) for entry in tensor.external_data}
            location, offset = entries.get("location"), entries.get("offset") or "0"
            # A damaged entry is reported where the data is needed, and stops no analysis.
            if location and offset.isdecimal():
                start = int(offset)
                end = start + tensor_bytes(tensor)
                yield StoredRange(scope[name], posixpath.normpath(location), start, end)
