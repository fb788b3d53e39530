"""Which models an edit can matter to. Two batch runs hold the edited relations, and are kept."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pyanalyzer.audit.gaps import Gap, failure_gap
from pyanalyzer.audit.rule_edits import Difference
from pyanalyzer.batch.config import Config
from pyanalyzer.batch.digests import digest
from pyanalyzer.batch.executors import Workers
from pyanalyzer.batch.folder import is_run, storable
from pyanalyzer.batch.job import PLAN, PROBE
from pyanalyzer.batch.request import BatchRequest
from pyanalyzer.batch.results import Run, Stored
from pyanalyzer.batch.runner import Progress, run
from pyanalyzer.datalog.join_order import bound_by, needs
from pyanalyzer.datalog.syntax import NUMBER, SYMBOL, Atom, Constant, Rule, Wildcard, atoms
from pyanalyzer.errors import EngineError, InputError, LimitError

Arena = int | str
"""Its bytes, or why there is none."""
_MOST_KEPT_RUNS = 40
_UNKNOWN_SIZES = "value_waits"
_ERRORS = {"failed": InputError, "limit": LimitError, "crashed": EngineError}
"""For each status of a model that a batch run could not finish."""


@dataclass
class Screened:
    suspects: dict[str, tuple[Arena, ...]] = field(default_factory=dict)
    """The models to compare closely, each with its arena on both sides if the runs made plans."""
    other_plans: set[str] = field(default_factory=set)
    """The models whose plans differ between the sides."""
    exercised: set[int] = field(default_factory=set)
    """The numbers of the edits whose body holds on some model."""
    gaps: dict[str, Gap] = field(default_factory=dict)
    """The models that cannot be compared."""


def screen(
    differences: Sequence[Difference],
    numbers: dict[str, int],
    models: Sequence[str],
    config: Config,
    cache: Path,
    key: object,
    engine: str,
    workers: Workers,
    progress: Progress,
) -> Screened:
    """Find the models that need a closer look. `key` tells one collection of models from another."""
    sides = differences[0].sides
    frontier = {name for each in differences for name in each.frontier}
    unseen = {name for each in differences for name in each.pairwise | each.of_matches}
    compared = sorted(frontier - unseen)
    has_plans = any(PLAN in each.downstream and each.frontier & each.of_plans for each in differences)
    if has_plans:
        compared.append(PLAN)
    reads_sizes = any(each.frontier & each.of_sizes for each in differences)
    relations = list(dict.fromkeys([*compared, _UNKNOWN_SIZES])) if reads_sizes else compared
    runs, screened = [], Screened()
    for number, side in enumerate(sides):
        probes = {each.operators: tuple(_probes(each, number, numbers)) for each in differences}
        request = BatchRequest([*relations, PROBE], side.paths, side.patterns, side.profile, engine, probes)
        folder = cache / digest(
            Path.cwd(), key, number, [request.digests(name, probes) for name in relations]
        )
        run(request, models, config, folder, workers, progress)
        runs.append(Run(folder))
        progress.failures.clear()
    _trim(cache)
    failures = list(map(_failures, runs))
    arenas = list(map(_arenas, runs)) if has_plans else []
    for model in models:
        probed = {number for each in runs for (number,) in Stored(each, model).rows(PROBE)}
        screened.exercised.update(number for number in probed if -number not in probed and number > 0)
        errors = [each[storable(model)] for each in failures if storable(model) in each]
        if len(errors) == 1 and isinstance(errors[0], InputError):
            # A run does not say whether the rules or the engine failed. The closer look tells them apart.
            screened.suspects[model] = ()
        elif errors:
            screened.gaps[model] = failure_gap(errors[-1])
        else:
            differing = [name for name in compared if _differ(runs, model, name)]
            planned = tuple(each[storable(model)] for each in arenas)
            lacks_plan = any(isinstance(each, str) for each in planned)
            lacks_sizes = reads_sizes and Stored(runs[0], model).rows(_UNKNOWN_SIZES)
            if frontier & unseen or differing or lacks_plan or lacks_sizes:
                screened.suspects[model] = planned
            if PLAN in differing and not lacks_plan:
                screened.other_plans.add(model)
    return screened


def _failures(run: Run) -> dict[str, Exception]:
    rows = run.summary_rows("model", "status", "error")
    return {model: _ERRORS[status](error) for model, status, error in rows if status != "ok"}


def _probes(difference: Difference, side: int, numbers: dict[str, int]) -> Iterator[Rule]:
    """Rules that derive the number of each edit whose body holds, as far as that is cheap to tell.

    They derive its negative if the model has nothing for an altered condition to work on.
    """
    relations = difference.programs[side].relations
    for edit in difference.edits:
        head, rule = Atom(PROBE, (Constant(numbers[edit.key], NUMBER),)), edit.rules[side]
        if rule and (op := edit.operator(difference.programs[side])):
            yield replace(rule, head=head, body=(Atom("node_op", (Wildcard(), Constant(op, SYMBOL))),))
        elif rule and not rule.is_fact and not rule.has_names:
            body = [
                x for x in rule.body if difference.pairwise.isdisjoint(atom.relation for atom in atoms([x]))
            ]
            bound = bound_by(body)
            yield replace(rule, head=head, body=tuple(x for x in body if needs(x) <= bound))
        if rule and side and edit.action == "altered":
            head = Atom(PROBE, (Constant(-numbers[edit.key], NUMBER),))
            for name in sorted(edit.hinges_on & relations.keys() - difference.pairwise):
                empty = Atom(name, (Wildcard(),) * len(relations[name].columns), negated=True)
                yield replace(rule, head=head, body=(empty,), kinds={})


def _arenas(run: Run) -> dict[str, Arena]:
    rows = run.summary_rows("model", "arena_bytes", "no_arena_reason")
    return {model: why or size for model, size, why in rows}


def _differ(runs: Sequence[Run], model: str, relation: str) -> bool:
    old, new = (Stored(each, model) for each in runs)
    return old.rows(relation) != new.rows(relation)


def _trim(cache: Path) -> None:
    runs = sorted(
        (each for each in cache.iterdir() if is_run(each) and len(each.name) == 32),
        key=lambda each: each.stat().st_mtime,
    )
    for folder in runs[:-_MOST_KEPT_RUNS]:
        shutil.rmtree(folder, ignore_errors=True)
