"""Outputs that lie in the memory of inputs: what is allowed, what a plan says, and that it runs right."""

import json
import random

import numpy as np
import onnx
import pytest
from arena_runtime import Arena
from onnx.reference import ReferenceEvaluator
from support import GE_EXAMPLE, cli, model

import pyanalyzer
from pyanalyzer.errors import InputError

DECODER = """g (float[heads,seq,16] x, float[heads,past,16] past_k, float[heads,past,16] past_v, float[total] mask)
    => (float[heads,seq,16] y, float[heads,total,16] present_k, float[heads,total,16] present_v) {
    k = Neg(x)  v = Abs(x)  present_k = Concat<axis=1>(past_k, k)  present_v = Concat<axis=1>(past_v, v)
    keys = Transpose<perm=[0,2,1]>(present_k)  scores = MatMul(x, keys)  masked = Add(scores, mask)
    weights = Softmax(masked)  y = MatMul(weights, present_v)
}"""
SIZES = {"heads": 2, "seq": 4, "past": 12, "total": "seq+past"}
CACHES = {"present_*": "past_*"}


def graph_of(body, outputs="float[4,4] new, float[4,4] y", functions=""):
    return model(
        f"g (float[4,4] x, float[4,4] old, bool c) => ({outputs}) {{ {body} }} {functions}", opset=24
    )


def run_in_arena(proto, plan, feeds):
    """Run a plan, with the caller's buffers of the shared pairs behind the arena."""
    data = plan.data
    placed = {tensor["name"] for tensor in data["tensors"]}
    for shared in data["shared"]:
        names = [shared["name"]]
        for name in names:
            names += [view["of"] for view in data["views"] if view["name"] == name]
        if shared["how"] != "replace":
            data["in_place"] += [{"name": name} for name in names]
        if shared["input"] not in placed:
            for name in (shared["input"], *names):
                data["tensors"].append(
                    {"name": name, "offset": data["arena_bytes"], "bytes": shared["bytes"]}
                )
            data["arena_bytes"] += shared["bytes"]
    return Arena(proto, data).run(**feeds)


def assert_runs_right(proto, plan, dims=None, c=True):
    rng, feeds = np.random.default_rng(0), {}
    for each in proto.graph.input:
        shape = [dim.dim_value or dims[dim.dim_param] for dim in each.type.tensor_type.shape.dim]
        feeds[each.name] = np.array(c) if each.name == "c" else rng.random(shape, np.float32)
    expected = ReferenceEvaluator(proto).run(None, feeds)
    for got, wanted in zip(run_in_arena(proto, plan, feeds), expected, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5)


@pytest.mark.parametrize("all_inside", [False, True])
def test_a_decoder_appends_to_its_caches(all_inside):
    graph = pyanalyzer.load(model(DECODER), dims=SIZES)
    plan = graph.plan(share=CACHES, all_inside=all_inside)
    assert plan.shared == [(f"present_{kv}", f"past_{kv}", 2048, "move rows") for kv in "kv"]
    offsets = {tensor.name: tensor.offset for tensor in plan.tensors}
    assert offsets.get("present_k") == offsets.get("past_k") and ("past_k" in offsets) == all_inside
    assert_runs_right(model(DECODER), plan, SIZES | {"total": 16})


def test_the_command_writes_the_pairs_and_check_judges_them(tmp_path):
    onnx.save(model(DECODER), tmp_path / "m.onnx")
    dims = ["--dim=heads=1", "--dim=seq=4", "--dim=past=12", "--dim=total=seq+past"]
    done = cli("plan", "m.onnx", *dims, "--share=present_*=past_*", "-o", "p.json", "-o", "p.h", cwd=tmp_path)
    assert (
        "2 shared buffers of 2.0 KiB in all, which the caller provides\n           2 appended to\n"
        in done.stdout
    )
    assert '{"present_k", "past_k", "append", 1024ULL}' in (tmp_path / "p.h").read_text()
    assert cli("check", "m.onnx", *dims, "--plan", "p.json", cwd=tmp_path).returncode == 0
    data = json.loads((tmp_path / "p.json").read_text())
    data["shared"][0] |= {"input": "x", "bytes": 8}
    (tmp_path / "p.json").write_text(json.dumps(data))
    done = cli("check", "m.onnx", *dims, "--plan", "p.json", cwd=tmp_path)
    assert done.returncode == 1
    for fault in ("is still needed", "needs a larger buffer", "in the way that the plan says"):
        assert fault in done.stdout


