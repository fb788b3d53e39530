"""The orders in which buffers are placed. Ties go to the earlier start, which is optimal for equal sizes."""

import random

import numpy as np
from numpy.typing import NDArray

from pyanalyzer.packing.problem import Ints
from pyanalyzer.packing.scaled import Rectangles

Floats = NDArray[np.float64]


def log_scale(values: Ints) -> Floats:
    """Approximate the natural logarithm. Unlike `np.log`, this gives the same bits on every machine."""
    fraction, exponent = np.frexp(values)
    return np.asarray(0.7 * (exponent + 2 * fraction))


def noise(rng: random.Random, count: int) -> Floats:
    """Draw numbers that are uniform over [0, 1). numpy's own generators may change between its versions."""
    return np.frombuffer(rng.randbytes(2 * count), dtype="<u2").astype(np.float64) / 65536


def descending(key: Ints | Floats) -> Ints:
    """Order the buffers by a key, highest first."""
    return np.argsort(-key, kind="stable")


def by_size(rectangles: Rectangles) -> Ints:
    """Put the largest buffers first."""
    return descending(rectangles.size)


def by_area(rectangles: Rectangles) -> Ints:
    """Put first the buffers with the largest product of size and lifetime."""
    return descending(rectangles.size.astype(np.float64) * (rectangles.stop - rectangles.first))


def by_width(rectangles: Rectangles) -> Ints:
    """Put the longest-lived buffers first, and among those the largest."""
    return np.lexsort((-rectangles.size, rectangles.first - rectangles.stop))


def by_start(rectangles: Rectangles) -> Ints:
    """Put first the buffers that start first, and among those the longest-lived."""
    return np.lexsort((-rectangles.stop, rectangles.first))


def by_end(rectangles: Rectangles) -> Ints:
    """Put first the buffers that end last."""
    return descending(rectangles.stop)


def at_random(rectangles: Rectangles, rng: random.Random) -> Ints:
    """Order the buffers by a random blend of lifetime and size, a little shuffled."""
    share, disorder = rng.random(), rng.random() ** 2
    blend = share * log_scale(rectangles.stop - rectangles.first) + (1 - share) * log_scale(rectangles.size)
    return descending(blend + disorder * noise(rng, len(blend)))
