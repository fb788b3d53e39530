"""Numbers are exact or an error, and any string comes back as it went in."""

from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import Given, program_of, solve

from pyanalyzer import InputError
from pyanalyzer.datalog.program_slice import make_job
from pyanalyzer.engines import worker
from pyanalyzer.engines.clingo_text import ClingoText
from pyanalyzer.engines.limits import Limits
from pyanalyzer.engines.solver import Solver

MOST = 2**63 - 1
SIZES = ".decl size(id: number, bytes: Bytes) .input size\n"
NUMBERS = ".decl n(a: number, b: number) .input n\n.decl out(x: number)\n"
EDGES = sorted(
    {
        sign * (2**bits + nudge)
        for bits in (0, 15, 16, 30, 31, 32, 62, 63)
        for nudge in (-1, 0)
        for sign in (1, -1)
    }
)


@settings(max_examples=25)
@given(
    sizes=st.lists(
        st.integers(0, MOST // 5) | st.sampled_from([2**21 - 1, 2**31, 2**42 - 1]), min_size=2, max_size=5
    )
)
def test_bytes_are_exact(engine, sizes):
    text = SIZES + (
        ".decl out(total: Bytes, most: Bytes, least: Bytes, added: Bytes, larger: Bytes, big: number)\n"
        "out(T, M, L, A + B + 1, max(A, B), N) :- size(0, A), size(1, B), T = sum X : size(_, X),"
        " M = max X : size(_, X), L = min X : size(_, X), N = count : { size(_, X), X > 2 * 1024 ^ 3 }."
    )
    a, b = sizes[:2]
    expected = (sum(sizes), max(sizes), min(sizes), a + b + 1, max(a, b), sum(x > 2**31 for x in sizes))
    assert solve(engine, text, size=list(enumerate(sizes))) == {expected}


@pytest.mark.parametrize(
    "rule", ["out(A + B) :- size(0, A), size(1, B).", "out(T) :- T = sum X : size(_, X)."]
)
def test_bytes_hold_up_to_the_limit_and_no_more(engine, rule):
    text = f"{SIZES}.decl out(x: Bytes)\n{rule}"
    assert solve(engine, text, size=[(0, MOST - 5), (1, 5)]) == {(MOST,)}
    with pytest.raises(InputError, match=r"file1.dl:3: .*above 2\^63-1"):
        solve(engine, text, size=[(0, MOST - 5), (1, 6)])


@settings(max_examples=120)
@given(
    a=st.sampled_from(EDGES),
    b=st.sampled_from(EDGES),
    op=st.sampled_from(["+", "-", "*", "sum", "+ constant", "- constant"]),
)
def test_a_number_is_right_or_an_error(engine, a, b, op):
    if max(abs(a), abs(b)) > MOST:
        return
    expected = {"+": a + b, "-": a - b, "*": a * b, "s": a + b}[op[0]]
    rule = f"out(A {op[0]} {f'({b})' if 'constant' in op else 'B'}) :- n(A, B)."
    text = NUMBERS + ("out(T) :- T = sum X : n(X, _)." if op == "sum" else rule)
    rows = [(a, 0), (b, 1)] if op == "sum" else [(a, b)]
    if max(abs(a), abs(b), abs(expected)) <= MOST:
        assert solve(engine, text, n=rows) == {(expected,)}
    else:
        with pytest.raises(InputError, match=r"outside the \d\d-bit range"):
            solve(engine, text, n=rows)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("out(A / B) :- n(A, B).", "division by zero"),
        ("out(A ^ 70) :- n(A, _).", "outside the 64-bit range"),
        ("out(A) :- n(A, _). out(X * 3) :- out(X).", "outside the"),
        ("out(N) :- N = count : { n(A, B), A % B > 1 }.", "division by zero"),
    ],
)
def test_undefined_results_are_errors(engine, rule, cause):
    with pytest.raises(InputError, match=cause):
        solve(engine, NUMBERS + rule, n=[(7, 0)])


def test_a_condition_protects_a_computation(engine):
    rule = "out(A / B + A * A) :- n(A, B), B != 0, A < 100."
    assert solve(engine, NUMBERS + rule, n=[(7, 0), (2**31 - 1, 1), (6, 2)]) == {(39,)}


