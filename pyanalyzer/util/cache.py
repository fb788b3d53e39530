"""A cache of results between commands, in the user's cache folder. Deleting it loses nothing."""

import os
import pickle
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TypeVar, cast

from pyanalyzer.errors import InputError
from pyanalyzer.util.files import new_file

T = TypeVar("T")

_DIGEST_BYTES = sha256().digest_size


def cache_folder() -> Path:
    """Return pyanalyzer's folder in the user's cache. It may not exist yet."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pyanalyzer"


def remembered(name: str, sources: Iterable[Path], make: Callable[[], T]) -> T:
    """Return the result of `make`, from the cache entry `name` if no file of `sources` has changed."""
    try:
        path = cache_folder() / name
    except RuntimeError:  # there is no home folder
        return make()
    key_parts = []
    for source in sources:
        key_parts += [bytes(source), source.read_bytes()]
    return kept(path, b"\0".join(key_parts), make)


def kept(path: Path, key: bytes, make: Callable[[], T]) -> T:
    """Return the result of `make`, from the file at `path` if that was written for the same `key`.

    The file holds a digest of the key and the pickle, and then the pickle. If it is damaged, or cannot
    be read or written, the result is made again.
    """
    with suppress(OSError, pickle.UnpicklingError), path.open("rb") as file:
        digest = file.read(_DIGEST_BYTES)
        data = file.read()
        if _is_private(os.fstat(file.fileno())) and digest == sha256(key + data).digest():
            return cast(T, pickle.loads(data))
    result = make()
    data = pickle.dumps(result)
    with suppress(OSError, InputError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with new_file(path) as scratch:
            scratch.chmod(0o600)
            scratch.write_bytes(sha256(key + data).digest() + data)
    return result


def _is_private(status: os.stat_result) -> bool:
    """Say whether only this user can have written a file. That matters because a pickle can run code."""
    return status.st_uid == os.getuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
