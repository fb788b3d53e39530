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

from pyanalyzer.analyses.patterns import library
from pyanalyzer.analyses.patterns.library import CHOICE
from pyanalyzer.analyses.shapes.dispatch import RELATIONS as PICKS
from pyanalyzer.batch.job import MATCHES, PLAN, PROBE, PRUNED, REWRITTEN
from pyanalyzer.core.rulebook import home_of, load_rules, schema
from pyanalyzer.datalog.printer import show_rule, signature
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.syntax import NUMBER, Column, Relation, Rule
from pyanalyzer.datalog.tables import input_path
from pyanalyzer.errors import InputError
from pyanalyzer.util.files import read_bytes

if TYPE_CHECKING:
    from pyanalyzer.analyses.patterns.compiler import Compiled

# The files in logic/ whose relations Python asks for, to work out each of our own parts.
_SOURCES = {
    PLAN: ("planning", "copies", "lifetimes", "in_place", "plans"),
    MATCHES: ("fusion",),
    PRUNED: ("pruning",),
    REWRITTEN: ("fusion", "pruning", "dispatch"),
}


def digest(*parts: object) -> str:
    return sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:32]


@cache
def code_digest() -> str:
    """Stands for our version, also between releases, and for that of onnx, which infers most shapes."""
    sources = sorted(Path(__file__).parent.parent.rglob("*.py"))
    return sha256(b"\0".join([version("onnx").encode(), *map(Path.read_bytes, sources)])).hexdigest()[:32]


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
            patterns += (x for x in library.files_of(source, operators, paths) if library.fits(x, operators))
    program = load_rules(operators, profile, paths)
    spellings: Sequence[Compiled] = ()
    if patterns:
        from pyanalyzer.analyses.patterns.compiler import Strictness, compiled
        from pyanalyzer.analyses.patterns.reader import read_patterns

        program, spellings, _ = compiled(program, read_patterns(patterns, operators), Strictness())
    safe = None if profile == "default" else rules_for(operators, "default", paths, ())
    choice = file_digest(home_of(paths) / CHOICE) if patterns else ""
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
        for name, relation in load_rules(self.operators).relations.items():
            if relation.place.file == "facts/inference.dl":
                uses[name].update(PICKS)
            elif name.startswith("candidate"):
                uses[name].update(["candidate", *(each.relation for each in self._spellings)])
            for part, files in _SOURCES.items():
                uses[part].update([name] * (Path(relation.place.file).stem in files))
        uses["constant_fits"].update(["value_content", "op_constant"])
        uses["memory_neighbour"].add("occupant")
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
