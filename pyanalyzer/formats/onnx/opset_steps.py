"""What a node needs to keep its meaning across each version of its operator.

A version that is not listed only adds types, or options whose defaults do what was done before.
"""

from __future__ import annotations

from functools import cache
from operator import itemgetter

from onnx import defs

from pyanalyzer.formats.onnx.opset_sites import Site, Step
from pyanalyzer.formats.onnx.protos import TensorProto

NEWEST = 29
"""The last opset whose changes are covered here."""

_FLOAT_MAX = 3.4028234663852886e38
_SUCCESSORS = {"Upsample": "Resize", "Scatter": "ScatterElements"}


@cache
def steps_between(op: str, old: int, new: int) -> tuple[Step, ...]:
    if "." in op or old == new:
        return ()
    if defs.has(op, new) and not defs.has(op, old):
        return (_refusal(f"opset {old} has no such operator, so it may mean something else"),)
    if op in _SUCCESSORS and defs.has(op, old) and defs.get_schema(op, old).deprecated:
        return (_refusal(f"opset {old} no longer has this operator"),)
    line = (op, _SUCCESSORS.get(op, op))
    if new > NEWEST and defs.has(op, new) and defs.get_schema(line[1], new).since_version > max(old, NEWEST):
        return (_refusal(f"changes of operators are only known up to opset {NEWEST}"),)
    found = [
        (at, step) for at, ops, step in STEPS if old < at <= new and not set(line).isdisjoint(ops.split())
    ]
    steps = [step for _, step in sorted(found, key=itemgetter(0))]
    if old < (5 if op == "Reshape" else 6) <= new:
        steps.append(lambda site: site.drop("consumed_inputs"))
    return tuple(steps)


def _refusal(cause: str) -> Step:
    return lambda site: site.refuse(cause)


def _defaults(**values: float) -> Step:
    """Spell out the old defaults, as the new ones differ."""
    return lambda site: site.set(
        **{name: site.value(name, old) for name, old in values.items() if None in site.values(name)}
    )


def _whole_power(site: Site) -> None:
    if (power := site.value("p", 2)) != int(power):
        site.refuse("its p is not a whole number")
    site.set(p=int(power))


def _align(site: Site, axis: int) -> None:
    """Make the second input start at `axis` of the first, under numpy's broadcasting."""
    first, second = site.rank(0), site.rank(1)
    if first is None or second is None:
        site.refuse("the ranks of its inputs are not known")
    if second and (axes := list(range(second, first - axis % max(first, 1)))):
        if site.version < 13:
            site.set_input(1, site.add("Unsqueeze", site.node.input[1], axes=axes))
        else:
            site.set_input(1, site.add("Unsqueeze", site.node.input[1], site.constant(axes)))


def _broadcast(site: Site) -> None:
    if (axis := site.pop("axis")) is not None and site.value("broadcast"):
        _align(site, axis)
    site.drop("broadcast")


def _slope_per_channel(site: Site) -> None:
    if site.rank(1) in (None, 1) and site.size(1, 0) != 1 and site.rank(0) != 1:
        _align(site, 1)


def _test_mode(site: Site) -> None:
    trains = site.node.op_type == "BatchNormalization" and any(site.node.output[1:])
    if bool(site.pop("is_test")) == trains:
        site.refuse("opset 7 cannot express its is_test")


def _spatial(site: Site) -> None:
    if not site.pop("spatial", 1):
        site.refuse("opset 9 has nothing like spatial=0")


def _training_mode(site: Site) -> None:
    if site.is_read(3) or site.is_read(4):
        site.refuse("its saved mean or variance is read, and opset 14 has neither")
    if any(site.node.output[1:]):
        site.set(training_mode=1)
        site.node.output[1:] = [name or site.fresh("running") for name in [*site.node.output, ""][1:3]]
    else:
        del site.node.output[1:]


def _mask(site: Site) -> None:
    if site.is_read(1):
        site.refuse("its mask is read, which has no defined contents before opset 12")
    del site.node.output[1:]


def _upsample_scales(site: Site) -> None:
    site.set(scales=[1.0, 1.0, site.pop("height_scale"), site.pop("width_scale")])
    if b"bilinear" in site.values("mode"):
        site.set(mode=site.value("mode").removeprefix(b"bi"))


def _succeed(site: Site) -> None:
    site.node.op_type = _SUCCESSORS[site.node.op_type]


