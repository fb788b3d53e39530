"""Plans for models: they run, they are small, and they go back out in every form."""

import json
import shutil
import subprocess
from copy import deepcopy
from random import Random

import numpy as np
import onnx
import pytest
from arena_runtime import Arena
from random_models import feeds, random_model
from random_streams import Sample, corrupts
from seeding import seeds
from support import EXAMPLE, cli, function, model, rows, run

import pyanalyzer
from pyanalyzer import InputError

X = np.linspace(-1, 1, 64, dtype=np.float32)
CHAIN = "g (float[64] x) => (float[8, 8] y) <int64[2] s = {8, 8}> { a = Neg(x) b = Reshape(a, s) c = Exp(b) y = Add(c, c) }"
# In file order both wide tensors are live at once.
WIDE = """g (float[64] x) => (float[64] y) <int64[2] s = {16, 64}, int64[1] axis = {0}> {
    one = Expand(x, s) two = Expand(x, s)
    a = ReduceSum <keepdims = 0> (one, axis) b = ReduceMax <keepdims = 0> (two, axis) y = Sub(a, b) }"""
SWAP = """g (float[64] x, int64 n) => (float[64] y) { a = Neg(x) b = Exp(x)
    p, q = Loop(n, "", a, b) <body = g (int64 i, bool c, float[64] u, float[64] v) => (bool d, float[64] s, float[64] t) {
        d = Identity(c) f = Cast <to = 1> (i) s = Add(v, f) t = Identity(u) }>
    y = Sub(p, q) }"""


def planned(text, **options):
    return pyanalyzer.load(model(text), engine="clingo").plan(**options)


def agrees(proto, data, **inputs):
    found = Arena(proto, data).run(**inputs)
    return all(
        np.allclose(a, b, rtol=1e-4, atol=1e-5, equal_nan=True)
        for a, b in zip(found, run(proto, **inputs), strict=True)
    )


@pytest.mark.parametrize("seed", seeds(40, quick=5))
def test_random_models_run_in_their_arena(seed):
    proto = random_model(Random(seed))
    variants = [{}, {"keep_order": True}, {"in_place": False}, {"views": False}]
    options = variants[seed % 4] if seed % 3 == 0 else {}
    graph = pyanalyzer.load(proto, engine="clingo", schedule="any" if seed % 5 == 4 else None)
    data = graph.plan(alignment=8, time_limit=0, **options).data
    assert all(agrees(proto, data, **inputs) for inputs in feeds())


@pytest.mark.parametrize("seed", seeds(20, quick=2))
def test_random_models_run_with_their_inputs_and_constants_in_the_arena(seed):
    proto = random_model(Random(seed))
    graph = pyanalyzer.load(proto, engine="clingo", schedule="any" if seed % 5 == 4 else None)
    data = graph.plan(alignment=8, time_limit=0, all_inside=True).data
    assert (data["outside"]["inputs"], data["outside"]["constants"]) == (0, 0)
    assert all(agrees(proto, data, **inputs) for inputs in feeds())


def test_a_plan_with_all_inside_is_checked_as_one(tmp_path):
    text = "g (float[64] x, float[64] z) => (float[64] y) <float[1] w = {2}, int64[1] s = {64}> { c = Expand(w, s) a = Add(x, c) y = Add(a, z) }"
    graph = pyanalyzer.load(model(text), engine="clingo")
    usual, plan = graph.plan(), graph.plan(all_inside=True)
    assert (usual.arena_bytes, plan.arena_bytes, plan.is_optimal) == (256, 768, True)
    assert sorted(plan.peak["tensors"]) == ["c", "x", "z"] and "all_inside" not in usual.data
    missing = graph.check(usual, all_inside=True).details["faults"]
    assert {fault["tensor"] for fault in missing} == {"x", "z", "c"}
    data = deepcopy(plan.data)
    tensors = {each["name"]: each for each in data["tensors"]}
    tensors["z"]["offset"] = tensors["x"]["offset"]
    assert ("x", "z") in rows(graph.check(data), "plan_clash")
    with pytest.raises(InputError, match="true or false"):
        graph.check({**data, "all_inside": "yes"})
    with pytest.raises(InputError, match="size of x is unknown"):
        planned("g (float[n] x) => (float y) { y = ReduceSum <keepdims = 0> (x) }", all_inside=True)


@pytest.mark.parametrize(("text", "moved", "onto"), [(WIDE, "b", "a"), (SWAP, "p/body/s", "p/body/u")])
def test_one_wrong_offset_changes_the_outputs(engine, text, moved, onto):
    proto = model(text)
    graph = pyanalyzer.load(proto, engine=engine)
    data, inputs = deepcopy(graph.plan().data), {"x": X, "n": np.int64(3)}
    assert agrees(proto, data, **inputs)
    tensors = {each["name"]: each for each in data["tensors"]}
    tensors[moved]["offset"] = tensors[onto]["offset"]
    assert not agrees(proto, data, **inputs) and not graph.check(data)


