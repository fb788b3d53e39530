"""Random models of the operators that can work in parts, and random ways to slice them."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from pyanalyzer.analyses.slicing.forms import Form
from pyanalyzer.analyses.slicing.regions import RegionGrower
from pyanalyzer.analyses.slicing.spans import Choice, Recipe
from pyanalyzer.core.parts import RunNode


class ModelBuilder:
    """Adds random nodes to tensors of rank 4. An open dim stands in the shapes as its name."""

    def __init__(self, random, shape, opset):
        self.random, self.opset = random, opset
        self.nodes, self.weights, self.shapes = [], [], {"x": tuple(shape)}

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, *shape):
        numbers = np.random.default_rng(len(self.weights)).normal(size=shape)
        return self.constant((numbers / np.sqrt(numbers.size / shape[0])).astype(np.float32))

    def node(self, op, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(op, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def model(self, outputs):
        source = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.shapes["x"])
        results = [
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [None] * 4) for name in outputs
        ]
        graph = helper.make_graph(self.nodes, "g", [source], results, self.weights)
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", self.opset)])

    def inferred_shape(self, name):
        (output,) = onnx.shape_inference.infer_shapes(self.model([name])).graph.output
        return tuple(dim.dim_value for dim in output.type.tensor_type.shape.dim)

    def pairs(self, *choices):
        return [self.random.choice(choices), self.random.choice(choices)]

    # Each step takes a tensor and its shape. It returns a new tensor, with its shape if that is easily said.

    def activation(self, x, shape):
        return self.node(self.random.choice(["Tanh", "Abs", "Neg"]), x), shape

    def residual(self, x, shape):
        other = self.random.choice([name for name, each in self.shapes.items() if each == shape])
        return self.node("Add", self.node("Sin", x), other), shape

    def transpose(self, x, shape):
        order = self.random.sample(range(4), 4)
        return self.node("Transpose", x, perm=order), tuple(shape[axis] for axis in order)

    def softmax(self, x, shape):
        return self.node("Softmax", x, axis=self.random.randrange(1, 4)), shape

    def centre(self, x, shape):
        return self.node("Sub", x, self.node("ReduceMean", x, axes=[self.random.randrange(4)])), shape

    def projection(self, x, shape):
        if isinstance(shape[3], str):
            return None
        width = self.random.choice([4, 6, 7])
        return self.node("MatMul", x, self.weight(shape[3], width)), (*shape[:3], width)

    def attention(self, x, shape):
        scores = self.node("MatMul", self.node("Tanh", x), self.node("Transpose", x, perm=[0, 1, 3, 2]))
        return self.node("MatMul", self.node("Softmax", scores, axis=3), x), shape

    def mask(self, x, shape):
        row = self.node("ReduceMax", x, axes=[1, 2])
        return self.node("Mul", x, self.node("Expand", self.node("Cos", row), self.node("Shape", x))), shape

    def heads(self, x, shape):
        if isinstance(shape[3], str) or shape[3] % 2:
            return None
        divided = self.node("Reshape", x, [0, 0, 0, 2, shape[3] // 2])
        return self.node("Reshape", self.node("Softmax", divided, axis=4), self.node("Shape", x)), shape

    def merge(self, x, shape):
        merged = self.node("Reshape", x, [-1, shape[3]])
        return self.node(
            "Reshape", self.node("MatMul", merged, self.weight(shape[3], shape[3])), shape
        ), shape

    def window(self):
        kernel = self.pairs(1, 2, 3, 5)
        attributes = {"kernel_shape": kernel, "strides": self.pairs(1, 1, 2, 3)}
        if self.random.random() < 0.25:
            attributes["strides"] = list(map(min, attributes["strides"], kernel))
            return {**attributes, "auto_pad": self.random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
        return {**attributes, "pads": [self.random.randrange(size) for size in kernel * 2]}

    def convolution(self, x, shape):
        attributes = self.window()
        if "pads" in attributes:
            attributes["dilations"] = self.pairs(1, 1, 2)
            attributes["pads"][self.random.randrange(4)] += self.random.choice([0, 0, 3])
        return self.node("Conv", x, self.weight(4, shape[1], *attributes["kernel_shape"]), **attributes), None

    def pool(self, x, shape):
        attributes = self.window()
        if "pads" in attributes and self.opset >= 10:
            attributes["ceil_mode"] = self.random.randrange(2)
        if self.random.random() < 0.5:
            return self.node("MaxPool", x, **attributes), None
        return self.node("AveragePool", x, count_include_pad=self.random.randrange(2), **attributes), None

    def transposed_convolution(self, x, shape):
        kernel, strides = self.pairs(2, 3, 4), self.pairs(1, 2, 2, 3)
        pads, extra = (
            self.pairs(0, 0, 1) + self.pairs(0, 0, 1),
            [self.random.randrange(each) for each in strides],
        )
        weights = self.weight(shape[1], 2, *kernel)
        return self.node("ConvTranspose", x, weights, strides=strides, pads=pads, output_padding=extra), None

    def resize(self, x, shape):
        scales, mode = [1, 1, *self.pairs(1, 2, 3)], self.random.choice(["nearest", "linear", "cubic"])
        if self.opset < 13:
            return None
        attributes = {
            "mode": mode,
            "coordinate_transformation_mode": self.random.choice(
                ["asymmetric", "half_pixel", "align_corners"]
            ),
            "nearest_mode": self.random.choice(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
        }
        new_shape = tuple(int(size) for size in np.multiply(shape, scales))
        target = ["", new_shape] if self.random.random() < 0.5 else [np.float32(scales)]
        return self.node("Resize", x, "", *target, **attributes), new_shape

    def pad(self, x, shape):
        pads = [0, 0, *self.pairs(0, 1, 4), 0, 0, *self.pairs(0, 1, 4)]
        return (self.node("Pad", x, pads=pads) if self.opset < 11 else self.node("Pad", x, pads)), None

    def blocks(self, x, shape):
        if shape[2] % 2 == shape[3] % 2 == 0:
            return self.node("SpaceToDepth", x, blocksize=2), None
        return (self.node("DepthToSpace", x, blocksize=2), None) if shape[1] % 4 == 0 else None

    def concatenation(self, x, shape):
        return self.node("Concat", x, self.node("Abs", x), axis=1), None


ANY_SIZE = [
    "activation",
    "residual",
    "transpose",
    "softmax",
    "centre",
    "projection",
    "attention",
    "mask",
    "heads",
]
WINDOWS = ["convolution", "convolution", "pool", "transposed_convolution", "resize", "pad", "blocks"]
KINDS = {
    "open": ANY_SIZE,
    "fixed": [*ANY_SIZE, "merge"],
    "image": [*WINDOWS, "activation", "residual", "residual", "concatenation"],
}


def random_model(random, kind):
    """Build a model of one of KINDS. An open one has the dims `batch` and `rows`."""
    shape = {"open": ("batch", 2, "rows", 6), "fixed": (3, 2, 13, 6), "image": (2, 2, 23, 10)}[kind]
    builder = ModelBuilder(
        random, shape, opset=random.choice([11, 17] if kind == "open" else [9, 11, 17, 17])
    )
    x = "x"
    while len(builder.shapes) < 8:
        count = len(builder.nodes)
        result = getattr(builder, random.choice(KINDS[kind]))(x, builder.shapes[x])
        if result:
            name, shape = result[0], result[1] or builder.inferred_shape(result[0])
            if kind != "image" or (min(shape[2:]) >= 5 and np.prod(shape) < 30_000):
                builder.shapes[name], x = shape, name
                continue
        del builder.nodes[count:]
    return builder.model(dict.fromkeys([random.choice(list(builder.shapes)[1:]), x]))


def random_choices(random, graph, forms, depth=0, most_parts=7):
    """Choose regions at random, among all that the rules allow, and regions within some of them."""
    grower = RegionGrower(graph, slices_constants=forms.slices_constants)
    choices, end = [], len(graph.steps)
    while end > 0:
        last, with_halos = graph.steps[end - 1], random.random() < 0.8
        axes = list(last.traits.cuts) if isinstance(last, RunNode) else []
        axis = random.choice([*axes, *[2] * axes.count(2) * 2]) if axes else None
        members = grower.grow(end, axis, with_halos=with_halos) if axes else {}
        start = random.choice([min(members), random.choice(list(members))]) if members else None
        region = members and grower.region(members, start, end)
        if not region or not region.results or (not region.has_halo and region.units < 2):
            end -= 1
            continue
        form = random.choice(forms.forms(region))
        parts = random.randint(2, min(most_parts, region.members[-1].length))
        inner = []
        if form in (Form.LOOP, Form.UNROLLED):
            parts = -(-region.units // -(-region.units // parts))  # leave no part empty
            if depth < 2 and random.random() < 0.6:
                repeat = forms.steps(region, form, parts)[len(region.whole_steps)]
                inner = [random_choices(random, repeat.body, forms, depth + 1)]
        choices.append(Choice(start, end, Recipe(axis, with_halos, form, parts), inner))
        end = start
    return choices[::-1]
