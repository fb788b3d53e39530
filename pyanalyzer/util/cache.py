"""What is kept between commands, in the user's cache folder. Deleting it loses nothing."""

import os
import pickle
from collections.abc import Callable, Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TypeVar, cast

from pyanalyzer.errors import InputError
from pyanalyzer.util.files import new_file

T = TypeVar("T")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pyanalyzer"


def remembered(name: str, sources: Iterable[Path], make: Callable[[], T]) -> T:
    """What `make` gave when the `sources` were last as they are now."""
    try:
        path = cache_folder() / name
    except RuntimeError:  # there is no home folder
        return make()
    return kept(path, b"\0".join(part for each in sources for part in (bytes(each), each.read_bytes())), make)


def kept(path: Path, key: bytes, make: Callable[[], T]) -> T:
    """What `make` gave for `key`. An entry that is damaged, or cannot be read or written, is made again.

    A pickle can run code, so only one that nobody else could have written is read.
    """
    with suppress(OSError, pickle.UnpicklingError), path.open("rb") as file:
        seal, data, about = file.read(32), file.read(), os.fstat(file.fileno())
        is_ours = about.st_uid == os.getuid() and not about.st_mode & 0o022
        if is_ours and seal == sha256(key + data).digest():
            return cast(T, pickle.loads(data))
    made = make()
    data = pickle.dumps(made)
    with suppress(OSError, InputError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with new_file(path) as scratch:
            scratch.chmod(0o600)
            scratch.write_bytes(sha256(key + data).digest() + data)
    return made
