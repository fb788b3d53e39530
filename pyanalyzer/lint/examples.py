"""The example policies that ship with pyanalyzer."""

from pathlib import Path

from pyanalyzer.errors import InputError
from pyanalyzer.util.files import read_text

FOLDER = Path(__file__).with_name("policies")


def example_policy(name: str) -> str:
    """Return the text of an example. Raises InputError if there is none of that name."""
    files = {path.stem: path for path in sorted(FOLDER.glob("*.dl"))}
    if name not in files:
        raise InputError(f"unknown example {name!r}; choose from {', '.join(files)}")
    return read_text(files[name])
