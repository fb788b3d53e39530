"""Times the check of a plan on four streams against a bitset closure, and questions under any schedule."""

import random
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from measure import ENGINES, arguments, race, report, unpacked

import pyanalyzer
from pyanalyzer.engines import worker
from pyanalyzer.engines.limits import Limits
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.formats.tables.model import FactModel

STREAMS, SYNC_EVERY, RING = 4, 8, 256
LIMITS = {"max_seconds": 900, "max_memory": 4096}


def streamed_graph(count):
    """Make the facts of a graph on four streams, with a valid plan.

    Each node reads the one before it on its stream, and every few read a recent one of another stream.
    The tensors take turns in a ring of buffers that is long enough for the plan to be valid.
    """
    rng, reads = random.Random(0), []
    for node in range(STREAMS, count):
        reads.append((node, 0, node - STREAMS))
        if node // STREAMS % SYNC_EVERY == 0:
            reads += [(node, 1, node - 1)]
        elif rng.random() < 0.3:
            reads += [(node, 1, max(node - rng.randint(1, 12), 0))]
    return {
        "node_op": [(node, "Add") for node in range(count)],
        "node_input": reads,
        "node_output": [(node, 0, node) for node in range(count)],
        "node_stream": [(node, node % STREAMS) for node in range(count)],
        "model_output": [(count - 1,)],
        "placement": [(node, "main", (node % (RING + 1)) * 512, 512) for node in range(count)],
    }


def with_bitsets(tables):
    """Check the plan as a baseline would: with a set of ancestors per node, and each buffer in turn."""
    count = len(tables["node_op"])
    sources, readers = [[] for _ in range(count)], [[node] for node in range(count)]
    for node, _, value in tables["node_input"]:
        sources[node].append(value)
        readers[value].append(node)
    ancestors, last = [], {}
    for node, _, offset, _ in tables["placement"]:
        known = 0
        for source in sources[node]:
            known |= ancestors[source] | 1 << source
        ancestors.append(known)
        assert offset not in last or all(known >> reader & 1 for reader in readers[last[offset]])
        last[offset] = node


def with_pyanalyzer(engine, tables):
    names = [str(node) for node in range(len(tables["node_op"]))]
    model = FactModel(tables, {"Node": names, "Value": names, "Graph": []}, FORMATS.named("onnx"), "facts")
    verdict = pyanalyzer.load(model, engine=engine, **LIMITS).check()
    assert verdict, verdict.reason


def check_million_nodes():
    """Check a million nodes, and print the peak memory. Run it in a process of its own."""
    tables, start = streamed_graph(1_000_000), time.perf_counter()
    with_pyanalyzer("souffle", tables)
    ours = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    usage = worker.call("resource", "getrusage", (resource.RUSAGE_CHILDREN,), Limits())
    print(
        f"1,000,000 nodes, souffle: {time.perf_counter() - start:.0f} s; peak {usage.ru_maxrss >> 10} MB "
        f"in Soufflé, {ours >> 10} MB in Python"
    )


def under_any_schedule(source):
    """Time one reuse question and one check on a model with no fixed streams."""
    for engine in ENGINES:
        load = partial(
            pyanalyzer.load, source, dims={"batch": 1, "seq": 128}, schedule="any", engine=engine, **LIMITS
        )
        outputs = load().query('node_op(_N, "Softmax"), node_output(_N, _, V)')["V"]
        start = time.perf_counter()
        assert load().can_reuse(outputs.iloc[-1], outputs.iloc[0])
        print(
            f"{source.stem}, any schedule, {engine}: one reuse question {time.perf_counter() - start:.1f} s"
        )
    plan = layered_plan(load())
    start = time.perf_counter()
    verdict = load().check(plan)
    print(
        f"{source.stem}, any schedule, {engine}: check {time.perf_counter() - start:.1f} s; "
        f"{verdict.reason[:60]}"
    )


def layered_plan(graph):
    """Make a plan in which a short-lived tensor takes a buffer that was last read four layers earlier."""
    found = graph.query(
        "needs_place(V), value_bytes(V, Bytes), first_write(V, _W), node_place(_W, Start), last_read(V, "
        "_R), node_place(_R, End)"
    )
    lasting = set(graph.query("lasts(V, _)")["V"])
    gap = len(graph.query("node")) // 20  # about four of the eighty layers
    free, top, tensors = {}, 0, []
    for name, size, start, end in found.sort_values("Start").itertuples(index=False):
        waiting = free.setdefault(size, [])
        is_ordinary = size > 1024 and end - start < gap / 4 and gap < start and name not in lasting
        if is_ordinary and waiting and waiting[0][0] + gap < start:
            offset = waiting.pop(0)[1]
        else:
            offset, top = top, top + -(-size // 64) * 64
        if is_ordinary:
            waiting.append((end, offset))
        tensors.append({"name": name, "offset": offset})
    return {"format": 1, "tensors": tensors}


def main(options, scratch):
    times = []
    for count in (10_000, 100_000):
        tables = streamed_graph(count)
        tools = {"bitsets": with_bitsets} | {engine: partial(with_pyanalyzer, engine) for engine in ENGINES}
        times.append(
            race({name: partial(tool, tables) for name, tool in tools.items()}, min(options.repeats, 3))
        )
        report(f"{count:,} nodes", times[-1])
    print(
        "ten times the nodes:",
        ", ".join(f"{name} {times[1][name] / times[0][name]:.1f}x" for name in times[0]),
    )
    for name in ("llama80_legacy", "llama80_dynamo"):
        under_any_schedule(unpacked(options.models, name, scratch))
    if "souffle" in ENGINES:
        subprocess.run(
            [sys.executable, "-c", "import plans; plans.check_million_nodes()"],
            cwd=Path(__file__).parent,
            check=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(arguments(__doc__), Path(folder))
