"""Ways to build small inputs and to run the product on them."""

import contextlib
import io
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from pyanalyzer.cli import main
from pyanalyzer.datalog.parser import parse_program
from pyanalyzer.datalog.program import assemble
from pyanalyzer.engines.solver import Solver

ROOT = Path(__file__).parent.parent
EXAMPLE = ROOT / "facts" / "examples" / "classifier.onnxtxt"
GE_EXAMPLE = EXAMPLE.with_name("two_streams.txt")
COMMAND = [sys.executable, "-m", "pyanalyzer"]


class Given(dict):
    """The rows of given relations, by name, for a solver."""

    def rows(self, relation):
        return self.get(relation, ())


def program_of(*texts):
    """Parse each text as a rule file, and return them as one program."""
    return assemble([parse_program(text, f"file{number}.dl") for number, text in enumerate(texts, 1)])


def solve(engine, text, relation="out", **given):
    """Run a program on the given rows, and return the set of rows of one relation."""
    return set(Solver(engine).solve(program_of(text), Given(given), [relation])[relation])


class Capture(io.TextIOWrapper):
    """A stream that keeps what is written to it, and can pass for a terminal."""

    def __init__(self, is_terminal=False):
        super().__init__(io.BytesIO(), "utf-8", "backslashreplace", write_through=True)
        self._is_terminal = is_terminal

    def isatty(self):
        return self._is_terminal

    def text(self):
        """Return all that was written so far, with line ends as `subprocess` gives them."""
        return self.buffer.getvalue().decode().replace("\r\n", "\n")


def cli(*arguments, cwd=".", on_terminal=False, merge_streams=False):
    """Run a command in this process.

    With `on_terminal`, standard output passes for a terminal. With `merge_streams`, it gets the messages too.
    """
    arguments = list(map(str, arguments))
    out = Capture(is_terminal=on_terminal)
    err = out if merge_streams else Capture()
    with contextlib.chdir(cwd), contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main.run(arguments)
    return subprocess.CompletedProcess(arguments, status, out.text(), err.text())


def cli_process(*arguments, **options):
    """Run a command in a process of its own, for tests of signals, streams and the environment."""
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def model(text, opset=18):
    """Parse an ONNX model from the text of its graph and functions."""
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1, "vendor" : 1]>{text}'
    )


def function(text):
    """Return the text of a function with the header that `model` needs."""
    return f'<domain: "local", opset_import: ["" : 18, "local" : 1, "vendor" : 1]>{text}'


def chain(length, dead_ends=False):
    """Build a chain of Neg nodes. With `dead_ends`, each also has an Abs beside it that nothing reads."""
    nodes = [onnx.helper.make_node("Neg", [f"v{i}"], [f"v{i + 1}"], f"n{i}") for i in range(length)]
    if dead_ends:
        nodes += [onnx.helper.make_node("Abs", [f"v{i}"], [f"d{i}"]) for i in range(length)]
    ends = [[onnx.helper.make_tensor_value_info(f"v{i}", onnx.TensorProto.FLOAT, [2])] for i in (0, length)]
    graph = onnx.helper.make_graph(nodes, "chain", *ends)
    return onnx.helper.make_model(graph, ir_version=10, opset_imports=[onnx.helper.make_opsetid("", 18)])


def run(proto, **feeds):
    """Run a model or a model's file in onnxruntime, with no optimisation, and return its outputs."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    source = proto.SerializeToString() if isinstance(proto, onnx.ModelProto) else str(proto)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return session.run(None, {each.name: np.asarray(feeds[each.name]) for each in session.get_inputs()})


def rows(graph, goal):
    """Return the set of a goal's rows. A row of one column is given as its cell."""
    return {tuple(row) if len(row) > 1 else row[0] for row in graph.query(goal).itertuples(index=False)}


def processes_with(marker):
    """List the command lines of the processes whose environment holds `marker`."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            if marker.encode() in (folder / "environ").read_bytes():
                found.append((folder / "cmdline").read_bytes())
        except OSError:
            continue
    return found


def wait_until(condition, pause=0.02):
    """Wait until `condition` returns true, and fail after a minute."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)


def interruptible():
    """Let Ctrl-C end a child process. A shell starts its background jobs with it ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
