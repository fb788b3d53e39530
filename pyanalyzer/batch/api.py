"""The Python API of batch runs."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pyanalyzer.batch.config import Config
from pyanalyzer.batch.executors import start_workers
from pyanalyzer.batch.inputs import find_models
from pyanalyzer.batch.progress import Progress
from pyanalyzer.batch.request import BatchRequest, absolute_rules, chosen_parts
from pyanalyzer.batch.results import Run
from pyanalyzer.batch.runner import run
from pyanalyzer.batch.size_names import warn_of_unused_sizes
from pyanalyzer.batch.sources import RuleSources
from pyanalyzer.errors import InputError
from pyanalyzer.util.arguments import checked, listed
from pyanalyzer.util.files import PathLike

Paths = PathLike | Iterable[PathLike]
Names = str | Iterable[str]


@checked(InputError)
def open_run(path: PathLike, *, rules: Paths = (), functions: Paths = ()) -> Run:
    """Open the folder of a finished batch run, to read and to query it.

    `rules` come on top of the run's own. If the run was made with inference `functions`, a query that must
    infer shapes again needs their files.
    """
    files = listed(functions)
    config = Config(None, {"functions": files} if files else {})
    return Run(path, config=config, rules=RuleSources(tuple(map(absolute_rules, listed(rules)))))


@checked(InputError)
def run_batch(
    paths: Paths,
    output: PathLike,
    *,
    analyses: Names = (),
    relations: Names = (),
    rules: Paths = (),
    patterns: Paths = (),
    write: Names = (),
    config: PathLike | None = None,
    profile: str = "default",
    engine: str = "auto",
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Run:
    """Analyse files, folders and globs of models into the folder `output`, or finish doing so.

    `options` are those of the TOML file `config`, such as `dims`, for all the models.
    """
    rules, patterns = listed(rules), listed(patterns)
    parts = chosen_parts(
        analyses=listed(analyses),
        relations=listed(relations),
        write=listed(write),
        rules=rules,
        patterns=patterns,
        profile=profile,
    )
    request = BatchRequest(parts, rules=rules, patterns=patterns, profile=profile, engine=engine)
    models, model_options = find_models(listed(paths)), Config(config, options)
    model_options.warn_of_unused(models)
    progress = progress or Progress()
    with start_workers(jobs, scheduler) as workers:
        run(request, models, model_options, Path(output), workers, progress)
    if len(progress.failures) < len(models):
        all_options = map(model_options.options, models)
        warn_of_unused_sizes(all_options, progress.size_names, has_failures=bool(progress.failures))
    return Run(output, config=model_options.of_functions())
