"""A part of a large problem that is small enough to solve exactly, with the rest held where it is."""

import random
from typing import NamedTuple

import numpy as np

from pyanalyzer.packing.cliques import clique_spans
from pyanalyzer.packing.layout import Pieces
from pyanalyzer.packing.orders import noise
from pyanalyzer.packing.problem import FREE, Ints


class Window(NamedTuple):
    rows: Ints  # the buffers that are set free
    pieces: Pieces  # those, and then what is in their way
    highest: Ints


def around(
    peak: int, count: int, pieces: Pieces, offsets: Ints, highest: Ints, chance: random.Random
) -> Window:
    """Frees `peak` and about `count` buffers that lie close to it in time."""
    clique = chance.randrange(pieces.first[peak], pieces.stop[peak])
    reach = np.maximum(clique + 1 - pieces.first, pieces.stop - clique)
    if chance.random() < 0.5:
        # Long-lived buffers hem in the short ones, so they must get to move too.
        reach = np.maximum(np.maximum(pieces.first - clique, clique + 1 - pieces.stop), reach // 8) + 1
    distance = reach * (1 + noise(chance, len(reach)))
    distance[peak] = 0
    movable = np.flatnonzero(pieces.fixed == FREE)
    count = min(count, len(movable))
    rows = movable[distance[movable] <= np.partition(distance[movable], count - 1)[count - 1]]
    freed = pieces.select(rows)
    first, stop, start, end = _obstacles(pieces, offsets, rows, int((highest[rows] + freed.size).max()))
    window = Pieces(
        *clique_spans(np.append(freed.first, first), np.append(freed.stop, stop)),
        size=np.append(freed.size, end - start),
        alignment=np.append(freed.alignment, np.ones_like(start)),
        fixed=np.append(freed.fixed, start),
    )
    return Window(rows, window, np.append(highest[rows], start))


def _obstacles(pieces: Pieces, offsets: Ints, freed: Ints, ceiling: int) -> tuple[Ints, Ints, Ints, Ints]:
    """The times and addresses that the other buffers take, cut to the window, with stacks merged."""
    first = np.maximum(pieces.first, pieces.first[freed].min())
    stop = np.minimum(pieces.stop, pieces.stop[freed].max())
    is_near = (first < stop) & (offsets < ceiling)
    is_near[freed] = False
    near = np.flatnonzero(is_near)
    near = near[np.lexsort((offsets[near], stop[near], first[near]))]
    first, stop, start = first[near], stop[near], offsets[near]
    end = np.minimum(start + pieces.size[near], ceiling)
    is_bottom = np.ones(len(near), dtype=bool)
    is_bottom[1:] = (first[1:] != first[:-1]) | (stop[1:] != stop[:-1]) | (start[1:] != end[:-1])
    return first[is_bottom], stop[is_bottom], start[is_bottom], end[np.roll(is_bottom, -1)]