@pytest.mark.parametrize(
    "rule",
    [
        "out(A + B) :- A = {most}, B = 1.",
        "out(A + 1) :- A = {most}.",
        "out(A - 2) :- A = -{most}.",
        "out(A * 2) :- n(A, _), A = {most}.",
        "out(A + 1) :- n(A, B), B < A.",
        "out(A + 1) :- n(A, _), !n(_, A).",
        "out(A + 1) :- A = max X : n(X, _).",
        "out(max(A, B) + 1) :- n(A, B).",
        "out(A / 1 + 1) :- n(A, _).",
        "out(-A - 1) :- n(A, _).",
        "out(1 / (B - 1)) :- n(_, B), B >= 1.",
        "out(N) :- n(A, _), N = count : {{ n(_, A + 1) }}.",
        ".decl m(x: number) m(0). m(A) :- n(A, _). out(A + 1) :- m(A).",
        ".decl m(x: number) m({most} - 2). m(A + 1) :- m(A), A < {most}. out(A + 1) :- m(A).",
    ],
)
def test_a_guard_catches_each_overflow(engine, rule):
    with pytest.raises(InputError, match=r"outside the|division by zero"):
        solve(engine, NUMBERS + rule.format(most=MOST), n=[(0, 0), (MOST, 1)])


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("out(0). out(max(K + 1, B)) :- out(K), n(K, B).", {0, 1}),
        ("out(0). out(K + 1) :- out(K), K < 100.", set(range(101))),
        ("out(A * B + A - 7 / B) :- n(A, B), B > 0.", {53}),
    ],
)
def test_guards_let_arithmetic_in_range_through(engine, rule, expected):
    assert solve(engine, NUMBERS + rule, n=[(0, 0), (9, 5)]) == {(x,) for x in expected}


def test_max_of_two_needs_no_aggregate_on_clingo():
    job = make_job(program_of(NUMBERS + "out(max(A, B)) :- n(A, B)."), Given(n=[(9, 5)]), ["out"])
    assert "#max" not in ClingoText(job).program()


@pytest.mark.parametrize("kind", ["number", "Bytes"])
def test_min_and_max_of_any_two(engine, kind):
    edges = [x for x in EDGES if (0 <= x <= MOST if kind == "Bytes" else abs(x) <= MOST)]
    text = (
        f".decl n(x: {kind}) .input n .decl out(a: {kind}, b: {kind}, low: {kind}, high: {kind}, c: {kind})"
        "out(A, B, min(A, B), max(A, B), C) :- n(A), n(B), C = min max(X, 7) : { n(X), X = min(A, B) }."
    )
    expected = {(a, b, min(a, b), max(a, b), max(min(a, b), 7)) for a in edges for b in edges}
    assert solve(engine, text, n=[(x,) for x in edges]) == expected


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        ("C = count : n(A, _), A + 1 + C < 5", {1, 2}),
        ("C = count : n(A, _), 100 / ((A + 1) + C) = 25", {2}),
        ("A + 1 + max(A - 1, 1) = 3", {1}),
        ("10 / ((A - 1) + max(A - 1, 1)) = 5", {2}),
        ("C = count : n(A, _), D = A + C, D > 2, D < 2000000000, C < D", {2, 3}),
        ("n(B, _), A < 2000000000, A < B, B < A", set()),
    ],
)
def test_bounds_on_both_sides_are_no_range_to_enumerate(engine, conditions, expected):
    program = program_of(f"{NUMBERS}out(A) :- n(A, _), A > 0, {conditions}.")
    found = Solver(engine, Limits(seconds=5)).solve(program, Given(n=[(a, 0) for a in range(4)]), ["out"])
    assert {a for (a,) in found["out"]} == expected


@pytest.mark.parametrize(
    ("kind", "op"), [*(("number", op) for op in "+-*/%^"), *(("Bytes", op) for op in "+-*/%")]
)
def test_each_operator_is_exact_wherever_its_result_fits(engine, kind, op):
    lowest = 0 if kind == "Bytes" else -MOST
    operands = [x for x in {*EDGES, 2, 3, -3, 39, 62, 3037000499, 10**18 + 9} if lowest <= x <= MOST]
    results = {(a, b, exactly(a, op, b)) for a in operands for b in operands}
    expected = {row for row in results if row[2] is not None and lowest <= row[2] <= MOST}
    text = (
        f".decl n(a: {kind}, b: {kind}) .input n .decl out(a: {kind}, b: {kind}, c: {kind})"
        f"out(A, B, A {op} B) :- n(A, B)."
    )
    assert solve(engine, text, n=[row[:2] for row in expected]) == expected


