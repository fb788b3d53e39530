"""What a node needs to keep its meaning across each version of its operator.

A version that is not listed only adds types, or options whose defaults do what was done before.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from onnx import defs

from pyanalyzer.formats.onnx.opset_sites import Site, Step
from pyanalyzer.formats.onnx.protos import TensorProto

NEWEST = 29
"""The last opset whose changes are covered here."""

_FLOAT_MAX = 3.4028234663852886e38
_SUCCESSORS = {"Upsample": "Resize", "Scatter": "ScatterElements"}


class _OperatorChange(NamedTuple):
    """A change that one opset made to some operators, and the step that takes a node across it."""

    opset: int
    ops: str
    """Their names, separated by spaces."""
    step: Step


@cache
def steps_between(op: str, old: int, new: int) -> tuple[Step, ...]:
    """List, in order, the steps that take a node of `op` from the opset `old` to the opset `new`."""
    if "." in op or old == new:  # only the default domain is converted
        return ()
    if defs.has(op, new) and not defs.has(op, old):
        return (_refusal(f"opset {old} has no such operator, so it may mean something else"),)
    if op in _SUCCESSORS and defs.has(op, old) and defs.get_schema(op, old).deprecated:
        return (_refusal(f"opset {old} no longer has this operator"),)
    successor = _SUCCESSORS.get(op, op)
    if (
        new > NEWEST
        and defs.has(op, new)
        and defs.get_schema(successor, new).since_version > max(old, NEWEST)
    ):
        return (_refusal(f"changes of operators are only known up to opset {NEWEST}"),)
    steps = [
        change.step
        for change in sorted(_CHANGES, key=lambda change: change.opset)
        if old < change.opset <= new and {op, successor} & set(change.ops.split())
    ]
    consumed_inputs_removed = 5 if op == "Reshape" else 6
    if old < consumed_inputs_removed <= new:
        steps.append(lambda site: site.drop("consumed_inputs"))
    return tuple(steps)


def _refusal(cause: str) -> Step:
    """Make a step for a change that no node can be taken across."""
    return lambda site: site.refuse(cause)


def _old_defaults(**defaults: float) -> Step:
    """Make a step that writes out the old defaults of attributes, since the new ones differ."""

    def step(site: Site) -> None:
        for name, default in defaults.items():
            if None in site.values(name):
                site.set(**{name: site.value(name, default)})

    return step


def _whole_power(site: Site) -> None:
    """The attribute p was a float, and becomes an integer."""
    if (power := site.value("p", 2)) != int(power):
        site.refuse("its p is not a whole number")
    site.set(p=int(power))


def _align_second_input(site: Site, axis: int) -> None:
    """Add trailing axes to the second input, so that it broadcasts from `axis` of the first."""
    first_rank, second_rank = site.rank(0), site.rank(1)
    if first_rank is None or second_rank is None:
        site.refuse("the ranks of its inputs are not known")
    needed_rank = first_rank - axis % max(first_rank, 1)
    if second_rank == 0 or second_rank >= needed_rank:
        return
    new_axes = list(range(second_rank, needed_rank))
    if site.version < 13:
        site.set_input(1, site.add_before("Unsqueeze", site.node.input[1], axes=new_axes))
    else:
        site.set_input(1, site.add_before("Unsqueeze", site.node.input[1], site.constant(new_axes)))


def _broadcast(site: Site) -> None:
    """numpy's broadcasting replaces the attributes broadcast and axis."""
    if (axis := site.pop("axis")) is not None and site.value("broadcast"):
        _align_second_input(site, axis)
    site.drop("broadcast")


def _slope_per_channel(site: Site) -> None:
    """A slope with one axis applied to the channels, and is now broadcast from the last axis."""
    if site.rank(1) in (None, 1) and site.size(1, 0) != 1 and site.rank(0) != 1:
        _align_second_input(site, 1)


def _test_mode(site: Site) -> None:
    """The attribute is_test goes. The outputs of a node then tell whether it trains."""
    trains = site.node.op_type == "BatchNormalization" and any(site.node.output[1:])
    if bool(site.pop("is_test")) == trains:
        site.refuse("opset 7 cannot express its is_test")


