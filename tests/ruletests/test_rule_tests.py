"""The built-in rule cases, and the command that runs them."""

import json

import pytest
from support import cli

from pyanalyzer.core.rulebook import load_rules
from pyanalyzer.engines.solver import Solver
from pyanalyzer.ruletests.cases import read_cases
from pyanalyzer.ruletests.suite import BUILT_IN_CASES

RULES = """.decl hot(node: Node)
// [hot.matmul]
hot(N) :- node_op(N, "MatMul"), live_node(N).
// [hot.conv] redundant(node): every node with an operator is one.
hot(N) :- node_op(N, "Conv"), node(N).
"""
CASE = """claim = "A live MatMul is hot."
[given]
node_op = [["mm", "MatMul"]]
live_node = ["mm"]
[expect]
hot = [["mm"]]
"""


@pytest.mark.parametrize("name", ["clingo", pytest.param("souffle", marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", read_cases([BUILT_IN_CASES], load_rules), ids=lambda case: case.claim[:60])
def test_the_built_in_cases(request, name, case):
    if name == "souffle":
        request.getfixturevalue("souffle")
    assert not list(case.differences(Solver(name)))


def run_tests(folder, case, *options):
    (folder / "my.dl").write_text(RULES)
    (folder / "case.toml").write_text(case)
    return cli("rules", "test", folder, "--rules", folder / "my.dl", *options)


def test_a_failure_shows_the_rows_that_differ(tmp_path):
    assert run_tests(tmp_path, CASE).returncode == 0
    done = run_tests(tmp_path, CASE.replace('hot = [["mm"]]', 'hot = [["other"]]'))
    assert (
        done.returncode == 1 and "hot lacks ['other']" in done.stdout and "hot also has ['mm']" in done.stdout
    )


def test_coverage_and_mutation_find_what_the_cases_miss(tmp_path):
    done = run_tests(tmp_path, CASE, "--mutate", "--json")
    report = json.loads(done.stdout)
    assert done.returncode == 1 and [each.split()[0] for each in report["never_fired"]] == ["[hot.conv]"]
    unnoticed = [each.partition(" without ")[2] for each in report["unnoticed"]]
    assert unnoticed == ['node_op(N, "MatMul")', "live_node(N)", "the rule", 'node_op(N, "Conv")']
    assert report["marked_redundant"] == 1


def test_an_invariant_is_checked_in_every_case(tmp_path):
    broken = 'removed_node = ["mm"]\nnode_output = [["mm", 0, "v"]]\nnode_input = [["mm", 0, "v"]]\n[expect]'
    assert "violation_dangling_read also has" in run_tests(tmp_path, CASE.replace("[expect]", broken)).stdout


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[expect]", "[expected]", "unknown key expected"),
        ("hot =", "hott =", "unknown relation hott"),
        ('["mm", "MatMul"]', '["mm"]', "expected 2 fields"),
        ('"mm"]]', '"mm"]', "case.toml"),
    ],
)
def test_a_bad_case_is_an_error_and_no_failure(tmp_path, old, new, cause):
    done = run_tests(tmp_path, CASE.replace(old, new))
    assert done.returncode == 2 and cause in done.stderr
