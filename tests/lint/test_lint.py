"""Policies: their statuses, their words, waivers, and bad input."""

import json
from pathlib import Path

import onnx
import pytest
from support import EXAMPLE, GE_EXAMPLE, ROOT, cli, function, model
from warm_workers import warm_workers  # noqa: F401

import pyanalyzer
from pyanalyzer import InputError
from pyanalyzer.lint.examples import FOLDER

BIG = """/** `value` takes `bytes` bytes. Make it smaller. */
.decl violation_big(value: Value, bytes: Bytes)
violation_big(V, B) :- value_bytes(V, B), B > 40, %s.
"""
OLD_FACTS = ROOT / "tests" / "samples" / "format1" / "onnx_facts"
CASTS = '.decl violation_cast(node: Node)\nviolation_cast(N) :- node_op(N, "%s").\n'


@pytest.fixture(autouse=True)
def files(in_tmp):
    Path("m.onnxtxt").write_text(EXAMPLE.read_text())
    Path("big.dl").write_text(BIG % "true")
    Path("casts.dl").write_text(CASTS % "Cast")


def command(*arguments, path="m.onnxtxt"):
    return cli("lint", path, "-j", "1", *arguments)


def lint(policy, paths="m.onnxtxt", **options):
    Path("policy.dl").write_text(policy)
    return pyanalyzer.lint_models(paths, "policy.dl", jobs=1, **options)


def test_a_violation_is_told_in_the_words_of_its_comment():
    result = command("--rules", "big.dl", "--rules", "casts.dl", "--dim", "batch=1")
    assert result.returncode == 1
    assert result.stdout.splitlines() == [
        'm.onnxtxt: violation_big: "encoder_w" takes 48 bytes. Make it smaller.',
        'm.onnxtxt: violation_cast: node "to_half"',
        'm.onnxtxt: violation_cast: node "to_float"',
        "1 model: 3 violations.",
    ]


def test_an_unknown_size_is_undecided_until_it_is_given_or_bounded():
    Path("big.dl").write_text(BIG % "model_input(V)")
    result = command("--rules", "big.dl")
    assert result.returncode == 3
    assert (
        'undecided for value "features": the dim batch has no size; give it one with --dim' in result.stdout
    )
    for option, status in (
        ("--dim=batch=2", 0),
        ("--dim=batch=3", 1),
        ("--bound=batch=2", 0),
        ("--bound=batch=3", 3),
    ):
        assert command("--rules", "big.dl", option).returncode == status, option


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("initializer(V), value_bytes(V, B), B > 48", "clean"),
        ('value_dtype(V, "int64"), value_bytes(V, B), B > 48', "clean"),
        ('value_dtype(_, "float64")', "clean"),
        ("value_dim(_, 1, S), S > 4", "clean"),
        ("value_dim(_, 0, S), S > 4", "undecided"),
        ("model_input(V), value_dim_name(V, _, _)", "violations"),
        ("model_input(V), !value_bytes(V, _)", "violations"),
        ("model_output(V), !value_dim(V, 0, 1)", "undecided"),
        ("T = sum B : { model_output(V), value_bytes(V, B) }, T > 9", "undecided"),
        ("T = sum B : { initializer(V), value_bytes(V, B) }, T > 999", "clean"),
        ("T = sum B : { value_bytes(_, B) }, T > 99", "violations"),
        ("99 < sum B : { value_bytes(_, B) }", "violations"),
        ("T = sum B : { value_bytes(_, B) }, T > 99, T < 999", "undecided"),
        ("T = sum B : { value_bytes(_, B) }, T > 99, T % 2 = 1", "undecided"),
        ("T = sum (999 - B) : { value_bytes(_, B) }, T > 99", "undecided"),
        ("T = count : { value(V), !value_bytes(V, 8) }, T > 15", "undecided"),
        ("T = sum A : { node_arithmetic(_, A) }, T > 999", "undecided"),
        ('node_op(N, "Identity"), node_arithmetic(N, A), A > 0', "clean"),
        ("plan_peak(_, B), B > 999", "undecided"),
        ("plan_offset(V, O), model_output(V), O > 999", "undecided"),
    ],
)
def test_a_rule_is_undecided_only_if_it_needs_what_is_unknown(body, status):
    assert lint(f".decl violation_it()\nviolation_it() :- {body}.").status == status


