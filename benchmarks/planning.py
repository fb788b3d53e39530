"""Measures how small plans are, and times all of `analyze` against onnxruntime's shape inference alone."""

import json
import statistics
import tempfile
from functools import partial
from pathlib import Path

from measure import ENGINES, arguments, race, report, unpacked
from shapes import MODELS, with_onnxruntime

import pyanalyzer

SETTINGS = {
    "order kept": {"keep_order": True},
    "default": {},
    "norms in place": {"in_place": "norms"},
}


def analyzed(engine, source, dims):
    assert pyanalyzer.load(source, dims=dims, engine=engine).analyze()["arena"]["bytes"]


def gains(folder, scratch):
    """Print how many times smaller each plan is than the least that placing buffers alone can reach."""
    found = {label: [] for label in SETTINGS}
    for name, entry in json.loads((folder / "index.json").read_text()).items():
        if entry["static"] and entry["flat"]:
            graph = pyanalyzer.load(unpacked(folder, name, scratch), dims=entry["dims"])
            plain = graph.plan(in_place=False, views=False, keep_order=True, time_limit=0).lower_bound_bytes
            for label, setting in SETTINGS.items():
                found[label].append(plain / graph.plan(**setting).arena_bytes)
            print(f"{name:<22}" + "  ".join(f"{label} {each[-1]:.3f}" for label, each in found.items()))
    means = (f"{label} {statistics.geometric_mean(each):.3f}" for label, each in found.items())
    print(f"{'geometric mean':<22}{'  '.join(means)}")


def main(options, scratch):
    for name, dims in MODELS.items():
        source = unpacked(options.models, name, scratch)
        tools = {"onnxruntime": with_onnxruntime} | {engine: partial(analyzed, engine) for engine in ENGINES}
        runs = {label: partial(tool, source, dims) for label, tool in tools.items()}
        report(name, race(runs, options.repeats))
    gains(options.models, scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(arguments(__doc__), Path(folder))
