"""Time `diff` against two runs of `analyze`, and against any peer whose command is on PATH.

Each model is compared with a copy that has new names, another order, and one Mul turned into a Div. The peers
are diffonnx and onnxdiffer. They pin other versions of onnx, so install each into a venv of its own.
"""

import argparse
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from random import Random

import onnx
from measure import ENGINES, unpacked

import pyanalyzer

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from planted_edits import disguised

MODELS = ("gpt2_legacy", "llama32_funcs", "llama80_legacy")
PEERS = {
    "diffonnx": lambda old, new: ["diffonnx", old, new],
    "onnxdiffer": lambda old, new: ["onnxdiff", f"--onnx_a={old}", f"--onnx_b={new}", "--ort=0"],
}
MOST_SECONDS = 90


def edited_copy(source, scratch):
    proto = onnx.load(source)
    products = [node for node in proto.graph.node if node.op_type == "Mul"]
    products[len(products) // 2].op_type = "Div"
    target = scratch / f"edited-{source.name}"
    onnx.save(disguised(proto, Random(0)), target)
    return target


def cpu_seconds(commands, repeats):
    """Return the median CPU time of some commands together, with that of the processes that they start."""
    # The peers live in other venvs, whose packages must not be shadowed.
    environment = os.environ if commands[0][0] == sys.executable else os.environ | {"PYTHONPATH": ""}
    times = []
    for _ in range(repeats):
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        for command in commands:
            done = subprocess.run(
                command, capture_output=True, text=True, timeout=MOST_SECONDS, env=environment
            )
            if done.returncode > 1 or "Traceback" in done.stderr:
                return f"fails ({done.stderr.strip().splitlines()[-1][:60]})"
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)
    return f"{statistics.median(times):.2f}"


def compare(old, new, repeats):
    graph = pyanalyzer.load(old)
    result = graph.diff(new)
    print(f"{old.stem}: {result.totals['nodes'].old:,} nodes; {result.verdict}", flush=True)
    sizes = [f"--dim={name}=2" for name in dim_names(old)], [f"--dim={name}=2" for name in dim_names(new)]
    contestants = {}
    for engine in ENGINES:
        command = [sys.executable, "-m", "pyanalyzer"]
        option = f"--engine={engine}"
        contestants[f"diff, {engine}"] = [[*command, "diff", old, new, option, *sizes[0], *sizes[1]]]
        contestants[f"two analyze, {engine}"] = [
            [*command, "analyze", model, option, *dims] for model, dims in zip((old, new), sizes, strict=True)
        ]
    for name, command_for in PEERS.items():
        if shutil.which(command_for(old, new)[0]):
            contestants[name] = [command_for(old, new)]
    for name, commands in contestants.items():
        try:
            print(f"  {name:<22}{cpu_seconds(commands, repeats)}", flush=True)
        except subprocess.TimeoutExpired:
            print(f"  {name:<22}over {MOST_SECONDS} s", flush=True)


def dim_names(path):
    dims = (dim for value in onnx.load(path).graph.input for dim in value.type.tensor_type.shape.dim)
    return {dim.dim_param for dim in dims if dim.dim_param}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="a folder of NAME.onnx or NAME.onnx.xz files")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print(f"median CPU seconds of {options.repeats} runs of the whole command")
    with tempfile.TemporaryDirectory() as folder:
        for name in MODELS:
            source = unpacked(options.models, name, folder)
            compare(source, edited_copy(source, Path(folder)), options.repeats)
