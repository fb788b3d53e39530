"""The shipped patterns: each spelling fires and keeps the result, and its near misses do not fire."""

import re

import pytest
from library_cases import activations, noops, normalisations, products
from library_cases.notation import (
    LIBRARY,
    assert_same_result,
)

import pyanalyzer

TABLES = [subject.CASES for subject in (activations, noops, normalisations, products)]
FIRES = {key: case for table in TABLES for key, case in table.fires.items()}
MISSES = {key: case for table in TABLES for key, case in table.misses.items()}


def spellings(pattern):
    names = re.findall(r"^(\w+) \(", (LIBRARY / f"{pattern}.onnxtxt").read_text(), re.MULTILINE)
    return [name for name in names if not name.startswith("replacement")]


def test_every_spelling_has_a_case_and_every_pattern_a_near_miss():
    patterns = {path.stem for path in LIBRARY.glob("*.onnxtxt")}
    assert {pattern for pattern, _ in MISSES} == patterns
    assert {(pattern, name.split(",")[0]) for pattern, name in FIRES} == {
        (pattern, name) for pattern in patterns for name in spellings(pattern)
    }


@pytest.mark.parametrize(("pattern", "name"), FIRES)
def test_it_fires_and_keeps_the_result(pattern, name):
    before = FIRES[pattern, name].proto()
    graph = pyanalyzer.load(before)
    if name in spellings(pattern)[1:]:
        matches = graph.match(pattern)
        matcher = matches.matcher
        compiled = matcher.candidates[matches[0].id].compiled
        assert compiled is matcher.compilation.spellings[spellings(pattern).index(name)]
    result = graph.rewrite(pattern, outline=True)
    (match,), after = result.rewrites.replaced, result.to_onnx()
    new_nodes = 4 if pattern == "instance_norm" else 1  # it makes its own scale and bias
    assert len(after.graph.node) <= len(before.graph.node) - max(len(match.nodes) - new_nodes, 1)
    assert_same_result(before, after)


@pytest.mark.parametrize(("pattern", "name"), MISSES)
def test_a_near_miss_does_not_fire(pattern, name):
    assert not pyanalyzer.load(MISSES[pattern, name].proto()).match(pattern)
