"""Work out some parts for one model. This runs in a worker process."""

from __future__ import annotations

import gc
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pyarrow import parquet

from pyanalyzer.analyses.shapes.results import shape_report
from pyanalyzer.batch.digests import code_digest, rules_for
from pyanalyzer.batch.folder import storable
from pyanalyzer.batch.inventory import hashed
from pyanalyzer.batch.job import MATCHES, PLAN, PRUNED, REWRITTEN, Task
from pyanalyzer.batch.ledger import content_of, stamp, stamps_of
from pyanalyzer.batch.runner import key_of
from pyanalyzer.core.model import Model
from pyanalyzer.core.reasoner import Answer
from pyanalyzer.core.rulebook import NODE, VALUE, load_rules
from pyanalyzer.datalog.syntax import SYMBOL, Column, Relation, Row
from pyanalyzer.errors import AnalyzerError, InputError, LimitError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.graph import Graph, load
from pyanalyzer.util.files import uncompressed_name
from pyanalyzer.util.gc_pause import collector_paused
from pyanalyzer.util.messages import one_line

Figures = dict[str, Any]


def prepare() -> None:
    """Done before a model's time starts."""
    FORMATS.default.preload()
    load_rules(FORMATS.default.name)
    gc.freeze()


def work(task: Task, folder: Path) -> dict[str, Any]:
    """The files go into `folder`, each under the name of its part."""
    if task.job.code != code_digest():
        return {"status": "failed", "error": "this worker has another version of pyanalyzer"}
    try:
        _refuse_other_files(task)
        with collector_paused():
            return _Work(task, folder).run()
    except LimitError as error:
        return {"status": "limit", "error": str(error)}
    except (AnalyzerError, OSError) as error:
        return {"status": "failed", "error": one_line(str(error).replace(str(task.path), task.model))}


def _refuse_other_files(task: Task) -> None:
    """On a cluster, the same path may lead to another file."""
    content = task.content if stamps_of(task.path) == task.stamps else content_of(task.path)
    if key_of(content, dict(task.options)) != task.key:
        raise InputError("the model, its schedule or its functions changed, or the worker sees other files")


def side_files(model: Path) -> list[Path]:
    return FORMATS.open(model).data_files()


class _Work:
    def __init__(self, task: Task, folder: Path) -> None:
        self.task, self.job, self.folder = task, task.job, folder
        job, model = task.job, FORMATS.open(task.path)
        self.rules = rules_for(
            model.operators, job.profile, job.rules, job.patterns, job.probes.get(model.operators)
        )
        self.patterns, self.options = self.rules.patterns, task.options
        self.graph = loaded(model, job.rules, job.profile, job.engine, task.options)
        self.reasoner = replace(self.graph.with_patterns(self.patterns), program=self.rules.program)

    def run(self) -> dict[str, Any]:
        model, known = self.reasoner.model, self.reasoner.program.relations
        own = {PLAN: self.plan, MATCHES: self.matches, PRUNED: self.pruned, REWRITTEN: self.rewritten}
        derived = self.reasoner.derive(*(x for x in self.task.parts if x in known and x not in own))
        parts = {}
        for part in self.task.parts:
            if part in own:
                parts[part] = own[part]()
            else:
                parts[part] = self.save(
                    part, self.reasoner.named(known[part], derived[part]).rows if part in known else ()
                )
        if "dead_node" in parts:
            parts["dead_node"]["dead_nodes"] = len(derived["dead_node"])
        if "value_shape" in parts:
            report = shape_report(self.graph.session)
            parts["value_shape"]["shape_coverage"] = report["known"] / max(report["values"], 1)
        return {
            "status": "ok",
            "nodes": model.count(NODE),
            "operators": model.operators,
            "weights": {str(path): stamp(path) for path in set(model.data_files())},
            # The parent compares these digests with those of the rules that it sees.
            "parts": {part: figures | {"rules": self.rules.digest(part)} for part, figures in parts.items()},
        }

    def save(self, part: str, rows: Sequence[Row], **figures: Any) -> Figures:
        if rows:
            model, columns = storable(self.task.model), [("model", SYMBOL), *self.job.data_sets[part]]
            relation = Relation(part, tuple(Column(name, kind, kind) for name, kind in columns))
            parquet.write_table(Answer(relation, [(model, *row) for row in rows]).table(), self.folder / part)
        return {"has_file": bool(rows), **figures}

    def plan(self) -> Figures:
        """A size that is unknown is no fault of the model."""
        try:
            plan = self.graph.plan(time_limit=self.options.get("time_limit"))
        except InputError as error:
            return self.save(PLAN, (), no_arena_reason=str(error))
        return self.save(PLAN, plan.tensors, arena_bytes=plan.arena_bytes)

    def matches(self) -> Figures:
        if not self.patterns:
            return self.save(MATCHES, (), matches=0)
        found = self.graph.match(self.patterns)
        rows = [(each.pattern, each.root, each.reason) for each in (*found, *found.blocked)]
        return self.save(MATCHES, rows, matches=len(found))

    def pruned(self) -> Figures:
        return self.written(PRUNED, self.graph.prune())

    def rewritten(self) -> Figures:
        graph = (
            self.graph.rewrite(self.patterns, opset=self.options.get("opset"))
            if self.patterns
            else self.graph
        )
        return self.written(REWRITTEN, graph)

    def written(self, part: str, graph: Graph) -> Figures:
        name = uncompressed_name(self.task.path).name
        folder = self.folder / part
        folder.mkdir()
        graph.save(folder / name)
        files = {str(each.relative_to(folder)): hashed(each) for each in folder.rglob("*") if each.is_file()}
        return {
            "has_file": True,
            "name": name,
            "files": files,
            f"{part}_nodes": graph.reasoner.model.count(NODE),
            f"{part}_plan": graph.plan_note,
        }


def loaded(
    model: Model, rules: Sequence[str], profile: str, engine: str, options: Mapping[str, Any]
) -> Graph:
    own = {key: value for key, value in options.items() if key not in ("opset", "time_limit")}
    return load(model, rules=rules, profile=profile, engine=engine, **_applying(model, own))


def _applying(model: Model, options: dict[str, Any]) -> dict[str, Any]:
    """Sizes are given for a whole zoo, so one that this model has no use for is left out."""
    dims = set(model.dim_names()) if options.get("dims") or options.get("bounds") else set()
    values = set(model.names(VALUE)) if options.get("shapes") or options.get("bounds") else set()
    tests: dict[str, Callable[[str], bool]] = {
        "dims": dims.__contains__,
        "shapes": values.__contains__,
        "bounds": lambda name: name in dims or name in values or name.rpartition("[")[0] in values,
    }
    return options | {
        key: {name: size for name, size in options[key].items() if test(name)}
        for key, test in tests.items()
        if key in options
    }