def _resize_coordinates(site: Site) -> None:
    data, scales = site.node.input
    region = site.constant([], "float32") if site.version < 13 else ""
    site.node.input[:] = [data, region, scales]
    site.set(coordinate_transformation_mode="asymmetric")
    if set(site.values("mode")) == {b"linear"}:
        return
    # The nearest element was found by rounding down on an axis that grows, and up on one that shrinks.
    known = [1] if site.original.op_type == "Upsample" else site.contents(1)
    grows, shrinks = (True, True) if known is None else (max(known) > 1, min(known) < 1)
    site.set(nearest_mode="ceil" if shrinks and not grows else "floor")
    if grows and shrinks and site.value("mode", b"nearest") == b"nearest":
        if known is None:
            site.refuse("its scales are not known, and it rounds up or down by them")
        if max(known) < 2:  # growing alone might keep the shape, and onnxruntime then only copies
            site.refuse(
                "it shrinks one axis and less than doubles another, which no later Resize rounds alike"
            )
        up, down = (site.constant([pick(each, 1) for each in known], "float32") for pick in (max, min))
        site.set_input(2, up)
        site.follow("Resize", region, down, coordinate_transformation_mode="asymmetric", nearest_mode="ceil")


def _resize_inputs(site: Site) -> None:
    if b"tf_half_pixel_for_nn" in site.values("coordinate_transformation_mode"):
        site.refuse("opset 13 has nothing like tf_half_pixel_for_nn")
    # Of scales and sizes, the unused one was an empty tensor, and is now left out.
    if site.has_input(3) and site.size(3, 0) != 0:
        site.set_input(2, "")
    else:
        del site.node.input[3:]


def _slice(site: Site) -> None:
    for slot, name in enumerate(("starts", "ends", "axes"), 1):
        site.move(name, slot)


def _clip(site: Site) -> None:
    is_wide = site.dtype(0) == "float64"  # a bound that is left out is now that of the input's type
    for slot, name, bound in ((1, "min", -_FLOAT_MAX), (2, "max", _FLOAT_MAX)):
        site.move(name, slot, None, bound if is_wide or site.is_reference(name) else None)


def _pad(site: Site) -> None:
    site.move("pads", 1)
    if all(repr(value) == "0.0" for value in site.values("value", 0.0)):
        site.drop("value")
    site.move("value", 2, None, 0.0 if site.is_reference("value") else None)


def _axes(site: Site) -> None:
    if site.node.op_type != "Unsqueeze" and all(value in (None, []) for value in site.values("axes")):
        site.drop("axes")
    site.move("axes", 1)


def _softmax(site: Site) -> None:
    """It worked on all the axes from `axis` on, as if they were one."""
    last = (-1,) if (rank := site.rank(0)) is None else (-1, rank - 1)
    if all(axis in last for axis in site.values("axis", 1)):
        return
    data = site.node.input[0]
    site.set_input(0, site.add("Flatten", data))
    if (axis := site.attribute("axis")) is not None:
        site.before[-1].attribute.append(axis)
    site.set(axis=-1)
    site.follow("Reshape", site.add("Shape", data), **({"allowzero": 1} if site.version >= 14 else {}))


def _floats_only(site: Site) -> None:
    if "int" in (site.dtype(0) or ""):
        site.refuse("the operator no longer takes integers")


def _equal_parts(site: Site) -> None:
    if not site.has_input(1):
        del site.node.input[1:]
        site.set(num_outputs=len(site.node.output))


def _quantize_integers(site: Site) -> None:
    if site.version < 23 and site.dtype(0) == "int32":  # until then the scale must have the input's type
        site.set_input(0, site.add("Cast", site.node.input[0], to=TensorProto.FLOAT))


def _grid_mode(site: Site) -> None:
    if not set(site.values("mode")) <= {None, b"nearest"}:
        site.set(mode=site.value("mode", b"bilinear").removeprefix(b"bi"))


def _scales_per_channel(site: Site) -> None:
    """Scale and bias had one element per group."""
    groups = site.value("num_groups")
    channels = site.add("Shape", site.node.input[0], start=1, end=2)
    members = site.add("Div", channels, site.constant([groups]))
    rows, flat = site.constant([groups, -1]), site.constant([-1])
    for slot in (1, 2):
        spread = site.add("Expand", site.add("Reshape", site.node.input[slot], rows), members)
        site.set_input(slot, site.add("Reshape", spread, flat))
    if site.dtype(0) == "float64":
        site.set(stash_type=TensorProto.DOUBLE)


