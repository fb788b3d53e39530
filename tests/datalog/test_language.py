"""What the rule language accepts, and what it says about the rest."""

import subprocess

import pytest
from support import Given, cli, program_of, solve

from pyanalyzer import InputError
from pyanalyzer.datalog.goals import with_goal
from pyanalyzer.datalog.inliner import inlined
from pyanalyzer.datalog.program import assemble, read_unit
from pyanalyzer.datalog.program_slice import make_job
from pyanalyzer.engines import souffle_engine
from pyanalyzer.engines.export import export_program
from pyanalyzer.engines.join_plans import join_orders
from pyanalyzer.engines.solver import Solver

PAIRS = ".decl e(a: number, b: number) e(1, 1). e(1, 2). e(2, 1). e(3, 7).\n.decl out(x: number)\n"
WORDS = '.decl w(s: symbol) w("conv1"). w("é"). w("").\n.decl out(x: symbol)\n'
MEANINGS = [
    (PAIRS + "out(X) :- e(X, 2) ; e(X, 7).", {1, 3}),
    (PAIRS + "out(X), out(Y) :- e(X, Y), X < Y.", {1, 2, 3, 7}),
    (PAIRS + "out(X) :- e(X, Y), !(Y = 1 ; Y = 2).", {3}),
    (PAIRS + "out(-7 / X), out(-7 % X), out(-X ^ 2) :- e(X, 1), X > 1.", {-3, -1, -4}),
    (PAIRS + "out(min(X, Y, 2) + max(X, Y) * 0x10) :- e(X, Y), X = 3.", {114}),
    (PAIRS + "out(N) :- N = count : e(_, _).", {4}),
    (PAIRS + "out(N) :- N = count : { e(X, _), e(_, X) }.", {2}),
    (PAIRS + "out(N) :- N = count : { e(X, _), e(X, _) }.", {4}),
    (PAIRS + "out(10 * X + N) :- e(X, _), N = count : { e(X + 1, _) }.", {11, 21, 30}),
    (PAIRS + "out(N) :- N = sum X : e(X, _).", {7}),
    (PAIRS + "out(N) :- N = sum X : e(X, 9).", {0}),
    (PAIRS + "out(N) :- N = min X : e(X, 9).", set()),
    (PAIRS + "out(X) :- M = max Y : e(X, Y), M > 0.", {3}),
    (PAIRS + "out(N) :- e(X, 7), N = sum X : e(X, _).", {7}),
    (PAIRS + "out(0). out(X + 1) :- out(X), X < 3, true.\n.plan 0:(1)", {0, 1, 2, 3}),
    (PAIRS + ".decl p(a: number) inline p(X + 1) :- e(X, _). out(X) :- p(X), e(_, X).", {2}),
    (WORDS + 'out(cat(S, "-", to_string(strlen(S)))) :- w(S).', {"conv1-5", "é-2", "-0"}),
    (WORDS + 'out(substr(S, 1, 3)) :- w(S), contains("on", S).', {"onv"}),
    (WORDS + r'out(S) :- w(S), !match("[a-z]+\\d", S), S > "".', {"é"}),
    (
        '.type A <: symbol .type B <: symbol .type U = A | B .type V = U .decl a(x: A) btree a("x"). .decl out(x: V) out(X) :- a(X).',
        {"x"},
    ),
]


ABORTS_PLAIN_SOUFFLE = (PAIRS + "out(N) :- e(K, 7), N = sum T : { e(X, 1), T = X * K }.", {9})


@pytest.mark.parametrize(("text", "expected"), [*MEANINGS, ABORTS_PLAIN_SOUFFLE])
def test_meaning(engine, text, expected):
    assert {x for (x,) in solve(engine, text)} == expected


def test_a_recursion_that_sums_values_computed_from_its_rule(engine):
    text = PAIRS + "out(3). out(N) :- out(K), e(K, _), N = sum T : { e(X, 1), T = X * K }."
    assert solve(engine, text) == {(3,), (9,)}


def test_only_clingo_sums_values_computed_from_the_recursion_itself(souffle):
    text = PAIRS + ".input e out(3). out(N) :- out(K), K < 9, N = sum T : { e(X, 1), T = X * K }."
    with pytest.raises(InputError, match=r"file1\.dl:3: Soufflé cannot.*--engine clingo"):
        solve(souffle, text)
    assert solve("auto", text, e=[(x, 1) for x in range(-2000, 2001)]) == {(3,), (0,)}


