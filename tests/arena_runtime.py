"""A runtime that keeps every planned tensor in one byte array, and honours a plan as its docs say."""

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

GARBAGE = 0xA5


class Arena:
    """A value is an array: a window on the arena if the plan places it, and otherwise one of its own."""

    def __init__(self, model, plan):
        self.model, self.plan, self.memory = model, plan, np.full(plan["arena_bytes"], GARBAGE, np.uint8)
        self.places = {each["name"]: (each["offset"], each["bytes"]) for each in plan["tensors"]}
        self.views = {each["name"] for each in plan["views"]}
        self.in_place = {each["name"] for each in plan["in_place"]}
        self.functions = {(each.domain, each.name): each for each in model.functions}
        self.opsets = {each.domain: each.version for each in model.opset_import}

    def run(self, **feeds):
        graph = self.model.graph
        values = {name: self.store(name, feed) for name, feed in feeds.items()}
        return self.graph(graph, "", values, [graph.node[position] for position in self.plan["order"]])

    def graph(self, graph, prefix, values, nodes=None):
        for tensor in getattr(graph, "initializer", ()):
            values[tensor.name] = onnx.numpy_helper.to_array(tensor)
        for node in graph.node if nodes is None else nodes:
            names = [prefix + name for name in node.output]
            inputs = [values[name] if name else None for name in node.input]
            attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
            inner = f"{prefix}{node.name or node.output[0]}/"
            if function := self.functions.get((node.domain, node.op_type)):
                results = self.enter(function, inner, {}, inputs)
            elif node.op_type in ("If", "Loop", "Scan"):
                self.spoil(name for name in names if name not in self.views)
                results = getattr(self, node.op_type.lower() + "_")(attributes, inner, values, inputs)
                if node.op_type == "Loop":  # after no iterations, nothing else has written its outputs
                    for name, result in zip(names, results, strict=True):
                        self.store(name, result, always=True)
            else:
                # A kernel may write its outputs before it reads its inputs.
                self.spoil(name for name in names if name not in self.views | self.in_place)
                feeds = {name: np.array(values[name]) for name in node.input if name}
                results = ReferenceEvaluator(node, opsets=self.opsets).run(None, feeds)
                if names[0] in self.views:
                    results[0] = inputs[0].reshape(results[0].shape)
            values.update(zip(node.output, map(self.store, names, results), strict=True))
        return [values[getattr(output, "name", output)] for output in graph.output]

    def enter(self, graph, prefix, outer, arguments):
        names = [getattr(each, "name", each) for each in graph.input]
        given = {name: self.store(prefix + name, each) for name, each in zip(names, arguments, strict=True)}
        return self.graph(graph, prefix, outer | given)

    def spoil(self, names):
        for offset, size in (self.places[name] for name in names if name in self.places):
            self.memory[offset : offset + size] = GARBAGE

    def store(self, name, array, always=False):
        array = np.asarray(array)
        if name not in self.places:
            return array if name in self.views else array.copy()
        offset, size = self.places[name]
        assert array.nbytes <= size, name
        window = self.memory[offset : offset + array.nbytes].view(array.dtype).reshape(array.shape)
        if always or name not in self.views:
            window[...] = array
        return window

    def if_(self, attributes, prefix, values, inputs):
        role = "then_branch" if inputs[0] else "else_branch"
        return self.enter(attributes[role], f"{prefix}{role}/", values, [])

    def loop_(self, attributes, prefix, values, inputs):
        trips, go, *states = inputs
        go, stacks, count = np.array(True) if go is None else go, [], 0
        while (trips is None or count < trips) and go:
            go, *results = self.enter(
                attributes["body"], f"{prefix}body/", values, [np.int64(count), go, *states]
            )
            states, count = results[: len(states)], count + 1
            stacks.append([each.copy() for each in results[len(states) :]])
        return [*states, *map(np.stack, zip(*stacks, strict=True))]

    def scan_(self, attributes, prefix, values, inputs):
        count = attributes["num_scan_inputs"]
        states, stacks = inputs[:-count], []
        axes, ways = (attributes.get(f"scan_input_{key}", [0] * count) for key in ("axes", "directions"))
        sources = [
            np.moveaxis(x, axis, 0)[:: 1 - 2 * way]
            for x, axis, way in zip(inputs[-count:], axes, ways, strict=True)
        ]
        for slices in zip(*sources, strict=True):
            results = self.enter(attributes["body"], f"{prefix}body/", values, [*states, *slices])
            states = results[: len(states)]
            stacks.append([each.copy() for each in results[len(states) :]])
        return [*states, *map(np.stack, zip(*stacks, strict=True), attributes["scan_output_axes"])]
