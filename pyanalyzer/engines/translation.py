"""Translate a job's rules to text. This is the part that both engines share.

A rule is flattened into steps, the steps are ordered, and a subclass spells each one. Relations become
`r0`, `r1` and so on, and variables `V0`, `V1` and so on.

Both engines wrap numbers silently. So each computation lists the conditions under which its result would
be wrong. A *guard* keeps the rule from firing in that case, and an extra rule derives a *fault*, which
becomes an error, or on clingo a second run with wider numbers. With 32 bits,
`out(X + 1) :- n(X).` turns into:

    out(Y)   :- n(X), Y = X + 1, X <= 2147483646.
    fault(0) :- n(X), X > 2147483646.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence, Set
from dataclasses import replace
from typing import NamedTuple

from pyanalyzer.datalog.join_order import Compute, Step, flatten_aggregate, flatten_rule, order_steps
from pyanalyzer.datalog.program_slice import Job
from pyanalyzer.datalog.strata import recursive_components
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
from pyanalyzer.engines.join_plans import JoinOrder, join_orders
from pyanalyzer.errors import InputError

FAULT = "fault"
Condition = tuple[str, str, str]
"""The left side, the operator and the right side of a comparison."""


class TranslatedStep(NamedTuple):
    """A step of a rule, and its literals in the engine's language."""

    step: Step
    texts: Sequence[str]


class RangeError(InputError):
    """A number left the range that a translation can hold, or a result is undefined."""


class Formula(NamedTuple):
    """The literals that compute a value, and the conditions under which that value is wrong."""

    literals: Sequence[str]
    wrong_if: Sequence[Condition] = ()
    tests_only_operands: bool = False
    """Whether those conditions can be tested without the result."""


class AggregateBody(NamedTuple):
    """The inside of an aggregate, in the engine's language."""

    steps: Sequence[TranslatedStep]
    target: Term | None
    local_variables: Sequence[str]
    """The variables that tell its rows apart."""
    before: Sequence[TranslatedStep]
    """The steps of the rule that come before it."""
    place: Place


def texts_of(steps: Iterable[TranslatedStep]) -> list[str]:
    """List the literals of some steps, in order."""
    return [text for _, texts in steps for text in texts]


