"""The pages, in a real browser."""

import json
import re
import shutil

import onnx
import pytest
from browsing import (
    HOSTILE,
    TOWER,
    assert_only_text,
    hostile_model,
    listed,
    peak_of,
    pixels,
    point_of,
    scrolls_sideways,
    search,
    texts_drawn,
)
from jinja2 import UndefinedError
from playwright.sync_api import expect
from support import EXAMPLE, GE_EXAMPLE, chain, cli, model

import pyanalyzer
from pyanalyzer.report.page import rendered


def test_the_page_of_a_model(show):
    graph = pyanalyzer.load(model(TOWER))
    plan, tab = graph.plan(time_limit=0), show(graph.report())
    expect(tab.locator("#summary")).to_contain_text(f"{plan.arena_bytes:,} bytes in a quick plan")
    assert peak_of(tab) == plan.peak["bytes"] and f"at step {plan.peak['step']}," in tab.inner_text("#peak")
    assert listed(tab) == plan.peak["tensors"] and "wide" in listed(tab)
    assert tab.locator("#dead td").all_inner_texts() == ["spare", "Neg"]
    tab.get_by_text("1 of silu").press("Enter")
    expect(tab.get_by_text("gate, act")).to_be_visible()
    assert pixels(tab, "b - r > 40") > 10_000


IN_PLACE = "g (float[64] x) => (float[64] y) { a = Exp(x)  b = Neg(x)  c = Add(a, b)  y = Softmax(c) }"
ONLY_IN_PLACE = "g (float[64] x) => (float[64] y) { a = Exp(x)  b = Neg(a)  y = Abs(b) }"
LOOP = """g (float[64] x, int64 n, bool go) => (float[64] y) { start = Exp(x)
    y = Loop(n, go, start) <body = b (int64 i, bool c, float[64] s) => (bool d, float[64] t) {
        d = Identity(c)  u = Softmax(s)  t = Softmax(u) }> }"""


@pytest.mark.parametrize("source", [IN_PLACE, ONLY_IN_PLACE, LOOP, TOWER, EXAMPLE, GE_EXAMPLE], ids=range(6))
@pytest.mark.slow
def test_the_numbers_agree_on_both_pages_and_with_the_plan(show, source):
    dims = {"batch": 64} if source == EXAMPLE else {}
    graph = pyanalyzer.load(model(source) if isinstance(source, str) else source, dims=dims)
    plan, tab = graph.plan(time_limit=0), show(graph.report())
    assert peak_of(tab) == plan.peak["bytes"] <= plan.arena_bytes
    expect(tab.locator("#summary")).to_contain_text(
        f"order peaks at {plan.peak['bytes']:,}; the lower bound over all allowed orders is {plan.lower_bound_bytes:,}"
    )
    live = tab.evaluate("data.steps.map((_, step) => sumOfBytes(liveAt(step)))")
    verdict = graph.check(plan)
    tab = show(verdict.report())
    assert peak_of(tab) == max(live) <= verdict.details["bytes"]
    assert tab.evaluate("space.live") == live


def test_branches_that_share_memory_count_once(show):
    text = """g (float[64] x, bool c) => (float[64] y) { y = If(c) <
        then_branch = t () => (float[64] a) { a = Exp(x) },
        else_branch = e () => (float[64] d) { b = Neg(x)  d = Softmax(b) }> }"""
    offsets = {"y": 0, "y/then_branch/a": 256, "y/else_branch/b": 384, "y/else_branch/d": 640}
    plan = {"format": 1, "tensors": [{"name": name, "offset": at} for name, at in offsets.items()]}
    verdict = pyanalyzer.load(model(text)).check(plan)
    assert verdict and peak_of(show(verdict.report())) == verdict.details["bytes"] == 896


def test_a_list_that_is_cut_short_still_adds_up(show, tmp_path):
    lines = "".join(f"b{number},0,1,{number + 1}\n" for number in range(120))
    (tmp_path / "b.csv").write_text("id,lower,upper,size\n" + lines)
    assert peak_of(show(pyanalyzer.load(tmp_path / "b.csv").report())) == sum(range(121))


@pytest.mark.slow
def test_unknown_shapes(show, tmp_path):
    assert cli("analyze", EXAMPLE, "--html", tmp_path / "page.html").returncode == 0
    tab = show()
    expect(tab.locator("#memory")).to_contain_text("There is no plan")
    assert tab.locator("#shapes td").all_inner_texts()[1:] == [
        "the dim batch has no size",
        "give it one with --dim batch=N",
    ]


