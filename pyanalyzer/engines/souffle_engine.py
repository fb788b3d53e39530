"""Run a job on Soufflé's interpreter, through a temporary folder for the program, facts and results."""

from __future__ import annotations

import os
import re
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from math import isqrt
from pathlib import Path
from typing import Any

from pyanalyzer.datalog import strings
from pyanalyzer.datalog.join_order import Compute, binds, needs, order_steps
from pyanalyzer.datalog.program_slice import Job
from pyanalyzer.datalog.syntax import (
    BYTES,
    STRING_TESTS,
    SYMBOL,
    Aggregate,
    Atom,
    Call,
    Comparison,
    Constant,
    Place,
    Rows,
)
from pyanalyzer.datalog.tables import QUOTED_TABS, QUOTED_TABS_OPTIONS, format_rows
from pyanalyzer.engines import worker
from pyanalyzer.engines.join_plans import JoinOrder, souffle_plan
from pyanalyzer.engines.limits import Limits
from pyanalyzer.engines.translation import (
    FAULT,
    AggregateBody,
    Formula,
    TranslatedStep,
    Translation,
    texts_of,
)
from pyanalyzer.errors import EngineError, InputError
from pyanalyzer.util.files import writing
from pyanalyzer.util.messages import one_line

SETTING = "PYANALYZER_SOUFFLE"
INSTALL_PAGE = "https://souffle-lang.github.io/install"
# These change the atoms of a rule, after which its `.plan` no longer fits.
KEEP_RULES_AS_WRITTEN = (
    '.pragma "disable-transformers" "MinimiseProgramTransformer,PartitionBodyLiteralsTransformer,'
    "ReduceExistentialsTransformer,RemoveRelationCopiesTransformer,"
    'SimplifyConstantBinaryConstraintsTransformer"'
)
_MEMORY_PER_RESULT_BYTE = 30
_MAX_COLUMNS = 22
_STRING_OR_VARIABLE = re.compile(r'"(?:\\.|[^"\\])*"|V\d+')


class UnsupportedError(InputError):
    """A rule that only clingo can run."""


def executable() -> str:
    """Return the path of a Soufflé with 64-bit numbers. Raises InputError, saying what to do, if none."""
    wanted = os.environ.get(SETTING) or "souffle"
    path = shutil.which(wanted)
    if path is None:
        raise InputError(
            f"cannot find Soufflé ({wanted}): install it as {INSTALL_PAGE} says and put it on PATH "
            f"or in {SETTING}, or use --engine clingo"
        )
    if not _has_64_bits(path):
        raise InputError(
            f"{path} is not a Soufflé with 64-bit numbers: install one as {INSTALL_PAGE} says "
            "(its build option is SOUFFLE_DOMAIN_64BIT), or use --engine clingo"
        )
    return str(Path(path).absolute())


def is_available() -> bool:
    """Say whether a usable Soufflé is installed."""
    try:
        return bool(executable())
    except InputError:
        return False


