"""Read a number of bytes as users write it, such as `1048576`, `64MB` or `1.5GiB`."""

import re
import reprlib
from fractions import Fraction
from numbers import Integral

from pyanalyzer.errors import InputError

_MOST_BYTES = 2**63 - 1
_UNIT_BYTES = {
    "kb": 10**3,
    "mb": 10**6,
    "gb": 10**9,
    "tb": 10**12,
    "kib": 2**10,
    "mib": 2**20,
    "gib": 2**30,
    "tib": 2**40,
}
# Only a plain count may have commas, as we print it. In "1,500GiB" the comma could be a decimal mark.
_PLAIN_COUNT = re.compile(r"(?P<digits>\d{1,30}|\d{1,3}(?:[,_]\d{3}){1,9}) *(?:b|bytes?)?", re.ASCII)
_WITH_UNIT = re.compile(r"(?P<number>\d{1,30}|\d{0,30}\.\d{1,30}) *(?P<unit>[a-z]+)", re.ASCII)


def parse_bytes(value: int | str, what: str = "capacity") -> int:
    """Return the bytes that a number or a text stands for. `what` names the value in an InputError.

    kB, MB, GB and TB are powers of 1000, and KiB, MiB, GiB and TiB are powers of 1024. Case does not matter.
    A fraction of a byte is dropped.
    """
    count = _parse_text(value, what) if isinstance(value, str) else value
    if isinstance(count, bool) or not isinstance(count, Integral) or not 0 <= count <= _MOST_BYTES:
        raise InputError(
            f"the {what} must be 0 or more, up to {_MOST_BYTES:,}, and whole, not {reprlib.repr(value)}"
        )
    return int(count)


def _parse_text(text: str, what: str) -> int:
    lowered = text.strip().lower()
    if plain := _PLAIN_COUNT.fullmatch(lowered):
        return int(re.sub("[,_]", "", plain["digits"]))
    found = _WITH_UNIT.fullmatch(lowered)
    if found and found["unit"] in _UNIT_BYTES:
        return int(Fraction(found["number"]) * _UNIT_BYTES[found["unit"]])
    if found and f"{found['unit']}b" in _UNIT_BYTES:
        stem = found["number"] + found["unit"].upper()
        raise InputError(f"the {what} {text!r} is ambiguous: write {stem}iB for powers of 1024, or {stem}B")
    raise InputError(
        f"the {what} must be a number of bytes, such as 1048576, 64MB or 1.5GiB, not {reprlib.repr(text)}"
    )
