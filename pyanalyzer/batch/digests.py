"""A digest of all that a part of a run depends on, other than the model and its options."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from pyanalyzer.analyses.memory import reads as memory_reads
from pyanalyzer.analyses.patterns import library
from pyanalyzer.analyses.patterns import reads as patterns_reads
from pyanalyzer.analyses.patterns.library import CHOICE
from pyanalyzer.analyses.prune import reads as prune_reads
from pyanalyzer.analyses.registry import COMPUTATIONS
from pyanalyzer.batch.job import MATCHES, PLAN, PROBE, PRUNED, REWRITTEN
from pyanalyzer.core.rulebook import home_of, load_rules, providers_of, schema, search_program
from pyanalyzer.datalog.printer import show_rule, signature
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.syntax import NUMBER, Column, Relation, Rule
from pyanalyzer.datalog.tables import input_path
from pyanalyzer.errors import InputError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.util.files import read_bytes

if TYPE_CHECKING:
    from pyanalyzer.analyses.patterns.compiler import Compiled

# The relations that Python asks for, to work out each of our own parts.
_READS = {
    PLAN: memory_reads.PLAN,
    MATCHES: patterns_reads.MATCH,
    PRUNED: (*prune_reads.EDITS, *memory_reads.REPLAN),
    REWRITTEN: (*patterns_reads.REWRITE, *memory_reads.REPLAN),
}


def digest(*parts: object) -> str:
    return sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


@cache
def code_digest() -> str:
    """Stands for our version, also between releases, and for those of the formats' libraries."""
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    versions = [version(library).encode() for format in FORMATS for library in format.libraries]
    return sha256(b"\0".join([*versions, *map(Path.read_bytes, sources)])).hexdigest()[:32]


def file_digest(path: str | Path) -> str:
    return sha256(read_bytes(Path(path))).hexdigest()[:32]


def rules_for(
    operators: str,
    profile: str,
    paths: Sequence[str],
    sources: Sequence[str],
    probes: tuple[Rule, ...] | None = None,
) -> Rules:
    """Of the patterns that `sources` name, those of other formats are left out."""
    patterns: list[Path] = []
    for source in sources:
        with suppress(InputError):
            files = library.files_of(source, FORMATS, operators, paths)
            patterns += (x for x in files if FORMATS.format_of(x) is FORMATS.named(operators))
    program = load_rules(operators, profile, paths)
    spellings: Sequence[Compiled] = ()
    if patterns:
        from pyanalyzer.analyses.patterns.compiler import Strictness, compiled
        from pyanalyzer.analyses.patterns.reader import read_patterns

        program, spellings, _ = compiled(program, read_patterns(patterns, FORMATS, operators), Strictness())
    safe = None if profile == "default" else rules_for(operators, "default", paths, ())
    choice = file_digest(search_program(home_of(paths), CHOICE)) if patterns else ""
    return _rules(operators, program, tuple(patterns), tuple(spellings), choice, safe, probes)


class Rules:
    """Those for one format, with its patterns. Comments, layout and order play no part in a digest."""

    def __init__(
        self,
        operators: str,
        program: Program,
        patterns: Sequence[Path],
        spellings: Sequence[Compiled],
        choice: str,
        safe: Rules | None,
        probes: tuple[Rule, ...] | None,
    ) -> None:
        probe = Relation(PROBE, (Column("edit", NUMBER, NUMBER),))
        self.program = program if probes is None else program.extended([probe], probes)
        self.operators, self.patterns, self._spellings, self._choice = operators, patterns, spellings, choice
        self._safe, self._written = safe, cache(self._written_digest)

    @cached_property
    def pattern_digests(self) -> dict[str, str]:
        """Of what compiled rules do not show: constants, replacements, and the choice among matches."""
        parts: dict[str, list[object]] = defaultdict(list, {CHOICE: [self._choice]} if self._choice else {})
        for each in self._spellings:
            tensors = [constant.tensor for constant in each.constants.values() if constant.tensor]
            parts[each.pattern.name] += [(tensor.dtype, tensor.shape, tensor.read()) for tensor in tensors]
            parts[each.pattern.name] += [replacement.text for replacement in each.pattern.replacements]
        return {name: digest(each) for name, each in parts.items()}

    def digest(self, *parts: str) -> str:
        return digest(self._written(parts), list(map(file_digest, self._inputs(parts))))

    @cached_property
    def uses(self) -> dict[str, set[str]]:
        """Also what Python derives in order to give a relation, or to work out one of our own parts."""
        uses = defaultdict(set, {name: set(used) for name, used in self.program.uses.items()})
        reads = {each.name: each.reads for each in COMPUTATIONS}
        for name, provider in providers_of(self.operators).items():
            uses[name].update(reads.get(provider, ()))
            if provider == "matcher" and name != "constant_fits":
                uses[name].update(["candidate", *(each.relation for each in self._spellings)])
        for part, relations in _READS.items():
            uses[part].update(relations)
        return uses

    def _written_digest(self, parts: tuple[str, ...]) -> str:
        program, needed = self.program, reachable(self.uses, parts)
        rules = sorted(show_rule(rule, str) for rule in program.rules if rule.head.relation in needed)
        relations = [signature(program.relations[name]) for name in sorted(needed & program.relations.keys())]
        inputs = sorted(
            str((x.relation, x.options))
            for x in program.directives
            if x.action == "input" and x.relation in needed
        )
        patterns = [] if needed.isdisjoint(["candidate", "constant_fits"]) else self.pattern_digests
        # A plan is made without the profile, and checked with it.
        return digest(
            rules, relations, inputs, patterns, PLAN in parts and self._safe and self._safe.digest(PLAN)
        )

    def _inputs(self, parts: Sequence[str]) -> list[Path]:
        """The files that the user's rules read."""
        needed = reachable(self.uses, parts) if self.users_inputs else set()
        return [path for relation, path in self.users_inputs if relation in needed]

    @cached_property
    def users_inputs(self) -> list[tuple[str, Path]]:
        return [
            (each.relation, input_path(each, Path(each.place.file).parent))
            for each in self.program.directives
            if each.action == "input" and each.relation not in schema(self.operators)
        ]


_rules = lru_cache(maxsize=16)(Rules)
