"""Find the operators and types that cannot be meant, such as "Matmul" and "double".

Such a constant matches no row, so without this check the mistake would look like an empty answer.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from functools import cache
from typing import NamedTuple

from pyanalyzer.core.constants import DTYPE, OPERATOR, WrittenConstant
from pyanalyzer.core.format import Format
from pyanalyzer.core.model import Model
from pyanalyzer.core.rulebook import load_rules
from pyanalyzer.datalog.strings import quote
from pyanalyzer.datalog.syntax import Place
from pyanalyzer.util.dtype_names import DTYPE_NAMES, element_of, standard_name
from pyanalyzer.util.messages import suggestion


class Misspelling(NamedTuple):
    """A constant that names nothing."""

    place: Place
    message: str
    is_certain: bool
    """Whether it is another spelling of a known name. Otherwise it may name something that is new to us."""

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


def operators_in(model: Model) -> set[str]:
    """List the operators of a model's nodes."""
    return {op for _, op in model.rows("node_op")}


def misspellings(
    constants: Iterable[WrittenConstant],
    formats: Collection[Format],
    model_operators: Collection[str],
    other_formats: Collection[str] = (),
) -> list[Misspelling]:
    """Check constants against the operator tables of the models' formats, and the operators that they have.

    An operator that one of the `other_formats` lists is taken to be meant for the models of that format.
    """
    found = []
    all_formats = [*(format.name for format in formats), *other_formats]
    for constant in constants:
        if constant.role == DTYPE:
            found.append(_misspelt_dtype(constant))
        elif constant.text not in model_operators and not _is_listed(constant.text, all_formats):
            found.append(_misspelt_operator(constant, formats, model_operators))
    return [each for each in found if each]


def _misspelt_dtype(constant: WrittenConstant) -> Misspelling | None:
    element = element_of(constant.text)
    if element in DTYPE_NAMES:
        return None
    message = f"no type is called {quote(constant.text)}"
    if meant := standard_name(constant.text):
        return Misspelling(constant.place, f"{message} (did you mean {meant!r}?)", is_certain=True)
    hint = suggestion(element, DTYPE_NAMES) or "; types have names such as float32"
    return Misspelling(constant.place, message + hint, is_certain=False)


def _misspelt_operator(
    constant: WrittenConstant, formats: Collection[Format], model_operators: Collection[str]
) -> Misspelling | None:
    op = constant.text
    listed = [each for format in formats for each in listed_operators(format.name) if not each.endswith("*")]
    known = sorted({*model_operators, *listed})
    message = f"no operator is called {quote(op)}"
    if meant := [other for other in known if _plain(op) in _short_forms(other)]:
        meant.sort(key=lambda other: other not in model_operators)
        return Misspelling(constant.place, f"{message} (did you mean {meant[0]!r}?)", is_certain=True)
    if formats and all(format.lists_operator(op) for format in formats):
        return Misspelling(constant.place, message + suggestion(op, known), is_certain=False)
    # Where the tables are not complete, Conv3D is no slip for Conv2D, but Covn2D is.
    if hint := suggestion(op, [other for other in known if _is_slip(op, other)]):
        return Misspelling(constant.place, message + hint, is_certain=False)
    return None


def _is_listed(op: str, formats: Iterable[str]) -> bool:
    overloads = f"{op.rpartition('.')[0]}.*"
    return any(not listed_operators(name).isdisjoint((op, overloads)) for name in formats)


def _plain(op: str) -> str:
    """Drop the case, and each `_` between words. One at the end marks another operator, as in add_."""
    return re.sub(r"(?<=[a-z0-9])_(?=[a-z0-9])", "", op.strip().lower().replace("::", "."))


def _short_forms(op: str) -> set[str]:
    """List how people write an operator: in any case, and a.b.c also without its overload c."""
    whole = _plain(op)
    forms = {whole}
    if whole.count(".") > 1:
        forms.add(whole.rpartition(".")[0])
    return forms


def _is_slip(op: str, other: str) -> bool:
    """Say whether `op` is `other` with its letters mixed up, with one left out, or without its domain."""
    op, other = _plain(op), _plain(other)
    shortened = (other[:i] + other[i + 1 :] for i in range(len(other)) if other[i].isalpha())
    return sorted(op) == sorted(other) or op in other.split(".") or op in shortened


@cache
def listed_operators(operators: str) -> frozenset[str]:
    """List the operators that the built-in tables of a format name. a.b.* stands for all overloads of a.b."""
    program = load_rules(operators)
    return frozenset(
        row[position]
        for name, rows in program.facts.items()
        for position, column in enumerate(program.relations[name].columns)
        if column.name == OPERATOR
        for row in rows
    )
