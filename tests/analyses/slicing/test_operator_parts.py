"""Each operator gives the same in parts along every axis that the rules allow, and they allow the expected ones."""

from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime
import pytest

import pyanalyzer
from pyanalyzer.analyses.memory.request import PlanRequest
from pyanalyzer.analyses.slicing.assembly import Assembler
from pyanalyzer.analyses.slicing.forms import FormChoice, part_counts
from pyanalyzer.analyses.slicing.model_steps import ModelSteps
from pyanalyzer.analyses.slicing.regions import RegionGrower
from pyanalyzer.analyses.slicing.spans import Choice, Recipe
from pyanalyzer.core.parts import PartSupport, RunInParts
from pyanalyzer.graph import state_of

BOUNDS, SIZES = {"n": 10, "m": 15}, {"n": 5, "m": 5}


class Case(NamedTuple):
    """A model whose output is `y`, and the axes along which its last node can be cut."""

    inputs: str
    nodes: str
    axes: set
    constants: str = ""
    opset: int | None = 18
    output: str = "float"


QKV = "float[3,2,5,4] q, float[3,2,6,4] k, float[3,2,6,4] v"
SCALES = "float s = {0.1}, float t = {40}, uint8 z = {3}"
CASES = {
    "MatMulInteger": Case("uint8[3,5,4] a, uint8[4,6] b", "y = MatMulInteger(a, b, z)", {0, 1}, "uint8 z = {3}", output="int32"),
    "MatMulInteger of batches": Case("uint8[3,5,4] a, uint8[3,4,6] b", "y = MatMulInteger(a, b)", {1}, output="int32"),
    "QLinearMatMul": Case("uint8[3,5,4] a, uint8[4,6] b", "y = QLinearMatMul(a, s, z, b, s, z, t, z)", {0, 1}, SCALES, output="uint8"),
    "MatMulNBits": Case("float[3,5,16] a, uint8[4,1,8] b, float[4] s", "y = com.microsoft.MatMulNBits<K=16, N=4, bits=4, block_size=16>(a, b, s)", {0, 1}),
    "Gelus": Case("float[3,5] x", "a = com.microsoft.Gelu(x) b = com.microsoft.QuickGelu(a) y = com.microsoft.FastGelu(b)", {0, 1}),
    "Gelus with a bias": Case("float[3,5] x, float[5] b", "a = com.microsoft.BiasGelu(x, b) y = com.microsoft.FastGelu(a, b)", {0}),
    "no standard opset": Case("float[3,5] x", "y = com.microsoft.Gelu(x)", set(), opset=None),
    "SkipLayerNormalization": Case("float[3,5,4] x, float[5,4] k, float[4] g", 'a, "", "", s = com.microsoft.SkipLayerNormalization(x, k, g, g, g) y = com.microsoft.SkipSimplifiedLayerNormalization(a, s, g)', {0, 1}),
    "Attention": Case(f"{QKV}, float[3,1,5,6] mask", "y = Attention(q, k, v, mask)", {0, 2}, opset=23),
    "causal Attention": Case(QKV, "y = Attention<is_causal=1>(q, k, v)", {0}, opset=23),
    "Attention of rank 3": Case("float[2,n,8] q, float[2,6,4] k, float[2,n,6] mask", "y = Attention<q_num_heads=2, kv_num_heads=1>(q, k, k, mask)", {0, 1}, opset=23),
    "Attention with a cache": Case(QKV, "y, a, b = Attention(q, k, v, , k, v)", set(), opset=23),
    "onnxruntime's Attention": Case("float[3,5,4] x, float[4,12] w, float[12] b, int32[3,5] mask", "y = com.microsoft.Attention<num_heads=2>(x, w, b, mask)", {0}),
    "Split with an unused output": Case("float[5,6] x", "a, b, c = Split<axis=1, num_outputs=3>(x) y = Mul(a, c)", {0, 1}),
    "LayerNormalization": Case("float[3,5,4] x, float[4] g", "a, mean, unused = LayerNormalization(x, g) y = Add(a, mean)", {0, 1, 2}),
    "Gemm": Case("float[4,5] a, float[7,4] b, float[7] c", "y = Gemm<transA=1, transB=1, beta=2.0>(a, b, c)", {0, 1}),
    "one value along two axes": Case("float[5,5] x", "a = Tanh(x) y = Gemm<transB=1>(a, a, a)", {0, 1}),
    "Gather": Case("float[3,5,4] x, int32[2,3] i", "y = Gather<axis=-2>(x, i)", {0, 1, 2, 3}),
    "Tile": Case("float[1,5,2] x", "y = Tile(x, r)", {0, 1}, "int64[3] r = {3,1,2}"),
    "Expand": Case("float[n,1] x", "y = Expand(x, r)", {0, 1, 2}, "int64[3] r = {3,1,5}"),
    "Slice from the end": Case("float[5,6] x", "y = Slice(x, a, b)", {0}, "int64[2] a = {-5,1}, int64[2] b = {5,-1}"),
    "Flatten": Case("float[3,2,5,2] x", "a = Flatten<axis=-2>(x) y = Neg(a)", {0, 1}),
    "Squeeze with empty axes": Case("float[3,1,5] x", "y = Squeeze(x, none)", set(), "int64[0] none = {}"),
    "float16": Case("float16[5,4] x, float16[4,3] w", "a = MatMul(x, w) b = Clip(a) y = Softmax(b)", {0}, output="float16"),
    "QDQ": Case("float[1,2,9,5] x", "a = QuantizeLinear(x, s, z) b = DequantizeLinear(a, s, z) c = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(b) d = QuantizeLinear(c, s, z) y = DequantizeLinear(d, s, z)", {1, 2, 3}, SCALES),
    "QLinearConv": Case("uint8[2,2,9] x, uint8[3,2,3] w", 'y = QLinearConv<auto_pad="SAME_LOWER", strides=[2]>(x, s, z, w, s, z, t, z)', {0, 2}, SCALES, output="uint8"),
    "Upsample": Case("float[1,2,5,4] x", 'y = Upsample<mode="linear">(x, s)', {1, 2, 3}, "float[4] s = {1,1,2,3}", opset=9),
    "Resize with antialias": Case("float[1,2,7,8] x", 'y = Resize<mode="cubic", antialias=1, exclude_outside=1>(x, , s)', {1, 2}, "float[4] s = {1,1,2,0.5}"),
    "Conv in 3-D": Case("float[1,2,5,n,5] x, float[3,2,3,1,2] w, float[3] b", 'y = Conv<auto_pad="SAME_UPPER">(x, w, b)', {1, 2, 3, 4}),
    "ConvTranspose in 1-D": Case("float[2,2,7] x, float[2,1,8] w", "y = ConvTranspose<strides=[4], pads=[2,2], group=2>(x, w)", {0, 2}),
    "ConvTranspose with the batch in its output_shape": Case("float[2,1,3,3] x, float[1,1,2,2] w", "y = ConvTranspose<strides=[2,2], output_shape=[6,6]>(x, w)", {0}),
    "Concat of a fixed and an open length": Case("float[5,2] a, float[n,3] b", "y = Concat<axis=1>(a, b)", set()),
    "Concat of two open lengths": Case("float[m,2] a, float[n,3] b", "y = Concat<axis=1>(a, b)", set()),
    "open channels": Case("float[2,n,3] x, float[5] g", "y = BatchNormalization(x, g, g, g, one)", {0, 2}, "float[5] one = {1,1,1,1,1}"),
    "a length that no input has": Case("float[n] x, float[1,3] r", "s = Shape(x) d = Add(s, s) t = Concat<axis=0>(d, three) e = Expand(r, t) y = ReduceSum(e, one)", {0}, "int64[1] three = {3}, int64[1] one = {1}"),
    "a length that depends on data": Case("float[9] x, float[3,1] w", "r = Relu(x) i = NonZero(r) f = Cast<to=1>(i) y = Mul(f, w)", {0, 1}),
    "an unnamed length": Case("float[9,4] x, bool[9] keep", "c = Compress<axis=0>(x, keep) y = Sin(c)", {0, 1}),
}  # fmt: skip
QUICK = ("QLinearMatMul", "Gelus with a bias", "Attention", "a length that no input has")


