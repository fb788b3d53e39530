"""Decide which rows hold whatever the unknown sizes and types turn out to be, and which are undecided.

The table `may_lack_rows` in facts/unknowns.dl names the *gaps*: the relations that list what is unknown.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.datalog.doubts import DoubtTable, with_doubts
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.datalog.syntax import SYMBOL, Row, Rows
from pyanalyzer.errors import InputError
from pyanalyzer.util.messages import counted


class Gap(NamedTuple):
    """A relation that lists the rows which another one lacks."""

    relation: str
    table: DoubtTable


class Decision(NamedTuple):
    """The rows of one relation, with ids."""

    sure: Rows
    undecided: Mapping[Row, Sequence[str]]
    """Each row that may hold, with None for an unknown cell, and the causes of the doubt."""


def gaps_behind(program: Program, relations: Sequence[str]) -> list[Gap]:
    """List the gaps of all the relations that `relations` depend on."""
    settled = _settled_relations(program)
    uses = {name: used for name, used in program.uses.items() if name not in settled}
    needed = reachable(uses, relations)
    return [
        _gap(program, name, gap) for name, gap in program.facts.get("may_lack_rows", ()) if name in needed
    ]


def decide(reasoner: Reasoner, relations: Sequence[str]) -> dict[str, Decision]:
    """Derive the sure rows and the undecided rows of some relations."""
    doubting, tables = _doubting_reasoner(reasoner, relations)
    rows = doubting.derive(*relations, *(table.name for table in tables))
    decisions = {}
    for name in relations:
        undecided = _undecided_rows(
            reasoner.program, [each for each in tables if each.relation == name], rows
        )
        decisions[name] = Decision(rows[name], undecided)
    return decisions


def causes_of_doubt(reasoner: Reasoner, relation: str) -> list[str]:
    """List why rows of a relation are undecided, with the commonest cause first."""
    doubting, tables = _doubting_reasoner(reasoner, [relation])
    counts: dict[str, int] = defaultdict(int)
    for rows in doubting.derive(*(table.name for table in tables)).values():
        for row in rows:
            counts[row[-1]] += 1
    return sorted(counts, key=lambda cause: (-counts[cause], cause))


def advice_for(reasoner: Reasoner) -> dict[str, str]:
    """Return what the user can do about each cause that inference knows of."""
    return dict(reasoner.rows("cause_advice"))


def with_advice(cause: str, advice: Mapping[str, str]) -> str:
    """Add to a cause what can be done about it, if that is known."""
    return f"{cause}; {advice[cause]}" if cause in advice else cause


def first_of_causes(causes: Sequence[str]) -> str:
    """Give the first cause, and count the others."""
    first, *others = causes
    return f"{first} (and {counted(len(others), 'more cause')})" if others else first


def _settled_relations(program: Program) -> set[str]:
    """List the relations whose rules say what is unknown, or allow for it."""
    gaps = [gap for _, gap in program.facts.get("may_lack_rows", ())]
    allowing = [name for (name,) in program.facts.get("allows_for_unknowns", ())]
    return reachable(program.uses, [*gaps, *allowing])


def _gap(program: Program, name: str, gap: str) -> Gap:
    """Match the columns of a gap with those of its relation. A user's rules can state a gap too."""
    listing = program.relation(gap)
    columns = program.relations[name].columns
    given = [(each.name, each.kind) for each in listing.columns[:-1]]
    cells = {(each.name, each.kind): position for position, each in enumerate(columns)}
    bounds = {(f"most_{column}", kind): position for (column, kind), position in cells.items()}
    expected = [column for column in (*cells, *bounds) if column in given]
    if given != expected or listing.kinds[-1:] != (SYMBOL,):
        raise InputError(
            f"{listing.place}: {gap} lists the rows that {name} lacks, so it needs some columns of "
            "that relation, in their order, and then a symbol for the cause"
        )
    known = tuple(cells[column] for column in given if column in cells)
    bounded = tuple(bounds[column] for column in given if column not in cells)
    return Gap(listing.name, DoubtTable(name, known, bounded))


def _doubting_reasoner(reasoner: Reasoner, relations: Sequence[str]) -> tuple[Reasoner, list[DoubtTable]]:
    """Return a reasoner that derives only sure rows, and the tables of doubtful rows of `relations`."""
    program = reasoner.program
    gaps = gaps_behind(program, relations)
    gap_rows = reasoner.derive(*dict.fromkeys(gap.relation for gap in gaps))
    lacking: dict[DoubtTable, list[Row]] = defaultdict(list)
    for gap in gaps:
        if gap_rows[gap.relation]:
            lacking[gap.table] += gap_rows[gap.relation]
    if not lacking:
        return reasoner, []
    rewritten = with_doubts(program, relations, list(lacking), _settled_relations(program))
    given = {**reasoner.given, **{table.name: rows for table, rows in lacking.items()}}
    tables = [table for name in relations for table in rewritten.tables.get(name, ())]
    return replace(reasoner, program=rewritten.program, given=given), tables


def _undecided_rows(
    program: Program, tables: Sequence[DoubtTable], rows: Mapping[str, Rows]
) -> dict[Row, list[str]]:
    """Join the tables of one relation into rows of its full width."""
    causes: dict[Row, list[str]] = defaultdict(list)
    for table in tables:
        width = len(program.relations[table.relation].columns)
        for *cells_and_bounds, cause in sorted(rows[table.name]):
            cells = dict(zip(table.known, cells_and_bounds, strict=False))
            causes[tuple(map(cells.get, range(width)))].append(cause)
    return {row: list(dict.fromkeys(found)) for row, found in causes.items()}
