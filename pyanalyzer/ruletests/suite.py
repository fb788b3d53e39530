"""Run a set of cases, and report on them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from pyanalyzer.core.rulebook import HOME, is_built_in, load_rules
from pyanalyzer.datalog.program import Program
from pyanalyzer.engines import souffle_engine
from pyanalyzer.engines.limits import Limits
from pyanalyzer.engines.solver import Solver
from pyanalyzer.errors import InputError, LimitError
from pyanalyzer.ruletests import strength
from pyanalyzer.ruletests.cases import Case, read_cases

OUR_CASES = HOME / "logic" / "tests"
_MUTANT_LIMITS = Limits(seconds=5, megabytes=1024)


@dataclass
class Report:
    engines: list[str]
    passed: int = 0
    failed: int = 0
    failures: list[str] = field(default_factory=list)
    rules: int | None = None
    never_fired: list[str] = field(default_factory=list)
    deletions: int | None = None
    marked_redundant: int = 0
    unnoticed: list[str] = field(default_factory=list)

    @property
    def is_clean(self) -> bool:
        return not (self.failed or self.never_fired or self.unnoticed)

    def lines(self) -> Iterator[str]:
        yield from (f"FAIL {each}" for each in self.failures)
        yield from (f"never fired: {each}" for each in self.never_fired)
        yield from (f"unnoticed: {each}" for each in self.unnoticed)
        if self.rules is not None:
            yield f"{self.rules - len(self.never_fired)} of {self.rules} rules fired"
        if self.deletions is not None:
            noticed = self.deletions - self.marked_redundant - len(self.unnoticed)
            yield f"{noticed} of {self.deletions} deletions noticed, {self.marked_redundant} marked redundant"
        yield f"{self.passed} passed, {self.failed} failed, on {' and '.join(self.engines)}"


def run_suite(
    paths: Sequence[Path], rules: Sequence[Path], engine: str, *, coverage: bool, mutate: bool
) -> Report:
    @cache
    def rules_for(operators: str, profile: str) -> Program:
        return load_rules(operators, profile, rules)

    engines = [engine] if engine != "auto" else ["clingo", *["souffle"] * souffle_engine.is_available()]
    cases, report = read_cases(paths or [OUR_CASES], rules_for), Report(engines)
    for case in cases:
        failures = [failure for each in engines for failure in _failures(case, Solver(each))]
        report.failures += failures
        report.failed += bool(failures)
    report.passed = len(cases) - report.failed
    if (coverage or mutate) and not report.failed:
        _judge_cases(cases, report, Solver(engines[0], _MUTANT_LIMITS), bool(rules), mutate)
    return report


def _failures(case: Case, solver: Solver) -> list[str]:
    try:
        differences = list(case.differences(solver))
    except (InputError, LimitError) as error:
        differences = [f"error: {error}"]
    return [f"{case.file}: {case.claim} On {solver.engine}, {each}" for each in differences]


def _judge_cases(
    cases: Sequence[Case], report: Report, solver: Solver, users_only: bool, mutate: bool
) -> None:
    judged = {
        strength.key_of(rule): rule
        for program in dict.fromkeys(case.program for case in cases)
        for rule in program.rules
        if not rule.is_fact and not (users_only and is_built_in(rule))
    }
    fired = {case: strength.fired_rules(case, solver) for case in cases}
    report.rules, report.deletions = len(judged), 0 if mutate else None
    for key, rule in judged.items():
        if not any(key in keys for keys in fired.values()):
            report.never_fired.append(f"[{rule.id}] {rule.place}")
        likeliest_first = sorted(cases, key=lambda case: key not in fired[case])
        for deletion in strength.deletions(rule) if mutate else ():
            report.deletions = (report.deletions or 0) + 1
            if strength.is_marked(rule, deletion):
                report.marked_redundant += 1
            elif not strength.is_noticed(rule, deletion, likeliest_first, solver):
                report.unnoticed.append(f"[{rule.id}] {rule.place} without {deletion.text}")
