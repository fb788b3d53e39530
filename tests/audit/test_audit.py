"""Audits: edits, their effect on models, and the search for a graph that shows them."""

import json
import shutil
import subprocess
from pathlib import Path
from random import Random

import onnx
import pytest
from planted_faults import FAULTS, REFACTORINGS, edited
from support import EXAMPLE, GE_EXAMPLE, chain, cli, model, program_of, rows
from warm_workers import warm_workers  # noqa: F401

import pyanalyzer
from pyanalyzer.batch.progress import Progress
from pyanalyzer.datalog.canonical import canonical

HOT = """.decl hot(node: Node)
// [hot.matmul]
hot(N) :- node_op(N, "MatMul"), !cold(N).
.decl cold(node: Node)
// [cold.dead]
cold(N) :- dead_node(N).
"""


@pytest.fixture
def audit(in_tmp):
    Path("zoo").mkdir()
    for example in (EXAMPLE, GE_EXAMPLE):
        shutil.copy(example, "zoo")

    def run(old, new, *paths, **options):
        return pyanalyzer.audit_rules(old, new, paths, cache="cache", jobs=1, dims={"batch": 64}, **options)

    return run


def folder(name, text):
    Path(name).mkdir(exist_ok=True)
    Path(name, "my.dl").write_text(text)
    return name


def blamed(found, change):
    return {
        (each.relation, each.direction, tuple(row)): [found.edits[number - 1].name for number in each.edits]
        for each in change.rows
        for row in each.rows
    }


@pytest.mark.parametrize("fault", FAULTS, ids=[fault[-1] for fault in FAULTS])
@pytest.mark.slow
def test_the_search_finds_a_planted_fault_and_blames_its_rule(in_tmp, fault):
    harmless = REFACTORINGS[2] if fault[0] != "liveness" else REFACTORINGS[4]
    found = pyanalyzer.audit_rules("default", edited(in_tmp, fault, harmless), search=3)
    assert found.has_effect and len(found.edits) == 2
    assert {name for names in blamed(found, found.searches[0].change).values() for name in names} == {
        fault[-1]
    }


@pytest.mark.parametrize("refactoring", REFACTORINGS)
@pytest.mark.slow
def test_a_refactoring_is_no_change(audit, refactoring):
    found = audit("default", edited(Path("new"), refactoring), search=3)
    assert not found.is_changed and str(found).splitlines()[-1].startswith("No change")
    assert all("There is none among all onnx graphs of up to 3 nodes" in str(found) for _ in found.edits)


def test_the_canonical_form_ignores_names_and_order_and_nothing_else():
    def form(body, head="p(A)"):
        declarations = ".decl p(a: number) .decl e(a: number, b: number)"
        return canonical(program_of(f"{declarations} {head} :- {', '.join(body)}.").rules[0])

    body, random = (
        ["e(A, B)", "e(B, C)", "e(C, D)", "e(A, E)", "e(E, _)", "B > E", "1 = count : e(C, _)"],
        Random(0),
    )
    for _ in range(10):
        letters = str.maketrans("ABCDE", "".join(random.sample("ABCDE", 5)))
        shuffled = [
            each.replace("B > E", "E < B").translate(letters) for each in random.sample(body, len(body))
        ]
        assert form(shuffled, "p(A)".translate(letters)) == form(body)
    assert len({form(body), form(body[1:]), form([*body[:5], "B < E", body[6]]), form(body, "p(B)")}) == 4


@pytest.mark.slow
def test_upstream_overwrites_what_is_still_needed(in_tmp):
    result = cli("audit", "default", "ge", "--search", 5, "-o", "found", "--json")
    assert result.returncode == 1 and json.loads(result.stdout)["risky"]
    ours, theirs = (
        rows(pyanalyzer.load("found/graph1/facts", profile=each), 'may_reuse("v0", B)')
        for each in ("default", "ge")
    )
    assert theirs - ours and theirs - ours <= {"x", "w"}
    assert [cli(command, "found/graph1/facts").returncode for command in ("analyze", "plan")] == [0, 0]
    assert cli("rules", "test", "found/graph1/case.toml").returncode == 0
    case = Path("found/graph1/case.toml")
    case.write_text(case.read_text().replace('profile = "default"', 'profile = "ge"'))
    assert cli("rules", "test", case).returncode == 1
    assert (
        not shutil.which("dot")
        or subprocess.run(["dot", "-Tsvg", "found/graph1/graph.dot"], capture_output=True).returncode == 0
    )


def test_rows_are_blamed_on_the_right_edit_through_negation(audit):
    new = (
        HOT.replace("dead_node(N)", 'node_name(N, "head")')
        + '// [hot.cast]\nhot(N) :- node_op(N, "Relu").\n// [hot.rare]\nhot(N) :- node_op(N, "Rare").'
    )
    found = audit(folder("old", HOT), folder("new", new), "zoo")
    hot = {key[1:]: names for key, names in blamed(found, found.changes[0]).items() if key[0] == "hot"}
    assert hot == {
        ("gained", ("aux_head",)): ["cold.dead"],
        ("lost", ("head",)): ["cold.dead"],
        ("gained", ("activation",)): ["hot.cast"],
    }
    assert [edit.name for edit in found.edits if not edit.is_exercised] == ["hot.rare"] and not found.is_risky
    assert any("[hot.cast]" in each.new and "does not hold" in each.old for each in found.proofs)


