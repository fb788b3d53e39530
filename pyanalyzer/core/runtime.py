"""What a format provides so that its models can be run, which verification needs."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np

    from pyanalyzer.core.model import Model

Values = Mapping[str, Any]
"""Inputs or outputs by name.

Each is an array, a list for a sequence, a dict for a map, or None for an empty optional.
"""


class RunError(Exception):
    """The runtime could not load a model, or could not run it on some inputs."""


class Measurement(NamedTuple):
    """What the runs of a model really took."""

    peak_bytes: int | None
    """How far the runs raised the memory in use, or None if this system does not tell."""
    seconds: float | None
    """The time of the quickest run, or None if that would say nothing about the real device."""


class Input(NamedTuple):
    """An input of a model. A dim is a size, a name, or None if it is neither."""

    name: str
    dtype: np.dtype[Any] | None
    """The type of its elements, or None if it holds something other than tensors."""
    shape: Sequence[int | str | None] | None
    """Its dims, or None if its rank is unknown."""
    is_sequence: bool = False
    default: Callable[[], Any] | None = None
    """Reads the value that it has when the caller gives none."""


class LoadedModel(ABC):
    """A model that is ready to run."""

    is_seeded_alike = True
    """Whether its random nodes surely have the same seeds as those of the original."""

    @abstractmethod
    def run(self, inputs: Values) -> Values:
        """Compute the outputs, or raise RunError. Inputs that this model lacks are ignored."""


class Runtime(ABC):
    """Runs one original model and those made from it, with their random nodes seeded alike."""

    name: str
    """What messages call it."""

    @abstractmethod
    def inputs(self) -> list[Input]:
        """List the inputs of the original."""

    @abstractmethod
    def read_inputs(self, folder: Path) -> list[Values]:
        """Read the sets of inputs in a folder of the format's own test data."""

    @abstractmethod
    def open(self, model: Model, outputs: Sequence[str]) -> LoadedModel:
        """Load a model from memory, with these values as its outputs. Raises RunError."""

    @abstractmethod
    def write(self, model: Model, target: Path | None, check: Callable[[Path], None]) -> list[str]:
        """Write a model to a scratch file and call `check` on it. Unless that raises, save the model.

        With no target nothing is kept. Returns the notes of `Model.save`.
        """

    @abstractmethod
    def open_file(self, model: Model, path: Path) -> LoadedModel:
        """Load the file that `write` made of `model`, as a user would. Raises RunError."""

    def measure(self, model: Model, inputs: Values) -> Measurement | None:
        """Run a model with the runtime's default options, or return None if this runtime cannot measure."""
        return None
