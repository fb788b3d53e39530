"""Working the map of an arena with keys, a mouse and a finger, in a real browser."""

import re
from itertools import combinations, pairwise

import pytest
from browsing import (
    TOWER,
    chosen,
    is_in_window,
    listed,
    pixels,
    point_of,
    scrolls_sideways,
    search,
    texts_drawn,
)
from playwright.sync_api import expect
from support import model

import pyanalyzer

pytestmark = pytest.mark.slow

LINEAR = """g (float[4,64] x) => (float[1024] y)
    <int64[1] target = {256}, float[1] bias = {1}, int64[1] unused = {1}> {
    linear_1 = Add(x, bias)  flat = Reshape(linear_1, target)  same = Identity(x)  flat_x = Reshape(same, target)
    linear_10 = Concat <axis = 0> (flat, flat, flat, flat_x)  twice = Add(bias, bias)
    y = Mul(linear_10, twice)  spare = Neg(x) }"""


@pytest.fixture(scope="module")
def tower():
    graph = pyanalyzer.load(model(TOWER))
    return graph.report(), graph.plan(time_limit=0)


@pytest.fixture(scope="module")
def linear():
    return pyanalyzer.load(model(LINEAR)).report(())


def test_a_search_finds_the_exact_name_first_and_a_view_as_itself(show, linear):
    tab = show(linear)
    search(tab, "linear_1")
    assert listed(tab) == ["linear_1", "linear_10"]
    for key, name in (("Enter", "linear_1"), ("Enter", "linear_10"), ("Shift+Enter", "linear_1")):
        tab.keyboard.press(key)
        assert chosen(tab) == name
    search(tab, "FLAT")
    assert listed(tab) == ["flat", "flat_x"] and pixels(tab, "r > 200 && g > 120 && b < 40")
    tab.keyboard.press("Enter")
    for shown in (tab.inner_text("#listing tr"), tab.inner_text("#details")):
        assert shown.startswith("flat\n") and "float32[256] from Reshape\nA view of linear_1." in shown


def test_a_search_says_why_a_value_is_outside_the_arena(show, linear):
    tab = show(linear)
    for name, expected in {
        "x": "float32[4,64]\nOutside the arena: an input of the model.\n1,024 bytes",
        "bias": "Outside the arena: a weight.",
        "twice": "Outside the arena: a constant.",
        "flat_x": "A view of x. Outside the arena: an input of the model.",
        "spare": "Outside the arena: no result needs it",
    }.items():
        search(tab, name)
        tab.keyboard.press("Enter")
        assert chosen(tab) == name and expected in tab.inner_text("#details")
        assert "Outside the arena" in tab.inner_text("#listing tr")
    search(tab, "nothing")
    tab.keyboard.press("Enter")
    assert tab.inner_text("#listing-title") == "Found: 0"


@pytest.mark.parametrize("on_phone", [False, True])
def test_after_a_search_the_answer_is_in_the_window_and_no_labels_overlap(show, on_phone):
    names = ["x", *(f"neighbour_in_place_{number}" for number in range(5)), "y"]
    nodes = "  ".join(f"{name} = Exp({before})" for before, name in pairwise(names))
    graph = pyanalyzer.load(model(f"g (float[64] x) => (float[64] y) {{ {nodes} }}"))
    assert graph.plan(time_limit=0).in_place
    tab = show(graph.report(()), on_phone=on_phone)
    search(tab, "place_2")
    assert is_in_window(tab, "#listing .number")
    tab.keyboard.press("Enter")
    assert is_in_window(tab, "#details") and is_in_window(tab, "#map")
    texts = texts_drawn(tab)
    assert len([text for text, *_ in texts if "_" in text]) >= (1 if on_phone else 5)
    for (_, left, right, y), (_, other_left, other_right, other_y) in combinations(texts, 2):
        assert right <= other_left or other_right <= left or abs(y - other_y) >= 11


def test_a_very_long_name_is_cut_short_except_in_the_details(show):
    proto, name = model(TOWER), ";".join(f"fused/operator_{number}" for number in range(20))
    proto.graph.node[2].output[0] = proto.graph.node[3].input[0] = name
    tab = show(pyanalyzer.load(proto).report(()))
    assert len(listed(tab)[0]) < 80
    search(tab, "operator_9")
    tab.keyboard.press("Enter")
    assert chosen(tab) == name


