"""Check that a piece of Python still mirrors the rules that it stands in for.

Inference takes about as long as an engine needs just to read a large model, so two relations with a row
per node have a faster copy in Python. A copy is used only while the rules are, word for word, those that
it was written from. After any edit, extension or override, the engine derives the relation.
"""

from __future__ import annotations

from collections.abc import Mapping, Set
from functools import lru_cache

from pyanalyzer.datalog.printer import show_rule
from pyanalyzer.datalog.program import Program


def has_exactly(program: Program, mirrored: Mapping[str, Set[str]]) -> bool:
    """Say whether each relation in `mirrored` is defined by the rules listed there, and by nothing else."""
    return program.inputs.isdisjoint(mirrored) and all(
        _rule_texts(program, relation) == texts for relation, texts in mirrored.items()
    )


@lru_cache(maxsize=32)
def _rule_texts(program: Program, relation: str) -> set[str]:
    return {show_rule(rule) for rule in program.rules if rule.head.relation == relation}
