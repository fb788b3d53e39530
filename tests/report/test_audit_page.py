"""The order and the wording of an audit, as text and as a page."""

import onnx
import pytest
from browsing import assert_only_text, hostile_model, is_in_window, scrolls_sideways
from playwright.sync_api import expect
from support import cli

from pyanalyzer.audit.findings import ListedEdit, ModelChange, RowChange, SearchReport
from pyanalyzer.audit.gaps import Gap
from pyanalyzer.audit.result import Audit
from pyanalyzer.report.page import Page


def many_edits():
    """An audit with 300 edits, of which the last is to blame for a risk on the second graph found."""
    edits = [
        ListedEdit(n, "rule", "added", f"rule.{n}", "hot", f"my.dl:{n}", None, "hot(N).")
        for n in range(1, 301)
    ]

    def search(question, numbers, is_risky):
        rows = RowChange(
            "hot", ["node", "slot"], "`node` is hot.", "gained", 1, [["n0", 2]], numbers, is_risky
        )
        change = ModelChange("the graph", [rows])
        return SearchReport(question, "onnx", "", 0, graph=["n0: v0 = Neg(x)"], change=change)

    searches = [search("difference", [*range(2, 9), 11], False), search("risky difference", [300], True)]
    audit = Audit("old", "new", edits, searches=searches)
    audit.made_with = {}
    return audit


def test_the_text_leads_with_the_verdict_and_the_evidence():
    text = str(many_edits())
    assert text.splitlines()[:10] == [
        "A risky change.",
        "The rules differ by 300 edits. A risk shows on a graph of 1 node.",
        "The risky rows are blamed on edit 300 (rule.300 at my.dl:300).",
        "",
        "Search for a risky difference",
        "  The smallest onnx graph has 1 node:",
        "    n0: v0 = Neg(x)",
        "  RISKY hot gained 1 row, by edit 300 (rule.300 at my.dl:300)",
        "    `node` is hot.",
        '    node="n0", slot=2',
    ]
    assert "by edits 2-8, 11 (in hot)" in text and text.endswith("\nA risky change.")
    # The list of edits is cut short, but not before those that are blamed.
    assert "Edits\n  300. added rule rule.300 at my.dl:300; blamed for a risky change" in text


def test_what_is_not_settled_comes_first_if_it_is_the_verdict():
    audit = many_edits()
    audit.searches.pop()
    audit.unsettled = [Gap("not tried", "try it", edits=[7])]
    assert str(audit).splitlines()[3:5] == ["Not settled", "  edit 7 (rule.7 at my.dl:7): not tried"]


@pytest.mark.parametrize("on_phone", [False, True])
@pytest.mark.slow
def test_the_page_leads_with_the_evidence_and_links_it_to_its_edit(show, on_phone):
    tab = show(many_edits().report(), on_phone=on_phone)
    assert is_in_window(tab, "#verdict") and is_in_window(tab, ".search pre") and not scrolls_sideways(tab)
    change = tab.locator(".search .change").first
    assert change.locator("th").all_inner_texts() == ["node", "slot"]
    expect(change).to_contain_text("node is hot.")
    change.get_by_role("link").click()
    expect(tab.locator(":target")).to_contain_text("300. added rule rule.300")
    assert is_in_window(tab, ":target")


@pytest.mark.slow
def test_a_link_to_an_edit_works_in_the_frame_of_a_notebook(show):
    frame = show(Page(many_edits().report().framed())).frame_locator("iframe")
    frame.locator("#overview a").click()
    expect(frame.locator(":target")).to_contain_text("300. added rule")


@pytest.mark.slow
def test_the_page_of_an_audit(show, tmp_path):
    onnx.save(hostile_model(), tmp_path / "m.onnx")
    (tmp_path / "my.dl").write_text('// [mine]\nlive_node(N) :- node_op(N, "Neg").')
    (tmp_path / "zoo.toml").write_text('[models."m.*"]\nshapes = { x = [256] }')
    command = (
        "audit my.dl default m.onnx --search 1 --dim batch=3 --config zoo.toml --cache cache --html page.html"
    )
    assert cli(*command.split(), cwd=tmp_path).returncode == 1
    tab = show()
    expect(tab.locator("#verdict")).to_have_text("A risky change.")
    assert tab.locator("#made-with li").all_inner_texts() == [
        "Dims batch=3",
        "Bounds none given",
        "Profile default",
        "Shapes for m.* x=[256]",
    ]
    expect(tab.locator("#edits del")).to_contain_text('node_op(N, "Neg")')
    expect(tab.locator("#models .change").first).to_contain_text("Risky newly removed: spare")
    removed = tab.locator("#models .change", has_text="removed_node gained")
    expect(removed).to_contain_text("Pruning removes node.")
    assert removed.locator("th").all_inner_texts() == ["node"]
    expect(tab.locator("section").first).to_contain_text("= Neg(")
    assert tab.locator("#proofs pre").count() == 2
    assert_only_text(tab)
