"""Times the search for offsets against omnimalloc. FOLDER holds minimalloc/*.csv and idealloc/*.csv.gz.

pyanalyzer uses one thread. Every packing is validated here, outside the timing.
"""

import argparse
import multiprocessing
import platform
import random
import re
import statistics
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import omnimalloc
from omnimalloc import _cpp, allocators
from omnimalloc.allocators.supermalloc import DEFAULT_HEURISTICS

from pyanalyzer.packing import portfolio
from pyanalyzer.packing.problem import FREE, Buffers
from pyanalyzer.packing.search import pack

MIB = 2**20

# supermalloc gives a thread to each of three heuristics, and only with six does it also aim at the bound.
PEERS = {
    "supermalloc/3": (3, lambda seconds: allocators.SupermallocAllocator(seconds, num_threads=3)),
    "supermalloc/6": (6, lambda seconds: allocators.SupermallocAllocator(seconds, num_threads=6)),
    "telamalloc/1": (1, lambda seconds: allocators.TelamallocAllocator(timeout=seconds)),
    "omni/2": (2, lambda seconds: allocators.OmniAllocator()),
}


def buffers_of(rows):
    lower, upper, size = np.array(rows, dtype=np.int64).T
    return Buffers(lower, upper, size, np.ones_like(size), np.full_like(size, FREE))


def read(folder):
    """Read each instance in a folder as rows of lower, upper and size."""
    paths = sorted(folder.glob("*.csv*"))
    if not paths:
        raise SystemExit(f"no instances in {folder}")
    columns = {"delimiter": ",", "skiprows": 1, "usecols": (1, 2, 3), "dtype": np.int64}
    return {re.sub(r"(\.\d+)?\.csv.*", "", path.name): np.loadtxt(path, **columns).tolist() for path in paths}


def max_live(rows):
    """Return the most bytes that are live at once, which no arena can be below."""
    changes = sorted(change for lower, upper, size in rows for change in ((lower, size), (upper, -size)))
    return int(np.cumsum([size for _, size in changes]).max())


def validated_arena(rows, offsets):
    """Return the arena of a packing, and exit if it is invalid.

    The buffers are laid down from the lowest up, and none may start under what is there already.
    """
    lifetimes = np.unique(np.array(rows)[:, :2].ravel(), return_inverse=True)[1].reshape(-1, 2).tolist()
    height = np.zeros(2 * len(rows), dtype=np.int64)
    for i in np.argsort(offsets).tolist():
        during = height[slice(*lifetimes[i])]
        if during.max() > offsets[i]:
            raise SystemExit(f"invalid packing: buffer {i} overlaps another")
        during[:] = offsets[i] + rows[i][2]
    return int(height.max())


def run_pyanalyzer(rows, **effort):
    """Return the arena that pyanalyzer finds, and the seconds that it takes."""
    buffers, start = buffers_of(rows), time.perf_counter()
    offsets = pack(buffers, **effort).offsets
    seconds = time.perf_counter() - start
    return validated_arena(rows, offsets), seconds


def run_omnimalloc(rows, threads, allocate):
    """Return the arena that one of omnimalloc's allocators finds, and the seconds that it takes."""
    omnimalloc.set_max_threads(threads)
    given = tuple(
        omnimalloc.Allocation(id=i, start=a, end=b, size=size) for i, (a, b, size) in enumerate(rows)
    )
    start = time.perf_counter()
    placed = allocate(given)
    seconds = time.perf_counter() - start
    if placed is None:
        return float("inf"), seconds
    return validated_arena(rows, [each.offset for each in sorted(placed, key=lambda each: each.id)]), seconds


def peer(name, rows, seconds):
    threads, make = PEERS[name]
    return run_omnimalloc(rows, threads, make(seconds).allocate)


def supermalloc_aimed(given):
    """Run supermalloc's own solver with the capacity. Its public interface has no such option."""
    whole = _cpp.Partition.from_allocations(given)
    members = [whole.reorder("".join(keys)).with_bound(MIB + 1) for keys in DEFAULT_HEURISTICS]
    pruning = ("canonical", "dominance", "floor_inference", "monotonic_floor", "decompose")
    found = _cpp.try_solve_many(
        members, MIB + 1, None, timeout=10, num_threads=3, **dict.fromkeys(pruning, True)
    )
    return found and found.allocations


def print_row(label, cells):
    print(f"{label:<22}" + "".join(f"{cell:>20}" for cell in cells), flush=True)


def fit(folder):
    """Seconds to fit 1 MiB; 10 at most. Peers get a lone 1 MiB buffer too, so that they stop there."""
    print_row("", ["pyanalyzer/1", "supermalloc/6", "supermalloc aimed/3"])
    times = []
    for name, rows in read(folder / "minimalloc").items():
        end = max(upper for _, upper, _ in rows)
        padded = [*rows, (end, end + 1, MIB)]
        results = [run_pyanalyzer(rows, capacity=MIB, seconds=10), peer("supermalloc/6", padded, 10)]
        results.append(run_omnimalloc(padded, 3, supermalloc_aimed))
        print_row(
            name,
            [f"{seconds:.3f} (no fit)" if arena > MIB else f"{seconds:.3f}" for arena, seconds in results],
        )
        times.append([seconds for _, seconds in results])
    print_row("total", [f"{total:.3f}" for total in np.sum(times, axis=0)])
    best = sum(min(each[1:]) for each in times)
    print(f"the faster peer on each instance: {best:.3f}, or {best / np.sum(times, axis=0)[0]:.1f}x")


