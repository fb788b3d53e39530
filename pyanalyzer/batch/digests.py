"""Digests of the code and the rules that a part of a run depends on."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, cached_property, lru_cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.batch.job import PROBE
from pyanalyzer.core.analysis import PatternRules
from pyanalyzer.core.rulebook import load_rules, providers_of, schema
from pyanalyzer.core.unknowns import gaps_behind
from pyanalyzer.datalog.printer import show_rule, signature
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.syntax import NUMBER, Column, Relation, Rule
from pyanalyzer.datalog.tables import input_path
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.util.files import read_bytes

DIGEST_LENGTH = 32


def digest(*values: object) -> str:
    """Return a digest of some values, by way of their JSON."""
    return sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:DIGEST_LENGTH]


@cache
def code_digest() -> str:
    """Return a digest of pyanalyzer's source and of the versions of the formats' libraries.

    A version number would not do, since it stays the same between releases.
    """
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    versions = [version(library).encode() for format in FORMATS for library in format.libraries]
    return sha256(b"\0".join([*versions, *map(Path.read_bytes, sources)])).hexdigest()[:DIGEST_LENGTH]


def file_digest(path: str | Path) -> str:
    """Return a digest of a small file. Raises InputError if it cannot be read."""
    return sha256(read_bytes(Path(path))).hexdigest()[:DIGEST_LENGTH]


def rules_for(
    operators: str,
    profile: str,
    paths: Sequence[str],
    sources: Sequence[str],
    probes: tuple[Rule, ...] | None = None,
) -> Rules:
    """Load the rules for one format: with the user's rule `paths`, and the patterns that `sources` name."""
    program = load_rules(operators, profile, paths)
    with_patterns = ANALYSES.pattern_compiler.compile(program, sources, FORMATS, operators, paths)
    without_profile = None
    if profile != "default":
        without_profile = rules_for(operators, "default", paths, sources=())
    return _cached_rules(operators, with_patterns, without_profile, probes)


class Rules:
    """The rules for one format, with its patterns. It says which of them each part of a run depends on."""

    def __init__(
        self,
        operators: str,
        with_patterns: PatternRules,
        without_profile: Rules | None,
        probes: tuple[Rule, ...] | None,
    ) -> None:
        self.operators = operators
        self.program = with_patterns.program
        if probes is not None:
            self.program = self.program.extended([Relation(PROBE, (Column("edit", NUMBER, NUMBER),))], probes)
        self.patterns, self.pattern_files = with_patterns.sources, with_patterns.files
        self._with_patterns = with_patterns
        self._without_profile = without_profile
        self._program_digests: dict[str, str] = {}

    @property
    def pattern_digests(self) -> Mapping[str, str]:
        """For each pattern, a digest of what its compiled rules do not show."""
        return self._with_patterns.digests

    @cached_property
    def uses(self) -> dict[str, set[str]]:
        """For each relation and part, the relations that its rules, or its Python code, read directly."""
        uses = defaultdict(set, {name: set(used) for name, used in self.program.uses.items()})
        computations = {each.name: each for each in ANALYSES.computations}
        for name, provider in providers_of(self.operators).items():
            if provider in computations:
                uses[name].update(computations[provider].reads)
        for name, used in (*self._with_patterns.uses.items(), *ANALYSES.reads.items()):
            uses[name].update(used)
        return uses

    @cached_property
    def users_inputs(self) -> list[tuple[str, Path]]:
        """The files that the user's rules read, each with the relation that it fills."""
        return [
            (each.relation, input_path(each, Path(each.place.file).parent))
            for each in self.program.directives
            if each.action == "input" and each.relation not in schema(self.operators)
        ]

    def internal_name(self, name: str) -> str:
        """Return what the program calls the relation that a user means by `name`."""
        return self.program.aliases.get(name, name)

    def relations_behind(self, part: str) -> set[str]:
        """List the relations that a part depends on, and those that say whether it rests on unknowns."""
        gaps = [gap.relation for gap in gaps_behind(self.program, [part])]
        return reachable(self.uses, [part, *gaps])

    def digest(self, part: str) -> str:
        """Return a digest of the rules, patterns and tables that a part depends on, given its internal name.

        Comments, layout, order and the names of files do not count.
        """
        if part not in self._program_digests:
            self._program_digests[part] = self._program_digest(part)
        digests = [self._program_digests[part]]
        if self.users_inputs:  # these files can change while the program stays the same
            needed = self.relations_behind(part)
            digests += [file_digest(path) for relation, path in self.users_inputs if relation in needed]
        if self._without_profile and _uses_default_profile(part):
            digests.append(self._without_profile.digest(part))
        return digest(digests)

    def _program_digest(self, part: str) -> str:
        program, needed = self.program, self.relations_behind(part)
        rules = sorted(show_rule(rule, str) for rule in program.rules if rule.head.relation in needed)
        relations = [signature(program.relations[name]) for name in sorted(needed & program.relations.keys())]
        inputs = sorted(
            str((each.relation, each.options))
            for each in program.directives
            if each.action == "input" and each.relation in needed
        )
        reads_patterns = not needed.isdisjoint(self._with_patterns.uses)
        return digest(rules, relations, inputs, self.pattern_digests if reads_patterns else None)


_cached_rules = lru_cache(maxsize=16)(Rules)


def _uses_default_profile(part: str) -> bool:
    if part in ANALYSES.data_sets:
        return ANALYSES.data_sets[part].uses_default_profile
    return part in ANALYSES.written_models  # see Analysis.reads_after_edit
