"""Run a job on clingo.

A stratified program has exactly one answer set, which grounding alone computes.

A `number` is one of clingo's own 32-bit integers at first, since those are fastest. If one does not fit, the
job is run again with `limbs` for every `number` too.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import lru_cache
from typing import Any

from pyanalyzer.datalog.program_slice import Job
from pyanalyzer.datalog.syntax import SYMBOL, Rows, Rule
from pyanalyzer.engines import worker
from pyanalyzer.engines.clingo_hints import RowStatistics
from pyanalyzer.engines.clingo_text import ClingoText
from pyanalyzer.engines.copies import without_copies
from pyanalyzer.engines.cyclic_joins import split_cyclic_joins
from pyanalyzer.engines.limbs import from_limbs
from pyanalyzer.engines.limits import Limits
from pyanalyzer.engines.translation import FAULT, RangeError
from pyanalyzer.errors import InputError
from pyanalyzer.util.replay import ReplayCache

TASK_MODULE = "pyanalyzer.engines.clingo_task"


def run(job: Job, limits: Limits, meanwhile: worker.Meanwhile = None) -> dict[str, Rows]:
    """Derive the outputs of a job. Raises RangeError if a result is undefined or does not fit 64 bits."""
    try:
        return _run(_translated(job), limits, meanwhile)
    except RangeError:
        # Even a division by zero may only follow from the rows that an overflow has dropped.
        return _run(ClingoText(_rewritten(job), has_wide_numbers=True), limits)


def _rewritten(job: Job) -> Job:
    return split_cyclic_joins(without_copies(job))


def _translated(job: Job) -> ClingoText:
    """Translate a job, or give its rows to the translation of an earlier job with the same rules."""
    # Equal rules can stand at different places, which errors name, so the very same objects are required.
    cache = _translations(
        _SameRules(job.rules), tuple(job.kinds.items()), frozenset(job.facts), frozenset(job.outputs)
    )

    def translate(statistics: RowStatistics) -> ClingoText:
        return ClingoText(_rewritten(job), statistics=statistics).with_facts({})

    return cache.result(RowStatistics(job), translate).with_facts(job.facts)


class _SameRules:
    """A key that equals another with the same objects. It keeps them alive, so that no id is used again."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules, self._ids = rules, tuple(map(id, rules))

    def __hash__(self) -> int:
        return hash(self._ids)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _SameRules) and self._ids == other._ids


@lru_cache(maxsize=64)
def _translations(*_key: Hashable) -> ReplayCache[ClingoText]:
    return ReplayCache()


def _run(text: ClingoText, limits: Limits, meanwhile: worker.Meanwhile = None) -> dict[str, Rows]:
    arguments = (text.program(with_tables=True), text.tables, text.needed_symbols())
    shown, made, complaints = worker.call(TASK_MODULE, "evaluate", arguments, limits, meanwhile)
    if complaints:
        raise InputError(f"match: {complaints[0]}")
    if faults := re.findall(rf"{FAULT}\((\d+)\)", shown):
        raise text.fault_error(min(map(int, faults)))
    symbols = [*text.symbols, *made]
    return {
        name: _read_rows(shown, text.names[name], text.job.kinds[name], text.limb_kinds, symbols)
        for name in text.job.outputs
    }


def _read_rows(
    shown: str, name: str, kinds: Sequence[str], limb_kinds: Collection[str], symbols: Sequence[str]
) -> Rows:
    """Parse the rows of one relation from the text of an answer set."""
    if not kinds:
        return [()] if re.search(rf"{name}\b", shown) else []
    cells = ",".join(re.findall(rf"{name}(\([^a-z]*\))", shown)).replace("(", "").replace(")", "")
    if not cells:
        return []
    numbers = map(int, cells.split(","))
    # Every column draws from the same iterator, in turn.
    columns: list[Iterable[Any]] = []
    for kind in kinds:
        if kind in limb_kinds:
            columns.append(map(from_limbs, numbers, numbers, numbers))
        elif kind == SYMBOL:
            columns.append(map(symbols.__getitem__, numbers))
        else:
            columns.append(numbers)
    return list(zip(*columns, strict=False))
