"""Ground a stratified program, inside the worker.

clingo sees each string as its index in a table, so string functions are callbacks. So is most arithmetic on
tuples of limbs.
"""

from collections.abc import Sequence
from functools import lru_cache

import clingo
from clingo import Number, Symbol

from pyanalyzer.datalog import strings
from pyanalyzer.datalog.arithmetic import OPERATORS
from pyanalyzer.engines.limbs import DIGIT_BITS, OVERFLOW, from_limbs, to_limbs

_OVERFLOW = clingo.Function(OVERFLOW)


def evaluate(program: str, tables: Sequence[str], symbols: Sequence[str]) -> tuple[str, list[str], list[str]]:
    """Run a program. Returns its shown atoms as text, the strings that it made, and any bad pattern."""
    callbacks = Callbacks(symbols, tables)
    control = clingo.Control(["--warn=none"])
    control.add("base", [], program)
    control.ground([("base", [])], context=callbacks)
    with control.solve(yield_=True) as models:
        # One call prints them all, where printing the model would take two per atom.
        shown = str(clingo.Tuple_(models.model().symbols(shown=True))).removesuffix(",)")
    return shown, list(map(strings.decode, callbacks.texts[len(symbols) :])), callbacks.complaints


class Callbacks:
    """The functions that a translated program calls as `@name(...)`. They mean what Soufflé's do."""

    def __init__(self, symbols: Sequence[str], tables: Sequence[str] = ()) -> None:
        self.tables = tables
        self.texts = list(map(strings.encode, symbols))
        self.indices = {text: index for index, text in enumerate(self.texts)}
        self.complaints: list[str] = []

    def _symbol(self, text: bytes) -> Symbol:
        if text not in self.indices:
            self.indices[text] = len(self.texts)
            self.texts.append(text)
        return Number(self.indices[text])

    def table(self, position: Symbol) -> Sequence[Symbol]:
        """Return the blocks of rows in one of the tables."""
        return clingo.parse_term(self.tables[position.number]).arguments

    def cat(self, left: Symbol, right: Symbol) -> Symbol:
        return self._symbol(self.texts[left.number] + self.texts[right.number])

    def strlen(self, text: Symbol) -> Symbol:
        return Number(len(self.texts[text.number]))

    def substr(self, text: Symbol, start: Symbol, length: Symbol) -> Symbol:
        first, most = _integer(start), _integer(length)
        rest = self.texts[text.number][first:] if first >= 0 else b""
        return self._symbol(rest[:most] if most >= 0 else rest)

    def to_string(self, number: Symbol) -> Symbol:
        return self._symbol(b"%d" % _integer(number))

    def contains(self, part: Symbol, text: Symbol) -> Symbol:
        return Number(self.texts[part.number] in self.texts[text.number])

    def match(self, pattern: Symbol, text: Symbol) -> Symbol:
        try:
            regex = strings.regex(strings.decode(self.texts[pattern.number]))
        except ValueError as error:
            self.complaints[:] = [str(error)]
            return Number(0)
        return Number(regex.fullmatch(self.texts[text.number]) is not None)

    def order(self, left: Symbol, right: Symbol) -> Symbol:
        """Compare two strings, and return -1, 0 or 1."""
        one, other = self.texts[left.number], self.texts[right.number]
        return Number((one > other) - (one < other))

    def power(self, base: Symbol, exponent: Symbol) -> Symbol:
        try:
            return _number(OPERATORS["^"](_integer(base), _integer(exponent)))
        except ArithmeticError:
            return _OVERFLOW

    def exact(self, call: Symbol) -> Symbol:
        """Apply an operator to two tuples of limbs. `call` is (operator, is_signed, left, right)."""
        return _exact(call)

    def total(self, *digit_sums: Symbol) -> Symbol:
        """Put a sum of plain numbers together from the sums of their digits, lowest first."""
        return _number(_from_digits(digit_sums))

    def total_limbs(self, *digit_sums: Symbol) -> Symbol:
        """Put a sum of tuples of limbs together from the sums of their digits, lowest first."""
        return _limbs(_from_digits(digit_sums))


# A rule is grounded again for each of its faults and for each digit of a sum, with the same operands.
@lru_cache(maxsize=2**16)
def _exact(call: Symbol) -> Symbol:
    op, is_signed, left, right = call.arguments
    try:
        result = OPERATORS[op.string](_integer(left), _integer(right))
    except ArithmeticError:
        return _OVERFLOW
    return _limbs(result) if result >= 0 or is_signed.number else _OVERFLOW


def _integer(number: Symbol) -> int:
    """Read a plain number or a tuple of limbs.

    clingo may pass on an overflow before it tests the guard that drops the row. Any number will do for that.
    """
    if number.type == clingo.SymbolType.Number:
        return number.number
    limbs = number.arguments
    return from_limbs(*(limb.number for limb in limbs)) if limbs else 0


def _number(value: int) -> Symbol:
    return Number(value) if abs(value) < 2**31 else _OVERFLOW


def _limbs(value: int) -> Symbol:
    return clingo.Tuple_(list(map(Number, to_limbs(value)))) if abs(value) < 2**63 else _OVERFLOW


def _from_digits(digit_sums: Sequence[Symbol]) -> int:
    return sum(digit.number << (DIGIT_BITS * place) for place, digit in enumerate(digit_sums))