@pytest.mark.parametrize(("text", "expected"), MEANINGS)
def test_plain_souffle_gives_the_same_meaning(souffle, text, expected, tmp_path):
    (tmp_path / "a.dl").write_text(text.replace("\n.plan 0:(1)", "") + "\n.output out\n")
    subprocess.run([souffle_engine.executable(), "--no-preprocessor", "a.dl"], cwd=tmp_path, check=True)
    assert set((tmp_path / "out.csv").read_text().splitlines()) == set(map(str, expected))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("out(X) :- edge(X, _).", "unknown relation edge (did you mean 'edges'?)"),
        ("out(X) :- e(X).", "e(a, b) takes 2 arguments, not 1"),
        ("out(X) :- e(Y, _), !e(X, Y).", "the variable X is unbound"),
        ("out(X) :- e(X, _), !out(X).", "not stratified: out depends on itself through the negation of out"),
        ("out(X) :- X = count : out(_).", "through an aggregate over out"),
        ('out("a").', '"a" is not a number'),
        ("out(X) :- edges(X).", "X is a symbol, but the column x of out holds a number"),
        ("out(_) :- e(1, 1).", "_ can only be an argument"),
        ("out(strln(X)) :- edges(X).", "unknown function strln (did you mean 'strlen'?)"),
        (".decl a(x: numbr)", "unknown type numbr (did you mean 'number'?)"),
        (".decl e(x: number)", "e is already declared at file1.dl:1"),
        (".dcl a(x: number)", "unknown directive .dcl (did you mean 'decl'?)"),
        (".output oot", "unknown relation oot"),
        ("out(X) :- e(X, 1)", "unexpected end"),
        ("out(X) :- edges('a').", "straight double quotes"),
        ('out(1) :- edges(X), match("(?i)a", X).', "(?i is not supported"),
        (".type A <: number .type B <: number .decl a(x: A) .decl b(x: B) b(X) :- a(X).", "X is a A"),
        (".decl b(x: Bytes) b(X ^ 2) :- b(X).", "takes numbers; convert Bytes"),
        (".decl b(x: Bytes) b(X + N) :- b(X), out(N).", "N is a number, where a Bytes is needed; convert"),
        (".decl b(x: Bytes) out(X) :- b(X).", "X is a Bytes"),
        (".decl b(x: Bytes) b(-1).", "outside the range"),
        ("out(9223372036854775808).", "outside the range"),
        ("out(1 / 0).", "1 / 0 is no number"),
        (".comp C {}", "components"),
        (".type P = [a: number]", "records"),
        (".type T = Leaf {} | Node {}", "algebraic data types"),
        (".decl a(x: float)", "floats"),
        ("out(1.5).", "floats"),
        (".decl a(x: unsigned)", "unsigned numbers"),
        (".decl a(x: number, y: number) eqrel", "equivalence relations"),
        (".decl a(x: number) choice-domain x", "choice domains"),
        ("out(X) <= out(Y) :- X < Y.", "subsumptive rules"),
        ("out(X band 1) :- e(X, _).", "bitwise operators"),
        ("out(@f(1)).", "user-defined functors"),
        ("#define N 1", "preprocessor macros"),
        ("out(N) :- N = count : { e(X, _), X = count : e(_, _) }.", "aggregates inside aggregates"),
        ("out(" + "1 + (" * 200 + "1" + ")" * 200 + ").", "nested more than"),
        ("out(min(" + "1, " * 200 + "1)).", "nested more than"),
        ("out(((99 ^ 64) ^ 64) ^ 64).", "99 ^ 64 is no number"),
        ("out(1) :- " + "true, " * 1000 + "true.", "more than 1000 conditions"),
        ("out(1), out(2) :- " + "(true; true), " * 12 + "true.", "over 4096 alternatives"),
        ("out(1) :- " + "(true; true), " * 12 + "true; true.", "over 4096 alternatives"),
        (" ".join(f".type T{i} <: T{i + 1}" for i in range(200)), "through more than 100 others"),
        ('out(1) :- match("a{99999999999}", "a").', "repeats too often"),
        ("/* the first [", "this comment has no closing */"),
        ('edges("a[0]).', "this string has no closing quote"),
    ],
)
def test_errors_show_the_place_the_cause_and_the_text(line, cause):
    with pytest.raises(InputError) as caught:
        program_of(f"{PAIRS}.decl edges(x: symbol)\n{line}")
    message = str(caught.value)
    assert message.startswith("file1.dl:4: ") and cause in message and line[:20] in message
    assert "\n" not in message


def test_a_rule_with_very_many_recursive_atoms_gets_one_order(engine):
    text = ".decl out(x: number) out(1). out(2) :- " + ", ".join(f"out(X{i})" for i in range(40))
    text += "".join(f", X{i} = 1" for i in range(40)) + "."
    rule = program_of(text).rules[-1]
    assert len(join_orders(rule.body, rule.kinds, {"out"})) == 1
    assert solve(engine, text) == {(1,), (2,)}


def test_inline_relations_that_double_at_each_step_are_not_unfolded_to_the_end():
    steps = "".join(f".decl r{i + 1}(x: number) inline r{i + 1}(X) :- r{i}(X), r{i}(X). " for i in range(9))
    program = program_of(f".decl r0(x: number) {steps}")
    rules = inlined(program.rules, {f"r{i + 1}": ("number",) for i in range(9)})
    assert max(len(rule.body) for rule in rules) < 300


