"""No output replaces an input, side files travel with a model, and a failed write names its file."""

import os
import re
import resource
import subprocess
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from support import COMMAND, GE_EXAMPLE, cli, model, run

import pyanalyzer
from pyanalyzer import InputError
from pyanalyzer.analyses.verify.options import VerifyOptions
from pyanalyzer.errors import WriteError
from pyanalyzer.graph import state_of
from pyanalyzer.operations.saving import verify_and_save

X = np.random.default_rng(0).normal(size=(4, 64)).astype(np.float32)


def refusal(line):
    """Run a command that must be refused as bad input, and return its message."""
    done = cli(*line.split())
    assert done.returncode == 2, done.stderr
    return done.stderr


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def with_weights(path, **options):
    proto = model("g (float[4,64] x) => (float[4,64] y) { unread = MatMul(x, u)  y = MatMul(x, w) }")
    proto.graph.initializer.extend(onnx.numpy_helper.from_array(X.T @ X + ord(x), x) for x in "uw")
    Path(path).parent.mkdir(exist_ok=True)
    onnx.save(proto, path, **options)


@pytest.fixture
def inputs(in_tmp):
    """One file of each kind that a command reads."""
    onnx.save(model("g (float[2] x) => (float[2] y) { a = Neg(x)  y = Exp(a) }"), "m.onnx")
    pyanalyzer.load("m.onnx").plan().save("plan.json")
    pyanalyzer.load("m.onnx").save_facts("facts")
    np.savez("inputs.npz", x=np.float32([1, 2]))
    Path("data").mkdir()
    onnx.save_tensor(onnx.numpy_helper.from_array(np.float32([1, 2])), "data/input_0.pb")
    texts = {
        "schedule.csv": "node,stream\na,0\ny,0\n",
        "functions.py": "import pyanalyzer\nf = pyanalyzer.infers('vendor.Op')(lambda node: [])\n",
        "rules.dl": '#include "middle.dl"\n.decl listed(name: symbol)\n.input listed\n',
        "middle.dl": '#include "types.dl"\n',
        "types.dl": ".type Word <: symbol\n",
        "listed.facts": "a\n",
        "p.onnxtxt": '<opset_import: ["" : 18]> p (a) => (b) { b = Neg(a) } replacement (a) => (b) { b = Abs(a) }',
        "p.dl": '#include "shared.dl"\n.decl wanted(name: symbol)\n.input wanted\n',
        "shared.dl": "// empty\n",
        "wanted.facts": "a\n",
    }
    for name, text in texts.items():
        Path(name).write_text(text)


@pytest.mark.parametrize(
    ("line", "victims"),
    [
        ("plan m.onnx --schedule schedule.csv -o out.csv", "schedule.csv m.onnx"),
        ("infer m.onnx --functions functions.py -o out.onnx", "functions.py"),
        ("prune m.onnx --rules rules.dl -o out.onnx", "rules.dl middle.dl types.dl listed.facts m.onnx"),
        ("prune m.onnx --verify --inputs inputs.npz -o out.onnx", "inputs.npz"),
        ("prune m.onnx --verify --inputs data -o out.onnx", "data/input_0.pb"),
        ("rewrite m.onnx p.onnxtxt -o out.onnx", "p.onnxtxt p.dl shared.dl wanted.facts"),
        ("query m.onnx dead_node --pattern p.onnxtxt -o out.csv", "p.onnxtxt shared.dl"),
        ("query facts dead_node -o out.csv", "facts/node_op.facts"),
        ("analyze m.onnx --pattern p.onnxtxt --html out.html", "p.dl"),
        ("check m.onnx --plan plan.json --html out.html", "plan.json"),
        ("rules export --rules rules.dl -o out.dl", "middle.dl listed.facts"),
    ],
)
def test_no_output_replaces_an_input(inputs, line, victims):
    output = Path(line.split()[-1])
    for victim, link in product(victims.split(), [os.symlink, os.link]):
        link(victim, output)
        before = contents()
        assert "in use" in refusal(line)
        assert contents() == before
        output.unlink()


def test_a_fact_folder_that_holds_an_input_is_not_replaced(inputs):
    Path("mine.dl").write_text(
        '.decl ops(n: symbol, op: symbol)\n.input ops(filename="facts/node_op.facts")\n'
    )
    graph = pyanalyzer.load("m.onnx", rules="mine.dl")
    with pytest.raises(InputError, match="in use"):
        graph.save_facts("facts")
    pyanalyzer.load("m.onnx").save_facts("facts")
    pyanalyzer.load("facts").prune().save("facts")


def test_a_graph_remembers_the_inputs_of_every_step(inputs, monkeypatch):
    graph = pyanalyzer.load("m.onnx", schedule="schedule.csv").rewrite("p.onnxtxt").prune()
    monkeypatch.chdir("data")
    for name in ("../p.onnxtxt", "../schedule.csv"):
        with pytest.raises(InputError, match="in use"):
            graph.save(name)
    graph.save("../m.onnx")
    assert onnx.load("../m.onnx").graph.node[0].op_type == "Abs"