def test_an_unknown_type_is_undecided_unless_its_function_is_never_called():
    policy = '.decl violation_type(value: Value)\nviolation_type(V) :- value_dtype(V, "float64").'
    onnx.save(model("g (float[2] x) => (float[2] y) { a = vendor.Op(x) y = Neg(x) }"), "a.onnx")
    onnx.save(
        model("g (float[2] x) => (float[2] y) { y = Neg(x) }" + function("F (p) => (q) { q = Neg(p) }")),
        "b.onnx",
    )
    report = lint(policy, ["a.onnx", "b.onnx"])
    assert [(each.model, each.row) for each in report.undecided] == [
        ("a.onnx", {"value": "a"})
    ] and not report


def test_a_failed_model_is_undecided_and_a_violation_outweighs_that():
    Path("bad.onnx").write_text("broken")
    result = command("--rules", "casts.dl", path="bad.onnx")
    assert result.returncode == 3 and "bad.onnx: failed: " in result.stdout
    assert command("--rules", "casts.dl", path=".").returncode == 1


def test_proofs_come_on_request_in_every_form():
    proof = 'violation_cast("to_half")  ([violation_cast.1] casts.dl:2)'
    assert proof not in command("--rules", "casts.dl").stdout
    assert proof in command("--rules", "casts.dl", "--why").stdout
    assert f"\n    {proof}" in command("--rules", "casts.dl", "--why", "--format", "markdown").stdout
    data = json.loads(command("--rules", "casts.dl", "--why", "--json").stdout)
    assert [step["relation"] for step in data["violations"][0]["proof"]] == ["violation_cast", "node_op"]


def test_a_name_stays_text_in_markdown():
    onnx.save(model('g (float[2] x) => (float[2] y) { ["<b>|*a_b*"] y = Neg(x) }'), "a.onnx")
    assert r'| violation_cast | node "\<b\>\|\*a_b\*" |' in lint(CASTS % "Neg", "a.onnx").markdown()


