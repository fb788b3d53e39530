"""Run a set of cases, and report their failures, coverage and mutation results."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from pyanalyzer.core.rulebook import HOME, is_built_in, load_rules
from pyanalyzer.datalog.program import Program
from pyanalyzer.engines import souffle_engine
from pyanalyzer.engines.limits import Limits
from pyanalyzer.engines.solver import Solver
from pyanalyzer.errors import InputError, LimitError
from pyanalyzer.ruletests import mutation
from pyanalyzer.ruletests.cases import Case, read_cases
from pyanalyzer.ruletests.coverage import WrittenRule, fired_rules

BUILT_IN_CASES = HOME / "logic" / "tests"
_MUTANT_LIMITS = Limits(seconds=5, megabytes=1024)
"""These are tight, since a deletion can make a recursion endless."""


@dataclass
class SuiteReport:
    """The result of `rules test`. Its fields are the keys of the JSON output."""

    engines: list[str]
    passed: int = 0
    failed: int = 0
    failures: list[str] = field(default_factory=list)
    rules: int | None = None
    """How many rules coverage was measured for, or None if it was not measured."""
    never_fired: list[str] = field(default_factory=list)
    deletions: int | None = None
    """How many deletions there were to try, or None without mutation testing."""
    marked_redundant: int = 0
    unnoticed: list[str] = field(default_factory=list)

    @property
    def is_clean(self) -> bool:
        """Whether every case passed, and coverage and mutation testing found no gap."""
        return not (self.failed or self.never_fired or self.unnoticed)

    def lines(self) -> Iterator[str]:
        """Yield the report as text: the findings, and then the totals."""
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
) -> SuiteReport:
    """Run the cases in `paths`, or else the built-in ones, with the user's `rules` added.

    Coverage and mutation are measured only if every case passes. If the user gives rules, only those count.
    """

    @cache
    def load_program(operators: str, profile: str) -> Program:
        return load_rules(operators, profile, rules)

    report = SuiteReport(_engines(engine))
    cases = read_cases(paths or [BUILT_IN_CASES], load_program)
    for case in cases:
        failures = [failure for name in report.engines for failure in _failures(case, Solver(name))]
        report.failures += failures
        if failures:
            report.failed += 1
        else:
            report.passed += 1
    if report.failed or not (coverage or mutate):
        return report

    solver = Solver(report.engines[0], _MUTANT_LIMITS)
    measured = _rules_to_measure(cases, skip_built_in=bool(rules))
    fired = {case: fired_rules(case, solver) for case in cases}
    _add_coverage(report, measured, fired)
    if mutate:
        _add_mutation(report, measured, fired, solver)
    return report


def _engines(choice: str) -> list[str]:
    """List the engines to run each case on. Here "auto" means every installed one."""
    if choice != "auto":
        return [choice]
    if souffle_engine.is_available():
        return ["clingo", "souffle"]
    return ["clingo"]


def _failures(case: Case, solver: Solver) -> list[str]:
    try:
        differences = list(case.differences(solver))
    except (InputError, LimitError) as error:
        differences = [f"error: {error}"]
    return [f"{case.file}: {case.claim} On {solver.engine}, {each}" for each in differences]


def _rules_to_measure(cases: Sequence[Case], *, skip_built_in: bool) -> list[WrittenRule]:
    """List each rule of the cases' programs once. Facts are left out."""
    rules: list[WrittenRule] = []
    for program in dict.fromkeys(case.program for case in cases):
        for rule in program.rules:
            if not rule.is_fact and not (skip_built_in and is_built_in(rule)):
                rules.append(WrittenRule.of(rule))
    return list(dict.fromkeys(rules))


def _add_coverage(
    report: SuiteReport, rules: Sequence[WrittenRule], fired: Mapping[Case, set[WrittenRule]]
) -> None:
    fired_anywhere = set[WrittenRule]().union(*fired.values())
    report.rules = len(rules)
    report.never_fired = [_label(rule) for rule in rules if rule not in fired_anywhere]


def _add_mutation(
    report: SuiteReport, rules: Sequence[WrittenRule], fired: Mapping[Case, set[WrittenRule]], solver: Solver
) -> None:
    report.deletions = 0
    for written in rules:
        # A case in which the rule fires is the most likely to notice, so those are tried first.
        cases = sorted(fired, key=lambda case: written not in fired[case])
        for deletion in mutation.deletions(written.rule):
            report.deletions += 1
            if mutation.is_marked_redundant(deletion):
                report.marked_redundant += 1
            elif not mutation.is_noticed(deletion, cases, solver):
                report.unnoticed.append(f"{_label(written)} without {deletion.description}")


def _label(written: WrittenRule) -> str:
    return f"[{written.rule.id}] {written.place}"
