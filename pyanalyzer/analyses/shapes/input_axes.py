"""The axes of a model's inputs. `INPUT[AXIS]` can stand for a dim that has no name, or an obscure one."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Any, NamedTuple

from pyanalyzer.analyses.shapes.shape_functions import ShapeFunctions
from pyanalyzer.analyses.shapes.tensor_info import TensorInfo
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.errors import InputError
from pyanalyzer.util.messages import suggestion

PLACEHOLDER_NAMES = ("?", "None")
"""What some exporters call every dim that has no name."""
_MOST_CHOICES = 8


class InputAxis(NamedTuple):
    """One axis of an input, with its declared size: a number, a name, a formula, or else an Unknown."""

    value: int
    input: str
    axis: int
    size: Any

    def __str__(self) -> str:
        return f"axis {self.axis} of {self.input}"

    @property
    def is_nameless(self) -> bool:
        """Whether its size is open, and the model has no name for it."""
        return not isinstance(self.size, int | str) or self.size in PLACEHOLDER_NAMES


class InputAxes:
    """Finds the dim that a user means, and says where a dim stands."""

    def __init__(self, shape_functions: ShapeFunctions) -> None:
        self._shape_functions, self._model = shape_functions, shape_functions.model

    @cached_property
    def by_label(self) -> dict[str, InputAxis]:
        """Each axis of each input, under its label `INPUT[AXIS]`."""
        names, declared = self._model.names(VALUE), self._shape_functions.declared()
        axes = {}
        for (value,) in self._model.rows("model_input"):
            for axis, size in enumerate(declared.get(value, TensorInfo()).shape or ()):
                axes[f"{names[value]}[{axis}]"] = InputAxis(value, names[value], axis, size)
        return axes

    @cached_property
    def _dim_names(self) -> list[str]:
        return list(self._model.dim_names())

    def dim_called(self, name: str) -> str:
        """Return the model's own name for a dim, or its label if it has none. Raises InputError."""
        if name in self._dim_names:
            return name
        found = self.by_label.get(name)
        if found is None:
            hint = suggestion(name, [*self._dim_names, *self.by_label])
            raise InputError(f"the model has no dim called {name!r}{hint}; {self._choices()}")
        if found.is_nameless:
            return name
        if isinstance(found.size, int):
            raise InputError(f"{name} is no open dim, since the model fixes it at {found.size}")
        if found.size not in self._dim_names:
            sources = ", ".join(dict.fromkeys(self._shape_functions.names_in(found.size)))
            raise InputError(f"{name} follows from {sources}, so give the size of that")
        return str(found.size)

    def place_of(self, dim: str) -> str | None:
        """Say where a dim stands, if an exporter has numbered it, as s70, so that its name says nothing."""
        if not re.fullmatch(r"\w*\d", dim):
            return None
        named = [each for each in self.by_label.values() if isinstance(each.size, str)]
        for each in named:
            if each.size == dim:
                return str(each)
        for each in named:
            if dim in self._shape_functions.names_in(each.size):
                return f"what {each} follows from"
        return None

    def _choices(self) -> str:
        choices = []
        for name in self._dim_names:
            place = self.place_of(name)
            choices.append(f"{name} ({place})" if place else name)
        nameless = [label for label, each in self.by_label.items() if each.is_nameless]
        choices += nameless[:_MOST_CHOICES]
        if len(nameless) > _MOST_CHOICES:
            choices.append("...")
        return f"its dims are {', '.join(choices)}" if choices else "it has no named dims"
