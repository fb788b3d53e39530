"""Derive relations, on the engine that suits the job."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.program_slice import Job, make_job
from pyanalyzer.datalog.stored_rows import Facts
from pyanalyzer.datalog.syntax import Rows
from pyanalyzer.engines import clingo_engine, souffle_engine, worker
from pyanalyzer.engines.advice import advice
from pyanalyzer.engines.limits import Limits
from pyanalyzer.engines.worker import Meanwhile
from pyanalyzer.errors import InputError, LimitError

ENGINES = ("auto", "clingo", "souffle")
# Soufflé takes some 10 ms to start, in which clingo gets through about this many facts.
_FACTS_WORTH_A_PROCESS = 3000


@dataclass(frozen=True)
class Solver:
    """Runs programs on one engine. `auto` takes Soufflé for a large job if it is installed, else clingo."""

    engine: str = "auto"
    limits: Limits = field(default_factory=Limits)

    def __post_init__(self) -> None:
        if self.engine not in ENGINES:
            raise InputError(f"unknown engine {self.engine!r}; choose from {', '.join(ENGINES)}")
        if self.engine == "souffle":
            souffle_engine.executable()

    def start_early(self) -> None:
        """Start a worker now, so that it is ready by the time of the first job."""
        worker.start_early("" if self.engine == "souffle" else clingo_engine.TASK_MODULE)

    def solve(
        self, program: Program, facts: Facts, outputs: Sequence[str], meanwhile: Meanwhile = None
    ) -> dict[str, Rows]:
        """Return the rows of each output, in no particular order."""
        job = make_job(program, facts, outputs)
        derived = {rule.head.relation for rule in job.rules}
        stored: dict[str, Rows] = {
            name: list(dict.fromkeys(job.facts.get(name, ()))) for name in set(outputs) - derived
        }
        if not derived:
            return stored
        wanted = [name for name in outputs if name in derived]
        try:
            return stored | self._run(replace(job, outputs=wanted), meanwhile)
        except LimitError as error:
            if error.advice:  # it is that of another job, which `meanwhile` ran
                raise
            raise LimitError(error.limit, advice(program, job)) from None

    def _run(self, job: Job, meanwhile: Meanwhile) -> dict[str, Rows]:
        if self.engine == "souffle":
            return souffle_engine.run(job, self.limits, meanwhile)
        if self.engine == "auto" and _is_large(job) and souffle_engine.is_available():
            with suppress(souffle_engine.UnsupportedError):
                return souffle_engine.run(job, self.limits, meanwhile)
        return clingo_engine.run(job, self.limits, meanwhile)


def _is_large(job: Job) -> bool:
    """Say whether Soufflé's speed is likely to make up for its start."""
    threshold: float = _FACTS_WORTH_A_PROCESS
    # A relation of pairs can grow with the square of the facts.
    if any(len(rule.head.args) > 1 and len(rule.body) > 1 for rule in job.rules):
        threshold /= 5
    return sum(map(len, job.facts.values())) > threshold
