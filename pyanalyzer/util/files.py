"""Read users' files with clear errors, and write results whole or not at all."""

import gzip
import json
import lzma
import os
import secrets
import shutil
import stat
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
    """Return the path without its .xz or .gz suffix, if it has one."""
    return path.with_suffix("") if path.suffix in _COMPRESSIONS else path


def compressed(data: bytes, path: Path) -> bytes:
    """Return the bytes to write to `path`: compressed if its name ends in .xz or .gz."""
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
    """Return the content of a file, unpacked if its name ends in .xz or .gz."""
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
    """Return the text of a UTF-8 file, without any byte-order mark."""
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8") from error


def read_json(path: Path) -> Any:
    """Parse a JSON file. Raises InputError if it is not one."""
    with _naming_parse_errors(path):
        return json.loads(read_text(path))


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a TOML file. Raises InputError if it is not one."""
    with _naming_parse_errors(path):
        table = tomllib.loads(read_text(path))
        _check_toml_limits(table, depth=0)
    return table


@contextmanager
def _naming_parse_errors(path: Path) -> Iterator[None]:
    """Turn the errors of the JSON and TOML parsers into InputErrors that name the file."""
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


def _check_toml_limits(value: object, depth: int) -> None:
    """Raise what the parser raises for too deep a nesting or too long a number.

    tomllib itself accepts dotted keys of any depth, and hex numbers of any length.
    """
    if depth > MOST_NESTING:
        raise RecursionError
    if isinstance(value, int) and value.bit_length() > 64:
        raise ValueError
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for inner in value:
            _check_toml_limits(inner, depth + 1)


def files_in(path: Path, pattern: str) -> list[Path]:
    """List the files of a folder that match `pattern`, or `path` itself if it is no folder."""
    files = sorted(path.glob(pattern)) if path.is_dir() else [path]
    if not files:
        _, _, suffix = pattern.rpartition("*")
        raise InputError(f"there is no {suffix} file in {path}")
    return files


def is_same_entry(one: Path, other: Path) -> bool:
    """Say whether two paths are the same name in the same folder. Two links to one file are not."""
    return one.parent.resolve() / one.name == other.parent.resolve() / other.name


def refuse_to_replace(target: Path, needed: Iterable[Path]) -> None:
    """Refuse an output that is one of the `needed` files by any link, or is a folder that holds one."""
    if not target.exists():
        return
    status = target.stat()
    for path in filter(os.path.exists, needed):
        if os.path.samestat(status, path.stat()):
            raise InputError(
                f"{target} holds the model, or another input that is in use; choose another name"
            )
        if stat.S_ISDIR(status.st_mode) and _holds(target, path):
            raise InputError(f"{target} holds {path.name}, an input that is in use; choose another folder")


def _holds(folder: Path, path: Path) -> bool:
    """Say whether a folder holds `path` or, if that is a link, the file that it leads to."""
    folder = folder.resolve()
    return path.resolve().is_relative_to(folder) or path.parent.resolve().is_relative_to(folder)


def refuse_shared_outputs(targets: Iterable[Path]) -> None:
    """Refuse two outputs of one command that are the same file by any link. A device can take several."""
    seen: dict[object, Path] = {}
    for target in targets:
        key: object
        if not target.exists():
            key = os.path.realpath(target)
        elif target.is_file():
            status = target.stat()
            key = (status.st_dev, status.st_ino)
        else:
            continue
        if key in seen:
            raise InputError(f"two outputs would go to one file, {seen[key]}; choose another name for one")
        seen[key] = target


@contextmanager
def writing(what: object) -> Iterator[None]:
    """Turn an OSError into a WriteError that names the output. The system names only a scratch file."""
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
    """Return an unused name in the folder of `target`, so that a rename onto it is atomic."""
    if not target.parent.is_dir():
        raise InputError(f"cannot write {target}: the folder {target.parent} does not exist")
    return target.with_name(f".pyanalyzer-{secrets.token_hex(6)}")


@contextmanager
def new_file(target: Path) -> Iterator[Path]:
    """Give a scratch path to write to, which replaces `target` if the block ends without an error."""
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
    """Give a scratch folder, which replaces `target` and all it holds if the block ends without an error."""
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
        # If the block was interrupted between the two renames, put the old folder back.
        if old.exists() and not target.exists():
            old.rename(target)
        shutil.rmtree(scratch, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)
