"""Make a random graph of a given shape and size, and write it in each format."""

import json
import random
import re
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

import onnx
from onnx import TensorProto, helper

import pyanalyzer

SHAPES = ("deep", "wide", "nested")
DEPTH = 25
OPS = {
    "Add": "aten.add.Tensor",
    "Mul": "aten.mul.Tensor",
    "Sigmoid": "aten.sigmoid.default",
    "Relu": "aten.relu.default",
}
TFLITE_OPS = {"Add": "ADD", "Mul": "MUL", "Sigmoid": "LOGISTIC", "Relu": "RELU"}


class Node(NamedTuple):
    """A node whose one output has its name. An If has two branches, each a list of nodes."""

    op: str
    name: str
    inputs: tuple
    branches: tuple = ()


def _chain(draw, source, count, prefix):
    """Make a chain with skip connections, a SiLU now and then, and a dead end at every tenth node."""
    nodes, names = [], [source]
    for i in range(count - 1):
        op = "Mul" if nodes and nodes[-1].op == "Sigmoid" else draw.choice(list(OPS))
        other = names[-2:][0] if op == "Mul" else draw.choice(names[-8:])
        inputs = (names[-1], other) if op in ("Add", "Mul") else (names[-1],)
        nodes.append(Node(op, f"{prefix}{i}", inputs))
        if i % 10 != 9:
            names.append(nodes[-1].name)
    return [*nodes, Node("Relu", f"{prefix}end", (names[-1],))]


def _nest(draw, source, depth, count, prefix):
    """Make a chain that ends in an If, whose first branch is nested likewise, `depth` times over."""
    nodes = _chain(draw, source, count, f"{prefix}_{depth}_")
    if depth:
        name, last = f"{prefix}_if{depth}", nodes[-1].name
        branches = _nest(draw, last, depth - 1, count, prefix), _chain(draw, last, 1, f"{name}_")
        nodes.append(Node("If", name, (last,), branches))
    return nodes


