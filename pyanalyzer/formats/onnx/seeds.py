"""Give the random nodes of two models the same seeds, so that their outputs can be compared."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple
from zlib import crc32

from onnx import helper

from pyanalyzer.formats.onnx.bodies import Bodies
from pyanalyzer.formats.onnx.protos import NodeProto
from pyanalyzer.formats.protobuf import remove_items

_SEED_TYPES: dict[str, type[float] | type[int]] = {
    "Bernoulli": float,
    "Multinomial": float,
    "RandomNormal": float,
    "RandomNormalLike": float,
    "RandomUniform": float,
    "RandomUniformLike": float,
    "Dropout": int,
    "com.microsoft.BiasDropout": int,
    "com.microsoft.BitmaskBiasDropout": int,
    "com.microsoft.BitmaskDropout": int,
}
_SEEDS = 2**24
"""The number of different seeds. A float attribute holds every integer below this exactly."""


class Draw(NamedTuple):
    """A random node, known by what edits leave alone: its operator and the name of its output."""

    op: str
    output: str


def random_nodes(bodies: Bodies) -> Iterator[tuple[Draw, NodeProto]]:
    """Yield each node that may draw random numbers."""
    for body in bodies.all():
        for node, op in zip(body.nodes, body.ops, strict=True):
            # A Dropout draws only if it has a training_mode, its third input.
            if op in _SEED_TYPES and node.output and (op != "Dropout" or len(node.input) > 2):
                yield Draw(op, node.output[0]), node


def seed_like(original: Bodies, copy: Bodies) -> bool:
    """Seed the random nodes of `copy` in place, each like the same node of the original.

    Different nodes get different seeds, or merging two of them would go unnoticed. A node whose output
    was renamed is paired with the next one that is missing. Returns False if there was such a guess.
    """
    nodes = list(random_nodes(copy))
    old = [draw for draw, _ in random_nodes(original)]
    new = {draw for draw, _ in nodes}
    missing = [draw for draw in old if draw not in new]
    is_sure = not missing or new.issubset(old)
    for draw, node in nodes:
        if any(each.name == "seed" and not each.ref_attr_name for each in node.attribute):
            continue
        counterpart = draw
        if draw not in old and (same_operator := [each for each in missing if each.op == draw.op]):
            counterpart = same_operator[0]
            missing.remove(counterpart)
        seed_type = _SEED_TYPES[draw.op]
        seed = seed_type(crc32(repr(counterpart.output).encode()) % _SEEDS)
        remove_items(node.attribute, [i for i, each in enumerate(node.attribute) if each.name == "seed"])
        node.attribute.append(helper.make_attribute("seed", seed))
    return is_sure