@pytest.mark.slow
def test_clashes_are_marked(show, tmp_path):
    graph, red = pyanalyzer.load(model(TOWER)), "r > 180 && g < 60 && b < 70"
    plan = graph.plan().data
    tab = show(graph.check(plan).report())
    assert not pixels(tab, red) and "is valid" in tab.inner_text("#verdict")
    expect(tab.locator("#peak")).to_contain_text("3,076 bytes")
    offsets = {each["name"]: each for each in plan["tensors"]}
    offsets["wide"]["offset"] = offsets["first"]["offset"]
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    onnx.save(model(TOWER), tmp_path / "m.onnx")
    assert (
        cli(
            "check", tmp_path / "m.onnx", "--plan", tmp_path / "plan.json", "--html", tmp_path / "page.html"
        ).returncode
        == 1
    )
    tab = show()
    assert pixels(tab, red) and tab.locator("#clashes td").all_inner_texts()[:2] == ["wide", "first"]


def test_a_clash_of_lifetimes_that_only_touch_is_filled_and_explained(show):
    tab = show(pyanalyzer.load(GE_EXAMPLE).check(capacity=2000).report())
    assert tab.evaluate('named.get("hidden:0").upper === named.get("late:0").lower')
    assert pixels(tab, "r > 180 && g < 110 && b < 130") > 10_000  # far more than the outlines
    legend = tab.locator("#legend li").all_inner_texts()
    assert {"Bytes that clash", "Has a clash or a fault", "Relu"} <= set(legend)
    assert any(text.startswith("Capacity: 2,000 bytes") for text in legend)
    expect(tab.locator("#figures")).to_contain_text(
        re.compile(r"Capacity\s*2,000 bytes.*exceeded by 48 bytes")
    )


@pytest.mark.slow
def test_the_capacity_is_told_from_the_size_that_the_plan_states(show):
    graph = pyanalyzer.load(model(TOWER))
    plan = graph.plan().data | {"arena_bytes": 4096}
    figures = show(graph.check(plan).report()).inner_text("#figures")
    assert "Stated size\n4,096 bytes" in figures and "Capacity\nnone given" in figures
    tab = show(graph.check(plan, capacity=2**30).report())
    assert "Capacity\n1,073,741,824 bytes" in tab.inner_text("#figures")
    assert "far above the map" in tab.inner_text("#legend") and tab.inner_text("#range").endswith("to 4 KiB")


@pytest.mark.slow
def test_a_search_goes_to_a_tensor_in_another_memory(show):
    tensors = [
        {"name": "a", "offset": 0},
        {"name": "b", "offset": 0, "space": "fast"},
        {"name": "y", "offset": 0},
    ]
    plan = {"format": 1, "tensors": tensors, "spaces": {"fast": 128}}
    tab = show(pyanalyzer.load(model(ONLY_IN_PLACE)).check(plan).report())
    assert re.search(r"Stated size of fast\s*128 bytes, exceeded by 128 bytes", tab.inner_text("#figures"))
    search(tab, "b")
    tab.keyboard.press("Enter")
    expect(tab.locator("#space")).to_have_value("fast")
    assert "It ends beyond its space." in tab.inner_text("#details")
    assert "Stated size: 128 bytes" in tab.inner_text("#legend")


@pytest.mark.slow
def test_a_tensor_that_a_plan_leaves_out_shows_its_fault(show):
    graph = pyanalyzer.load(model(TOWER))
    plan = graph.plan(in_place=False).data
    plan["tensors"] = [each for each in plan["tensors"] if each["name"] != "wide"]
    tab = show(graph.check(plan).report())
    tab.click("#faults button")
    expect(tab.locator("#details")).to_contain_text(re.compile("gives it no memory.*It has no offset"))


@pytest.mark.parametrize("start", [1000, pytest.param(2**60 + 1, marks=pytest.mark.slow)])
def test_a_list_of_buffers_shows_its_own_times(show, tmp_path, start):
    rows = f"a,{start},{start + 70},8,0\nb,{start + 50},{start + 90},4,4\n"
    (tmp_path / "b.csv").write_text("id,lower,upper,size,offset\n" + rows)
    graph = pyanalyzer.load(tmp_path / "b.csv")
    tab = show(graph.check().report())
    assert listed(tab) == ["a", "b"] and f"12 bytes at time {start + 50:,}." in tab.inner_text("#peak")
    tab.click("#listing button")
    assert f"from time {start:,} to {start + 70:,}" in tab.inner_text("#details")
    assert f"{start + 90:,}" in [text for text, *_ in texts_drawn(tab)]
    assert not re.search(r"steps? \d", tab.inner_text("#memory"))


