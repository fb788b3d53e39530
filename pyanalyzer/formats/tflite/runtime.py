"""Runs models in the real TensorFlow Lite Micro interpreter, for verification."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from pyanalyzer.core.edits import SetOutputs
from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.core.runtime import Input, LoadedModel, Measurement, RunError, Runtime, Values
from pyanalyzer.engines.limits import Limits
from pyanalyzer.engines.worker import Pool
from pyanalyzer.errors import EngineError, InputError, LimitError, UnverifiedError
from pyanalyzer.formats.tflite import interpreter
from pyanalyzer.formats.tflite.model import TfliteModel
from pyanalyzer.formats.tflite.network import MAIN_GRAPH
from pyanalyzer.util.messages import one_line

ORIGINAL_SECONDS = 120.0
"""How long one run of the original may take."""
LEAST_SECONDS, _MOST_SLOWDOWN = 10.0, 20
"""An edited model is taken to hang after that long, and that many times as long as the original."""
_STATEFUL_RUNS = 3
_SPARE_ARENA_BYTES = 16 << 20
_workers = Pool()


def interpret(model: TfliteModel, runs: Sequence[Sequence[Any]], seconds: float) -> interpreter.Outcome:
    """Invoke a fresh interpreter in a worker, on each list of inputs. Raises RunError or LimitError."""
    plan = model.facts.plan
    arena = model.runtime_arena(plan.offsets if plan else {})
    arena_bytes = arena.bytes + 2 * arena.persistent_bytes + _SPARE_ARENA_BYTES
    arguments = model.content, arena_bytes, runs, len(model.network.outputs[MAIN_GRAPH])
    limits = Limits(seconds, Limits.megabytes + (arena_bytes >> 20))
    try:
        with _workers.worker() as worker:
            outcome: interpreter.Outcome = worker.ask(interpreter.__name__, "interpret", arguments, limits)
    except EngineError as error:
        raise RunError(f"it crashed: {error}") from None
    if outcome.error:
        raise RunError(one_line(outcome.error))
    return outcome


class MicroRuntime(Runtime):
    """The interpreter with its reference kernels. The original runs under the runtime's own planner."""

    name = "TensorFlow Lite Micro"

    def __init__(self, original: TfliteModel) -> None:
        self.original = original
        self.slowest_run = 0.0
        """The most seconds that a run of the original has taken."""

    def inputs(self) -> list[Input]:
        network, names = self.original.network, self.original.names(VALUE)
        return [
            Input(names[tensor], _numpy_type(network.dtype(tensor)), network.shape(tensor))
            for (tensor,) in self.original.rows("model_input")
        ]

    def read_inputs(self, folder: Path) -> list[Values]:
        raise InputError(f"{folder} is a folder; give the inputs as an .npz file")

    def open(self, model: Model, outputs: Sequence[str]) -> LoadedModel:
        assert isinstance(model, TfliteModel)
        is_original = model is self.original
        wanted = tuple(model.id_of(VALUE, name) for name in outputs)
        if wanted != model.network.outputs[MAIN_GRAPH]:
            model = model.assembled([SetOutputs(wanted)])
        elif is_original and model.facts.plan:
            model = model.assembled([])
        return _LoadedModel(self, model, is_original=is_original)

    def write(self, model: Model, target: Path | None, check: Callable[[Path], None]) -> list[str]:
        with TemporaryDirectory(prefix="pyanalyzer-") as folder:
            scratch = Path(folder, "model.tflite")
            model.save(scratch)
            check(scratch)
        return model.save(target) if target else []

    def open_file(self, model: Model, path: Path) -> LoadedModel:
        assert isinstance(model, TfliteModel)
        try:
            source = TfliteModel.from_file(path).source
        except InputError as error:
            raise RunError(str(error)) from None
        names = model.names(VALUE)[: len(model.network.tensors)]
        return _LoadedModel(self, TfliteModel(source, source.root, names), is_original=False)

    def measure(self, model: Model, inputs: Values) -> Measurement:
        assert isinstance(model, TfliteModel)
        outcome = interpret(model, [_arrays(model, inputs)], ORIGINAL_SECONDS)
        return Measurement(peak_bytes=outcome.head_bytes + outcome.tail_bytes, seconds=None)


def _arrays(model: TfliteModel, inputs: Values) -> list[Any]:
    names = model.names(VALUE)
    return [np.array(inputs[names[tensor]], order="C") for tensor in model.network.inputs[MAIN_GRAPH]]


class _LoadedModel(LoadedModel):
    """Each run starts from the first state. A model with state is invoked several times, to show it."""

    def __init__(self, runtime: MicroRuntime, model: TfliteModel, *, is_original: bool) -> None:
        self.runtime, self.model, self.is_original = runtime, model, is_original
        original = runtime.original
        has_state = original.head.persistent or any(
            map(original.network.is_custom, original.network.operators)
        )
        self.invocations = _STATEFUL_RUNS if has_state else 1

    def run(self, inputs: Values) -> Values:
        network, names, runtime = self.model.network, self.model.names(VALUE), self.runtime
        arrays = _arrays(self.model, inputs)
        seconds = (
            ORIGINAL_SECONDS if self.is_original else LEAST_SECONDS + _MOST_SLOWDOWN * runtime.slowest_run
        )
        start = time.monotonic()
        try:
            outcome = interpret(self.model, [arrays] * self.invocations, seconds)
        except LimitError:
            problem = f"did not finish within {seconds:.0f} s, or aborted"
            if self.is_original:
                raise UnverifiedError(f"cannot verify, as {runtime.name} {problem} on the original") from None
            raise RunError(f"it {problem}") from None
        if self.is_original:
            runtime.slowest_run = max(runtime.slowest_run, time.monotonic() - start)
        outputs = zip(network.outputs[MAIN_GRAPH], outcome.outputs, strict=True)
        return {names[tensor]: np.asarray(array) for tensor, array in outputs}


def _numpy_type(dtype: str) -> np.dtype[Any] | None:
    return np.dtype(dtype) if dtype in np.sctypeDict else None
