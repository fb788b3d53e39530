"""What a diff reports, on each format but torch, and in each form."""

import json
import tracemalloc
from random import Random

import numpy as np
import onnx
import pytest
from ge_graphs import op
from markdown_it import MarkdownIt
from onnx import helper, numpy_helper
from planted_edits import disguised
from support import EXAMPLE, GE_EXAMPLE, cli, function, model

import pyanalyzer

PLAIN = """g (float[n,2] a, float[n,2] b) => (float[n,2] y, float[n,2] z) <float[2] w = {1, 2}> {
    [sub] d = Sub(a, b) [leak] y = LeakyRelu(d) [mul] z = Mul(d, w) }"""


def diff(old, new, **options):
    old, new = (model(each) if isinstance(each, str) else each for each in (old, new))
    return pyanalyzer.load(old, **options).diff(pyanalyzer.load(new, **options))


def found(result):
    """List each change as its action, its name, and what differs if both models have it."""
    return [
        (each.action, each.old or each.new, *(x.what for x in each.differences if each.action == "changed"))
        for each in result.changes
    ]


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("Sub(a, b)", "Sub(b, a)", [("changed", "sub", "input 0", "input 1")]),
        ("Mul(d, w)", "Mul(w, d)", [("changed", "mul", "input 0", "input 1")]),
        ("{1, 2}", "{1, 2.0000002}", [("changed", "w", "content")]),
        ("float[2] w", "float[1,2] w", [("changed", "w", "type")]),
        ("LeakyRelu", "LeakyRelu <alpha = 0.5>", [("changed", "leak", "alpha")]),
        ("LeakyRelu", "LeakyRelu <alpha = 0.01>", []),
        ("float[n,2] b", "float[m,2] b", [("changed", "b", "type")]),
        ("float[n,2] b", "float[1,2] b", [("changed", "b", "type")]),
        (
            "] y, float[n,2] z",
            "] z, float[n,2] y",
            [("changed", "y", "position"), ("changed", "z", "position")],
        ),
        (
            "] a, float[n,2] b",
            "] b, float[n,2] a",
            [("changed", "a", "position"), ("changed", "b", "position")],
        ),
        (", float[n,2] z)", ")", [("removed", "z")]),
        ("float[n,2] b)", "float[n,2] b, float[2] w)", [("changed", "w", "is an input too", "stored type")]),
    ],
)
def test_a_change_shows_where_it_was_made(before, after, expected):
    assert found(diff(PLAIN, PLAIN.replace(before, after), dims={"n": 1})) == expected


def test_a_constant_that_becomes_a_weight_is_one_change():
    node = "g (float x) => (float y) { w = Constant <value_float = 2.0> () y = Add(x, w) }"
    weight = "g (float x) => (float y) <float w = {2}> { y = Add(x, w) }"
    assert found(diff(node, weight)) == [("changed", "w", "operator")]


def test_a_new_opset_is_one_change_although_it_brings_new_defaults():
    text = "g (float[2] x) => (float[2] y) <int64[1] s = {2}> { y = Reshape(x, s) }"
    assert found(diff(model(text, opset=13), model(text, opset=14))) == [("changed", "model", "opset")]


def test_a_default_that_the_opset_changes_is_a_change_of_the_node():
    text = "g (float[2,2,2] x) => (float[2,2,2] y) { y = Softmax(x) }"
    assert ("changed", "y", "axis") in found(diff(model(text, opset=12), model(text, opset=13)))


def test_inputs_that_exchange_their_names_are_a_change_for_a_caller():
    swapped = PLAIN.replace("] a, float[n,2] b", "] b, float[n,2] a").replace("Sub(a, b)", "Sub(b, a)")
    assert diff(PLAIN, swapped).is_changed


def test_new_names_are_listed_and_are_no_change():
    result = diff(PLAIN, disguised(model(PLAIN), Random(0)))
    assert not result
    assert [each.old for each in result.renamed] == ["a", "b", "y", "z"]


def test_types_that_follow_from_an_edit_are_no_further_changes():
    text = "g (float[2] x) => (bool[2] y) { [cast] h = Cast <to = 10> (x) [neg] k = Neg(h) y = IsNaN(k) }"
    result = diff(text, text.replace("10", "11"))
    assert found(result) == [("changed", "cast", "to")]
    assert [each.old for each in result.types] == ["cast", "neg"]
    assert result.totals["arena_bytes"].status == "same"


def test_a_declared_type_alone_is_a_change():
    text = "g (float[2] x) => (float[2] y) <float[2] h> { h = vendor.F(x) y = vendor.G(h) }"
    assert diff(text, text.replace("<float[2] h>", "<int8[2] h>")).is_changed


CALLS = (
    "g (float[2] x) => (float[2] y) { [f] a = local.F <k = 1.0> (x) [g] y = local.F <k = 2.0> (a) }"
    + function("F <k> (p) => (r) { [leak] q = LeakyRelu <alpha: float = @k> (p) [neg] r = Neg(q) }")
)


def test_an_edit_in_a_function_shows_once():
    (change,) = diff(CALLS, CALLS.replace("Neg", "Abs")).changes
    assert (change.old, change.calls) == ("f/neg", 2)


