"""The search for offsets, against brute force and on problems with a known answer."""

import itertools
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from seeding import seeds

from pyanalyzer.errors import InputError
from pyanalyzer.packing import greedy, search
from pyanalyzer.packing.concurrent import ClockLifetimes
from pyanalyzer.packing.lowest_gap import lowest_offset
from pyanalyzer.packing.problem import FREE, Buffers
from pyanalyzer.packing.search import pack


def buffers_of(rows):
    """Rows of lower, upper, size, and optionally alignment and fixed offset."""

    def filled(lower, upper, size, alignment=1, fixed=FREE):
        return lower, upper, size, alignment, fixed

    return Buffers(*np.array([filled(*row) for row in rows], dtype=np.int64).reshape(-1, 5).T)


def assert_valid(rows, packing):
    buffers, start = buffers_of(rows), packing.offsets
    end = start + buffers.size
    together = (buffers.lower[:, None] < buffers.upper) & (buffers.lower < buffers.upper[:, None])
    sharing = np.maximum(start[:, None], start) < np.minimum(end[:, None], end)
    assert not np.triu(together & sharing, 1).any()
    assert (start >= 0).all() and not (start % buffers.alignment).any()
    assert ((buffers.fixed == FREE) | (buffers.fixed == start)).all()
    assert packing.lower_bound <= packing.arena == end.max(initial=0)


def collides(row, offset, placed):
    return any(
        row[0] < other[1] and other[0] < row[1] and max(offset, at) < min(offset + row[2], at + other[2])
        for other, at in placed
    )


def fits_by_brute_force(rows, arena, placed=()):
    """Tries every offset of every buffer."""
    if not rows:
        return True
    row, *others = sorted(rows, key=lambda row: (row[4] == FREE, -row[2]))
    offsets = range(0, arena + 1, row[3]) if row[4] == FREE else [row[4]]
    return any(
        fits_by_brute_force(others, arena, (*placed, (row, offset)))
        for offset in offsets
        if offset + row[2] <= arena and not collides(row, offset, placed)
    )