@pytest.mark.parametrize(
    "line",
    [
        f"plan {GE_EXAMPLE} -o g.txt --write-model g.txt",
        "plan m.onnx -o new.json --write-model data/../new.json",
        "rules run twice.dl",
    ],
    ids=["dump", "json", "rules"],
)
def test_two_outputs_do_not_share_a_file(inputs, line):
    Path("twice.dl").write_text("".join(f'.decl {x}(n: number)\n.output {x}(filename="o")\n' for x in "ab"))
    before = contents()
    assert "two outputs" in refusal(line)
    assert contents() == before


@pytest.mark.parametrize("victim", ["alone.dl", "listed.facts"])
def test_a_program_does_not_write_over_what_it_reads(inputs, victim):
    Path("alone.dl").write_text(
        f'.decl listed(n: symbol)\n.input listed\n.output listed(filename="{victim}")'
    )
    assert "in use" in refusal("rules run alone.dl")


@pytest.mark.parametrize("target", ["out/m.onnx", "m.onnx"])
def test_prepacked_weights_travel(in_tmp, target):
    with_weights("out/source.onnx")
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = "m.onnx"
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", "m.bin")
    options.add_session_config_entry("session.save_external_prepacked_constant_initializers", "1")
    onnxruntime.InferenceSession("out/source.onnx", options)
    verify_and_save(state_of(pyanalyzer.load("m.onnx").prune()), VerifyOptions(), Path(target))
    (tensor,) = onnx.load(target, load_external_data=False).graph.initializer
    assert "prepacked_0" in [entry.key for entry in tensor.external_data]
    np.testing.assert_array_equal(run(target, x=X), run("out/source.onnx", x=X))


@pytest.mark.parametrize("target", ["out.onnx", "snapshot/model.onnx", "out.onnx.gz"])
def test_a_model_in_a_download_cache(in_tmp, target):
    with_weights("blobs/model.onnx", save_as_external_data=True, location="model.data")
    Path("snapshot").mkdir()
    for name, blob in (("model.onnx", "1"), ("model.data", "2")):
        Path("blobs", name).rename(f"blobs/{blob}")
        Path("snapshot", name).symlink_to(f"../blobs/{blob}")
    verify_and_save(state_of(pyanalyzer.load("snapshot/model.onnx").infer()), VerifyOptions(), Path(target))
    assert pyanalyzer.load(target).prune().verify()


def with_context(location):
    Path("in", location).parent.mkdir(parents=True)
    Path("in", location).write_text("compiled")
    node = f'com.microsoft.EPContext <embed_mode = 0, ep_cache_context = "{location}"> (x)'
    proto = model(f"g (float[2] x) => (float[2] y) {{ y = {node} }}")
    proto.opset_import.add(domain="com.microsoft", version=1)
    onnx.save(proto, "in/m.onnx")
    return pyanalyzer.load("in/m.onnx")


def test_a_compiled_context_travels(in_tmp):
    graph = with_context("qnn/context.bin")
    for target in ("out.onnx", "again.onnx", "in/beside.onnx"):
        graph.save(target)
    assert Path("qnn/context.bin").read_text() == "compiled"


def test_a_compiled_context_replaces_nothing_and_is_not_replaced(in_tmp):
    graph = with_context("context.bin")
    Path("taken").mkdir()
    Path("taken/context.bin").write_text("another model's")
    before = contents()
    for target in ("in/context.bin", "context.bin", "taken/m.onnx"):
        with pytest.raises(InputError, match=r"in use|is taken"):
            graph.save(target)
    assert contents() == before


@contextmanager
def files_limited_to(size):
    """Writing beyond the limit fails as it does on a full disk."""
    old = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, old[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, old)


@pytest.mark.parametrize(
    "line",
    [
        "prune m.onnx -o out.onnx",
        "prune external.onnx -o out.onnx",
        "plan m.onnx -o out.json",
        "facts m.onnx -o out",
        "query m.onnx node_op -o out.csv",
        "query m.onnx node_op -o out.parquet",
        "analyze m.onnx --html out.html",
        "rules export dead_node -o out.dl",
    ],
)
def test_a_failed_write_names_the_file_and_leaves_nothing(in_tmp, line):
    with_weights("m.onnx")
    with_weights("external.onnx", save_as_external_data=True, location="external.data")
    before, engine = contents(), "" if line.startswith("rules") else " --engine clingo"
    with files_limited_to(10):
        done = cli(*(line + engine).split())
    assert done.returncode == WriteError.exit_status
    assert re.fullmatch(f"pyanalyzer: cannot write .*{line.split()[-1]}: .*\n", done.stderr)
    assert contents() == before


def test_a_full_standard_output_is_named():
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([*COMMAND, "rules", "list"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 3
    assert done.stderr == "pyanalyzer: cannot write standard output: No space left on device\n"


@pytest.mark.slow
def test_an_audit_does_not_write_over_its_inputs(inputs):
    Path("zoo.toml").touch()
    Path("audit.html").symlink_to("zoo.toml")
    pyanalyzer.load("m.onnx").save_facts("found/graph1/facts")
    for options in ("m.onnx --config zoo.toml --html audit.html", "found/graph1/facts --search 2 -o found"):
        assert "in use" in refusal(f"audit default ge {options}")
