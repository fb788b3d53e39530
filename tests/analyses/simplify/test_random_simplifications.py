"""Simplified random graphs compute what the originals do, at every size."""

import itertools
import random

import numpy as np
import pytest
from seeding import seeds
from simplify_checks import checked, operators
from support import function, model

import pyanalyzer

# Each step makes the matrix $y of n by 4 from the matrices $a and $b. Other names after a $ are its own.
SHAPE = "$s = Shape($a) $i = Constant<value_ints=[0]>() $n = Gather($s, $i) "
STEPS = [
    "$y = Neg($a)",
    "$y = Identity($a)",
    "$y = Sub($a, $b)",
    "$y = Div($a, $b)",
    "$p = Mul($a, $b) $q = Mul($a, $b) $y = Add($p, $q)",
    "$p = LeakyRelu<alpha=0.5>($a) $q = LeakyRelu<alpha=0.50000006>($a) $y = Sub($p, $q)",
    "$c = Constant<value_float=NUMBER>() $y = BINARY($a, $c)",
    "$c = Constant<value_float=NUMBER>() $y = BINARY($c, $a)",
    "$c = Constant<value_float=NUMBER>() $d = Constant<value_floats=[1.0, -0.0, 0.0, 3.0]>() $e = BINARY($d, $c) $y = BINARY($a, $e)",
    "$s = Shape($b) $c = ConstantOfShape<value=float[1]{NUMBER}>($s) $y = BINARY($a, $c)",
    "$y = Cast<to=1>($a)",
    "$p = Cast<to=10>($a) $y = Cast<to=1>($p)",
    "$y = Dropout($a)",
    "$p = Transpose($a) $y = Transpose<perm=[1,0]>($p)",
    "$i = Constant<value_ints=[0]>() $u = Unsqueeze($a, $i) $p = Transpose<perm=[2,0,1]>($u) $q = Transpose<perm=[1,2,0]>($p) $y = Squeeze($q, $i)",
    "$i = Constant<value_ints=[0]>() $u = Unsqueeze($a, $i) $p = Transpose<perm=[2,0,1]>($u) $q = Transpose<perm=[1,0,2]>($p) $s = Shape($b) $y = Reshape<allowzero=1>($q, $s)",
    "$i = Constant<value_ints=[1]>() $j = Constant<value_ints=[-1]>() $u = Unsqueeze($a, $i) $v = Unsqueeze($u, $j) $y = Flatten($v)",
    "$s = Shape($b) $y = Expand($a, $s)",
    "$s = Shape($b) $y = Reshape($a, $s)",
    SHAPE
    + "$c = Constant<value_ints=[2,2]>() $t = Concat<axis=0>($n, $c) $p = Reshape($a, $t) $q = Transpose<perm=[0,2,1]>($p) $y = Reshape($q, $s)",
    SHAPE
    + "$c = Constant<value_ints=[4]>() $t = Concat<axis=0>($c, $n) $p = Reshape<allowzero=1>($a, $t) $y = Transpose($p)",
    SHAPE
    + "$c = Constant<value_ints=[4]>() $t = Mul($n, $c) $p = Reshape<allowzero=1>($b, $t) $y = Reshape<allowzero=1>($p, $s)",
    SHAPE + "$y = Slice($b, $i, $n, $i)",
    SHAPE
    + "$c = Constant<value_ints=[2]>() $p = Sub($n, $c) $q = Div($p, $c) $r = Mul($q, $c) $f = Cast<to=1>($r) $y = Add($b, $f)",
    SHAPE
    + "$c = Constant<value_ints=[1]>() $p = Max($n, $c) $q = Min($p, $n) $r = Sub($p, $q) $f = Cast<to=1>($r) $y = Sub($b, $f)",
    SHAPE
    + "$c = Greater($n, $i) $f = Cast<to=1>($c) $g = Size($f) $h = Cast<to=1>($g) $p = Mul($h, $f) $y = Add($a, $p)",
    SHAPE
    + "$c = Constant<value_ints=[2]>() $p = Slice($a, $i, $c, $i) $t = Shape<end=1>($p) $f = Cast<to=1>($t) $y = Add($b, $f)",
    "$c = Constant<value_ints=[-1]>() $e = Constant<value_ints=[-99]>() $y = Slice($a, $c, $e, $c, $c)",
    "$c = Constant<value_ints=[0,0,0,0]>() $y = Pad($a, $c)",
    "$c = Constant<value_ints=[0,1,0,-1]>() $y = Pad($a, $c)",
    "$p, $q = Split<axis=1, num_outputs=2>($a) $r, $s = Split<axis=1, num_outputs=2>($a) $y = Concat<axis=1>($q, $r)",
    "$c = Constant<value_float=NUMBER>() $y = local.scale($a, $c)",
    "$y = local.leak<slope=NUMBER>($a)",
    "$c = Constant<value=bool{BIT}>() $y = local.choose($c, $a, $b)",
    "$y = local.mixed($a, $b)",
]
NEEDLESS = "$p = Identity($a) $q = Identity($p) $y = Neg($q)"
FUNCTIONS = [
    "scale (a, c) => (y) { d = Neg(c) e = Neg(d) y = Mul(a, e) }",
    "leak <slope> (a) => (y) { c = Constant<value_float: float = @slope>() d = Abs(c) p = LeakyRelu<alpha: float = @slope>(a) y = Mul(p, d) }",
    "choose (c, a, b) => (y) { y = If(c) <then_branch = t () => (float[n,4] r) { r = Neg(a) }, else_branch = e () => (float[n,4] r) { r = Identity(b) }> }",
]


