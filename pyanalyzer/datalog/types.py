"""Resolve the declared types of a program to kinds, and say which types can share a value."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from pyanalyzer.datalog import subset
from pyanalyzer.datalog.syntax import BYTES, NOWHERE, NUMBER, SYMBOL, Place, TypeDeclaration
from pyanalyzer.util.files import MOST_NESTING
from pyanalyzer.util.messages import suggestion


class Types:
    """The types of a program. `named` maps each type whose ids have names to the relation of those names."""

    def __init__(self, declarations: Iterable[TypeDeclaration], named: Mapping[str, str]) -> None:
        self.named, self.declarations = named, list(declarations)
        self._declared: dict[str, TypeDeclaration] = {}
        for new in self.declarations:
            old = self._declared.setdefault(new.name, new)
            is_repeat = old.members == new.members and old.is_subtype == new.is_subtype
            if new.name in (NUMBER, SYMBOL) or not is_repeat:
                raise new.place.error(f"the type {new.name} is already declared")
        self._declared.setdefault(BYTES, TypeDeclaration(BYTES, (NUMBER,), is_subtype=True, place=NOWHERE))
        self._kinds = {NUMBER: NUMBER, SYMBOL: SYMBOL}
        self._ancestors: dict[str, set[str]] = {NUMBER: {NUMBER}, SYMBOL: {SYMBOL}}
        self._members: dict[str, set[str]] = {NUMBER: {NUMBER}, SYMBOL: {SYMBOL}}
        for name, declaration in self._declared.items():
            self.kind(name, declaration.place)

    def kind(self, name: str, place: Place, _resolving: tuple[str, ...] = ()) -> str:
        """Return the kind in which a type is stored. Raises InputError, at `place`, for a bad type."""
        if name in self._kinds:
            return self._kinds[name]
        if name in ("float", "unsigned"):
            raise place.error(subset.refusal("floats" if name == "float" else "unsigned numbers", name))
        if name not in self._declared:
            raise place.error(f"unknown type {name}{suggestion(name, [*self._declared, NUMBER, SYMBOL])}")
        if name in _resolving:
            raise place.error(f"the type {name} is defined by itself")
        if len(_resolving) > MOST_NESTING:
            raise place.error(f"the type {_resolving[0]} is defined through more than {MOST_NESTING} others")
        declaration = self._declared[name]
        members, place = declaration.members, declaration.place
        kinds = {self.kind(member, place, (*_resolving, name)) for member in members}
        if len(kinds) > 1:
            raise place.error(f"a union cannot mix {' and '.join(sorted(kinds))}")
        kind = kinds.pop()
        self._kinds[name] = name if kind == NUMBER and (name == BYTES or name in self.named) else kind
        self._members[name] = set().union(*(self._members[member] for member in members))
        if declaration.is_subtype:
            self._ancestors[name] = {name}.union(*(self._ancestors[m] for m in self._members[name]))
            self._members[name] = {name}
        return self._kinds[name]

    def overlap(self, one: str, other: str) -> bool:
        """Say whether a value can be of both types."""
        return any(
            a in self._ancestors[b] or b in self._ancestors[a]
            for a in self._members[one]
            for b in self._members[other]
        )
