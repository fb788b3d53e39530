"""GE's protobuf messages, built from a table so that no compiler is needed."""

from __future__ import annotations

from typing import Any, TypeGuard, TypeVar

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

T = TypeVar("T")
UNKNOWN_TEXT = "unknown_text"
"""A field of every message, which holds the text of fields that the table lacks."""

# In the order of their numbers in a descriptor.
DTYPES = """UNDEFINED FLOAT FLOAT16 INT8 UINT8 INT16 UINT16 INT32 INT64 UINT32 UINT64 BOOL DOUBLE STRING
    DUAL_SUB_INT8 DUAL_SUB_UINT8 COMPLEX64 COMPLEX128 QINT8 QINT16 QINT32 QUINT8 QUINT16 RESOURCE STRING_REF
    DUAL VARIANT BF16 INT4 UINT1 INT2 UINT2 COMPLEX32 HIFLOAT8 FLOAT8_E5M2 FLOAT8_E4M3FN FLOAT8_E8M0
    FLOAT6_E3M2 FLOAT6_E2M3 FLOAT4_E2M1 FLOAT4_E1M2 HIFLOAT4""".split()  # noqa: SIM905
_LIST_TYPES = "NONE STRING INT FLOAT BOOL BYTES TENSOR_DESC TENSOR GRAPH NAMED_ATTRS DATA_TYPE"
_ENUMS = {
    "DataType": [f"DT_{name}" for name in DTYPES],
    "ListType": [f"VT_LIST_{name}" for name in _LIST_TYPES.split()],
}
# Each field is a number, a name and a type, with a star if it is repeated.
# Maps are lists of entries, which keeps their order.
_MESSAGES = {
    "ModelDef": "1 name string, 2 version uint32, 3 custom_version string, 7 graph GraphDef*, 11 attr Entry*",
    "GraphDef": "1 name string, 4 input string*, 5 output string*, 6 op OpDef*, 11 attr Entry*",
    "OpDef": """1 name string, 2 type string, 5 input string*, 10 attr Entry*, 20 has_out_attr bool,
        21 id int64, 22 stream_id int64, 23 input_name string*, 24 src_name string*, 25 src_index int64*,
        26 dst_name string*, 27 dst_index int64*, 28 input_i int64*, 29 output_i int64*, 30 workspace int64*,
        31 workspace_bytes int64*, 32 is_input_const bool*, 33 input_desc TensorDescriptor*,
        34 output_desc TensorDescriptor*, 35 subgraph_name string*""",
    "TensorDescriptor": """1 name string, 2 dtype DataType, 3 shape ShapeDef, 4 layout string, 5 attr Entry*,
        9 has_out_attr bool, 10 size int64, 11 weight_size int64, 12 reuse_input bool, 13 output_tensor bool,
        14 device_type string, 15 input_tensor bool, 16 real_dim_cnt int64, 17 reuse_input_index int64,
        18 data_offset int64, 19 cmps_size int64, 20 cmps_tab bytes, 21 cmps_tab_offset int64""",
    "ShapeDef": "1 dim int64*",
    "TensorDef": "1 desc TensorDescriptor, 2 data bytes",
    "NamedAttrs": "1 name string, 2 attr Entry*",
    "Entry": "1 key string, 2 value AttrDef",
    "AttrDef": """1 list ListValue, 2 s bytes, 3 i int64, 4 f float, 5 b bool, 7 bt bytes, 10 func NamedAttrs,
        11 td TensorDescriptor, 12 t TensorDef, 13 g GraphDef, 14 list_list_int ListListInt, 15 dt int64,
        16 list_list_float ListListFloat, 17 expression bytes""",
    "ListValue": """2 s bytes*, 3 i int64*, 4 f float*, 5 b bool*, 7 bt bytes*, 8 td TensorDescriptor*,
        9 t TensorDef*, 10 g GraphDef*, 11 na NamedAttrs*, 12 dt int64*, 20 val_type ListType""",
    "ListListInt": "1 list_list_i ListInt*",
    "ListInt": "1 list_i int64*",
    "ListListFloat": "1 list_list_f ListFloat*",
    "ListFloat": "1 list_f float*",
}


def _model_class() -> Any:
    """Build the class of ModelDef from the tables above.

    Edition 2023 remembers which fields were written, and like GE's proto3 refuses names not in UTF-8.
    """
    file = descriptor_pb2.FileDescriptorProto(
        name="ge.proto", package="ge.proto", syntax="editions", edition=descriptor_pb2.EDITION_2023
    )
    file.options.features.enum_type = descriptor_pb2.FeatureSet.CLOSED
    for name, members in _ENUMS.items():
        values = [{"name": member, "number": number} for number, member in enumerate(members)]
        file.enum_type.add(name=name, value=values)
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for declaration in [*fields.split(","), f"19999999 {UNKNOWN_TEXT} bytes*"]:
            _add_field(message, declaration)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("ge.proto.ModelDef"))


def _add_field(message: Any, declaration: str) -> None:
    number, name, type = declaration.split()
    field = message.field.add(name=name, number=int(number))
    field.label = field.LABEL_REPEATED if type.endswith("*") else field.LABEL_OPTIONAL
    type = type.removesuffix("*")
    if type[0].isupper():  # a message or an enum
        field.type_name = type
    else:
        field.type = getattr(field, f"TYPE_{type.upper()}")


ModelDef = _model_class()


def attributes(holder: Any) -> dict[str, Any]:
    """Return the attributes of a node, descriptor or graph as Python values. Tensors stay messages."""
    return {entry.key: _python_value(entry.value) for entry in holder.attr}


def is_list_of(value: object, kind: type[T]) -> TypeGuard[list[T]]:
    """Say whether a value is a list of `kind`. A file can give any attribute any type."""
    return isinstance(value, list) and all(isinstance(each, kind) for each in value)


def _python_value(message: Any) -> Any:
    """Unwrap an attribute's value, or a list within it. Each has one field set, or none if it is empty."""
    fields = [(field.name, value) for field, value in message.ListFields() if field.name != "val_type"]
    if not fields:
        return []
    name, value = fields[0]
    if name in ("list", "list_list_int", "list_list_float"):
        return _python_value(value)
    if name in ("list_list_i", "list_list_f"):
        return list(map(_python_value, value))
    if name == "s":
        if isinstance(value, bytes):
            return value.decode(errors="backslashreplace")
        return [item.decode(errors="backslashreplace") for item in value]
    is_repeated = hasattr(value, "extend")
    return list(value) if is_repeated else value
