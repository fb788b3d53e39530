"""Put a question to many models, each in a worker process with limits, and yield the results in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

from pyanalyzer.batch.cluster import SchedulerError
from pyanalyzer.batch.config import Config
from pyanalyzer.batch.digests import code_digest
from pyanalyzer.batch.executors import start_workers
from pyanalyzer.batch.progress import Progress
from pyanalyzer.batch.size_names import SizeNames, warn_of_unused_sizes
from pyanalyzer.batch.sources import ModelSource
from pyanalyzer.batch.worker_pool import limits_of, pool
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.errors import AnalyzerError
from pyanalyzer.util.messages import one_line

Question = Callable[[Reasoner], Any]
"""It is pickled, so it is a function of a module, or a `partial` of one."""


class Visit(NamedTuple):
    """What a worker sends back for one model: the result of the question, or else an `error`."""

    result: Any = None
    error: str = ""
    size_names: SizeNames = SizeNames()


@dataclass(frozen=True, kw_only=True)
class Visitor:
    """Says where and how models are asked. `progress` counts them, and gathers those that fail."""

    progress: Progress
    config: Config
    """The options that the user gives for this question. Those of a run are not among them."""
    engine: str = "auto"
    jobs: int | None = None
    scheduler: str | None = None

    def results(
        self, models: Sequence[ModelSource], question_for: Callable[[ModelSource], Question]
    ) -> Iterator[tuple[ModelSource, Any]]:
        """Yield each model that does not fail, with the result of its question."""
        self.progress.total += len(models)
        size_names = SizeNames()
        for model, visit in self._visits(models, question_for):
            self.progress.count(worked=True)
            if visit.error:
                self.progress.failures[model.name] = visit.error
            else:
                size_names = size_names.joined(visit.size_names)
                yield model, visit.result
        if len(self.progress.failures) < len(models):
            all_options = (self.config.options(model.name) for model in models)
            warn_of_unused_sizes(all_options, size_names, has_failures=bool(self.progress.failures))

    def _visits(
        self, models: Iterable[ModelSource], question_for: Callable[[ModelSource], Question]
    ) -> Iterator[tuple[ModelSource, Visit]]:
        pending: deque[tuple[ModelSource, Future[Visit]]] = deque()
        with start_workers(self.jobs, self.scheduler) as workers:
            for model in models:
                arguments = model, question_for(model), self.engine, code_digest()
                pending.append((model, workers.executor.submit(_visit_in_worker, *arguments)))
                if len(pending) >= workers.most_tasks:
                    yield _finished(*pending.popleft())
            while pending:
                yield _finished(*pending.popleft())


def _visit_in_worker(model: ModelSource, question: Question, engine: str, code: str) -> Visit:
    try:
        with pool.worker() as worker:
            arguments = model, question, engine, code
            visit: Visit = worker.ask(
                "pyanalyzer.batch.visit_worker", "visit", arguments, limits_of(model.options)
            )
    except AnalyzerError as error:
        return Visit(error=str(error))
    return visit


def _finished(model: ModelSource, future: Future[Visit]) -> tuple[ModelSource, Visit]:
    try:
        return model, future.result()
    except SchedulerError:
        raise
    except Exception as error:  # a cluster has errors of its own, such as a worker that keeps dying
        return model, Visit(error=f"{type(error).__name__}: {one_line(error)}")