def test_an_attribute_of_a_call_shows_where_it_is_used():
    assert found(diff(CALLS, CALLS.replace("2.0", "3.0"))) == [("changed", "g/leak", "alpha")]


def test_a_new_call_shows_without_its_body():
    more = CALLS.replace(
        "[g] y = local.F <k = 2.0> (a)", "[h] b = local.F <k = 5.0> (a) [g] y = local.F <k = 2.0> (b)"
    )
    assert found(diff(CALLS, more)) == [("added", "h")]


def test_exchanged_branches_are_a_change():
    text = EXAMPLE.read_text()
    exchanged = text.replace("then_b", "@").replace("else_b", "then_b").replace("@", "else_b")
    result = diff(onnx.parser.parse_model(text), onnx.parser.parse_model(exchanged))
    assert found(result) == [("changed", "gate", "else_branch", "then_branch")]


def test_a_sparse_weight_and_a_tensor_in_an_attribute_are_compared():
    def with_numbers(sparse, filling):
        proto = model("g (int64[1] s) => (float[4] y) { c = ConstantOfShape(s) y = Add(c, w) }")
        values, indices = (
            numpy_helper.from_array(np.float32([sparse]), "w"),
            numpy_helper.from_array(np.int64([1])),
        )
        proto.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [4]))
        proto.graph.node[0].attribute.append(
            helper.make_attribute("value", numpy_helper.from_array(np.float32([filling])))
        )
        return proto

    assert diff(with_numbers(1, 1), with_numbers(1, 1)).is_changed is False
    assert found(diff(with_numbers(1, 1), with_numbers(2, 2))) == [
        ("changed", "c", "value"),
        ("changed", "w", "content"),
    ]


def saved_with_weights(folder, weights, external=True):
    folder.mkdir()
    proto = model("g (float[1] x) => (float[n] y) { y = Add(x, w) }")
    proto.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    onnx.save(proto, folder / "m.onnx", save_as_external_data=external, location="m.data", size_threshold=0)
    return folder / "m.onnx"


@pytest.mark.slow
def test_external_weights_are_compared_piece_by_piece(tmp_path):
    weights = np.zeros(4_000_000, np.float32)
    old, inline = (
        saved_with_weights(tmp_path / "a", weights),
        saved_with_weights(tmp_path / "b", weights, False),
    )
    weights[-1] = 1
    new = saved_with_weights(tmp_path / "c", weights)
    assert diff(old, inline).is_changed is False
    tracemalloc.start()
    result = diff(old, new)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found(result) == [("changed", "w", "content")]
    assert peak < weights.nbytes / 2


def test_absent_weights_are_not_called_the_same(tmp_path):
    old, new = (saved_with_weights(tmp_path / name, np.zeros(100, np.float32)) for name in "ab")
    (new.parent / "m.data").write_bytes(b"cut short")
    done = cli("diff", old, new)
    assert done.returncode == 3
    assert "the content of weight w: it cannot be read from the new model" in done.stdout
    assert json.loads(cli("diff", new, new, "--json").stdout)["changed"] is None


def test_totals_are_known_once_sizes_are_and_each_model_takes_its_own_dims(tmp_path):
    onnx.save(model(PLAIN), tmp_path / "a.onnx")
    onnx.save(model(PLAIN.replace("[n,", "[m,").replace("LeakyRelu(d)", "MatMul(d, d)")), tmp_path / "b.onnx")

    def totals(*options):
        done = cli("diff", "a.onnx", "b.onnx", "--json", *options, cwd=tmp_path)
        assert done.returncode == 1
        return json.loads(done.stdout)["totals"]

    assert totals()["arithmetic"]["status"] == totals()["arena_bytes"]["status"] == "unknown"
    arithmetic = totals("--dim", "n=2", "--dim", "m=2")["arithmetic"]
    assert (arithmetic["old"], arithmetic["new"]) == (4 + 4 + 4, 4 + 8 + 4)
    assert totals("--dim", "n=2", "--dim", "m=2*n-2")["arithmetic"] == arithmetic
    assert "no dim called 'k'" in cli("diff", "a.onnx", "b.onnx", "--dim", "k=2", cwd=tmp_path).stderr


@pytest.mark.parametrize("source", [EXAMPLE, GE_EXAMPLE])
def test_a_fact_folder_is_compared_in_what_it_holds(source, tmp_path):
    graph = pyanalyzer.load(source)
    graph.save_facts(tmp_path / "facts")
    facts = pyanalyzer.load(tmp_path / "facts")
    assert graph.diff(facts).is_changed is None
    operators = tmp_path / "facts" / "node_op.facts"
    operators.write_text(operators.read_text().replace("Relu", "Floor"))
    assert [change[2:] for change in found(facts.diff(tmp_path / "facts"))] == [("operator",)]


