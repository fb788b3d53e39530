"""Interpret the signature of an exported program: which values are inputs, outputs, weights or updates."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from pyanalyzer.formats.torch.program import Signature, Storage, without

T = TypeVar("T")
_USER_INPUT_KINDS = ("user_input", "constant_input")
_USER_OUTPUT_KINDS = ("user_output", "loss_output")
# A file says tensor_constant where a program in memory says constant_tensor.
_WEIGHT_KINDS = ("parameter", "buffer", "tensor_constant", "constant_tensor", "custom_obj")
# A caller can read these, so they stay even if the program does not use them.
_STATE_KINDS = ("buffer", "custom_obj")


class SignatureEntry(NamedTuple):
    """One input or output of an exported program."""

    kind: str
    """torch's InputKind or OutputKind, in lower case."""
    value: str | None
    """The name of its value, or None for a literal."""
    target: str | None
    """For an input, the path of its weight. For an output, what it updates or is the gradient of."""

    @property
    def is_user_output(self) -> bool:
        """Whether the caller is given this output."""
        return self.kind in _USER_OUTPUT_KINDS


def signature_of(
    inputs: Iterable[SignatureEntry],
    outputs: Iterable[SignatureEntry],
    *,
    preserved: Iterable[str],
    storages: Mapping[str, Storage],
    ranges: dict[str, tuple[float, float]],
) -> Signature:
    """Sort the values of the main graph by what they are to a caller.

    `preserved` are the inputs and outputs of the submodules whose signatures export was asked to keep.
    `storages` goes by the paths of the weights.
    """
    signature = Signature(pinned=list(preserved), ranges=ranges)
    weights_by_target = {}
    inputs_by_target = {}
    for kind, value, target in inputs:
        if value is None:
            continue
        if kind in _WEIGHT_KINDS:
            weights_by_target[target or value] = value
            signature.weights.append(value)
            signature.weight_paths[value] = target or value
        else:
            inputs_by_target[target or value] = value
            signature.inputs.append(value)
        if kind in _STATE_KINDS:
            signature.pinned.append(value)
        if target and target in storages:
            signature.storages[value] = storages[target]
    for kind, value, target in outputs:
        if value is not None:
            if kind in _USER_OUTPUT_KINDS:
                signature.outputs.append(value)
            else:
                signature.pinned.append(value)
        by_target = inputs_by_target if "user_input" in kind else weights_by_target
        if target and target in by_target:
            signature.pinned.append(by_target[target])
            if kind.endswith("mutation"):
                signature.updated.append(by_target[target])
                if value is not None:
                    signature.new_contents[by_target[target]] = value
    return signature


def call_arguments(inputs: Iterable[SignatureEntry], new_inputs: Sequence[str]) -> list[str]:
    """Name the arguments of a plain positional call: those of `inputs` that a caller gives, then the new."""
    given = [entry for entry in inputs if entry.kind in _USER_INPUT_KINDS]
    return [*(entry.value or f"literal_{position}" for position, entry in enumerate(given)), *new_inputs]


def replace_user_outputs(items: Iterable[T], outputs: Sequence[SignatureEntry], new: Iterable[T]) -> list[T]:
    """In a list with one item for each of `outputs`, put `new` in place of those of the user outputs."""
    positions = {position for position, entry in enumerate(outputs) if entry.is_user_output}
    result = without(items, positions)
    start = min(positions, default=len(result))
    result[start:start] = new
    return result
