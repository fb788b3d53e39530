"""Pick the format of whatever the user calls a model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from pyanalyzer.errors import InputError
from pyanalyzer.formats.model import Model


def open_model(source: object) -> Model:
    """Formats are imported here, since each brings a heavy library."""
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    if isinstance(source, Mapping) or (path and path.is_dir()):
        from pyanalyzer.formats.facts import reading

        return reading.from_folder(path) if path else reading.from_tables(source)  # type: ignore[arg-type]
    if path is None and type(source).__name__ != "ModelProto":
        raise InputError(
            f"cannot load a {type(source).__name__}; give a path, an onnx.ModelProto or a dict of relations"
        )
    from pyanalyzer.formats.onnx.model import OnnxModel

    return OnnxModel.from_file(path) if path else OnnxModel.from_proto(source)
