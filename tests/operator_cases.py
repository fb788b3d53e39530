"""The ONNX project's operator cases, as the onnx package generates them, with their outputs undeclared."""

import warnings
from copy import deepcopy
from functools import cache

import numpy as np
import onnx
from onnx import numpy_helper

import pyanalyzer
from pyanalyzer.graph import state_of


@cache
def cases():
    """Generate the cases that have a model and data."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        return [case for case in collect_testcases(None) if case.model and case.data_sets]


def as_tensor(data):
    return data if isinstance(data, onnx.TensorProto) else numpy_helper.from_array(np.asarray(data))


def prepared(case, mode):
    """Return a case's model and the sizes of its dims.

    The mode makes its inputs `constant`, `given` at run time, or of `symbolic` shapes.
    """
    model, sizes = deepcopy(case.model), {}
    graph = model.graph
    del graph.value_info[:]
    for output in graph.output:
        output.ClearField("type")
    for value, data in zip(list(graph.input), case.data_sets[0][0], strict=False):
        if not value.type.HasField("tensor_type"):
            continue
        tensor = deepcopy(as_tensor(data))
        is_operand = tensor.data_type == onnx.TensorProto.INT64 and len(tensor.dims) <= 1
        if mode == "constant" or (mode == "symbolic" and is_operand):
            tensor.name = value.name
            graph.initializer.append(tensor)
            graph.input.remove(value)
        elif mode == "symbolic":
            for dim, size in zip(value.type.tensor_type.shape.dim, tensor.dims, strict=False):
                dim.dim_param = f"n{size}"
                sizes[dim.dim_param] = size
    return model, sizes


def judge(case, mode):
    """Infer a case, and return `complete`, `open`, `failed`, or a sentence about what is wrong."""
    model, sizes = prepared(case, mode)
    graph = pyanalyzer.load(model, keep_going=True, bounds=sizes, engine="clingo")
    rows, ids = (
        state_of(graph).reasoner.rows,
        [state_of(graph).reasoner.id_of("Value", each.name) for each in model.graph.output],
    )
    dtypes, shapes, most = (dict(rows(name)) for name in ("value_dtype", "value_shape", "value_most_bytes"))
    ranges, waiting = {value: ends for value, *ends in rows("value_range")}, dict(rows("value_waits"))
    for value, data in zip(ids, case.data_sets[0][1], strict=False):
        if data is None or isinstance(data, list):
            continue
        tensor = as_tensor(data)
        dtype = onnx.TensorProto.DataType.Name(tensor.data_type).lower()
        dtype = {"float": "float32", "double": "float64"}.get(dtype, dtype)
        if dtypes.get(value, dtype).removeprefix("optional<").rstrip(">") != dtype:
            return f"{dtypes[value]} is not {dtype}"
        texts = list(filter(None, shapes.get(value, "").split(",")))
        dims = [
            size if text == "?" else eval(text, {}, sizes)
            for text, size in zip(texts, tensor.dims, strict=False)
        ]
        if value in shapes and (dims != list(tensor.dims) or len(texts) != len(dims)):
            return f"{shapes[value]} is not {list(tensor.dims)}"
        array = numpy_helper.to_array(tensor)
        if (
            value in most
            and "8" not in dtype[:-1]
            and array.dtype.kind in "fiub"
            and most[value] < array.nbytes
        ):
            return f"{most[value]} bytes do not hold {array.nbytes}"
        if (
            value in ranges
            and array.size
            and not ranges[value][0] <= int(array.min()) <= int(array.max()) <= ranges[value][1]
        ):
            return f"{ranges[value]} does not cover {array}"
    if rows("verify_finding"):
        return f"a valid node has the finding {rows('verify_finding')[0][1]}"
    if rows("inference_failure"):
        return "failed"
    return "open" if any(value in waiting for value in ids) else "complete"
