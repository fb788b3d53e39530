"""ONNX's entry in the registry of formats."""

from __future__ import annotations

from collections.abc import Collection
from copy import deepcopy
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyanalyzer.core.format import ControlOperators, Format
from pyanalyzer.errors import InputError

if TYPE_CHECKING:
    from pyanalyzer.core.model import Model
    from pyanalyzer.core.pattern import Pattern
    from pyanalyzer.core.runtime import Runtime


class OnnxFormat(Format):
    """ONNX models, in binary or text files or as a ModelProto."""

    name = "onnx"
    title = "ONNX"
    suffixes = (".onnx", ".onnxtxt")
    objects = ("an onnx.ModelProto",)
    libraries = ("onnx",)
    has_patterns = True
    control_operators = ControlOperators("If", "Loop", "local.F")
    common_operators = ("Add", "Reshape", "Squeeze", "Constant", "RandomNormal")
    declarations_are_hints = True

    def claims(self, source: object) -> bool:
        return super().claims(source) or type(source).__name__ == "ModelProto"

    def open(self, source: Any) -> Model:
        from pyanalyzer.formats.onnx.model import OnnxModel

        return OnnxModel.from_file(source) if isinstance(source, Path) else OnnxModel.from_proto(source)

    def preload(self) -> None:
        import_module("pyanalyzer.formats.onnx.model")

    def read_pattern(self, source: Any, name: str, label: str) -> Pattern:
        from pyanalyzer.formats.onnx.codec import read_proto
        from pyanalyzer.formats.onnx.patterns import read_pattern

        proto = read_proto(source) if isinstance(source, Path) else deepcopy(source)
        return read_pattern(proto, name or proto.graph.name, label)

    def shape_functions(self, model: Any) -> Any:
        from pyanalyzer.formats.onnx.shapes.functions import OnnxShapeFunctions

        return OnnxShapeFunctions(model)

    def evaluator(self, model: Any) -> Any:
        from pyanalyzer.formats.onnx.evaluator import OnnxEvaluator

        return OnnxEvaluator(model)

    def runtime(self, model: Any) -> Runtime:
        if find_spec("onnxruntime") is None:
            raise InputError("verifying needs onnxruntime: pip install onnxruntime")
        from pyanalyzer.formats.onnx.runtime import OnnxRuntime

        return OnnxRuntime(model)

    def lists_operator(self, op: str) -> bool:
        return "." not in op  # the default domain is listed in full

    def stale_shapes(self, facts: Model) -> Collection[int]:
        from pyanalyzer.formats.onnx.old_facts import narrowed_values

        return narrowed_values(facts)
