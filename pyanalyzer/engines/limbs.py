"""Represent 63-bit byte counts on clingo, whose integers have 32 bits.

A count is a tuple of three 21-bit *limbs*, the highest first, so that tuples compare as the counts do.
"""

LIMB_BITS = 21
LIMB = 1 << LIMB_BITS
DIGIT_BITS = 7
"""Sums add digits this small, so that 16 million rows cannot wrap one."""
OVERFLOW = "overflow"
"""The constant that a callback returns in place of a result that does not fit."""


def to_limbs(value: int) -> tuple[int, int, int]:
    """Split a byte count into its limbs."""
    return value >> 2 * LIMB_BITS, (value >> LIMB_BITS) % LIMB, value % LIMB


def from_limbs(high: int, middle: int, low: int) -> int:
    """Put a byte count together from its limbs."""
    return (high * LIMB + middle) * LIMB + low
