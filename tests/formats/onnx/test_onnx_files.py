"""Reading and writing ONNX files: names, forms, external weights and bad input."""

import lzma
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import COMMAND, EXAMPLE, chain, cli, function, model, rows, run

import pyanalyzer
from pyanalyzer import InputError

X = np.ones(1024, np.float32)


def with_external_weights(path, location="weights.bin"):
    proto = model(
        "g (float[1024] x) => (float[1024] y) { waste = Add(x, dead) a = Add(x, live) y = Mul(a, k) }"
    )
    proto.graph.initializer.extend(
        [numpy_helper.from_array(X * 7, "dead"), numpy_helper.from_array(X * 2, "live")]
    )
    proto.graph.node.insert(
        0, helper.make_node("Constant", [], ["k"], value=numpy_helper.from_array(X * 3, "k"))
    )
    onnx.save(proto, path, save_as_external_data=True, location=location, convert_attribute=True)
    return path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize("target", ["elsewhere/out.onnx", "out.onnx", "in.onnx"])
@pytest.mark.parametrize("location", ["weights.bin", "in.onnx.data", "out.onnx.data"])
def test_weights_follow_the_model_and_no_data_file_is_touched(tmp_path, target, location):
    source, target = with_external_weights(tmp_path / "in.onnx", location), tmp_path / target
    target.parent.mkdir(exist_ok=True)
    old = (tmp_path / location).read_bytes()
    pruned = pyanalyzer.load(source).prune()
    assert pruned.verify()
    pruned.save(target)
    written = contents(target.parent)
    pruned.save(target)
    assert contents(target.parent) == written and (tmp_path / location).read_bytes() == old
    (tmp_path / location).unlink()
    np.testing.assert_array_equal(run(target, x=X)[0], X * 9)
    assert [len(data) for name, data in contents(target.parent).items() if name.endswith(".data")] == [8192]


def test_absent_weights_are_no_obstacle(tmp_path):
    source = with_external_weights(tmp_path / "in.onnx")
    (tmp_path / "weights.bin").unlink()
    done = cli("prune", source, "-o", tmp_path / "out.onnx")
    assert "4.0 KiB of weights" in done.stdout and "'weights.bin' are absent" in done.stderr
    (live,) = onnx.load(tmp_path / "out.onnx", load_external_data=False).graph.initializer
    assert live == onnx.load(source, load_external_data=False).graph.initializer[1]


@pytest.mark.parametrize("fault", ["short", "outside", "link", "onto weights"])
def test_a_failed_save_changes_nothing(tmp_path, fault):
    (folder := tmp_path / "model").mkdir()
    source = target = with_external_weights(folder / "in.onnx")
    shutil.copy(folder / "weights.bin", tmp_path / "secret.bin")
    if fault == "short":
        (folder / "weights.bin").write_bytes(bytes(5000))
        target = folder / "out.onnx"
    elif fault == "link":
        (folder / "weights.bin").unlink()
        (folder / "weights.bin").symlink_to(tmp_path / "secret.bin")
    elif fault == "outside":
        proto = onnx.load(source, load_external_data=False)
        proto.graph.initializer[1].external_data[0].value = "../secret.bin"
        source.write_bytes(proto.SerializeToString())
    else:
        target = folder / "weights.bin"
    before = contents(folder)
    with pytest.raises(InputError, match=r"too short|outside the folder|holds the model"):
        pyanalyzer.load(source).prune().save(target)
    assert contents(folder) == before


@pytest.mark.parametrize(
    "command",
    [
        "prune in.onnx --keep x -o weights.bin",
        "query in.onnx dead_node --format csv -o in.onnx",
        "query in.onnx dead_node --format csv -o weights.bin",
        "prune in.onnx --rules my.dl -o my.dl",
        "rules export --rules my.dl -o my.dl",
    ],
)
def test_an_output_never_replaces_what_it_was_made_from(in_tmp, command):
    with_external_weights(in_tmp / "in.onnx")
    (in_tmp / "my.dl").write_text('op_pure("vendor.Op").')
    before = contents(in_tmp)
    done = cli(*command.split())
    assert done.returncode == 2 and "choose another name" in done.stderr and contents(in_tmp) == before


@pytest.mark.skipif(sys.platform != "linux", reason="reads ru_maxrss as kilobytes")
@pytest.mark.slow
def test_large_weights_are_never_in_memory(tmp_path):
    size = 400 << 20
    proto = model("g (uint8[1] x) => (uint8[N] y) { y = Add(x, w) }")
    tensor = proto.graph.initializer.add(name="w", data_type=TensorProto.UINT8, dims=[size], data_location=1)
    tensor.external_data.add(key="location", value="w.bin")
    (tmp_path / "in.onnx").write_bytes(proto.SerializeToString())
    with (tmp_path / "w.bin").open("wb") as file:
        file.truncate(size)
    measure = "import resource, subprocess, sys; subprocess.run(sys.argv[1:]); print(resource.getrusage(-1).ru_maxrss)"
    command = [sys.executable, "-c", measure, *COMMAND, "prune", "in.onnx", "-o", "out.onnx"]
    peak = int(subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.split()[-1])
    assert (tmp_path / "out.onnx.data").stat().st_size == size and peak < 200_000
    (tmp_path / "out.onnx.data").unlink()


