"""The two sets of rules: each a profile, a folder, or a git revision of one."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path

from pyanalyzer.batch.digests import Rules, rules_for
from pyanalyzer.core.rulebook import HOME, is_home, profiles
from pyanalyzer.errors import InputError
from pyanalyzer.util.messages import one_line

PATTERNS = "patterns"
"""The folder, among a user's rules, that holds their patterns."""


@dataclass(frozen=True)
class Side:
    label: str
    profile: str
    paths: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ("all",)
    copy: str = ""
    """Where the files of a revision were put."""
    has_files: bool = False

    def rules(self, operators: str) -> Rules:
        try:
            return rules_for(operators, self.profile, self.paths, self.patterns)
        except InputError as error:
            raise InputError(f"{self.label}: {self.shown(str(error))}") from None

    def shown(self, text: str) -> str:
        """With paths as the user knows them."""
        return text.replace(f"{self.copy or Path.cwd()}/", "")

    def without_patterns(self) -> Side:
        return replace(self, patterns=())


def resolve_both(old: str, new: str, profile: str, scratch: Path) -> tuple[Side, Side]:
    sides = _resolve(old, new, profile, scratch), _resolve(new, old, profile, scratch)
    # Otherwise a wrong path would pass for no change.
    if not any(side.has_files for side in sides) and not (_is_profile(old) and _is_profile(new)):
        raise InputError(f"neither {old} nor {new} has rule files; name the folder that holds them")
    return sides


def _resolve(text: str, other: str, profile: str, scratch: Path) -> Side:
    """A revision with no `:PATH` is one of what the `other` side names."""
    if _is_at_hand(text):
        return Side(text, text) if _is_profile(text) else _side(text, Path(text).absolute(), profile)
    revision, _, target = text.partition(":")
    if not target:
        target = other if _is_at_hand(other) else other.partition(":")[2] or "."
    if _is_profile(target):
        profile, target = target, "."
    path = Path(target).resolve()
    folder = next(each for each in (path, *path.parents) if each.is_dir())
    try:
        top = Path(os.fsdecode(_git(folder, "rev-parse", "--show-toplevel").rstrip(b"\n")))
        tree = _git(top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}").decode().strip()
    except InputError as error:
        raise InputError(f"{text} is no folder, profile or git revision ({error})") from None
    copy = scratch / tree
    _extract(top, tree, copy)
    inner = copy / path.relative_to(top)
    if not (inner.exists() or path.exists()):
        raise InputError(f"{revision} has no rules at {target}")
    return replace(_side(text, inner, profile), copy=str(copy)) if inner.exists() else Side(text, profile)


def _is_at_hand(text: str) -> bool:
    return Path(text).exists() or text in profiles()


def _is_profile(text: str) -> bool:
    """A folder of models may be called ge too."""
    return text in profiles() and not _has_rules(Path(text))


def _has_rules(path: Path) -> bool:
    return path.is_file() or is_home(path) or any(path.glob("*.dl"))


def _side(label: str, path: Path, profile: str) -> Side:
    """A folder with no rules adds none, as before a project's first rule."""
    has_rules = _has_rules(path)
    own = [str(path / PATTERNS)] * (path / PATTERNS).is_dir()
    paths = (str(path),) * (has_rules and path.resolve() != HOME)
    return Side(label, profile, paths, ("all", *own), has_files=has_rules or bool(own))


def _git(folder: Path, *arguments: str, input: bytes = b"") -> bytes:
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, input=input, capture_output=True, check=False)
    except FileNotFoundError:
        raise InputError("git is not installed") from None
    if done.returncode:
        raise InputError(f"git: {one_line(done.stderr.decode(errors='replace')).removeprefix('fatal: ')}")
    return done.stdout


def _extract(top: Path, tree: str, copy: Path) -> None:
    """Only objects are read, so the working tree and the index stay as they are."""
    left = set()
    for entry in filter(None, _git(top, "ls-tree", "-r", "-z", tree).split(b"\0")):
        about, _, name = entry.partition(b"\t")
        path = Path(os.fsdecode(name))
        if about.split()[1] == b"blob" and ".." not in path.parts and b"\n" not in name:
            left.add(path)
    wanted = [x for x in left if x.suffix in (".dl", ".lp", ".facts") or x.parent.name == PATTERNS]
    while wanted:
        # Rules include and read files of any name.
        quoted = set[str]()
        for path, data in _contents(top, tree, wanted):
            (copy / path).parent.mkdir(parents=True, exist_ok=True)
            (copy / path).write_bytes(data)
            if path.suffix == ".dl" or b".decl" in data:
                quoted.update(Path(os.fsdecode(x)).name for x in re.findall(rb'"([^"\n]*)"', data))
        left.difference_update(wanted)
        wanted = [path for path in left if path.name in quoted]


def _contents(top: Path, tree: str, paths: Sequence[Path]) -> Iterator[tuple[Path, bytes]]:
    """A link stands for the file that it leads to in the same revision."""
    names = b"".join(os.fsencode(f"{tree}:{path.as_posix()}\n") for path in paths)
    replies = BytesIO(
        _git(top, "cat-file", "--batch=%(objecttype) %(objectsize)", "--follow-symlinks", input=names)
    )
    for path in paths:
        kind, _, size = replies.readline().rstrip().rpartition(b" ")
        data = replies.read(int(size) + 1)[:-1] if size.isdigit() else b""
        if kind == b"blob":
            yield path, data
