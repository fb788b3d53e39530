"""Reuse questions, schedules and plan files, as users meet them."""

import json

import onnx
import pytest
from support import EXAMPLE, GE_EXAMPLE, cli, model, rows

import pyanalyzer
from pyanalyzer import InputError

ARMS = "g (float[16] x) => (float[16] y) { fork = Tanh(x) left = Sin(fork) joined = Exp(left) right = Cos(fork) flat = Identity(right) y = Mul(joined, flat) }"
GOOD = {"fork": 0, "left": 64, "joined": 128, "right": 64, "flat": 64, "y": 0}


def plan(offsets, **more):
    return {
        "format": 1,
        "tensors": [{"name": name, "offset": at, "bytes": 64} for name, at in offsets.items()],
        **more,
    }


def test_a_no_names_reader_writer_streams_aliases_and_the_cure(engine, tmp_path):
    verdict = pyanalyzer.load(GE_EXAMPLE, engine=engine).can_reuse("late:0", "hidden:0")
    assert not verdict and verdict.details["control_edges"] == [["side", "late"]]
    assert (
        "side (Exp, stream 1) may still need hidden:0 (as view:0) when late (Abs, stream 0) starts"
        in verdict.reason
    )
    (tmp_path / "g.txt").write_text(
        GE_EXAMPLE.read_text().replace('input: "early:0"', 'input: "early:0" input: "side:-1"')
    )
    cured = pyanalyzer.load(tmp_path / "g.txt", engine=engine)
    assert cured.can_reuse("late:0", "hidden:0") and cured.check()


def test_statuses_and_failed_lookups():
    statuses = [
        cli("reuse", GE_EXAMPLE, *pair).returncode
        for pair in (("sum:0", "early:0"), ("sum:0", "input:0"), ("sum:0", "sum:1"))
    ]
    assert statuses == [0, 1, 2]
    assert pyanalyzer.load(GE_EXAMPLE, profile="ge").can_reuse("sum:0", "input:0")


def test_lifetimes_and_all_that_a_value_may_reuse():
    graph = pyanalyzer.load(model(ARMS))
    assert rows(graph, 'first_write("flat", W), last_read("right", R)') == {("right", "y")}
    assert rows(graph, 'may_reuse("y", B)') == {"fork", "left"}