def nodes_of(shape, count):
    """Make about `count` nodes in one of the SHAPES. The last node gives the output."""
    draw = random.Random(count)
    if shape == "deep":
        return _chain(draw, "x", count, "n")
    if shape == "nested":
        nodes = []
        for tower in range(max(count // (DEPTH * 12), 1)):
            nodes += _nest(
                draw, nodes[-1].name if nodes else "x", DEPTH, min(count // DEPTH - 2, 10), f"t{tower}"
            )
        return nodes
    towers = [_chain(draw, "x", 4, f"t{tower}_") for tower in range(count // 5)]
    nodes = [node for level in zip(*towers, strict=True) for node in level]
    ends = [tower[-1].name for tower in towers]
    for i in range(len(towers) - 1):
        nodes.append(Node("Add", f"sum{i}", (ends[2 * i], ends[2 * i + 1])))
        ends.append(f"sum{i}")
    return nodes


def _typed(name, dtype=TensorProto.FLOAT, shape=(64,)):
    return helper.make_tensor_value_info(name, dtype, shape)


def _onnx_graph(nodes, inputs=()):
    made = [
        helper.make_node(
            node.op,
            ["flag"] if node.branches else node.inputs,
            [node.name],
            **dict(zip(("then_branch", "else_branch"), map(_onnx_graph, node.branches), strict=False)),
        )
        for node in nodes
    ]
    return helper.make_graph(made, nodes[-1].name, inputs, [_typed(nodes[-1].name)])


def write_onnx(nodes, path):
    graph = _onnx_graph(nodes, [_typed("x"), _typed("flag", TensorProto.BOOL, ())])
    onnx.save(helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 24)]), path)


def write_facts(nodes, path):
    write_onnx(nodes, source := path.with_suffix(".onnx"))
    pyanalyzer.load(source).save_facts(path)


def _ge_op(name, op, inputs=(), more=""):
    tensor = 'dtype: DT_FLOAT shape { dim: 64 } layout: "ND"'
    edges = "".join(f'input: "{each}:0" input_desc {{ {tensor} }} ' for each in inputs)
    return f'op {{ name: "{name}" type: "{op}" {edges}{more} output_desc {{ {tensor} size: 256 }} }}\n'


def _ge_graphs(nodes, name):
    slot = 'attr {{ key: "_parent_node_index" value {{ i: {} }} }}'.format
    is_inner, inner = name != "main", []
    text = _ge_op(nodes[0].inputs[0], "Data", more=slot(1) if is_inner else "")
    for node in nodes:
        names = [f"{node.name}_{side}" for side in range(len(node.branches))]
        more = "".join(f'subgraph_name: "{each}" ' for each in names)
        inputs = (*node.inputs, *node.inputs) if node.branches else node.inputs  # a condition, then the data
        text += _ge_op(node.name, node.op, inputs, more)
        inner += map(_ge_graphs, node.branches, names)
    result_slot = slot(0) if is_inner else ""
    result = f'input: "{nodes[-1].name}:0" input_desc {{ {result_slot} }}'
    text += f'op {{ name: "out" type: "NetOutput" {result} }}'
    return "".join([f'graph {{ name: "{name}"\n{text}}}\n', *inner])


def write_ge(nodes, path):
    """Write text with one field on each line, as GE does."""
    lines = re.findall(r"\w+ \{|\w+: \S+|\}", _ge_graphs(nodes, "main"))
    path.write_text("\n".join(lines))


def _tensor(name):
    return {"as_tensor": {"name": name}}


def _torch_graph(nodes):
    about = {"dtype": 7, "sizes": [{"as_int": 64}], "strides": [{"as_int": 1}], "layout": 7}
    calls, source = [], nodes[0].inputs[0]
    for node in nodes:
        arguments = list(zip(("self", "other"), map(_tensor, node.inputs), strict=False))
        if node.branches:
            graphs = [
                {"as_graph": {"name": f"g{i}", "graph": _torch_graph(x)}} for i, x in enumerate(node.branches)
            ]
            arguments = [
                ("", x) for x in (arguments[0][1], *graphs, {"as_tensors": [{"name": node.inputs[0]}]})
            ]
        inputs = [{"name": name, "arg": argument, "kind": 1} for name, argument in arguments]
        target = "torch.ops." + OPS.get(node.op, "higher_order.cond")
        calls.append({"target": target, "inputs": inputs, "outputs": [_tensor(node.name)], "name": node.name})
    tensors = dict.fromkeys([source, *(node.name for node in nodes)], about)
    return {
        "inputs": [_tensor(source)],
        "outputs": [_tensor(nodes[-1].name)],
        "nodes": calls,
        "tensor_values": tensors,
    }


def write_torch(nodes, path):
    """Write only the parts that pyanalyzer reads, since torch would take many minutes on the largest."""
    signature = {"input_specs": [{"user_input": {}}], "output_specs": [{"user_output": {}}]}
    module = {"graph": _torch_graph(nodes), "signature": signature, "module_call_graph": []}
    document = {"graph_module": module, "range_constraints": {}, "schema_version": {"major": 8}}
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("model/models/model.json", json.dumps(document))


def _fill_tflite_graph(graph, nodes):
    """Add the inputs and the operators of one subgraph, and return its index."""
    source = nodes[0].inputs[0]
    flag, tensors = graph.input("flag", (), "bool"), {source: graph.input(source, (64,))}
    for node in nodes:
        inputs = [tensors[name] for name in node.inputs]
        if not node.branches:
            tensors[node.name] = graph.apply(node.name, TFLITE_OPS[node.op], *inputs)
            continue
        then, otherwise = (
            _fill_tflite_graph(type(graph)(graph.model, branch[-1].name), branch) for branch in node.branches
        )
        options = {"kind": "IfOptions", "thenSubgraphIndex": then, "elseSubgraphIndex": otherwise}
        # The condition comes first, and is also passed in, for the Ifs of the branch.
        tensors[node.name] = graph.add(
            "IF", [flag, flag, *inputs], [graph.like(node.name, *inputs)], **options
        )
    graph.returns(tensors[nodes[-1].name])
    return graph.index


def write_tflite(nodes, path):
    sys.path.append(str(Path(__file__).parents[1] / "tests" / "formats" / "tflite"))
    from tflite_models import Model

    model = Model()
    _fill_tflite_graph(model.main, nodes)
    model.save(path)


WRITERS = {
    "onnx": (".onnx", write_onnx),
    "ge": (".txt", write_ge),
    "torch": (".pt2", write_torch),
    "tflite": (".tflite", write_tflite),
    "facts": ("", write_facts),
}