@pytest.mark.slow
def test_edits_that_only_work_together_share_the_blame(audit):
    rules = ".decl a(n: Node) .decl b(n: Node) .decl both(n: Node) both(N) :- a(N), b(N).\n"
    more = '// [one]\na(N) :- node_op(N, "Exp").\n// [two]\nb(N) :- node_stream(N, 1).\n// [other]\nb(N) :- node_op(N, "Abs").'
    found = audit(folder("old", rules), folder("new", rules + more), "zoo/two_streams.txt")
    assert sorted(blamed(found, found.changes[0])["both", "gained", ("side",)]) == ["one", "two"]


@pytest.mark.slow
def test_effects_on_pruning_reuse_and_the_arena(audit):
    onnx.save(
        model(
            "g (float[64] x) => (float[64] y) { a = Neg(x) b = Softmax(a) note = vendor.Log(b) y = Neg(b) }"
        ),
        "zoo/m.onnx",
    )
    found = audit("default", folder("new", 'op_pure("vendor.Log"). op_view("Softmax").'), "zoo/m.onnx")
    rewrites = {each.what: each for each in found.changes[0].rewrites}
    assert found.is_risky and rewrites["removed"].new == ["note"] and rewrites["arena"].new == 256
    assert blamed(found, found.changes[0])["removed_node", "gained", ("note",)] == ['op_pure("vendor.Log").']
    assert blamed(found, found.changes[0])["may_reuse", "lost", ("y", "a")] == ['op_view("Softmax").']


@pytest.mark.slow
def test_a_row_about_an_operator_changes_only_the_models_that_have_it(audit):
    found = audit("default", folder("new", 'op_has_effect("Softmax"). op_pure("vendor.Absent").'), "zoo")
    assert [each.model for each in found.changes] == ["zoo/classifier.onnxtxt"]
    assert [edit.name for edit in found.edits if not edit.is_exercised] == ['op_pure("vendor.Absent").']


@pytest.mark.parametrize("body", ["!cold(N), !idle_node(N)", "(!cold(N) ; idle_node(N))"])
@pytest.mark.slow
def test_a_condition_that_never_has_rows_is_not_taken_for_harmless(audit, body):
    found = audit(folder("old", HOT), folder("new", HOT.replace("!cold(N)", body)), "zoo", search=2)
    assert found.is_changed and not found.has_effect and not found.edits[0].is_exercised


def test_the_search_turns_to_the_format_that_puts_an_edit_to_use(audit):
    rules = ".decl hot(n: Node)\nhot(N) :- node_op(N, Op), op_iterates(Op)%s."
    found = audit(folder("old", rules % ""), folder("new", rules % ", dead_node(N)"), search=1)
    assert found.has_effect and found.searches[-1].operators == "ge"


@pytest.mark.slow
def test_an_edit_to_another_profile_is_listed(audit):
    path = edited(Path("new")) / "logic/profiles/ge.dl"
    path.write_text(path.read_text() + '\nop_pure("vendor.Log").\n')
    found = audit("default", "new", "zoo", search=1)
    assert found.is_changed and [edit.name for edit in found.edits] == ['op_pure("vendor.Log").']


def test_an_input_file_gets_only_its_own_blame(audit):
    rules = ".decl ops(name: symbol)\n.input ops\n.decl hot(n: Node)\nhot(N) :- node_op(N, Op), ops(Op).\n"
    Path(folder("old", rules), "ops.facts").write_text("Abs\n")
    Path(folder("new", rules + '// [more]\nhot(N) :- node_op(N, "Abs").'), "ops.facts").write_text("Exp\n")
    found = audit("old", "new", "zoo/two_streams.txt")
    assert blamed(found, found.changes[0])["hot", "gained", ("side",)] == ["ops"]


