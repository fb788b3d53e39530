"""Time every request, from the file, on synthetic graphs of each shape, size and format."""

import argparse
import subprocess
import sys
import tempfile
import time
from itertools import product
from pathlib import Path

from measure import ENGINES
from synthetic import SHAPES, WRITERS, nodes_of

import pyanalyzer

LIMITS = {"max_seconds": 300, "max_memory": 8192}
POLICY = Path(pyanalyzer.__file__).parent / "lint" / "policies" / "tensors.dl"


def requests(format, nodes, source, engine, scratch):
    """Return each request as an API call and as a command's arguments. `check` reads what `plan` wrote."""
    port = ":0" if format == "ge" else ""
    out, plan = scratch / f"out{source.suffix}", scratch / "plan.json"
    late, early, first = nodes[-1].name + port, nodes[1].name + port, nodes[0].name
    atom, page = f'live_node("{first}")', scratch / "page.html"
    found = {
        "query": (lambda g: g.query("dead_node"), ["dead_node"]),
        "why": (lambda g: g.why(atom).text(), [atom]),
        "prune": (lambda g: g.prune().save(out), ["-o", out]),
        "infer": (lambda g: g.shapes(), []),
        "reuse": (lambda g: g.can_reuse(late, early), [late, early]),
        "plan": (lambda g: g.plan().save(plan), ["-o", plan]),
        "check": (lambda g: g.check(plan), ["--plan", plan]),
        "facts": (lambda g: g.save_facts(scratch / "facts"), ["-o", scratch / "facts"]),
        "analyze": (lambda g: g.analyze(), []),
        "report": (lambda g: g.report().save(page), ["--html", page]),
        "diff": (lambda g: g.diff(source).text(), [source]),
        "lint": (lambda g: pyanalyzer.lint_models(source, POLICY, engine=engine), ["--rules", POLICY]),
    }
    if format in ("onnx", "tflite"):
        found["fit"] = (lambda g: g.fit().save(out), ["-o", out])
    if format == "onnx":
        found["match"] = (lambda g: list(g.match("all")), ["all"])
        found["rewrite"] = (lambda g: g.rewrite("all").save(out), ["all", "-o", out])
        found["simplify"] = (lambda g: g.simplify().save(out), ["-o", out])
    return found


def seconds(name, call, arguments, source, engine, as_command):
    """Time one request, as a whole command or through the API."""
    start = time.perf_counter()
    if as_command:
        limits = [f"--{key.replace('_', '-')}={value}" for key, value in LIMITS.items()]
        command = [name.replace("report", "analyze"), source, *arguments, "--engine", engine, *limits]
        done = subprocess.run([sys.executable, "-m", "pyanalyzer", *command], capture_output=True, text=True)
        if done.returncode > 1:
            raise pyanalyzer.AnalyzerError(done.stderr)
    else:
        call(pyanalyzer.load(source, engine=engine, **LIMITS))
    return time.perf_counter() - start


def main(options, scratch):
    for format, count, shape in product(options.formats, options.nodes, options.shapes):
        suffix, write = WRITERS[format]
        nodes, source = nodes_of(shape, count), scratch / f"{format}{count}{shape}{suffix}"
        write(nodes, source)
        runs = 3 if count < 1000 else 1  # the least of three is warm
        for engine in options.engines:
            print(f"{format} {count} {shape} {engine}:", end="")
            for name, (call, arguments) in requests(format, nodes, source, engine, scratch).items():
                if options.requests and name not in options.requests:
                    continue
                try:
                    times = [
                        seconds(name, call, arguments, source, engine, options.commands) for _ in range(runs)
                    ]
                    print(f" {name} {min(times):.2f}", end="", flush=True)
                except pyanalyzer.AnalyzerError as error:
                    print(f" {name} FAILS ({str(error)[:120]})", end="", flush=True)
            print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[100, 10_000, 100_000])
    for name, default in (("formats", WRITERS), ("shapes", SHAPES), ("engines", ENGINES), ("requests", ())):
        parser.add_argument(f"--{name}", nargs="+", default=list(default))
    parser.add_argument("--commands", action="store_true", help="time whole commands, not the API")
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))
