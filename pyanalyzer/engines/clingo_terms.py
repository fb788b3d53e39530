"""Write `min`, `max`, conversions and the addition of Bytes as plain terms of clingo.

Such terms cost far less than callbacks, and unlike `#min` and `#max` they may stand inside an aggregate.
Each function takes the texts of its operands and the name of the variable for the result.
"""

from pyanalyzer.engines.limbs import LIMB
from pyanalyzer.engines.translation import Formula

_SIGN_BIT = "(-2147483647-1)"


def min_or_max(op: str, a: str, b: str, result: str) -> Formula:
    """Compute `min` or `max` of two numbers. Their difference may wrap, so its sign is corrected."""
    difference = f"({a} - {b})"
    is_less = _is_negative(f"{difference} ^ (({a} ^ {b}) & ({difference} ^ {a}))")
    return Formula([f"{result} = {_select(op, a, b, is_less)}"])


def min_or_max_limbs(op: str, a: str, b: str, result: str) -> Formula:
    """Compute `min` or `max` of two tuples of limbs. The last borrow of `a - b` says which is less."""
    limbs = [(f"{result}A{i}", f"{result}B{i}") for i in range(3)]
    borrow = "0"
    for x, y in limbs:
        borrow = _is_negative(f"{x} - {y} - {borrow}")
    chosen = ",".join(_select(op, x, y, f"{result}Less") for x, y in reversed(limbs))
    return Formula([*_unpack_limbs(a, b, result), f"{result}Less = {borrow}", f"{result} = ({chosen})"])


def add_bytes(a: str, b: str, result: str) -> Formula:
    """Add two Bytes limb by limb, with carries."""
    literals = [
        *_unpack_limbs(a, b, result),
        f"{result}Low = {result}A0 + {result}B0",
        f"{result}Middle = {result}A1 + {result}B1 + {result}Low / {LIMB}",
        f"{result}High = {result}A2 + {result}B2 + {result}Middle / {LIMB}",
        f"{result} = ({result}High, {result}Middle \\ {LIMB}, {result}Low \\ {LIMB})",
    ]
    return Formula(literals, wrong_if=[(f"{result}High", ">=", str(LIMB))])


def as_limbs(number: str) -> str:
    """Return the limbs of a plain number that is not negative."""
    return f"(0, {number} / {LIMB}, {number} \\ {LIMB})"


def number_as_bytes(number: str, result: str) -> Formula:
    """Convert a plain number to Bytes."""
    return Formula([f"{result} = {as_limbs(number)}"], wrong_if=[(number, "<", "0")])


def bytes_as_number(limbs: str, result: str) -> Formula:
    """Convert Bytes to a plain number."""
    literals = [
        f"({result}High,{result}Middle,{result}Low) = {limbs}",
        f"{result} = ({result}Middle * {LIMB} + {result}Low) ^ 0",
    ]
    return Formula(
        literals, wrong_if=[(f"{result}High", ">", "0"), (f"{result}Middle", ">=", str(2**31 // LIMB))]
    )


def _unpack_limbs(a: str, b: str, result: str) -> list[str]:
    return [f"({result}A2,{result}A1,{result}A0) = {a}", f"({result}B2,{result}B1,{result}B0) = {b}"]


def _is_negative(number: str) -> str:
    """Return a term that is 1 for a negative number, and otherwise 0."""
    return f"((({number}) & {_SIGN_BIT}) / {_SIGN_BIT})"


def _select(op: str, a: str, b: str, is_less: str) -> str:
    """Return a term that picks `a` or `b` without a branch. A difference that has wrapped wraps back."""
    return f"{b} + ({a} - {b}) * {is_less}" if op == "min" else f"{a} - ({a} - {b}) * {is_less}"
