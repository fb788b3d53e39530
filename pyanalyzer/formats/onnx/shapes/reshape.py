"""The shape after a Reshape, at every size.

An entry of 0 copies the input's size on that axis, and one of -1 takes what is left. So a symbolic entry
is the size of its axis only if that also holds when it is 0.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import combinations
from math import inf

from pyanalyzer.analyses.shapes.dims import (
    Dim,
    Polynomial,
    Symbol,
    Unknown,
    function_of,
    least,
    most,
    product,
    with_zeros,
)
from pyanalyzer.analyses.shapes.functions import NodeView

_MOST_SYMBOLS = 6
"""Each subset of the symbols is tried as 0."""


def reshape_dims(node: NodeView, source: Sequence[Dim] | None, target: Sequence[Dim]) -> list[Dim]:
    """Return the dims of the output. Raises ValueError if the numbers of elements differ."""
    zero_copies = not node.attributes.get("allowzero")
    if source is None:
        source = [Unknown() for _ in target] + [Unknown()]
    total = product(source)
    entries = [source[axis] if zero_copies and entry == 0 else entry for axis, entry in enumerate(target)]
    dims = _resolve_minus_one(entries, total)
    if isinstance(total, int) and isinstance(size := product(dims), int) and size != total:
        raise ValueError(f"{total} elements cannot be reshape_dims to {list(target)}")

    # An axis whose size differs when some symbol is 0 has several candidates, and gets a size of its own.
    candidates: dict[int, list[Dim]] = {}
    for axis, other in _other_sizes(source, entries, dims, zero_copies):
        candidates.setdefault(axis, [dims[axis]]).append(other)
    nonzero = node.current_pass.nonzero
    if candidates and nonzero.raise_bounds():
        return reshape_dims(node, source, target)
    for axis, sizes in candidates.items():
        nonzero.would_help = True
        # No axis of a tensor with elements is longer than their number.
        high = min(max(map(most, sizes)), most(total) if least(total) > 0 else inf)
        dims[axis] = function_of([*sizes, total], 0, high)
    for axis in candidates:
        rest = product(dim for other, dim in enumerate(dims) if other != axis)
        if least(rest) > 0:
            dims[axis] = _tighter(total // rest, dims[axis])

    if zero_copies and -1 in entries:  # nothing can be worked out for -1 beside a size of 0
        given = product(dim for dim, entry in zip(dims, entries, strict=True) if entry != -1)
        if isinstance(given, Polynomial) and len(given.terms) == 1:
            node.current_pass.require_nonzero(node.id, given.symbols)
    return dims


def _tighter(quotient: Dim, bounded: Dim) -> Dim:
    """Return `quotient` if it is exact, and otherwise a size with the lower of the two bounds."""
    if not isinstance(quotient, Unknown):
        return quotient
    return function_of([quotient], 0, min(most(quotient), most(bounded)))


def _resolve_minus_one(entries: Sequence[Dim], total: Dim) -> list[Dim]:
    """Return `entries` with the size that is left of `total` in place of -1."""
    others = product(entry for entry in entries if entry != -1)
    dims = list(entries)
    for axis, entry in enumerate(entries):
        if entry == -1:
            dims[axis] = Unknown() if others == 0 else total // others
    return dims


def _other_sizes(
    source: Sequence[Dim], entries: Sequence[Dim], dims: Sequence[Dim], zero_copies: bool
) -> Iterator[tuple[int, Dim]]:
    """List each axis that can have another size than `dims` says, with that size."""
    total = product(source)
    symbols = _symbols_that_may_be_zero([*source, *entries])
    can_try_all = len(symbols) <= _MOST_SYMBOLS
    is_minus_one_open = False
    for axis, entry in enumerate(entries):
        is_input_size = axis < len(source) and entry == source[axis]
        if isinstance(entry, int) or least(entry) > 0 or (zero_copies and is_input_size):
            continue
        if can_try_all and _is_sum_of_products(entry):
            continue
        is_minus_one_open = True
        if least(entry) < 0 and entry not in source and -1 not in entries:  # it may be -1
            yield axis, total
        if zero_copies and axis < len(source):
            yield axis, source[axis]
    if is_minus_one_open and -1 in entries:
        yield entries.index(-1), total if zero_copies else Unknown()

    if not can_try_all:
        return
    for count in range(1, len(symbols) + 1):
        for zeros in combinations(symbols, count):
            for axis, size in enumerate(_sizes_with_zeros(source, entries, zeros, zero_copies)):
                if size is not dims[axis] and size != with_zeros(dims[axis], zeros):
                    yield axis, size


def _symbols_that_may_be_zero(dims: Sequence[Dim]) -> list[Symbol]:
    symbols = (symbol for dim in dims if isinstance(dim, Polynomial) for symbol in dim.symbols)
    return [symbol for symbol in dict.fromkeys(symbols) if symbol.low == 0]


def _sizes_with_zeros(
    source: Sequence[Dim], entries: Sequence[Dim], zeros: Collection[Symbol], zero_copies: bool
) -> list[Dim]:
    """Return the output's sizes when just `zeros` are 0, or none if the node then fails or no entry is 0."""
    source = [with_zeros(dim, zeros) for dim in source]
    sizes = [with_zeros(entry, zeros) for entry in entries]
    if 0 not in sizes or (zero_copies and 0 in sizes[len(source) :]):
        return []
    if zero_copies:
        sizes = [source[axis] if size == 0 else size for axis, size in enumerate(sizes)]
    if -1 not in sizes:
        gains_elements = 0 in source and all(map(_is_sum_of_products, sizes)) and 0 not in sizes
        loses_elements = 0 in sizes and all(map(_is_sum_of_products, source)) and 0 not in source
        return [] if gains_elements or loses_elements else sizes
    if 0 not in sizes:
        return _resolve_minus_one(sizes, product(source))
    if zero_copies:
        return []
    # The specification forbids -1 beside a 0. ONNX Runtime leaves the zeros out of both products.
    if not all(_is_sum_of_products(dim) or least(dim) > 0 for dim in source):
        return [Unknown() if size == -1 else size for size in sizes]
    given = product(size for size in sizes if size not in (0, -1))
    rest = product(dim for dim in source if dim != 0) // given
    return [rest if size == -1 else size for size in sizes]


def _is_sum_of_products(dim: Dim) -> bool:
    """Say whether nothing is subtracted in `dim`, so that it is 0 only where some of its symbols are."""
    if isinstance(dim, Polynomial):
        return all(factor > 0 for _, factor in dim.terms) and all(each.low >= 0 for each in dim.symbols)
    return isinstance(dim, int)