class RandomGraph:
    """Writes the text of a graph from `STEPS`, with Ifs and Loops around some of them."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = itertools.count()

    def step(self, template, values):
        """Fill in a step, and add its result to `values`."""
        choice, prefix = self.random.choice, f"value{next(self.numbers)}_"
        blanks = {
            "$a": choice(values[-2:]),
            "$b": choice(values),
            "$": prefix,
            "NUMBER": choice(["0.0", "-0.0", "1.0", "1.0", "2.0"]),
            "BINARY": choice(["Add", "Sub", "Mul", "Div"]),
            "BIT": choice("01"),
        }
        for blank, text in blanks.items():
            template = template.replace(blank, text)
        values.append(f"{prefix}y")
        return template

    def steps(self, count, values, depth, choices=STEPS):
        """Write `count` steps, which may nest `depth` levels deep."""
        lines = []
        for _ in range(count):
            template = self.random.choice(choices)
            if depth and self.random.random() < 0.2:
                template = self.random.choice([self.branches, self.loop])(values, depth - 1)
            lines.append(self.step(template, values))
        return "\n".join(lines)

    def branches(self, values, depth):
        """Write an If whose condition is constant, or an input."""
        bodies = []
        for name in ("then_branch", "else_branch"):
            inner = list(values)
            text = self.steps(self.random.randint(1, 3), inner, depth)
            bodies.append(f"{name} = {name} () => (float[n,4] {inner[-1]}) {{ {text} }}")
        condition = self.random.choice(["Constant<value=bool{BIT}>()", "Identity(flag)"])
        return f"$c = {condition} $y = If($c) <{', '.join(bodies)}>"

    def loop(self, values, depth):
        """Write a Loop with two states, of which the second never changes."""
        state, fixed = (f"state{next(self.numbers)}" for _ in range(2))
        inner = [*values, fixed, state]
        text = self.steps(self.random.randint(1, 3), inner, depth)
        return f"""$m = Constant<value_int={self.random.randint(0, 2)}>() $t = Constant<value=bool{{1}}>()
            $p, $q = Loop($m, $t, $a, $b) <body = body (int64 $i, bool $c, float[n,4] {state}, float[n,4] {fixed})
                => (bool $d, float[n,4] {inner[-1]}, float[n,4] $k) {{ $d = Identity($c) $k = Identity({fixed}) {text} }}>
            $y = {self.random.choice(["Sub($p, $q)", "Identity($p)", "Identity($q)"])}"""

    def model(self):
        """Build a model that returns several of its values, and has at least two needless nodes."""
        values, inner = ["x", "z"], ["a", "b"]
        text = self.steps(12, values, depth=2) + "\n" + self.step(NEEDLESS, values)
        returned = dict.fromkeys([values[-1], *self.random.sample(values[2:], 6)])
        outputs = ", ".join(f"float[n,4] {name}" for name in returned)
        body = self.steps(3, inner, depth=0, choices=[step for step in STEPS if "local." not in step])
        functions = "\n".join(map(function, [*FUNCTIONS, f"mixed (a, b) => ({inner[-1]}) {{ {body} }}"]))
        return model(f"g (float[n,4] x, float[n,4] z, bool flag) => ({outputs}) {{ {text} }} {functions}")


@pytest.mark.parametrize("seed", seeds(200, quick=5))
def test_a_simplified_graph_computes_the_same_and_is_a_fixpoint(seed):
    proto = RandomGraph(seed).model()
    generator = np.random.default_rng(seed)
    elements = np.float32([0.0, -0.0, -0.0, np.nan, np.inf, 1.0, -1.5, 0.1, 3.0, 7.0])
    feeds = [
        {"x": generator.choice(elements, (n, 4)), "z": generator.choice(elements, (n, 4)), "flag": flag}
        for n, flag in [(0, True), (1, False), (3, True), (5, False)]
    ]
    graph = checked(proto, *feeds)
    assert any(note.reason != "no reader is left" for note in graph.simplifications.removed)
    result = graph.to_onnx()
    assert len(operators(result)) < len(operators(proto))
    assert pyanalyzer.load(result).simplify().simplifications.removed == []
