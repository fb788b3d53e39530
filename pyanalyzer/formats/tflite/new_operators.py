"""Makes the tables of new operators: their options, and operator codes of the version that they need."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from pyanalyzer.errors import InputError
from pyanalyzer.formats.tflite.schema import ENUMS
from pyanalyzer.formats.tflite.tables import Field, Form, Table, fields_by_name, members

_LAST_OLD_CODE = 127
_MOST_PLAIN_RANK = 4


class _Stock(NamedTuple):
    """An operator that can be made from nothing. Its version is the highest that its data calls for."""

    options: str
    by_dtype: Mapping[str, int]
    """The version that first took each type. Version 1 takes the others."""
    high_rank: int = 1
    """The version that first took more than four axes."""
    by_option: Mapping[str, int] = {}
    """The version that first took each option."""
    data_slot: int = 0


_STOCK = {
    "CONCATENATION": _Stock("ConcatenationOptions", {"int8": 2, "int16": 3, "uint32": 4}),
    "PAD": _Stock("PadOptions", {"int8": 2, "int16": 3}, high_rank=4),
    "PADV2": _Stock("PadV2Options", {"int8": 2, "int16": 3}, high_rank=4),
    "RESHAPE": _Stock("ReshapeOptions", {}),
    "SLICE": _Stock("SliceOptions", {"int8": 2, "string": 3, "int16": 4, "uint32": 6}, high_rank=5),
    "SPLIT": _Stock("SplitOptions", {"int8": 2, "int32": 3, "int16": 4}, data_slot=1),
    "STRIDED_SLICE": _Stock(
        "StridedSliceOptions",
        {"int8": 2, "bool": 3, "string": 5, "uint32": 7},
        high_rank=4,
        by_option={"ellipsis_mask": 6, "new_axis_mask": 6, "offset": 8},
    ),
}


def _stock(op: str) -> _Stock:
    if op not in _STOCK:
        raise InputError(f"a new {op} must be a copy of one; only {', '.join(_STOCK)} can be made anew")
    return _STOCK[op]


def blank_operator(op: str) -> Table:
    """Make an operator with default options. It has no operands and no operator code yet."""
    kind = _stock(op).options
    fields = {
        "builtin_options_type": members("BuiltinOptions").index(kind),
        "builtin_options": Table(kind, {}),
    }
    return Table("Operator", fields)


def data_slot(op: str) -> int:
    """Return the slot whose type and rank decide the version of a new operator."""
    return _stock(op).data_slot


def operator_code(op: str, operator: Table, dtype: str, rank: int) -> Table:
    """Make the code for a new operator, whose data has this type and rank."""
    stock = _stock(op)
    versions = [stock.by_dtype.get(dtype, 1)]
    versions += [version for name, version in stock.by_option.items() if operator["builtin_options"][name]]
    if rank > _MOST_PLAIN_RANK:
        versions.append(stock.high_rank)
    number = members("BuiltinOperator").index(op)
    fields = {"deprecated_builtin_code": min(number, _LAST_OLD_CODE), "builtin_code": number}
    return Table("OperatorCode", {**fields, "version": max(versions)})


def with_options(op: str, operator: Table, attributes: Mapping[str, Any]) -> Table:
    """Change some options of an operator. An enum may be given by name, and None is the default."""
    if not attributes:
        return operator
    options = operator["builtin_options"]
    fields = {} if options is None else fields_by_name(options.kind)
    if unknown := attributes.keys() - fields.keys():
        raise InputError(f"{op} has no option {min(unknown)!r}")
    changes = {name: _option_value(fields[name], value) for name, value in attributes.items()}
    return operator.replaced(builtin_options=options.replaced(**changes))


def _option_value(field: Field, value: Any) -> Any:
    if isinstance(value, str) and field.type in ENUMS:
        if value not in members(field.type):
            raise InputError(f"{field.name} must be one of {', '.join(members(field.type))}, not {value!r}")
        return members(field.type).index(value)
    if isinstance(value, str) and field.form is Form.STRING:
        return value.encode()
    return tuple(value) if isinstance(value, list) else value
