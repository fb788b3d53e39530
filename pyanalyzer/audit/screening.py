"""Which models an edit can matter to. Two batch runs hold the edited relations, and are kept."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pyanalyzer.audit.edits import Difference
from pyanalyzer.audit.keeping import Kept
from pyanalyzer.batch.config import Config
from pyanalyzer.batch.digests import digest
from pyanalyzer.batch.executors import Workers
from pyanalyzer.batch.folder import is_run, stem_of, storable
from pyanalyzer.batch.job import PLAN, PROBE
from pyanalyzer.batch.requests import Request
from pyanalyzer.batch.results import Run, Stored
from pyanalyzer.batch.running import Progress, key_of, run
from pyanalyzer.datalog.schedule import bound_by, needs
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.syntax import NUMBER, SYMBOL, Atom, Constant, Rule, Wildcard, atoms

Arena = int | str
"""Its bytes, or why there is none."""
_MOST_KEPT_RUNS = 40
# Only a request to plan gives these rows, so a model as it is loaded does not show what depends on them.
_OF_A_PLAN = ("plan_setting", "memory_neighbour", "listed_in_place", "listed_view")


@dataclass
class Screened:
    suspects: dict[str, Kept] = field(default_factory=dict)
    arenas: dict[str, tuple[Arena, ...]] = field(default_factory=dict)
    """On each side, if the runs made plans."""
    exercised: set[int] = field(default_factory=set)
    """The numbers of the edits whose body holds on some model."""
    errors: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)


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
    """`key` tells one collection of models from another in the cache."""
    sides = differences[0].sides
    frontier = {name for each in differences for name in each.frontier}
    unseen = {name for each in differences for name in each.pairwise | reachable(each.users, ["candidate"])}
    relations = sorted(frontier - unseen)
    if any(
        PLAN in each.downstream and each.frontier & reachable(each.users, _OF_A_PLAN) for each in differences
    ):
        relations.append(PLAN)
    runs, failures, screened = [], [], Screened()
    for number, side in enumerate(sides):
        probes = {each.operators: tuple(_probes(each, number, numbers)) for each in differences}
        request = Request([*relations, PROBE], side.paths, side.patterns, side.profile, engine, probes)
        folder = cache / digest(
            Path.cwd(), key, number, [request.digests(name, probes) for name in relations]
        )
        run(request, models, config, folder, workers, progress)
        runs.append(Run(folder))
        failures.append({model: side.shown(error) for model, error in progress.failures.items()})
        progress.failures.clear()
    _trim(cache)
    arenas = list(map(_arenas, runs)) if PLAN in relations else []
    for model in models:
        probed = {number for each in runs for (number,) in Stored(each, model).rows(PROBE)}
        screened.exercised.update(number for number in probed if -number not in probed and number > 0)
        if any(model in each for each in failures):
            screened.errors[model] = failures[0].get(model), failures[1].get(model)
        elif frontier & unseen or any(_differ(runs, model, name) for name in relations):
            content = runs[0].manifest["inputs"][storable(model)]
            place = runs[0].path.absolute() / "compared" / stem_of(model)
            screened.suspects[model] = Kept(place, key_of(content, config.options(model)))
            screened.arenas[model] = tuple(each[storable(model)] for each in arenas)
    return screened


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
