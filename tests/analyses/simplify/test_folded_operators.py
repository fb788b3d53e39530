"""Each operator that is folded gives what onnxruntime gives, on awkward inputs too."""

import re
from collections import defaultdict

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from simplify_checks import is_same
from support import ROOT, run

import pyanalyzer
from pyanalyzer.analyses.simplify.evaluator import EvaluationError
from pyanalyzer.formats.onnx.evaluator import OnnxEvaluator

EVALUATED = set(re.findall(r'op_evaluates\("(\w+)"\)', (ROOT / "facts/onnx/simplify.dl").read_text()))
f32, i32, i64 = np.float32, np.int32, np.int64
BIG = 2**53 + 1
MATRIX = f32([[1, -2, 3], [3, 5, 5]])
BITS = np.array([True, False, True, False])
VECTORS = [
    f32([0.5, 1.5, 2.5, 30]),
    f32([-0.5, -2.5, -0.0, 0.0]),
    f32([0.0, -0.0, 0.0, -0.0]),
    f32([np.nan, np.inf, -np.inf, 1]),
    f32([1, np.nan, 2, -3]),
    f32([-0.0, -0.0]),
    f32([]),
    np.float64([0.1, 2.7, 1e-9, 5]),
    np.float16([0.1, 2.7, 100, 5]),
    i64([-7, 7, -8, 3]),
    i64([2, -2, -3, 5]),
    i64([BIG, -BIG, BIG + 2, 1]),
    i64([1, 3, 1, 2]),
    i64([]),
    i32([-7, 2**31 - 1, 2**24 + 1, 3]),
    i32([2, 2, 1, -2]),
    np.uint8([200, 3, 255, 1]),
    BITS,
    BITS[[0, 0, 1, 1]],
]
UNARY = "Abs BitwiseNot Ceil Cos Erf Exp Floor Identity IsInf IsNaN Log Neg Not Reciprocal Relu Round Shape Sigmoid Sign Sin Size Softmax Sqrt Tanh ArgMax ArgMin"
REDUCTIONS = "ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare"
BINARY = "Add And BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual MatMul Max Min Mod Mul Or Pow Sub Sum Xor"


def case(op, *inputs, outputs=1, **attributes):
    return op, [np.asarray(each) for each in inputs], outputs, attributes


def structural_cases():
    """Yield the cases with attributes or indices, in the spellings of every opset."""
    for op in REDUCTIONS.split():
        yield case(op, MATRIX, axes=[-1], keepdims=0)
        yield case(op, MATRIX, [0])
        yield case(op, MATRIX, i64([]), noop_with_empty_axes=1)
        yield case(op, MATRIX, i64([]))
    for mode in ("constant", "reflect", "edge", "wrap"):
        for pads in ([1, 2], [-1, 2], [2, -1]):
            yield case("Pad", f32([1, 2, 3, 4]), pads, mode=mode)
            yield case("Pad", f32([1, 2, 3, 4]), pads=pads, mode=mode)
    for start, end, step in [
        (-1, -99, -1),
        (-99, -99, -1),
        (99, 0, -2),
        (1, 2**63 - 1, 1),
        (3, 1, 1),
        (-1, 2**63 - 1, -1),
    ]:
        yield case("Slice", f32([1, 2, 3, 4]), [start], [end], [0], [step])
    for limits in (
        i64([5, -2, -3]),
        i64([BIG, BIG + 3, 1]),
        f32([0, 1, 0.3]),
        f32([0.1, 0.4, 0.1]),
        i32([3, 1, 1]),
    ):
        yield case("Range", *limits)
    for reduction in ("add", "mul", "max", "min"):
        yield case("ScatterND", MATRIX, [[0, 1], [0, 1]], f32([7, -8]), reduction=reduction)
    yield from [
        case("ArgMax", MATRIX, axis=-1, select_last_index=1, keepdims=0),
        case("BatchNormalization", MATRIX, *f32([[1, 2, 3], [0, 1, 2], [3, 1, 2], [1, 2, 4]]), momentum=0.5),
        case("Clip", MATRIX, f32(4), f32(2)),
        case("Clip", MATRIX, min=0.0, max=2.0),
        case("Concat", i64([BIG]), i64([]), axis=0),
        case("ConstantOfShape", [2, 0]),
        case("ConstantOfShape", i64([]), value=numpy_helper.from_array(f32([-0.0]))),
        case("CumSum", MATRIX, -1, exclusive=1, reverse=1),
        case("Expand", MATRIX, [1, 1, 1]),
        case("EyeLike", MATRIX, k=-1, dtype=7),
        case("Flatten", MATRIX, axis=2),
        case("Flatten", MATRIX, axis=-1),
        case("Gather", MATRIX, [-1, 0], axis=1),
        case("Gather", MATRIX, i64([]), axis=1),
        case("GatherElements", MATRIX, [[-1], [0]], axis=1),
        case("GatherElements", MATRIX, [[2, 0]], axis=1),
        case("Gemm", MATRIX, MATRIX, f32([1, 2]), transB=1, alpha=0.5, beta=2.0),
        case("Gemm", MATRIX, MATRIX, f32([np.nan, 2]), transB=1, beta=0.0),
        case("IsInf", f32([np.inf, -np.inf]), detect_negative=0),
        case("Pad", MATRIX[:, :2], [1, 0], f32(7), [-1]),
        case("Pow", i64([2, 3, -3]), f32([0.5, 2, 3])),
        case("Pow", i64([3, 7]), i64([39, 22])),
        case("Pow", f32([2, -3]), i64([-1, 3])),
        case("Reshape", MATRIX, [0, -1, 1]),
        case("Shape", MATRIX, start=-9, end=-1),
        case("Slice", MATRIX, starts=[1], ends=[9], axes=[1]),
        case("Softmax", MATRIX.reshape(1, 2, 3), axis=1),
        case("Split", f32([1, 2, 3, 4, 5]), outputs=3, num_outputs=3),
        case("Split", MATRIX, [0, 3], outputs=2, axis=1),
        case("Split", MATRIX, outputs=2, split=[1, 2], axis=1),
        case("Split", MATRIX, outputs=2),
        case("Squeeze", MATRIX[None, :, None]),
        case("Squeeze", MATRIX[None, :, None], i64([])),
        case("Squeeze", MATRIX[None, :, None], [-2, 0]),
        case("Squeeze", MATRIX[None, :, None], axes=[2, 0]),
        case("Tile", MATRIX, [2, 0]),
        case("Transpose", MATRIX),
        case("Trilu", MATRIX, -1, upper=0),
        case("Unsqueeze", MATRIX, [3, -4]),
        case("Unsqueeze", MATRIX, axes=[2, 0]),
        case("Unsqueeze", MATRIX, axes=[0, 2]),
    ]