def _spatial(site: Site) -> None:
    """The attribute spatial goes, and statistics are always per channel."""
    if not site.pop("spatial", 1):
        site.refuse("opset 9 has nothing like spatial=0")


def _training_mode(site: Site) -> None:
    """An attribute now says whether the node trains, and it then has exactly three outputs."""
    if site.is_read(3) or site.is_read(4):
        site.refuse("its saved mean or variance is read, and opset 14 has neither")
    if any(site.node.output[1:]):
        site.set(training_mode=1)
        mean, variance = [*site.node.output, ""][1:3]
        site.node.output[1:] = [mean or site.new_value("running"), variance or site.new_value("running")]
    else:
        del site.node.output[1:]


def _drop_mask(site: Site) -> None:
    """Drop the mask of a Dropout, whose type and meaning change."""
    if site.is_read(1):
        site.refuse("its mask is read, which has no defined contents before opset 12")
    del site.node.output[1:]


def _upsample_scales(site: Site) -> None:
    """One list of scales replaces those of the height and the width, and a mode is renamed."""
    site.set(scales=[1.0, 1.0, site.pop("height_scale"), site.pop("width_scale")])
    if b"bilinear" in site.values("mode"):
        site.set(mode=site.value("mode").removeprefix(b"bi"))


def _use_successor(site: Site) -> None:
    """Replace a deprecated operator by its successor."""
    site.node.op_type = _SUCCESSORS[site.node.op_type]


def _resize_coordinates(site: Site) -> None:
    """Resize gets a region of interest, and attributes whose defaults differ from what it did before."""
    data, scales = site.node.input
    region = site.constant([], "float32") if site.version < 13 else ""
    site.node.input[:] = [data, region, scales]
    site.set(coordinate_transformation_mode="asymmetric")
    if set(site.values("mode")) != {b"linear"}:
        _keep_nearest_rounding(site, region)


def _keep_nearest_rounding(site: Site, region: str) -> None:
    """The nearest element was found by rounding down on an axis that grows, and up on one that shrinks."""
    if site.original.op_type == "Upsample":  # it cannot shrink
        site.set(nearest_mode="floor")
        return
    scales = site.contents(1)
    may_grow = scales is None or max(scales) > 1
    may_shrink = scales is None or min(scales) < 1
    site.set(nearest_mode="ceil" if may_shrink and not may_grow else "floor")
    if not (may_grow and may_shrink) or site.value("mode", b"nearest") != b"nearest":
        return
    if scales is None:
        site.refuse("its scales are not known, and it rounds up or down by them")
    if max(scales) < 2:  # growing alone might keep the shape, and onnxruntime then only copies
        site.refuse("it shrinks one axis and less than doubles another, which no later Resize rounds alike")
    # One Resize has one way to round, so this one grows, and a second one shrinks.
    growing = site.constant([max(scale, 1) for scale in scales], "float32")
    shrinking = site.constant([min(scale, 1) for scale in scales], "float32")
    site.set_input(2, growing)
    site.add_after(
        "Resize", region, shrinking, coordinate_transformation_mode="asymmetric", nearest_mode="ceil"
    )


def _resize_inputs(site: Site) -> None:
    """Of scales and sizes, the unused one was an empty tensor, and is now left out."""
    if b"tf_half_pixel_for_nn" in site.values("coordinate_transformation_mode"):
        site.refuse("opset 13 has nothing like tf_half_pixel_for_nn")
    if site.has_input(3) and site.size(3, 0) != 0:
        site.set_input(2, "")
    else:
        del site.node.input[3:]


def _slice(site: Site) -> None:
    """The bounds and the axes become inputs."""
    site.attribute_to_input("starts", slot=1)
    site.attribute_to_input("ends", slot=2)
    site.attribute_to_input("axes", slot=3)


def _clip(site: Site) -> None:
    """The bounds become inputs. A missing one was float32's limit, and is now that of the input's type."""
    is_wider = site.dtype(0) == "float64"
    for slot, name, limit in ((1, "min", -_FLOAT_MAX), (2, "max", _FLOAT_MAX)):
        default = limit if is_wider or site.is_reference(name) else None
        site.attribute_to_input(name, slot=slot, dtype=None, default=default)


