"""Versions, modules and source lines, and the costs that `analyze` shows by module."""

import onnx
import pytest
from ge_graphs import op
from support import cli, function, model, rows

import pyanalyzer
from pyanalyzer.core.provenance import module_of_scoped_name, modules_by_value
from pyanalyzer.formats.stack_traces import source_line
from pyanalyzer.graph import state_of

TRACE = """File "net.py", line 7, in forward
    return self.mlp(x)
  File "mlp.py", line 21, in forward
    return self.up(x)
  File "/lib/torch/nn/modules/linear.py", line 134, in forward
    return F.linear(input, self.weight, self.bias)"""


def named(text, *names):
    proto = model(text)
    for node, name in zip(proto.graph.node, names, strict=True):
        node.name = name
    return proto


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("/encoder/layer.0/mlp/MatMul", "encoder.layer.0.mlp"),
        ("/layer1/layer1.0/downsample/downsample.1/Conv", "layer1.0.downsample.1"),
        ("/features/features.2/features.2.0/Conv", "features.2.0"),
        ("model/dense/BiasAdd", "model.dense"),
        ("/Add", ""),
        ("Constant_7", ""),
    ],
)
def test_a_scoped_name_shows_its_module(name, module):
    assert module_of_scoped_name(name) == module


def test_the_source_line_is_the_innermost_outside_the_framework():
    assert source_line(TRACE) == ("mlp.py", 21)
    torchscript = "/lib/torch/nn/modules/conv.py(5): forward\nnet.py(9): forward\nrun.py(2): <module>\n"
    assert source_line(torchscript) == ("net.py", 9)
    assert source_line("A comment.") is None


def test_onnx_gives_its_versions_and_metadata_and_a_fact_folder_keeps_them(tmp_path):
    text = "g (float[4] x) => (float[4] y) { a = Neg(x)  b = local.F(a)  y = Abs(b) }"
    proto = named(text + function("F (p) => (q) { q = Relu(p) }"), "up", "/net/act/F", "/net/last")
    up, _, last = proto.graph.node
    up.metadata_props.add(key="pkg.torch.onnx.name_scopes", value="['', 'net', 'net.mlp.up', 'linear']")
    up.metadata_props.add(key="pkg.torch.onnx.stack_trace", value=TRACE)
    last.metadata_props.add(key="pkg.torch.onnx.name_scopes", value="['', 'abs']")
    proto.functions[0].node[0].name = "/first/call/Relu"
    pyanalyzer.load(proto).save_facts(tmp_path / "facts")
    for graph in map(pyanalyzer.load, (proto, tmp_path / "facts")):
        assert rows(graph, "model_opset") == {("", 18), ("local", 1), ("vendor", 1)}
        assert rows(graph, "model_ir_version") == {10}
        modules = rows(graph, "node_op(_N, Op), node_module(_N, M)")
        assert modules == {("Neg", "net.mlp.up"), ("local.F", "net.act"), ("Relu", "net.act")}
        assert rows(graph, 'node_in_module("up", M)') == {"net", "net.mlp", "net.mlp.up"}
        assert rows(graph, "node_source") == {("up", "mlp.py", 21)}
        values = state_of(graph).model
        assert modules_by_value(values)[values.id_of("Value", "a")] == "net.mlp.up"


def test_ge_counts_on_origin_shapes_and_reads_modules_from_names(load):
    def tensor(stored, origin, layout):
        return (
            f"dtype: DT_FLOAT16 layout: 'NC1HWC0' shape {{ dim: {stored} }} "
            f"attr {{ key: 'origin_shape' value {{ list {{ i: {origin} val_type: VT_LIST_INT }} }} }} "
            f"attr {{ key: 'origin_format' value {{ s: '{layout}' }} }}"
        )

    fused = "attr { key: '_datadump_original_op_names' value { list { s: ['net/stem/Conv', 'net/Relu'] } } }"
    graph = load(
        op("x", "Data", outputs=[tensor([1, 1, 8, 8, 16], [1, 8, 8, 3], "NHWC")]),
        op("net/w", "Const", outputs=[tensor([9, 1, 16, 16], [3, 3, 3, 5], "HWCN")]),
        op(
            "c",
            "Conv2D",
            "x:0",
            "net/w:0",
            outputs=[tensor([1, 1, 6, 6, 16], [1, 6, 6, 5], "NHWC")],
            more=fused,
        ),
        op("out", "NetOutput", "c:0", outputs=()),
    )
    assert rows(graph, "node_arithmetic") == {("x", 0), ("net/w", 0), ("c", 6 * 6 * 5 * 27), ("out", 0)}
    assert rows(graph, "node_module") == {("net/w", "net"), ("c", "net.stem")}


def layers(rows_of_input):
    """Build six layers of one product each, and a wide head whose weight a nameless Transpose prepares."""
    products = " ".join(f"v{i + 1} = MatMul(v{i}, w{i})" for i in range(6))
    text = f"g (float[{rows_of_input},16] v0) => (float[] y) {{ {products} t = Transpose(w6) y = MatMul(v6, t) }}"
    proto = named(text, *(f"/net/layers.{i}/MatMul" for i in range(6)), "", "/net/head/MatMul")
    for i, height in enumerate([16] * 6 + [64]):
        proto.graph.initializer.add(
            name=f"w{i}", data_type=1, dims=[height, 16], float_data=[i] * height * 16
        )
    return proto


def test_analyze_adds_costs_up_by_module(in_tmp):
    onnx.save(layers(2), "m.onnx")
    costs = pyanalyzer.load("m.onnx").analyze()["costs"]
    assert (costs["operations"], costs["weight_bytes"]) == (5120, 10240)
    assert costs["modules"]["net"]["weight_bytes"] == 10240
    head = {
        "nodes": 1,
        "operations": 2048,
        "uncounted_nodes": 0,
        "weight_bytes": 4096,
        "peak_bytes": 128 + 512,
    }
    assert costs["modules"]["net.head"] == head
    assert cli("analyze", "m.onnx", "--html", "m.html").stdout.splitlines()[-3:] == [
        "Arithmetic 5,120 operations, counting a multiply-add as one",
        "Module     net.layers.*: 3,072 operations (60%), 6.0 KiB of weights (60%), peak 256 bytes",
        "Module     net.head: 2,048 operations (40%), 4.0 KiB of weights (40%), peak 640 bytes",
    ]
    assert 'title="net.layers.5">layers.5 ' in (in_tmp / "m.html").read_text()


def test_analyze_gives_no_figure_that_an_unknown_size_would_falsify(in_tmp):
    onnx.save(layers("n"), "m.onnx")
    assert cli("analyze", "m.onnx").stdout.splitlines()[-3:] == [
        "Arithmetic unknown for 7 of 8 nodes",
        "Module     net.layers.*: 6.0 KiB of weights (60%)",
        "Module     net.head: 4.0 KiB of weights (40%)",
    ]


def test_a_constant_whose_data_a_dump_leaves_out_still_weighs(tmp_path):
    descriptor = "{ dtype: DT_FLOAT shape { dim: 3 dim: 4 } }"
    (tmp_path / "dump.txt").write_text(
        f"""graph {{ name: "g" op {{ name: "w" type: "Const" output_desc {descriptor} }}
        op {{ name: "out" type: "NetOutput" input: "w:0" input_desc {descriptor} }} }}"""
    )
    assert rows(pyanalyzer.load(tmp_path / "dump.txt"), "weight_bytes") == {("w:0", 48)}
