"""Turn what a user asks for into a job. Whatever is wrong with the request shows before any model is read."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.batch.digests import Rules, code_digest, digest, rules_for
from pyanalyzer.batch.folder import column_name
from pyanalyzer.batch.job import BatchJob
from pyanalyzer.core.analysis import Columns
from pyanalyzer.core.rule_text import is_rule_text
from pyanalyzer.core.rulebook import home_of, load_rules, operator_tables, rule_files
from pyanalyzer.datalog.syntax import BYTES, NUMBER, SYMBOL, Relation, Rule
from pyanalyzer.engines.solver import Solver
from pyanalyzer.errors import InputError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.util.files import PathLike
from pyanalyzer.util.messages import suggestion

_OFTEN_ASKED = ("node_op",)
"""A default run stores these too. They cost little, and save many queries from opening the models."""


def chosen_parts(
    *,
    analyses: Sequence[str],
    relations: Sequence[str],
    write: Sequence[str],
    rules: Sequence[PathLike],
    patterns: Sequence[PathLike],
    profile: str,
) -> list[str]:
    """List the parts of a run, given the options of `batch`. Raises InputError for an unknown name."""
    choices, written_models = ANALYSES.batch_choices, ANALYSES.written_models
    _refuse_unknown("analysis", analyses, choices)
    _refuse_unknown("model to write", write, written_models)
    for name in write:
        if written_models[name].needs_patterns and not patterns:
            raise InputError(f"writing {name} models needs a pattern")
    also_stored: Sequence[str] = ()
    if not (analyses or relations or write or patterns):
        analyses, also_stored = list(choices), _OFTEN_ASKED

    parts = list(relations or _users_relations(profile, rules))
    for name in parts:
        if name in written_models:
            raise InputError(
                f"a run cannot store a relation called {name}, since that names the models of --write {name}"
            )
    if patterns:
        parts += [name for name, data_set in ANALYSES.data_sets.items() if data_set.needs_patterns]
    for name in analyses:
        parts += choices[name]
    return [*parts, *also_stored, *write]


def _refuse_unknown(what: str, chosen: Sequence[str], known: Collection[str]) -> None:
    for name in chosen:
        if name not in known:
            raise InputError(f"unknown {what} {name!r}; choose from {', '.join(known)}")


def _users_relations(profile: str, paths: Sequence[PathLike]) -> list[str]:
    """List the relations that the user's files output, or else all that they derive, by the user's names."""
    if not paths:
        return []
    found: list[str] = []
    for operators in operator_tables():
        program = load_rules(operators, profile, paths)
        names = [each.relation for each in program.directives if each.action == "output"]
        if not names:
            built_in = load_rules(operators, profile, [home_of(paths)]).relations
            for name, relation in program.relations.items():
                is_helper = bool(relation.hints & {"magic", "inline"})  # it may be too large to derive whole
                if name not in built_in and name not in program.inputs and not is_helper:
                    names.append(name)
        users_names = {internal: name for name, internal in program.aliases.items()}
        found += [users_names.get(name, name) for name in names]
    return found


def absolute_rules(source: PathLike) -> str:
    """Make the path of some rules absolute. A text of rules stays as it is."""
    return str(source if is_rule_text(source) else Path(source).absolute())


def table_formats() -> list[str]:
    """List the formats that have operator tables, with the default one first."""
    return sorted(operator_tables(), key=lambda name: name != FORMATS.default.name)


def stored_columns(relation: Relation) -> Columns:
    """Return the columns in which a run stores a relation."""
    return [
        (column_name(column.name), NUMBER if column.kind in (NUMBER, BYTES) else SYMBOL)
        for column in relation.columns
    ]


class BatchRequest:
    """A job, with the rules that the parent process sees for it."""

    def __init__(
        self,
        parts: Sequence[str],
        *,
        rules: Sequence[PathLike],
        patterns: Sequence[PathLike],
        profile: str,
        engine: str,
        probes: Mapping[str, tuple[Rule, ...]] | None = None,
        has_internal_names: bool = False,
    ) -> None:
        Solver(engine)  # refuses an unknown engine
        self._paths = list(map(absolute_rules, rules))
        compiler = ANALYSES.pattern_compiler
        self._sources = [compiler.checked_source(each, FORMATS, self._paths) for each in patterns]
        self._profile, self._probes, self._has_internal_names = profile, probes or {}, has_internal_names
        self._has_users_files = bool(rules or patterns)
        self._rules: dict[str, Rules] = {}
        self._digests: dict[tuple[str, str], str] = {}
        written = [name for name in ANALYSES.written_models if name in parts]
        self.job = BatchJob(
            data_sets={name: self._columns(name) for name in parts if name not in written},
            written=written,
            rules=self._paths,
            patterns=self._sources,
            profile=profile,
            engine=engine,
            code=code_digest(),
            probes=self._probes,
            has_internal_names=has_internal_names,
        )

    def rules(self, operators: str) -> Rules:
        """Return the rules for one format. They are loaded once, so a run notices a later edit."""
        if operators not in self._rules:
            probes = self._probes.get(operators)
            self._rules[operators] = rules_for(operators, self._profile, self._paths, self._sources, probes)
        return self._rules[operators]

    def digest(self, operators: str, part: str) -> str:
        """Return the digest of the rules behind a part, for one format."""
        if (operators, part) not in self._digests:
            rules = self.rules(operators)
            self._digests[operators, part] = rules.digest(self._internal_name(rules, part))
        return self._digests[operators, part]

    def digest_over_formats(self, part: str, formats: Iterable[str]) -> str:
        """Return one digest of the rules behind a part, for several formats."""
        return digest([self.digest(operators, part) for operators in sorted(formats)])

    def files(self) -> list[Path]:
        """List the user's rule files, the tables that those read, and the patterns, for any format."""
        if not self._has_users_files:
            return []
        files = [Path(each) for each in self._paths if not is_rule_text(each)]
        for rules in map(self.rules, operator_tables()):
            # Built-in files are known by relative names, which say nothing of where they are.
            files += filter(Path.is_absolute, rule_files(rules.program))
            files += rules.pattern_files
            files += [path for _, path in rules.users_inputs]
        return files

    def _internal_name(self, rules: Rules, part: str) -> str:
        return part if self._has_internal_names else rules.internal_name(part)

    def _columns(self, part: str) -> Columns:
        if part in ANALYSES.data_sets:
            return ANALYSES.data_sets[part].columns
        return stored_columns(self._relation(part))

    def _relation(self, part: str) -> Relation:
        """Find a relation in the rules of the first format that has it."""
        # Loading takes time, so built-in rules wait until they are needed. A user's may hold a mistake.
        candidates: Iterable[Rules] = map(self.rules, table_formats())
        if self._has_users_files:
            candidates = list(candidates)
        known = list(ANALYSES.data_sets)
        for rules in candidates:
            if relation := rules.program.relations.get(self._internal_name(rules, part)):
                return relation
            known += rules.program.relations
        raise InputError(f"unknown relation {part}{suggestion(part, dict.fromkeys(known))}")
