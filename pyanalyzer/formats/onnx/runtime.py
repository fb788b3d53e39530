"""Run ONNX models in onnxruntime."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from pyanalyzer.core.model import Model, data_file
from pyanalyzer.core.rulebook import VALUE
from pyanalyzer.core.runtime import Input, LoadedModel, Measurement, RunError, Runtime, Values
from pyanalyzer.errors import InputError
from pyanalyzer.formats.onnx import codec, seeds, weights, writer
from pyanalyzer.formats.onnx.bodies import Bodies
from pyanalyzer.formats.onnx.editor import replace_outputs
from pyanalyzer.formats.onnx.measuring import measure_file
from pyanalyzer.formats.onnx.model import OnnxModel
from pyanalyzer.formats.onnx.outputs import declared_outputs
from pyanalyzer.formats.onnx.protos import ModelProto, TensorProto, ValueInfoProto
from pyanalyzer.formats.onnx.sample_data import read_test_data
from pyanalyzer.util.messages import one_line

_FIRST_IR_WITH_DEFAULTS = 4
"""Before it, an initializer is a constant though it is listed as an input."""
_NOT_IN_NUMPY = ("bfloat16", "float8", "float4", "int4", "int2")


class OnnxRuntime(Runtime):
    """Runs a model, and the models that were made from it, on onnxruntime's CPU provider."""

    name = "onnxruntime"

    def __init__(self, original: OnnxModel) -> None:
        self.original = original

    def inputs(self) -> list[Input]:
        initializers = {tensor.name: tensor for tensor in self.original.proto.graph.initializer}
        inputs = []
        for declared in self._declared_inputs():
            tensor = initializers.get(declared.name)
            read_default = None if tensor is None else partial(self._read_array, tensor)
            inputs.append(_describe_input(declared, read_default))
        return inputs

    def _declared_inputs(self) -> list[ValueInfoProto]:
        """List the inputs that a caller can feed. Those with no default come first, as in test data."""
        proto = self.original.proto
        stored = set(self.original.export.main.body.initializers)
        required = [value for value in proto.graph.input if value.name not in stored]
        if proto.ir_version < _FIRST_IR_WITH_DEFAULTS:
            return required
        dense = {tensor.name for tensor in proto.graph.initializer}
        return required + [value for value in proto.graph.input if value.name in dense]

    def _read_array(self, tensor: TensorProto) -> Any:
        if self.original.source and tensor.data_location == TensorProto.EXTERNAL:
            data = weights.external_bytes(self.original.source, tensor)
            tensor = TensorProto(data_type=tensor.data_type, dims=tensor.dims, raw_data=data)
        return numpy_helper.to_array(tensor)

    def read_inputs(self, folder: Path) -> list[Values]:
        return read_test_data(folder, self._declared_inputs())

    def open(self, model: Model, outputs: Sequence[str]) -> LoadedModel:
        assert isinstance(model, OnnxModel)
        for name in outputs:
            if model.is_inner(VALUE, model.id_of(VALUE, name)):
                model, _ = model.lifted(name)
        proto = deepcopy(model.proto)
        replace_outputs(proto.graph, declared_outputs(model.proto.graph, outputs))
        return self._from_memory(proto, model.source)

    def write(self, model: Model, target: Path | None, check: Callable[[Path], None]) -> list[str]:
        assert isinstance(model, OnnxModel)
        if target and codec.is_plain_binary(target) and (target.is_file() or not target.exists()):
            return writer.save(model.proto, model.source, target, check)
        # onnxruntime reads no text, no compressed file and no pipe.
        with TemporaryDirectory(prefix="pyanalyzer-") as folder:
            writer.save(model.proto, model.source, Path(folder, "model.onnx"), check)
        return model.save(target) if target else []

    def open_file(self, model: Model, path: Path) -> LoadedModel:
        assert isinstance(model, OnnxModel)
        session = _Session(str(path), weights_folder=None, is_random=False)
        if not any(seeds.random_nodes(model.export.bodies)):
            return session
        # The file loads. Its random nodes need seeds, which do not belong in it.
        return self._from_memory(codec.read_proto(path), path)

    def measure(self, model: Model, inputs: Values) -> Measurement:
        measurements = []
        self.write(model, None, lambda path: measurements.append(measure_file(path, inputs)))
        return measurements[0]

    def _from_memory(self, proto: ModelProto, source: Path | None) -> LoadedModel:
        """Load a model from memory. `proto` is changed: it gets seeds, and real paths of its weights."""
        bodies = Bodies(proto)
        folder = _point_at_real_files(bodies, source)
        is_seeded_alike = seeds.seed_like(self.original.export.bodies, bodies)
        session = _Session(proto.SerializeToString(), folder, is_random=any(seeds.random_nodes(bodies)))
        session.is_seeded_alike = is_seeded_alike
        return session


