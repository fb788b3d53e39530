"""Find the two sides of an audit, the old and the new rules: each a profile, a folder or a git revision."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from io import BytesIO
from pathlib import Path

from pyanalyzer.batch.digests import Rules, rules_for
from pyanalyzer.core.rulebook import HOME, is_home, profiles
from pyanalyzer.errors import InputError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.util.messages import one_line

PATTERNS = "patterns"
"""The folder, among a user's rules, that holds their patterns."""


@dataclass(frozen=True)
class Side:
    """One set of rules: a profile, with the user's rule files and patterns. `label` is what was typed."""

    label: str
    profile: str
    paths: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ("all",)
    copy: str = ""
    """Where the files of a revision were put."""
    has_files: bool = False
    """Whether any rules or patterns were found at its path."""

    def rules(self, operators: str) -> Rules:
        """Load the rules with the operator tables of one format."""
        try:
            return rules_for(operators, self.profile, self.paths, self.patterns)
        except InputError as error:
            raise InputError(f"{self.label}: {self.shown(str(error))}") from None

    def shown(self, text: str) -> str:
        """Shorten the paths in a text to those that the user knows."""
        return text.replace(f"{self.copy or Path.cwd()}/", "")

    def without_patterns(self) -> Side:
        """Return this side with no patterns, which loads faster."""
        return replace(self, patterns=())


def resolve_both(old: str, new: str, profile: str, scratch: Path) -> tuple[Side, Side]:
    """Turn what the user typed into two sides. The files of a revision are put into `scratch`."""
    _refuse_models(old, new)
    sides = _resolve(old, new, profile, scratch), _resolve(new, old, profile, scratch)
    # Otherwise a wrong path would pass for no change.
    if not any(side.has_files for side in sides) and not (_is_profile(old) and _is_profile(new)):
        raise InputError(f"neither {old} nor {new} has rule files; name the folder that holds them")
    return sides


def _refuse_models(old: str, new: str) -> None:
    """Point a user who gave models in place of rules to the command that compares those."""
    for text in (old, new):
        path = Path(text)
        if path.exists() and any(format.is_model(path) for format in FORMATS):
            raise InputError(
                f"{text} is a model, and audit compares two sets of rules; "
                f"to compare two models, run: pyanalyzer diff {shlex.join([old, new])}"
            )


def _resolve(text: str, other: str, profile: str, scratch: Path) -> Side:
    """Turn a text into a side. A revision with no `:PATH` takes its path from the `other` side."""
    if _is_path_or_profile(text):
        return Side(text, text) if _is_profile(text) else _side_at(text, Path(text).absolute(), profile)
    revision, _, target = text.partition(":")
    if not target:
        target = other if _is_path_or_profile(other) else other.partition(":")[2] or "."
    if _is_profile(target):
        profile, target = target, "."
    path = Path(target).resolve()
    folder = next(each for each in (path, *path.parents) if each.is_dir())
    try:
        repository = Path(os.fsdecode(_git(folder, "rev-parse", "--show-toplevel").rstrip(b"\n")))
        tree = (
            _git(repository, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{tree}}")
            .decode()
            .strip()
        )
    except InputError as error:
        raise InputError(f"{text} is no folder, profile or git revision ({error})") from None
    copy = scratch / tree
    _extract(repository, tree, copy)
    inner = copy / path.relative_to(repository)
    if not (inner.exists() or path.exists()):
        raise InputError(f"{revision} has no rules at {target}")
    if not inner.exists():
        return Side(text, profile)
    return replace(_side_at(text, inner, profile), copy=str(copy))


def _is_path_or_profile(text: str) -> bool:
    return Path(text).exists() or text in profiles()


def _is_profile(text: str) -> bool:
    """Say whether a text means a profile. A folder of that name wins only if it holds rules."""
    return text in profiles() and not _has_rules(Path(text))


def _has_rules(path: Path) -> bool:
    return path.is_file() or is_home(path) or any(path.glob("*.dl"))


def _side_at(label: str, path: Path, profile: str) -> Side:
    """Make the side for a path. A folder with no rules adds none, as before a project's first rule."""
    has_rules, has_patterns = _has_rules(path), (path / PATTERNS).is_dir()
    paths = (str(path),) if has_rules and path.resolve() != HOME else ()
    patterns = ("all", str(path / PATTERNS)) if has_patterns else ("all",)
    return Side(label, profile, paths, patterns, has_files=has_rules or has_patterns)


def _git(folder: Path, *arguments: str, input: bytes = b"") -> bytes:
    """Run git in a folder and return its output. Raises InputError if it fails."""
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, input=input, capture_output=True, check=False)
    except FileNotFoundError:
        raise InputError("git is not installed") from None
    if done.returncode:
        raise InputError(f"git: {one_line(done.stderr.decode(errors='replace')).removeprefix('fatal: ')}")
    return done.stdout


def _extract(repository: Path, tree: str, copy: Path) -> None:
    """Copy the rule files of a git tree, and the files that they name, into the folder `copy`.

    Only objects are read, so the working tree and the index stay as they are.
    """
    unextracted = set()
    for entry in filter(None, _git(repository, "ls-tree", "-r", "-z", tree).split(b"\0")):
        about, _, name = entry.partition(b"\t")
        path = Path(os.fsdecode(name))
        if about.split()[1] == b"blob" and ".." not in path.parts and b"\n" not in name:
            unextracted.add(path)
    wanted = [x for x in unextracted if x.suffix in (".dl", ".lp", ".facts") or x.parent.name == PATTERNS]
    while wanted:
        # Rules include and read files of any name.
        quoted = set[str]()
        for path, data in _contents(repository, tree, wanted):
            (copy / path).parent.mkdir(parents=True, exist_ok=True)
            (copy / path).write_bytes(data)
            if path.suffix == ".dl" or b".decl" in data:
                quoted.update(Path(os.fsdecode(x)).name for x in re.findall(rb'"([^"\n]*)"', data))
        unextracted.difference_update(wanted)
        wanted = [path for path in unextracted if path.name in quoted]


def _contents(repository: Path, tree: str, paths: Sequence[Path]) -> Iterator[tuple[Path, bytes]]:
    """Yield the bytes of each file in a git tree. A link stands for its target in the same tree."""
    names = b"".join(os.fsencode(f"{tree}:{path.as_posix()}\n") for path in paths)
    replies = BytesIO(
        _git(repository, "cat-file", "--batch=%(objecttype) %(objectsize)", "--follow-symlinks", input=names)
    )
    for path in paths:
        kind, _, size = replies.readline().rstrip().rpartition(b" ")
        data = replies.read(int(size) + 1)[:-1] if size.isdigit() else b""
        if kind == b"blob":
            yield path, data
