"""From what a user asks for to a job. Whatever is wrong with that shows before any model is read."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path

from pyanalyzer.analyses.patterns import library
from pyanalyzer.batch.digests import code_digest, digest, rules_for
from pyanalyzer.batch.job import ANALYSES, MATCHES, OWN_COLUMNS, PRUNED, REWRITTEN, BatchJob, Columns
from pyanalyzer.core.rulebook import home_of, load_rules, operator_tables, rule_files
from pyanalyzer.datalog.syntax import BYTES, NUMBER, Relation, Rule
from pyanalyzer.engines.solver import Solver
from pyanalyzer.errors import InputError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.util.files import PathLike
from pyanalyzer.util.messages import suggestion


def chosen_parts(
    analyses: Sequence[str],
    relations: Sequence[str],
    write: Sequence[str],
    rules: Sequence[PathLike],
    patterns: Sequence[PathLike],
    profile: str,
) -> list[str]:
    for what, chosen, known in (
        ("analysis", analyses, ANALYSES),
        ("model to write", write, (PRUNED, REWRITTEN)),
    ):
        for name in (name for name in chosen if name not in known):
            raise InputError(f"unknown {what} {name!r}; choose from {', '.join(known)}")
    if REWRITTEN in write and not patterns:
        raise InputError("writing rewritten models needs a pattern")
    analyses = analyses or (() if relations or write or patterns else list(ANALYSES))
    return [
        *(relations or _users_relations(profile, rules)),
        *[MATCHES] * bool(patterns),
        *(name for analysis in analyses for name in ANALYSES[analysis]),
        *write,
    ]


def _users_relations(profile: str, paths: Sequence[PathLike]) -> list[str]:
    """Those that their files output, or else all that they add."""
    found: list[str] = []
    for table in operator_tables() if paths else ():
        program = load_rules(table, profile, paths)
        others = {*load_rules(table, profile, [home_of(paths)]).relations, *program.inputs}
        found += [each.relation for each in program.directives if each.action == "output"] or [
            name
            for name, each in program.relations.items()
            if name not in others and not each.hints & {"magic", "inline"}
        ]
    return found


class BatchRequest:
    def __init__(
        self,
        parts: Sequence[str],
        rules: Sequence[PathLike],
        patterns: Sequence[PathLike],
        profile: str,
        engine: str,
        probes: Mapping[str, tuple[Rule, ...]] | None = None,
    ) -> None:
        Solver(engine)
        paths, extra = [str(Path(each).absolute()) for each in rules], probes or {}
        sources = [
            str(Path(each).absolute() if Path(each).exists() and each != library.ALL else each)
            for each in patterns
        ]
        for source in sources:
            library.files_of(source, FORMATS, FORMATS.default.name, paths)
        self._has_users_files = bool(paths or sources)
        self.rules = cache(lambda table: rules_for(table, profile, paths, sources, extra.get(table)))
        self.digest = cache(lambda table, part: self.rules(table).digest(part))
        written = [name for name in (PRUNED, REWRITTEN) if name in parts]
        data_sets = {
            name: OWN_COLUMNS.get(name) or self._columns(name) for name in parts if name not in written
        }
        self.job = BatchJob(data_sets, written, paths, sources, profile, engine, code_digest(), extra)

    def _columns(self, name: str) -> Columns:
        known: dict[str, Relation] = {}
        # Loading a format's rules takes time, so ours wait until a model needs them.
        for table in sorted(operator_tables(), key=lambda table: table != FORMATS.default.name):
            if name not in known or self._has_users_files:
                known = {**self.rules(table).program.relations, **known}
        if name not in known:
            raise InputError(f"unknown relation {name}{suggestion(name, [*known, *OWN_COLUMNS])}")
        return [
            (column + "_" * (column.lower() == "model"), "number" if kind in (NUMBER, BYTES) else "symbol")
            for column, _, kind in known[name].columns
        ]

    def files(self) -> list[Path]:
        """The user's rules, the tables that those read, and the patterns, for any format."""
        if not self._has_users_files:
            return []
        files = list(map(Path, self.job.rules))
        for rules in map(self.rules, operator_tables()):
            # Our own files are known by relative names, which say nothing of where they are.
            files += filter(Path.is_absolute, rule_files(rules.program))
            files += [*rules.patterns, *(path for _, path in rules.users_inputs)]
        return files

    def digests(self, part: str, tables: Iterable[str]) -> str:
        return digest([self.digest(table, part) for table in sorted(tables)])
