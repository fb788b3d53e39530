"""Reading users' files with clear errors, and writing results all at once or not at all."""

import gzip
import json
import lzma
import os
import secrets
import shutil
import tomllib
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from pyanalyzer.errors import InputError, WriteError
from pyanalyzer.util.messages import printable

PathLike = str | os.PathLike[str]

MOST_FILE_BYTES = 2**31 - 1
MOST_NESTING = 100
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_COMPRESSIONS = {".xz": lzma, ".gz": gzip}
_files_read: ContextVar[set[Path]] = ContextVar("files_read")


def uncompressed_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix in _COMPRESSIONS else path


def compressed(data: bytes, path: Path) -> bytes:
    return _COMPRESSIONS[path.suffix].compress(data) if path.suffix in _COMPRESSIONS else data


@contextmanager
def recording_reads() -> Iterator[set[Path]]:
    """Collect the files that the block reads through this module, such as those that a rule file includes."""
    outer = _files_read.get(set())
    files: set[Path] = set()
    token = _files_read.set(files)
    try:
        yield files
    finally:
        _files_read.reset(token)
        outer.update(files)


def read_bytes(path: Path) -> bytes:
    """The content of a file, unpacked if its name ends in .xz or .gz."""
    _files_read.get(set()).add(path.absolute())
    try:
        if path.stat().st_size > MOST_FILE_BYTES:
            raise InputError(f"{path} is larger than 2 GiB, the most that one protobuf or text file can be")
        if path.suffix not in _COMPRESSIONS:
            return path.read_bytes()
        with _COMPRESSIONS[path.suffix].open(path) as file:
            data: bytes = file.read(MOST_FILE_BYTES + 1)
    except (OSError, ValueError, EOFError, lzma.LZMAError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {printable(path)}: {cause}") from error
    if len(data) > MOST_FILE_BYTES:
        raise InputError(f"{path} unpacks to more than 2 GiB")
    return data


def refuse_lfs_pointer(path: Path) -> None:
    """Refuse the few lines of text that a clone without Git LFS leaves in place of a large file."""
    with suppress(OSError):  # reading the file will say what is wrong
        if path.is_file() and path.stat().st_size < 1024 and path.read_bytes().startswith(_LFS_POINTER):
            raise InputError(f"{path} is a Git LFS pointer, not the file itself; fetch it with git lfs pull")


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8") from error


def read_json(path: Path) -> Any:
    with _parsing(path):
        return json.loads(read_text(path))


def read_toml(path: Path) -> dict[str, Any]:
    with _parsing(path):
        table = tomllib.loads(read_text(path))
        _check_size(table, 0)
    return table


@contextmanager
def _parsing(path: Path) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}: not JSON ({error.msg})") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not TOML: {error}") from None
    except RecursionError:
        raise InputError(f"{path} is nested more than {MOST_NESTING} deep") from None
    except ValueError:  # Python refuses to convert thousands of digits
        raise InputError(f"{path} holds a number of more than 64 bits") from None


def _check_size(value: object, depth: int) -> None:
    """tomllib takes dotted keys of any depth, and hex numbers of any length."""
    if depth > MOST_NESTING:
        raise RecursionError
    if isinstance(value, int) and value.bit_length() > 64:
        raise ValueError
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            _check_size(inner, depth + 1)


def files_in(path: Path, pattern: str) -> list[Path]:
    """The files of a folder that match `pattern`, or `path` itself if it is no folder."""
    files = sorted(path.glob(pattern)) if path.is_dir() else [path]
    if not files:
        raise InputError(f"there is no {pattern.rpartition('*')[2]} file in {path}")
    return files


def is_same_entry(one: Path, other: Path) -> bool:
    """Whether both are the same name in the same folder. Two links to one file are not."""
    return one.parent.resolve() / one.name == other.parent.resolve() / other.name


def refuse_to_replace(target: Path, needed: Iterable[Path]) -> None:
    """Refuse an output that is one of the `needed` files by any link, or is a folder that holds one."""
    if not target.exists():
        return
    for path in filter(os.path.exists, needed):
        if target.samefile(path):
            raise InputError(
                f"{target} holds the model, or another input that is in use; choose another name"
            )
        if target.is_dir() and any(x.resolve().is_relative_to(target.resolve()) for x in (path, path.parent)):
            raise InputError(f"{target} holds {path.name}, an input that is in use; choose another folder")


def refuse_shared_outputs(targets: Iterable[Path]) -> None:
    """Refuse two outputs of one command that are the same file by any link. A device can take several."""
    seen: dict[object, Path] = {}
    for target in targets:
        if target.exists() and not target.is_file():
            continue
        key = (target.stat().st_dev, target.stat().st_ino) if target.exists() else os.path.realpath(target)
        if key in seen:
            raise InputError(f"two outputs would go to one file, {seen[key]}; choose another name for one")
        seen[key] = target


@contextmanager
def writing(what: object) -> Iterator[None]:
    """Name the output in an error of the system, which names no file or only a scratch file."""
    try:
        yield
    except (WriteError, BrokenPipeError):
        raise
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        named = WriteError(f"cannot write {what}: {cause}")
        named.errno = error.errno
        raise named from error


def scratch_beside(target: Path) -> Path:
    """An unused name in the folder of `target`, so that a rename onto it is atomic."""
    if not target.parent.is_dir():
        raise InputError(f"cannot write {target}: the folder {target.parent} does not exist")
    return target.with_name(f".pyanalyzer-{secrets.token_hex(6)}")


@contextmanager
def new_file(target: Path) -> Iterator[Path]:
    """A path to write to, which replaces `target` if the block ends without an error."""
    if target.is_dir():
        raise InputError(f"cannot write {target}: it is a folder")
    if target.exists() and not target.is_file():  # /dev/null or a pipe must not be replaced
        with writing(target):
            yield target
        return
    scratch = scratch_beside(target)
    try:
        with writing(target):
            scratch.touch()
            if target.exists():
                shutil.copymode(target, scratch)
            yield scratch
            scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """A folder to fill, which replaces `target` and all it holds if the block ends without an error."""
    target = target.resolve()
    with suppress(FileExistsError, NotADirectoryError):  # scratch_beside says what is wrong
        target.parent.mkdir(parents=True, exist_ok=True)
    scratch, old = scratch_beside(target), scratch_beside(target)
    try:
        with writing(target):
            scratch.mkdir()
            yield scratch
            if target.exists():
                shutil.copymode(target, scratch)
                target.rename(old)
            scratch.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(scratch, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)