def test_waivers_accept_named_rows_and_those_with_no_row_are_reported():
    Path("w.csv").write_text(
        "sep=;\nRule;Model;Node;Value;Bytes;Reason\n"
        "cast;;to_h*;;;On the host, for now\n"
        "violation_cast;m.*;gone;;;Old\n"
        "cast;other.onnx;;;;Another model\n"
        "big;;;features;;Whatever its size\n"
        "big;;;scores;48.0;Only at this size\n"
    )
    report = lint(CASTS % "Cast" + BIG % "(model_input(V) ; model_output(V))", waivers="w.csv")
    assert [each.row for each in report.violations] == [{"node": "to_float"}]
    assert {each.row["value"] for each in report.undecided} == {"scores", "embedding"}
    assert [(each["waiver"], each["reason"]) for each in report.data["waived"]] == [
        ("w.csv:3", "On the host, for now"),
        ("w.csv:6", "Whatever its size"),
    ]
    assert [each["waiver"] for each in report.data["unused_waivers"]] == ["w.csv:4", "w.csv:5"]
    assert "w.csv:4: this waiver of violation_cast no longer applies" in str(report)
    Path("w.csv").write_text("rule,reason\ncast,All of them\n")
    assert command("--rules", "casts.dl", "--waivers", "w.csv").returncode == 0
    Path("w.csv").write_text("rule,reason\n")
    assert command("--rules", "casts.dl", "--waivers", "w.csv").returncode == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rule,node,reason\ncast,a,\n", "w.csv:2: a waiver needs a reason"),
        ("rule,node,reason\ncats,a,Why\n", "w.csv:2: .*did you mean 'violation_cast'"),
        ("rule,nod,reason\ncast,a,Why\n", "w.csv:2: violation_cast has no column 'nod' .did you mean 'node'"),
        ("rule,node,reason\ncast,a,Why,not\n", "w.csv:2: expected the columns rule, node, reason"),
        ('rule,bytes,reason\nbig,"1,600",Why\n', "w.csv:2: the bytes '1,600' is not a whole number"),
        ("cast,a,Why\n", "w.csv:1: expected a header"),
    ],
)
def test_a_bad_waiver_is_named(text, cause):
    Path("w.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        lint(CASTS % "Cast" + BIG % "true", waivers="w.csv")


@pytest.mark.parametrize(
    ("policy", "cause"),
    [
        (
            ".decl hot(node: Node)\nhot(N) :- node(N).",
            "policy.dl: a policy needs a relation whose name starts",
        ),
        (".decl violation_x(node: Node)", "policy.dl:1: violation_x has no rule"),
        (".decl violation_x(node: Node)\nviolation_x(N) :- nod(N).", "policy.dl:2: unknown relation nod"),
        (CASTS % "Matmul", "^policy.dl:2: no operator is called \"Matmul\" .did you mean 'MatMul'"),
        ('.decl violation_x()\nviolation_x() :- value_dtype(_, "double").', "policy.dl:2: .*'float64'"),
        (
            '.decl violation_x()\nviolation_x() :- dead_node("haed").',
            "policy.dl:2: no model has a node .*'head'",
        ),
    ],
)
def test_a_policy_that_could_never_fire_is_refused(policy, cause):
    with pytest.raises(InputError, match=cause):
        lint(policy)


@pytest.mark.slow
def test_a_policy_may_name_what_only_other_models_or_formats_have():
    policy = CASTS % "NetOutput" + 'violation_cast("head").'
    with pytest.warns(UserWarning, match="other formats"):
        assert [each.row for each in lint(policy).violations] == [{"node": "head"}]
    policy = '.decl violation_x(node: Node)\nviolation_x(N) :- reaches("to_float", N).'
    assert [each.row for each in lint(policy, ["m.onnxtxt", GE_EXAMPLE]).violations] == [{"node": "softmax"}]


def test_a_relation_keeps_a_name_that_a_built_in_one_has_too():
    report = lint(".decl unknown_bytes(node: Node)\n" + BIG % "!unknown_bytes(_), model_input(V)")
    assert report.status == "undecided"


def test_a_run_is_checked_with_its_own_sizes_and_its_failures():
    Path("bad.onnx").write_text("broken")
    pyanalyzer.run_batch(["m.onnxtxt", "bad.onnx"], "run", analyses="liveness", dims={"batch": 3}, jobs=1)
    report = lint(BIG % "model_input(V)", "run")
    assert [each.row for each in report.violations] == [{"value": "features", "bytes": 48}]
    assert list(report.failures) == ["bad.onnx"]
    assert not lint(BIG % "model_input(V)", "run", dims={"batch": 1}).violations


@pytest.mark.slow
def test_the_examples_ship_and_fire():
    for name in ("operators", "tensors", "arena"):
        Path(f"{name}.dl").write_text(cli("lint", "--example", name).stdout)
    assert {path.name for path in FOLDER.iterdir()} == {"operators.dl", "tensors.dl", "arena.dl"}
    onnx.save(model("g (double[2] x) => (double[2] y) { y = Relu(x) }"), "a.onnx")
    policies = ["operators.dl", "tensors.dl", "arena.dl"]
    report = pyanalyzer.lint_models(["m.onnxtxt", "a.onnx"], policies, dims={"batch": 2**21}, jobs=1)
    assert {(each.model, each.rule) for each in report.violations} == {
        ("a.onnx", "violation_type"),
        *(("m.onnxtxt", f"violation_{name}") for name in ("operator", "size", "arena")),
    }
    assert pyanalyzer.lint_models(["m.onnxtxt", GE_EXAMPLE], policies[1:], dims={"batch": 1}, jobs=1)


@pytest.mark.slow
def test_a_cluster_gives_the_same_report():
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": None, "processes": False, "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **options) as cluster:
        remote = lint(BIG % "true", scheduler=cluster.scheduler_address, why=True)
    assert remote.violations and remote.data == lint(BIG % "true", why=True).data


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("m.onnxtxt", 'model_opset("", V), V < 13', "clean"),
        (OLD_FACTS, 'model_opset("", V), V < 13', "undecided"),
        (OLD_FACTS, "model_ir_version(V), V > 99", "undecided"),
        (GE_EXAMPLE, 'model_opset("", V), V < 13', "clean"),
        ("m.onnxtxt", 'node_in_module(_, "debug")', "undecided"),
        ("m.onnxtxt", 'node_op(N, "Conv"), node_module(N, "debug")', "clean"),
        ("m.onnxtxt", 'node_source(_, "debug.py", _)', "undecided"),
        ("m.onnxtxt", 'model_output(V), value_content(V, "7.0")', "clean"),
        ("m.onnxtxt", "value_dim_bound(_, _, M), M > 99", "undecided"),
    ],
)
def test_what_a_model_does_not_record_is_undecided(path, body, status):
    assert lint(f".decl violation_it()\nviolation_it() :- {body}.", path).status == status


