"""The `simplify` command, and what the other commands know of simplifying."""

import json

import onnx
import pytest
from ge_graphs import op
from simplify_checks import operators
from support import GE_EXAMPLE, cli, model, rows

import pyanalyzer

MODEL = """g (float[n,4] x) => (float[n,4] y) <float c = {4}> {
    [root] r = Sqrt(c)  [soft] k = Softsign(c)  [copy] a = Identity(x)
    [shape] s = Shape<end=1>(x)  [cast] f = Cast<to=1>(s)  [sum] y = Sum(a, r, k, f) }"""


@pytest.fixture
def command(tmp_path):
    """Run a command beside `m.onnx`, check its status, and return all that it printed."""
    onnx.save(model(MODEL), tmp_path / "m.onnx")

    def run(*arguments, status=0):
        done = cli(*arguments, cwd=tmp_path)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr if status else done.stdout

    return run


def test_a_dry_run_gives_the_reason_for_each_node_and_writes_nothing(command, tmp_path):
    printed = command("simplify", "m.onnx", "--dry-run")
    assert "Sqrt root goes: the result is constant" in printed
    assert "Softsign soft stays: its operator cannot be evaluated" in printed
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


def test_the_json_report_describes_the_written_file(command, tmp_path):
    report = json.loads(command("simplify", "m.onnx", "-o", "out.onnx", "--json"))
    assert (report["nodes_before"], report["nodes_after"]) == (6, 4)
    assert {note["node"] for note in report["removed"]} == {"root", "copy"}
    assert report["discarded"] == []
    assert report["bytes_after"] == (tmp_path / "out.onnx").stat().st_size


@pytest.mark.parametrize("unknown_field", [b"", b"\xf8\x07\x01"])
def test_the_report_has_the_exact_size_of_an_unusual_file(command, tmp_path, unknown_field):
    proto = model(MODEL)
    proto.model_version, proto.producer_name, proto.graph.doc_string = -1, "", "é" * 100
    proto.metadata_props.add(key="note", value="x" * 20_000)
    data = proto.SerializeToString() + unknown_field
    (tmp_path / "m.onnx").write_bytes(data)
    assert json.loads(command("simplify", "m.onnx", "--dry-run", "--json"))["bytes_before"] == len(data)


def test_a_given_dim_is_not_folded_unless_it_is_fixed(command, tmp_path):
    command("simplify", "m.onnx", "-o", "out.onnx", "--dim", "n=3", "--verify")
    result = onnx.load(tmp_path / "out.onnx")
    assert "Shape" in operators(result)
    assert result.graph.input == model(MODEL).graph.input


@pytest.mark.parametrize("size", [("--dim", "n=3"), ("--shape", "x=3,4")])
def test_fixed_dims_are_written_and_folded(command, tmp_path, size):
    command("simplify", "m.onnx", "-o", "out.onnx", *size, "--fix-dims", "--verify")
    result = onnx.load(tmp_path / "out.onnx")
    assert operators(result) == ["Softsign", "Sum"]
    for value in (*result.graph.input, *result.graph.output):
        assert [dim.dim_value for dim in value.type.tensor_type.shape.dim] == [3, 4]


def test_fixing_dims_needs_a_size(command):
    assert "give --dim or --shape" in command("simplify", "m.onnx", "--dry-run", "--fix-dims", status=2)


def test_why_explains_a_fold_and_the_lack_of_one(command):
    assert "folded.value" in command("why", "m.onnx", 'folded_value("r")')
    assert "unfolded.operator" in command("why", "m.onnx", 'fold_refused("soft", _)')
    assert "foldable" in command("why", "m.onnx", 'folded_value("k")')


def test_the_relations_hold_for_every_size_whatever_dims_are_given(command):
    assert command("query", "m.onnx", "folded_value(V)", "--dim", "n=3").split() == ["V", "r"]


def test_a_fact_folder_answers_as_far_as_its_facts_go(command):
    command("facts", "m.onnx", "-o", "facts")
    assert "copy" in command("query", "facts", "needless_node(N)").split()
    assert "cannot simplify" in command("simplify", "facts", "--dry-run", status=2)


def ge_constant(name, data):
    tensor = f'desc {{ dtype: DT_UINT8 shape {{ dim: 8 }} }} data: "{data}"'
    output = 'dtype: DT_UINT8 shape { dim: 8 } layout: "ND" size: 8'
    return op(name, "Const", outputs=[output], more=f'attr {{ key: "value" value {{ t {{ {tensor} }} }} }}')


@pytest.mark.parametrize(
    ("relation", "expected"),
    [
        ("duplicate_value", {("twin:0", "weight:0"), ("again:0", "first:0")}),
        ("fold_refused", {("root", "its operator cannot be evaluated")}),
        ("needless_node", {"twin", "again"}),
        ("folded_value", set()),
        ("absorbed_scale", set()),
    ],
)
def test_the_relations_answer_on_a_ge_graph(tmp_path, relation, expected):
    nodes = [
        op("x", "Data"),
        ge_constant("weight", "abcdefgh"),
        ge_constant("twin", "abcdefgh"),
        ge_constant("other", "abcdefgz"),
        op("first", "BiasAdd", "x:0", "weight:0", axis=0),
        op("again", "BiasAdd", "x:0", "twin:0", axis=0),
        op("other_axis", "BiasAdd", "x:0", "weight:0", axis=-1),
        op("root", "Sqrt", "other:0"),
        op("sum", "AddN", "first:0", "again:0", "other_axis:0", "root:0"),
        op("out", "NetOutput", "sum:0", outputs=()),
    ]
    (tmp_path / "g.txt").write_text(f'graph {{ name: "g" {"".join(nodes)} }}')
    assert rows(pyanalyzer.load(tmp_path / "g.txt"), relation) == expected


def test_a_ge_graph_is_refused(command):
    assert "cannot simplify" in command("simplify", GE_EXAMPLE, "--dry-run", status=2)


def test_analyze_says_how_much_would_go_only_on_request(command):
    assert "would remove 2 nodes, and leave 4" in command("analyze", "m.onnx", "--simplify")
    assert "Simplify" not in command("analyze", "m.onnx")


@pytest.mark.slow
def test_batch_writes_simplified_models(command, tmp_path):
    command("batch", "m.onnx", "-o", "run", "--write", "simplified")
    (written,) = (tmp_path / "run" / "models").rglob("*.onnx")
    assert operators(onnx.load(written)) == ["Cast", "Shape", "Softsign", "Sum"]


@pytest.mark.slow
def test_audit_compares_the_simplified_models(command, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "more.dl").write_text('op_copies("Softsign").')
    assert "Softsign 1 -> 0" in command("audit", "default", "mine", "m.onnx", "--cache", "cache", status=1)


def test_the_report_tells_of_each_result_that_made_the_file_grow(command, tmp_path):
    tiny = model("g () => (float y, float z) <float c = {2}> { y = Neg(c) z = Sqrt(c) }")
    onnx.save(tiny, tmp_path / "tiny.onnx")
    first, second = json.loads(command("simplify", "tiny.onnx", "--dry-run", "--json"))["discarded"]
    assert min(first["bytes"], second["bytes"]) > tiny.ByteSize()
    assert "made the file grow, so only dead code was removed." in command(
        "simplify", "tiny.onnx", "--dry-run"
    )
