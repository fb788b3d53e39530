"""Load one model and put a question to it. This runs in a worker process."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from pyanalyzer.batch.digests import code_digest, rules_for
from pyanalyzer.batch.fingerprints import content_of
from pyanalyzer.batch.loading import load_for_analyses, reasoner_with_patterns, size_names_of
from pyanalyzer.batch.sources import ModelSource
from pyanalyzer.batch.visits import Question, Visit
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.errors import AnalyzerError, InputError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.util.gc_pause import collector_paused
from pyanalyzer.util.messages import one_line


def visit(source: ModelSource, question: Question, engine: str, code: str) -> Visit:
    """Return the result of a question, or what kept the model from answering it."""
    if code != code_digest():
        return Visit(error="this worker has another version of pyanalyzer")
    try:
        with collector_paused():
            return _ask(source, question, engine)
    except (AnalyzerError, OSError) as error:
        return Visit(error=one_line(str(error).replace(str(source.path), source.name)))


def _ask(source: ModelSource, question: Question, engine: str) -> Visit:
    if source.content is not None:
        if not source.path.exists():
            raise InputError("the model is no longer where the run found it")
        if content_of(source.path) != source.content:
            raise InputError("the model has changed since the run; repeat its batch command")
    model = FORMATS.open(source.path)
    rules = source.rules
    compiled = rules_for(model.operators, rules.profile, rules.rules, rules.patterns)
    given = load_for_analyses(
        model,
        rules=rules.rules,
        patterns=compiled.patterns,
        profile=rules.profile,
        engine=engine,
        options=source.options,
    )
    strict = reasoner_with_patterns(given)
    reasoner = _ReasonerAmongMany(model, compiled.program, strict.solver, strict.given, strict.providers)
    return Visit(question(reasoner), size_names=size_names_of(model, source.options))


@dataclass(frozen=True)
class _ReasonerAmongMany(Reasoner):
    """A reasoner for rules about many models. A name that this model lacks gets an id that no fact has."""

    absent_names: dict[str, list[str]] = field(default_factory=dict)

    def names(self, kind: str) -> Sequence[str]:
        if kind not in self.absent_names:
            return self.model.names(kind)
        return [*self.model.names(kind), *self.absent_names[kind]]

    def id_of(self, kind: str, name: str) -> int:
        if name not in self.absent_names.get(kind, ()):
            try:
                return self.model.id_of(kind, name)
            except InputError:
                if self._is_ambiguous(kind, name):
                    raise
            self.absent_names.setdefault(kind, []).append(name)
        return self.model.count(kind) + self.absent_names[kind].index(name)

    def _is_ambiguous(self, kind: str, name: str) -> bool:
        names = enumerate(self.model.names(kind))
        return any(each.endswith(f"/{name}") and self.model.is_inner(kind, id) for id, each in names)