@pytest.mark.parametrize("name", ["m.onnx", "m.onnx.xz", "m.onnxtxt", "m.textproto", "m.json", "m"])
def test_every_form_reads_back(tmp_path, name):
    graph = pyanalyzer.load(chain(2))
    graph.save(tmp_path / name)
    assert pyanalyzer.load(tmp_path / name).query("node_input").equals(graph.query("node_input"))


def test_text_that_would_lose_something_is_refused(tmp_path):
    proto = chain(1)
    proto.graph.node[0].doc_string = "kept"
    with pytest.raises(InputError, match="cannot hold all"):
        pyanalyzer.load(proto).save(tmp_path / "m.onnxtxt")


def test_names_are_unique_and_inner_ones_may_be_short():
    proto = model(
        """g (float[2] x, bool c) => (float[2] y) { [twin] a = Neg(x) [twin] b = local.F(a) [call] d = local.F(b)
        y = If(c) <then_branch = t () => (float[2] r) { only = Neg(d) r = Neg(only) },
                   else_branch = e () => (float[2] r) { r = Neg(x) }> }"""
        + function("F (p) => (q) { q = Abs(p) }")
    )
    graph = pyanalyzer.load(proto)
    inner = {"twin@b/q", "call/q", "y/then_branch/only", "y/then_branch/r", "y/else_branch/r"}
    assert rows(graph, "node") == {"twin@a", "twin@b", "call", "y", *inner}
    assert rows(graph, 'node_input("only", _, V)') == rows(graph, 'node_output("d", _, V)') == {"d"}
    with pytest.raises(InputError, match="2 values are called 'r'"):
        graph.query('live_value("r")')


def test_attributes_take_their_value_per_call():
    proto = model(
        "g (float[2] x) => (float[2] y) { a = local.F <slope = 0.1> (x) y = local.F(a) }"
        + function("F <slope: float = 0.5> (p) => (q) { q = LeakyRelu <alpha: float = @slope> (p) }")
    )
    assert rows(pyanalyzer.load(proto), 'node_attribute(N, "alpha", T)') == {("a/q", "0.1"), ("y/q", "0.5")}


def test_a_name_that_is_not_utf8_is_kept(tmp_path):
    data = chain(2, dead_ends=True).SerializeToString().replace(b"v1", b"\xff1")
    (tmp_path / "in.onnx").write_bytes(data)
    graph = pyanalyzer.load(tmp_path / "in.onnx")
    assert "\\xff1" in rows(graph, "live_value")
    assert graph.prune().to_onnx().SerializeToString().count(b"\xff1") == 2


def text_model(body, functions=""):
    return model(f"g (float[2] x, bool c) => (float[2] y) {{ {body} }} {functions}").SerializeToString()


BRANCHES = (
    "<then_branch = t () => (float[2] r) { r = Neg(y) }, else_branch = e () => (float[2] s) { s = Neg(x) }>"
)
DOUBLING = "".join(
    function(f"F{i} (p) => (q) {{ t = local.F{i + 1}(p) q = local.F{i + 1}(t) }}") for i in range(40)
)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("m.onnx", None, "No such file"),
        ("m.onnx", b"", "is empty"),
        ("m.onnx", chain(9).SerializeToString()[:60], "cut short"),
        ("m.onnx", chain(9).SerializeToString()[:-6], "cut short"),
        ("m.onnx", b"\x89PNG\r\n\x1a\n" * 9, "not an ONNX model"),
        ("m.onnx.xz", lzma.compress(bytes(99))[:30], "cannot read"),
        ("m.onnxtxt", EXAMPLE.read_bytes()[:600], "not an ONNX model"),
        ("m.onnx", text_model("a = Neg(y) y = Neg(a)"), "has a cycle: "),
        ("m.onnx", text_model(f"y = If(c) {BRANCHES}"), "has a cycle: y -> y"),
        ("m.onnx", text_model("y = Neg(ghost)"), "'ghost' has no producer"),
        ("m.onnx", text_model("a = Neg(x)"), "'y' has no producer"),
        ("m.onnx", text_model("y = Neg(x) y = Abs(x)"), "'y' has more than one producer"),
        ("m.onnx", text_model(f"y, z = If(c) {BRANCHES}"), "do not fit"),
        ("m.onnx", text_model("y = local.F(x)", function("F (p) => (q) { q = local.F(p) }")), "recursive"),
        ("m.onnx", text_model("y = local.F0(x)", DOUBLING), "over 5,000,000 nodes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_gets_one_line_and_writes_nothing(tmp_path, name, data, cause):
    if data is not None:
        (tmp_path / name).write_bytes(data)
    before = contents(tmp_path)
    done = cli("prune", tmp_path / name, "-o", tmp_path / "out.onnx")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr and contents(tmp_path) == before


def test_a_torch_file_without_torch(tmp_path):
    hidden = "import sys; sys.modules['torch'] = None; from pyanalyzer.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", hidden, "analyze", tmp_path / "m.pt2"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (
        2,
        'pyanalyzer: a torch program needs torch: pip install "pyanalyzer[torch]"\n',
    )
