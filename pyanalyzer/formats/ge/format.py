"""GE's entry in the registry of formats."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyanalyzer.core.format import ControlOperators, Format, suffix_of
from pyanalyzer.errors import InputError
from pyanalyzer.formats.ge.alignment import BLOCK_ALIGNMENT, OFFSET_ALIGNMENT
from pyanalyzer.util.files import read_bytes

if TYPE_CHECKING:
    from pyanalyzer.core.model import Model
    from pyanalyzer.core.pattern import Pattern
    from pyanalyzer.datalog.syntax import Rows

# Release 0.1 wrote these memory types as spaces of their own, which hid clashes. GE addresses them as HBM.
_OLD_SPACES = dict.fromkeys(("type 0", "type 1", "type 131072"), "main")


class GeFormat(Format):
    """GE's text dumps (ge_proto_*.txt) and binary .air files."""

    name = "ge"
    title = "GE"
    suffixes = (".txt", ".air")
    refused_suffixes = (".om",)
    has_patterns = True
    roles_are_free_names = True
    control_operators = ControlOperators("If", "While", "PartitionedCall")
    common_operators = ("Add", "Reshape", "Squeeze", "Constant", "Const", "Variable", "Assign")
    alignment = OFFSET_ALIGNMENT
    block_alignment = BLOCK_ALIGNMENT

    def claims(self, source: object) -> bool:
        """Tell a text file by its content, since other formats use its suffixes too.

        Raises InputError for the files of GE that cannot be analysed, to say which file to give instead.
        """
        if not isinstance(source, Path) or source.is_dir():
            return False
        suffix = suffix_of(source)
        if suffix == ".om":
            raise InputError(
                f"{source} is a compiled model; give the .air file or the ge_proto dump that it came from"
            )
        if suffix not in (".txt", ".pbtxt"):
            return suffix == ".air"
        data = read_bytes(source)
        if re.search(rb'op_type: *"ge:', data):
            raise InputError(
                f"{source} is GE's ONNX-style dump, which loses information; "
                f"use {_full_dump_name(source)} from the same run"
            )
        return bool(re.search(rb"\bop:?\s*\{", data)) or source.name.startswith("ge_proto")

    def is_model(self, path: Path) -> bool:
        try:
            return super().is_model(path) and self.claims(path)
        except InputError:
            return path.name.startswith("ge_proto")

    def open(self, source: Path) -> Model:
        from pyanalyzer.formats.ge.model import GeModel

        return GeModel.from_file(source)

    def read_pattern(self, source: Path, name: str, label: str) -> Pattern:
        from pyanalyzer.formats.ge.codec import read_proto
        from pyanalyzer.formats.ge.patterns import read_pattern

        return read_pattern(read_proto(source), name, label)

    def details(self, model: Any) -> Any:
        from pyanalyzer.formats.ge.details import GeDetails

        return GeDetails(model)

    def shape_functions(self, model: Any) -> Any:
        from pyanalyzer.formats.ge.shape_functions import GeShapeFunctions

        return GeShapeFunctions(model)

    def migrated_facts(self, tables: Mapping[str, Rows]) -> Mapping[str, Rows]:
        migrated = dict(tables)
        for name in tables.keys() & {"placement", "reservation"}:
            migrated[name] = [
                (value, _OLD_SPACES.get(space, space), *rest) for value, space, *rest in tables[name]
            ]
        return migrated


def _full_dump_name(path: Path) -> str:
    """Name the complete dump that GE writes together with an ONNX-style one."""
    if "ge_onnx" not in path.name:
        return "ge_proto_*.txt"
    return re.sub(r"\.pbtxt.*", ".txt", path.name.replace("ge_onnx", "ge_proto"))
