"""Run an audit: list the edits, try them on the models, and search beyond those."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pyanalyzer.audit.edit_list import EditList
from pyanalyzer.audit.graph_trials import GraphTrials
from pyanalyzer.audit.input_files import audit_inputs, files_of_rules
from pyanalyzer.audit.model_trials import try_on_models
from pyanalyzer.audit.page import audit_settings
from pyanalyzer.audit.prefilter import Zoo
from pyanalyzer.audit.result import Audit
from pyanalyzer.audit.search import Searcher
from pyanalyzer.audit.side_comparison import differences
from pyanalyzer.audit.sides import resolve_both
from pyanalyzer.batch.config import Config
from pyanalyzer.batch.executors import start_workers
from pyanalyzer.batch.inputs import find_models
from pyanalyzer.batch.progress import Progress
from pyanalyzer.engines.limits import SEARCH_SECONDS, Limits
from pyanalyzer.engines.solver import Solver
from pyanalyzer.errors import InputError
from pyanalyzer.util.arguments import checked, listed
from pyanalyzer.util.cache import cache_folder
from pyanalyzer.util.files import PathLike, refuse_to_replace


@checked(InputError)
def audit_rules(
    old: PathLike,
    new: PathLike,
    paths: PathLike | Iterable[PathLike] = (),
    *,
    search: int | None = None,
    search_seconds: float = SEARCH_SECONDS,
    output: PathLike | None = None,
    config: PathLike | None = None,
    profile: str = "default",
    engine: str = "auto",
    jobs: int | None = None,
    cache: PathLike | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Audit:
    """Find what changes from the rules `old` to `new`: each a profile, a folder, or a git revision of one.

    The edits are tried on the models at `paths`, and with `search` on all graphs of up to that many nodes.
    The graphs that it finds are saved in the folder `output`. `config` and `options` are as for `run_batch`.
    """
    Solver(engine)  # refuses an unknown engine
    paths = listed(paths)
    models, model_options = find_models(paths), Config(config, options)
    model_options.warn_of_unused(models)
    searcher = None if search is None else Searcher(search, Limits(search_seconds))
    with TemporaryDirectory(prefix="pyanalyzer-") as scratch:
        edits = EditList(differences(*resolve_both(str(old), str(new), profile, Path(scratch))))
        inputs = {*audit_inputs(old, new, models, config), *model_options.files()}
        inputs |= files_of_rules(edits.differences)
        if output and searcher:
            for written in Path(output).glob("graph[0-9]*/*"):
                refuse_to_replace(written, inputs)

        audit = Audit(edits.old.label, edits.new.label, models=len(models))
        audit.made_with = audit_settings(edits.old, edits.new, model_options)
        audit.downstream, audit.unused_relations = edits.downstream(), edits.unused_relations()
        if models and edits.numbers:
            with start_workers(jobs, scheduler=None) as workers:
                zoo = Zoo(
                    models=models,
                    arguments=paths,
                    config=model_options,
                    cache=Path(cache or cache_folder() / "audit"),
                    workers=workers,
                    progress=progress or Progress(),
                )
                inputs |= try_on_models(edits, zoo, engine, audit)
        if searcher and edits.numbers:
            GraphTrials(edits, searcher, audit, None if output is None else Path(output)).run()
        audit.edits = edits.listed()
        audit.unsettled += edits.coverage.gaps()
    audit.input_files = [path.absolute() for path in inputs]
    return audit
