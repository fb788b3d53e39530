"""Disguise an ONNX model with new names and another order, and plant one edit in it."""

from copy import deepcopy
from graphlib import TopologicalSorter
from itertools import count

import numpy as np
from onnx import TensorProto, helper, numpy_helper

UNARY = ["Relu", "Neg", "Abs", "LeakyRelu"]
BINARY = ["Sub", "Mul", "Add"]


def layered_model(random, layers, width):
    """Repeat one random layer of `width` nodes. All weights are equal, and some nodes are dead."""
    recipe = []
    for step in range(width):
        op = random.choice(UNARY + BINARY)
        operands = [random.randint(max(0, step - 3), step)]
        if op in BINARY:
            operands.append(random.choice(["weight", "mask", random.randint(0, step)]))
        recipe.append((op, operands))
    nodes, weights, last = [], [], "x"
    for layer in range(layers):
        values = [last]
        for step, (op, operands) in enumerate(recipe):
            name = f"l{layer}s{step}"
            if "weight" in operands:
                weights.append(numpy_helper.from_array(np.ones(12, np.float32), f"w{name}"))
            inputs = [{"weight": f"w{name}", "mask": "mask"}.get(each) or values[each] for each in operands]
            nodes.append(helper.make_node(op, inputs, [name], name))
            values.append(name)
        last = f"l{layer}"
        nodes.append(helper.make_node("Sub", [values[0], values[-1]], [last], last))
    nodes += [helper.make_node(op, [last], [op.lower()], op.lower()) for op in ("Exp", "Sin")]
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [12]) for name in names]
        for names in (["x", "mask"], ["exp", "sin"])
    )
    graph = helper.make_graph(nodes, "layers", inputs, outputs, weights)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])


def subgraphs(node):
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def bodies(model):
    found = [model.graph, *model.functions]
    for body in found:
        found += [graph for node in body.node for graph in subgraphs(node)]
    return found


def _reads(node):
    inner = [name for graph in subgraphs(node) for each in graph.node for name in _reads(each)]
    return [*node.input, *inner, *(value.name for graph in subgraphs(node) for value in graph.output)]


def _refill(repeated, items):
    items = deepcopy(list(items))
    del repeated[:]
    repeated.extend(items)


def _shuffle(body, random):
    """Put the nodes of a body into a random order that respects its edges."""
    producers = {name: index for index, node in enumerate(body.node) for name in node.output if name}
    sorter = TopologicalSorter(
        {
            index: [producers[name] for name in _reads(node) if name in producers]
            for index, node in enumerate(body.node)
        }
    )
    sorter.prepare()
    ready, order = [], []
    while sorter.is_active():
        ready += sorter.get_ready()
        order.append(ready.pop(random.randrange(len(ready))))
        sorter.done(order[-1])
    _refill(body.node, [body.node[index] for index in order])


def disguised(model, random):
    """Return a copy in which every node, value, function and dim has a new name, and all is in another order."""
    model = deepcopy(model)
    numbers, names = count(), {"": ""}

    def renamed(name):
        if name not in names:
            names[name] = f"t{random.randrange(1000)}_{next(numbers)}"
        return names[name]

    functions = {(each.domain, each.name) for each in model.functions}
    for function in model.functions:
        function.name = renamed(function.name)
    for body in reversed(bodies(model)):  # shuffling copies the subgraphs, so those go first
        for node in body.node:
            node.name = f"n{next(numbers)}"
            node.input[:], node.output[:] = map(renamed, node.input[:]), map(renamed, node.output[:])
            if (node.domain, node.op_type) in functions:
                node.op_type = renamed(node.op_type)
            _refill(node.attribute, reversed(node.attribute))
        if hasattr(body, "initializer"):
            for each in (*body.input, *body.output, *body.value_info, *body.initializer):
                each.name = renamed(each.name)
            for each in (*body.input, *body.output, *body.value_info):
                for dim in each.type.tensor_type.shape.dim:
                    if dim.dim_param:
                        dim.dim_param = renamed(dim.dim_param)
            _refill(body.initializer, random.sample(list(body.initializer), len(body.initializer)))
        else:
            body.input[:], body.output[:] = map(renamed, body.input[:]), map(renamed, body.output[:])
        _shuffle(body, random)
    _refill(model.functions, reversed(model.functions))
    return model


# Each edit changes the model, and returns the action and the name that a diff must show. It returns None if
# the model has no place for it.


def _pick(model, random, wanted):
    places = [(body, node) for body in bodies(model) for node in body.node if wanted(body, node)]
    return random.choice(places) if places else (None, None)


def _is_result(body, name):
    return name in [getattr(each, "name", each) for each in body.output]


def change_operator(model, random):
    _, node = _pick(model, random, lambda body, node: node.op_type in UNARY + BINARY)
    if node:
        choices = UNARY if node.op_type in UNARY else BINARY
        node.op_type = random.choice([op for op in choices if op != node.op_type])
        return "changed", node.name
    return None


def change_attribute(model, random):
    _, node = _pick(model, random, lambda body, node: node.op_type == "LeakyRelu")
    if node:
        node.attribute.append(helper.make_attribute("alpha", 0.5))
        return "changed", node.name
    return None


def swap_operands(model, random):
    _, node = _pick(model, random, lambda body, node: node.op_type in BINARY and len(set(node.input)) == 2)
    if node:
        node.input.reverse()
        return "changed", node.name
    return None


def rewire(model, random):
    body, node = _pick(model, random, lambda body, node: node.op_type in UNARY + BINARY)
    if node:
        before = list(body.node)[: list(body.node).index(node)]
        earlier = [each.output[0] for each in before if each.op_type in UNARY + BINARY]
        if choices := [name for name in earlier[-20:] if name != node.input[0]]:
            node.input[0] = random.choice(choices)
            return "changed", node.name
    return None


def insert_node(model, random):
    body, node = _pick(model, random, lambda body, node: node.op_type in UNARY + BINARY)
    if node:
        new = helper.make_node(random.choice(UNARY), [node.input[0]], ["inserted"])
        node.input[0] = "inserted"
        body.node.insert(list(body.node).index(node), new)
        return "added", None
    return None


def remove_node(model, random):
    body, node = _pick(
        model, random, lambda body, node: node.op_type in UNARY and not _is_result(body, node.output[0])
    )
    if node:
        for reader in (each for inner in bodies(model) for each in inner.node):
            reader.input[:] = [node.input[0] if name == node.output[0] else name for name in reader.input]
        name = node.name
        body.node.remove(node)
        return "removed", name
    return None


def change_weight(model, random):
    if model.graph.initializer:
        weight = random.choice(model.graph.initializer)
        array = numpy_helper.to_array(weight).copy()
        array[-1] = np.nextafter(array[-1], np.float32(np.inf))
        weight.CopyFrom(numpy_helper.from_array(array, weight.name))
        return "changed", weight.name
    return None


EDITS = [change_operator, change_attribute, swap_operands, rewire, insert_node, remove_node, change_weight]
