"""Find the constants that cannot be meant for any of many models."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from pyanalyzer.core.constants import OPERATOR, WrittenConstant, written_constants, written_names
from pyanalyzer.core.misspellings import Misspelling, listed_operators, misspellings, operators_in
from pyanalyzer.core.reasoner import Reasoner
from pyanalyzer.errors import InputError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.util.messages import suggestion


class ModelSpelling(NamedTuple):
    """What one model has to say of the constants in some rules."""

    format: str
    constants: Sequence[WrittenConstant]
    operators: set[str]
    absent_names: Mapping[WrittenConstant, str]
    """Each name that the model lacks, with a suggestion for it."""


def spelling_in(reasoner: Reasoner, relations: Sequence[str]) -> ModelSpelling:
    """Look up in one model the constants that the user's rules behind `relations` have."""
    model, absent_names = reasoner.model, {}
    for name in written_names(reasoner.program, relations):
        try:
            model.id_of(name.role, name.text)
        except InputError:
            absent_names[name] = suggestion(name.text, model.names(name.role))
    constants = written_constants(reasoner.program, relations)
    return ModelSpelling(
        model.operators, constants, operators_in(model) if constants else set(), absent_names
    )


@dataclass
class SpellingCheck:
    """Gathers what the models say. A constant is fine if it fits any one of them."""

    formats: set[str] = field(default_factory=set)
    constants: dict[WrittenConstant, None] = field(default_factory=dict)
    operators: set[str] = field(default_factory=set)
    absent_names: dict[WrittenConstant, str] = field(default_factory=dict)

    def add(self, model: ModelSpelling) -> None:
        """Take one more model into account."""
        earlier = self.absent_names if self.formats else model.absent_names
        self.absent_names = {
            name: hint or model.absent_names[name]
            for name, hint in earlier.items()
            if name in model.absent_names
        }
        self.formats.add(model.format)
        self.constants.update(dict.fromkeys(model.constants))
        self.operators |= model.operators

    def misspellings(self, other_formats: Collection[str] = ()) -> list[Misspelling]:
        """List what fits no model. An operator that one of the `other_formats` lists is let pass."""
        formats = [FORMATS.named(name) for name in sorted(self.formats)]
        found = misspellings(self.constants, formats, self.operators, other_formats)
        if not found:
            found += self._meant_for_another_format(other_formats)
        for name, hint in self.absent_names.items():
            message = f"no model has a {name.role.lower()} called {name.text!r}{hint}"
            found.append(Misspelling(name.place, message, is_certain=True))
        return found

    def _meant_for_another_format(self, other_formats: Collection[str]) -> list[Misspelling]:
        """Notice rules whose operators all belong to other formats, since they match nothing here."""
        written = [each for each in self.constants if each.role == OPERATOR]
        own = self.operators.union(*map(listed_operators, self.formats))
        if not written or not other_formats or any(each.text in own for each in written):
            return []
        foreign = frozenset().union(*map(listed_operators, other_formats))
        if not all(each.text in foreign for each in written):
            return []
        titles = " or ".join(FORMATS.named(name).title for name in sorted(self.formats))
        message = f"the rules name only operators of other formats than {titles}, such as {written[0].text!r}"
        return [Misspelling(written[0].place, message, is_certain=False)]
