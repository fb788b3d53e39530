"""The layout of the built-in rules, and the marks on their declarations."""

import json
import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from support import EXAMPLE, GE_EXAMPLE, ROOT, cli, rows

import pyanalyzer
from pyanalyzer.core.rulebook import load_rules, operator_tables, profiles
from pyanalyzer.datalog.parser import PUBLIC


def programs():
    return [load_rules(operators) for operators in operator_tables()]


def file_dependencies():
    """A file depends on another if its rules use, or add to, a relation that is declared there."""
    needs = defaultdict(set)
    for program in programs():
        for rule in program.rules:
            for name in {rule.head.relation, *rule.uses}:
                needs[rule.place.file].add(program.relations[name].place.file)
    return {file: needed - {file} for file, needed in needs.items()}


def folder_dependencies():
    needs = defaultdict(set)
    for file, needed in file_dependencies().items():
        needs[Path(file).parent.as_posix()].update(Path(each).parent.as_posix() for each in needed)
    return {folder: needed - {folder} for folder, needed in needs.items()}


@pytest.mark.parametrize("dependencies", [file_dependencies, folder_dependencies])
def test_there_is_no_cycle(dependencies):
    assert len(list(TopologicalSorter(dependencies()).static_order())) > 5  # a cycle raises CycleError


def test_graph_is_the_lowest_folder_and_no_analysis_needs_a_format():
    needs = folder_dependencies()
    assert needs["logic/graph"] == {"facts"}
    for folder, needed in needs.items():
        if folder.startswith("logic/"):
            assert not [each for each in needed if each.startswith("facts/")], folder


def test_every_folder_of_rules_has_a_folder_of_cases():
    assert not list(ROOT.glob("logic/*.dl")) and not list(ROOT.glob("logic/tests/*.toml"))
    with_rules = {path.parent.name for path in ROOT.glob("logic/*/*.dl")} - {"invariants"}
    assert with_rules <= {path.parent.name for path in ROOT.glob("logic/tests/*/*.toml")}


def test_given_relations_are_declared_in_facts():
    for program in programs():
        files = {name: program.relations[name].place.file for name in program.inputs}
        assert {name: file for name, file in files.items() if not file.startswith("facts/")} == {}


def test_no_rule_tests_the_format():
    for program in programs():
        testing = {rule.place.file for rule in program.rules if rule.uses & {"is_compiled", "is_program"}}
        assert testing == {"logic/graph/shorthands.dl"}


def test_one_fact_about_the_runtime_can_be_overridden_alone(tmp_path):
    (tmp_path / "my.dl").write_text(".override runs_every_node")
    assert rows(pyanalyzer.load(GE_EXAMPLE), "runs_every_node()")
    graph = pyanalyzer.load(GE_EXAMPLE, rules=tmp_path)
    assert not rows(graph, "runs_every_node()") and rows(graph, "keeps_node_order()")


def test_an_elementwise_operator_that_a_user_adds_runs_in_place(tmp_path):
    (tmp_path / "my.dl").write_text('op_elementwise("vendor.Op").')
    assert rows(pyanalyzer.load(EXAMPLE, rules=tmp_path), 'op_in_place("vendor.Op", Slot)') == {0}


def test_only_built_in_relations_are_derived_whole_by_default(tmp_path):
    (tmp_path / "my.dl").write_text(".decl mine(a: Node, b: Node)\n.decl whole(a: Node, b: Node) no_magic")
    relations = load_rules("onnx", paths=[tmp_path]).relations
    names = ["holds", "reaches", "makes", "mine", "whole"]
    assert [name for name in names if "no_magic" in relations[name].hints] == ["holds", "whole"]


def test_the_listing_leads_with_the_public_relations(tmp_path):
    (tmp_path / "my.dl").write_text(
        "/** @public `node` is hot. */\n.decl hot(node: Node)\n/** Not @public. */\n.decl cold(node: Node)"
    )
    listed = json.loads(cli("rules", "list", "--json", "--rules", tmp_path).stdout)
    flags = [each["public"] for each in listed]
    assert flags == sorted(flags, reverse=True)
    by_name = {each["name"]: (each["public"], each["comment"]) for each in listed}
    assert by_name["hot"] == (True, "`node` is hot.") and by_name["cold"] == (False, "Not @public.")
    public, others = cli("rules", "list").stdout.split("Other relations:")
    assert "  dead_node(" in public and "  next_wait(" in others and "@public" not in public


@pytest.mark.parametrize("profile", profiles())
def test_every_relation_that_the_docs_mention_is_public(profile):
    pages = [page for page in ROOT.glob("docs/*.md") if page.name not in ("relations.md", "architecture.md")]
    text = " ".join(page.read_text(encoding="utf-8") for page in pages)
    # A word with no underscore may be plain English, so it counts only where it is used as an atom.
    mentioned = set(re.findall(r'(?<![\w.])(?:[a-z]+_\w+|[a-z]+(?=\([A-Z_"]))', text))
    for operators in operator_tables():
        relations = load_rules(operators, profile).relations
        assert {name for name in mentioned & relations.keys() if PUBLIC not in relations[name].hints} == set()
