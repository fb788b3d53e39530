"""The parsed rules of the pattern library are kept on disk, and never outlive a change."""

from support import model

import pyanalyzer
from pyanalyzer.analyses.patterns import compiler, conditions
from pyanalyzer.analyses.patterns.parse_cache import parsed_once


def test_an_entry_serves_until_the_request_or_a_file_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    file = tmp_path / "conditions.dl"
    file.write_text("one")
    assert parsed_once("a", [file], lambda: 1) == 1
    assert parsed_once("a", [file], lambda: 2) == 1
    assert parsed_once("b", [file], lambda: 3) == 3
    file.write_text("two")
    assert parsed_once("a", [file], lambda: 4) == 4


def test_the_whole_library_is_compiled_again_without_parsing(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    graph = pyanalyzer.load(model("g (float[2] x) => (y) { s = Sigmoid(x) y = Mul(x, s) }", 18))
    compiler._compile.cache_clear()
    first = graph.match("all")
    compiler._compile.cache_clear()
    monkeypatch.delattr(compiler, "parse_program")
    monkeypatch.delattr(conditions, "read_unit")
    second = graph.match("all")
    assert [match.pattern for match in second] == ["silu"]
    assert second.matcher.compilation.program.rules == first.matcher.compilation.program.rules
