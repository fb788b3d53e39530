"""The notes of a query: on unknown sizes, and on constants that cannot be meant."""

from pathlib import Path

import pytest
from support import EXAMPLE, GE_EXAMPLE, cli

import pyanalyzer
from pyanalyzer import InputError


def notes(goal, *options, model=EXAMPLE):
    result = cli("query", model, goal, *options)
    assert result.returncode == 0
    return result.stderr


def test_a_goal_that_needs_an_unknown_size_gets_a_note():
    goal = "value_bytes(V, B), B > 99"
    assert "unknown: the dim batch has no size; give it one with --dim batch=N" in notes(goal)
    assert not notes(goal, "--dim", "batch=1") and not notes(f"{goal}, initializer(V)")
    assert not notes("value(V), !value_bytes(V, _)") and not notes("splittable")
    with pytest.warns(UserWarning, match="rows may be missing") as caught:
        pyanalyzer.load(EXAMPLE).query(goal)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("goal", "meant"),
    [
        ('node_op(N, "Matmul")', "MatMul"),
        ('node_op(N, Op), Op != "conv"', "Conv"),
        ('N = count : { node_op(_, "Sofmax") }', "Softmax"),
        ('value_dtype(V, "double")', "float64"),
        ('value(V), !value_dtype(V, "FP16")', "float16"),
        ('value_dtype(V, "sequence<float>")', "sequence<float32>"),
        ('value_dtype(V, "flaot32")', "float32"),
    ],
)
def test_a_constant_that_cannot_be_meant_gets_a_suggestion(goal, meant):
    assert f"(did you mean {meant!r}?)" in notes(goal)


def test_a_constant_that_the_model_only_happens_to_lack_gets_none():
    assert not notes('node_op(N, "Conv") ; node_op(N, "vendor.Relu6") ; node_attribute(N, "double", _)')
    assert not notes('value_dtype(V, "bfloat16")') and not notes('node_op(N, "Conv7D")', model=GE_EXAMPLE)


def test_a_constant_is_followed_through_the_users_tables(in_tmp):
    Path("ops.csv").write_text("sep=;\nop;note\nRelu;double\nconv;x\n")
    Path("my.dl").write_text(
        '.decl ok(name: symbol, note: symbol)\n.input ok(filename="ops.csv", rfc4180=true, headers=true)\n'
        'ok("Matmul", "float").\n.decl bad(node: Node)\nbad(N) :- node_op(N, Op), !ok(Op, _).'
    )
    assert notes("bad", "--rules", "my.dl").splitlines() == [
        "my.dl:2: no operator is called \"conv\" (did you mean 'Conv'?)",
        "my.dl:3: no operator is called \"Matmul\" (did you mean 'MatMul'?)",
    ]


def test_a_message_that_shares_a_column_with_operators_is_no_operator(in_tmp):
    Path("my.dl").write_text(
        ".decl problem(node: Node, what: symbol)\nproblem(N, Op) :- node_op(N, Op).\n"
        'problem(N, "add") :- dead_node(N).\nproblem(N, What) :- live_node(N), What = "too slow".'
    )
    assert not notes('problem(N, What), problem(N, "add")', "--rules", "my.dl")
    assert "did you mean 'Relu'" in notes('problem(N, "relu")', "--rules", "my.dl")


def test_why_has_the_suggestion_too():
    assert "did you mean 'MatMul'" in cli("why", EXAMPLE, 'node_op(_, "Matmul")').stderr


def test_a_user_can_say_what_a_table_lacks(in_tmp):
    rules = (
        '.decl latency(node: Node, time: number)\nlatency("head", 1).\nmay_lack_rows("latency", "untimed").\n'
        '.decl untimed(%s: Node, cause: symbol)\nuntimed(N, "not measured") :- node(N), !latency(N, _).'
    )
    Path("my.dl").write_text(rules % "node")
    assert "not measured" in notes("latency(N, T), T > 5", "--rules", "my.dl")
    Path("my.dl").write_text(rules % "other")
    with pytest.raises(InputError, match=r"my\.dl:4: untimed lists the rows that latency lacks"):
        pyanalyzer.load(EXAMPLE, rules="my.dl").query("latency")


@pytest.mark.parametrize("first_line", ["sep=|\n", '"sep=|"\r\n', "\ufeffSEP=|,,\n"])
def test_a_csv_may_state_its_delimiter(in_tmp, first_line):
    Path("b.csv").write_text(f"{first_line}id|lower|upper|size\na,b,c,d|0|1|8\ne|0|1|x\n", newline="")
    with pytest.raises(InputError, match=r"b\.csv:4: the size 'x'"):
        pyanalyzer.load("b.csv")
