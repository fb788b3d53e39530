"""Generate seeded random inputs that are likely to expose a wrong edit."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

import numpy as np

from pyanalyzer.analyses.verify.comparison import is_float
from pyanalyzer.core.runtime import Input
from pyanalyzer.errors import InputError

_SEQUENCE_LENGTH = 2
_WIDE_SCALE = 4


class Style(Enum):
    """The kind of numbers in the inputs of one run."""

    PLAIN = auto()
    """Floats of both signs, and integers 0 and 1, which suit any table."""
    POSITIVE = auto()
    """Positive numbers, which suit logarithms, divisors and sizes."""
    WIDE = auto()
    """Larger floats, which reach the limits of a Clip, and as wide integers as the model accepts."""


def is_mask(input: Input) -> bool:
    """Guess from its name whether an input is a mask, since its type does not say.

    A mask must hold only 0 and 1. Other numbers would drown the values that it is added to.
    """
    return "mask" in input.name.lower()


def integer_ranges(input: Input) -> list[range]:
    """List ranges to try beyond 0 and 1, the widest first. They are small, since they may be sizes."""
    if input.dtype is None or input.dtype.kind not in "iu" or is_mask(input):
        return []
    limits = np.iinfo(input.dtype)
    if input.dtype.itemsize == 1:  # pixels or quantized numbers
        widest = range(limits.min, limits.max + 1)
    else:
        widest = range(max(limits.min, -16), 16)
    return list(dict.fromkeys([widest, range(16), range(4)]))


class Sampler:
    """Draws the inputs of one run."""

    def __init__(self, run: int, style: Style) -> None:
        self.run, self.style = run, style
        self.random = np.random.default_rng(run)
        self._lone_bits_drawn = 0

    def sample(self, input: Input, shape: Sequence[int], integers: range | None = None) -> Any:
        """Draw a value for one input. `integers` is the range to take integers from, if not 0 and 1."""
        if input.is_sequence:
            return [self._array(input, shape, integers) for _ in range(_SEQUENCE_LENGTH)]
        return self._array(input, shape, integers)

    def near(self, default: Any) -> Any:
        """Draw floats that differ from an input's default, and keep its signs and its scale."""
        factors = self.random.uniform(0.5, 1, default.shape)
        values = default * factors if default.any() else factors / 8
        return np.asarray(values).astype(default.dtype)

    def _array(self, input: Input, shape: Sequence[int], integers: range | None) -> Any:
        dtype, count = input.dtype, int(np.prod(shape))
        if dtype is None:
            raise InputError(f"cannot generate the input {input.name!r}; give real inputs with --inputs")
        if dtype.kind == "O":
            return self._floats(count).astype(str).astype(object).reshape(shape)
        if is_mask(input) and count > 1:
            return self._mask(shape).astype(dtype)
        if is_float(dtype):
            numbers = self._floats(count)
        elif integers:
            numbers = np.resize(self.random.permutation(integers), count)
            self.random.shuffle(numbers)
        elif self.style == Style.POSITIVE and dtype.kind != "b":
            numbers = 1 + self._bits(count)
        else:
            numbers = self._bits(count)
        return numbers.astype(dtype).reshape(shape)

    def _floats(self, count: int) -> Any:
        if self.style == Style.POSITIVE:
            return self.random.uniform(0.1, 1, count)
        # A lone number is often a rate or a scale, and one near zero can ask for a huge result.
        sizes = self.random.uniform(0.5, 2, 1) if count == 1 else np.abs(self.random.normal(size=count))
        signs = 2 * self._bits(count) - 1
        scale = _WIDE_SCALE if self.style == Style.WIDE else 1
        return sizes * signs * scale

    def _bits(self, count: int) -> Any:
        """Draw as many ones as zeros. A lone bit takes both values over the runs."""
        if count != 1:
            return self.random.permutation(np.arange(count) % 2)
        # These are the rows of a Hadamard matrix, so any two of three lone bits meet in all four ways.
        row = self._lone_bits_drawn % 7 + 1
        self._lone_bits_drawn += 1
        return np.array([1 - (row & self.run).bit_count() % 2])

    def _mask(self, shape: Sequence[int]) -> Any:
        """Draw a mask. No row is masked whole, since attention over nothing is NaN or mere rounding."""
        mask = np.ones(shape, int)
        if self.style != Style.POSITIVE:
            rest = mask[..., 1:] if shape[-1] > 1 else mask
            rest[...] = self.random.permutation(np.arange(rest.size) % 2).reshape(rest.shape)
        return mask
