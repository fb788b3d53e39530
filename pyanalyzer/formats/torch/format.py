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
    """Programs of torch.export, in memory or as .pt2 files, and torch.fx graphs."""

    name = "torch"
    title = "torch"
    suffixes = (".pt2",)
    objects = ("a torch.export program", "a torch.fx.GraphModule")
    has_patterns = True
    roles_are_free_names = True
    control_operators = ControlOperators(
        "higher_order.cond", "higher_order.while_loop", "higher_order.wrap_with_autocast"
    )
    common_operators = ("aten.add.Tensor",)

    def claims(self, source: object) -> bool:
        """Claim any object of torch too. Its classes are told by name, since importing torch is slow."""
        is_torch_object = any(base.__module__.startswith("torch.") for base in type(source).__mro__)
        return is_torch_object or super().claims(source)

    def open(self, source: Any) -> Model:
        if find_spec("torch") is None:
            raise InputError('a torch program needs torch: pip install "pyanalyzer[torch]"')
        from pyanalyzer.formats.torch.model import TorchModel

        return TorchModel.from_file(source) if isinstance(source, Path) else TorchModel.from_object(source)

    def read_pattern(self, source: Any, name: str, label: str) -> Pattern:
        from pyanalyzer.formats.torch.patterns import read_pattern

        return read_pattern(self.open(source), name, label)

    def details(self, model: Any) -> Any:
        from pyanalyzer.formats.torch.details import TorchDetails

        return TorchDetails(model)

    def shape_functions(self, model: Any) -> Any:
        from pyanalyzer.formats.torch.shape_functions import TorchShapeFunctions

        return TorchShapeFunctions(model)
