"""What a plan says of its peak, and of a capacity that it misses."""

import json

import onnx
import pytest
from support import ROOT, cli, model

import pyanalyzer

ATTENTION = """g (float[seq,4] x, float[past,4] old) => (float[seq,4] y, float[total,4] new) {
    new = Concat<axis=0>(old, x)  keys = Transpose(new)  ["/block/attention/MatMul"] scores = MatMul(x, keys)
    weights = Softmax(scores)  y = MatMul(weights, new)
}"""
SIZES = {"seq": 32, "past": 32}
DETECTOR = ROOT / "facts/examples/detector.tflite"


def test_the_peak_lists_sizes_shares_and_modules():
    plan = pyanalyzer.load(model(ATTENTION), dims=SIZES).plan()
    assert plan.peak_tensors == [
        ("scores", 8192, 8 / 17, "block.attention"),
        ("weights", 8192, 8 / 17, None),
        ("new", 1024, 1 / 17, None),
    ]
    assert plan.data["peak"]["breakdown"][0]["module"] == "block.attention" and plan.remedies == []


def test_each_remedy_gives_what_it_promises(tmp_path):
    onnx.save(model(ATTENTION), path := tmp_path / "m.onnx")
    done = cli("plan", path, "--dim=seq=32", "--dim=past=32", "--capacity=10kB", "--json")
    capacity = json.loads(done.stdout)["capacity"]
    assert done.returncode == 1 and capacity["fits"] is False
    remedies = {" ".join([each["command"], *each["options"]]): each for each in capacity["remedies"]}
    # Halving seq leaves scores and weights of 16 by 48, and a cache of 48 by 4.
    assert {name: (each["arena_bytes"], each["fits"]) for name, each in remedies.items()} == {
        "plan --dim seq=16": (2 * 3072 + 768, True),
        "plan --in-place norms": (8192 + 1024 + 1024, False),
        "plan --in-place norms --share new=old": (8192 + 1024, True),
        "plan --dim past=16": (2 * 6144 + 768, False),
        "plan --share new=old": (2 * 8192, False),
        "fit --capacity 10000": (None, None),
    }
    assert remedies["plan --share new=old"]["saved_bytes"] == 1024
    assert pyanalyzer.load(path, dims=SIZES).check(json.loads(done.stdout))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "options", "expected"),
    [
        ("a = Neg(x)  y = Abs(a)", {"in_place": False}, "leave out --no-in-place"),
        ("a = Transpose(x)  y = Identity(a)", {"views": False}, "leave out --no-views"),
        ("a = Neg(x)  y = Transpose(x)  b = Transpose(a)", {"keep_order": True}, "leave out --keep-order"),
        ("a = Transpose(x)  y = Transpose(a)", {"all_inside": True}, None),
    ],
)
def test_an_option_is_named_only_if_changing_it_helps(body, options, expected):
    graph = pyanalyzer.load(model(f"g (float[16,16] x) => (float[16,16] y) {{ {body} }}"))
    remedies = [each for each in graph.plan(capacity=1024, **options).remedies if each.command == "plan"]
    assert [(each.description, each.fits) for each in remedies] == ([(expected, True)] if expected else [])


@pytest.mark.slow
def test_an_output_at_the_peak_can_be_dropped(tmp_path):
    text = "g (float[16,16] x) => (float[1,1] y, float[16,16] extra) { extra = Neg(x)  y = ReduceMax(x) }"
    onnx.save(model(text), tmp_path / "m.onnx")
    printed = cli("plan", tmp_path / "m.onnx", "--capacity=100").stdout
    assert "prune --drop extra (do without an output): 1.0 KiB less, and 64 bytes fits\n" in printed


def test_the_capacity_of_a_runtime_covers_its_persistent_memory():
    graph = pyanalyzer.load(DETECTOR)
    plan = graph.plan(capacity="64KiB")
    needed = plan.arena_bytes + plan.persistent_bytes
    assert plan.arena_bytes <= plan.capacity == 65536 < needed and plan.fits is False
    assert graph.plan(capacity=needed).fits
    assert graph.check(plan, capacity=needed) and not graph.check(plan, capacity=needed - 1)