def test_the_content_of_a_shape_is_undecided_until_its_dims_have_sizes():
    onnx.save(model("g (float[n] x) => (int64[1] y) { y = Shape(x) }"), "a.onnx")
    policy = '.decl violation_it(value: Value)\nviolation_it(V) :- value_content(V, "7").'
    assert [each.row for each in lint(policy, "a.onnx").undecided] == [{"value": "y"}]
    assert lint(policy, "a.onnx", dims={"n": 7}).status == "violations"
    assert lint(policy, "a.onnx", dims={"n": 8}).status == "clean"


def test_a_policy_may_be_text_and_its_report_shows_itself():
    onnx.save(model('g (float[2] x) => (float[2] y) { ["<b>"] y = Neg(x) }'), "a.onnx")
    report = pyanalyzer.lint_models("a.onnx", "// " + "long " * 80 + "\n" + CASTS % "Neg", why=True, jobs=1)
    assert "<rules>:3" in report.violations[0].proof
    assert "&lt;b&gt;" in report._repr_html_() and "The policy is violated" in report._repr_html_()
    with pytest.raises(InputError, match=r"^<rules>: a policy needs"):
        pyanalyzer.lint_models("a.onnx", ".decl hot(node: Node)")


@pytest.mark.slow
def test_a_dim_may_be_a_formula():
    onnx.save(model("g (int8[a] x, int8[b] z) => (int8[b] y) { y = Neg(z) }"), "a.onnx")
    result = command("--rules", "big.dl", "--dim", "a=30", "--dim", "b=a+20", path="a.onnx")
    assert '"y" takes 50 bytes' in result.stdout and result.stderr == ""


def test_a_policy_for_another_format_is_warned_of():
    with pytest.warns(UserWarning, match="only operators of other formats than ONNX, such as 'CONV_2D'"):
        assert lint(CASTS % "CONV_2D")


TOTAL = """.decl total(bytes: Bytes)
total(T) :- T = sum B : { value_bytes(_, B) }.
/** It takes `bytes` bytes. */
.decl violation_it(bytes: Bytes)
violation_it(T) :- %s."""


def test_a_sum_whose_known_part_is_over_the_limit_is_a_violation():
    report = lint(TOTAL % "total(T), T > 99", why=True)
    (finding,) = report.data["violations"]
    assert finding["message"] == "It takes at least 113 bytes." and not report.undecided
    assert (finding["row"], finding["at_least"]) == ({"bytes": None}, {"bytes": 113})


@pytest.mark.slow
@pytest.mark.parametrize(
    "body", ["total(T), T < 999", "T = 1, !total(7)", "T = 113, total(T)", "total(S), T = 999 - S, T > 0"]
)
def test_the_known_part_of_a_sum_decides_nothing_that_the_rest_could_undo(body):
    assert lint(TOTAL % body).status == "undecided"


def test_an_axis_takes_a_size_only_in_the_models_that_leave_it_open():
    for name, size in (("open", "?"), ("fixed", "2")):
        onnx.save(model(f"g (int8[{size}] x) => (y) {{ y = Neg(x) }}"), f"{name}.onnx")
    report = lint(BIG % "model_input(V)", ["open.onnx", "fixed.onnx"], dims={"x[0]": 50})
    assert [each.model for each in report.violations] == ["open.onnx"] and not report.failures
