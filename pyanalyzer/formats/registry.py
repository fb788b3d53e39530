"""Pick the format of whatever the user calls a model."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from pyanalyzer.core.model import Model
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import read_bytes, uncompressed_name

MODEL_SUFFIXES = (".onnx", ".onnxtxt", ".air", ".pt2")
"""Those by which a file in a folder is taken for a model."""
_POINTER = b"version https://git-lfs.github.com/spec/"


def is_fact_folder(path: Path) -> bool:
    return (path / "node_op.facts").is_file()


def open_model(source: object) -> Model:
    """Formats are imported here, since each brings a heavy library."""
    if isinstance(source, Model):
        return source
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    if isinstance(source, Mapping) or (path and path.is_dir()):
        from pyanalyzer.formats.tables import reader

        return reader.from_folder(path) if path else reader.from_tables(source)  # type: ignore[arg-type]
    if path:
        refuse_pointer(path)
    if is_torch(path or source):
        return _torch_model(path or source)
    if path is None and type(source).__name__ != "ModelProto":
        raise InputError(
            f"cannot load a {type(source).__name__}; give a path, an onnx.ModelProto, a torch.export "
            "program, a torch.fx.GraphModule or a dict of relations"
        )
    if path and uncompressed_name(path).suffix.lower() in (".csv", ".tsv"):
        from pyanalyzer.formats.tables.buffers import BufferList, read_buffers

        return BufferList(read_buffers(path))
    if path and is_ge(path):
        from pyanalyzer.formats.ge.model import GeModel

        return GeModel.from_file(path)
    from pyanalyzer.formats.onnx.model import OnnxModel

    return OnnxModel.from_file(path) if path else OnnxModel.from_proto(source)


def refuse_pointer(path: Path) -> None:
    """A clone without Git LFS leaves a few lines of text in place of each large file."""
    with suppress(OSError):  # reading the model will say what is wrong
        if path.is_file() and path.stat().st_size < 1024 and path.read_bytes().startswith(_POINTER):
            raise InputError(f"{path} is a Git LFS pointer, not the file itself; fetch it with git lfs pull")


def is_torch(source: object) -> bool:
    if isinstance(source, Path):
        return uncompressed_name(source).suffix.lower() == ".pt2"
    return any(kind.__module__.startswith("torch.") for kind in type(source).__mro__)


def _torch_model(source: object) -> Model:
    if find_spec("torch") is None:
        raise InputError('a torch program needs torch: pip install "pyanalyzer[torch]"')
    from pyanalyzer.formats.torch.model import TorchModel

    return TorchModel.from_file(source) if isinstance(source, Path) else TorchModel.from_object(source)


def is_ge(path: Path) -> bool:
    suffix = uncompressed_name(path).suffix.lower()
    if suffix == ".om":
        raise InputError(
            f"{path} is a compiled model; give the .air file or the ge_proto dump that it came from"
        )
    if suffix not in (".txt", ".pbtxt"):
        return suffix == ".air"
    data = read_bytes(path)
    if re.search(rb'op_type: *"ge:', data):
        twin = (
            re.sub(r"\.pbtxt.*", ".txt", path.name.replace("ge_onnx", "ge_proto"))
            if "ge_onnx" in path.name
            else "ge_proto_*.txt"
        )
        raise InputError(
            f"{path} is GE's ONNX-style dump, which loses information; use {twin} from the same run"
        )
    return bool(re.search(rb"\bop:?\s*\{", data)) or path.name.startswith("ge_proto")
