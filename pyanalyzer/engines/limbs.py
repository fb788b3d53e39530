"""Represent 64-bit numbers on clingo, whose integers have 32 bits.

Such a number is a tuple of three *limbs*, the highest first, so that tuples compare as the numbers do. The
lower two have 21 bits each, and the highest has the rest with the sign.
"""

LIMB_BITS = 21
LIMB = 1 << LIMB_BITS
DIGIT_BITS = 7
"""Sums add digits this small, so that 16 million rows cannot wrap one."""
OVERFLOW = "overflow"
"""The constant that a callback returns in place of a result that is undefined or does not fit."""


def to_limbs(value: int) -> tuple[int, int, int]:
    """Split a number into its limbs."""
    return value >> 2 * LIMB_BITS, (value >> LIMB_BITS) % LIMB, value % LIMB


def from_limbs(high: int, middle: int, low: int) -> int:
    """Put a number together from its limbs."""
    return (high * LIMB + middle) * LIMB + low
