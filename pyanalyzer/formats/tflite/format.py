"""TensorFlow Lite's entry in the registry of formats."""

from __future__ import annotations

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from pyanalyzer.core.format import ControlOperators, Format
from pyanalyzer.errors import InputError

if TYPE_CHECKING:
    from pyanalyzer.core.details import Details
    from pyanalyzer.core.model import Model
    from pyanalyzer.core.parts import PartSupport
    from pyanalyzer.core.runtime import Runtime


class TfliteFormat(Format):
    """The .tflite files that TensorFlow Lite Micro and LiteRT run."""

    name = "tflite"
    title = "TensorFlow Lite"
    suffixes = (".tflite",)
    control_operators = ControlOperators(branch="IF", loop="WHILE", call="CALL_ONCE")
    common_operators = ("ADD", "RESHAPE")
    alignment = block_alignment = 16

    def open(self, source: Any) -> Model:
        from pyanalyzer.formats.tflite.model import TfliteModel

        return TfliteModel.from_file(source)

    def preload(self) -> None:
        import_module("pyanalyzer.formats.tflite.model")

    def shape_functions(self, model: Any) -> Any:
        from pyanalyzer.formats.tflite.splits import TfliteShapeFunctions

        return TfliteShapeFunctions(model, model.facts)

    def details(self, model: Any) -> Details:
        from pyanalyzer.formats.tflite.details import TfliteDetails

        return TfliteDetails(model)

    def lists_operator(self, op: str) -> bool:
        from pyanalyzer.formats.tflite.tables import members

        # Built-in operators are written in capitals, and custom ones rarely are.
        return op.isupper() and op not in members("BuiltinOperator")

    def part_support(self, model: Any) -> PartSupport:
        from pyanalyzer.formats.tflite.part_support import MicroPartSupport

        return MicroPartSupport(model.facts)

    def runtime(self, model: Any) -> Runtime:
        if find_spec("tflite_micro") is None:
            raise InputError('verifying needs the interpreter: pip install "pyanalyzer[tflite-micro]"')
        from pyanalyzer.formats.tflite.runtime import MicroRuntime

        return MicroRuntime(model)
