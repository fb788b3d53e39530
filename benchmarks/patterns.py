"""Time rewriting with twenty patterns, from file to file in one process, beside onnxscript's rewriter."""

import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import onnx
import onnx_ir as ir
from measure import ENGINES, arguments, race, report, unpacked
from onnx_ir.passes import common
from onnxscript import rewriter
from onnxscript_rules import rules

import pyanalyzer

NAMES = list(rules())


def with_onnxscript(source, target, commute=False):
    """Rewrite with onnxscript. Its conditions need types and ranks, so shapes are inferred first."""
    model = ir.from_proto(onnx.shape_inference.infer_shapes(onnx.load(source)))
    rewriter.RewriteRuleSet(list(rules().values()), commute=commute).apply_to_model(model)
    common.RemoveUnusedNodesPass()(model)
    ir.save(model, target)


def with_pyanalyzer(engine, source, target):
    pyanalyzer.load(source, engine=engine).rewrite(NAMES).save(target)


def operators(path):
    return Counter(node.op_type for node in onnx.load(path).graph.node)


def compare(label, source, scratch, repeats):
    """Time each tool on one model, and check that all leave the same operators."""
    tools = {"onnxscript": with_onnxscript, "commuting": partial(with_onnxscript, commute=True)} | {
        engine: partial(with_pyanalyzer, engine) for engine in ENGINES
    }
    seconds = race(
        {name: partial(tool, source, scratch / f"{name}.onnx") for name, tool in tools.items()}, repeats
    )
    report(label, seconds)
    ours, *others = (operators(scratch / f"{name}.onnx") for name in reversed(seconds))
    for other in others:
        assert ours == other, f"the results differ: {ours - other} against {other - ours}"


def main(options, scratch):
    source, cut = scratch / "source.onnx", scratch / "cut.onnx"
    for name in ("llama80_legacy", "gpt2_legacy"):
        # Both tools start from an opset that has the fused operators.
        graph = pyanalyzer.load(unpacked(options.models, name, scratch)).rewrite("mish", opset=24)
        graph.save(source)
        compare(name, source, scratch, options.repeats)
        if not name.startswith("llama"):
            continue
        outputs = [each.name for each in graph.to_onnx().graph.output]
        for layers in (40, 20):
            graph.prune(keep=outputs[1 : 1 + 2 * layers]).save(cut)
            compare(f"{name}, {layers} layers", cut, scratch, options.repeats)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(arguments(__doc__), Path(folder))
