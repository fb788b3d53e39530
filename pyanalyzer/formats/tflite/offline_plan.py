"""Reads and writes the offline plan, which is an entry of a model's metadata."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from struct import pack, unpack_from
from typing import NamedTuple

from pyanalyzer.errors import InputError
from pyanalyzer.formats.tflite.network import MAIN_GRAPH, Network
from pyanalyzer.formats.tflite.tables import text_of

PLAN_ENTRY = b"OfflineMemoryAllocation"
KERNELS_ENTRY = b"pyanalyzer.in_place_kernels"
"""Our own entry, which the runtime ignores. It has a line for each kernel that `--in-place` named."""
_LEFT_TO_RUNTIME = -1
_VERSION, _HEADER_BYTES = 0, 12
_MOST_OFFSET = 2**31 - 1


class OfflinePlan(NamedTuple):
    """The plan that a file holds."""

    offsets: Mapping[int, int]
    """By tensor. Those that are left to the runtime have none."""
    faults: Sequence[str]
    """Why it cannot be read as a plan for this model, in words that can follow "the plan"."""
    in_place_kernels: Sequence[str]


def read_offline_plan(network: Network) -> OfflinePlan | None:
    """Return the plan that the runtime would use, which is the last one, or None if there is none."""
    plans, count = _entries(network, PLAN_ENTRY), len(network.tensors)
    if not plans:
        return None
    for plan in plans:  # the runtime checks the count of each
        if len(plan) < _HEADER_BYTES:
            return OfflinePlan({}, ["is cut short"], ())
        if (listed := unpack_from("<3i", plan)[2]) != count:
            return OfflinePlan({}, [f"lists {listed:,} tensors, and the model has {count:,}"], ())
    if len(plans[-1]) < _HEADER_BYTES + 4 * count:
        return OfflinePlan({}, ["is cut short"], ())
    offsets, faults = {}, []
    for tensor, offset in enumerate(unpack_from(f"<{count}i", plans[-1], _HEADER_BYTES)):
        if offset >= 0:
            offsets[tensor] = offset
        elif offset != _LEFT_TO_RUNTIME:
            faults.append(f"puts {network.described(tensor)} at {offset:,}, before the arena")
    for entry, variable in shadowing_entries(network).items():
        if entry in offsets and variable not in offsets:
            faults.append(
                f"gives {network.described(entry)} an offset, so the runtime leaves "
                f"{network.described(variable)} without memory"
            )
    kernels = [line for entry in _entries(network, KERNELS_ENTRY) for line in text_of(entry).splitlines()]
    return OfflinePlan(offsets, faults, kernels)


def shadowing_entries(network: Network) -> dict[int, int]:
    """Find the entries that must be left to the runtime for the sake of a variable, each with that variable.

    To see whether a variable has an offset, the runtime takes its index within its own subgraph for one
    into the whole plan.
    """
    inner = (variable for variable in sorted(network.variables) if network.graph_of[variable] != MAIN_GRAPH)
    return {variable - network.first_tensor[network.graph_of[variable]]: variable for variable in inner}


def _entries(network: Network, name: bytes) -> list[bytes]:
    entries = [entry for entry in network.root["metadata"] if entry["name"] == name]
    return [bytes(network.buffer_data(entry["buffer"])) for entry in entries]


def plan_entries(
    offsets: Sequence[int | None], graph_count: int, kernels: Sequence[str]
) -> dict[bytes, bytes]:
    """Make the metadata for the offset of each tensor. None leaves a tensor to the runtime."""
    numbers = [_LEFT_TO_RUNTIME if offset is None else offset for offset in offsets]
    if max(numbers, default=0) > _MOST_OFFSET:
        raise InputError("an offline plan cannot hold offsets of 2 GiB or more")
    entries = {PLAN_ENTRY: pack(f"<{3 + len(numbers)}i", _VERSION, graph_count, len(numbers), *numbers)}
    if kernels:
        entries[KERNELS_ENTRY] = "\n".join(kernels).encode()
    return entries
