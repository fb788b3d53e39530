"""Bytes on clingo, whose integers have 32 bits: a tuple of three limbs, the highest first."""

LIMB_BITS = 21
LIMB = 1 << LIMB_BITS
DIGIT_BITS = 7
"""Sums add digits this small, so that 16 million rows cannot wrap one."""


def to_limbs(value: int) -> tuple[int, int, int]:
    return value >> 2 * LIMB_BITS, (value >> LIMB_BITS) % LIMB, value % LIMB


def from_limbs(high: int, middle: int, low: int) -> int:
    return (high * LIMB + middle) * LIMB + low
