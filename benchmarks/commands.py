"""Time the whole commands `analyze`, `plan` and `rewrite all` on clingo, beside those of another checkout.

Each time includes start-up. Both checkouts get a warm-up run, which fills their caches.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import unpacked

MODELS = {
    "resnet50_legacy": ["--dim", "batch=1"],
    "vit_legacy": ["--dim", "batch=1"],
    "gpt2_legacy": ["--dim", "batch=1", "--dim", "seq=128"],
    "llama80_legacy": ["--dim", "batch=1", "--dim", "seq=128"],
    "llama80_dynamo": ["--dim", "batch=1", "--dim", "seq=128"],
}
COMMANDS = ("analyze", "plan", "rewrite")
THIS_CHECKOUT = Path(__file__).resolve().parents[1]


def parsed_options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="a folder of NAME.onnx or NAME.onnx.xz files")
    parser.add_argument("other", type=Path, help="the checkout to compare with")
    parser.add_argument("--python", default=sys.executable, help="the interpreter for the other checkout")
    parser.add_argument("--model", action="append", choices=MODELS, help="time only this model")
    parser.add_argument("--command", action="append", choices=COMMANDS, help="time only this command")
    parser.add_argument("--repeats", type=int, default=5)
    return parser.parse_args()


def child_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def timed(python, checkout, arguments, scratch):
    """Run one command of a checkout. Returns its wall seconds, and the CPU seconds of all its processes."""
    environment = {**os.environ, "PYTHONPATH": str(checkout.resolve())}
    # An installed package has its bytecode compiled, so the warm-up must be allowed to write that.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    environment.setdefault("PYTHONPYCACHEPREFIX", str(scratch / "bytecode"))
    command = [python, "-c", "from pyanalyzer.cli.main import main; main()", *map(str, arguments)]
    wall, cpu = time.perf_counter(), child_cpu_seconds()
    result = subprocess.run(
        command, cwd=scratch, env=environment, capture_output=True, text=True, check=False
    )
    if result.returncode:
        sys.exit(f"{arguments[0]} failed in {checkout}:\n{result.stderr}")
    return time.perf_counter() - wall, child_cpu_seconds() - cpu


def main(options, scratch):
    print(f"median seconds of {options.repeats} runs, of {options.other} and then of this checkout")
    sides = [(options.python, options.other), (sys.executable, THIS_CHECKOUT)]
    for name in options.model or MODELS:
        source = unpacked(options.models.resolve(), name, scratch)
        for command in options.command or COMMANDS:
            rest = ["all", "-o", scratch / "rewritten.onnx"] if command == "rewrite" else MODELS[name]
            arguments = [command, source, *rest, "--engine", "clingo"]
            turns = [[timed(*side, arguments, scratch) for side in sides] for _ in range(options.repeats + 1)]
            cells = []
            for position, clock in enumerate(("wall", "CPU")):
                old, new = (statistics.median(turn[side][position] for turn in turns[1:]) for side in (0, 1))
                cells.append(f"{clock} {old:.2f} {new:.2f} ({old / new:.1f}x)")
            print(f"{name:<18}{command:<9}{'  '.join(cells)}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(parsed_options(), Path(folder))
