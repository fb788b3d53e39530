"""Compute some parts of a run for one model. This runs in a worker process."""

from __future__ import annotations

import gc
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyarrow import parquet

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.batch.digests import code_digest, rules_for
from pyanalyzer.batch.fingerprints import content_of, hashed, key_of, stamp, stamps_of
from pyanalyzer.batch.folder import storable
from pyanalyzer.batch.job import TYPES, Task
from pyanalyzer.batch.loading import load_for_analyses, reasoner_with_patterns, size_names_of
from pyanalyzer.core.queries import doubt_about
from pyanalyzer.core.reasoner import Answer
from pyanalyzer.core.rulebook import NODE, VALUE, load_rules
from pyanalyzer.datalog.syntax import SYMBOL, Column, Relation, Row
from pyanalyzer.errors import AnalyzerError, InputError, LimitError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.graph import Graph, state_of
from pyanalyzer.util.files import uncompressed_name
from pyanalyzer.util.gc_pause import collector_paused
from pyanalyzer.util.messages import one_line

PartRecord = dict[str, Any]
"""What the ledger keeps of a finished part: whether it `has_file`, and its cells of the summary table."""


def prepare() -> None:
    """Load what every model needs, before the time of the first one starts."""
    FORMATS.default.preload()
    load_rules(FORMATS.default.name)
    gc.freeze()


def work(task: Task, folder: Path) -> dict[str, Any]:
    """Do a task, and return its status and records. Each part's file goes into `folder`, under its name."""
    if task.job.code != code_digest():
        return {"status": "failed", "error": "this worker has another version of pyanalyzer"}
    try:
        _refuse_other_files(task)
        with collector_paused():
            return _ModelWork(task, folder).run()
    except LimitError as error:
        return {"status": "limit", "error": str(error)}
    except (AnalyzerError, OSError) as error:
        return {"status": "failed", "error": one_line(str(error).replace(str(task.path), task.model))}


def side_files(model: Path) -> list[Path]:
    """List the files that a model needs beside its own, such as external weights."""
    return FORMATS.open(model).data_files()


def _refuse_other_files(task: Task) -> None:
    """Raise InputError unless this process sees the files that the parent saw. On a cluster it may not."""
    content = task.content if stamps_of(task.path) == task.stamps else content_of(task.path)
    if key_of(content, task.options) != task.key:
        raise InputError("the model, its schedule or its functions changed, or the worker sees other files")


class _ModelWork:
    """One loaded model, and the folder for its files."""

    def __init__(self, task: Task, folder: Path) -> None:
        self.task, self.folder = task, folder
        job = task.job
        self.model = FORMATS.open(task.path)
        operators = self.model.operators
        self.rules = rules_for(operators, job.profile, job.rules, job.patterns, job.probes.get(operators))
        self.given = load_for_analyses(
            self.model,
            rules=job.rules,
            patterns=self.rules.patterns,
            profile=job.profile,
            engine=job.engine,
            options=task.options,
        )
        self.reasoner = replace(reasoner_with_patterns(self.given), program=self.rules.program)

    def run(self) -> dict[str, Any]:
        # Relations that are asked for together share one run of the engine.
        names = [self._internal_name(part) for part in self.task.parts if part not in ANALYSES.reads]
        self.reasoner.derive(*(name for name in names if name in self.rules.program.relations))
        records = {}
        for part in self.task.parts:
            # The parent compares this digest with that of the rules that it sees.
            records[part] = self._compute(part) | {"rules": self.rules.digest(self._internal_name(part))}
        return {
            "status": "ok",
            "nodes": self.model.count(NODE),
            "operators": self.model.operators,
            "weights": {str(path): stamp(path) for path in set(self.model.data_files())},
            "size_names": size_names_of(self.model, self.task.options).as_json(),
            "parts": records,
        }

    def _internal_name(self, part: str) -> str:
        return part if self.task.job.has_internal_names else self.rules.internal_name(part)

    def _compute(self, part: str) -> PartRecord:
        if part in ANALYSES.written_models:
            return self._save_model(part, ANALYSES.written_models[part].transform(self.given))
        if part in ANALYSES.data_sets:
            computed = ANALYSES.data_sets[part].compute(self.given)
            return {**self._save_rows(part, computed.rows), **computed.figures}
        return self._save_relation(part)

    def _save_relation(self, part: str) -> PartRecord:
        relation = self.rules.program.relations.get(self._internal_name(part))
        if relation is None:  # only another format has it
            return {**self._save_rows(part, ()), "doubt": ""}
        rows = self.reasoner.derive(relation.name)[relation.name]
        record = self._save_rows(part, self.reasoner.named(relation, rows).rows)
        if part in self.task.job.judged:
            has_all_types = relation.name == TYPES and len(rows) == self.model.count(VALUE)
            record["doubt"] = "" if has_all_types else doubt_about(self.reasoner, part)
        for analysis in ANALYSES:
            for figures in analysis.relation_figures:
                if figures.relation == relation.name:
                    record.update(figures.compute(self.given, rows))
        return record

    def _save_rows(self, part: str, rows: Sequence[Row]) -> PartRecord:
        if rows:
            columns = [("model", SYMBOL), *self.task.job.data_sets[part]]
            relation = Relation(part, tuple(Column(name, kind, kind) for name, kind in columns))
            model = storable(self.task.model)
            parquet.write_table(Answer(relation, [(model, *row) for row in rows]).table(), self.folder / part)
        return {"has_file": bool(rows)}

    def _save_model(self, part: str, graph: Graph) -> PartRecord:
        name = uncompressed_name(self.task.path).name
        folder = self.folder / part
        folder.mkdir()
        graph.save(folder / name)
        files = [path for path in folder.rglob("*") if path.is_file()]
        return {
            "has_file": True,
            "name": name,
            "files": {str(path.relative_to(folder)): hashed(path) for path in files},
            f"{part}_nodes": state_of(graph).reasoner.model.count(NODE),
            f"{part}_plan": graph.plan_note,
        }