def test_lists_of_buffers_are_compared(tmp_path):
    texts = {
        "a": "p,0,2,8\nq,1,3,8\nr,2,9,4",
        "b": "z,2,9,4\ny,1,3,8\nx,0,2,8",
        "c": "p,0,2,8\nq,1,4,8\nr,2,9,4",
    }
    for name, text in texts.items():
        (tmp_path / f"{name}.csv").write_text(f"id,lower,upper,size\n{text}\n")
    assert diff(tmp_path / "a.csv", tmp_path / "b.csv").is_changed is False
    assert found(diff(tmp_path / "a.csv", tmp_path / "c.csv")) == [("changed", "q", "upper")]


def ge_file(path, *, names="abwsno", order=range(6), operands=(0, 1), weight="AAAA", more=""):
    a, b, w, s, n, o = names
    value = f'attr {{ key: "value" value {{ t {{ desc {{ dtype: DT_UINT8 shape {{ dim: 4 }} }} data: "{weight}" }} }} }}'
    ops = [
        op(a, "Data", index=0),
        op(b, "Data", index=1),
        op(w, "Const", more=value),
        op(s, "Sub", *(f"{names[each]}:0" for each in operands), more=more),
        op(n, "Mul", f"{s}:0", f"{w}:0"),
        op(o, "NetOutput", f"{n}:0", outputs=()),
    ]
    path.write_text(f'graph {{ name: "{names}" {"".join(ops[each] for each in order)} }}')
    return path


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, []),
        ({"operands": (1, 0)}, [("changed", "s", "input 0", "input 1")]),
        ({"weight": "AAAB"}, [("changed", "w", "content")]),
        ({"more": "stream_id: 1"}, [("changed", "s", "node_stream")]),
        ({"more": 'input: "W:-1"'}, [("changed", "s", "control inputs")]),
    ],
)
def test_ge_graphs_are_compared(options, expected, tmp_path):
    new = ge_file(tmp_path / "b.txt", names="ABWSNO", order=[2, 1, 0, 3, 4, 5], **options)
    result = diff(ge_file(tmp_path / "a.txt"), new)
    assert (found(result), result.is_changed) == (expected, bool(expected))


@pytest.mark.parametrize(
    ("before", "after"), [("output_i: 1024", "output_i: 2048"), ('"ND" size', '"NZ" size')]
)
def test_a_ge_offset_or_layout_alone_is_a_change(before, after, tmp_path):
    (tmp_path / "b.txt").write_text(GE_EXAMPLE.read_text().replace(before, after, 1))
    result = diff(GE_EXAMPLE, tmp_path / "b.txt")
    assert (result.is_changed, result.changes, len(result.types)) == (True, [], 1)


def test_a_ge_weight_in_a_side_file_is_compared(tmp_path):
    def with_side_file(name, data):
        (tmp_path / f"{name}.bin").write_bytes(data)
        constant = op("w", "FileConstant", more=f'attr {{ key: "location" value {{ s: "{name}.bin" }} }}')
        (tmp_path / f"{name}.txt").write_text(
            f'graph {{ name: "g" {constant}{op("o", "NetOutput", "w:0", outputs=())} }}'
        )
        return tmp_path / f"{name}.txt"

    old = with_side_file("a", bytes(32))
    assert diff(old, with_side_file("b", bytes(32))).is_changed is False
    assert diff(old, with_side_file("c", bytes(31) + b"\1")).is_changed is True
    assert diff(old, with_side_file("d", b"")).is_changed is None


def test_names_stay_text_in_every_form(tmp_path):
    name = "x\n```\n# <script>[a](b) \x1b[2J"
    edited = model(PLAIN.replace("LeakyRelu", "Relu"))
    edited.graph.node[1].name = name
    onnx.save(model(PLAIN), tmp_path / "a.onnx")
    onnx.save(edited, tmp_path / "b.onnx")
    text, markdown, data = (
        cli("diff", "a.onnx", "b.onnx", "--format", form, cwd=tmp_path).stdout
        for form in ("text", "markdown", "json")
    )
    assert "\x1b" not in text + markdown + data
    assert json.loads(data)["changes"][0]["new"] == name
    assert {token.type for token in MarkdownIt().parse(markdown) if "<script>" in token.content} == {"fence"}


def test_audit_points_to_diff():
    done = cli("audit", EXAMPLE, EXAMPLE)
    assert (done.returncode, "pyanalyzer diff" in done.stderr) == (2, True)


def test_users_rules_can_say_what_counts():
    rules = """
        .override changed_property
        .decl changed_property(part: number, name: symbol)
        changed_property(P, N) :- part_property(P, N, T), part_partner(P, Q), !part_property(Q, N, T), N != "alpha".
    """
    assert diff(PLAIN, PLAIN.replace("LeakyRelu", "LeakyRelu <alpha = 0.5>"), rules=rules).is_changed is False


def test_a_dead_node_that_gains_a_reader_is_the_same_node():
    text = """g (float[2] x) => (float[2] y) <float[2] v = {1, 2}, float[2] w = {3, 4}> {
        spare = Sub(v, w) [last] y = Mul(%s, x) }"""
    assert found(diff(text % "x", text % "spare")) == [("changed", "last", "input 0")]
    assert found(diff(text % "spare", text % "x")) == [("changed", "last", "input 0")]