def test_readers_of_the_old_content_are_moved_ahead_if_the_order_is_free():
    proto = graph_of("new = Transpose(x)  y = MatMul(old, x)")
    graph = pyanalyzer.load(proto)
    plan = graph.plan(share="new=old", all_inside=True)
    assert plan.order == [1, 0] and plan.is_reordered and plan.shared[0].how == "replace"
    assert_runs_right(proto, plan)
    assert not graph.check(plan.data | {"order": [0, 1]})
    with pytest.raises(InputError, match="y may still need the old content when new starts") as refusal:
        graph.plan(share="new=old", keep_order=True)
    assert "share_waits" in refusal.value.__notes__[0]
    assert graph.why('share_waits("new", "old", "y", "new")')


@pytest.mark.parametrize(
    ("share", "message"),
    [
        ("new", "takes OUTPUT=INPUT"),
        ({"new": 3}, "takes OUTPUT=INPUT"),
        ("n*=old", "as many"),
        ("neww=old", "did you mean 'new'"),
        ("old=new", "the output comes first"),
        ("n*=o*", "no input 'oew' for new"),
        ("new=old", "cannot update it in place"),
    ],
)
def test_bad_pairs_are_refused(share, message):
    with pytest.raises(InputError, match=message):
        pyanalyzer.load(graph_of("new = MatMul(old, x)  y = Neg(x)")).plan(share=share)


BRANCHES = """new = If(c) <then_branch = t () => (float[4,4] a) { a = Add(old, x) },
    else_branch = e () => (float[4,4] b) { s = Transpose(old)  b = MatMul(s, x) }>  y = Neg(new)"""
SCATTER = (
    "i = Constant<value = int64[1,1] {2}>()  u = ReduceMax<keepdims=1>(x, z)  new = ScatterND(old, i, u)"
)
ALLOWED = {
    "elementwise": ("y = Transpose(old)  new = Add(old, x)", "elementwise"),
    "scatter": (f"z = Constant<value_ints=[0]>()  {SCATTER}  y = Neg(old)", "update"),
    "view": ("t = MatMul(old, x)  u = Transpose(t)  new = Identity(u)  y = Neg(new)", "replace"),
    "unchanged": ("new = Identity(old)  y = Neg(old)", "unchanged"),
    "branches": (BRANCHES, "elementwise"),
    "function": ("new = local.F(old, x)  y = Neg(old)", "elementwise"),
}


@pytest.mark.slow
@pytest.mark.parametrize("all_inside", [False, True])
@pytest.mark.parametrize("name", ALLOWED)
def test_what_is_allowed_runs_right(name, all_inside):
    body, how = ALLOWED[name]
    function = '<domain: "local", opset_import: ["" : 24]> F (p, q) => (r) { n = Neg(q)  r = Mul(p, n) }'
    proto = graph_of(body, functions=function)
    plan = pyanalyzer.load(proto).plan(share="new=old", all_inside=all_inside)
    assert plan.shared[0].how == how
    for c in (True, False):
        assert_runs_right(proto, plan, c=c)


