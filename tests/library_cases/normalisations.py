"""Cases for the patterns that fuse a normalisation."""

from library_cases.notation import DOUBLE, HALF, Case, CaseTable, each, unranked

CASES = CaseTable()


layer = Case(
    "m = ReduceMean(x, [-1]) c = Sub(x, m) s = Pow(c, 2.0) v = ReduceMean(s, [1]) p = Add(v, 0.25) "
    "d = Sqrt(p) n = Div(c, d) t = Mul(w, n) y = Add(t, b)",
    "T[4, 4] x, T[4] w, T[4] b",
)
layers = {"layer_norm": layer, "by_product": layer.but("Pow(c, 2.0) -> Mul(c, c)")}
CASES.add(
    "layer_norm",
    layers
    | {
        "layer_norm, axes as attributes": layer.but(
            "(x, [-1]) -> <axes = [1]> (x)", "(s, [1]) -> <axes = [-1]> (s)", opset=17
        ),
        "layer_norm, float16": layer.but(**HALF),
        "layer_norm, no rows": layer.but("[4, 4] -> [0, 4]"),
    },
    each(layers, "axis of the mean", "[-1] -> [0]")
    | {
        "axis of the variance": layer.but("[1] -> [-2]"),
        "two axes": layer.but("[-1] -> [0, 1]"),
        "all axes": layer.but("(x, [-1]) -> (x)"),
        "keepdims": layer.but("ReduceMean(x -> ReduceMean <keepdims = 0> (x"),
        "exponent": layer.but("2.0 -> 4.0"),
        "scale by row": layer.but("T[4] w -> T[4, 1] w"),
        "bias raises the rank": layer.but("T[4] b -> T[1, 1, 4] b"),
        "scale widens": layer.but("[4, 4] -> [4, 1]"),
        "scale may widen": layer.but("[4, 4] -> [4, n]"),
        "epsilon per column": layer.but("0.25 -> [0.1, 0.2, 0.3, 0.4]"),
        "epsilon varies": layer.but("0.25 -> e", "T[4] b -> T[4] b, T e"),
        "empty last axis": layer.but("[4, 4] -> [4, 0]", "T[4] -> T[0]"),
        "float64": layer.but(**DOUBLE),
    },
)

instance = Case(
    "m = ReduceMean(x, [2]) c = Sub(x, m) s = Pow(c, 2.0) v = ReduceMean(s, [-1]) p = Add(v, 0.25) "
    "d = Sqrt(p) y = Div(c, d)",
    "T[2, 4, 5] x",
)
instances = {"instance_norm": instance, "by_product": instance.but("Pow(c, 2.0) -> Mul(c, c)")}
CASES.add(
    "instance_norm",
    instances
    | {
        "instance_norm, any length": instance.but("[2, 4, 5] -> [b, 4, n]"),
        "instance_norm, length 1": instance.but("[2, 4, 5] -> [2, 4, 1]"),
        "instance_norm, length 0": instance.but("[2, 4, 5] -> [2, 4, 0]"),
        "instance_norm, no rows": instance.but("[2, 4, 5] -> [0, 4, 5]"),
        "instance_norm, axes as attributes": instance.but(
            "(x, [2]) -> <axes = [2]> (x)", "(s, [-1]) -> <axes = [2]> (s)", opset=12
        ),
    },
    each(instances, "axis of the mean", "[2] -> [1]")
    | {
        "axis of the variance": instance.but("[-1] -> [0]"),
        "four axes": instance.but("[2, 4, 5] -> [2, 4, 5, 3]", "[2] -> [3]"),
        "unknown channels": instance.but("[2, 4, 5] -> [2, n, 5]"),
        "no channels": instance.but("[2, 4, 5] -> [2, 0, 5]"),
        "epsilon is a vector": instance.but("0.25 -> [0.25]"),
        "a layer norm": instance.but("y = Div(c, d) -> n = Div(c, d) y = Mul(n, w)", "5] x -> 5] x, T[5] w"),
        "float64": instance.but(**DOUBLE),
    },
)

rms = Case(
    "s = Pow(x, 2.0) v = ReduceMean(s, [-1]) p = Add(v, 0.25) d = Sqrt(p) i = Reciprocal(d) n = Mul(x, i) y = Mul(w, n)",
    "T[4, 4] x, T[4] w",
    opset=23,
)
norms = {
    "rms_norm": rms,
    "one_over": rms.but("Reciprocal(d) -> Div(1.0, d)"),
    "by_division": rms.but("i = Reciprocal(d) n = Mul(x, i) -> n = Div(x, d)"),
}
WIDENED = (
    "(x, -> (f,",
    "s = Pow -> f = Cast <to = 1> (x) s = Pow",
    "y = Mul(w, n) -> h = Cast <to = 10> (n) y = Mul(w, h)",
    "0.25 -> 0.25:float",
)
widened = rms.but(*WIDENED, **HALF)
CASES.add(
    "rms_norm",
    norms
    | {
        "rms_norm, widened": widened,
        "one_over, widened": norms["one_over"].but(*WIDENED, "1.0 -> 1.0:float", **HALF),
        "by_division, widened": norms["by_division"].but(*WIDENED, **HALF),
        "rms_norm, float16": rms.but(**HALF),
    },
    each(norms, "axis", "[-1] -> [0]")
    | {
        "exponent": rms.but("2.0 -> 4.0"),
        "keepdims": rms.but("ReduceMean -> ReduceMean <keepdims = 0>"),
        "no reduction": rms.but("(s, [-1]) -> <noop_with_empty_axes = 1> (s)"),
        "two over": norms["one_over"].but("1.0 -> 2.0"),
        "scale by row": rms.but("T[4] w -> T[4, 1] w"),
        "narrowed to another type": widened.but("T[4] w -> bfloat16[4] w", "to = 10 -> to = 16"),
        "empty last axis": rms.but("[4, 4] -> [4, 0]", "T[4] -> T[0]"),
        "unknown rank": unranked(rms.but("[4, 4] -> [2, 4]")),
        "overridable": rms.but(overridable=True),
        "float64": rms.but(**DOUBLE),
    },
)
