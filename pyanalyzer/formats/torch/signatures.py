"""What the entries of an exported program's signature mean for its facts."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pyanalyzer.formats.torch.program import Signature, Storage

CALLER_OUTPUTS = ("user_output", "loss_output")
_WEIGHTS = ("parameter", "buffer", "tensor_constant", "constant_tensor", "custom_obj")


class Entry(NamedTuple):
    """`value` is None for a literal. `target` is a weight's path, or the input that an output updates."""

    kind: str
    value: str | None
    target: str | None


def signature_of(
    inputs: Iterable[Entry],
    outputs: Iterable[Entry],
    named: Iterable[str],
    storages: Mapping[str, Storage],
    ranges: dict[str, tuple[float, float]],
) -> Signature:
    """`named` are the values at the borders of modules whose signatures were preserved."""
    signature, holders = Signature(pinned=list(named), ranges=ranges), {}
    for kind, value, target in inputs:
        if value is not None:
            holders[kind in _WEIGHTS, target or value] = value
            (signature.weights if kind in _WEIGHTS else signature.inputs).append(value)
            # A caller can read a buffer, so it stays even if the program does not use it.
            signature.pinned += [value] * (kind in ("buffer", "custom_obj"))
            if target and target in storages:
                signature.storages[value] = storages[target]
    for kind, value, target in outputs:
        if value is not None:
            (signature.outputs if kind in CALLER_OUTPUTS else signature.pinned).append(value)
        if target and (holder := holders.get(("user_input" not in kind, target))):
            signature.pinned.append(holder)
            signature.updated += [holder] * kind.endswith("mutation")
    return signature
