"""The pages, in a real browser."""

import json
import re
import shutil

import onnx
import pytest
from playwright.sync_api import expect, sync_playwright
from support import EXAMPLE, GE_EXAMPLE, chain, cli, model

import pyanalyzer

TOWER = """g (float[256] x) => (float[256] y) {
    first = Exp(x)  flat = Identity(first)  wide = Concat <axis = 0> (flat, flat)  peak = ReduceMax(wide)
    gate = Sigmoid(first)  act = Mul(first, gate)  y = Add(act, peak)  spare = Neg(x) }"""
HOSTILE = '</script><img src=x onerror="document.title=1"><b id=bold>{{7*7}}</b>\'"&amp;\x1b[31m\u202e'


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a page or a file. It must raise no error and ask for nothing."""
    tab, troubles = browser.new_page(viewport={"width": 1200, "height": 1400}, offline=True), []
    for event in ("pageerror", "console"):
        tab.on(event, lambda trouble: troubles.append(trouble))  # older Playwrights take no built-in method
    tab.on("request", lambda request: request.url.endswith("page.html") or troubles.append(request.url))

    def opened(page=None):
        if page:
            page.save(tmp_path / "page.html")
        tab.goto((tmp_path / "page.html").as_uri())
        return tab

    yield opened
    tab.close()
    assert not troubles


def listed(tab):
    return tab.locator("#listing button").all_inner_texts()


def search(tab, text):
    """With real key presses, which a handler can swallow; `fill` would go round it."""
    tab.click("#search")
    tab.keyboard.press("ControlOrMeta+a")
    tab.keyboard.type(text)


def numbers(tab, selector):
    return [int(text.replace(",", "")) for text in tab.locator(selector).all_inner_texts()]


def peak_of(tab):
    """The peak that the page states. The list below it must add up to that."""
    peak = int(re.search(r"is ([\d,]+) bytes", tab.inner_text("#peak"))[1].replace(",", ""))
    *rest, total = numbers(tab, "#totals td:nth-child(4)")
    parts = [*numbers(tab, "#listing td:nth-child(4)"), *rest]
    assert sum(parts) == total == peak and min(parts) > 0
    return peak


def point_of(tab, plan, name):
    """The middle of a tensor on the whole map, worked out from the plan."""
    tensor, box = next(each for each in plan.tensors if each.name == name), tab.locator("#map").bounding_box()
    across = (tensor.lower + tensor.upper) / 2 / len(plan.steps)
    down = 1 - (tensor.offset + tensor.bytes / 2) / plan.arena_bytes
    return box["x"] + 76 + across * (box["width"] - 86), box["y"] + 8 + down * (box["height"] - 30)


def pixels(tab, test):
    tab.evaluate("new Promise(requestAnimationFrame)")
    return tab.evaluate(
        f"""() => {{ const map = document.getElementById("map"); let count = 0;
        const all = map.getContext("2d").getImageData(0, 0, map.width, map.height).data;
        for (let i = 0; i < all.length; i += 4) {{ const [r, g, b] = all.subarray(i); count += {test}; }}
        return count; }}"""
    )


def test_the_page_of_a_model(show):
    graph = pyanalyzer.load(model(TOWER))
    plan, tab = graph.plan(time_limit=0), show(graph.report())
    expect(tab.locator("#summary")).to_contain_text(f"{plan.arena_bytes:,} bytes in a quick plan")
    expect(tab.locator("#peak")).to_contain_text(f"{plan.peak['bytes']:,} bytes at step {plan.peak['step']}")
    assert listed(tab) == plan.peak["tensors"] and "wide" in listed(tab)
    assert tab.locator("#dead td").all_inner_texts() == ["spare", "Neg"]
    tab.get_by_text("1 of silu").click()
    expect(tab.get_by_text("gate, act")).to_be_visible()
    assert pixels(tab, "b - r > 40") > 10_000


def test_hover_search_and_zoom(show):
    graph = pyanalyzer.load(model(TOWER))
    plan, tab = graph.plan(time_limit=0), show(graph.report())
    whole = tab.inner_text("#range")
    tab.mouse.move(*point_of(tab, plan, "wide"))
    expect(tab.locator("#tip")).to_contain_text(re.compile(r"wide.*float32\[512\] from Concat.*2,048 bytes"))
    tab.mouse.down(), tab.mouse.up(), tab.mouse.wheel(0, -100)
    expect(tab.locator("#range")).not_to_have_text(whole)
    tab.click("#reset")
    expect(tab.locator("#range")).to_have_text(whole)
    tab.click("#zoom-in")
    zoomed = tab.inner_text("#range")
    tab.drag_and_drop(
        "#map", "#map", source_position={"x": 600, "y": 200}, target_position={"x": 200, "y": 100}
    )
    assert len({whole, zoomed, tab.inner_text("#range")}) == 3
    search(tab, "FLAT")  # a view is found under its base
    assert listed(tab) == ["first"] and pixels(tab, "r > 200 && g > 120 && b < 40")
    tab.click("#reset")
    tab.click("#live", position={"x": 1130, "y": 60})
    assert "y" in listed(tab) and "wide" not in listed(tab)


@pytest.mark.slow
def test_the_keyboard_alone_works_the_page(show):
    tab = show(pyanalyzer.load(model(TOWER)).report())
    keys, whole = tab.keyboard, tab.inner_text("#range")
    keys.press("Tab")
    keys.type("peakk")
    keys.press("Backspace")
    expect(tab.locator("#search")).to_have_value("peak")
    assert listed(tab) == ["peak"]
    keys.press("Enter")
    assert tab.inner_text("#range") != whole
    for control in ("#zoom-in", "#zoom-out", "#reset"):
        keys.press("Tab")
        expect(tab.locator(control)).to_be_focused()
    keys.press("Space")
    assert tab.inner_text("#range") == whole
    keys.press("Tab")
    views = {whole}
    for key in ("+", "ArrowRight", "ArrowUp"):
        keys.press(key)
        views.add(tab.inner_text("#range"))
    assert len(views) == 4
    keys.press("Tab")
    expect(tab.locator("#listing button")).to_be_focused()
    keys.press("Enter")
    assert tab.inner_text("#range") not in views
    keys.press("Tab")
    keys.press("Enter")
    expect(tab.locator("#matches table").first).to_be_visible()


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


def test_streams_and_buffer_lists(show, tmp_path):
    assert listed(show(pyanalyzer.load(GE_EXAMPLE).report()))
    (tmp_path / "b.csv").write_text("id,lower,upper,size,offset\na,0,70,8,0\nb,50,90,4,4\n")
    graph = pyanalyzer.load(tmp_path / "b.csv")
    tab = show(graph.check().report())
    assert listed(tab) == ["a", "b"] and "12 bytes at step 1, time 50" in tab.inner_text("#peak")


@pytest.mark.slow
def test_a_large_model(show):
    tab = show(pyanalyzer.load(chain(20_000)).report("identity"))
    search(tab, "v1999")
    assert len(listed(tab)) == 11
    search(tab, "v")
    assert len(listed(tab)) == 100 and "20,000" in tab.inner_text("#listing-title")


def test_on_a_phone_a_wide_table_scrolls_and_the_page_does_not(show):
    tab = show(pyanalyzer.load(model(TOWER)).report())
    tab.set_viewport_size({"width": 375, "height": 800})
    assert tab.evaluate("document.documentElement.scrollWidth") == 375
    assert tab.locator("#listing tr").first.bounding_box()["height"] < 40


def hostile_model():
    proto = model(TOWER)
    for node in proto.graph.node:
        for names in (node.input, node.output):
            names[:] = [name if name in "xy" else name + HOSTILE for name in names]
    return proto


def assert_only_text(tab):
    assert not tab.locator("img, #bold").count() and tab.title().endswith("pyanalyzer")
    text = tab.inner_text("body")
    assert "<b id=bold>{{7*7}}</b>'\"&amp;\\x1b[31m\\u202e" in text and "\u202e" not in text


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


@pytest.mark.slow
def test_the_page_of_an_audit(show, tmp_path):
    onnx.save(hostile_model(), tmp_path / "m.onnx")
    (tmp_path / "my.dl").write_text('// [mine]\nlive_node(N) :- node_op(N, "Neg").')
    done = cli(
        "audit",
        "my.dl",
        "default",
        "m.onnx",
        "--search",
        1,
        "--cache",
        "cache",
        "--html",
        "page.html",
        cwd=tmp_path,
    )
    assert done.returncode == 1
    tab = show()
    expect(tab.locator("#verdict")).to_have_text("A risky change.")
    expect(tab.locator("#edits del")).to_contain_text('node_op(N, "Neg")')
    expect(tab.locator("#models .risky").nth(1)).to_contain_text("newly removed: spare")
    expect(tab.locator(".search").first).to_contain_text("= Neg(")
    assert tab.locator("#proofs pre").count() == 2
    assert_only_text(tab)


def test_a_page_replaces_no_model(tmp_path):
    shutil.copy(EXAMPLE, other := tmp_path / "other.onnxtxt")
    done = cli("analyze", EXAMPLE, "--html", other)
    assert (done.returncode, other.read_bytes()) == (2, EXAMPLE.read_bytes())
