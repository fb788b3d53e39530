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
    interval,
    most,
    product,
    with_zeros,
)
from pyanalyzer.analyses.shapes.functions import NodeView

_MOST_SYMBOLS = 6
"""Each subset of the symbols is tried as 0."""


def reshaped(node: NodeView, source: Sequence[Dim] | None, target: Sequence[Dim]) -> list[Dim]:
    """Raises ValueError if the numbers of elements differ."""
    copies = not node.attributes.get("allowzero")
    if source is None:
        source = [Unknown() for _ in target] + [Unknown()]
    total = product(source)
    entries = [source[axis] if copies and entry == 0 else entry for axis, entry in enumerate(target)]
    dims = _with_rest(entries, total)
    if isinstance(total, int) and isinstance(size := product(dims), int) and size != total:
        raise ValueError(f"{total} elements cannot be reshaped to {list(target)}")

    doubtful: dict[int, list[Dim]] = {}
    for axis, other in _other_sizes(source, entries, dims, copies):
        doubtful.setdefault(axis, [dims[axis]]).append(other)
    nonzero = node.current_pass.nonzero
    if doubtful and nonzero.raise_bounds():
        return reshaped(node, source, target)
    for axis, sizes in doubtful.items():
        nonzero.is_wanted = True
        # No axis of a tensor with elements is longer than their number.
        high = min(max(map(most, sizes)), most(total) if interval(total)[0] > 0 else inf)
        dims[axis] = function_of([*sizes, total], 0, high)
    for axis in doubtful:
        rest = product(dim for other, dim in enumerate(dims) if other != axis)
        if interval(rest)[0] > 0:
            dims[axis] = _tighter(total // rest, dims[axis])

    if copies and -1 in entries:  # nothing can be worked out for -1 beside a size of 0
        given = product(dim for dim, entry in zip(dims, entries, strict=True) if entry != -1)
        if isinstance(given, Polynomial) and len(given.terms) == 1:
            nonzero.require(node.id, given.symbols)
    return dims


def _tighter(quotient: Dim, bounded: Dim) -> Dim:
    if not isinstance(quotient, Unknown):
        return quotient
    return function_of([quotient], 0, min(most(quotient), most(bounded)))


def _with_rest(entries: Sequence[Dim], total: Dim) -> list[Dim]:
    """`entries`, with the size that is left in place of -1."""
    rest = product(entry for entry in entries if entry != -1)
    return [entry if entry != -1 else total // rest if rest != 0 else Unknown() for entry in entries]


def _other_sizes(
    source: Sequence[Dim], entries: Sequence[Dim], dims: Sequence[Dim], copies: bool
) -> Iterator[tuple[int, Dim]]:
    """Each axis that can have another size than `dims` says, with that size."""
    total = product(source)
    symbols = [
        symbol
        for symbol in dict.fromkeys(
            symbol for dim in (*source, *entries) if isinstance(dim, Polynomial) for symbol in dim.symbols
        )
        if symbol.low == 0
    ]
    can_try_all = len(symbols) <= _MOST_SYMBOLS
    is_rest_open = False
    for axis, entry in enumerate(entries):
        is_input_size = axis < len(source) and entry == source[axis]
        if isinstance(entry, int) or interval(entry)[0] > 0 or (copies and is_input_size):
            continue
        if can_try_all and _is_sum_of_products(entry):
            continue
        is_rest_open = True
        if interval(entry)[0] < 0 and entry not in source and -1 not in entries:  # it may be -1
            yield axis, total
        if copies and axis < len(source):
            yield axis, source[axis]
    if is_rest_open and -1 in entries:
        yield entries.index(-1), total if copies else Unknown()

    for count in range(1, len(symbols) + 1 if can_try_all else 0):
        for zeros in combinations(symbols, count):
            for axis, size in enumerate(_sizes_with_zeros(source, entries, zeros, copies)):
                if size is not dims[axis] and size != with_zeros(dims[axis], zeros):
                    yield axis, size


def _sizes_with_zeros(
    source: Sequence[Dim], entries: Sequence[Dim], zeros: Collection[Symbol], copies: bool
) -> list[Dim]:
    """The output's sizes when just `zeros` are 0. Empty if the node then fails, or no entry is 0."""
    source = [with_zeros(dim, zeros) for dim in source]
    sizes = [with_zeros(entry, zeros) for entry in entries]
    if 0 not in sizes or (copies and 0 in sizes[len(source) :]):
        return []
    if copies:
        sizes = [source[axis] if size == 0 else size for axis, size in enumerate(sizes)]
    if -1 not in sizes:
        gains_elements = 0 in source and all(map(_is_sum_of_products, sizes)) and 0 not in sizes
        loses_elements = 0 in sizes and all(map(_is_sum_of_products, source)) and 0 not in source
        return [] if gains_elements or loses_elements else sizes
    if 0 not in sizes:
        return _with_rest(sizes, product(source))
    if copies:
        return []
    # The specification forbids -1 beside a 0. ONNX Runtime leaves the zeros out of both products.
    if not all(_is_sum_of_products(dim) or interval(dim)[0] > 0 for dim in source):
        return [Unknown() if size == -1 else size for size in sizes]
    given = product(size for size in sizes if size not in (0, -1))
    rest = product(dim for dim in source if dim != 0) // given
    return [rest if size == -1 else size for size in sizes]


def _is_sum_of_products(dim: Dim) -> bool:
    """Whether nothing is subtracted in `dim`, so that it is 0 only where some of its symbols are."""
    if isinstance(dim, Polynomial):
        return all(factor > 0 for _, factor in dim.terms) and all(each.low >= 0 for each in dim.symbols)
    return isinstance(dim, int)