def test_the_export_keeps_a_recursive_atom_out_of_an_aggregate(souffle, tmp_path):
    text = PAIRS + "out(1). out(X + 1) :- e(X, _), N = min Y : { e(Y, _), e(X + 1, _) }, N > 0, out(X)."
    (tmp_path / "a.dl").write_text(export_program(program_of(text), ["out"]))
    subprocess.run([souffle_engine.executable(), "--no-preprocessor", "a.dl"], cwd=tmp_path, check=True)
    assert (tmp_path / "out.csv").read_text().split() == ["1", "2", "3"]


def test_a_later_file_replaces_what_it_overrides_and_extends_the_rest(engine):
    program = program_of(PAIRS + "out(X) :- e(X, _).", ".override out out(Y) :- e(_, Y). e(4, 4).")
    assert sorted(Solver(engine).solve(program, Given(), ["out"])["out"]) == [(1,), (2,), (4,), (7,)]


def test_comments_give_ids_and_descriptions():
    program = program_of(
        "/** Holds\n * `x`. */\n.decl a(x: number)\n// [a.one] Just so.\na(1) :- true.\n\na(2) :- true."
    )
    assert program.relations["a"].doc == "Holds `x`."
    assert [(rule.id, rule.note) for rule in program.rules] == [("a.one", "Just so."), ("a.1", "")]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_any_line_end_closes_a_comment(end):
    assert program_of(end.join([".decl a(x: number) // one", "a(1).", ""])).facts == {"a": [(1,)]}
    with pytest.raises(InputError, match=r"file1\.dl:2: this comment ends in a backslash"):
        program_of(end.join([".decl a(x: number)", "a(1). // C:\\", "a(2)."]))


def test_a_backslash_that_hides_no_code_is_accepted():
    assert program_of('.decl a(x: symbol) // /\\\n// \\\n\na("//\\\\").').facts == {"a": [("//\\",)]}


@pytest.mark.parametrize("goal", ["e(X, 1) ; e(X, Y)", "e(X, Y) ; e(X, 1)"])
def test_a_column_of_a_goal_must_be_in_every_branch(goal):
    with pytest.raises(InputError, match=r"Y is not in every branch.*_Y"):
        with_goal(program_of(PAIRS), goal)
    _, relation = with_goal(program_of(PAIRS), goal.replace("Y", "_Y"))
    assert [column.name for column in relation.columns] == ["X"]


def test_includes_are_read_once_and_cycles_are_refused(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "b.dl").write_bytes(b"\xef\xbb\xbf.decl b(x: number)\r\nb(1).\r\n")
    (tmp_path / "a.dl").write_text('#include "lib/b.dl"\n.include "lib/b.dl"\n')
    assert assemble([read_unit(tmp_path / "a.dl", set())]).facts == {"b": [(1,)]}
    (tmp_path / "lib" / "b.dl").write_text('.include "../a.dl"\n')
    with pytest.raises(InputError, match="includes itself"):
        read_unit(tmp_path / "a.dl", set())


def test_only_needed_rules_rows_and_columns_reach_the_engine():
    program = program_of(
        """.decl op(n: number, note: number, kind: symbol) .decl empty(n: number) .decl other(n: number)
        .input op, empty, other .decl out(n: number) .decl unasked(n: number)
        out(N) :- op(N, _, "Cast"), !empty(N).  out(N) :- empty(N), other(N).  unasked(N) :- other(N)."""
    )
    job = make_job(program, Given(op=[(1, 9, "Cast"), (2, 9, "Add")], other=[(5,)]), ["out"])
    assert job.facts == {"op": [(1, "Cast")]}
    assert [len(rule.body) for rule in job.rules] == [1]


def test_rules_run_follows_souffles_file_conventions(engine, in_tmp):
    (in_tmp / "in").mkdir()
    (in_tmp / "in" / "edge.facts").write_bytes(b"a\tb\r\nb\tc\r\n")
    (in_tmp / "in" / "more.csv").write_text('to,from\n"d,1",c\n')
    (in_tmp / "p.dl").write_text(
        """.decl edge(a: symbol, b: symbol) .decl path(a: symbol, b: symbol) .decl any()
        .input edge
        .input edge(filename="more.csv", rfc4180=true, headers=true, columns="1:0")
        path(A, B) :- edge(A, B).  path(A, C) :- path(A, B), path(B, C).  any() :- path("a", "c").
        .output path, any
        .printsize path"""
    )
    done = cli("rules", "run", "p.dl", "-F", "in", "-D", "out", "--engine", engine)
    assert done.stdout == "path\t6\n"
    assert (in_tmp / "out" / "path.csv").read_text() == "a\tb\na\tc\na\td,1\nb\tc\nb\td,1\nc\td,1\n"
    assert (in_tmp / "out" / "any.csv").read_text() == "()\n"
