"""Tell rules that are given as text from the paths of rule files, and parse them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pyanalyzer.datalog.parser import parse_program
from pyanalyzer.datalog.program import read_unit
from pyanalyzer.datalog.syntax import Include, Statement

TEXT_LABEL = "<rules>"
"""What stands for the file's name of the first text of rules."""
_SIGN_OF_RULES = re.compile(
    r"\n|:-|\w\(.*\)\s*\.?\s*(?:$|//|/\*)|^\s*(?:\.[a-z]+\s|#include\s|//\s|/\*.*\*/)"
)
"""A second line, a rule, a fact at the end, a directive or a comment."""


class RuleText(NamedTuple):
    """Rules that have no file."""

    text: str
    label: str
    """What messages and proofs show in place of a file's name."""

    def statements(self, seen: set[Path]) -> Iterator[Statement]:
        """Parse the text. It includes files from the current folder, and those that it reads join `seen`."""
        for statement in parse_program(self.text, self.label, with_columns=True):
            if not isinstance(statement, Include):
                yield statement
            elif os.path.isfile(statement.path):  # noqa: PTH113 - pathlib raises for a long name
                yield from read_unit(Path(statement.path), seen)
            else:
                raise statement.place.error(f"cannot find the included file {statement.path}")


def is_rule_text(source: object) -> bool:
    """Say whether what was given as rules is their text. Anything else is a path, even a wrong one."""
    if not isinstance(source, str) or os.path.lexists(source):
        return False
    return bool(_SIGN_OF_RULES.search(source))