def test_views_and_in_place_are_listed_and_can_be_switched_off():
    plan = planned(CHAIN)
    assert (plan.arena_bytes, plan.is_optimal, plan.views) == (256, True, [("b", "a")])
    assert plan.in_place == [("c", "c", "b"), ("y", "y", "c")]
    assert plan.outside == {"inputs": 256, "weights": 16, "constants": 0}
    assert list(plan.frame()["name"]) == ["a", "b", "c", "y"]
    plain = planned(CHAIN, in_place=False)
    assert (plain.arena_bytes, plain.in_place, len(plain.views)) == (512, [], 1)
    assert planned(CHAIN, views=False).views == []


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("a = Relu(x) b = Neg(a) y = Identity(a) z = Exp(b)", "outlasts the run"),
        ("a = Relu(x) b = Cast <to = 10> (a) y = Cast <to = 1> (b) z = Neg(x)", "another shape or width"),
        ("a = ReduceSum(x) b = Add(a, x) y = Neg(b) z = Neg(x)", "another shape or width"),
        ("a = Relu(x) b = Sum(a, x, a) y = Neg(b) z = Neg(x)", "also read after"),
        ("a = Neg(w) b = Add(a, x) y = Neg(b) z = Neg(x)", "computed once"),
    ],
)
def test_what_never_runs_in_place(body, why):
    proto = model(f"g (float[2] x) => (float[2] y, float[2] z) <float[2] w = {{1, 2}}> {{ {body} }}")
    graph = pyanalyzer.load(proto)
    assert any(why in each for each in rows(graph, 'in_place_blocked("b", "a", Why)'))
    assert ("b", "b", "a") not in graph.plan().in_place


def test_normalisations_run_in_place_only_when_declared():
    graph = pyanalyzer.load(model("g (float[64] x) => (float[64] y) { a = Neg(x) y = Softmax(a) }"))
    plans = [graph.plan(in_place=each) for each in (True, "norms", ["Softmax"])]
    assert [plan.arena_bytes for plan in plans] == [512, 256, 256]
    assert graph.check(plans[1]) and not graph.check(plans[1].data | {"in_place_kernels": []})
    with pytest.raises(InputError, match="did you mean 'Softmax'"):
        graph.plan(in_place="softmax")


def test_check_wants_in_place_listed_or_allowed():
    graph = pyanalyzer.load(model(CHAIN))
    data = graph.plan().data
    assert "list it as in place" in graph.check(data | {"in_place": []}).reason
    assert graph.check(data | {"in_place": []}, in_place=True)
    assert "is listed as a view" in graph.check(data | {"views": [{"name": "c", "of": "b"}]}).reason


def test_a_new_order_is_kept_only_where_it_helps(in_tmp):
    better, kept = planned(WIDE), planned(WIDE, keep_order=True)
    assert (better.arena_bytes, kept.arena_bytes, kept.order) == (4096 + 512, 2 * 4096 + 256, [0, 1, 2, 3, 4])
    assert not planned(CHAIN).is_reordered
    onnx.save(model(WIDE), "m.onnx")
    assert "a new order" in cli("plan", "m.onnx", "--write-model", "o.onnx", "-o", "p.json").stdout
    written, data = onnx.load("o.onnx"), json.loads((in_tmp / "p.json").read_text())
    onnx.checker.check_model(written)
    assert (data["arena_bytes"], data["order"]) == (better.arena_bytes, [0, 1, 2, 3, 4])
    assert agrees(written, data, x=X) and cli("check", "o.onnx", "--plan", "p.json").returncode == 0


def test_effects_and_random_draws_keep_their_turn():
    text = WIDE.replace("two = Expand(x, s)", "two = RandomUniform <shape = [16, 64]> ()")
    text = text.replace("(one, axis)", "(one, axis) r = RandomUniformLike(a)").replace("Sub(a", "Sub(r")
    order = planned(text).order
    assert order.index(1) < order.index(3)
    with pytest.raises(InputError, match="runs r before two"):
        pyanalyzer.load(model(text)).check(planned(text).data | {"order": [0, 2, 3, 1, 4, 5]})


def test_branches_share_and_calls_do_not_copy():
    branch = "g () => (float[64] {0}) {{ t = Softmax(x) {0} = Softmax(t) }}"
    branches = f"then_branch = {branch.format('a')}, else_branch = {branch.format('b')}"
    assert (
        planned(f"g (float[64] x, bool c) => (float[64] y) {{ y = If(c) <{branches}> }}").arena_bytes == 512
    )
    calls = "g (float[64] x) => (float[64] y) { a = Neg(x) b = local.F(a) y = local.F(b) }"
    assert planned(calls + function("F (p) => (q) { q = Exp(p) }")).arena_bytes == 256


def test_scalars_and_unread_outputs_take_space_and_dead_nodes_do_not_run():
    text = "g (float[64] x) => (float y) { a, b = Split <num_outputs = 2> (x) dead = Neg(x) y = ReduceSum <keepdims = 0> (a) }"
    plan = planned(text)
    assert ({each.name: each.bytes for each in plan.tensors}, plan.order) == (
        {"a": 128, "b": 128, "y": 4},
        [0, 2],
    )
    assert "dead" in {each.name for each in planned(text, keep_order=True).tensors}


