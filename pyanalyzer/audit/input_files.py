"""The files that an audit reads, which none of its outputs may replace."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from pyanalyzer.audit.difference import Difference
from pyanalyzer.batch.fingerprints import files_of
from pyanalyzer.batch.inputs import find_models
from pyanalyzer.core.input_files import files_of_program
from pyanalyzer.util.files import PathLike


def audit_inputs(
    old: PathLike, new: PathLike, paths: Iterable[PathLike], config: PathLike | None
) -> list[Path]:
    """List the inputs that the arguments alone show: the rules, the models and the config.

    A side that is a profile or a revision names no file.
    """
    files = [Path(old), Path(new)]
    for model in map(Path, find_models(paths)):
        files += {model, *files_of(model)}
    for pattern in ("*.dl", "logic/**/*.dl", "facts/**/*.dl"):
        files += [*Path(old).glob(pattern), *Path(new).glob(pattern)]
    if config:
        files.append(Path(config))
    return files


def files_of_rules(differences: Sequence[Difference]) -> set[Path]:
    """List the files that both sides' rules come from, with their includes, tables and patterns."""
    files: set[Path] = set()
    for difference in differences:
        for rules in (difference.old, difference.new):
            files |= files_of_program(rules.program)
    for side in differences[0].sides:
        for source in map(Path, side.patterns):
            files.update(source.glob("*"))  # it finds nothing for a name from the library
    return files
