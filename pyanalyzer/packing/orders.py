"""Orders in which to place buffers. Ties go to the earlier start, which is optimal for equal sizes."""

import random

import numpy as np
from numpy.typing import NDArray

from pyanalyzer.packing.layout import Pieces
from pyanalyzer.packing.problem import Ints

Floats = NDArray[np.float64]


def log_scale(values: Ints) -> Floats:
    """About the natural logarithm, but unlike `np.log` the same to the last bit on every machine."""
    fraction, exponent = np.frexp(values)
    return np.asarray(0.7 * (exponent + 2 * fraction))


def noise(chance: random.Random, count: int) -> Floats:
    """Uniform over [0, 1). numpy's own generators may change between its versions."""
    return np.frombuffer(chance.randbytes(2 * count), dtype="<u2").astype(np.float64) / 65536


def descending(key: Ints | Floats) -> Ints:
    return np.argsort(-key, kind="stable")


def by_size(pieces: Pieces) -> Ints:
    return descending(pieces.size)


def by_area(pieces: Pieces) -> Ints:
    return descending(pieces.size.astype(np.float64) * (pieces.stop - pieces.first))


def by_width(pieces: Pieces) -> Ints:
    return np.lexsort((-pieces.size, pieces.first - pieces.stop))


def by_start(pieces: Pieces) -> Ints:
    return np.lexsort((-pieces.stop, pieces.first))


def by_end(pieces: Pieces) -> Ints:
    return descending(pieces.stop)


def at_random(pieces: Pieces, chance: random.Random) -> Ints:
    """By some blend of width and size, a little shuffled."""
    share, disorder = chance.random(), chance.random() ** 2
    blend = share * log_scale(pieces.stop - pieces.first) + (1 - share) * log_scale(pieces.size)
    return descending(blend + disorder * noise(chance, len(blend)))