class Translation(ABC):
    """Collects the `lines` of a job's program for one engine."""

    bits: int
    """The width of the engine's own numbers."""
    bit_xor: str
    bit_and: str

    def __init__(self, job: Job) -> None:
        self.job = job
        self.names = {name: f"r{number}" for number, name in enumerate(job.kinds)}
        self.components = recursive_components(job.rules)
        self.lines: list[str] = []
        self.faults: list[Compute] = []
        self.max_number = 2 ** (self.bits - 1) - 1
        self.kinds: dict[str, str] = {}  # of the variables of the rule at hand
        self.component: set[str] = set()  # the relations that it is recursive with
        self._variables: dict[str, str] = {}

    @abstractmethod
    def plan(self, orders: Sequence[JoinOrder]) -> str:
        """Prepare to translate a rule with these join orders. Returns the text that follows it."""

    @abstractmethod
    def constant(self, constant: Constant, place: Place) -> str:
        """Spell a constant. `place` is for an error about its range."""

    @abstractmethod
    def atom(self, name: str, args: Sequence[str], *, negated: bool) -> str:
        """Spell an atom whose arguments are already spelled."""

    @abstractmethod
    def comparison(self, comparison: Comparison, left: str, right: str) -> str:
        """Spell a comparison whose sides are already spelled."""

    @abstractmethod
    def call(self, call: Call, args: Sequence[str], result: str) -> Formula:
        """Bind the variable `result` to the value of an operator or a function."""

    @abstractmethod
    def aggregate(self, aggregate: Aggregate, inside: AggregateBody, target: str, result: str) -> Formula:
        """Bind the variable `result` to the value of an aggregate."""

    @abstractmethod
    def is_zero(self, number: str) -> str:
        """Return a term that is 1 for zero and 0 otherwise."""

    @abstractmethod
    def magnitude(self, number: str) -> str:
        """Return a term for the absolute value of a number."""

    def opaque(self, number: str) -> str:
        """Return the same number, in a form that the engine computes and does not reason about."""
        return number

    def test(self, left: str, op: str, right: str) -> str:
        """Spell a comparison of plain numbers. An equality stays as it is, since it may bind a variable."""
        if op in ("=", "!="):
            return f"{left} {op} {right}"
        return f"{self.opaque(left)} {op} {self.opaque(right)}"

    def add_rule(self, rule: Rule) -> None:
        """Add the lines for a rule, and for the faults of its computations."""
        self.kinds = dict(rule.kinds)
        self.component = self.components[rule.head.relation]
        head, steps = flatten_rule(replace(rule, body=tuple(dict.fromkeys(rule.body))))
        orders = join_orders(steps, self.kinds, self.component)
        plan = self.plan(orders)
        body = self.body(self.translate_steps(orders[0], outer=[]))
        text = self.literal(head)
        if body:
            text += f" :- {', '.join(body)}"
        self.lines.append(f"{text}.\n{plan}")

    def body(self, steps: Sequence[TranslatedStep]) -> list[str]:
        """Return the literals of a rule's body."""
        return texts_of(steps)

    def translate_steps(self, steps: Sequence[Step], outer: Sequence[TranslatedStep]) -> list[TranslatedStep]:
        """Translate steps in order. For those of an aggregate, `outer` holds the rule's steps before it."""
        done = list(outer)
        for step in steps:
            texts = self.guarded(step, done) if isinstance(step, Compute) else [self.literal(step)]
            done.append(TranslatedStep(step, texts))
        return done[len(outer) :]

    def guarded(self, step: Compute, before: Sequence[TranslatedStep]) -> list[str]:
        """Return the literals of a computation with its guards, and add the rules that derive its faults."""
        formula = self.compute(step, before)
        guards: list[str] = []
        for left, op, right in formula.wrong_if:
            body = texts_of(before)
            if not formula.tests_only_operands:
                body += formula.literals
            body += [*guards, self.test(left, op, right)]
            self.lines.append(f"{FAULT}({len(self.faults)}) :- {', '.join(body)}.")
            self.faults.append(step)
            guards.append(self.test(left, OPPOSITE[op], right))
        return [*formula.literals, *guards]

    def literal(self, literal: Atom | Comparison) -> str:
        """Spell an atom or a comparison of a flattened rule."""
        if isinstance(literal, Comparison):
            left, right = (self.term(side, literal.place) for side in (literal.left, literal.right))
            return self.comparison(literal, left, right)
        args = [self.term(arg, literal.place) for arg in literal.args]
        return self.atom(self.names[literal.relation], args, negated=literal.negated)

    def term(self, term: Term | None, place: Place) -> str:
        """Spell a constant, a variable or a wildcard."""
        if isinstance(term, Constant):
            return self.constant(term, place)
        if isinstance(term, Variable):
            return self._variables.setdefault(term.name, f"V{len(self._variables)}")
        return "_"

    def compute(self, step: Compute, before: Sequence[TranslatedStep]) -> Formula:
        """Translate a call or an aggregate, without its guards."""
        result, value = self.term(step.result, step.place), step.value
        self.kinds[step.result.name] = value.kind
        if isinstance(value, Call):
            return self.call(value, [self.term(arg, step.place) for arg in value.args], result)
        target, steps = flatten_aggregate(step)
        steps, bound = order_steps(steps, value.outer)
        local_variables = self.variable_names(bound - value.outer)
        translated = self.translate_steps(steps, outer=before)
        inside = AggregateBody(translated, target, local_variables, before, step.place)
        return self.aggregate(value, inside, self.term(target, step.place), result)

    def variable_names(self, names: Set[str]) -> list[str]:
        """Spell some variables, in the order of their names."""
        return [self.term(Variable(name), NOWHERE) for name in sorted(names)]

    def arithmetic(self, call: Call, a: str, b: str, result: str) -> Formula:
        """Translate `+`, `-` or `*`. The lowest number is out of range, so that negation never wraps."""
        expression = f"{a} {call.op} {b}"
        operand = call.args[1]
        if call.op == "*":
            largest_factor = f"{self.max_number} / ({self.magnitude(b)} + {self.is_zero(b)})"
            overflows = (self.magnitude(a), ">", largest_factor)
        elif isinstance(operand, Constant):
            change = int(operand.value) if call.op == "+" else -int(operand.value)
            if change >= 0:
                overflows = (a, ">", f"({self.max_number - change})")
            else:
                overflows = (a, "<", f"({-self.max_number - change})")
        else:
            # A sum has wrapped when its sign is that of neither operand. `a - b = r` is the sum `r + b = a`.
            x, y, total = (a, b, result) if call.op == "+" else (result, b, a)
            signs = f"(({x} {self.bit_xor} {total}) {self.bit_and} ({y} {self.bit_xor} {total}))"
            wrong_if = [(signs, "<", "0"), (result, "<", f"(-{self.max_number})")]
            return Formula([f"{result} = {self.opaque(expression)}"], wrong_if)
        return Formula([f"{result} = {expression}"], wrong_if=[overflows], tests_only_operands=True)

    def division(self, call: Call, start: str, divisor: str) -> Formula:
        """Translate `/` or `%`, whose text up to the divisor is `start`.

        A divisor of zero is replaced by one, since an engine may compute before it tests the guard.
        """
        if isinstance(call.args[1], Constant) and call.args[1].value:
            return Formula([start + divisor])
        return Formula([f"{start}({divisor} + {self.is_zero(divisor)})"], wrong_if=[(divisor, "=", "0")])

    def fault_error(self, number: int) -> RangeError:
        """Make the error for a fault that the engine has derived."""
        _, value, place = self.faults[number]
        if value.op in ("/", "%"):
            cause = "division by zero"
        elif value.kind == BYTES:
            cause = f"the result of {value.op} is negative or above 2^63-1, which Bytes cannot hold"
        elif value.op == "^":
            cause = "the exponent of ^ is negative, or its result is outside the 64-bit range of numbers"
        else:
            cause = f"the result of {value.op} is outside the 64-bit range of numbers, which ends at 2^63-1"
        return RangeError(str(place.error(cause)))
