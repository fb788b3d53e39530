"""What torch's schemas and tags say about an operator."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch

from pyanalyzer.formats.torch import private_api
from pyanalyzer.formats.torch.program import Ref

Arguments = Sequence[tuple[str, Any]]
"""The arguments of a call with their names, in the order of the schema."""

# In any other library, an operator may have an effect that its schema does not show.
_TRUSTED_NAMESPACES = ("aten", "prims", "quantized_decomposed", "dim_order_ops")
_COLLECTIVE_NAMESPACES = (
    "c10d",
    "_c10d_functional",
    "c10d_functional",
    "_c10d_functional_autograd",
    "symm_mem",
)
# An operator that is tagged as random draws nothing if one of these arguments is false or 0.
_RANDOM_SWITCHES = ("train", "training", "dropout_p", "dropout")
# Norms update their statistics, and their schemas do not say so.
_STATISTICS = ("running_mean", "running_var")
_STATISTICS_SWITCHES = ("training", "use_input_stats")
# These return a token, so their schemas look like those of pure operators.
_FUNCTIONAL_ASSERTIONS = ("aten::_functional_assert", "aten::_functional_sym_constrain_range")
# Torch specifies what the operators with these tags compute.
_SPECIFIED_TAGS = {torch.Tag.core, torch.Tag.pointwise, torch.Tag.view_copy}


@dataclass(frozen=True)
class Operator:
    """What an operator does to memory and to the world. A number stands for that position in `names`."""

    names: Sequence[str] = ()
    """The names of its arguments."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    writes: Sequence[int] = ()
    """The arguments that its schema says it writes."""
    statistics: Sequence[int] = ()
    """The arguments that it also writes while it trains."""
    aliases: Sequence[Sequence[int]] = ()
    """For each result, the arguments whose memory it is, or may be."""
    may_copy: bool = False
    """Whether a result that its schema calls a view may turn out to be a copy."""
    may_return_inputs: bool = False
    may_hide_alias: bool = False
    """Whether a result that its schema calls new may be an alias all the same."""
    function: str = ""
    """Its name without the overload, as in aten.add."""
    is_random: bool = False
    is_pure: bool = False
    has_effect: bool = False
    is_elementwise: bool = False

    def bind(self, positional: Sequence[Any], named: Mapping[str, Any]) -> Arguments:
        """Pair a call's arguments with their names. One left out is None, and any extra ones come last."""
        given = dict(zip(self.names, positional, strict=False)) | dict(named)
        in_schema = [(name, given.pop(name, None)) for name in self.names]
        extra_positional = [(str(i), positional[i]) for i in range(len(self.names), len(positional))]
        return in_schema + extra_positional + list(given.items())

    def written_arguments(self, arguments: Arguments) -> Sequence[int]:
        """List the arguments that a call writes."""
        if not self.statistics or self._is_switched_off(arguments, _STATISTICS_SWITCHES):
            return self.writes
        return sorted({*self.writes, *self.statistics})

    def aliased_arguments(self, port: int, port_count: int) -> Sequence[int]:
        """List the arguments whose memory the value at a port may be."""
        if port_count == 1:  # the value may be a tuple of all the results
            return [position for positions in self.aliases for position in positions]
        # A result that is a list gives several ports.
        return self.aliases[min(port, len(self.aliases) - 1)]

    def draws_random(self, arguments: Arguments) -> bool:
        """Say whether a call may advance the random generator."""
        return self.is_random and not self._is_switched_off(arguments, _RANDOM_SWITCHES)

    def _is_switched_off(self, arguments: Arguments, switches: Sequence[str]) -> bool:
        for name, argument in arguments:
            if name in switches:
                setting = self.defaults.get(name) if argument is None else argument
                if setting == 0 and not isinstance(setting, Ref):
                    return True
        return False


_known_operators: dict[str, Operator] = {}


def operator_of(op: str) -> Operator | None:
    """Describe an operator, or return None if torch has no schema for it.

    A miss is not cached, since a library that is loaded later may bring the schema.
    """
    if op not in _known_operators and (operator := _look_up(op)):
        _known_operators[op] = operator
    return _known_operators.get(op)


def _look_up(op: str) -> Operator | None:
    if match := re.fullmatch(r"(?:torch|Tensor)\.(\w+)", op):
        return _describe_python_function(match[1])
    if not re.fullmatch(r"\w+\.\w+\.\w+", op, re.ASCII):
        return None
    target: Any = torch.ops
    for part in op.split("."):
        target = getattr(target, part, None)
    return _describe_overload(target) if private_api.is_overload(target) else None