def build(case):
    standard = f'"" : {case.opset}, ' if case.opset else ""
    return onnx.parser.parse_model(f"""<ir_version: 10, opset_import: [{standard}"com.microsoft" : 1]>
        g ({case.inputs}) => ({case.output}[] y) <{case.constants}> {{ {case.nodes} }}""")


def feeds_for(proto):
    random, feeds = np.random.default_rng(0), {}
    for value in proto.graph.input:
        tensor = value.type.tensor_type
        shape = [dim.dim_value or SIZES[dim.dim_param] for dim in tensor.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        end = 256 if dtype == np.uint8 else 2
        numbers = random.normal(size=shape) if dtype.kind == "f" else random.integers(end, size=shape)
        feeds[value.name] = numbers.astype(dtype)
    return feeds


def run_optimized(proto, feeds):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feeds)[0]


def last_regions(steps):
    """Yield the fewest and the most parts, in each form, of the largest regions that end in the last node."""
    end = len(steps.main.steps)
    for unroll in (False, True):
        forms = FormChoice(steps.may_loop, unroll, steps.folds_constants, PartSupport())
        grower = RegionGrower(steps.main, slices_constants=forms.slices_constants)
        for axis in steps.main.steps[-1].traits.cuts:
            members = grower.grow(end, axis, with_halos=True)
            if not members:
                continue
            region = grower.region(members, min(members), end)
            for form in forms.forms(region):
                counts = part_counts(region, form)
                for parts in {*counts[:1], *counts[-1:]}:
                    yield forms, Choice(min(members), end, Recipe(axis, True, form, parts))


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in CASES]
)
def test_parts_give_the_same_outputs(name):
    proto = build(CASES[name])
    feeds = feeds_for(proto)
    wanted = run_optimized(proto, feeds)
    names = {dim.dim_param for value in proto.graph.input for dim in value.type.tensor_type.shape.dim}
    graph = pyanalyzer.load(proto, bounds={dim: BOUNDS[dim] for dim in names & BOUNDS.keys()})
    session = state_of(graph).session
    axes = set()
    for forms, choice in last_regions(steps := ModelSteps(session, graph.plan(time_limit=0), PlanRequest())):
        edit = RunInParts(Assembler(session.model, forms).sliced(steps.main, [choice]))
        got = run_optimized(session.model.edited([edit]).proto, feeds)
        tolerance = 1e-2 if wanted.dtype == np.float16 else 1e-4
        np.testing.assert_allclose(got, wanted, tolerance, tolerance, err_msg=str(choice), strict=True)
        axes.add(choice.recipe.axis)
    assert axes == CASES[name].axes