def test_sizes_are_bounded_or_the_root_cause_is_named():
    with pytest.raises(InputError, match="the dim batch has no size: give it one with --dim"):
        pyanalyzer.load(EXAMPLE).plan()
    assert pyanalyzer.load(EXAMPLE, bounds={"batch": 8}).plan().arena_bytes
    proto = model("g (float[64] x) => (int64[1, n] y) { a = Relu(x) i = NonZero(a) y = Neg(i) }")
    plan = pyanalyzer.load(proto).plan()
    assert (
        plan.tensors[1].bytes == 64 * 8 and ("y", "y", "i") in plan.in_place and agrees(proto, plan.data, x=X)
    )
    with pytest.raises(InputError, match=r"the size of y is unknown.*string"):
        planned("g (float[2] x) => (string[2] y) { y = Cast <to = 8> (x) }")


def test_towers_share_within_themselves_under_any_order():
    towers = " ".join(f"{t}{i} = Softmax({f'{t}{i - 1}' if i else 'x'})" for t in "ab" for i in range(6))
    proto = model(f"g (float[64] x) => (float[64] y) {{ {towers} y = Add(a5, b5) }}")
    assert pyanalyzer.load(proto).plan().arena_bytes == 3 * 256
    parallel = pyanalyzer.load(proto, schedule="any")
    assert parallel.plan().arena_bytes == 4 * 256 and not parallel.check(pyanalyzer.load(proto).plan())


@pytest.mark.parametrize("seed", seeds(30, quick=2))
def test_no_run_on_several_streams_corrupts_a_plan(seed):
    sample = Sample(Random(seed), nested=False, size=12)
    names = ["x", *(name for name, _ in sample.tables["node_op"])]
    types = {
        "value_dtype": [(name, "float32") for name in names],
        "value_shape": [(name, "16") for name in names],
    }
    plan = pyanalyzer.load({**sample.tables, **types}, engine="clingo").plan(in_place=False)
    blocks = sample.blocks()
    pairs = {
        (blocks[a.name], blocks[b.name])
        for a in plan.tensors
        for b in plan.tensors
        if a.offset == b.offset and blocks[a.name] != blocks[b.name]
    }
    for slow in names:
        trace = sample.trace({slow})
        assert not any(corrupts(trace, *pair) for pair in pairs)


@pytest.mark.parametrize("seed", seeds(30, quick=2))
def test_nested_graphs_on_several_streams_get_a_plan_that_passes(seed):
    sample = Sample(Random(seed), nested=True)
    names = [row[-1] for name in ("node_output", "graph_parameter") for row in sample.tables[name]]
    tables = {**sample.tables, "reservation": [(name, "main", 64) for name in names]}
    graph = pyanalyzer.load(tables, engine="clingo")
    assert graph.check(graph.plan())


def test_the_same_model_gives_the_same_plan_on_both_engines(souffle):
    proto = random_model(Random(7))
    assert (
        pyanalyzer.load(proto, engine="clingo").plan().data
        == pyanalyzer.load(proto, engine=souffle).plan().data
    )


@pytest.mark.parametrize(
    ("capacity", "status", "answer"), [("1KiB", 0, "it fits"), ("255", 1, "it cannot fit")]
)
def test_capacity(in_tmp, capacity, status, answer):
    onnx.save(model(CHAIN), "m.onnx")
    result = cli("plan", "m.onnx", "--capacity", capacity)
    assert result.returncode == status and answer in result.stdout


def test_names_stay_text_in_a_header_and_a_sheet(in_tmp):
    proto = model("g (float[64] x) => (float[64] y) { a = Softmax(x) b = Softmax(a) y = Softmax(b) }")
    odd = ['=1+1 */ "??/\\\n#error é', "=1-1 error"]
    for index, name in enumerate(odd):
        proto.graph.node[index].output[0] = proto.graph.node[index + 1].input[0] = name
    plan = pyanalyzer.load(proto).plan()
    plan.save("1 plan.h")
    plan.save("p.csv")
    assert "'=1-1 error,1,3,256,64," in (in_tmp / "p.csv").read_text() and pyanalyzer.load("p.csv").check()
    with pytest.raises(InputError, match="check it alone"):
        pyanalyzer.load(proto).check("p.csv")
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    (in_tmp / "m.c").write_text(
        '#include <stdio.h>\n#include "1 plan.h"\nint main(void) { printf("%s|%llu|%llu", '
        "p1_plan_tensors[0].name, P1_PLAN_ARENA_BYTES, P1_PLAN_OFFSET_y); }"
    )
    subprocess.run(["cc", "-std=c99", "-pedantic", "-Werror", "m.c"], check=True)
    assert subprocess.check_output(["./a.out"], text=True) == f"{odd[0]}|512|{plan.tensors[2].offset}"


def test_a_plan_replaces_no_model_and_needs_a_known_suffix(in_tmp):
    (in_tmp / "b.csv").write_text("a,0,1,8\n")
    assert "choose another name" in cli("plan", "b.csv", "-o", "b.csv").stderr
    assert "use one of .json, .csv, .h" in cli("plan", "b.csv", "-o", "b.txt").stderr
