"""Fit models, and compare them with their originals in the planner and in onnxruntime."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from measure import race

import pyanalyzer
from pyanalyzer.formats.onnx.measuring import measure_file


def parse_case(text):
    """Split FILE,NAME=N,NAME:N into a path, its dims and its bounds."""
    path, *sizes = text.split(",")
    dims = dict(each.split("=") for each in sizes if "=" in each)
    bounds = dict(each.split(":") for each in sizes if ":" in each)
    return Path(path), *({name: int(size) for name, size in each.items()} for each in (dims, bounds))


def inputs_for(path, sizes):
    """Make an array for each input. Integers are ones, which suit token ids and masks alike."""
    shapes = pyanalyzer.load(path, dims=sizes).shapes().set_index("value")
    graph, inputs = onnx.load(path, load_external_data=False).graph, {}
    for name in {value.name for value in graph.input} - {tensor.name for tensor in graph.initializer}:
        dtype, shape = shapes.loc[name, ["dtype", "shape"]]
        numbers = np.random.default_rng(0).normal(size=shape) if "float" in dtype else np.ones(shape)
        inputs[name] = numbers.astype(dtype)
    return inputs


def runner(path, inputs):
    """Return a function that runs a model once, on one thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)


def compare(case, target, repeats):
    """Print the figures of one case, and return its ratios."""
    source, dims, bounds = parse_case(case)
    start = time.perf_counter()
    fitted = pyanalyzer.load(source, dims=dims, bounds=bounds, engine="clingo").fit()
    fitted.save(target)
    fit_seconds = time.perf_counter() - start
    before, after = fitted.fitting.before, fitted.fitting.after
    inputs = inputs_for(source, dims | bounds)
    seconds = race({"before": runner(source, inputs), "after": runner(target, inputs)}, repeats)
    peaks = [measure_file(path, inputs).peak_bytes for path in (source, target)]
    ratios = before.bytes / after.bytes, peaks[0] / peaks[1], seconds["after"] / seconds["before"]
    print(
        f"{case}: plan {before.bytes / 2**20:.1f} to {after.bytes / 2**20:.2f} MiB ({ratios[0]:.1f}x), "
        f"onnxruntime {peaks[0] / 2**20:.0f} to {peaks[1] / 2**20:.0f} MiB ({ratios[1]:.1f}x), "
        f"run time {ratios[2] - 1:+.0%}, arithmetic {after.operations / before.operations - 1:+.1%}, "
        f"fit {fit_seconds:.1f} s",
        flush=True,
    )
    return ratios


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", help="FILE,NAME=N for a dim, or FILE,NAME:N for a bound")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        results = [compare(case, Path(folder, "fitted.onnx"), options.repeats) for case in options.cases]
    plan, peak, run_time = map(statistics.geometric_mean, zip(*results, strict=True))
    print(f"geometric means: plan {plan:.2f}x, onnxruntime {peak:.2f}x, run time {run_time - 1:+.1%}")
