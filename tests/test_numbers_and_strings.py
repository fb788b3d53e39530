"""Numbers are exact or an error, and any string comes back as it went in."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import solve

from pyanalyzer import InputError

MOST = 2**63 - 1
SIZES = ".decl size(id: number, bytes: Bytes) .input size\n"
NUMBERS = ".decl n(a: number, b: number) .input n\n.decl out(x: number)\n"
RANGE = {"clingo": 2**31 - 1, "souffle": MOST}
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
    if max(abs(a), abs(b), abs(expected)) <= RANGE[engine]:
        assert solve(engine, text, n=rows) == {(expected,)}
    else:
        with pytest.raises(InputError, match=r"outside the \d\d-bit range"):
            solve(engine, text, n=rows)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("out(A / B) :- n(A, B).", "division by zero"),
        ("out(A ^ 70) :- n(A, _).", "too large to be exact"),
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


def test_auto_moves_to_souffle_for_a_large_number(souffle):
    assert solve("auto", NUMBERS + "out(A * B) :- n(A, B).", n=[(2**20, 2**20)]) == {(2**40,)}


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
