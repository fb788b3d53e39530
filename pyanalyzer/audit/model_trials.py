"""Try the edits of an audit on the user's models."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.audit import comparison as worker_module
from pyanalyzer.audit.comparison import AuditedModel, BlamedRows, ModelComparison
from pyanalyzer.audit.edit_list import EditList
from pyanalyzer.audit.findings import Findings, ModelChange, Proofs, RewriteChange, RowChange
from pyanalyzer.audit.gaps import Gap, failure_gap
from pyanalyzer.audit.prefilter import Prefilter, ShortlistedModel, Zoo
from pyanalyzer.batch.runner import largest_first
from pyanalyzer.batch.worker_pool import limits_of, pool
from pyanalyzer.errors import AnalyzerError, InputError

_MOST_PROOFS = 3


def try_on_models(edits: EditList, zoo: Zoo, engine: str, findings: Findings) -> set[Path]:
    """Add to `findings` what the edits do to the models. Returns the side files that the models need."""
    zoo.config.common["keep_going"] = True
    for option in ANALYSES.options.values():
        if option.in_audits is not None:
            zoo.config.common[option.name] = option.in_audits
    shortlist = Prefilter(edits.differences, edits.numbers, engine).shortlist(zoo)
    edits.coverage.exercised |= shortlist.exercised
    for model, gap in shortlist.gaps.items():
        _add_gap(edits, findings, model, gap)

    audited = {
        model: AuditedModel(
            source=Path(model).absolute(),
            options=zoo.config.options(model),
            old=edits.old,
            new=edits.new,
            engine=engine,
            known_metrics=shortlist.suspects[model].metrics,
        )
        for model in largest_first(shortlist.suspects)
    }
    zoo.progress.total += len(audited)
    comparisons, changes = {}, []
    for model, comparison in zip(audited, zoo.workers.executor.map(_compared, audited.values()), strict=True):
        comparisons[model] = comparison
        change = record_comparison(edits, findings, model, comparison)
        change.rewrites += _changes_of_rows_only(shortlist.suspects[model], comparison)
        if change.is_changed or change.new_error:
            changes.append(change)
        zoo.progress.count(worked=True)
    # The report is cut short, so the risky models come first.
    findings.changes = sorted(changes, key=lambda each: (not each.is_risky, each.model))
    findings.proofs = list(_proofs(edits, zoo, audited, comparisons))
    return shortlist.side_files


def record_comparison(
    edits: EditList, findings: Findings, model: str, comparison: ModelComparison
) -> ModelChange:
    """Note a comparison's gaps and the edits that it exercised, and return it in the terms of the report."""
    rows = [
        RowChange(
            relation=edits.names.relation(each.relation),
            columns=each.columns,
            meaning=each.meaning,
            direction=each.direction,
            count=each.count,
            rows=each.rows,
            edits=sorted(edits.numbers[key] for key in each.edits),
            is_risky=each.is_risky,
            is_complete=each.is_complete,
        )
        for each in comparison.rows
    ]
    edits.coverage.add_changes({number for each in rows for number in each.edits}, comparison.watched)
    for gap in comparison.gaps:
        _add_gap(edits, findings, model, gap)
    old_error, new_error = comparison.old_error, comparison.new_error
    if error := old_error or new_error:
        _add_gap(edits, findings, model, failure_gap(InputError(error)))
    return ModelChange(
        model=model,
        rows=rows,
        rewrites=list(comparison.metrics),
        old_error=old_error and edits.old.shown(old_error),
        new_error=new_error and edits.new.shown(new_error),
    )


def _add_gap(edits: EditList, findings: Findings, model: str, gap: Gap) -> None:
    cause = edits.new.shown(edits.old.shown(gap.cause))
    findings.unsettled.append(replace(gap, cause=cause, model=model))


def _changes_of_rows_only(suspect: ShortlistedModel, comparison: ModelComparison) -> list[RewriteChange]:
    """Report each data set that differs although its metric does not."""
    reported = {each.what for each in comparison.metrics}
    return [
        RewriteChange(stored.rows_only_name, old=None, new=None, is_risky=False)
        for name, stored in suspect.other_rows.items()
        if name not in reported
    ]


def _proofs(
    edits: EditList, zoo: Zoo, audited: Mapping[str, AuditedModel], comparisons: Mapping[str, ModelComparison]
) -> Iterator[Proofs]:
    """Explain one row for each set of edits that is to blame.

    It is taken from the smallest model, and if possible from a relation that was itself edited.
    """
    edited = edits.edited_relations
    samples: dict[tuple[str, ...], tuple[str, BlamedRows]] = {}
    for model in sorted(comparisons, key=lambda model: (comparisons[model].nodes, model)):
        changed = comparisons[model].rows
        for rows in sorted(changed, key=lambda each: (each.relation not in edited, not each.is_risky)):
            samples.setdefault(tuple(rows.edits), (model, rows))
    futures = []
    for model, rows in list(samples.values())[:_MOST_PROOFS]:
        future = zoo.workers.executor.submit(
            _in_worker, "explain", audited[model], rows.relation, rows.rows[0]
        )
        futures.append((model, future))
    for model, future in futures:
        if not isinstance(future.exception(), AnalyzerError):
            atom, old, new = map(edits.names.in_text, future.result())
            yield Proofs(model, atom, edits.old.shown(old), edits.new.shown(new))


def _in_worker(function: str, audited: AuditedModel, *arguments: object) -> Any:
    """Call a function of comparison.py in a worker process, under the model's limits."""
    with pool.worker() as worker:
        return worker.ask(worker_module.__name__, function, (audited, *arguments), limits_of(audited.options))


def _compared(audited: AuditedModel) -> ModelComparison:
    try:
        comparison: ModelComparison = _in_worker("compare", audited)
    except AnalyzerError as error:
        return ModelComparison(gaps=[failure_gap(error)])
    return comparison
