"""The files that an audit reads, which none of its outputs may replace."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from pyanalyzer.batch.inputs import find_models
from pyanalyzer.util.files import PathLike


def audit_inputs(
    old: PathLike, new: PathLike, paths: Iterable[PathLike], config: PathLike | None
) -> list[Path]:
    """List the rules, the models and the config. A side that is a profile or a revision names no file."""
    files = [Path(old), Path(new), *map(Path, find_models(paths))]
    for pattern in ("*.dl", "logic/**/*.dl", "facts/**/*.dl"):
        files += [*Path(old).glob(pattern), *Path(new).glob(pattern)]
    if config:
        files.append(Path(config))
    return files
