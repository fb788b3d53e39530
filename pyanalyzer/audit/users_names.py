"""Show a user's relations under the names that the user wrote.

A user's relation that shares its name with a built-in helper has another name inside the program.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from pyanalyzer.datalog.program import Program

_STRING_OR_NAME = re.compile(r'"(?:[^"\\\n]|\\.)*"|[\w?]+')


class UsersNames:
    """Translates the internal names of some programs into those that their user knows."""

    def __init__(self, programs: Iterable[Program]) -> None:
        self._written = {internal: name for each in programs for name, internal in each.aliases.items()}

    def relation(self, internal: str) -> str:
        """Return the name to show for a relation. A helper whose name the user has taken is marked."""
        if internal in self._written.values():
            return f"{internal} (built-in)"
        return self._written.get(internal, internal)

    def in_text(self, text: str) -> str:
        """Put the user's names into a rule or a proof. Quoted strings stay as they are."""
        return _STRING_OR_NAME.sub(lambda found: self._written.get(found[0], found[0]), text)
