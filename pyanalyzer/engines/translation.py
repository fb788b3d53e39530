"""What the translations for both engines share: names, the order of steps, and guards on arithmetic.

Both engines wrap numbers silently. So each computation lists the conditions under which its result
would be wrong. The rule runs only where none holds, and one more rule per condition derives a
fault, which becomes an error. Both are left out where the ranges of the operands rule the fault out.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from pyanalyzer.datalog.join_order import Compute, Step, flat_aggregate, flat_rule, schedule
from pyanalyzer.datalog.program_slice import Job
from pyanalyzer.datalog.strata import recursive_groups
from pyanalyzer.datalog.syntax import (
    BYTES,
    NOWHERE,
    OPPOSITE,
    Aggregate,
    Atom,
    Call,
    Comparison,
    Constant,
    Place,
    Rule,
    Term,
    Variable,
)
from pyanalyzer.engines.joins import Order, join_orders
from pyanalyzer.engines.ranges import Ranges
from pyanalyzer.errors import InputError

FAULT = "fault"
Condition = tuple[str, str, str]
Translated = tuple[Step, Sequence[str]]
"""A step and its literals."""


class RangeError(InputError):
    """A number left the range of the engine that ran."""


class Computation(NamedTuple):
    literals: Sequence[str]
    wrong_if: Sequence[Condition] = ()
    on_operands: bool = False
    """Whether those conditions can be tested without the result."""


class Group(NamedTuple):
    """The translated inside of an aggregate."""

    steps: Sequence[Translated]
    target: Term | None
    own: Sequence[str]
    """The variables that tell its rows apart."""
    before: Sequence[Translated]
    """The steps of the rule that come before it."""
    place: Place


def texts_of(steps: Iterable[Translated]) -> list[str]:
    return [text for _, texts in steps for text in texts]


class Translation(ABC):
    engine: str
    bits: int
    xor: str
    both: str

    def __init__(self, job: Job) -> None:
        self.job = job
        self.names = {name: f"r{number}" for number, name in enumerate(job.kinds)}
        self.groups = recursive_groups(job.rules)
        self.lines: list[str] = []
        self.faults: list[Compute] = []
        self.most = 2 ** (self.bits - 1) - 1
        self.ranges = Ranges(job, self.most)
        self.kinds: dict[str, str] = {}  # of the variables of the rule at hand
        self.recursion: set[str] = set()  # the relations that it is recursive with
        self._variables: dict[str, str] = {}

    @abstractmethod
    def plan(self, orders: Sequence[Order]) -> str:
        """Prepare to translate a rule with these join orders. Returns the text that follows it."""

    @abstractmethod
    def constant(self, constant: Constant, place: Place) -> str: ...

    @abstractmethod
    def atom(self, name: str, args: Sequence[str], *, negated: bool) -> str: ...

    @abstractmethod
    def comparison(self, comparison: Comparison, left: str, right: str) -> str: ...

    @abstractmethod
    def call(self, call: Call, args: Sequence[str], result: str) -> Computation: ...

    @abstractmethod
    def aggregate(self, aggregate: Aggregate, group: Group, target: str, result: str) -> Computation: ...

    @abstractmethod
    def is_zero(self, number: str) -> str:
        """A term that is 1 for zero and 0 otherwise."""

    @abstractmethod
    def magnitude(self, number: str) -> str: ...

    def opaque(self, number: str) -> str:
        """The same number, in a form that the engine computes and does not reason about."""
        return number

    def test(self, left: str, op: str, right: str) -> str:
        """A comparison of plain numbers. An equality stays as it is, since it may bind a variable."""
        return (
            f"{left} {op} {right}" if op in ("=", "!=") else f"{self.opaque(left)} {op} {self.opaque(right)}"
        )

    def add_rule(self, rule: Rule) -> None:
        self.kinds, self.recursion = dict(rule.kinds), self.groups[rule.head.relation]
        head, steps = flat_rule(replace(rule, body=tuple(dict.fromkeys(rule.body))))
        orders = join_orders(steps, self.kinds, self.recursion)
        plan = self.plan(orders)
        body = self.body(self.translated(orders[0], []))
        self.lines.append(f"{self.literal(head)}{' :- ' if body else ''}{', '.join(body)}.\n{plan}")

    def body(self, steps: Sequence[Translated]) -> list[str]:
        return texts_of(steps)

    def translated(self, steps: Sequence[Step], outer: Sequence[Translated]) -> list[Translated]:
        done = list(outer)
        for step in steps:
            done.append(
                (step, self.guarded(step, done) if isinstance(step, Compute) else [self.literal(step)])
            )
        return done[len(outer) :]

    def guarded(self, step: Compute, before: Sequence[Translated]) -> list[str]:
        """The literals of a computation. Adds the rules that find its faults."""
        literals, wrong_if, on_operands = self.compute(step, before)
        guards: list[str] = []
        if wrong_if and not self.ranges.is_safe(step, [each for each, _ in before]):
            for left, op, right in wrong_if:
                body = [
                    *texts_of(before),
                    *(() if on_operands else literals),
                    *guards,
                    self.test(left, op, right),
                ]
                self.lines.append(f"{FAULT}({len(self.faults)}) :- {', '.join(body)}.")
                self.faults.append(step)
                guards.append(self.test(left, OPPOSITE[op], right))
        return [*literals, *guards]

    def literal(self, literal: Atom | Comparison) -> str:
        if isinstance(literal, Comparison):
            left, right = (self.term(side, literal.place) for side in (literal.left, literal.right))
            return self.comparison(literal, left, right)
        args = [self.term(arg, literal.place) for arg in literal.args]
        return self.atom(self.names[literal.relation], args, negated=literal.negated)

    def term(self, term: Term | None, place: Place) -> str:
        if isinstance(term, Constant):
            return self.constant(term, place)
        if isinstance(term, Variable):
            return self._variables.setdefault(term.name, f"V{len(self._variables)}")
        return "_"

    def compute(self, step: Compute, before: Sequence[Translated]) -> Computation:
        result, value = self.term(step.result, step.place), step.value
        self.kinds[step.result.name] = value.kind
        if isinstance(value, Call):
            return self.call(value, [self.term(arg, step.place) for arg in value.args], result)
        target, steps = flat_aggregate(step)
        steps, bound = schedule(steps, value.outer)
        own = self.spelled(bound - value.outer)
        group = Group(self.translated(steps, before), target, own, before, step.place)
        return self.aggregate(value, group, self.term(target, step.place), result)

    def spelled(self, names: Set[str]) -> list[str]:
        return [self.term(Variable(name), NOWHERE) for name in sorted(names)]

    def arithmetic(self, call: Call, a: str, b: str, result: str) -> Computation:
        """`+`, `-` and `*`. The lowest number is left out of the range, so that negation never wraps."""
        literals = [f"{result} = {a} {call.op} {b}"]
        if call.op == "*":
            room = f"{self.most} / ({self.magnitude(b)} + {self.is_zero(b)})"
            return Computation(literals, [(self.magnitude(a), ">", room)], on_operands=True)
        if isinstance(step := call.args[1], Constant):
            change = int(step.value) * (1 if call.op == "+" else -1)
            edge = self.most - change if change >= 0 else -self.most - change
            return Computation(literals, [(a, ">" if change >= 0 else "<", f"({edge})")], on_operands=True)
        # A sum has wrapped when its sign is that of neither operand.
        x, y, total = (a, b, result) if call.op == "+" else (result, b, a)
        wrapped = f"(({x} {self.xor} {total}) {self.both} ({y} {self.xor} {total}))"
        literals = [f"{result} = {self.opaque(f'{a} {call.op} {b}')}"]
        return Computation(literals, [(wrapped, "<", "0"), (result, "<", f"(-{self.most})")])

    def division(self, call: Call, start: str, divisor: str) -> Computation:
        """Never divides by zero, since an engine may compute before it tests."""
        if isinstance(call.args[1], Constant) and call.args[1].value:
            return Computation([start + divisor])
        return Computation([f"{start}({divisor} + {self.is_zero(divisor)})"], [(divisor, "=", "0")])

    def fault(self, number: int) -> RangeError:
        _, value, place = self.faults[number]
        if value.op in ("/", "%"):
            cause = "division by zero"
        elif value.kind == BYTES:
            cause = f"the result of {value.op} is above 2^63-1, the most that Bytes can hold"
        elif value.op == "^":
            cause = f"the exponent of ^ is negative, or its result is too large to be exact on {self.engine}"
        else:
            cause = self.out_of_range(f"the result of {value.op}")
        return RangeError(str(place.error(cause)))

    def out_of_range(self, what: str) -> str:
        way_out = "; use the type Bytes for sizes, or --engine souffle" if self.bits < 64 else ""
        return f"{what} is outside the {self.bits}-bit range of numbers on {self.engine}{way_out}"
