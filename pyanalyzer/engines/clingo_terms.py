"""Arithmetic as plain terms of clingo, which cost little and may stand inside an aggregate."""

from pyanalyzer.engines.limbs import LIMB
from pyanalyzer.engines.translation import Computation

_SIGN = "(-2147483647-1)"


def extreme(op: str, a: str, b: str, result: str) -> Computation:
    """`min` or `max`. The difference may wrap: its sign is corrected, and adding it wraps back."""
    gap = f"({a} - {b})"
    is_less = _is_negative(f"{gap} ^ (({a} ^ {b}) & ({gap} ^ {a}))")
    return Computation([f"{result} = {_chosen(op, a, b, is_less)}"])


def extreme_bytes(op: str, a: str, b: str, result: str) -> Computation:
    limbs = [(f"{result}A{i}", f"{result}B{i}") for i in range(3)]
    borrow = "0"
    for x, y in limbs:
        borrow = _is_negative(f"{x} - {y} - {borrow}")
    chosen = ",".join(_chosen(op, x, y, f"{result}Less") for x, y in reversed(limbs))
    return Computation([*_unpacked(a, b, result), f"{result}Less = {borrow}", f"{result} = ({chosen})"])


def add_bytes(a: str, b: str, result: str) -> Computation:
    v = result
    literals = [
        *_unpacked(a, b, result),
        f"{v}Low = {v}A0 + {v}B0",
        f"{v}Middle = {v}A1 + {v}B1 + {v}Low / {LIMB}",
        f"{v}High = {v}A2 + {v}B2 + {v}Middle / {LIMB}",
        f"{result} = ({v}High, {v}Middle \\ {LIMB}, {v}Low \\ {LIMB})",
    ]
    return Computation(literals, [(f"{v}High", ">=", str(LIMB))])


def _unpacked(a: str, b: str, v: str) -> list[str]:
    return [f"({v}A2,{v}A1,{v}A0) = {a}", f"({v}B2,{v}B1,{v}B0) = {b}"]


def _is_negative(number: str) -> str:
    """1 or 0."""
    return f"((({number}) & {_SIGN}) / {_SIGN})"


def _chosen(op: str, a: str, b: str, is_less: str) -> str:
    return f"{b} + ({a} - {b}) * {is_less}" if op == "min" else f"{a} - ({a} - {b}) * {is_less}"
