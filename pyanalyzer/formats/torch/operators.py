"""What torch's schemas and tags say about an operator."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch

from pyanalyzer.formats.torch.program import Ref

# Of any other library, a schema is no evidence that an operator has no effect.
_OWN = ("aten", "prims", "quantized_decomposed", "dim_order_ops")
_COLLECTIVES = ("c10d", "_c10d_functional", "c10d_functional", "_c10d_functional_autograd", "symm_mem")
# An operator that is tagged as random draws nothing if one of these arguments is false or 0.
_SWITCHES = ("train", "training", "dropout_p", "dropout")
# Norms update their statistics, and their schemas do not say so.
_STATISTICS, _UPDATES = ("running_mean", "running_var"), ("training", "use_input_stats")
# These return a token, so their schemas look like those of pure operators.
_FUNCTIONAL_ASSERTIONS = ("aten::_functional_assert", "aten::_functional_sym_constrain_range")
# Torch specifies what the operators with these tags compute.
_SPECIFIED = {torch.Tag.core, torch.Tag.pointwise, torch.Tag.view_copy}


@dataclass(frozen=True)
class Operator:
    """Arguments go by their positions in `names`."""

    names: Sequence[str] = ()
    defaults: Mapping[str, Any] = field(default_factory=dict)
    writes: Sequence[int] = ()
    aliases: Sequence[Sequence[int]] = ()
    """For each result, the arguments whose memory it is, or may be."""
    may_copy: bool = False
    may_return_inputs: bool = False
    function: str = ""
    """Its name without the overload, as in aten.add."""
    may_hide_alias: bool = False
    """Its schema marks a result as no alias, and that is no evidence."""
    is_random: bool = False
    is_pure: bool = False
    has_effect: bool = False
    is_elementwise: bool = False
    statistics: Sequence[int] = ()
    """Those that it writes while it trains."""

    def bound(self, positional: Sequence[Any], named: Mapping[str, Any]) -> list[tuple[str, Any]]:
        """Every argument with its name, in the order of the schema. One that is left out is None."""
        given = dict(zip(self.names, positional, strict=False)) | dict(named)
        more = [(str(i), positional[i]) for i in range(len(self.names), len(positional))]
        return [(name, given.pop(name, None)) for name in self.names] + more + list(given.items())

    def written(self, arguments: Sequence[tuple[str, Any]]) -> Sequence[int]:
        if not self.statistics or self._is_off(arguments, _UPDATES):
            return self.writes
        return sorted({*self.writes, *self.statistics})

    def draws(self, arguments: Sequence[tuple[str, Any]]) -> bool:
        return self.is_random and not self._is_off(arguments, _SWITCHES)

    def _is_off(self, arguments: Sequence[tuple[str, Any]], switches: Sequence[str]) -> bool:
        settings = (self.defaults.get(name) if x is None else x for name, x in arguments if name in switches)
        return any(each == 0 and not isinstance(each, Ref) for each in settings)


def operator_of(op: str) -> Operator | None:
    """None if torch has no schema for it. A library that is loaded later may still bring one."""
    if op not in _known and (found := _described(op)):
        _known[op] = found
    return _known.get(op)


_known: dict[str, Operator] = {}


def _described(op: str) -> Operator | None:
    if found := re.fullmatch(r"(?:torch|Tensor)\.(\w+)", op):
        return _by_python_name(found[1])
    overload: Any = torch.ops
    for part in op.split(".") if re.fullmatch(r"\w+\.\w+\.\w+", op, re.ASCII) else ():
        overload = getattr(overload, part, None)
    return _of_overload(overload) if isinstance(overload, torch._ops.OpOverload) else None


def _of_overload(overload: Any) -> Operator:
    schema, tags = overload._schema, overload.tags
    marked = {i: each.alias_info for i, each in enumerate(schema.arguments) if each.alias_info}
    writes = [i for i, mark in marked.items() if mark.is_write]
    has_effect = (
        overload.namespace in _COLLECTIVES
        or not (schema.returns or writes)
        or overload in torch.fx.node._side_effectful_functions
        or schema.name.startswith(_FUNCTIONAL_ASSERTIONS)
    )
    names = [each.name for each in schema.arguments]
    is_functional = re.search("functional|backward|no_training|no_update", schema.name)
    return Operator(
        names,
        {each.name: each.default_value for each in schema.arguments if each.has_default_value()},
        writes,
        [_aliased(each.alias_info, marked) for each in schema.returns],
        # A view that is made of other operators, as reshape is, may turn out to be a copy.
        may_copy=not writes and _is_composite(overload),
        may_return_inputs=torch.Tag.maybe_aliasing_or_mutating in tags and _STATISTICS[0] not in names,
        function=schema.name.replace("::", "."),
        may_hide_alias=_may_hide_alias(overload),
        is_random=torch.Tag.nondeterministic_seeded in tags,
        is_pure=overload.namespace in _OWN and not has_effect,
        has_effect=has_effect,
        is_elementwise=torch.Tag.pointwise in tags and len(schema.returns) == 1 and not marked,
        statistics=[] if is_functional else [i for i, name in enumerate(names) if name in _STATISTICS],
    )


def _may_hide_alias(overload: Any) -> bool:
    """Whether a tensor that the schema calls new could be an input, or a view of one.

    Autograd looks through an operator that is made of other operators, so nothing holds that one to its
    schema. Nor has an undocumented operator, or one of another library, promised anything.
    """
    schema = overload._schema
    if not any("Tensor" in str(each.type) and not each.alias_info for each in schema.returns):
        return False
    if overload.namespace != "aten" or _is_composite(overload):
        return True
    return _SPECIFIED.isdisjoint(overload.tags) and not _is_documented(schema.name.removeprefix("aten::"))


def _is_documented(name: str) -> bool:
    """Whether torch has a public function or method of this name, with documentation."""
    homes = [torch, torch.Tensor, torch.nn.functional]
    module, _, rest = name.partition("_")
    if module in ("fft", "linalg", "special"):
        homes, name = [getattr(torch, module)], rest
    functions = (getattr(home, name) for home in homes if hasattr(home, name))
    return not name.startswith("_") and any(callable(each) and each.__doc__ for each in functions)


def _is_composite(overload: Any) -> bool:
    is_dispatched = torch._C._dispatch_has_kernel(overload.name())
    return not is_dispatched or overload.has_kernel_for_dispatch_key(
        torch._C.DispatchKey.CompositeImplicitAutograd
    )


def _aliased(mark: Any, arguments: Mapping[int, Any]) -> list[int]:
    """The alias sets of a list's elements are not to be had from Python, so any will do for those."""
    return [
        i
        for i, other in (arguments.items() if mark else ())
        if mark.before_set & other.before_set or not (mark.before_set and other.before_set)
    ]


@cache
def _by_python_name(name: str) -> Operator | None:
    """A traced method or function may be any overload, so this is the most that one of them does."""
    packet = getattr(torch.ops.aten, name, None)
    if not isinstance(packet, torch._ops.OpOverloadPacket):
        return None
    overloads = [getattr(packet, each) for each in packet.overloads()]
    found = [
        _of_overload(each)
        for each in overloads
        if torch._C._dispatch_has_kernel(each.name()) and not any(x.is_out for x in each._schema.arguments)
    ]
    if not found or any(each.has_effect or each.statistics or set(each.writes) - {0} for each in found):
        return None
    return Operator(
        [found[0].names[0]] if found[0].names else [],
        writes=[0] if any(each.writes for each in found) else [],
        function=found[0].function,
        may_hide_alias=any(each.may_hide_alias for each in found),
        may_return_inputs=any(each.may_return_inputs or any(each.aliases) for each in found),
        is_random=any(each.is_random for each in found),
        is_pure=True,
    )
