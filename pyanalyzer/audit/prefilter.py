"""Find the models that an edit can matter to, by storing the edited relations in a batch run per side."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.audit.difference import Difference
from pyanalyzer.audit.gaps import Gap, failure_gap
from pyanalyzer.audit.rule_edits import RuleEdit
from pyanalyzer.batch.config import Config
from pyanalyzer.batch.digests import DIGEST_LENGTH, digest
from pyanalyzer.batch.executors import Workers
from pyanalyzer.batch.folder import is_run, storable
from pyanalyzer.batch.job import PROBE
from pyanalyzer.batch.progress import Progress
from pyanalyzer.batch.request import BatchRequest
from pyanalyzer.batch.results import Run, StoredRows
from pyanalyzer.batch.runner import run
from pyanalyzer.core.analysis import Metric, StoredMetric
from pyanalyzer.datalog.join_order import bound_by, needs
from pyanalyzer.datalog.syntax import NUMBER, SYMBOL, Atom, Constant, Rule, Wildcard, atoms
from pyanalyzer.errors import EngineError, InputError, LimitError

_OLD, _NEW = 0, 1
_MOST_KEPT_RUNS = 40
_UNKNOWN_SIZES = "value_waits"
_ERRORS = {"failed": InputError, "limit": LimitError, "crashed": EngineError}
"""The kind of error for each status of a model that a batch run could not finish."""


@dataclass(frozen=True, kw_only=True)
class Zoo:
    """The models of an audit, and how to run them."""

    models: Sequence[str]
    arguments: Sequence[object]
    """The paths and globs that named the models. They tell the runs of one zoo from those of another."""
    config: Config
    cache: Path
    workers: Workers
    progress: Progress


@dataclass
class ShortlistedModel:
    """What the runs already say of a model that needs a closer look."""

    metrics: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    """The old and new values of the metrics that the runs stored."""
    other_rows: dict[str, StoredMetric] = field(default_factory=dict)
    """Those of these metrics whose data sets differ between the sides."""


@dataclass
class Shortlist:
    """The outcome of the prefilter."""

    suspects: dict[str, ShortlistedModel] = field(default_factory=dict)
    exercised: set[int] = field(default_factory=set)
    """The numbers of the edits whose body holds on some model."""
    gaps: dict[str, Gap] = field(default_factory=dict)
    """The models that cannot be compared."""
    side_files: set[Path] = field(default_factory=set)
    """The other files that the models need, such as external weights."""


class Prefilter:
    """Compares the edited relations on every model. Where those are equal, so is all that follows."""

    def __init__(self, differences: Sequence[Difference], numbers: Mapping[str, int], engine: str) -> None:
        """`numbers` holds the number of each edit by its key."""
        self._differences, self._numbers, self._engine = differences, numbers, engine
        frontier = {name for each in differences for name in each.frontier}
        unstorable = {name for each in differences for name in each.pairwise | each.of_matches}
        self._suspects_all = not frontier.isdisjoint(unstorable)
        self._reads_sizes = any(each.frontier & each.of_sizes for each in differences)
        self._metrics: list[tuple[Metric, StoredMetric]] = []
        for metric in ANALYSES.metrics:
            if metric.stored and self._must_compute(metric.stored.data_set):
                self._metrics.append((metric, metric.stored))
        self._compared = [*sorted(frontier - unstorable), *(stored.data_set for _, stored in self._metrics)]

    def _must_compute(self, data_set: str) -> bool:
        """Say whether an edit may show in a data set although it changes no row of the loaded model."""
        return any(
            data_set in each.downstream and each.frontier & each.of_plans for each in self._differences
        )

    def shortlist(self, zoo: Zoo) -> Shortlist:
        """Run both sides on the models, and list those that need a closer look."""
        shortlist = Shortlist()
        runs = [self._run_side(side, zoo, shortlist) for side in (_OLD, _NEW)]
        _remove_old_runs(zoo.cache)
        failures = [_failures(each) for each in runs]
        values = {metric.name: [_values(each, stored) for each in runs] for metric, stored in self._metrics}
        for model in zoo.models:
            name = storable(model)
            old, new = (StoredRows(each, model) for each in runs)
            probed = {number for rows in (old, new) for (number,) in rows.rows(PROBE)}
            shortlist.exercised.update(number for number in probed if number > 0 and -number not in probed)
            errors = [each[name] for each in failures if name in each]
            if len(errors) == 1 and isinstance(errors[0], InputError):
                # A run does not say whether the rules or the engine failed. The closer look tells them apart.
                shortlist.suspects[model] = ShortlistedModel()
            elif errors:
                shortlist.gaps[model] = failure_gap(errors[-1])
            else:
                metrics = {metric: (pair[_OLD][name], pair[_NEW][name]) for metric, pair in values.items()}
                if suspect := self._suspect(old, new, metrics):
                    shortlist.suspects[model] = suspect
        return shortlist

    def _run_side(self, number: int, zoo: Zoo, shortlist: Shortlist) -> Run:
        """Run one side. Its folder is named after its rules, so an unchanged side is found again."""
        side = self._differences[0].sides[number]
        parts = list(self._compared)
        if self._reads_sizes and _UNKNOWN_SIZES not in parts:
            parts.append(_UNKNOWN_SIZES)
        probes = {each.operators: tuple(_probes(each, number, self._numbers)) for each in self._differences}
        request = BatchRequest(
            [*parts, PROBE],
            rules=side.paths,
            patterns=side.patterns,
            profile=side.profile,
            engine=self._engine,
            probes=probes,
            has_internal_names=True,
        )
        rules = [request.digest_over_formats(part, probes) for part in parts]
        folder = zoo.cache / digest(Path.cwd(), zoo.arguments, number, rules)
        shortlist.side_files |= run(request, zoo.models, zoo.config, folder, zoo.workers, zoo.progress)
        zoo.progress.failures.clear()
        return Run(folder)

    def _suspect(
        self, old: StoredRows, new: StoredRows, metrics: dict[str, tuple[Any, Any]]
    ) -> ShortlistedModel | None:
        """Return None if the runs show that the edits change nothing on this model."""
        differing = {name for name in self._compared if old.rows(name) != new.rows(name)}
        suspect, lacks_metric = ShortlistedModel(metrics), False
        for metric, stored in self._metrics:
            if any(map(metric.obstacle, metrics[metric.name])):
                lacks_metric = True
            elif stored.data_set in differing:
                suspect.other_rows[metric.name] = stored
        lacks_sizes = self._reads_sizes and old.rows(_UNKNOWN_SIZES)
        if self._suspects_all or differing or lacks_metric or lacks_sizes:
            return suspect
        return None


def _failures(run: Run) -> dict[str, Exception]:
    rows = run.summary_rows("model", "status", "error")
    return {model: _ERRORS[status](error) for model, status, error in rows if status != "ok"}


def _values(run: Run, stored: StoredMetric) -> dict[str, Any]:
    return {
        model: stored.value(*cells) for model, *cells in run.summary_rows("model", *stored.summary_columns)
    }


def _probes(difference: Difference, side: int, numbers: Mapping[str, int]) -> Iterator[Rule]:
    """Make rules that derive the number of each edit whose body holds, as far as that is cheap to tell.

    They derive the negative of the number if the model has nothing for an altered condition to work on.
    """
    for edit in difference.edits:
        rule, number = edit.rules[side], numbers[edit.key]
        if rule is None:
            continue
        head = Atom(PROBE, (Constant(number, NUMBER),))
        if op := edit.operator(difference.programs[side]):
            yield replace(rule, head=head, body=(Atom("node_op", (Wildcard(), Constant(op, SYMBOL))),))
        elif not rule.is_fact and not rule.has_names:
            yield replace(_without_pairwise(rule, difference), head=head)
        if side == _NEW and edit.action == "altered":
            negative = Atom(PROBE, (Constant(-number, NUMBER),))
            for is_empty in _emptiness_tests(edit, difference):
                yield replace(rule, head=negative, body=(is_empty,), kinds={})


def _without_pairwise(rule: Rule, difference: Difference) -> Rule:
    """Drop the conditions on relations that are too large to derive, and those that need their variables."""
    body = [
        literal
        for literal in rule.body
        if difference.pairwise.isdisjoint(atom.relation for atom in atoms([literal]))
    ]
    bound = bound_by(body)
    return replace(rule, body=tuple(literal for literal in body if needs(literal) <= bound))


def _emptiness_tests(edit: RuleEdit, difference: Difference) -> Iterator[Atom]:
    """For each relation in an altered condition, make an atom that holds if the relation has no rows."""
    relations = difference.new.program.relations
    for name in sorted((edit.hinges_on & relations.keys()) - difference.pairwise):
        yield Atom(name, (Wildcard(),) * len(relations[name].columns), negated=True)


def _remove_old_runs(cache: Path) -> None:
    runs = [each for each in cache.iterdir() if is_run(each) and len(each.name) == DIGEST_LENGTH]
    runs.sort(key=lambda each: each.stat().st_mtime)
    for folder in runs[:-_MOST_KEPT_RUNS]:
        shutil.rmtree(folder, ignore_errors=True)