def _pad(site: Site) -> None:
    """The pads and the value to pad with become inputs."""
    site.attribute_to_input("pads", slot=1)
    if all(repr(value) == "0.0" for value in site.values("value", 0.0)):  # repr tells 0.0 from -0.0
        site.drop("value")
    site.attribute_to_input("value", slot=2, dtype=None, default=0.0 if site.is_reference("value") else None)


def _dropout_ratio(site: Site) -> None:
    """The ratio becomes an input."""
    site.attribute_to_input(
        "ratio", slot=1, dtype="float32", default=0.5 if site.is_reference("ratio") else None
    )


def _axes_to_input(site: Site) -> None:
    """The axes become an input. An empty list meant all axes, and so is left out."""
    if site.node.op_type != "Unsqueeze" and all(value in (None, []) for value in site.values("axes")):
        site.drop("axes")
    site.attribute_to_input("axes", slot=1)


def _softmax(site: Site) -> None:
    """The operator worked on all the axes from `axis` on, as if they were one, and now works on one axis."""
    rank = site.rank(0)
    last_axis = (-1,) if rank is None else (-1, rank - 1)
    if all(axis in last_axis for axis in site.values("axis", 1)):
        return
    data = site.node.input[0]
    site.set_input(0, site.add_before("Flatten", data))
    if (axis := site.attribute("axis")) is not None:
        flatten = site.before[-1]
        flatten.attribute.append(axis)
    site.set(axis=-1)
    shape = site.add_before("Shape", data)
    if site.version >= 14:
        site.add_after("Reshape", shape, allowzero=1)
    else:
        site.add_after("Reshape", shape)


def _floats_only(site: Site) -> None:
    """Refuse integers, which the operator no longer takes."""
    if "int" in (site.dtype(0) or ""):
        site.refuse("the operator no longer takes integers")


def _equal_parts(site: Site) -> None:
    """A Split with no sizes must now state the number of its outputs."""
    if not site.has_input(1):
        del site.node.input[1:]
        site.set(num_outputs=len(site.node.output))


def _quantize_integers(site: Site) -> None:
    """Cast an int32 input to float. Until opset 23, the scale must now have the input's type."""
    if site.version < 23 and site.dtype(0) == "int32":
        site.set_input(0, site.add_before("Cast", site.node.input[0], to=TensorProto.FLOAT))


def _grid_mode(site: Site) -> None:
    """The modes bilinear and bicubic are renamed linear and cubic."""
    if not set(site.values("mode")) <= {None, b"nearest"}:
        site.set(mode=site.value("mode", b"bilinear").removeprefix(b"bi"))


def _scales_per_channel(site: Site) -> None:
    """The scale and the bias had one element per group, and now have one per channel."""
    groups = site.value("num_groups")
    channels = site.add_before("Shape", site.node.input[0], start=1, end=2)
    members = site.add_before("Div", channels, site.constant([groups]))
    rows, flat = site.constant([groups, -1]), site.constant([-1])
    for slot in (1, 2):
        spread = site.add_before("Expand", site.add_before("Reshape", site.node.input[slot], rows), members)
        site.set_input(slot, site.add_before("Reshape", spread, flat))
    if site.dtype(0) == "float64":
        site.set(stash_type=TensorProto.DOUBLE)


def _saturation(site: Site) -> None:
    """Refuse a saturating cast to a float8 type that has no infinity, since its result changes."""
    if site.node.op_type == "Cast":
        casts_to_fnuz = not {TensorProto.FLOAT8E4M3FNUZ, TensorProto.FLOAT8E5M2FNUZ}.isdisjoint(
            site.values("to")
        )
    else:
        casts_to_fnuz = (site.dtype(1) or "").endswith("fnuz")
    if casts_to_fnuz and any(site.values("saturate", 1)):
        site.refuse("from opset 24 on it turns infinity into the largest number instead of NaN")


def _broadcast_mask(site: Site) -> None:
    """Refuse a mask that relies on broadcasting along its last axis."""
    if site.has_input(3) and site.size(3, -1) == 1 and (site.size(1, -2) != 1 or site.has_input(4)):
        site.refuse("from opset 24 on the last axis of its mask is padded instead of broadcast")