def _describe_overload(overload: Any) -> Operator:
    schema = private_api.schema_of(overload)
    tags = overload.tags
    names = [argument.name for argument in schema.arguments]
    annotations = {
        i: argument.alias_info for i, argument in enumerate(schema.arguments) if argument.alias_info
    }
    writes = [position for position, annotation in annotations.items() if annotation.is_write]
    has_effect = (
        overload.namespace in _COLLECTIVE_NAMESPACES
        or not (schema.returns or writes)
        or private_api.is_side_effectful(overload)
        or schema.name.startswith(_FUNCTIONAL_ASSERTIONS)
    )
    statistics = []
    if not re.search("functional|backward|no_training|no_update", schema.name):
        statistics = [position for position, name in enumerate(names) if name in _STATISTICS]
    return Operator(
        names=names,
        defaults={each.name: each.default_value for each in schema.arguments if each.has_default_value()},
        writes=writes,
        statistics=statistics,
        aliases=[_aliased_by(result.alias_info, annotations) for result in schema.returns],
        # A view that is made of other operators, as reshape is, may turn out to be a copy.
        may_copy=not writes and _is_composite(overload),
        may_return_inputs=torch.Tag.maybe_aliasing_or_mutating in tags and "running_mean" not in names,
        may_hide_alias=_may_hide_alias(overload),
        function=schema.name.replace("::", "."),
        is_random=torch.Tag.nondeterministic_seeded in tags,
        is_pure=overload.namespace in _TRUSTED_NAMESPACES and not has_effect,
        has_effect=has_effect,
        is_elementwise=torch.Tag.pointwise in tags and len(schema.returns) == 1 and not annotations,
    )


def _may_hide_alias(overload: Any) -> bool:
    """Say whether a tensor that the schema calls new could be an input, or a view of one.

    Autograd looks through an operator that is made of other operators, so nothing holds that one to its
    schema. Nor has an undocumented operator, or one of another library, promised anything.
    """
    schema = private_api.schema_of(overload)
    if not any("Tensor" in str(each.type) and not each.alias_info for each in schema.returns):
        return False
    if overload.namespace != "aten" or _is_composite(overload):
        return True
    return _SPECIFIED_TAGS.isdisjoint(overload.tags) and not _is_documented(
        schema.name.removeprefix("aten::")
    )


def _is_documented(name: str) -> bool:
    """Say whether torch has a public function or method of this name, with documentation."""
    namespaces = [torch, torch.Tensor, torch.nn.functional]
    prefix, _, rest = name.partition("_")
    if prefix in ("fft", "linalg", "special"):
        namespaces = [getattr(torch, prefix)]
        name = rest
    if name.startswith("_"):
        return False
    functions = [getattr(namespace, name, None) for namespace in namespaces]
    return any(callable(function) and function.__doc__ for function in functions)


def _is_composite(overload: Any) -> bool:
    """Say whether an overload is made of other operators."""
    return not private_api.has_kernel(overload) or private_api.has_composite_kernel(overload)


def _aliased_by(result: Any, arguments: Mapping[int, Any]) -> list[int]:
    """List the arguments that a result may alias, given the alias annotations of both."""
    if not result:
        return []
    positions = []
    for position, argument in arguments.items():
        # Python cannot see the alias set of a list's elements. It looks empty, and may match any other.
        is_hidden = not result.before_set or not argument.before_set
        if is_hidden or result.before_set & argument.before_set:
            positions.append(position)
    return positions


@cache
def _describe_python_function(name: str) -> Operator | None:
    """Describe a traced method or function by the most that any of its overloads does."""
    packet: Any = getattr(torch.ops.aten, name, None)
    if not private_api.is_overload_packet(packet):
        return None
    overloads = []
    for overload_name in packet.overloads():
        overload = getattr(packet, overload_name)
        has_out = any(argument.is_out for argument in private_api.schema_of(overload).arguments)
        if private_api.has_kernel(overload) and not has_out:
            overloads.append(_describe_overload(overload))
    # The overloads agree only on the position of `self`, so a write to any other argument cannot be stated.
    if not overloads or any(
        each.has_effect or each.statistics or set(each.writes) - {0} for each in overloads
    ):
        return None
    return Operator(
        names=overloads[0].names[:1],
        writes=[0] if any(each.writes for each in overloads) else [],
        function=overloads[0].function,
        may_hide_alias=any(each.may_hide_alias for each in overloads),
        may_return_inputs=any(each.may_return_inputs or any(each.aliases) for each in overloads),
        is_random=any(each.is_random for each in overloads),
        is_pure=True,
    )