@cache
def _has_64_bits(path: str) -> bool:
    try:
        done = subprocess.run([path, "--version"], capture_output=True, timeout=10, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return b"Word size: 64" in done.stdout + done.stderr


def run(job: Job, limits: Limits, meanwhile: worker.Meanwhile = None) -> dict[str, Rows]:
    """Derive the outputs of a job. Raises UnsupportedError if only clingo can run it."""
    command = [executable(), "--no-preprocessor", "--no-warn", "program.dl"]
    if max(map(len, job.kinds.values())) > _MAX_COLUMNS:
        raise UnsupportedError(
            f"Soufflé takes relations of up to {_MAX_COLUMNS} columns; use --engine clingo or auto"
        )
    text = _SouffleText(job)
    with tempfile.TemporaryDirectory(prefix="pyanalyzer-") as scratch:
        folder = Path(scratch)
        with writing(f"the files for Soufflé in {folder}"):
            (folder / "program.dl").write_bytes(strings.encode("\n".join(text.lines) + "\n"))
            for name, rows in job.facts.items():
                table = format_rows(rows, len(job.kinds[name]), QUOTED_TABS)
                (folder / f"{text.names[name]}.facts").write_bytes(strings.encode(table))
        status, messages = worker.call(
            "pyanalyzer.engines.worker_loop", "run_command", (command, scratch), limits, meanwhile
        )
        if "bad_alloc" in messages:
            raise limits.out_of_memory()
        if status:
            raise EngineError(f"Soufflé ended with status {status}: {one_line(messages)}")
        if "wrong pattern" in messages:
            complaint = messages[messages.index("wrong pattern") :].splitlines()[0]
            raise InputError(f"match: {one_line(complaint)}")
        # The rows would take this much memory in our own process, which has no limit to stop it.
        result_bytes = sum(path.stat().st_size for path in folder.glob("*.csv"))
        if result_bytes * _MEMORY_PER_RESULT_BYTE > limits.megabytes << 20:
            raise limits.out_of_memory()
        if faults := (folder / f"{FAULT}.csv").read_text().split():
            raise text.fault_error(min(map(int, faults)))
        return {name: text.read_rows(folder, name) for name in job.outputs}


class _SouffleText(Translation):
    """A job in Soufflé's language."""

    bits = 64
    bit_xor = "bxor"
    bit_and = "band"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        # Soufflé's writers cannot escape, so fields end in a mark that no string holds.
        self.mark = secrets.token_hex(8)
        self.lines += [KEEP_RULES_AS_WRITTEN, f".decl {FAULT}(number: number)", f".output {FAULT}"]
        for relation in job.kinds:
            self.declare(relation)
        for rule in job.rules:
            self.add_rule(rule)

    def declaration(self, name: str, kinds: Iterable[str]) -> str:
        types = (kind if kind in (SYMBOL, "float") else "number" for kind in kinds)
        return f".decl {name}({', '.join(f'c{i}: {type}' for i, type in enumerate(types))})"

    def declare(self, relation: str) -> None:
        """Add the declaration of a relation, with its `.input` and `.output`."""
        name, kinds = self.names[relation], self.job.kinds[relation]
        self.lines.append(self.declaration(name, kinds))
        if relation in self.job.facts:
            self.lines.append(f".input {name}({QUOTED_TABS_OPTIONS})")
        if relation in self.job.outputs and SYMBOL in kinds:
            args = ", ".join(f"c{i}" for i in range(len(kinds)))
            self.lines += [
                self.declaration(f"marked_{name}", [*kinds, SYMBOL]),
                f'marked_{name}({args}, "") :- {name}({args}).',
                f'.output marked_{name}(filename="{name}.csv", delimiter="\\t{self.mark}")',
            ]
        elif relation in self.job.outputs:
            self.lines.append(f".output {name}")

    def read_rows(self, folder: Path, relation: str) -> Rows:
        """Parse the file that Soufflé wrote for an output."""
        kinds = self.job.kinds[relation]
        text = strings.decode((folder / f"{self.names[relation]}.csv").read_bytes())
        if not kinds:
            return [()] if text else []
        cells = f"\n{text}".split(f"\t{self.mark}")[:-1] if SYMBOL in kinds else text.split()
        columns: list[Iterable[Any]] = [cells[i :: len(kinds)] for i in range(len(kinds))]
        if SYMBOL in kinds:
            columns[0] = [cell[1:] for cell in columns[0]]  # the line break of the row before
        typed = (
            cells if kind == SYMBOL else map(int, cells) for cells, kind in zip(columns, kinds, strict=True)
        )
        return list(zip(*typed, strict=True))

    def plan(self, orders: Sequence[JoinOrder]) -> str:
        return souffle_plan(orders)

    def constant(self, constant: Constant, place: Place) -> str:
        value = constant.value
        return strings.quote(value) if isinstance(value, str) else f"({value})"

    def atom(self, name: str, args: Sequence[str], *, negated: bool) -> str:
        return f"{'!' if negated else ''}{name}({', '.join(args)})"

    def comparison(self, comparison: Comparison, left: str, right: str) -> str:
        op = comparison.op
        return f"{op}({left}, {right})" if op in STRING_TESTS else f"{left} {op} {right}"

    def magnitude(self, number: str) -> str:
        return f"max({number}, -{number})"

    def is_zero(self, number: str) -> str:
        return f"(lnot {number})"

    def call(self, call: Call, args: Sequence[str], result: str) -> Formula:
        if call.op == "as":
            wrong_if = [(args[0], "<", "0")] if call.kind == BYTES else []
            return Formula([f"{result} = {args[0]} + 0"], wrong_if, tests_only_operands=True)
        if call.op[0].isalpha():
            return Formula([f"{result} = {call.op}({', '.join(args)})"])
        a, b = args
        if call.op == "^":
            return self.power(a, b, result)
        if call.op in ("/", "%"):
            return self.division(call, f"{result} = {a} {call.op} ", b)
        if call.op == "-" and call.kind == BYTES:
            return Formula([f"{result} = {a} - {b}"], wrong_if=[(a, "<", b)], tests_only_operands=True)
        return self.arithmetic(call, a, b, result)

    def power(self, base: str, exponent: str, result: str) -> Formula:
        """Translate `^`. Soufflé computes it in doubles, which are exact for the result's square root."""
        root = f"({base} ^ ({exponent} / 2))"
        rough_root = f"to_float({self.magnitude(base)}) ^ to_float({exponent} / 2)"
        odd_factor = f"(1 + ({base} - 1) * ({exponent} % 2))"
        largest_square = f"{self.max_number} / ({self.magnitude(odd_factor)} + {self.is_zero(odd_factor)})"
        wrong_if = [
            (exponent, "<", "0"),
            (rough_root, ">", f"{isqrt(self.max_number)}.0"),
            (f"{root} * {root}", ">", largest_square),
        ]
        return Formula([f"{result} = {root} * {root} * {odd_factor}"], wrong_if)

    def body(self, steps: Sequence[TranslatedStep]) -> list[str]:
        """Return a rule's literals, moving all before a join with an aggregate's result into another rule.

        Soufflé aggregates only after all the joins of a rule.
        """
        texts: list[str] = []
        bound: set[str] = set()
        has_aggregate = False
        for step, literals in steps:
            if has_aggregate and isinstance(step, Atom) and not step.negated:
                name, has_aggregate = f"part{len(self.lines)}", False
                atom = self.atom(name, self.variable_names(bound), negated=False)
                self.lines += [
                    self.declaration(name, map(self.kinds.__getitem__, sorted(bound))),
                    f"{atom} :- {', '.join(texts)}.",
                ]
                texts = [atom]
            has_aggregate |= isinstance(step, Compute) and isinstance(step.value, Aggregate)
            bound |= binds(step, bound) or set()
            texts += literals
        return texts

    def aggregate(self, aggregate: Aggregate, inside: AggregateBody, target: str, result: str) -> Formula:
        """Translate an aggregate so that it ranges over one atom, of a helper relation that is added here.

        Soufflé aborts on many an aggregate with a join or a binding inside. So those go into the helper's
        rule, and only the tests that need the outer variables stay beside the atom.
        """
        steps = [step for step, _ in inside.steps]
        moved, bound = order_steps(steps)
        helper_body: list[str] = []
        if inside.target and not needs(inside.target) <= bound:
            helper_body += self.bind_outer_variables(aggregate, inside)
            moved, bound = order_steps(steps, given=aggregate.outer)
        helper_body += texts_of(each for each in inside.steps if each.step in moved)
        staying = [each for each in inside.steps if each.step not in moved]
        tests = self.as_tests(staying, bound | aggregate.outer)

        columns = dict(
            zip(self.variable_names(bound), (self.kinds[name] for name in sorted(bound)), strict=True)
        )
        exact, rough = f"{result}Item", f"{result}Float"
        if inside.target:
            helper_body += [f"{exact} = {target}", f"{rough} = to_float({target})"]
            columns |= {exact: "number", rough: "float"}
        helper = f"group{len(self.lines)}"
        atom = self.atom(helper, list(columns), negated=False)
        self.lines.append(self.declaration(helper, columns.values()))
        self.lines.append(f"{atom} :- {', '.join(helper_body) or 'true'}.")

        body = ", ".join([atom, *tests])
        literals = [f"{result} = {aggregate.op} {exact if inside.target else ''} : {{ {body} }}"]
        if aggregate.op != "sum":
            return Formula(literals)
        # A sum that has wrapped is 2^64 away from the same sum in floats.
        literals.append(f"{result}Rough = sum {rough} : {{ {body} }}")
        gap = f"({result}Rough - to_float({result}))"
        has_wrapped = (f"max({gap}, -{gap})", ">", f"{2**62}.0")
        return Formula(literals, wrong_if=[has_wrapped, (result, "<", f"-{self.max_number}")])

    def bind_outer_variables(self, aggregate: Aggregate, inside: AggregateBody) -> list[str]:
        """Return literals that bind an aggregate's outer variables without its rule's own recursion."""
        from_lower_strata = [
            x for x, _ in inside.before if not (isinstance(x, Atom) and x.relation in self.component)
        ]
        usable, bound = order_steps(from_lower_strata)
        if not aggregate.outer <= bound:
            cause = (
                f"Soufflé cannot take the {aggregate.op} of a value that is computed from the rule's own "
                "recursion; compute outside the aggregate, or use --engine clingo"
            )
            raise UnsupportedError(str(inside.place.error(cause)))
        return texts_of(each for each in inside.before if each.step in usable)

    def as_tests(self, steps: Sequence[TranslatedStep], bound: set[str]) -> Iterator[str]:
        """Yield the texts of `steps`, with each variable that they bind replaced by its value."""
        values: dict[str, str] = {}

        def filled(text: str) -> str:
            return _STRING_OR_VARIABLE.sub(lambda found: values.get(found[0], found[0]), text)

        for step, texts in steps:
            if new := binds(step, bound):
                bound = bound | new
                (variable,) = self.variable_names(new)
                binding, *texts = texts
                value = binding.removeprefix(f"{variable} = ").removesuffix(f" = {variable}")
                values[variable] = f"({filled(value)})"
            yield from map(filled, texts)