def _split_sizes(site: Site) -> None:
    """Refuse sizes that are given as an input, which opset 2 takes only as an attribute."""
    if site.has_input(1):
        site.refuse("opset 2 takes no sizes as an input")


_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod SumSquare"
_EXPERIMENTS = "Affine ConstantFill Crop DynamicSlice GivenTensorFill GRUUnit ImageScaler Scale"

_CHANGES = [
    _OperatorChange(2, "GlobalLpPool LpPool", _whole_power),
    _OperatorChange(2, "Pad", _refusal("opset 1 gives two different orders for its paddings")),
    _OperatorChange(2, "Split", _split_sizes),
    _OperatorChange(4, "Concat", _old_defaults(axis=1)),
    _OperatorChange(5, "Reshape", lambda site: site.attribute_to_input("shape", slot=1)),
    _OperatorChange(
        6, "Cast", lambda site: site.set(to=TensorProto.DataType.Value(site.value("to").decode().upper()))
    ),
    _OperatorChange(6, "Selu", _old_defaults(alpha=1.6732, gamma=1.0507)),
    _OperatorChange(6, "Tile", _refusal("its inputs have another meaning from opset 6 on")),
    _OperatorChange(7, "Add And Div Equal Greater Less Mul Or Pow Sub Xor", _broadcast),
    _OperatorChange(7, "BatchNormalization Dropout", _test_mode),
    _OperatorChange(7, "Gemm", lambda site: site.drop("broadcast")),
    _OperatorChange(7, "GRU LSTM RNN", lambda site: site.drop("output_sequence")),
    _OperatorChange(7, "PRelu", _slope_per_channel),
    _OperatorChange(7, "Upsample", _upsample_scales),
    _OperatorChange(9, "BatchNormalization", _spatial),
    _OperatorChange(9, "Scan", _refusal("from opset 9 on it has no batch axis")),
    _OperatorChange(9, "Upsample", lambda site: site.attribute_to_input("scales", slot=1, dtype="float32")),
    _OperatorChange(
        10, f"{_EXPERIMENTS} ParametricSoftplus ScaledTanh", _refusal("the operator was withdrawn")
    ),
    _OperatorChange(10, "Dropout", _drop_mask),
    _OperatorChange(10, "Slice", _slice),
    _OperatorChange(10, "TopK", lambda site: site.set_input(1, site.constant([site.pop("k")]))),
    _OperatorChange(10, "Upsample", _use_successor),
    _OperatorChange(11, "Clip", _clip),
    _OperatorChange(11, "Pad", _pad),
    _OperatorChange(11, "Resize", _resize_coordinates),
    _OperatorChange(11, "Scatter", _use_successor),
    _OperatorChange(12, "Dropout", _drop_mask),
    _OperatorChange(12, "Dropout", _dropout_ratio),
    _OperatorChange(13, "Erf", _floats_only),
    _OperatorChange(13, "Hardmax LogSoftmax Softmax", _softmax),
    _OperatorChange(13, "ReduceSum Squeeze Unsqueeze", _axes_to_input),
    _OperatorChange(13, "Resize", _resize_inputs),
    _OperatorChange(13, "Split", lambda site: site.attribute_to_input("split", slot=1)),
    _OperatorChange(14, "BatchNormalization", _training_mode),
    _OperatorChange(
        16, "RoiAlign", lambda site: site.set(coordinate_transformation_mode="output_half_pixel")
    ),
    _OperatorChange(18, " ".join(f"Reduce{kind}" for kind in _REDUCTIONS.split()), _axes_to_input),
    _OperatorChange(18, "Split", _equal_parts),
    _OperatorChange(19, "QuantizeLinear", _quantize_integers),
    _OperatorChange(20, "DFT", lambda site: site.attribute_to_input("axis", slot=2, default=1)),
    _OperatorChange(20, "GridSample", _grid_mode),
    _OperatorChange(21, "GroupNormalization", _scales_per_channel),
    _OperatorChange(24, "Attention", _broadcast_mask),
    _OperatorChange(24, "Cast CastLike", _saturation),
    _OperatorChange(28, "ReduceLogSum ReduceLogSumExp", _floats_only),
    _OperatorChange(29, "HammingWindow", lambda site: site.set(alpha=25 / 46, beta=21 / 46)),
]
