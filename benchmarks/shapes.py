"""Time shape inference from a file, in one process, beside onnxruntime's symbolic tool."""

import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import onnx
from measure import ENGINES, arguments, race, report, unpacked
from onnxruntime.tools.onnx_model_utils import make_dim_param_fixed
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

import pyanalyzer

MODELS = {
    "llama80_legacy": {"batch": 1, "seq": 128},
    "llama80_dynamo": {"batch": 1, "seq": 128},
    "gpt2_legacy": {"batch": 1, "seq": 128},
    "resnet50_legacy": {"batch": 1},
}


def with_onnxruntime(source, dims):
    model = onnx.load(source)
    for name, size in dims.items():
        make_dim_param_fixed(model.graph, name, size)
    SymbolicShapeInference.infer_shapes(model, auto_merge=True)


def with_pyanalyzer(engine, source, dims):
    table = pyanalyzer.load(source, dims=dims, engine=engine).shapes()
    complete_column = "bytes" if dims else "shape"
    assert table[complete_column].notna().all()


def operator_cases():
    """Print how many of the ONNX project's operator cases come out with every shape known."""
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    from operator_cases import cases, judge

    for mode in ("constant", "given", "symbolic"):
        verdicts = Counter(judge(case, mode) for case in cases())
        other = len(cases()) - verdicts["complete"] - verdicts["open"]
        print(
            f"operator cases, {mode} inputs: {verdicts['complete']} of {len(cases())} complete, {other} "
            "wrong or failed"
        )


def main(options, scratch):
    for name, dims in [*MODELS.items(), ("llama80_legacy", {})]:
        source = unpacked(options.models, name, scratch)
        tools = {"onnxruntime": with_onnxruntime} | {
            engine: partial(with_pyanalyzer, engine) for engine in ENGINES
        }
        seconds = race({label: partial(tool, source, dims) for label, tool in tools.items()}, options.repeats)
        report(name + ("" if dims else ", unbound"), seconds)
    operator_cases()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(arguments(__doc__), Path(folder))