def test_every_page_says_what_it_was_made_with():
    graph = pyanalyzer.load(EXAMPLE, dims={"batch": 64})
    bounded = pyanalyzer.load(EXAMPLE, bounds={"batch": 8}, profile="ge")
    for page, expected in [
        (graph.check(graph.plan(time_limit=0)).report(), "Dims batch=64 Bounds none given Profile default"),
        (bounded.report(()), "Dims none given Bounds batch≤8 Profile ge"),
    ]:
        assert expected in " ".join(re.sub("<[^>]*>", "", page.html).split())
    with pytest.raises(UndefinedError, match="made_with"):
        rendered("base.html", title="a new page")


@pytest.mark.slow
def test_the_page_of_fit_states_the_dims_that_were_written_into_the_model():
    assert "batch=4" in pyanalyzer.load(EXAMPLE, dims={"batch": 4}).fit().fit_report().html


def layered_model():
    proto = model(TOWER)
    modules = [
        "net/blocks.0/in",
        "net/blocks.0/out",
        *(f"net/blocks.{n}" for n in (1, 2, 3)),
        "net/head",
        "tail",
    ]
    for node, module in zip(proto.graph.node, modules, strict=False):
        node.name = f"/{module}/{node.op_type}"
    return proto


@pytest.mark.slow
def test_the_modules_are_a_tree_that_opens_where_most_nodes_are(show):
    tab = show(pyanalyzer.load(layered_model()).report(), on_phone=True)
    rows = tab.locator("#modules .name:visible")

    def labels():
        return [text.partition(" (")[0] for text in rows.all_inner_texts()]

    blocks = [f"blocks.{number}" for number in range(4)]
    assert labels() == ["Whole model", "net", "blocks", *blocks, "head", "tail"]
    rows.nth(3).tap()
    assert labels()[3:7] == ["blocks.0", "in", "out", "blocks.1"]
    assert not scrolls_sideways(tab)


def test_a_very_deep_module_is_cut_short():
    proto = model(TOWER)
    for depth, node in enumerate(proto.graph.node):
        node.name = "/m" * (10 + 200 * depth) + "/Op"
    assert "deeper in the tree" in pyanalyzer.load(proto).report(()).html


@pytest.mark.slow
def test_on_a_phone_no_table_hides_a_column(show):
    tab = show(pyanalyzer.load(GE_EXAMPLE).check().report(), on_phone=True)
    assert not scrolls_sideways(tab)
    heading = "(cell) => getComputedStyle(cell, '::before').content"
    assert "Overwrites" in tab.locator("#clashes td").nth(1).evaluate(heading)
    assert not scrolls_sideways(show(pyanalyzer.load(EXAMPLE).report(), on_phone=True))


@pytest.mark.slow
def test_a_large_model(show):
    tab = show(pyanalyzer.load(chain(20_000)).report("identity"))
    search(tab, "v1999")
    assert len(listed(tab)) == 11
    search(tab, "v")
    assert len(listed(tab)) == 100 and "Found: 20,00" in tab.inner_text("#listing-title")


def test_names_stay_text(show):
    graph = pyanalyzer.load(hostile_model())
    tab = show(graph.report())
    tab.mouse.move(*point_of(tab, graph.plan(time_limit=0), "wide" + HOSTILE))
    expect(tab.locator("#tip")).to_contain_text("<b id=bold>")
    assert_only_text(tab)
    plan = graph.plan().data
    tab = show(graph.check(plan | {"tensors": [each | {"offset": 0} for each in plan["tensors"]]}).report())
    tab.locator("#clashes button").first.click()
    assert_only_text(tab)
    assert tab.evaluate("chosen.faults.length")


def test_a_page_replaces_no_model(tmp_path):
    shutil.copy(EXAMPLE, other := tmp_path / "other.onnxtxt")
    done = cli("analyze", EXAMPLE, "--html", other)
    assert (done.returncode, other.read_bytes()) == (2, EXAMPLE.read_bytes())
