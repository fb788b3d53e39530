"""What the old side made of a model, kept from one audit to the next."""

from __future__ import annotations

import pickle
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, TypeVar, cast

from pyanalyzer.batch.digests import digest
from pyanalyzer.errors import InputError
from pyanalyzer.files import new_file

T = TypeVar("T")


class _PlainData(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(name)


@dataclass(frozen=True)
class Kept:
    folder: Path
    key: str
    """Stands for the model and its options."""

    def result(self, name: str, depends_on: object, work: Callable[[], T]) -> T:
        """Only the latest of each name is kept. One that cannot be read or written is worked out again."""
        path, key = self.folder / name, digest(self.key, depends_on).encode()
        with suppress(OSError, EOFError, pickle.UnpicklingError), path.open("rb") as file:
            if file.read(len(key)) == key:
                return cast(T, _PlainData(file).load())
        result = work()
        with suppress(OSError, InputError):
            self.folder.mkdir(parents=True, exist_ok=True)
            with new_file(path) as scratch:
                scratch.write_bytes(key + pickle.dumps(result))
        return result
