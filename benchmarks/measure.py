"""What the benchmarks share: models, timing and a table."""

import argparse
import gc
import lzma
import platform
import statistics
import time
from pathlib import Path

from onnx import TensorProto, helper

from pyanalyzer.engines import souffle_engine

ENGINES = ["clingo", "souffle"] if souffle_engine.is_available() else ["clingo"]


def arguments(description, repeats=7):
    """Parse the options that most benchmarks take, and print what is measured."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("models", type=Path, help="a folder of NAME.onnx or NAME.onnx.xz files")
    parser.add_argument("--repeats", type=int, default=repeats)
    options = parser.parse_args()
    print(f"Python {platform.python_version()}; median wall seconds of {options.repeats} runs")
    return options


def unpacked(folder, name, scratch):
    """Return the path of a model, after decompressing it into `scratch` if need be."""
    plain = folder / f"{name}.onnx"
    if plain.exists():
        return plain
    target = Path(scratch) / plain.name
    target.write_bytes(lzma.decompress((folder / f"{name}.onnx.xz").read_bytes()))
    return target


def chain(length, dead_ends=True):
    """Make a model that is one chain of additions. With `dead_ends`, every fourth node is dead."""
    nodes, last = [], "x"
    for i in range(length):
        nodes.append(helper.make_node("Add", [last, "x"], [f"v{i}"]))
        last = last if dead_ends and i % 4 == 1 else f"v{i}"
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, [1])] for name in ("x", last)]
    return helper.make_model(helper.make_graph(nodes, "chain", *ends))


def race(contestants, repeats):
    """Return the median seconds of each function, run in turns after a warm-up. Skips any that raises."""
    times = {name: [] for name in contestants}
    failures = {}
    for _ in range(repeats + 1):
        for name, run in contestants.items():
            if name in failures:
                continue
            gc.collect()
            start = time.perf_counter()
            try:
                run()
            except Exception as error:
                failures[name] = f"{type(error).__name__}: {error}"
            times[name].append(time.perf_counter() - start)
    for name, error in failures.items():
        print(f"  {name} fails and is skipped: {error[:100]}")
    return {name: statistics.median(each[1:]) for name, each in times.items() if name not in failures}


def report(label, seconds):
    """Print a row of times. Each engine's is followed by how many times faster it is than the best peer."""
    best_peer = min((value for name, value in seconds.items() if name not in ENGINES), default=None)
    cells = []
    for name, value in seconds.items():
        speedup = f" ({best_peer / value:.1f}x)" if best_peer and name in ENGINES else ""
        cells.append(f"{name} {value:.3f}{speedup}")
    print(f"{label:<28}{'  '.join(cells)}", flush=True)