def _saturation(site: Site) -> None:
    if site.node.op_type == "Cast":
        is_hit = not {TensorProto.FLOAT8E4M3FNUZ, TensorProto.FLOAT8E5M2FNUZ}.isdisjoint(site.values("to"))
    else:
        is_hit = (site.dtype(1) or "").endswith("fnuz")
    if is_hit and any(site.values("saturate", 1)):
        site.refuse("from opset 24 on it turns infinity into the largest number instead of NaN")


def _short_mask(site: Site) -> None:
    if site.has_input(3) and site.size(3, -1) == 1 and (site.size(1, -2) != 1 or site.has_input(4)):
        site.refuse("from opset 24 on the last axis of its mask is padded instead of broadcast")


def _split_sizes(site: Site) -> None:
    if site.has_input(1):
        site.refuse("opset 2 takes no sizes as an input")


_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod SumSquare"
_EXPERIMENTS = "Affine ConstantFill Crop DynamicSlice GivenTensorFill GRUUnit ImageScaler Scale"

STEPS: list[tuple[int, str, Step]] = [
    (2, "GlobalLpPool LpPool", _whole_power),
    (2, "Pad", _refusal("opset 1 gives two different orders for its paddings")),
    (2, "Split", _split_sizes),
    (4, "Concat", _defaults(axis=1)),
    (5, "Reshape", lambda site: site.move("shape", 1)),
    (6, "Cast", lambda site: site.set(to=TensorProto.DataType.Value(site.value("to").decode().upper()))),
    (6, "Selu", _defaults(alpha=1.6732, gamma=1.0507)),
    (6, "Tile", _refusal("its inputs have another meaning from opset 6 on")),
    (7, "Add And Div Equal Greater Less Mul Or Pow Sub Xor", _broadcast),
    (7, "BatchNormalization Dropout", _test_mode),
    (7, "Gemm", lambda site: site.drop("broadcast")),
    (7, "GRU LSTM RNN", lambda site: site.drop("output_sequence")),
    (7, "PRelu", _slope_per_channel),
    (7, "Upsample", _upsample_scales),
    (9, "BatchNormalization", _spatial),
    (9, "Scan", _refusal("from opset 9 on it has no batch axis")),
    (9, "Upsample", lambda site: site.move("scales", 1, "float32")),
    (10, f"{_EXPERIMENTS} ParametricSoftplus ScaledTanh", _refusal("the operator was withdrawn")),
    (10, "Dropout", _mask),
    (10, "Slice", _slice),
    (10, "TopK", lambda site: site.set_input(1, site.constant([site.pop("k")]))),
    (10, "Upsample", _succeed),
    (11, "Clip", _clip),
    (11, "Pad", _pad),
    (11, "Resize", _resize_coordinates),
    (11, "Scatter", _succeed),
    (12, "Dropout", _mask),
    (
        12,
        "Dropout",
        lambda site: site.move("ratio", 1, "float32", 0.5 if site.is_reference("ratio") else None),
    ),
    (13, "Erf", _floats_only),
    (13, "Hardmax LogSoftmax Softmax", _softmax),
    (13, "ReduceSum Squeeze Unsqueeze", _axes),
    (13, "Resize", _resize_inputs),
    (13, "Split", lambda site: site.move("split", 1)),
    (14, "BatchNormalization", _training_mode),
    (16, "RoiAlign", lambda site: site.set(coordinate_transformation_mode="output_half_pixel")),
    (18, " ".join(f"Reduce{kind}" for kind in _REDUCTIONS.split()), _axes),
    (18, "Split", _equal_parts),
    (19, "QuantizeLinear", _quantize_integers),
    (20, "DFT", lambda site: site.move("axis", 2, default=1)),
    (20, "GridSample", _grid_mode),
    (21, "GroupNormalization", _scales_per_channel),
    (24, "Attention", _short_mask),
    (24, "Cast CastLike", _saturation),
    (28, "ReduceLogSum ReduceLogSumExp", _floats_only),
    (29, "HammingWindow", lambda site: site.set(alpha=25 / 46, beta=21 / 46)),
]
"""The opset that brought a change, the operators that it touched, and the step across it."""
