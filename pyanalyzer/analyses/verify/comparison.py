"""Compare what two runs gave for one value."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

_RTOL_BY_BYTES = {1: 0.125, 2: 2e-2}
_RTOL = 1e-4


def is_float(dtype: np.dtype[Any]) -> bool:
    """numpy does not count bfloat16 and the 8-bit floats as floats."""
    return dtype.kind in "fc" or "float" in dtype.name


@dataclass(frozen=True)
class Tolerance:
    """A float may differ by `atol + rtol * abs(old)`. None leaves the number to the defaults."""

    is_exact: bool
    """Whether the defaults are 0."""
    rtol: float | None = None
    atol: float | None = None

    def __str__(self) -> str:
        given = [f"{name} {x:g}" for name, x in (("rtol", self.rtol), ("atol", self.atol)) if x is not None]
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
        found = (difference(*pair, tolerance) for pair in zip(old, new, strict=True))
        return next((f"in item {index}, {words}" for index, words in enumerate(found) if words), None)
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
    if old.dtype.kind in "OUSb":
        worst, size = int(is_wrong.argmax()), ""
    else:
        with np.errstate(all="ignore"):
            wide_old, wide_new = _widened(old), _widened(new)
            errors = np.abs(wide_new - wide_old)
            if is_float(old.dtype):
                both_nan = np.isnan(wide_old) & np.isnan(wide_new)
                is_wrong = is_wrong & ~both_nan & ~(errors <= tolerance.allowed_errors(wide_old, old.dtype))
        if not is_wrong.any():
            return None
        worst = int(np.where(is_wrong, errors, -1).argmax())  # argmax takes a NaN for the largest
        size = f", by up to {errors.flat[worst]:.3g}" if np.isfinite(errors.flat[worst]) else ""
    index = ",".join(map(str, np.unravel_index(worst, old.shape)))
    return (
        f"{is_wrong.sum():,} of {old.size:,} elements differ{size} "
        f"([{index}] was {old.flat[worst]!s} and is {new.flat[worst]!s})"
    )


def _widened(array: Any) -> Any:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def count_elements(value: Any) -> tuple[int, int]:
    """Count the elements that a comparison can learn from, and those that are NaN or infinite."""
    if isinstance(value, list):
        counts = [count_elements(item) for item in value]
        return sum(usable for usable, _ in counts), sum(unusable for _, unusable in counts)
    if value is None:
        return 0, 0
    array = np.array(list(value.values())) if isinstance(value, dict) else value
    usable = int(np.isfinite(array).sum()) if is_float(array.dtype) else array.size
    return usable, array.size - usable
