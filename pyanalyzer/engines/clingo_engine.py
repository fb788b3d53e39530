"""Run a job on clingo."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any

from pyanalyzer.datalog.program_slice import Job
from pyanalyzer.datalog.syntax import (
    BYTES,
    NUMBER,
    STRING_TESTS,
    SYMBOL,
    Aggregate,
    Atom,
    Call,
    Comparison,
    Constant,
    Place,
    Rows,
    Term,
    Variable,
    map_atom,
)
from pyanalyzer.engines import worker
from pyanalyzer.engines.clingo_terms import add_bytes, extreme, extreme_bytes
from pyanalyzer.engines.cyclic_joins import without_cycles
from pyanalyzer.engines.joins import Order, early_links
from pyanalyzer.engines.limbs import DIGIT_BITS, LIMB_BITS, from_limbs, to_limbs
from pyanalyzer.engines.limits import Limits
from pyanalyzer.engines.translation import FAULT, Computation, Group, RangeError, Translation, texts_of
from pyanalyzer.errors import InputError

TASK_MODULE = "pyanalyzer.engines.clingo_task"
_RUN_LENGTH = 64


def run(job: Job, limits: Limits) -> dict[str, Rows]:
    text = ClingoText(without_cycles(job))
    shown, made, complaints = worker.call(
        TASK_MODULE, "evaluate", (text.program(), text.needed_symbols()), limits
    )
    if complaints:
        raise InputError(f"match: {complaints[0]}")
    if faults := re.findall(rf"{FAULT}\((\d+)\)", shown):
        raise text.fault(min(map(int, faults)))
    symbols = [*text.symbols, *made]
    return {name: _read_rows(shown, text.names[name], job.kinds[name], symbols) for name in job.outputs}


def _read_rows(shown: str, name: str, kinds: Sequence[str], symbols: Sequence[str]) -> Rows:
    if not kinds:
        return [()] if re.search(rf"{name}\b", shown) else []
    cells = ",".join(re.findall(rf"{name}(\([^a-z]*\))", shown)).replace("(", "").replace(")", "")
    numbers = map(int, cells.split(",") if cells else ())
    # Every column draws from the same iterator, in turn.
    columns: list[Iterable[Any]] = [
        map(from_limbs, numbers, numbers, numbers)
        if kind == BYTES
        else map(symbols.__getitem__, numbers)
        if kind == SYMBOL
        else numbers
        for kind in kinds
    ]
    return list(zip(*columns, strict=False))


class ClingoText(Translation):
    engine, bits, xor, both = "clingo", 32, "^", "&"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.symbols: dict[str, int] = defaultdict(count().__next__)
        self.links: dict[int, dict[str, str]] = {}
        for rule in job.rules:
            self.add_rule(rule)

    def program(self) -> str:
        facts = [line for name, rows in self.job.facts.items() for line in self.facts(name, rows)]
        shown = [f"#show {self.names[name]}/{len(self.job.kinds[name])}." for name in self.job.outputs]
        return "\n".join([*self.lines, *facts, *shown, f"#show {FAULT}/1."])

    def needed_symbols(self) -> list[str]:
        return list(self.symbols) if any("@" in line for line in self.lines) else []

    def facts(self, relation: str, rows: Rows) -> Iterator[str]:
        name, kinds = self.names[relation], self.job.kinds[relation]
        if {SYMBOL, NUMBER, BYTES}.intersection(kinds):
            columns = zip(zip(*rows, strict=True), kinds, strict=True)
            rows = list(zip(*(self.column(relation, cells, kind) for cells, kind in columns), strict=True))
        fact = self.atom(name, ["%s"] * len(kinds), negated=False) + "."
        for start in range(0, len(rows), _RUN_LENGTH):
            block = rows[start : start + _RUN_LENGTH]
            interval = BYTES not in kinds and _interval(name, block)
            yield interval or "".join(map(fact.__mod__, block))

    def column(self, relation: str, cells: Sequence[Any], kind: str) -> Iterable[object]:
        if kind == SYMBOL:
            return map(self.symbols.__getitem__, cells)
        if kind == BYTES:
            return map(to_limbs, cells)
        if abs(farthest := max(min(cells), max(cells), key=abs)) > self.most:
            raise RangeError(self.out_of_range(f"{farthest} in {relation}"))
        return cells

    def plan(self, orders: Sequence[Order]) -> str:
        self.links = early_links(orders, self.kinds)
        return ""

    def literal(self, literal: Atom | Comparison) -> str:
        """An early variable gets a twin in its atom; the two are equal only once the awaited one is bound."""
        links = self.links.get(id(literal))
        if not links or not isinstance(literal, Atom):
            return super().literal(literal)
        twins: dict[Term, Term] = {Variable(name): Variable(f"{name}#{id(literal)}") for name in links}
        texts = [super().literal(map_atom(literal, lambda term: twins.get(term, term)))]
        for name, awaited in links.items():
            one, other, zero = (
                self.term(x, literal.place)
                for x in (Variable(name), twins[Variable(name)], Variable(awaited))
            )
            texts += [f"{one} = {other} + ({zero} & 0)", f"{other} = {one} + ({zero} & 0)"]
        return ", ".join(texts)

    def constant(self, constant: Constant, place: Place) -> str:
        value = constant.value
        if isinstance(value, str):
            return str(self.symbols[value])
        if constant.kind == BYTES:
            return str(to_limbs(value))
        if abs(value) > self.most:
            raise RangeError(str(place.error(self.out_of_range(str(value)))))
        return f"({value})" if value < 0 else str(value)

    def atom(self, name: str, args: Sequence[str], *, negated: bool) -> str:
        return ("not " if negated else "") + name + (f"({','.join(args)})" if args else "")

    def comparison(self, comparison: Comparison, left: str, right: str) -> str:
        op = comparison.op
        if op in STRING_TESTS:
            return f"@{op.lstrip('!')}({left},{right}) = {int(op[0] != '!')}"
        if comparison.kind == SYMBOL and op not in ("=", "!="):
            return f"@order({left},{right}) {op} 0"
        return f"{left} {op} {right}" if comparison.kind == BYTES else self.test(left, op, right)

    def opaque(self, number: str) -> str:
        """clingo solves a rule's linear constraints before it grounds. It may enumerate the range
        between two bounds in place of a join, and drops a rule whose result would wrap. It does not
        see through a bit operator."""
        return f"(({number}) ^ 0)"

    def magnitude(self, number: str) -> str:
        return f"|{number}|"

    def call(self, call: Call, args: Sequence[str], result: str) -> Computation:
        if call.op in ("cat", "strlen", "substr", "to_string"):
            return Computation([f"{result} = @{call.op}({','.join(args)})"])
        a, b = args
        if call.op in ("min", "max"):
            return (extreme_bytes if call.kind == BYTES else extreme)(call.op, a, b, result)
        if call.op == "^":
            return Computation([f"{result} = @power({a},{b})"], [(result, "=", "wrong")])
        if call.op in ("/", "%"):
            op = "/" if call.op == "/" else "\\"
            return self.division(call, f"{result} = {a} {op} ", b)
        return add_bytes(a, b, result) if call.kind == BYTES else self.arithmetic(call, a, b, result)

    def is_zero(self, number: str) -> str:
        return f"0 ** |{number}|"

    def aggregate(self, aggregate: Aggregate, group: Group, target: str, result: str) -> Computation:
        body = ", ".join(texts_of(group.steps))
        own = ",".join(group.own) or "0"
        if aggregate.op == "count":
            return Computation([f"{result} = #count{{ {own} : {body} }}"])
        if aggregate.op != "sum":
            empty = "#sup" if aggregate.op == "min" else "#inf"
            return Computation([f"{result} = #{aggregate.op}{{ {target} : {body} }}", f"{result} != {empty}"])
        words, bits, total = [target], self.bits, "total"
        if aggregate.kind == BYTES:
            words, bits, total = (
                [f"{result}Low", f"{result}Middle", f"{result}High"],
                LIMB_BITS,
                "total_bytes",
            )
            body += f", ({','.join(reversed(words))}) = {target}"
        digits = [
            f"{word} / {2**at} \\ {2**DIGIT_BITS}" for word in words for at in range(0, bits, DIGIT_BITS)
        ]
        sums = {f"{result}Sum{i}": f"#sum{{ {digit}, {own} : {body} }}" for i, digit in enumerate(digits)}
        literals = [f"{name} = {text}" for name, text in sums.items()]
        return Computation([*literals, f"{result} = @{total}({','.join(sums)})"], [(result, "=", "wrong")])


def _interval(name: str, block: Rows) -> str:
    """Rows whose columns each count up or stand still, as one rule: grounding is cheaper than parsing."""
    if len(block) < _RUN_LENGTH:
        return ""
    first, last = block[0], len(block) - 1
    steps = [(end - start) / last for start, end in zip(first, block[last], strict=True)]
    if not set(steps) <= {0, 1} or 1 not in steps:
        return ""
    columns = (
        range(at, at + len(block)) if step else [at] * len(block)
        for at, step in zip(first, steps, strict=True)
    )
    if list(zip(*columns, strict=True)) != list(block):
        return ""
    args = ",".join(f"X+({at})" if step else str(at) for at, step in zip(first, steps, strict=True))
    return f"{name}({args}) :- X = 0..{last}."
