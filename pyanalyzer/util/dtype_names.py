"""The names of element types, and what other tools call the same types."""

import re

DTYPE_NAMES = """bool string float16 float32 float64 bfloat16 complex32 complex64 complex128
    int2 int4 int8 int16 int32 int64 uint1 uint2 uint4 uint8 uint16 uint32 uint64
    float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz float8e8m0 float8e8m0fnu float6e2m3 float6e3m2
    float4e1m2 float4e2m1 hifloat4 hifloat8 qint8 qint16 qint32 quint8 quint16
    dual dual_sub_int8 dual_sub_uint8 resource string_ref variant""".split()  # noqa: SIM905
"""The types of all formats."""

_OTHER_NAMES = {
    "bf16": "bfloat16",
    "boolean": "bool",
    "byte": "uint8",
    "double": "float64",
    "float": "float32",
    "half": "float16",
    "int": "int32",
    "long": "int64",
    "short": "int16",
    "single": "float32",
    "str": "string",
}
_SHORT_PREFIXES = {"f": "float", "fp": "float", "i": "int", "u": "uint"}


def element_of(dtype: str) -> str:
    """Return the type of the elements inside any containers: float32 for sequence<float32>."""
    return dtype.rpartition("<")[2].rstrip(">")


def standard_name(dtype: str) -> str | None:
    """Return our name for another spelling of a type, such as double, FP16, DT_FLOAT or np.int64."""
    element = element_of(dtype)
    name = element.strip().lower().rpartition(".")[2]
    name = name.removeprefix("dt_").removeprefix("tensor(").removesuffix(")").replace("_e", "e")
    if found := re.fullmatch(r"(?P<prefix>fp?|i|u)(?P<bits>\d+)", name):
        name = _SHORT_PREFIXES[found["prefix"]] + found["bits"]
    name = _OTHER_NAMES.get(name, name)
    return dtype.replace(element, name) if name in DTYPE_NAMES else None
