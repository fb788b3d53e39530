"""Translate a job into clingo's language.

Every cell is passed as numbers: a string as its index in a table, and a `Bytes` value as three `limbs`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import chain, count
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
    Wildcard,
    map_atom,
)
from pyanalyzer.engines import clingo_terms
from pyanalyzer.engines.clingo_hints import RowStatistics
from pyanalyzer.engines.join_plans import JoinOrder, delayed_joins, joined_atoms
from pyanalyzer.engines.limbs import DIGIT_BITS, LIMB_BITS, OVERFLOW, to_limbs
from pyanalyzer.engines.translation import FAULT, AggregateBody, Formula, RangeError, Translation, texts_of

_ROWS_PER_BLOCK = 8
_FEWEST_ROWS_IN_BLOCKS = 200


class ClingoText(Translation):
    """A job in clingo's language. `symbols` gives each string its index."""

    bits = 32
    bit_xor = "^"
    bit_and = "&"

    def __init__(
        self, job: Job, *, has_wide_numbers: bool = False, statistics: RowStatistics | None = None
    ) -> None:
        super().__init__(job)
        self.limb_kinds = {BYTES, NUMBER} if has_wide_numbers else {BYTES}
        """The kinds whose values are tuples of limbs."""
        self.symbols: dict[str, int] = defaultdict(count().__next__)
        self.tables: list[str] = []
        """The rows that `program` reads with `@table(position)`, each as one term."""
        self.delays: dict[int, dict[str, str]] = {}
        self._statistics = statistics or RowStatistics(job)
        self._first_atom: Atom | None = None
        self._fresh = count()
        for rule in job.rules:
            self.add_rule(rule)

    def with_facts(self, facts: Mapping[str, Rows]) -> ClingoText:
        """Return the same translated rules with other stored rows."""
        text = copy(self)
        text.job = replace(self.job, facts=facts)
        text.symbols = defaultdict(count(len(self.symbols)).__next__, self.symbols)
        text.tables = []
        text._statistics = RowStatistics(text.job)  # the old ones would keep the old rows alive
        return text

    def program(self, *, with_tables: bool = False) -> str:
        """Return the rules, the facts and what to show. `with_tables` moves large relations to `tables`."""
        write = self._facts_from_table if with_tables else self.facts
        facts = [write(name, rows) for name, rows in self.job.facts.items()]
        shown = [f"#show {self.names[name]}/{len(self.job.kinds[name])}." for name in self.job.outputs]
        return "\n".join([*self.lines, *facts, *shown, f"#show {FAULT}/1."])

    def needed_symbols(self) -> list[str]:
        """Return the table of strings if a rule calls back into Python, and otherwise nothing."""
        return list(self.symbols) if any("@" in line for line in self.lines) else []

    def facts(self, relation: str, rows: Rows) -> str:
        """Write rows of a relation as facts."""
        fact = self.atom(self.names[relation], ["%s"] * len(self.job.kinds[relation]), negated=False)
        return f"{fact}." * len(rows) % self._cells(relation, rows)

    def _facts_from_table(self, relation: str, rows: Rows) -> str:
        """Add a relation's rows to `tables`, and write the rules that read them from there.

        clingo parses a term three times as fast as it does facts. So a large relation is sent as one term, a
        tuple of blocks, and a rule for each position in a block takes the rows out.
        """
        name, width = self.names[relation], len(self.job.kinds[relation])
        if len(rows) < _FEWEST_ROWS_IN_BLOCKS or not width:
            return self.facts(relation, rows)
        if self._lists_all_ids(relation, rows):
            return f"{name}(0..{len(rows) - 1})."
        blocks = len(rows) // _ROWS_PER_BLOCK
        in_blocks = blocks * _ROWS_PER_BLOCK
        block = f"({','.join(['%s'] * width * _ROWS_PER_BLOCK)}),"
        position = len(self.tables)
        self.tables.append(f"({block * blocks})" % self._cells(relation, rows[:in_blocks]))
        arguments = [",".join(f"C{row}_{i}" for i in range(width)) for row in range(_ROWS_PER_BLOCK)]
        return (
            f"block_{name}(@table({position}))."
            f"{name}({';'.join(arguments)}) :- block_{name}(({','.join(arguments)}))."
            f"{self.facts(relation, rows[in_blocks:])}"
        )

    def _lists_all_ids(self, relation: str, rows: Rows) -> bool:
        """Say whether the rows are just the ids from 0 up. clingo makes such an interval twice as fast."""
        kind, *others = self.job.kinds[relation]
        if others or kind in (SYMBOL, NUMBER, BYTES) or rows[-1] != (len(rows) - 1,):
            return False
        return rows == list(zip(range(len(rows))))

    def _cells(self, relation: str, rows: Rows) -> tuple[object, ...]:
        """Encode the cells of some rows as clingo's terms, row after row."""
        kinds = self.job.kinds[relation]
        cells = list(chain.from_iterable(rows))
        for position, kind in enumerate(kinds):
            if cells and kind in (SYMBOL, NUMBER, BYTES):
                column = slice(position, None, len(kinds))
                cells[column] = self.column(relation, cells[column], kind)
        return tuple(cells)

    def column(self, relation: str, cells: Sequence[Any], kind: str) -> Iterable[object]:
        """Encode the cells of one column as clingo's terms."""
        if kind == SYMBOL:
            return map(self.symbols.__getitem__, cells)
        if kind in self.limb_kinds:
            return map(to_limbs, cells)
        farthest = max(min(cells), max(cells), key=abs)
        if abs(farthest) > self.max_number:
            raise RangeError(f"{farthest} in {relation} does not fit 32 bits")
        return cells

    def plan(self, orders: Sequence[JoinOrder]) -> str:
        self.delays = delayed_joins(orders, self.kinds)
        joined = joined_atoms(orders[0])
        self._first_atom = joined[0] if len(joined) > 1 else None
        return ""

    def literal(self, literal: Atom | Comparison) -> str:
        """Translate a literal, and keep clingo from joining an atom on a variable too early.

        Such a variable is replaced by a twin. The equality of the two mentions the awaited variable, as
        `+ (Awaited & 0)`, so clingo cannot use it until that one is bound.
        """
        if not isinstance(literal, Atom):
            return super().literal(literal)
        delays = self.delays.get(id(literal), {})
        twins: dict[Term, Term] = {Variable(name): Variable(f"{name}#{id(literal)}") for name in delays}
        atom, texts = self._with_hints(literal)
        if twins:
            atom = map_atom(atom, lambda term: twins.get(term, term))
        texts.insert(0, super().literal(atom))
        for name, awaited in delays.items():
            original = self.term(Variable(name), literal.place)
            twin = self.term(twins[Variable(name)], literal.place)
            late = self.term(Variable(awaited), literal.place)
            if self.kinds[awaited] in self.limb_kinds:
                texts.append(f"({twin}LateHigh,{twin}LateMiddle,{twin}Late) = {late}")
                late = f"{twin}Late"
            for one, other in ((original, twin), (twin, original)):
                if self.kinds[name] in self.limb_kinds:
                    limbs = f"{other}Twin2,{other}Twin1,{other}Twin0"
                    texts += [f"({limbs}) = {other}", f"{one} = ({limbs} + ({late} & 0))"]
                else:
                    texts.append(f"{one} = {other} + ({late} & 0)")
        return ", ".join(texts)

    def _with_hints(self, atom: Atom) -> tuple[Atom, list[str]]:
        """Return an atom that clingo joins faster, and the equality that must go with it, if any."""
        args = list(atom.args)
        equalities = []
        # clingo takes no notice of how few rows have a constant, but it starts at an atom that has a bound
        # variable. So `op(Node, 7)` becomes `op(Node, X), X = 7` where the rule should start there.
        if atom is self._first_atom and (column := self._selective_column(atom)) is not None:
            args[column] = self._fresh_variable()
            variable, value = (self.term(each[column], atom.place) for each in (args, atom.args))
            equalities.append(f"{variable} = {value}")
        # For a wildcard, clingo first copies the relation without that column, which pays only if rows merge.
        named = tuple(column for column, arg in enumerate(args) if not isinstance(arg, Wildcard))
        is_projection = 0 < len(named) < len(args) and not atom.negated
        if is_projection and self._statistics.is_nearly_a_key(atom.relation, named):
            args = [self._fresh_variable() if isinstance(arg, Wildcard) else arg for arg in args]
        return Atom(atom.relation, tuple(args), atom.negated, atom.place), equalities

    def _selective_column(self, atom: Atom) -> int | None:
        for column, arg in enumerate(atom.args):
            if isinstance(arg, Constant) and self._statistics.is_selective(atom.relation, column, arg.value):
                return column
        return None

    def _fresh_variable(self) -> Variable:
        return Variable(f"#hint{next(self._fresh)}")

    def constant(self, constant: Constant, place: Place) -> str:
        value = constant.value
        if isinstance(value, str):
            return str(self.symbols[value])
        if (constant.kind or NUMBER) in self.limb_kinds:
            return str(to_limbs(value))
        if abs(value) > self.max_number:
            raise RangeError(str(place.error(f"{value} does not fit 32 bits")))
        return f"({value})" if value < 0 else str(value)

    def atom(self, name: str, args: Sequence[str], *, negated: bool) -> str:
        text = f"{name}({','.join(args)})" if args else name
        return f"not {text}" if negated else text

    def comparison(self, comparison: Comparison, left: str, right: str) -> str:
        op = comparison.op
        if op in STRING_TESTS:
            return f"@{op.lstrip('!')}({left},{right}) = {int(op[0] != '!')}"
        if comparison.kind == SYMBOL and op not in ("=", "!="):
            return f"@order({left},{right}) {op} 0"
        if (comparison.kind or NUMBER) in self.limb_kinds:
            return f"{left} {op} {right}"
        return self.test(left, op, right)

    def opaque(self, number: str) -> str:
        """Hide a number behind a bit operator, which clingo does not see through.

        clingo solves a rule's linear constraints before it grounds. It may enumerate the range between two
        bounds in place of a join, and it drops a rule whose result would wrap.
        """
        return f"(({number}) ^ 0)"

    def magnitude(self, number: str) -> str:
        return f"|{number}|"

    def call(self, call: Call, args: Sequence[str], result: str) -> Formula:
        if call.op == "strlen":
            return self.counted(f"@strlen({args[0]})", result)
        if call.op in ("cat", "substr", "to_string"):
            return Formula([f"{result} = @{call.op}({','.join(args)})"])
        if call.op == "as":
            return self.conversion(call.kind, args[0], result)
        a, b = args
        if call.kind in self.limb_kinds:
            return self.call_on_limbs(call, a, b, result)
        if call.op in ("min", "max"):
            return clingo_terms.min_or_max(call.op, a, b, result)
        if call.op == "^":
            return Formula([f"{result} = @power({a},{b})"], wrong_if=[(result, "=", OVERFLOW)])
        if call.op in ("/", "%"):
            op = "/" if call.op == "/" else "\\"
            return self.division(call, f"{result} = {a} {op} ", b)
        return self.arithmetic(call, a, b, result)

    def call_on_limbs(self, call: Call, a: str, b: str, result: str) -> Formula:
        """Translate an operator whose operands are tuples of limbs."""
        if call.op in ("min", "max"):
            return clingo_terms.min_or_max_limbs(call.op, a, b, result)
        if call.op == "+" and call.kind == BYTES:
            return clingo_terms.add_bytes(a, b, result)
        is_signed = int(call.kind != BYTES)
        exact = f'@exact(("{call.op}",{is_signed},{a},{b}))'
        return Formula([f"{result} = {exact}"], wrong_if=[(result, "=", OVERFLOW)])

    def conversion(self, kind: str, operand: str, result: str) -> Formula:
        """Translate a conversion to `kind`, from a number to Bytes or the other way round."""
        if NUMBER in self.limb_kinds:
            literals = [f"({result}High,{result}Middle,{result}Low) = {operand}", f"{result} = {operand}"]
            return Formula(literals, wrong_if=[(f"{result}High", "<", "0")] if kind == BYTES else [])
        if kind == BYTES:
            return clingo_terms.number_as_bytes(operand, result)
        return clingo_terms.bytes_as_number(operand, result)

    def counted(self, count: str, result: str) -> Formula:
        """Bind `result` to a count, which clingo gives as a plain number."""
        if NUMBER not in self.limb_kinds:
            return Formula([f"{result} = {count}"])
        plain = f"{result}Count"
        return Formula([f"{plain} = {count}", f"{result} = {clingo_terms.as_limbs(plain)}"])

    def is_zero(self, number: str) -> str:
        return f"0 ** |{number}|"

    def aggregate(self, aggregate: Aggregate, inside: AggregateBody, target: str, result: str) -> Formula:
        body = ", ".join(texts_of(inside.steps))
        key = ",".join(inside.local_variables) or "0"
        if aggregate.op == "count":
            return self.counted(f"#count{{ {key} : {body} }}", result)
        if aggregate.op in ("min", "max"):
            if_empty = "#sup" if aggregate.op == "min" else "#inf"
            return Formula([f"{result} = #{aggregate.op}{{ {target} : {body} }}", f"{result} != {if_empty}"])
        # `#sum` wraps silently. So small digits are summed apart, and a callback puts the sums together.
        if aggregate.kind in self.limb_kinds:
            words, bits, callback = (
                [f"{result}Low", f"{result}Middle", f"{result}High"],
                LIMB_BITS,
                "total_limbs",
            )
            body += f", ({','.join(reversed(words))}) = {target}"
        else:
            words, bits, callback = [target], self.bits, "total"
        digits = [digit for word in words for digit in _digits(word, bits)]
        sums = {f"{result}Sum{i}": f"#sum{{ {digit}, {key} : {body} }}" for i, digit in enumerate(digits)}
        literals = [f"{name} = {text}" for name, text in sums.items()]
        literals.append(f"{result} = @{callback}({','.join(sums)})")
        return Formula(literals, wrong_if=[(result, "=", OVERFLOW)])


def _digits(word: str, bits: int) -> list[str]:
    """Write the digits of a number, lowest first. Each has its sign, and the last has all the rest."""
    *lower, highest = (f"{word} / {2**at}" for at in range(0, bits, DIGIT_BITS))
    return [*(f"{shifted} \\ {2**DIGIT_BITS}" for shifted in lower), highest]
