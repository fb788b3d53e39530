"""A user's relation keeps its name in runs and audits, even if a built-in helper has that name too."""

from pathlib import Path

import onnx
import pytest
from support import chain
from warm_workers import warm_workers  # noqa: F401

import pyanalyzer
from pyanalyzer.core.rulebook import load_rules

NAME = "loosely_placed"
RULES = f'.decl {NAME}(node: Node, why: symbol)\n{NAME}(N, "mine") :- node_op(N, "%s").\n'


@pytest.fixture(autouse=True)
def files(in_tmp):
    onnx.save(chain(1, dead_ends=True), "m.onnx")
    Path("my.dl").write_text(RULES % "Neg")
    assert NAME in load_rules("onnx", paths=["my.dl"]).aliases


@pytest.mark.parametrize(
    ("relations", "more"),
    [([NAME], ""), ([], ""), pytest.param([], f".output {NAME}", marks=pytest.mark.slow)],
)
def test_a_run_stores_the_users_rows_and_notices_an_edit(relations, more):
    for op, node in (("Neg", "n0"), ("Abs", "d0")):
        Path("my.dl").write_text(RULES % op + more)
        run = pyanalyzer.run_batch(
            "m.onnx", "run", rules="my.dl", relations=relations, analyses="liveness", jobs=1
        )
        assert run.relations == [NAME, "dead_node"]
        assert run[NAME].to_dict("records") == [{"model": "m.onnx", "node": node, "why": "mine"}]


def test_a_relation_is_not_taken_for_a_written_model():
    Path("my.dl").write_text(".decl pruned(node: Node)\npruned(N) :- dead_node(N).")
    with pytest.raises(pyanalyzer.InputError, match="cannot store a relation called pruned"):
        pyanalyzer.run_batch("m.onnx", "run", rules="my.dl")


@pytest.mark.slow
def test_an_audit_shows_the_users_name_and_rows():
    Path("new.dl").write_text(RULES % "Abs")
    found = pyanalyzer.audit_rules(
        "my.dl", "new.dl", "m.onnx", cache="cache", jobs=1, search=1, output="found"
    )
    assert {(each.relation, each.direction, *each.rows) for each in found.changes[0].rows} == {
        (NAME, "gained", ("d0", "mine")),
        (NAME, "lost", ("n0", "mine")),
    }
    assert found.proofs[0].atom == f'{NAME}("d0", "mine")' and found.downstream == [NAME]
    for text in (
        str(found),
        str(found.data),
        found.report().html,
        Path("found/graph1/case.toml").read_text(),
    ):
        assert NAME in text and f"{NAME}_user" not in text
