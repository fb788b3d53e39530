"""Time pruning, from file to file in one process, beside onnx-ir and onnx-graphsurgeon."""

import tempfile
from functools import partial
from pathlib import Path

import onnx
import onnx_graphsurgeon
import onnx_ir
from measure import ENGINES, arguments, chain, race, report, unpacked
from onnx_ir.passes.common import RemoveUnusedFunctionsPass, RemoveUnusedNodesPass

import pyanalyzer


def with_onnx_ir(source, target, keep):
    model = onnx_ir.load(source)
    if keep:
        for value in [value for value in model.graph.outputs if value.name not in keep]:
            model.graph.outputs.remove(value)
    RemoveUnusedNodesPass()(model)
    RemoveUnusedFunctionsPass()(model)
    onnx_ir.save(model, target)


def with_graphsurgeon(source, target, keep):
    graph = onnx_graphsurgeon.import_onnx(onnx.load(source))
    if keep:
        graph.outputs = [value for value in graph.outputs if value.name in keep]
    onnx.save(onnx_graphsurgeon.export_onnx(graph.cleanup()), target)


def with_pyanalyzer(engine, source, target, keep):
    pyanalyzer.load(source, engine=engine).prune(keep).save(target)


def compare(label, source, keep, scratch, repeats, peers=True):
    """Time each tool on one model, and check that all leave the same number of nodes."""
    tools = {"onnx-ir": with_onnx_ir, "graphsurgeon": with_graphsurgeon} if peers else {}
    tools |= {engine: partial(with_pyanalyzer, engine) for engine in ENGINES}
    targets = {name: scratch / f"by-{name}.onnx" for name in tools}
    seconds = race(
        {name: partial(tool, source, targets[name], keep) for name, tool in tools.items()}, repeats
    )
    left = {name: len(onnx.load(targets[name]).graph.node) for name in seconds}
    assert len(set(left.values())) == 1, f"the tools leave different numbers of nodes: {left}"
    report(label, seconds)
    return seconds


def main(options, scratch):
    for name in ("llama80_legacy", "llama80_dynamo"):
        source = unpacked(options.models, name, scratch)
        compare(name, source, [], scratch, options.repeats)
        first_half = [f"present.{layer}.{part}" for layer in range(40) for part in ("key", "value")]
        compare(f"{name}, 40 layers", source, first_half, scratch, options.repeats)
    for name in ("llama32_funcs", "gpt2_dynamo", "resnet50_legacy"):
        compare(name, unpacked(options.models, name, scratch), [], scratch, options.repeats)
    times = []
    for length in (20_000, 200_000):
        onnx.save(chain(length), scratch / "chain.onnx")
        times.append(
            compare(f"chain of {length:,}", scratch / "chain.onnx", [], scratch, options.repeats, peers=False)
        )
    print(
        "ten times the nodes:",
        ", ".join(f"{name} {times[1][name] / times[0][name]:.1f}x" for name in ENGINES),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(arguments(__doc__), Path(folder))