def exactly(a, op, b):
    """Work out an operation with fractions, or return None if it is undefined or far too large."""
    if op in "/%":
        quotient = int(Fraction(a, b)) if b else None
        return quotient if op == "/" or not b else a - b * quotient
    if op == "^":
        return a**b if b >= 0 and (abs(a) < 2 or b < 64) else None
    return {"+": a + b, "-": a - b, "*": a * b}[op]


@pytest.mark.parametrize(
    ("base", "exponent"), [(2, 63), (-2, 63), (3, 40), (3037000500, 2), (2**21, 3), (1, -1)]
)
def test_a_power_just_out_of_range_is_an_error(engine, base, exponent):
    with pytest.raises(InputError, match="outside the 64-bit range"):
        solve(engine, NUMBERS + "out(A ^ B) :- n(A, B).", n=[(base, exponent)])


@pytest.mark.parametrize("size", [1000, 2**40], ids=["narrow", "wide"])
@pytest.mark.parametrize(
    ("kind", "body", "expected"),
    [
        ("Bytes", "size(N, B), X = N * B", lambda size: 3 * size),
        ("Bytes", "size(N, B), X = B / (N + 4)", lambda size: size // 7),
        ("Bytes", "size(N, B), X = Y, Y = N * T, T = sum S : size(_, S)", lambda size: 3 * size),
        ("Bytes", "X = sum B * N : size(N, B)", lambda size: 3 * size),
        ("Bytes", "size(N, B), X = as(N * 2 ^ 40, Bytes) - B", lambda size: 3 * 2**40 - size),
        ("number", "size(N, B), X = N - as(B, number)", lambda size: 3 - size),
        ("number", "size(_, B), X = as(B * 100 / (B * 8), number)", lambda size: 12),
        ("number", "size(N, B), X = as(B, number) * count : size(_, _)", lambda size: size),
        (
            "number",
            "size(_, B), X = strlen(to_string(B)) + as(B, number)",
            lambda size: len(str(size)) + size,
        ),
        ("symbol", "size(N, B), X = substr(to_string(as(B, number)), 1, N)", lambda size: str(size)[1:4]),
    ],
)
def test_bytes_and_numbers_work_together(engine, size, kind, body, expected):
    text = f"{SIZES}.decl out(x: {kind}) out(X) :- {body}."
    assert solve(engine, text, size=[(3, size)]) == {(expected(size),)}


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ("B * B", "above 2"),
        ("B * N", "negative"),
        ("B - (B + 1)", "negative"),
        ("B / (N + 1)", "division by zero"),
        ("B * B * B / 2", "above 2"),
    ],
)
def test_bytes_that_are_out_of_range_are_errors(engine, term, cause):
    with pytest.raises(InputError, match=cause):
        solve(engine, f"{SIZES}.decl out(x: Bytes) out({term}) :- size(N, B).", size=[(-1, 2**32)])


def test_numbers_that_fit_32_bits_take_one_run_on_clingo(monkeypatch):
    programs, call = [], worker.call
    monkeypatch.setattr(worker, "call", lambda *given: programs.append(given[2][0]) or call(*given))
    assert solve("clingo", NUMBERS + "out(A * B) :- n(A, B).", n=[(2**15, 2**15)]) == {(2**30,)}
    (program,) = programs
    assert "@" not in program


@settings(max_examples=30)
@given(
    texts=st.lists(
        st.text(st.sampled_from('a\t\n\r"\\\0 %é图\ufeff') | st.characters(codec="utf-8"), max_size=5),
        max_size=4,
    )
)
def test_strings_survive(engine, texts):
    text = '.decl w(s: symbol) .input w .decl out(a: symbol, b: symbol) out(S, cat(S, "\\t\\"\\\\")) :- w(S).'
    assert solve(engine, text, w=[(each,) for each in texts]) == {(each, each + '\t"\\') for each in texts}
