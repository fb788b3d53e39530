"""Explanations of real graphs. test_random_programs.py checks that they are right in general."""

import json
import shutil
import subprocess

import pytest
from support import EXAMPLE, chain, cli

import pyanalyzer
from pyanalyzer import InputError
from pyanalyzer.datalog.explain import proofs
from pyanalyzer.engines import clingo_engine


def test_a_proof_names_its_rules_and_speaks_in_words(engine):
    proof = pyanalyzer.load(EXAMPLE, engine=engine).why('live_node("softmax")')
    assert (
        proof
        and proof.root.rule.id == "live.producer"
        and proof.root.rule.place.file == "logic/prune/liveness.dl"
    )
    assert proof.root.words == 'Removing "softmax" could change what the model does.'
    assert [step.text for step in proof.root.premises] == [
        'live_value("scores")',
        'node_output("softmax", 0, "scores")',
    ]
    assert '"scores" is an output of the model.' in str(proof)


def test_why_a_live_node_is_not_dead_ends_at_the_output(engine):
    answer = pyanalyzer.load(EXAMPLE, engine=engine).why('dead_node("gate/then_branch/scaled")')
    (miss,) = answer.root.misses
    assert not answer and miss.failed_text == '!live_node("gate/then_branch/scaled")' and miss.failed.holds
    assert '"scores" is an output of the model.' in str(answer).splitlines()[-1]


def test_why_not_walks_the_graph_once(monkeypatch):
    graph, jobs, run = pyanalyzer.load(chain(500), engine="clingo"), [], clingo_engine.run
    monkeypatch.setattr(clingo_engine, "run", lambda job, *rest: jobs.append(job) or run(job, *rest))
    assert graph.why('dead_node("n0")').root.misses[0].failed.holds
    assert sum(sum(map(len, job.facts.values())) > 10 for job in jobs) == 1


def test_a_proof_is_the_same_however_its_instances_are_listed(engine, monkeypatch):
    graph = pyanalyzer.load(EXAMPLE, engine=engine)
    atoms = ['live_node("encoder")', 'dead_node("gate/then_branch/scaled")', 'dead_node("aux_head")']
    whole = [graph.why(atom).data() for atom in atoms]
    monkeypatch.setattr(proofs, "_FEW_ROWS", 0)
    assert [graph.why(atom).data() for atom in atoms] == whole


def test_a_negation_in_a_proof_is_explained():
    (_, absent) = pyanalyzer.load(EXAMPLE).why('dead_node("aux_head")').root.premises
    nearest = absent.misses[0]
    assert (nearest.rule.id, nearest.failed_text) == ("live.producer", 'live_value("aux_logits")')
    assert nearest.failed.misses[0].failed_text == 'live_node("aux_softmax")'


@pytest.mark.parametrize("nodes", [100, pytest.param(2500, marks=pytest.mark.slow)])
def test_a_long_proof_is_folded_unless_asked_for(engine, nodes):
    proof = pyanalyzer.load(chain(nodes), engine=engine).why('live_node("n0")')
    assert len(proof.text().splitlines()) < 30 and f"{2 * nodes - 7:,} more steps" in proof.text()
    assert proof.text(full=True).count("because") == 2 * nodes
    steps = json.loads(json.dumps(proof.data()))["steps"]
    assert sum(step["kind"] == "derived" for step in steps) == 2 * nodes + 1


@pytest.mark.slow
def test_a_path_is_proved_without_a_closure(engine):
    graph = pyanalyzer.load(chain(3000), engine=engine, max_memory=512)
    assert graph.why('reaches("n0", "n2999")').text(full=True).count("[reach.further]") == 2998
    assert not graph.why('reaches("n2999", "n0")')


def test_users_relations_wildcards_and_comparisons(tmp_path):
    (tmp_path / "my.dl").write_text(
        "/** `value` is big. */\n.decl big(value: Value)\n// [big.bytes]\nbig(V) :- stored_bytes(V, B), B > 40."
    )
    graph = pyanalyzer.load(EXAMPLE, rules=tmp_path / "my.dl")
    assert graph.why("big(_)").root.words == '"encoder_w" is big.'
    assert graph.why('big("gain")').root.misses[0].failed.text == "4 > 40"
    assert "no rule could give it" in str(graph.why('model_output("gain")'))


@pytest.mark.parametrize(
    "atom", ["live_node", 'live_node("head"), node(N)', "node_input(N, _, N)", 'node("ghost")']
)
def test_bad_atoms(atom):
    with pytest.raises(InputError):
        pyanalyzer.load(EXAMPLE).why(atom)


@pytest.mark.parametrize("rule", ["p(X + 1) :- p(X), X < 3.", "p(X) :- node_input(_, X, _)."])
def test_a_number_beyond_32_bits_is_explained(rule, tmp_path):
    (tmp_path / "my.dl").write_text(f".decl p(a: number) p(1). p(4000000000). {rule}")
    graph = pyanalyzer.load(EXAMPLE, rules=tmp_path, engine="clingo")
    assert graph.why("p(4000000000)").root.holds
    assert not graph.why("p(3000000000)").root.holds
    with pytest.raises(InputError, match=r"^atom:1: 9223372036854775808 is outside"):
        graph.why("p(9223372036854775808)")


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_graphviz_draws_any_name_as_text(tmp_path):
    proto = chain(2)
    proto.graph.node[1].name = 'x"]; evil -> \\N <b>&lt;'
    (tmp_path / "m.onnx").write_bytes(proto.SerializeToString())
    drawing = cli("why", tmp_path / "m.onnx", 'live_node("n0")', "--format", "dot").stdout
    drawn = json.loads(
        subprocess.run(["dot", "-Tjson"], input=drawing, capture_output=True, text=True, check=True).stdout
    )
    texts = [item["text"] for node in drawn["objects"] for item in node["_ldraw_"] if "text" in item]
    assert r'live_node("x\"]; evil -> \\N <b>&lt;")' in texts
    assert len(drawn["edges"]) == len(drawn["objects"]) - 1
