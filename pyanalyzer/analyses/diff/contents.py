"""Write the content of a stored tensor as a text that differs whenever its bytes do."""

from __future__ import annotations

from functools import lru_cache
from math import prod

import numpy as np

from pyanalyzer.core.details import Content, digest_of
from pyanalyzer.util.dtypes import byte_size

_MOST_SHOWN_ELEMENTS = 8
_SHOWN_DTYPES = {"bool", "float16", "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


def content_text(content: Content) -> str | None:
    """Return the elements of a small tensor, a digest of a larger one, or None if they are not available."""
    chunks = content.chunks()
    elements = prod(content.shape)
    if chunks is None or elements > _MOST_SHOWN_ELEMENTS or content.dtype not in _SHOWN_DTYPES:
        return digest_of(chunks)
    data = b"".join(chunks)
    if len(data) != byte_size(content.dtype, elements):
        return digest_of([data])
    return _elements_text(data, content.dtype)


def is_digest(text: str) -> bool:
    """Say whether a text from `content_text` is a digest."""
    return text.startswith("sha256:")


@lru_cache(maxsize=1024)
def _elements_text(data: bytes, dtype: str) -> str:
    # The shortest text that reads back as the same number, whatever numpy's print options are.
    array = np.frombuffer(data, dtype)
    if array.dtype.kind != "f":
        return str(array.tolist())
    return f"[{', '.join(map(_float_text, array))}]"


def _float_text(number: np.floating) -> str:
    if number and not 1e-4 <= abs(float(number)) < 1e16:
        return np.format_float_scientific(number, trim="-")
    return np.format_float_positional(number, trim="0")
