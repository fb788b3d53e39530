"""torch's entry in the registry of formats."""

from __future__ import annotations

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyanalyzer.core.format import ControlOperators, Format
from pyanalyzer.errors import InputError

if TYPE_CHECKING:
    from pyanalyzer.core.model import Model
    from pyanalyzer.core.pattern import Pattern


class TorchFormat(Format):
    name = "torch"
    title = "torch"
    suffixes = (".pt2",)
    objects = ("a torch.export program", "a torch.fx.GraphModule")
    has_patterns = True
    control_operators = ControlOperators(
        "higher_order.cond", "higher_order.while_loop", "higher_order.wrap_with_autocast"
    )

    def claims(self, source: object) -> bool:
        return super().claims(source) or any(x.__module__.startswith("torch.") for x in type(source).__mro__)

    def open(self, source: Any) -> Model:
        if find_spec("torch") is None:
            raise InputError('a torch program needs torch: pip install "pyanalyzer[torch]"')
        from pyanalyzer.formats.torch.model import TorchModel

        return TorchModel.from_file(source) if isinstance(source, Path) else TorchModel.from_object(source)

    def read_pattern(self, source: Any, name: str, label: str) -> Pattern:
        from pyanalyzer.formats.torch.patterns import read_pattern

        return read_pattern(self.open(source), name, label)

    def shape_functions(self, model: Any) -> Any:
        from pyanalyzer.formats.torch.shape_functions import TorchShapeFunctions

        return TorchShapeFunctions(model)