def random_rows(seed, count, times, longest, largest, alignments=(1,), fixed_share=0.0, smallest=1):
    rng, rows, fixed = random.Random(seed), [], []
    for _ in range(count):
        lower, alignment = rng.randrange(times), rng.choice(alignments)
        row = (lower, lower + rng.randint(1, longest), rng.randint(smallest, largest), alignment)
        offset = alignment * rng.randrange(2 * largest // alignment + 1)
        if rng.random() < fixed_share and not collides(row, offset, fixed):
            fixed.append((row, offset))
        else:
            offset = FREE
        rows.append((*row, offset))
    return rows


def small_rows(seed):
    alignments = [(1,), (2,), (4,), (1, 2, 3), (2, 4), (3, 6, 4)][seed % 6]
    fixed_share = 0.25 if seed // 6 % 2 else 0
    return random_rows(seed, 4 + seed % 4, 5, 3, 6, alignments, fixed_share, smallest=0)


def pinwheels(seed, count, height=1000):
    """A rectangle cut up without waste, so that its height is the optimum."""
    rng, rows = random.Random(seed), [(0, 10_000, height)]
    while len(rows) < count:
        lower, upper, size = row = rng.choice(rows)
        if min(upper - lower, size) >= 3:
            early, late = sorted(rng.sample(range(lower + 1, upper), 2))
            low, high = sorted(rng.sample(range(1, size), 2))
            rows.remove(row)
            rows += [(lower, late, low), (late, upper, high), (early, upper, size - high)]
            rows += [(lower, early, size - low), (early, late, high - low)]
    return rows


def in_new_process(rows, arguments="", first=""):
    """The offsets, and whether numba was imported."""
    program = (
        "import sys, numpy; from pyanalyzer.packing.search import *\n"
        f"{first}\n"
        f"packing = pack(Buffers(*numpy.loadtxt(sys.stdin, dtype='int64').T), {arguments})\n"
        "print(*packing.offsets, int('numba' in sys.modules))"
    )
    text = "\n".join(" ".join(map(str, row)) for row in rows)
    root = Path(__file__).parents[2]
    output = subprocess.check_output([sys.executable, "-c", program], input=text, text=True, cwd=root)
    *offsets, imported = map(int, output.split())
    return offsets, bool(imported)


@pytest.fixture
def short_search(monkeypatch):
    monkeypatch.setattr(search, "DEFAULT_WORK", 150_000_000)


def test_claims_agree_with_brute_force():
    searched = 0
    for seed in range(600):
        rows = small_rows(seed)
        buffers = buffers_of(rows)
        packing, opening = pack(buffers), pack(buffers, seconds=0)
        searched += opening.arena > opening.lower_bound
        assert_valid(rows, packing)
        assert opening.lower_bound <= packing.lower_bound == packing.arena, seed
        assert not fits_by_brute_force(rows, packing.arena - 1), seed
        assert pack(buffers, capacity=packing.arena).arena == packing.arena, seed
        assert pack(buffers, capacity=packing.arena - 1).lower_bound == packing.arena, seed
    assert searched > 60


@pytest.mark.parametrize("seed", seeds(6, quick=2))
def test_finds_the_packing_without_waste(seed):
    rows = pinwheels(seed, 120)
    packing = pack(buffers_of(rows), capacity=1000)
    assert_valid(rows, packing)
    assert packing.arena == packing.lower_bound == 1000


@pytest.mark.parametrize("seed", seeds(40, quick=5))
def test_never_rules_out_a_planted_packing(seed, short_search):
    """Offsets that are known to work are partly fixed, and partly turned into alignments."""
    rng, rows = random.Random(seed), pinwheels(seed, 40, height=200)
    planted = pack(buffers_of(rows), capacity=200).offsets.tolist()
    for i, offset in enumerate(planted):
        alignment = rng.choice([each for each in range(1, 9) if offset % each == 0])
        rows[i] = (*rows[i], alignment, offset if rng.random() < 0.1 else FREE)
    packing = pack(buffers_of(rows), capacity=200)
    assert_valid(rows, packing)
    assert packing.arena == packing.lower_bound == 200


@pytest.mark.parametrize("shape", [(1500, 1500, 60), (600, 600, 400), (2000, 6000, 8), (300, 1, 1)])
@pytest.mark.parametrize("alignments, fixed_share", [((1,), 0), ((64,), 0), ((1, 8, 24), 0.02)])
def test_every_reported_packing_is_valid_and_better(shape, alignments, fixed_share, short_search):
    rows, reports = random_rows(1, *shape, 1000, alignments, fixed_share), []
    packing = pack(buffers_of(rows), capacity=None, progress=reports.append)
    for report in [*reports[:: 1 + len(reports) // 3], packing]:
        assert_valid(rows, report)
    for before, after in itertools.pairwise(reports):
        assert after.arena <= before.arena and after.lower_bound >= before.lower_bound
        assert after.arena - after.lower_bound < before.arena - before.lower_bound
    assert (reports[-1].arena, reports[-1].lower_bound) == (packing.arena, packing.lower_bound)


def test_result_does_not_depend_on_the_run_or_the_order_of_rows(short_search):
    rows = random_rows(2, 800, 800, 200, 1000)
    first, again, reverse = (pack(buffers_of(each)) for each in (rows, rows, rows[::-1]))
    assert first.offsets.tolist() == again.offsets.tolist()
    assert sorted(zip(rows, first.offsets, strict=True)) == sorted(
        zip(rows[::-1], reverse.offsets, strict=True)
    )


def test_skyline_stands_in_for_a_slow_first_fit(monkeypatch):
    monkeypatch.setattr(greedy, "_MOST_PASS_WORK", 0)
    rows = random_rows(3, 500, 500, 300, 1000, (1, 16))
    assert_valid(rows, pack(buffers_of(rows), seconds=0))


def test_ctrl_c_keeps_the_best():
    rows, reports = random_rows(4, 800, 800, 200, 1000), []

    def interrupt(packing):
        reports.append(packing)
        if len(reports) == 4:
            raise KeyboardInterrupt

    packing = pack(buffers_of(rows), seconds=60, progress=interrupt)
    assert_valid(rows, packing)
    assert packing.interrupted and packing.arena == reports[-1].arena < reports[0].arena


@pytest.mark.parametrize(
    "rows",
    [
        [(i, i + 2 if i % 20 else 4000, 64 << (i % 5), 64, FREE) for i in range(4000)],
        [(*row, 1, FREE) for row in pinwheels(1, 21)],
        [(0, 2, 5, 1, FREE), (1, 3, 3, 4, FREE), (2, 4, 5, 3, FREE), (0, 4, 2, 1, 3)],
    ],
    ids=["model", "small and tight", "needs a proof"],
)
def test_easy_problems_leave_numba_alone_and_agree_with_compiled_code(rows):
    pack(buffers_of(pinwheels(0, 120)), capacity=1000)
    assert "numba" in sys.modules
    assert in_new_process(rows) == (pack(buffers_of(rows)).offsets.tolist(), False)


@pytest.mark.slow
def test_code_that_was_loaded_ahead_gives_the_same_offsets():
    rows = [(*row, 1, FREE) for row in pinwheels(0, 120)]
    expected = pack(buffers_of(rows)).offsets.tolist()
    assert in_new_process(rows, first="load_compiled_code()") == (expected, True)


@pytest.mark.parametrize(
    "rows, arena",
    [
        ([], 0),
        ([(0, 1, 0)], 0),
        ([(0, 1, 0, 1, 50), (0, 1, 7)], 50),
        ([(0, 1, 65, 64), (0, 1, 100, 64)], 193),
        ([(0, 1, 4, 1, 4), (0, 1, 4), (0, 1, 5)], 13),
        ([(-(2**63), 2**63 - 1, 2**61), (-5, 2**62, 2**61 - 1), (2**62, 2**62 + 1, 1)], 2**62 - 1),
    ],
)
def test_edge_cases(rows, arena):
    packing = pack(buffers_of(rows), seconds=60)
    assert_valid(rows, packing)
    assert packing.arena == packing.lower_bound == arena


def test_huge_sizes_are_searched_exactly():
    rows = [(lower, upper, size * 2**48 - 1) for lower, upper, size in pinwheels(2, 60)]
    packing = pack(buffers_of(rows), capacity=1000 * 2**48)
    assert_valid(rows, packing)
    assert packing.arena <= 1000 * 2**48


@pytest.mark.parametrize(
    "rows, message",
    [
        ([(0, 1, 2**62), (0, 1, 1)], "2\\^62"),
        ([(0, 1, 1, 2**62), (0, 1, 1, 2**62)], "2\\^62"),
        ([(0, 1, 2**62, 1, 2**62)], "2\\^62"),
        ([(0, 1, 1), (3, 3, 1)], "buffer 1 has a lifetime"),
        ([(0, 1, -1)], "negative size"),
        ([(0, 1, 1, 0)], "alignment"),
        ([(0, 1, 1, 4, 6)], "not aligned"),
    ],
)
def test_bad_buffers_are_refused(rows, message):
    with pytest.raises(InputError, match=message):
        pack(buffers_of(rows))


def test_lowest_offset_is_the_first_that_is_clear():
    rng = random.Random(5)
    for _ in range(500):
        size, alignment = rng.randrange(6), rng.randint(1, 5)
        placed = [((0, 1, rng.randrange(6)), rng.randrange(25)) for _ in range(rng.randrange(7))]
        starts = np.array([at for _, at in placed], dtype=np.int64)
        ends = np.array([at + row[2] for row, at in placed], dtype=np.int64)
        clear = (at for at in itertools.count(0, alignment) if not collides((0, 1, size), at, placed))
        assert lowest_offset(size, alignment, starts, ends) == next(clear)


def test_partly_ordered_lifetimes_against_brute_force():
    draw, count = random.Random(0), 300
    starts = [{clock: max(i - draw.randrange(20), -1) for clock in range(3)} for i in range(count)]
    ends = [
        [
            {clock: i + draw.choice([1, 9, 150]) for clock in draw.sample(range(3), 2)}
            for _ in range(draw.randrange(3))
        ]
        for i in range(count)
    ]

    def precedes(i, j):
        return any(all(starts[j][clock] >= tick for clock, tick in way.items()) for way in ends[i])

    lifetimes = ClockLifetimes(starts, ends)
    for i in range(count):
        expected = [j for j in range(count) if not precedes(i, j) and not precedes(j, i)]
        assert lifetimes.overlapping(i, np.ones(count, bool)).tolist() == expected