def elementwise_cases():
    """Yield each simple operator on each vector, and on each pair of vectors of one type."""
    for one in VECTORS:
        yield from (case(op, one) for op in f"{UNARY} {REDUCTIONS}".split())
        yield from (case("Cast", one, to=to) for to in (1, 2, 6, 7, 9, 10, 11))
        yield case("CastLike", one, i32(0))
        yield case("CumSum", one, 0)
        yield case("Clip", one, one.dtype.type(0), one.dtype.type(2))
        for other in VECTORS:
            if (one.dtype, one.shape) == (other.dtype, other.shape):
                yield from (case(op, one, other) for op in BINARY.split())
                yield case("Mod", one, other, fmod=1)
                yield case("Where", BITS, one, other)


def model_of(cases, opset):
    """Build a model with one node for each case, whose inputs are initializers."""
    nodes, stored = [], []
    for index, (op, inputs, outputs, attributes) in enumerate(cases):
        names = [f"input{index}_{slot}" for slot in range(len(inputs))]
        stored += map(numpy_helper.from_array, inputs, names)
        nodes.append(
            helper.make_node(op, names, [f"y{index}_{port}" for port in range(outputs)], **attributes)
        )
    outputs = [onnx.ValueInfoProto(name=name) for node in nodes for name in node.output]
    graph = helper.make_graph(nodes, "cases", [], outputs, stored)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", opset)])


def agree(op, got, expected):
    """Compare two results. Functions such as Exp differ in their last bits between libraries."""
    tolerance = 2e-3 if expected.dtype == np.float16 else 2e-6
    atol = 2e-7 if op in ("Sigmoid", "Softmax") else 0
    if op == "Where" and expected.dtype.kind == "f":  # onnxruntime loses the sign of a zero that it selects
        got, expected = got + 0, expected + 0
    return is_same(got, expected, rtol=tolerance, atol=atol)


def folded_operators(cases, opset):
    """Hold the evaluator and `simplify` against onnxruntime. Returns the operators that were evaluated."""
    runnable, expected = [], []
    for each in cases:
        try:
            expected.append(run(model_of([each], opset)))
        except Exception:  # the operator has no such type or form in this opset
            continue
        runnable.append(each)
    graph = pyanalyzer.load(model_of(runnable, opset))
    evaluator = OnnxEvaluator(graph._state.session.model)
    simplified = iter(run(graph.simplify().to_onnx()))
    evaluated, wrong = set(), defaultdict(list)
    for node, ((op, inputs, outputs, attributes), wanted) in enumerate(zip(runnable, expected, strict=True)):
        results = {"simplify": [next(simplified) for _ in range(outputs)]}
        try:
            arrays = evaluator.evaluate(node, inputs)
        except EvaluationError:
            arrays = []
        # Folding refuses a result of another type or shape than inference expects.
        if [(each.dtype, each.shape) for each in arrays] == [(each.dtype, each.shape) for each in wanted]:
            results["evaluator"] = arrays
            evaluated.add(op)
        for source, got in results.items():
            if not all(agree(op, *pair) for pair in zip(got, wanted, strict=True)):
                wrong[op, source].append((inputs, attributes, got, wanted))
    assert not wrong, "\n".join(f"{key} {len(found)}: {found[:2]}" for key, found in wrong.items())
    return evaluated


@pytest.mark.parametrize("opset", [9, 11, 19])
def test_operators_with_attributes_and_indices_agree_with_onnxruntime(opset):
    assert {"Gather", "Slice", "Split", "Unsqueeze"} <= folded_operators(structural_cases(), opset)


@pytest.mark.slow
def test_every_evaluated_operator_agrees_with_onnxruntime():
    assert folded_operators([*structural_cases(), *elementwise_cases()], 19) == EVALUATED


@pytest.mark.slow
def test_elementwise_operators_of_an_old_opset_agree_with_onnxruntime():
    assert {"Div", "Cast", "ReduceSum"} <= folded_operators(elementwise_cases(), 10)
