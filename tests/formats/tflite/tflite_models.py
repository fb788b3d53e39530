"""Builds .tflite files with the interpreter's generated classes, so that no test rests on our own writer."""

import flatbuffers
import numpy as np
import pytest
from flatbuffers import flexbuffers

schema = pytest.importorskip("tflite_micro.tensorflow.lite.micro.python.schema_py_generated")
SAME, VALID = schema.Padding.SAME, schema.Padding.VALID


class Graph:
    """One subgraph. Its methods take and return indices of tensors."""

    def __init__(self, model, name):
        self.model, self.index = model, len(model.table.subgraphs)
        self.table = schema.SubGraphT()
        self.table.name, self.table.tensors, self.table.operators = name, [], []
        self.table.inputs, self.table.outputs = [], []
        model.table.subgraphs.append(self.table)

    def tensor(self, name, shape, dtype="float32", scales=None, zero_point=0, axis=0, is_variable=False):
        tensor = schema.TensorT()
        tensor.name, tensor.shape, tensor.isVariable = name, list(shape), is_variable
        tensor.type = getattr(schema.TensorType, dtype.upper())
        if scales is not None:
            tensor.quantization = quantization = schema.QuantizationParametersT()
            quantization.scale, quantization.zeroPoint = list(scales), [zero_point] * len(scales)
            quantization.quantizedDimension = axis
        self.table.tensors.append(tensor)
        return len(self.table.tensors) - 1

    def like(self, name, other, shape=None):
        index = self.tensor(name, self.shape(other) if shape is None else shape)
        new, old = self.table.tensors[index], self.table.tensors[other]
        new.type, new.quantization = old.type, old.quantization
        return index

    def shape(self, tensor):
        return self.table.tensors[tensor].shape

    def input(self, *arguments, **options):
        self.table.inputs.append(self.tensor(*arguments, **options))
        return self.table.inputs[-1]

    def constant(self, name, values, dtype="float32", **options):
        array = np.asarray(values, dtype)
        index = self.tensor(name, array.shape, dtype, **options)
        self.table.tensors[index].buffer = self.model.buffer(array.tobytes())
        return index

    def random(self, name, shape):
        return self.constant(name, self.model.random.uniform(-0.5, 0.5, shape))

    def add(self, op, inputs, outputs, kind=None, custom=None, **fields):
        """Add an operator, with options of the table `kind` or a map of `custom` ones. Returns its first output."""
        operator = schema.OperatorT()
        operator.opcodeIndex, operator.inputs, operator.outputs = self.model.code(op), inputs, outputs
        if kind:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, kind)
            operator.builtinOptions = getattr(schema, f"{kind}T")()
            vars(operator.builtinOptions).update(fields)
        if custom:
            operator.customOptions = list(flexbuffers.Dumps(custom))
        self.table.operators.append(operator)
        return outputs[0] if outputs else None

    def apply(self, name, op, *inputs, shape=None, **options):
        """Add an operator whose output has the type of its first input."""
        return self.add(op, list(inputs), [self.like(name, inputs[0], shape)], **options)

    def convolve(self, name, x, channels, *, size=3, stride=1, is_depthwise=False):
        """Add an int8 convolution with a scale for each channel, which keeps its output from saturating."""
        batch, height, width, depth = self.shape(x)
        shape = (1, size, size, channels) if is_depthwise else (channels, size, size, depth)
        terms = size * size * (1 if is_depthwise else depth)
        scales = self.model.random.uniform(0.8, 1.2, channels) / (70 * terms**0.5)
        input_scale = self.table.tensors[x].quantization.scale[0]
        weights = self.model.random.integers(-127, 128, shape)
        operands = [
            self.constant(f"{name}/weights", weights, "int8", scales=scales, axis=3 if is_depthwise else 0),
            self.constant(f"{name}/bias", np.arange(channels), "int32", scales=scales * input_scale),
        ]
        options = {"padding": SAME, "strideH": stride, "strideW": stride}
        options["shape"] = (batch, -(-height // stride), -(-width // stride), channels)
        if is_depthwise:
            return self.apply(
                name,
                "DEPTHWISE_CONV_2D",
                x,
                *operands,
                kind="DepthwiseConv2DOptions",
                depthMultiplier=1,
                **options,
            )
        return self.apply(name, "CONV_2D", x, *operands, kind="Conv2DOptions", **options)

    def returns(self, *tensors):
        self.table.outputs = list(tensors)
        return self.model


class Model:
    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.table = schema.ModelT()
        self.table.version, self.table.subgraphs, self.table.operatorCodes = 3, [], []
        self.table.buffers, self.table.metadata, self._ops = [schema.BufferT()], [], []
        self.main = Graph(self, "main")

    def buffer(self, content):
        self.table.buffers.append(schema.BufferT())
        self.table.buffers[-1].data = np.frombuffer(content, np.uint8)
        return len(self.table.buffers) - 1

    def code(self, op):
        if op not in self._ops:
            code = schema.OperatorCodeT()
            code.builtinCode = getattr(schema.BuiltinOperator, op, schema.BuiltinOperator.CUSTOM)
            code.deprecatedBuiltinCode = min(code.builtinCode, 127)
            if code.builtinCode == schema.BuiltinOperator.CUSTOM:
                code.customCode = op
            self._ops.append(op)
            self.table.operatorCodes.append(code)
        return self._ops.index(op)

    def with_metadata(self, name, content):
        entry = schema.MetadataT()
        entry.name, entry.buffer = name, self.buffer(content)
        self.table.metadata.append(entry)
        return self

    def with_plan(self, **offsets):
        """Add an offline plan with these offsets, by the names of tensors."""
        listed = [offsets.get(tensor.name, -1) for graph in self.table.subgraphs for tensor in graph.tensors]
        words = np.array([0, len(self.table.subgraphs), len(listed), *listed], "<i4")
        return self.with_metadata("OfflineMemoryAllocation", words.tobytes())

    def with_signature(self, key, graph):
        def entries(tensors):
            maps = [schema.TensorMapT() for _ in tensors]
            for entry, tensor in zip(maps, tensors, strict=True):
                entry.name, entry.tensorIndex = f"the_{graph.table.tensors[tensor].name}", tensor
            return maps

        signature = schema.SignatureDefT()
        signature.signatureKey, signature.subgraphIndex = key, graph.index
        signature.inputs, signature.outputs = entries(graph.table.inputs), entries(graph.table.outputs)
        self.table.signatureDefs = [*(self.table.signatureDefs or ()), signature]
        return self

    def content(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.table.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    def save(self, path):
        path.write_bytes(self.content())
        return path


def unpacked(path):
    return schema.ModelT.InitFromPackedBuf(path.read_bytes(), 0)


def detector():
    """An int8 image model with a residual block and two branches. It is facts/examples/detector.tflite."""
    model = Model()
    graph = model.main
    image = graph.input("image", (1, 96, 96, 3), "int8", scales=[0.02])
    stem = graph.convolve("stem", image, 8, stride=2)
    wide = graph.convolve("wide", stem, 16, size=1)
    filtered = graph.convolve("filtered", wide, 16, stride=2, is_depthwise=True)
    narrow = graph.convolve("narrow", filtered, 8, size=1)
    left, right = graph.convolve("left", narrow, 96, size=1), graph.convolve("right", narrow, 96, size=1)
    left, right = graph.convolve("left_end", left, 8, size=1), graph.convolve("right_end", right, 8, size=1)
    features = graph.apply("features", "ADD", left, right, kind="AddOptions")
    axes = graph.constant("axes", [1, 2], "int32")
    scores = graph.apply("scores", "MEAN", features, axes, shape=(1, 8), kind="ReducerOptions")
    return graph.returns(scores).with_signature("detect", graph)


def chain():
    """y = -exp(x) * x, with a dead branch that has a weight."""
    graph = Model().main
    x = graph.input("x", (2, 8))
    graph.apply("dead", "ADD", x, graph.random("unused", (2, 8)), kind="AddOptions")
    negated = graph.apply("negated", "NEG", graph.apply("grown", "EXP", x))
    product = graph.apply("product", "MUL", negated, x, kind="MulOptions")
    y = graph.apply("y", "SUB", product, graph.random("weight", (2, 8)), kind="SubOptions")
    return graph.returns(y).with_signature("run", graph)


def _branch(model, name, op):
    graph = Graph(model, name)
    value = graph.input("value", (4, 8))
    graph.returns(graph.apply("result", op, graph.apply("inner", "NEG", value)) if op else value)
    return graph.index


def _loop_graphs(model):
    condition = Graph(model, "condition")
    count, _ = condition.input("count", (), "int32"), condition.input("state", (4, 8))
    limit = condition.constant("limit", 3, "int32")
    condition.returns(condition.add("LESS", [count, limit], [condition.tensor("more", (), "bool")]))
    body = Graph(model, "body")
    count, state = body.input("count", (), "int32"), body.input("state", (4, 8))
    body.apply("idle", "COS", state)
    following = body.apply("next", "ADD", count, body.constant("one", 1, "int32"), kind="AddOptions")
    body.returns(
        following, body.apply("mixed", "ADD", body.apply("sine", "SIN", state), state, kind="AddOptions")
    )
    return {"kind": "WhileOptions", "condSubgraphIndex": condition.index, "bodySubgraphIndex": body.index}


def control_flow(*, shares_loop=False):
    """A dead IF, a live one with an empty branch, and one WHILE or two that run the same subgraphs."""
    model = Model()
    graph = model.main
    x, flag = graph.input("x", (4, 8)), graph.input("flag", (1,), "bool")
    for name, other in (("dead", "COS"), ("chosen", None)):
        branches = {"thenSubgraphIndex": _branch(model, f"{name}_then", "TANH")}
        branches["elseSubgraphIndex"] = _branch(model, f"{name}_else", other)
        state = graph.add("IF", [flag, x], [graph.like(name, x)], kind="IfOptions", **branches)
    options, zero = _loop_graphs(model), graph.constant("zero", 0, "int32")
    for name in ("looped", "again") if shares_loop else ("looped",):
        outputs = [graph.like(f"{name}_count", zero), graph.like(name, x)]
        graph.add("WHILE", [zero, state], outputs, **options)
        state = outputs[1]
    return graph.returns(graph.apply("y", "MUL", state, x, kind="MulOptions"))


def accumulators():
    """Two resource variables. Both are read first, so the best order moves one read behind the other's write."""
    model = Model()
    graph, start = model.main, Graph(model, "start")
    graph.add("CALL_ONCE", [], [], kind="CallOnceOptions", initSubgraphIndex=start.index)
    x, handles, old = graph.input("x", (1,)), {}, {}

    def handle(within, name):
        output = within.tensor(name, (), "resource")
        return within.add("VAR_HANDLE", [], [output], kind="VarHandleOptions", sharedName=name, container="")

    for name in "ab":
        start.add("ASSIGN_VARIABLE", [handle(start, name), start.random(f"first_{name}", (64,))], [])
        handles[name] = handle(graph, name)
        old[name] = graph.add("READ_VARIABLE", [handles[name]], [graph.tensor(f"old_{name}", (64,))])
    totals, axis = [], graph.constant("axis", [0], "int32")
    for name in "ab":
        new = graph.apply(f"new_{name}", "ADD", old[name], x, kind="AddOptions")
        graph.add("ASSIGN_VARIABLE", [handles[name], new], [])
        again = graph.add("READ_VARIABLE", [handles[name]], [graph.tensor(f"again_{name}", (64,))])
        totals.append(graph.apply(f"total_{name}", "SUM", again, axis, shape=(), kind="ReducerOptions"))
    return graph.returns(*totals)


def recurrent():
    """An SVDF, whose state is a variable tensor."""
    graph = Model().main
    x, state = graph.input("x", (2, 8)), graph.tensor("state", (2, 48), is_variable=True)
    weights = graph.random("features", (12, 8)), graph.random("times", (12, 4)), graph.random("bias", (6,))
    filtered = graph.apply("filtered", "SVDF", x, *weights, state, shape=(2, 6), kind="SVDFOptions", rank=2)
    return graph.returns(graph.apply("y", "TANH", filtered))


def scratch_users():
    """One operator of each other kind whose reference kernel takes scratch memory, each as a model."""

    def single(op, shape, dtype, operands, output_shape, **options):
        graph = Model().main
        x = graph.input("x", shape, dtype, scales=None if dtype in ("float32", "bool") else [0.1])
        return graph.returns(graph.add(op, operands(graph, x), [graph.like("y", x, output_shape)], **options))

    def with_axis(graph, x):
        return [x, graph.constant("axis", [1], "int32")]

    def transposed(graph, x):
        weights = graph.constant("weights", np.ones((3, 2, 2, 2)), "int8", scales=[0.01] * 3)
        return [graph.constant("shape", [1, 8, 8, 3], "int32"), weights, x]

    def packed(graph, x):
        weights = graph.constant("weights", np.ones(100), "int8", scales=[0.1])
        graph.table.tensors[weights].type, graph.table.tensors[weights].shape = (
            schema.TensorType.INT4,
            [10, 20],
        )
        return [x, weights, -1]

    def lstm(graph, x):
        weights = [graph.random(f"weights_{gate}", (20, 3 if gate < 4 else 20)) for gate in range(8)]
        biases = [graph.random(f"bias_{gate}", (20,)) for gate in range(4)]
        states = [graph.tensor(name, (2, 20), is_variable=True) for name in ("hidden", "cell")]
        return [x, *weights, -1, -1, -1, *biases, -1, -1, *states, -1, -1, -1, -1]

    for op, dtype in (
        ("MEAN", "int8"),
        ("SUM", "int16"),
        ("REDUCE_MAX", "float32"),
        ("REDUCE_MIN", "int8"),
        ("REDUCE_ALL", "bool"),
    ):
        yield op, single(op, (9, 5, 2, 1, 2), dtype, with_axis, (9, 2, 1, 2), kind="ReducerOptions")
    yield "ADD_N", single("ADD_N", (9,), "float32", lambda graph, x: [x] * 5, (9,))
    yield (
        "MIRROR_PAD",
        single(
            "MIRROR_PAD",
            (3, 3),
            "float32",
            lambda graph, x: [x, graph.constant("pads", [[1, 1]] * 2, "int32")],
            (5, 5),
            kind="MirrorPadOptions",
        ),
    )
    for dtype in ("int8", "int16"):
        yield (
            f"TRANSPOSE_CONV-{dtype}",
            single(
                "TRANSPOSE_CONV",
                (1, 4, 4, 2),
                dtype,
                transposed,
                (1, 8, 8, 3),
                kind="TransposeConvOptions",
                strideH=2,
                strideW=2,
            ),
        )
    yield "int4", single("FULLY_CONNECTED", (1, 20), "int8", packed, (1, 10), kind="FullyConnectedOptions")
    yield (
        "LSTM",
        single(
            "UNIDIRECTIONAL_SEQUENCE_LSTM",
            (2, 4, 3),
            "float32",
            lstm,
            (2, 4, 20),
            kind="UnidirectionalSequenceLSTMOptions",
            fusedActivationFunction=4,
        ),
    )
    yield (
        "SignalRfft",
        single(
            "SignalRfft", (60,), "float32", lambda graph, x: [x], (66,), custom={"T": 0, "fft_length": 64}
        ),
    )
    yield "detection", _detection()


def _detection():
    graph = Model().main
    inputs = [
        graph.input("boxes", (1, 12, 4)),
        graph.input("scores", (1, 12, 3)),
        graph.constant("anchors", np.ones((12, 4))),
    ]
    outputs = [graph.tensor(f"out_{i}", shape) for i, shape in enumerate([(1, 5, 4), (1, 5), (1, 5), (1,)])]
    options = {
        "max_detections": 5,
        "max_classes_per_detection": 1,
        "num_classes": 2,
        "nms_score_threshold": 0.0,
    }
    options |= {"nms_iou_threshold": 0.5, "y_scale": 10.0, "x_scale": 10.0, "h_scale": 5.0, "w_scale": 5.0}
    graph.add("TFLite_Detection_PostProcess", inputs, outputs, custom=options)
    return graph.returns(*outputs)


def random_network(seed):
    """A float graph with branches, views, scratch users and operators that can run in place."""
    model = Model(seed)
    graph, random = model.main, model.random
    values = [graph.input(f"x{i}", (int(random.integers(1, 9)), 4)) for i in range(2)]
    for step in range(14):
        name, x = f"t{step}", values[-1 - int(random.integers(min(len(values), 4)))]
        rows = graph.shape(x)[0]
        other = int(random.choice([each for each in values if graph.shape(each)[0] in (1, rows)]))
        match random.integers(6):
            case 0:
                value = graph.apply(name, str(random.choice(["SIN", "TANH", "NEG"])), x)
            case 1:
                value = graph.apply(name, "SUB", x, other, kind="SubOptions")
            case 2:
                shape = (rows + graph.shape(other)[0], 4)
                value = graph.apply(name, "CONCATENATION", x, other, shape=shape, kind="ConcatenationOptions")
            case 3:
                value = graph.apply(name, "RESHAPE", x, graph.constant(f"shape{step}", [rows, 4], "int32"))
            case 4:
                axis = graph.constant(f"axis{step}", [0], "int32")
                value = graph.apply(name, "MEAN", x, axis, shape=(1, 4), kind="ReducerOptions", keepDims=True)
            case _:
                value = graph.apply(name, "ADD_N", x, x, x)
        values.append(value)
    read = {tensor for operator in graph.table.operators for tensor in operator.inputs}
    return graph.returns(*(each for each in values[2:] if each not in read or random.random() < 0.2))
