"""Notice a dim, a shape or a bound that is given for many models, and that none of them has."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from pyanalyzer.util.messages import suggestion

SIZE_OPTIONS = {"dims": "a dim", "shapes": "an input", "bounds": "a dim or a value"}
"""The options that give sizes, each with what its keys name."""


class SizeNames(NamedTuple):
    """What some models make of the sizes that they were given."""

    used: frozenset[tuple[str, str]] = frozenset()
    """Each option and key that applied to one of them."""
    known: frozenset[str] = frozenset()
    """The names of their dims and inputs."""

    def joined(self, other: SizeNames) -> SizeNames:
        return SizeNames(self.used | other.used, self.known | other.known)

    def as_json(self) -> dict[str, Any]:
        return {"used": sorted(self.used), "known": sorted(self.known)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> SizeNames:
        return cls(frozenset(map(tuple, data["used"])), frozenset(data["known"]))


def warn_of_unused_sizes(
    all_options: Iterable[Mapping[str, Any]], names: SizeNames, *, has_failures: bool
) -> None:
    """Warn of each size that applied to no model, since its name is probably misspelt."""
    given = {
        (key, name): size
        for options in all_options
        for key in SIZE_OPTIONS
        for name, size in options.get(key, {}).items()
    }
    no_model = "no model that was analysed" if has_failures else "no model"
    for key, name in sorted(given.keys() - names.used):
        if isinstance(given[key, name], str):
            message = f"{no_model} has all the dims of {name}={given[key, name]}"
        else:
            hint = suggestion(name, sorted(names.known - {name}))
            message = f"{no_model} has {SIZE_OPTIONS[key]} called {name!r}{hint}"
        warnings.warn(message, stacklevel=3)