def test_the_mouse_chooses_zooms_and_drags(show, tower):
    page, plan = tower
    tab = show(page)
    whole, described = tab.inner_text("#range"), re.compile(r"wide.*float32\[512\] from Concat.*2,048 bytes")
    tab.mouse.move(*point_of(tab, plan, "wide"))
    expect(tab.locator("#tip")).to_contain_text(described)
    tab.mouse.click(*point_of(tab, plan, "wide"))
    expect(tab.locator("#details")).to_contain_text(described)
    assert is_in_window(tab, "#details")
    tab.mouse.wheel(0, -100)
    expect(tab.locator("#range")).not_to_have_text(whole)
    tab.click("#reset")
    expect(tab.locator("#range")).to_have_text(whole)
    tab.click("#zoom-in")
    zoomed = tab.inner_text("#range")
    tab.drag_and_drop(
        "#map", "#map", source_position={"x": 600, "y": 200}, target_position={"x": 200, "y": 100}
    )
    assert len({whole, zoomed, tab.inner_text("#range")}) == 3 and chosen(tab) == "wide"
    tab.click("#reset")
    tab.click("#live", position={"x": 830, "y": 60})
    assert "y" in listed(tab) and "wide" not in listed(tab)


def test_a_finger_chooses_and_the_sizes_are_in_view(show, tower):
    page, plan = tower
    tab = show(page, on_phone=True)
    assert not scrolls_sideways(tab)
    tab.touchscreen.tap(*point_of(tab, plan, "wide"))
    expect(tab.locator("#details")).to_contain_text("2,048 bytes")
    assert is_in_window(tab, "#details") and tab.locator("#tip").is_hidden()
    tab.tap("#live", position={"x": 335, "y": 60})
    assert "y" in listed(tab) and "wide" not in listed(tab)
    tab.tap("#to-peak")
    tab.get_by_role("button", name="first").tap()
    assert chosen(tab) == "first" and is_in_window(tab, "#details") and is_in_window(tab, "#map")


def test_the_keyboard_alone_works_the_page(show, tower):
    page, plan = tower
    tab = show(page)
    keys, whole = tab.keyboard, tab.inner_text("#range")

    def press(*names):
        for name in names:
            keys.press(name)

    press("Tab", "ArrowDown", "ArrowDown", "Enter")
    assert chosen(tab) == plan.peak["tensors"][1]
    press("ArrowUp", "ArrowUp")
    keys.type("peakk")
    press("Backspace", "Enter")
    assert listed(tab) == ["peak"] and chosen(tab) == "peak" and tab.inner_text("#range") != whole
    for control in ("#listing button", "#zoom-in", "#zoom-out", "#reset"):
        press("Tab")
        expect(tab.locator(control)).to_be_focused()
    press("Space")
    assert tab.inner_text("#range") == whole

    press("Tab", "Tab")
    last = len(plan.steps) - 1
    for key, step in (
        ("Home", 0),
        ("ArrowRight", 1),
        ("End", last),
        ("ArrowLeft", last - 1),
        ("p", plan.peak["step"]),
    ):
        press(key)
        expect(tab.locator("#live")).to_have_attribute("aria-valuenow", str(step))
        assert f"at step {step}," in tab.inner_text("#step")
    assert listed(tab) == plan.peak["tensors"]

    press("Tab", "Escape")
    assert not tab.locator("#details .name").count()
    upwards = []
    press(*["ArrowDown"] * 4)
    for _ in plan.peak["tensors"]:
        upwards.append(chosen(tab))
        press("ArrowUp")
    offsets = {each.name: each.offset for each in plan.tensors}
    assert upwards == sorted(plan.peak["tensors"], key=offsets.get)
    reached = set()
    press(*["ArrowLeft"] * 6)
    for _ in plan.tensors:
        reached.add(chosen(tab))
        press("ArrowRight")
    assert reached == offsets.keys() - {"flat"}

    views = set()
    for key in ("0", "+", "Shift+ArrowLeft", "Shift+ArrowDown", "Shift+ArrowUp"):
        press(key)
        views.add(tab.inner_text("#range"))
    assert whole in views and len(views) >= 4
