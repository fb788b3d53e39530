"""Print the dependencies in pyproject.toml, and those of the named extras, pinned to their lower bounds.

usage: python .ci/lowest.py [EXTRA]...
"""

import sys
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

PROJECT = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]


def lower_bounds(requirements: Iterable[str]) -> Iterator[tuple[str, Version]]:
    for requirement in map(Requirement, requirements):
        if requirement.name == PROJECT["name"]:
            for extra in requirement.extras:
                yield from lower_bounds(PROJECT["optional-dependencies"][extra])
            continue
        bounds = [Version(each.version) for each in requirement.specifier if each.operator == ">="]
        if not bounds:
            sys.exit(f"{requirement} has no lower bound in pyproject.toml")
        yield requirement.name, max(bounds)


wanted = [*PROJECT["dependencies"], f"{PROJECT['name']}[{','.join(sys.argv[1:])}]"]
# Where an extra asks for more than the base does, its bound sorts later and wins.
for name, version in dict(sorted(lower_bounds(wanted))).items():
    print(f"{name}=={version}")
