"""The two sets of rules: each a profile, a folder, or a git revision of one."""

from __future__ import annotations

import os
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from pyanalyzer.batch.digests import Rules, rules_for
from pyanalyzer.errors import InputError, one_line
from pyanalyzer.rulebook import HOME, is_home, profiles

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


def resolve(text: str, other: str, profile: str, scratch: Path) -> Side:
    """A revision with no `:PATH` is one of what the `other` side names."""
    if _is_at_hand(text):
        return _side(text, Path(text).absolute(), profile) if Path(text).exists() else Side(text, text)
    revision, _, target = text.partition(":")
    if not target:
        target = other if _is_at_hand(other) else other.partition(":")[2] or "."
    if not Path(target).exists() and target in profiles():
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


def _side(label: str, path: Path, profile: str) -> Side:
    """A folder with no rules adds none, as before a project's first rule."""
    has_rules = path.is_file() or is_home(path) or any(path.glob("*.dl"))
    own = [str(path / PATTERNS)] * (path / PATTERNS).is_dir()
    return Side(label, profile, (str(path),) * (has_rules and path.resolve() != HOME), ("all", *own))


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
    blobs = {}
    for entry in filter(None, _git(top, "ls-tree", "-r", "-z", tree).split(b"\0")):
        about, _, name = entry.partition(b"\t")
        path = Path(os.fsdecode(name))
        is_wanted = path.suffix in (".dl", ".lp", ".facts") or path.parent.name == PATTERNS
        if is_wanted and about.startswith(b"100") and ".." not in path.parts:
            blobs[copy / path] = about.split()[2]
    data, at = _git(top, "cat-file", "--batch", input=b"".join(each + b"\n" for each in blobs.values())), 0
    for path in blobs:
        start = data.index(b"\n", at) + 1
        at = start + int(data[at:start].split()[2]) + 1
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data[start : at - 1])
