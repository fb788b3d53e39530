"""Build the Data ops that stand for values which become inputs of a GE graph."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from pyanalyzer.core.edits import ValueType
from pyanalyzer.formats.ge.descriptors import set_type
from pyanalyzer.formats.ge.facts import GeFacts
from pyanalyzer.formats.protobuf import remove_items
from pyanalyzer.util.names import fresh_name

_OF_THE_OLD_PRODUCER = ("reuse_input", "reuse_input_index")
"""The fields and attributes of a descriptor that make it an alias of one of its node's inputs."""


def data_ops(export: GeFacts, types: Mapping[int, ValueType], removed: Collection[int]) -> dict[int, Any]:
    """Build an op for each value. It has the name of the value's producer, if that is among the `removed`."""
    taken = {name for name, node in export.root.nodes.items() if node.id not in removed}
    ops = {}
    for position, (value, type) in enumerate(types.items()):
        producer = export.producer(value)
        port = value - producer.first_value
        op = producer.proto.__class__(type="Data", stream_id=producer.proto.stream_id)
        is_name_free = port == 0 and producer.proto.name not in taken
        op.name = fresh_name(producer.proto.name if is_name_free else f"{producer.proto.name}_{port}", taken)
        # This index lies beyond those of the old inputs. The editor then closes the gap.
        op.attr.add(key="index").value.i = 2**31 + position
        descriptor = op.output_desc.add()
        descriptor.CopyFrom(producer.proto.output_desc[port])
        for field in _OF_THE_OLD_PRODUCER:
            descriptor.ClearField(field)
        stale = {index for index, entry in enumerate(descriptor.attr) if entry.key in _OF_THE_OLD_PRODUCER}
        remove_items(descriptor.attr, stale)
        set_type(descriptor, type)
        op.input_desc.append(descriptor)
        ops[value] = op
    return ops