def test_a_model_that_cannot_be_compared_leaves_the_audit_unsettled(audit):
    Path("zoo/pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    sides = folder("old", HOT), folder("new", HOT.replace("dead_node(N)", "dead_node(N), node(N)"))
    result = cli("audit", *sides, "zoo", "--cache", "cache", "--fail-on", "risky", "-j", 1)
    assert result.returncode == 3 and "zoo/pointer.onnx: it could not be compared" in result.stdout


@pytest.mark.slow
def test_a_change_to_very_many_pairs_is_listed_in_part(audit):
    onnx.save(chain(2000), "long.onnx")
    fault = next(each for each in FAULTS if each[-1] == "clobber.write")
    found = audit("default", edited(Path("new"), fault), "long.onnx")
    (reuse,) = (each for each in found.changes[0].rows if each.relation == "may_reuse" and each.is_risky)
    assert not reuse.is_complete and "may_reuse gained at least" in str(found)


@pytest.mark.slow
def test_a_refactoring_of_a_pairwise_rule_is_cleared_on_a_large_model(audit):
    onnx.save(chain(2000), "long.onnx")
    found = audit("default", edited(Path("new"), REFACTORINGS[3]), "long.onnx")
    assert str(found).endswith("No change on 1 model.")


@pytest.mark.slow
def test_an_edited_pattern_changes_the_fusions(audit):
    onnx.save(model("g (float[2] x) => (float[2] y) <float k = {2}> { a = Mul(x, k) y = Neg(a) }"), "m.onnx")
    edit = ("facts/onnx/patterns/times_one.onnxtxt", "1.0> ()\n  y = Mul", "2.0> ()\n  y = Mul")
    (change,) = audit("default", edited(Path("new"), edit), "m.onnx").changes
    assert {each.what: each.new for each in change.rewrites} == {
        "fusions": ["times_one at a"],
        "rewritten": {"Neg": 1},
    }


def test_a_model_that_fails_on_one_side_is_a_finding(audit):
    rules = ".decl share(n: number) share(1 / (N - %d)) :- N = count : node(_)."
    found = audit(folder("old", rules % 0), folder("new", rules % 8), "zoo/two_streams.txt")
    assert found.is_risky and "fails on the new side only: new/my.dl:1: division by zero" in str(
        found
    ).replace("../", "")


def test_the_old_side_is_cached_and_an_edit_with_no_effect_ends_early(audit):
    folder("old", HOT)
    for condition, worked_on in (("node(N)", 4), ("node_op(N, _)", 2)):
        new = folder("new", HOT.replace("dead_node(N)", f"dead_node(N), {condition}"))
        found = audit("old", new, "zoo", progress=(progress := Progress()))
        assert not found.is_changed and progress.worked_on == worked_on


def git(*arguments):
    settings = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    return subprocess.run(["git", *settings, *arguments], check=True, capture_output=True).stdout


@pytest.mark.slow
def test_a_revision_is_audited_and_the_working_tree_is_untouched(audit):
    folder("rules", HOT)
    git("init")
    git("add", "rules", "zoo")
    git("commit", "-m", "rules")
    assert cli("audit", "HEAD", "rules").stdout == "No change.\n"
    folder("rules", HOT.replace("MatMul", "```Cast"))
    before = git("status", "--porcelain"), git("diff")
    arguments = "audit", "HEAD", "rules", "zoo", "--cache", ".git/cache"
    result = cli(*arguments, "--format", "markdown")
    assert result.returncode == 1 and "````text\n1. altered rule hot.matmul at rules/my.dl:3" in result.stdout
    assert cli(*arguments, "--fail-on", "risky").returncode == 0
    assert (git("status", "--porcelain"), git("diff")) == before
    missing = cli("audit", "HEAD~9", "rules")
    assert missing.returncode == 2 and "HEAD~9 is no folder, profile or git revision" in missing.stderr
    broken = cli("audit", "HEAD:rules", folder("rules", "hot(N) :- "))
    assert broken.returncode == 2 and "rules/my.dl:1" in broken.stderr


def test_a_revision_brings_its_links_and_the_files_that_its_rules_name(audit):
    folder("rules", '.include "../hot.inc"\n.decl rare(op: symbol)\n.input rare(filename="ops.csv")')
    Path("hot.inc").write_text(HOT)
    Path("rules/ops.csv").write_text("Relu\n")
    Path("rules/link.dl").symlink_to(f"../{folder('common', '.decl shared(n: Node)')}/my.dl")
    git("init")
    git("add", ".")
    git("commit", "-m", "rules")
    assert not audit("HEAD", "rules").edits
    with pytest.raises(pyanalyzer.InputError, match=r"neither HEAD nor \. has rule files"):
        audit("HEAD", ".", "zoo")


@pytest.mark.slow
def test_a_folder_of_models_is_not_taken_for_rules(audit):
    Path("zoo").rename("ge")
    assert audit("default", "ge").edits
    with pytest.raises(pyanalyzer.InputError, match="has rule files"):
        audit("default", "./ge")


@pytest.mark.slow
def test_a_time_out_is_not_taken_for_equivalence(in_tmp):
    result = cli("audit", "default", edited(in_tmp, REFACTORINGS[3]), "--search", 12, "--search-seconds", 0.5)
    assert result.returncode == 3 and "Not settled" in result.stdout and "No change." not in result.stdout


@pytest.mark.slow
def test_the_search_breaks_the_invariants_of_faulty_rules_only(in_tmp):
    assert cli("rules", "search", 2).returncode == 0
    for name, invariant in (
        ("remove.initializer", "violation_dangling"),
        ("clobber.write", "violation_mutual_reuse"),
    ):
        rules = edited(in_tmp / name, next(each for each in FAULTS if each[-1] == name))
        result = cli("rules", "search", 2, "--rules", rules)
        assert result.returncode == 1 and invariant in result.stdout
