"""Cuts a window out of a large problem: a few buffers to place exactly, with the rest held where they are."""

import random
from typing import NamedTuple

import numpy as np

from pyanalyzer.packing.cliques import clique_spans
from pyanalyzer.packing.orders import noise
from pyanalyzer.packing.problem import FREE, Ints
from pyanalyzer.packing.scaled import Rectangles


class Window(NamedTuple):
    """A small problem, in which the buffers that stay where they are have become fixed obstacles."""

    rows: Ints  # the buffers that are set free
    rectangles: Rectangles  # those, and then what is in their way
    highest: Ints  # the highest offset that each of those may have


def window_around(
    peak: int, count: int, rectangles: Rectangles, offsets: Ints, highest: Ints, rng: random.Random
) -> Window:
    """Set free the buffer `peak`, and about `count` buffers that lie close to it in time."""
    clique = rng.randrange(rectangles.first[peak], rectangles.stop[peak])
    reach = np.maximum(clique + 1 - rectangles.first, rectangles.stop - clique)
    if rng.random() < 0.5:
        # Long-lived buffers hem in the short ones, so they must get to move too.
        reach = (
            np.maximum(np.maximum(rectangles.first - clique, clique + 1 - rectangles.stop), reach // 8) + 1
        )
    distance = reach * (1 + noise(rng, len(reach)))
    distance[peak] = 0
    movable = np.flatnonzero(rectangles.fixed == FREE)
    count = min(count, len(movable))
    rows = movable[distance[movable] <= np.partition(distance[movable], count - 1)[count - 1]]
    freed = rectangles.select(rows)
    ceiling = int((highest[rows] + freed.size).max())
    first, stop, start, end = _obstacles(rectangles, offsets, rows, ceiling)
    first, stop = clique_spans(np.append(freed.first, first), np.append(freed.stop, stop))
    window = Rectangles(
        first=first,
        stop=stop,
        size=np.append(freed.size, end - start),
        alignment=np.append(freed.alignment, np.ones_like(start)),
        fixed=np.append(freed.fixed, start),
    )
    return Window(rows, window, np.append(highest[rows], start))


def _obstacles(
    rectangles: Rectangles, offsets: Ints, freed: Ints, ceiling: int
) -> tuple[Ints, Ints, Ints, Ints]:
    """Return the cliques `[first, stop)` and addresses `[start, end)` that the other buffers take.

    They are cut to the window, and buffers with the same lifetime that touch are merged.
    """
    first = np.maximum(rectangles.first, rectangles.first[freed].min())
    stop = np.minimum(rectangles.stop, rectangles.stop[freed].max())
    is_near = (first < stop) & (offsets < ceiling)
    is_near[freed] = False
    near = np.flatnonzero(is_near)
    near = near[np.lexsort((offsets[near], stop[near], first[near]))]
    first, stop, start = first[near], stop[near], offsets[near]
    end = np.minimum(start + rectangles.size[near], ceiling)
    is_bottom = np.ones(len(near), dtype=bool)
    is_bottom[1:] = (first[1:] != first[:-1]) | (stop[1:] != stop[:-1]) | (start[1:] != end[:-1])
    is_top = np.roll(is_bottom, -1)
    return first[is_bottom], stop[is_bottom], start[is_bottom], end[is_top]
