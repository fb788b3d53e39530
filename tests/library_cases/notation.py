"""Small models for the shipped patterns, in a short notation, and the means to compare their results."""

import re
from dataclasses import dataclass, replace

import numpy as np
import onnx
from support import ROOT, run

LIBRARY = ROOT / "facts" / "onnx" / "patterns"
OPERAND = re.compile(r"(?:(?<=\()|(?<=, ))(-?\d[\d.e-]*|\[[-\d., ]*\])(?::(\w+))?(?=[,)][^<>]*(?:<|$))")


@dataclass(frozen=True)
class Case:
    """A model that computes `y`. The type T is `dtype`.

    An operand such as 0.5 or [0.5] is an initializer of type T, and [1, 2] one of int64, unless `:type` follows.
    """

    body: str
    inputs: str = "T[2, 4] x"
    dtype: str = "float"
    opset: int = 24
    overridable: bool = False

    def but(self, *edits, **fields):
        """Each edit is `old -> new`, in the body or the inputs."""
        case = replace(self, **fields)
        for old, new in (edit.split(" -> ") for edit in edits):
            assert old in case.body + case.inputs, old
            case = replace(case, body=case.body.replace(old, new), inputs=case.inputs.replace(old, new))
        return case

    def proto(self):
        tensors = []

        def stored(found):
            is_list = found[1].startswith("[")
            dtype = found[2] or ("int64" if is_list and "." not in found[1] else self.dtype)
            type = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.DataType.Value(dtype.upper()))
            numbers = np.array([float(each) for each in found[1].strip("[]").split(",") if each]).astype(type)
            tensors.append(
                onnx.numpy_helper.from_array(numbers if is_list else numbers[0], f"k{len(tensors)}")
            )
            return tensors[-1].name

        body, inputs = OPERAND.sub(stored, self.body), re.sub(r"\bT\b", self.dtype, self.inputs)
        head = f'<ir_version: 12, opset_import: ["" : {self.opset}]>'
        # Were y an output, a rewrite could not remove its node, and its rank would have to be declared.
        ends = "flat = Flatten <axis = 0> (y) dims = Shape(y)"
        proto = onnx.parser.parse_model(f"{head} g ({inputs}) => (flat, int64[?] dims) {{ {body} {ends} }}")
        proto.graph.initializer.extend(tensors)
        for each in tensors * self.overridable:
            proto.graph.input.append(onnx.helper.make_tensor_value_info(each.name, each.data_type, each.dims))
        flat = onnx.shape_inference.infer_shapes(proto).graph.output[0].type.tensor_type.elem_type
        proto.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info("flat", flat, [1, None]))
        onnx.checker.check_model(proto, full_check=True)
        return proto


def feeds(proto, open_size=3):
    generator, found = np.random.default_rng(0), {}
    for each in proto.graph.input:
        tensor = each.type.tensor_type
        shape = [dim.dim_value if dim.HasField("dim_value") else open_size for dim in tensor.shape.dim]
        numbers = np.asarray(generator.normal(0, 2, shape))
        type = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        if type.kind == "O":
            found[each.name] = numbers.astype(str).astype(object)
        else:
            found[each.name] = (numbers > 0 if type.kind == "b" else numbers).astype(type)
    return found


def assert_same_result(before, after):
    onnx.checker.check_model(after, full_check=True)
    inputs = feeds(before)
    (old, old_shape), (new, new_shape) = run(before, **inputs), run(after, **inputs)
    assert list(new_shape) == list(old_shape)
    tolerance = {"float16": 2e-2, "float32": 1e-5}.get(old.dtype.name)
    if tolerance:
        assert (new.dtype, new.shape) == (old.dtype, old.shape)
        np.testing.assert_allclose(new, old, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(new, old, strict=True)


DOUBLE, HALF = {"dtype": "double"}, {"dtype": "float16"}
UNRANKED = "T[2, 4] raw, int64[k] target"
OF_ANY_RANK = "x = Reshape(raw, target) "


def unranked(case):
    return replace(case, body=OF_ANY_RANK + case.body, inputs=case.inputs.replace("T[2, 4] x", UNRANKED))


def each(cases, why, *edits, **fields):
    """The same change to every spelling."""
    return {f"{name}, {why}": case.but(*edits, **fields) for name, case in cases.items()}


class CaseTable:
    """The cases that fire, by pattern and spelling, and the near misses, by pattern."""

    def __init__(self):
        self.fires, self.misses = {}, {}

    def add(self, pattern, fires, misses):
        """A key of `fires` starts with the name of a spelling. That of the first spelling is the pattern's."""
        self.fires.update({(pattern, name): case for name, case in fires.items()})
        self.misses.update({(pattern, name): case for name, case in misses.items()})