def _describe_input(declared: ValueInfoProto, read_default: Callable[[], Any] | None) -> Input:
    type = declared.type
    if type.HasField("optional_type"):
        type = type.optional_type.elem_type
    is_sequence = type.HasField("sequence_type")
    if is_sequence:
        type = type.sequence_type.elem_type
    tensor = type.tensor_type
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type) if tensor.elem_type else None
    shape = list(map(_declared_dim, tensor.shape.dim)) if tensor.HasField("shape") else None
    return Input(declared.name, dtype, shape, is_sequence, read_default)


def _declared_dim(dim: Any) -> int | str | None:
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return int(dim.dim_value)
    return dim.dim_param or None


def _point_at_real_files(bodies: Bodies, source: Path | None) -> Path | None:
    """Name each file of weights by its real path, from the folder that is returned.

    For a model in memory, onnxruntime follows no link out of that folder, as a download cache has them.
    """
    tensors = weights.external_extents(bodies)
    files = {}
    for location in dict.fromkeys(extent.location for _, extent in tensors):
        if not (source and data_file(source, location).is_file()):
            raise InputError(f"cannot verify, as the external weights {location!r} are absent")
        files[location] = data_file(source, location).resolve()
    if not files:
        return None
    folder = Path(os.path.commonpath([file.parent for file in files.values()]))
    for tensor, extent in tensors:
        weights.set_entries(tensor, {"location": str(files[extent.location].relative_to(folder))})
    return folder


class _Session(LoadedModel):
    """A model that onnxruntime has loaded with no optimisations, so that it runs as it is written."""

    def __init__(self, model: bytes | str, weights_folder: Path | None, is_random: bool) -> None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.log_severity_level = 4  # only fatal errors; the others come as exceptions
        if weights_folder:
            options.add_session_config_entry(
                "session.model_external_initializers_file_folder_path", str(weights_folder)
            )
        self._load = partial(onnxruntime.InferenceSession, model, options, ["CPUExecutionProvider"])
        self._is_random = is_random
        self._has_run = False
        with _as_run_error():
            self._session = self._load()
        inputs = (*self._session.get_inputs(), *self._session.get_overridable_initializers())
        self._input_names = {argument.name for argument in inputs}
        self._output_types = {argument.name: argument.type for argument in self._session.get_outputs()}

    def run(self, inputs: Values) -> Values:
        feeds = {name: value for name, value in inputs.items() if name in self._input_names}
        ort_outputs = [name for name, type in self._output_types.items() if _is_missing_in_numpy(type)]
        numpy_outputs = [name for name in self._output_types if name not in ort_outputs]
        outputs: dict[str, Any] = {}
        with _as_run_error():
            if numpy_outputs:
                fed = {
                    name: _ort_value(value) if _needs_wrapping(value) else value
                    for name, value in feeds.items()
                }
                results = self._session_for_run().run(numpy_outputs, fed)
                outputs.update(zip(numpy_outputs, results, strict=True))
            if ort_outputs:
                fed = {name: _ort_value(value) for name, value in feeds.items()}
                results = self._session_for_run().run_with_ort_values(ort_outputs, fed)
                outputs.update(zip(ort_outputs, map(_to_array, results), strict=True))
        return outputs

    def _session_for_run(self) -> Any:
        """Return a session that starts from its seeds. A random node goes on from where a run left it."""
        if self._is_random and self._has_run:
            self._session = self._load()
        self._has_run = True
        return self._session


@contextmanager
def _as_run_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # onnxruntime's errors share no narrower base class
        raise RunError(one_line(error, 500)) from None


def _is_missing_in_numpy(type_name: str) -> bool:
    """Say whether numpy lacks a type. onnxruntime takes and gives such tensors only as OrtValues."""
    return any(name in type_name for name in _NOT_IN_NUMPY)


def _needs_wrapping(value: Any) -> bool:
    return isinstance(value, np.ndarray) and _is_missing_in_numpy(value.dtype.name)


def _ort_value(array: Any) -> Any:
    """Convert an array to an OrtValue, whatever its type."""
    array = np.asarray(array, order="C")
    if not _needs_wrapping(array):
        return onnxruntime.OrtValue.ortvalue_from_numpy(array)
    tensor = numpy_helper.from_array(array)  # it packs the elements that are smaller than a byte
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(array.shape, tensor.data_type)
    ctypes.memmove(value.data_ptr(), tensor.raw_data, value.tensor_size_in_bytes())
    return value


def _to_array(value: Any) -> Any:
    """Convert an OrtValue of a type that numpy lacks to an array of ml_dtypes."""
    data = ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes())
    return numpy_helper.to_array(
        TensorProto(data_type=value.element_type(), dims=value.shape(), raw_data=data)
    )
