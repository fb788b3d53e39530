"""Time simplifying, from file to file in one process, beside onnxsim and onnxslim."""

import tempfile
from functools import partial
from pathlib import Path

import onnx
import onnxsim
import onnxslim
import torch
from measure import ENGINES, arguments, race, report, unpacked

import pyanalyzer

MODELS = ("llama80_legacy", "llama80_dynamo", "gpt2_legacy", "resnet50_legacy")


def with_onnxsim(source, target):
    onnx.save(onnxsim.simplify(onnx.load(source))[0], target)


def with_onnxslim(source, target):
    onnx.save(onnxslim.slim(onnx.load(source)), target)


def with_pyanalyzer(engine, source, target):
    pyanalyzer.load(source, engine=engine).simplify().save(target)


def exported_encoder(layers, folder):
    """Export torch's own transformer encoder with an open batch and length, and return its file."""
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(d_model=16, nhead=2, dim_feedforward=32, batch_first=True)
    encoder = torch.nn.TransformerEncoder(layer, layers, enable_nested_tensor=False).eval()
    for parameter in encoder.parameters():
        torch.nn.init.normal_(parameter)
    path = folder / f"encoder{layers}.onnx"
    open_dims = {"x": {0: "batch", 1: "seq"}}
    torch.onnx.export(
        encoder, (torch.ones(2, 5, 16),), path, input_names=["x"], dynamic_axes=open_dims, dynamo=False
    )
    return path


def compare(source, scratch, repeats):
    """Time each tool on one model, and print how many nodes each leaves."""
    tools = {"onnxsim": with_onnxsim, "onnxslim": with_onnxslim}
    tools |= {engine: partial(with_pyanalyzer, engine) for engine in ENGINES}
    targets = {name: scratch / f"by-{name}.onnx" for name in tools}
    seconds = race({name: partial(tool, source, targets[name]) for name, tool in tools.items()}, repeats)
    report(source.stem, seconds)
    left = {name: len(onnx.load(targets[name]).graph.node) for name in seconds}
    print(f"  of {len(onnx.load(source).graph.node):,} nodes, they leave {left}")
    return seconds


def main(options, scratch):
    for name in MODELS:
        compare(unpacked(options.models, name, scratch), scratch, options.repeats)
    small, large = (
        compare(exported_encoder(layers, scratch), scratch, options.repeats) for layers in (4, 40)
    )
    print("ten times the nodes:", ", ".join(f"{name} {large[name] / small[name]:.1f}x" for name in ENGINES))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(arguments(__doc__), Path(folder))
