"""What is kept between commands, in the user's cache folder. Deleting it loses nothing."""

import os
import pickle
from collections.abc import Callable, Iterable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TypeVar

from pyanalyzer.errors import InputError
from pyanalyzer.files import new_file

T = TypeVar("T")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pyanalyzer"


def remembered(name: str, sources: Iterable[Path], make: Callable[[], T]) -> T:
    """What `make` gave when the `sources` were last as they are now."""
    stamp = sha256(b"\0".join(part for each in sources for part in (bytes(each), each.read_bytes()))).digest()
    with (
        suppress(OSError, RuntimeError, EOFError, pickle.UnpicklingError),
        (cache_folder() / name).open("rb") as file,
    ):
        # A pickle can run code, so it must be one that nobody else could have written.
        about = os.fstat(file.fileno())
        if about.st_uid == os.getuid() and not about.st_mode & 0o022 and file.read(len(stamp)) == stamp:
            made: T = pickle.load(file)
            return made
    made = make()
    with suppress(OSError, RuntimeError, InputError):
        cache_folder().mkdir(parents=True, exist_ok=True)
        with new_file(cache_folder() / name) as scratch:
            scratch.chmod(0o600)
            scratch.write_bytes(stamp + pickle.dumps(made))
    return made
