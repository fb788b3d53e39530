"""Models for the tests of pages, and ways to work and read a page."""

import re

from support import model

TOWER = """g (float[256] x) => (float[256] y) {
    first = Exp(x)  flat = Identity(first)  wide = Concat <axis = 0> (flat, flat)  peak = ReduceMax(wide)
    gate = Sigmoid(first)  act = Mul(first, gate)  y = Add(act, peak)  spare = Neg(x) }"""
HOSTILE = '</script><img src=x onerror="document.title=1"><b id=bold>{{7*7}}</b>\'"&amp;\x1b[31m\u202e'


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
    *rest, total = numbers(tab, "#totals td:nth-child(2)")
    parts = [*numbers(tab, "#listing td:nth-child(2)"), *rest]
    assert sum(parts) == total == peak and min(parts) > 0
    return peak


def point_of(tab, plan, name):
    """The middle of a tensor on the whole map, worked out from the plan."""
    tab.locator("#map").scroll_into_view_if_needed()
    tensor, box = next(each for each in plan.tensors if each.name == name), tab.locator("#map").bounding_box()
    across = (tensor.lower + tensor.upper) / 2 / len(plan.steps)
    down = 1 - (tensor.offset + tensor.bytes / 2) / plan.arena_bytes
    return box["x"] + 64 + across * (box["width"] - 74), box["y"] + 8 + down * (box["height"] - 30)


def pixels(tab, test):
    tab.evaluate("new Promise(requestAnimationFrame)")
    return tab.evaluate(
        f"""() => {{ const map = document.getElementById("map"); let count = 0;
        const all = map.getContext("2d").getImageData(0, 0, map.width, map.height).data;
        for (let i = 0; i < all.length; i += 4) {{ const r = all[i], g = all[i + 1], b = all[i + 2]; count += {test}; }}
        return count; }}"""
    )


def chosen(tab):
    """The name in the details."""
    return tab.inner_text("#details .name")


def is_in_window(tab, selector):
    box, window = tab.locator(selector).first.bounding_box(), tab.viewport_size
    is_across = box["x"] >= 0 and box["x"] + box["width"] <= window["width"]
    return is_across and box["y"] >= -1 and box["y"] + box["height"] <= window["height"] + 1


def scrolls_sideways(tab):
    """Say whether the page, or any table on it, is wider than its room."""
    return tab.evaluate(
        """width => document.documentElement.scrollWidth > width ||
        [...document.querySelectorAll(".scrolling")].some((each) => each.scrollWidth > each.clientWidth)""",
        tab.viewport_size["width"],
    )


def texts_drawn(tab):
    """Redraw the map, and return each text that is put on it with its left, right and middle height."""
    return tab.evaluate(
        """() => { const context = document.getElementById("map").getContext("2d"), texts = [];
        context.fillText = (text, x, y) => {
            const { actualBoundingBoxLeft: left, actualBoundingBoxRight: right } = context.measureText(text);
            texts.push([text, x - left, x + right, y]); };
        drawMap();
        delete context.fillText;
        return texts; }"""
    )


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