def seeds(folder):
    """Seconds to fit all eleven, with 30 other seeds, shuffled rows, and time reversed for every other."""
    instances, totals = read(folder / "minimalloc"), []
    usual_seed = portfolio.SEED
    for seed in range(1, 31):
        portfolio.SEED = seed
        rng, total = random.Random(seed), 0
        for name, rows in instances.items():
            if seed % 2:
                rows = [(-upper, -lower, size) for lower, upper, size in rows]
            arena, seconds = run_pyanalyzer(rng.sample(rows, len(rows)), capacity=MIB, seconds=10)
            total += seconds
            if arena > MIB:
                print(f"{name} does not fit with seed {seed}")
        totals.append(total)
    portfolio.SEED = usual_seed
    print(f"least {min(totals):.3f}, median {statistics.median(totals):.3f}, most {max(totals):.3f}")


def compare(instances, seconds, peers):
    print_row("", ["pyanalyzer/1", *peers])
    ratios = []
    for name, rows in instances.items():
        results = [run_pyanalyzer(rows, seconds=seconds), *(peer(each, rows, seconds) for each in peers)]
        bound = max_live(rows)
        print_row(name, [f"{arena / bound:.4f} {taken:6.2f} s" for arena, taken in results])
        ratios.append([arena / bound for arena, _ in results])
    print_row("mean", [f"{mean:.4f}{'':9}" for mean in np.mean(ratios, axis=0)])


def hard(folder):
    """Arena over max-live, with 10 s each."""
    compare(read(folder / "minimalloc"), 10, list(PEERS))


def large(folder):
    """Arena over max-live, with 1 s each. omni has no time limit."""
    compare(read(folder / "idealloc"), 1, ["omni/2"])


def cut_up(rng, count, pinwheel_share):
    """Cut a rectangle up without waste, so that max-live is the optimum."""
    rows = [(0, 10**6, 4096)]
    while len(rows) < count:
        lower, upper, size = row = rng.choices(rows, [(b - a) * size for a, b, size in rows])[0]
        if min(upper - lower, size) < 3:
            continue
        early, late = sorted(rng.sample(range(lower + 1, upper), 2))
        low, high = sorted(rng.sample(range(1, size), 2))
        rows.remove(row)
        if rng.random() < pinwheel_share:
            rows += [(lower, late, low), (late, upper, high), (early, upper, size - high)]
            rows += [(lower, early, size - low), (early, late, high - low)]
        elif rng.random() < 0.5:
            rows += [(lower, early, size), (early, upper, size)]
        else:
            rows += [(lower, upper, low), (lower, upper, size - low)]
    return rows


def uniform(rng, count, longest):
    starts = (rng.randrange(count) for _ in range(count))
    return [(start, start + rng.randint(1, longest), rng.randint(1, 10_000)) for start in starts]


def heavy_tailed(rng, count):
    def spread():
        return int(2 ** rng.uniform(0, 10))

    return [(start, start + spread(), 64 * spread()) for start in range(count)]


def inference(rng, count):
    """Make short-lived activations, and now and then a cache entry that lives to the end."""
    rows = []
    for step in range(count):
        if step % 25 == 0:
            rows.append((step, count + 9, 2**16))
        else:
            rows.append((step, step + rng.choice((2, 2, 2, 3, 9)), 64 * rng.choice((1, 1024, 4096, 11008))))
    return rows


def training(rng, count):
    """Make activations, some of which wait for the mirrored step of the backward pass."""
    rows = []
    for step in range(count):
        is_kept = step < count // 2 and rng.random() < 0.3
        end = count - step if is_kept else step + rng.randint(2, 6)
        rows.append((step, end, 64 * rng.choice((1, 49, 196, 784, 3136)) * rng.choice((1, 2, 4))))
    return rows


FAMILIES = {
    "guillotine": (cut_up, 0),
    "pinwheel": (cut_up, 1),
    "mixed cuts": (cut_up, 0.3),
    "uniform": (uniform, 150),
    "heavy-tailed": (heavy_tailed,),
    "inference": (inference,),
    "training": (training,),
}


def generated(folder):
    """Arena over max-live, with 2 s each. For the three kinds of cuts, 1 is known to be possible."""
    instances = {
        f"{name} {count}": make(random.Random(count), count, *options)
        for name, (make, *options) in FAMILIES.items()
        for count in (200, 2000)
    }
    compare(instances, 2, ["supermalloc/6", "omni/2"])


def measure_default_effort(make, count, options):
    rows = make(random.Random(count), count, *options)
    arena, seconds = run_pyanalyzer(rows)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return [f"{arena / max_live(rows):.4f}", f"{seconds:.3f} s", f"{peak / 1000:.0f} MB"]


def scale(folder):
    """Default effort in a new process: arena over max-live, time with numba's start, and peak memory."""
    for label, make, count, *options in (
        ("inference", inference, 4000),
        ("inference", inference, 100_000),
        ("training", training, 100_000),
        ("short-lived", uniform, 100_000, 150),
        ("long-lived", uniform, 100_000, 50_000),
    ):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print_row(f"{label} {count}", pool.apply(measure_default_effort, (make, count, options)))


def main():
    parts = {part.__name__: part for part in (fit, seeds, hard, large, scale, generated)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    options = parser.parse_args()
    print(f"Python {platform.python_version()}, omnimalloc {version('omnimalloc')}; wall time; NAME/threads")
    pack(buffers_of(uniform(random.Random(0), 1000, 300)), seconds=0.3)  # loads the compiled code
    for name in options.only:
        print(f"\n{name}: {parts[name].__doc__}")
        parts[name](options.folder)


if __name__ == "__main__":
    main()