@pytest.mark.parametrize(
    ("schedule", "allowed"),
    [
        (None, True),
        ("any", False),
        ("node,stream\nfork,0\nleft,0\njoined,0\nright,1\n", False),
        ("\ufeffStream ; Node\r\n0 ; joined\r\n\r\n0 ; right\r\n", True),
        ("right,0\nleft,0\n", False),
    ],
)
def test_schedules(tmp_path, schedule, allowed):
    if schedule and schedule != "any":
        (tmp_path / "s.csv").write_bytes(schedule.encode())
        schedule = tmp_path / "s.csv"
    graph = pyanalyzer.load(model(ARMS), schedule=schedule)
    assert bool(graph.can_reuse("right", "left")) == bool(graph.check(plan(GOOD))) == allowed


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("node,stream\njoined,0\nleft,0\n", r"s.csv:2: this order contradicts the edges.*left -> joined"),
        ("fork,0\nlft,1\n", r"s.csv:2: the model has no node called 'lft'"),
        ("fork,first\n", "s.csv:1: the stream 'first' is not a whole number"),
        ("fork,0\nfork,1\n", "listed twice"),
        ("node,stream\n", "a header and no rows"),
        ("node,stream,order\nfork,0,1\n", "the column 'order' is none of node, stream"),
    ],
)
def test_bad_schedules(tmp_path, text, cause):
    (tmp_path / "s.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        pyanalyzer.load(model(ARMS), schedule=tmp_path / "s.csv").can_reuse("right", "left")


@pytest.mark.parametrize(
    ("wrong", "found"),
    [
        (
            plan(GOOD | {"joined": 0}),
            "joined overwrites fork in bytes 0 to 64: right (Cos, stream 0) may still need fork",
        ),
        (plan(GOOD, order=[0, 1, 3, 2, 4, 5]), "right overwrites left"),
        (plan(GOOD, order=[0, 1, 2, 4, 5]), "comes from a node that the order leaves out"),
        (plan(GOOD | {"x": 128}), "x is an input of the model"),
        (plan(GOOD | {"joined": 136}), "joined (offset 136, 64 bytes) is misaligned"),
        (plan(GOOD, arena_bytes=130), "ends beyond the arena"),
        (plan({name: at for name, at in GOOD.items() if name != "left"}), "left has no offset"),
        (
            {"format": 1, "tensors": [*plan(GOOD)["tensors"][1:], {"name": "fork", "offset": 0, "bytes": 8}]},
            "fewer bytes",
        ),
    ],
)
def test_each_kind_of_fault(engine, wrong, found):
    verdict = pyanalyzer.load(model(ARMS), engine=engine).check(wrong)
    assert not verdict and found in verdict.reason


def test_a_view_may_be_left_out_shared_or_copied():
    graph, rest = pyanalyzer.load(model(ARMS)), {name: at for name, at in GOOD.items() if name != "flat"}
    assert graph.check(plan(rest)) and not graph.check(plan(rest | {"y": 64}))
    assert graph.check(plan(rest | {"flat": 192, "y": 64}))


def test_plan_files(in_tmp):
    onnx.save(model(ARMS), "m.onnx")
    (in_tmp / "p.json").write_text(json.dumps(plan(GOOD)))
    (in_tmp / "p.csv").write_text(
        "\ufeffName;Offset\r\n" + "".join(f" {name} ; {at}\r\n;\r\n" for name, at in GOOD.items())
    )
    assert [cli("check", "m.onnx", "--plan", name).stdout for name in ("p.json", "p.csv")] == [
        "The plan is valid: 6 tensors in 192 bytes.\n"
    ] * 2
    (in_tmp / "p.csv").write_text("fork,0\nleft,1e3\n")
    assert "p.csv:2: the offset '1e3'" in cli("check", "m.onnx", "--plan", "p.csv").stderr
    with pytest.raises(InputError, match="size of logits is unknown"):
        pyanalyzer.load(EXAMPLE).check(plan({"logits": 0}))


def test_no_part_of_a_plan_is_dropped_silently(tmp_path):
    graph, sheet = pyanalyzer.load(model(ARMS)), tmp_path / "p.csv"
    sized = {"format": 1, "tensors": [{"name": "fork", "offset": 0, "size": 8}]}
    sheet.write_text("name,offset,size_bytes\nfork,0,8\n")
    for wrong in (sized, plan(GOOD, Order=[0]), sheet):
        with pytest.raises(InputError, match="is none of"):
            graph.check(wrong)
    sheet.write_text("tensor,offset,note\n" + "".join(f"{name},{at:#x},ok\n" for name, at in GOOD.items()))
    assert graph.check(sheet)
    sheet.write_text("fork,0\n")
    with pytest.raises(InputError, match="give only one"):
        pyanalyzer.load(model(ARMS), schedule=sheet).check(plan(GOOD, order=[0, 1, 2, 3, 4, 5]))


@pytest.mark.parametrize("keep", ["Identity(now)", "Neg(now)"])
def test_a_loop_that_returns_its_last_state_needs_it_apart_from_the_next(engine, keep):
    graph = pyanalyzer.load(
        model(
            "g (float[16] x, int64 n, bool k) => (float[16] y) { a = Relu(x) b = Exp(x) "
            "o, p = Loop(n, k, a, b) <body = body (int64 i, bool c, float[16] now, float[16] last) "
            f"=> (bool c, float[16] next, float[16] kept) {{ t = Add(now, last) kept = {keep} next = Abs(t) }}> y = Add(o, p) }}"
        ),
        engine=engine,
    )
    is_view = keep.startswith("Identity")
    offsets = {"a": 0, "b": 64, "t": 128, "next": 192, "y": 256} | ({} if is_view else {"kept": 320})
    verdict = graph.check(plan(offsets))
    assert bool(verdict) != is_view and ("overwrites its own value" in verdict.reason) == is_view
