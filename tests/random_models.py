"""Random ONNX models with dead code in and around branches, loops, scans and functions."""

from itertools import count

import numpy as np
from support import function, model

VECTOR = "float[2]"


def random_model(random):
    return _Builder(random).build()


def feeds():
    for flag, trips in ((True, 0), (False, 1), (True, 3)):
        yield {"x": np.float32([0.5, -1]), "c": np.array(flag), "n": np.int64(trips)}


class _Builder:
    def __init__(self, random):
        self.random, self.numbers, self.functions = random, count(), []

    def names(self, how_many):
        return [f"v{next(self.numbers)}" for _ in range(how_many)]

    def some(self, values, how_many):
        return [self.random.choice(values[-6:]) for _ in range(how_many)]

    def build(self):
        texts = []
        for number in range(self.random.randint(0, 2)):
            parameters = self.names(self.random.randint(1, 3))
            body, results = self.body(parameters, self.random.randint(1, 3), depth=1)
            texts.append(
                function(f"F{number} (c, n, {', '.join(parameters)}) => ({', '.join(results)}) {{ {body} }}")
            )
            self.functions.append((f"local.F{number}", len(parameters), len(results)))
        body, results = self.body(["w", "spare", "x"], self.random.randint(1, 2), depth=0)
        weights = f"<{VECTOR} w = {{1, 2}}, {VECTOR} spare = {{3, 4}}>"
        return model(
            f"g ({VECTOR} x, bool c, int64 n) => ({_typed(results)}) {weights} {{ {body} }} {' '.join(texts)}"
        )

    def body(self, visible, results, depth):
        values, lines = list(visible), []
        for _ in range(self.random.randint(1, 5 - depth)):
            kinds = (
                [self.plain] * 3
                + [self.branch, self.loop, self.scan] * (depth < 2)
                + [self.call] * 2 * len(self.functions)
            )
            line, outputs = self.random.choice(kinds)(values, depth + 1)
            lines.append(line)
            values += outputs
        outputs = self.names(results)
        lines += [
            f"{out} = Identity({value})"
            for out, value in zip(outputs, self.some(values, results), strict=True)
        ]
        return "\n".join(lines), outputs

    def plain(self, values, depth):
        (out,), (a, b) = self.names(1), self.some(values, 2)
        return f"{out} = " + self.random.choice([f"Sin({a})", f"Add({a}, {b})", f"Sub({a}, {b})"]), [out]

    def call(self, values, depth):
        name, parameters, results = self.random.choice(self.functions)
        outputs = self.names(results)
        return f"{', '.join(outputs)} = {name}(c, n, {', '.join(self.some(values, parameters))})", outputs

    def branch(self, values, depth):
        outputs, branches = self.names(self.random.randint(1, 3)), []
        for role in ("then_branch", "else_branch"):
            body, results = self.body(values, len(outputs), depth)
            branches.append(f"{role} = b () => ({_typed(results)}) {{ {body} }}")
        return f"{', '.join(outputs)} = If(c) <{', '.join(branches)}>", outputs

    def loop(self, values, depth):
        states, (i, go, again) = self.names(self.random.randint(1, 3)), self.names(3)
        body, results = self.body(values + states, len(states), depth)
        outputs = self.names(len(states))
        graph = f"b (int64 {i}, bool {go}, {_typed(states)}) => (bool {again}, {_typed(results)})"
        start = ", ".join(self.some(values, len(states)))
        return (
            f'{", ".join(outputs)} = Loop(n, "", {start}) <body = {graph} {{ {again} = Identity({go}) {body} }}>',
            outputs,
        )

    def scan(self, values, depth):
        states, slices = self.names(self.random.randint(0, 2)), self.names(self.random.randint(1, 3))
        body, results = self.body(values + states + slices, len(states) + 2, depth)
        matrices, ends, stacks, sums = (self.names(n) for n in (len(slices), len(states), 2, 2))
        lines = [f'{m} = Einsum <equation = "i,j->ij"> ({", ".join(self.some(values, 2))})' for m in matrices]
        axes = [[self.random.randint(0, 1) for _ in each] for each in (slices, slices, stacks)]
        lines.append(
            f"{', '.join(ends + stacks)} = Scan({', '.join(self.some(values, len(states)) + matrices)}) "
            f"<num_scan_inputs = {len(slices)}, scan_input_axes = {axes[0]}, scan_input_directions = {axes[1]}, "
            f"scan_output_axes = {axes[2]}, body = b ({_typed(states + slices)}) => ({_typed(results)}) {{ {body} }}>"
        )
        lines += [
            f'{out} = Einsum <equation = "ij->i"> ({stack})' for out, stack in zip(sums, stacks, strict=True)
        ]
        return "\n".join(lines), ends + sums


def _typed(names):
    return ", ".join(f"{VECTOR} {name}" for name in names)
