"""From what a user asks for to a job. Whatever is wrong with that shows before any model is read."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from pyanalyzer.batch.digests import code_digest, digest, rules_for
from pyanalyzer.batch.job import ANALYSES, MATCHES, OWN_COLUMNS, PRUNED, REWRITTEN, Columns, Job
from pyanalyzer.datalog.syntax import BYTES, NUMBER, Relation
from pyanalyzer.engines.solving import Solver
from pyanalyzer.errors import InputError, suggestion
from pyanalyzer.files import PathLike
from pyanalyzer.patterns import finding
from pyanalyzer.rulebook import home_of, load_rules, operator_tables


class Request:
    def __init__(
        self,
        analyses: Sequence[str] = (),
        relations: Sequence[str] = (),
        rules: Sequence[PathLike] = (),
        patterns: Sequence[PathLike] = (),
        write: Sequence[str] = (),
        profile: str = "default",
        engine: str = "auto",
    ) -> None:
        Solver(engine)
        for what, chosen, known in (
            ("analysis", analyses, ANALYSES),
            ("model to write", write, (PRUNED, REWRITTEN)),
        ):
            for name in (name for name in chosen if name not in known):
                raise InputError(f"unknown {what} {name!r}; choose from {', '.join(known)}")
        if REWRITTEN in write and not patterns:
            raise InputError("writing rewritten models needs a pattern")
        paths = [str(Path(each).absolute()) for each in rules]
        sources = [
            str(Path(each).absolute()) if Path(each).exists() and each != "all" else str(each)
            for each in patterns
        ]
        self.rules = cache(lambda operators: rules_for(operators, profile, paths, sources))
        self.digest = cache(lambda operators, part: self.rules(operators).digest(part))
        self._tables = operator_tables()
        names = [
            *relations,
            *(() if relations else self._users_relations(profile, paths)),
            *[MATCHES] * bool(patterns),
        ]
        for source in sources:
            finding.files_of(source, "onnx", paths)
        analyses = analyses or (() if relations or write or patterns else list(ANALYSES))
        names += [name for analysis in analyses for name in ANALYSES[analysis]]
        data_sets = {name: OWN_COLUMNS.get(name) or self._columns(name) for name in names}
        self.job = Job(data_sets, list(dict.fromkeys(write)), paths, sources, profile, engine, code_digest())

    def _users_relations(self, profile: str, paths: Sequence[str]) -> list[str]:
        """Those that their files output, or else all that they add."""
        found: list[str] = []
        for table in self._tables if paths else ():
            program, ours = (
                load_rules(table, profile, paths),
                load_rules(table, profile, [home_of(paths)]).relations,
            )
            outputs = [each.relation for each in program.directives if each.action == "output"]
            added = [
                name
                for name, each in program.relations.items()
                if name not in ours and not each.hints & {"magic", "inline"}
            ]
            found += outputs or [name for name in added if name not in program.inputs]
        return found

    def _columns(self, name: str) -> Columns:
        known: dict[str, Relation] = {}
        for table in self._tables:
            known |= self.rules(table).program.relations
        if name not in known or name in (PRUNED, REWRITTEN):
            raise InputError(f"unknown relation {name}{suggestion(name, [*known, *OWN_COLUMNS])}")
        return [
            (column + "_" * (column.lower() == "model"), "number" if kind in (NUMBER, BYTES) else "symbol")
            for column, _, kind in known[name].columns
        ]

    def digests(self, part: str) -> str:
        return digest([self.digest(table, part) for table in self._tables])
