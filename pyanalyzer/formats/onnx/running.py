"""Run two models in onnxruntime on the same inputs, and compare their outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from pyanalyzer.errors import AnalyzerError, InputError, RewriteError
from pyanalyzer.formats.onnx.protos import ModelProto, TypeProto
from pyanalyzer.texts import one_line

_RUNS = 2
_TOLERANCE = {2: 2e-2, 4: 1e-4}
"""By the bytes of an element."""


def compare_runs(
    old: ModelProto,
    new: ModelProto,
    folder: Path | None,
    dims: Mapping[str, int],
    shapes: Mapping[str, Sequence[int]],
    exactly: bool,
) -> str:
    """Both have the same outputs. `folder` holds the external weights of both."""
    before = _Session(old, folder, InputError, "cannot verify, as onnxruntime does not run the original")
    after = _Session(new, folder, RewriteError, "onnxruntime does not run the rewritten model")
    names, random = [value.name for value in new.graph.output], set()
    for run in range(_RUNS):
        feeds = _feeds(old, dims, shapes, run)
        expected, found = before.run(feeds), after.run(feeds)
        if differing := [
            i for i, pair in enumerate(zip(expected, found, strict=True)) if not _same(*pair, exactly)
        ]:
            again = before.run(feeds)
            for index in differing:
                if index not in random and _same(expected[index], again[index], exactly):
                    raise RewriteError(f"verification failed: the output {names[index]!r} has changed")
                random.add(index)
    skipped = f"; {len(random)} more differ from run to run in the original too" if random else ""
    same, verdict = len(names) - len(random), "identical" if exactly else "equal but for rounding"
    return f"{same} of {len(names)} outputs are {verdict} in {_RUNS} runs of onnxruntime{skipped}"


class _Session:
    def __init__(
        self, model: ModelProto, folder: Path | None, error: type[AnalyzerError], cause: str
    ) -> None:
        try:
            import onnxruntime
        except ImportError:
            raise InputError("verifying needs onnxruntime: pip install onnxruntime") from None
        self.error, self.cause = error, cause
        self.inputs = {value.name for value in model.graph.input}
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4
        if folder:
            options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path", str(folder)
            )
        self.session = self._guarded(
            onnxruntime.InferenceSession, model.SerializeToString(), options, ["CPUExecutionProvider"]
        )

    def run(self, feeds: Mapping[str, Any]) -> Any:
        return self._guarded(
            self.session.run, None, {name: feeds[name] for name in feeds.keys() & self.inputs}
        )

    def _guarded(self, function: Any, *arguments: object) -> Any:
        try:
            return function(*arguments)
        except Exception as error:  # onnxruntime's errors share no narrower base class
            raise self.error(f"{self.cause}: {one_line(error)}") from None


def _feeds(
    model: ModelProto, dims: Mapping[str, int], shapes: Mapping[str, Sequence[int]], run: int
) -> dict[str, Any]:
    random = np.random.default_rng(run)
    defaults = {tensor.name for tensor in model.graph.initializer}
    return {
        each.name: _sample(_sized(each.type, shapes.get(each.name)), dims, run, random)
        for each in model.graph.input
        if each.name not in defaults
    }


def _sized(type: TypeProto, shape: Sequence[int] | None) -> TypeProto:
    return type if shape is None else helper.make_tensor_type_proto(type.tensor_type.elem_type, list(shape))


def _sample(type: TypeProto, dims: Mapping[str, int], run: int, random: np.random.Generator) -> Any:
    """Integers are small, to be valid as indices, and flags take both values over the runs."""
    if type.HasField("sequence_type"):
        return [_sample(type.sequence_type.elem_type, dims, run, random) for _ in range(2)]
    if type.HasField("optional_type"):
        return _sample(type.optional_type.elem_type, dims, run, random)
    if not type.tensor_type.elem_type:
        raise InputError("cannot verify a model with an input that is no tensor, sequence or optional")
    shape = [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dims.get(dim.dim_param, 1)
        for dim in type.tensor_type.shape.dim
    ]
    dtype = helper.tensor_dtype_to_np_dtype(type.tensor_type.elem_type)
    if dtype.kind == "b":
        return np.full(shape, run == 0)
    if dtype.kind in "iu":
        return (
            np.full(shape, 3 if not shape else 1, dtype)
            if run == 0
            else random.integers(0, 2, shape).astype(dtype)
        )
    numbers = np.asarray(random.normal(size=shape))
    return numbers.astype(str).astype(object) if dtype.kind == "O" else numbers.astype(dtype)


def _same(old: Any, new: Any, exactly: bool) -> bool:
    if isinstance(old, list):
        return isinstance(new, list) and len(old) == len(new) and all(map(_same, old, new, repeat(exactly)))
    if not isinstance(old, np.ndarray):
        return bool(old == new)
    if not exactly and old.dtype.kind == "f" and (old.dtype, old.shape) == (new.dtype, new.shape):
        # A sum near zero carries the rounding of its larger terms.
        tolerance = _TOLERANCE.get(old.dtype.itemsize, _TOLERANCE[4])
        usual = np.median(np.abs(finite)) if (finite := old[np.isfinite(old)]).size else 0
        return bool(np.allclose(new, old, rtol=tolerance, atol=tolerance * float(usual), equal_nan=True))
    return old.dtype == new.dtype and np.array_equal(old, new, equal_nan=old.dtype.kind in "fc")
