"""Compare what two runs gave for one value."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

_RTOL = 1e-4
"""The default relative tolerance for floats of four bytes or more."""
_RTOL_BY_BYTES = {1: 0.125, 2: 2e-2}
"""The same for narrower floats."""


def is_float(dtype: np.dtype[Any]) -> bool:
    """Say whether a type is a float, including bfloat16 and the 8-bit ones, which numpy leaves out."""
    return dtype.kind in "fc" or "float" in dtype.name


@dataclass(frozen=True)
class Tolerance:
    """A float may differ by `atol + rtol * abs(old)`. None leaves the number to the defaults."""

    is_exact: bool
    """Whether the defaults are 0, as for edits that must not change any rounding."""
    rtol: float | None = None
    atol: float | None = None

    def __str__(self) -> str:
        given = []
        if self.rtol is not None:
            given.append(f"rtol {self.rtol:g}")
        if self.atol is not None:
            given.append(f"atol {self.atol:g}")
        if given:
            return f"equal within {' and '.join(given)}"
        return "identical" if self.is_exact else "equal but for rounding"

    def allowed_errors(self, old: Any, dtype: np.dtype[Any]) -> Any:
        """Say how far each element of `old`, which was of `dtype` before it was widened, may be off."""
        rtol, atol = self.rtol, self.atol
        if rtol is None:
            rtol = 0.0 if self.is_exact else _RTOL_BY_BYTES.get(dtype.itemsize, _RTOL)
        sizes = np.where(np.isfinite(old), np.abs(old), 0)
        if atol is None:
            # A sum near zero carries the rounding of its larger terms. Each size counts once, so
            # that the many zeros of a Relu or the -1e9 of a mask do not set the scale.
            distinct = np.unique(sizes[sizes > 0])
            atol = rtol * distinct[(len(distinct) - 1) // 2] if len(distinct) else 0.0
        return atol + rtol * sizes


def difference(old: Any, new: Any, tolerance: Tolerance) -> str | None:
    """Say how `new` differs from `old` beyond the tolerance, or return None if it does not."""
    if isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            return f"it had {len(old):,} items and has {len(new):,}"
        for index, (old_item, new_item) in enumerate(zip(old, new, strict=True)):
            if change := difference(old_item, new_item, tolerance):
                return f"in item {index}, {change}"
        return None
    if isinstance(old, dict) and isinstance(new, dict):
        if old.keys() != new.keys():
            return "it has other keys"
        return difference(np.array(list(old.values())), np.array([new[key] for key in old]), tolerance)
    if _type_text(old) != _type_text(new):
        return f"it was {_type_text(old)} and is {_type_text(new)}"
    return None if old is None else _array_difference(old, new, tolerance)


def _type_text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype.name}[{','.join(map(str, value.shape))}]"
    return "empty" if value is None else f"a {type(value).__name__}"


def _array_difference(old: Any, new: Any, tolerance: Tolerance) -> str | None:
    is_wrong = np.asarray(old != new)
    if not is_wrong.any():
        return None
    amount = ""
    if old.dtype.kind in "OUSb":  # strings and bools differ by no amount
        worst = int(is_wrong.argmax())
    else:
        with np.errstate(all="ignore"):
            wide_old, wide_new = _widened(old), _widened(new)
            errors = np.abs(wide_new - wide_old)
            if is_float(old.dtype):
                both_nan = np.isnan(wide_old) & np.isnan(wide_new)
                is_close = errors <= tolerance.allowed_errors(wide_old, old.dtype)
                is_wrong = is_wrong & ~both_nan & ~is_close
        if not is_wrong.any():
            return None
        worst = int(np.where(is_wrong, errors, -1).argmax())  # argmax takes a NaN for the largest
        if np.isfinite(errors.flat[worst]):
            amount = f", by up to {errors.flat[worst]:.3g}"
    index = ",".join(map(str, np.unravel_index(worst, old.shape)))
    return (
        f"{is_wrong.sum():,} of {old.size:,} elements differ{amount} "
        f"([{index}] was {old.flat[worst]!s} and is {new.flat[worst]!s})"
    )


def _widened(array: Any) -> Any:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def has_comparable_elements(value: Any) -> bool:
    """Say whether a value has an element that a comparison can learn from: one not NaN or infinite."""
    if value is None:
        return False
    if isinstance(value, list):
        return any(has_comparable_elements(item) for item in value)
    array = np.array(list(value.values())) if isinstance(value, dict) else value
    if is_float(array.dtype):
        return bool(np.isfinite(array).any())
    return bool(array.size)
