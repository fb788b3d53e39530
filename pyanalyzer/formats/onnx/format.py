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
    """ONNX models, in binary or text files as a ModelProto or as an onnx_ir.Model."""

    name = "onnx"
    title = "ONNX"
    suffixes = (".onnx", ".onnxtxt")
    objects = ("an onnx.ModelProto", "an onnx_ir.Model")
    libraries = ("onnx",)
    has_patterns = True
    control_operators = ControlOperators("If", "Loop", "local.F")
    common_operators = ("Add", "Reshape", "Squeeze", "Constant", "RandomNormal")
    declarations_are_hints = True
    callers_use_names = True

    def claims(self, source: object) -> bool:
        return super().claims(source) or type(source).__name__ == "ModelProto" or _is_ir_model(source)

    def open(self, source: Any) -> Model:
        from pyanalyzer.formats.onnx.model import OnnxModel

        if _is_ir_model(source):
            from pyanalyzer.formats.onnx.ir_models import from_ir

            return from_ir(source)
        return OnnxModel.from_file(source) if isinstance(source, Path) else OnnxModel.from_proto(source)

    def preload(self) -> None:
        import_module("pyanalyzer.formats.onnx.model")

    def read_pattern(self, source: Any, name: str, label: str) -> Pattern:
        from pyanalyzer.formats.onnx.codec import read_proto
        from pyanalyzer.formats.onnx.patterns import read_pattern

        if _is_ir_model(source):
            source = self.open(source).in_memory("ONNX")
        proto = read_proto(source) if isinstance(source, Path) else deepcopy(source)
        return read_pattern(proto, name or proto.graph.name, label)

    def details(self, model: Any) -> Any:
        from pyanalyzer.formats.onnx.details import OnnxDetails

        return OnnxDetails(model)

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


def _is_ir_model(source: object) -> bool:
    """Tell an onnx_ir.Model by the name of its class, since that library is optional and slow to import."""
    return any(
        base.__name__ == "Model" and base.__module__.partition(".")[0] == "onnx_ir"
        for base in type(source).__mro__
    )
