"""What the package reads from the rules and tells them, and how a user asks why."""

import sys
from pathlib import Path

import pytest
from support import GE_EXAMPLE, model

import pyanalyzer
from pyanalyzer import InputError
from pyanalyzer.analyses import memory
from pyanalyzer.analyses.memory import reads, request
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.core.rulebook import load_rules
from pyanalyzer.datalog.syntax import Atom

DRAWS = "g (float[4] x) => (float[4] y) { a = RandomUniformLike(x) b = RandomUniformLike(x) y = Sub(a, b) }"
APART = [{"name": name, "offset": 64 * index} for index, name in enumerate("aby")]
SWAPPED = {"format": 1, "tensors": APART, "order": [1, 0, 2]}


def test_reads_lists_exactly_what_the_package_derives(monkeypatch):
    derived, derive = set(), Reasoner.derive

    def recording(self, *relations, **options):
        caller = sys._getframe(1)
        if caller.f_code is Reasoner.read.__code__:
            caller = caller.f_back
        if Path(caller.f_code.co_filename).is_relative_to(Path(memory.__file__).parent):
            derived.update(relations)
        return derive(self, *relations, **options)

    monkeypatch.setattr(Reasoner, "derive", recording)
    streams = pyanalyzer.load(GE_EXAMPLE, engine="clingo")
    assert not streams.check()
    with pytest.raises(InputError):
        pyanalyzer.load(model(DRAWS), engine="clingo").check(SWAPPED)
    assert derived <= set(reads.CHECK)
    streams.plan()
    pyanalyzer.load(model(DRAWS), engine="clingo").plan(in_place="Softmax")
    assert derived == set(reads.PLAN) - {"value_most_bytes"}


@pytest.mark.parametrize("operators", ["onnx", "ge"])
def test_the_rules_declare_all_that_is_read(operators):
    assert {*reads.REPLAN, *reads.REUSE} <= load_rules(operators).relations.keys()


def test_the_settings_that_python_gives_are_those_that_the_rules_test():
    atoms = [each for rule in load_rules("onnx").rules for each in rule.body if isinstance(each, Atom)]
    tested = {atom.args[0].value for atom in atoms if atom.relation == "plan_setting"}
    assert tested == {
        request.ALL_INSIDE,
        request.RUNS_NOTHING_IN_PLACE,
        request.MAKES_NEW_PLAN,
        request.COPIES_VIEWS,
        request.RUNS_EVERY_NODE,
        request.ACCEPTS_UNLISTED_IN_PLACE,
    }


def test_an_order_that_moves_an_effect_is_refused_with_a_proof(engine):
    with pytest.raises(InputError, match="the order runs b before a") as refusal:
        pyanalyzer.load(model(DRAWS), engine=engine).check(SWAPPED)
    (proof,) = refusal.value.__notes__
    assert proof.startswith('out_of_turn("b", "a")') and "RandomUniformLike" in proof


def test_the_rules_decide_which_orders_are_refused(in_tmp):
    (in_tmp / "mine.dl").write_text(".override out_of_turn\n")
    assert pyanalyzer.load(model(DRAWS), rules="mine.dl", engine="clingo").check(SWAPPED)


def test_a_verdict_explains_every_clash_of_its_plan():
    text = "g (float[4] x) => (float[4] y) { a = Neg(x) b = Exp(x) c = Sin(x) y = Sum(a, b, c) }"
    tensors = [{"name": name, "offset": offset} for name, offset in zip("abcy", (0, 0, 0, 64), strict=True)]
    verdict = pyanalyzer.load(model(text), engine="clingo").check({"format": 1, "tensors": tensors})
    clashes = {(each["earlier"], each["later"]) for each in verdict.details["clashes"]}
    assert clashes == {("a", "b"), ("a", "c"), ("b", "c")} and len(verdict.problems) == 3
    assert set(verdict.query("plan_clash").itertuples(index=False)) == clashes
    # b lies between these two in time, so they are no direct neighbours.
    assert verdict.why('plan_clash("a", "c")') and not verdict.why('plan_clash("a", "y")')


def test_a_users_rule_can_add_a_kind_of_memory_outside_the_arena(in_tmp):
    (in_tmp / "mine.dl").write_text('outside_arena(Value, "results") :- model_output(Value).\n')
    plan = pyanalyzer.load(model(DRAWS), rules="mine.dl", engine="clingo").plan()
    assert plan.outside == {"inputs": 16, "weights": 0, "constants": 0, "results": 16}


def test_a_model_with_no_nodes_holds_its_input_in_the_arena():
    graph = pyanalyzer.load(model("g (float[4] x) => (float[4] x) { }"))
    assert (graph.plan().arena_bytes, graph.plan(all_inside=True).arena_bytes) == (0, 64)