LOOP = """n = Constant<value = int64 {2}>()  y = Neg(x)  new = Loop(n, c, x) <body = b (int64 i, bool go, float[4,4] s)
    => (bool on, float[4,4] t) { on = Identity(go)  t = Add(s, old) }>"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("new = Neg(x)  y = MatMul(new, old)", {}, "no other order avoids"),
        ("new = Transpose(x)  y = Transpose(old)", {"share": ["new=old", "y=x"]}, "no other order avoids"),
        ("new = Neg(x)  y = Identity(old)", {}, "old content is an output too"),
        ("new = Neg(x)  y = Abs(x)", {"share": ["new=old", "y=old"]}, "not the only output"),
        ("new = Identity(x)  y = Abs(x)", {}, "memory of another input"),
        ("new = Neg(old)  y = Abs(x)", {"in_place": False}, "cannot update it in place"),
        (LOOP, {}, "still need"),
    ],
)
def test_what_is_unsafe_is_refused(body, options, message):
    with pytest.raises(InputError, match=message):
        pyanalyzer.load(graph_of(body)).plan(**{"share": "new=old"} | options)


@pytest.mark.slow
def test_random_pairs_are_refused_or_run_right():
    rng, planned = random.Random(1), 0
    for _ in range(40):
        values, lines = ["x", "old"], []
        for name in ("a", "b", "d", "new", "e", "y"):
            op = rng.choice(["Neg", "Transpose", "Identity", "Add", "MatMul"])
            operands = rng.choices(values, k=2 if op in ("Add", "MatMul") else 1)
            lines.append(f"{name} = {op}({', '.join(operands)})")
            values.append(name)
        proto = graph_of("  ".join(lines))
        options = {name: rng.random() < 0.5 for name in ("all_inside", "views", "keep_order")}
        try:
            plan = pyanalyzer.load(proto).plan(share=rng.choice(["new=old", ["new=old", "y=x"]]), **options)
        except InputError as error:
            assert "cannot share the memory" in str(error)
        else:
            planned += 1
            assert_runs_right(proto, plan)
    assert planned >= 10


@pytest.mark.slow
def test_the_longest_shared_cache_that_fits_is_found():
    graph = pyanalyzer.load(model(DECODER), dims={"heads": 2, "seq": 4, "total": "seq+past"})
    found = graph.largest("past", "64KiB", all_inside=True, share=CACHES)
    assert found.plan.shared[0].bytes == 2 * (found.size + 4) * 16 * 4 and found.graph.check(found.plan)
    longer = pyanalyzer.load(model(DECODER), dims=SIZES | {"past": found.size + 1})
    assert longer.plan(all_inside=True, share=CACHES).arena_bytes > 65536 >= found.plan.arena_bytes


@pytest.mark.slow
def test_a_bounded_cache_gets_the_bytes_of_its_bound():
    graph = pyanalyzer.load(
        model(DECODER), dims={"heads": 2, "total": "seq+past"}, bounds={"seq": 4, "past": 12}
    )
    ordered, plan = graph.reordered_with_plan(share=CACHES, all_inside=True)
    assert plan.shared[0].bytes == 2048 and ordered.check(plan)
    assert_runs_right(ordered.to_onnx(), plan, {"heads": 2, "seq": 3, "past": 5, "total": 8})


@pytest.mark.slow
def test_a_torch_program_appends_to_its_cache():
    import torch

    class Step(torch.nn.Module):
        def forward(self, x, past):
            present = torch.cat([past, x.neg()], dim=1)
            return present.sum(), present

    program = torch.export.export(Step(), (torch.ones(1, 2, 16), torch.ones(1, 6, 16)))
    plan = pyanalyzer.load(program).plan(share="cat=past")
    assert plan.shared == [("cat", "past", 512, "append")]


def test_a_ge_graph_is_planned_but_cannot_store_the_pair(tmp_path):
    graph = pyanalyzer.load(GE_EXAMPLE)
    plan = graph.plan(share="sum:0=input:0")
    offsets = {tensor.name: tensor.offset for tensor in plan.tensors}
    assert offsets["sum:0"] == offsets["input:0"]
    with pytest.raises(InputError, match="write JSON"):
        plan.save(tmp_path / "planned.txt")


@pytest.mark.slow
def test_fused_attention_updates_each_cache_from_its_own_slot():
    text = """g (float[1,1,32] q, float[1,1,16] k, float[1,1,16] v, float[1,1,8,16] past_k, float[1,1,8,16] past_v,
        int32[1] last, int32 total) => (float[1,1,32] y, float[1,1,?,16] present_k, float[1,1,?,16] present_v) {
        y, present_k, present_v = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>(
            q, k, v, past_k, past_v, last, total)
    }"""
    proto = model(text)
    proto.opset_import.add(domain="com.microsoft", version=1)
    graph = pyanalyzer.load(proto)
    plan = graph.plan(share=CACHES)
    assert [each.how for each in plan.shared] == ["full length"] * 2 and plan.arena_bytes == 128
    with pytest.raises(InputError, match="cannot update it in place"):
        graph.plan(share="present_k=past_v")
