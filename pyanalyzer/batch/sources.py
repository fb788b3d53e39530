"""The models that a question is put to: those at some paths, or those that a run was made from."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from pathlib import Path
from typing import Any

from pyanalyzer.analyses.registry import ANALYSES
from pyanalyzer.batch.config import Config, Options, merged_options, named_files, options_of
from pyanalyzer.batch.digests import file_digest, rules_for
from pyanalyzer.batch.fingerprints import files_of
from pyanalyzer.batch.inputs import find_models
from pyanalyzer.batch.request import BatchRequest, absolute_rules
from pyanalyzer.batch.worker_pool import side_files_of
from pyanalyzer.core.rule_text import is_rule_text
from pyanalyzer.core.rulebook import providers_of
from pyanalyzer.core.unknowns import gaps_behind
from pyanalyzer.datalog.program import Program
from pyanalyzer.datalog.strata import reachable
from pyanalyzer.errors import InputError
from pyanalyzer.formats.registry import FORMATS
from pyanalyzer.util.files import PathLike, refuse_to_replace


@dataclass(frozen=True)
class RuleSources:
    """The user's rules, as paths or as text, their patterns, and the profile below them."""

    rules: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    profile: str = "default"

    @classmethod
    def checked(cls, rules: Iterable[PathLike], patterns: Iterable[PathLike], profile: str) -> RuleSources:
        """Take the sources as a user names them. Raises InputError for a pattern that does not exist."""
        files = tuple(map(str, rules))
        compiler = ANALYSES.pattern_compiler
        return cls(files, tuple(compiler.checked_source(each, FORMATS, files) for each in patterns), profile)

    def files(self) -> list[Path]:
        """List the files that these rules and patterns are read from."""
        return BatchRequest(
            (), rules=self.rules, patterns=self.patterns, profile=self.profile, engine="auto"
        ).files()

    def program(self, operators: str) -> Program:
        """Load the rules for one format."""
        return rules_for(operators, self.profile, self.rules, self.patterns).program

    def with_absolute_rules(self) -> RuleSources:
        """Spell the rule files so that a worker finds them from any folder."""
        return replace(self, rules=tuple(map(absolute_rules, self.rules)))

    def followed_by(self, later: RuleSources) -> RuleSources:
        """Put more rules and patterns on top of these."""
        profile = self.profile if later.profile == "default" else later.profile
        patterns = tuple(dict.fromkeys((*self.patterns, *later.patterns)))
        return RuleSources((*self.rules, *later.rules), patterns, profile)


@dataclass(frozen=True, kw_only=True)
class ModelSource:
    """One model, with all that is needed to load it in a worker."""

    name: str
    path: Path
    options: Mapping[str, Any]
    rules: RuleSources
    content: str | None = None
    """The digest that the model must have, if it belongs to a run."""


def models_at(paths: Sequence[PathLike], config: Config, rules: RuleSources) -> list[ModelSource]:
    """List the models that some files, folders and globs name."""
    rules = rules.with_absolute_rules()
    return [
        ModelSource(name=name, path=Path(name).absolute(), options=config.options(name), rules=rules)
        for name in find_models(paths)
    ]


def refuse_output(output: Path, models: Iterable[Path], other_files: Iterable[Path]) -> None:
    """Refuse to write over a model, one of its side files, or another input."""
    if not output.is_file():
        return
    needed = list(other_files)
    for model in models:
        needed += files_of(model)
        if output.resolve().is_relative_to(model.parent.resolve()):  # weights lie nowhere else
            needed += side_files_of(model, {})
    refuse_to_replace(output, needed)


def recorded_request(request: BatchRequest, config: Config, folder: Path) -> dict[str, Any]:
    """Describe what a run was asked for, so that a later question can load its models in the same way."""
    files = list(map(str, request.files()))
    for options in (config.common, *config.sections.values()):
        files += named_files({**options, "functions": ()})
    record = {
        "folder": str(Path.cwd()),
        "folder_from_run": os.path.relpath(Path.cwd(), folder.resolve()),
        "rules": request.job.rules,
        "patterns": request.job.patterns,
        "options": config.common,
        "sections": config.sections,
        "files": {file: file_digest(file) for file in files if Path(file).is_file()},
    }
    plain: dict[str, Any] = json.loads(json.dumps(record, default=_plain_value))
    return plain


def _plain_value(value: object) -> int | str:
    """Convert what JSON does not know: numpy's numbers, and paths."""
    return int(value) if isinstance(value, Integral) else str(value)


@dataclass(frozen=True)
class RunSources:
    """Finds the models and the rules of a finished run again, also after they have moved along with it."""

    folder: Path
    manifest: Mapping[str, Any]
    added_rules: RuleSources = field(default_factory=RuleSources)

    @property
    def is_recorded(self) -> bool:
        """Whether the run says what it was asked for. Those of release 0.1 do not."""
        return "request" in self.manifest

    @property
    def _request(self) -> Mapping[str, Any]:
        request: Mapping[str, Any] = self.manifest.get("request", {})
        return request

    def own_rules(self) -> RuleSources:
        """Return the rules that the run was made with. Raises InputError if a file has changed since."""
        for file, digest in self._request.get("files", {}).items():
            # Only a text of rules names a file by a relative path, and it reads that from the current folder.
            path = self._located(file) if Path(file).is_absolute() else Path(file)
            if not path.is_file() or file_digest(path) != digest:
                raise InputError(
                    f"{file} has changed or gone since the run in {self.folder}; repeat its batch command"
                )
        return RuleSources(
            rules=tuple(map(self._located_rules, self._request.get("rules", ()))),
            patterns=tuple(map(self._located_pattern, self._request.get("patterns", ()))),
            profile=self.manifest.get("profile", "default"),
        )

    def rules(self) -> RuleSources:
        """Return the run's own rules, with the added ones on top."""
        return self.own_rules().followed_by(self.added_rules.with_absolute_rules())

    def models(self, names: Sequence[str], config: Config, *, needs_inference: bool) -> list[ModelSource]:
        """List some of the run's models. The options in `config` override those of the run."""
        if needs_inference and not self.is_recorded:
            warnings.warn(
                f"the run in {self.folder} does not record its options, so its models are read without them; "
                "repeat its batch command to mend that",
                stacklevel=2,
            )
        rules = self.rules()
        return [
            ModelSource(
                name=name,
                path=self._located(name),
                options=self._options(name, config.options(name), needs_inference=needs_inference),
                rules=rules,
                content=self.manifest["inputs"].get(name),
            )
            for name in names
        ]

    def _options(self, model: str, given: Options, *, needs_inference: bool) -> Options:
        options = dict(options_of(model, self._request.get("options", {}), self._request.get("sections", {})))
        # A run may come from anybody, so what it says is never enough to have Python code run.
        functions = options.pop("functions", ())
        if functions and needs_inference and "functions" not in given:
            raise InputError(
                f"the run in {self.folder} was made with the functions in {', '.join(functions)}; "
                "they are code, so name them again with --functions"
            )
        if named_files(options):
            options["schedule"] = str(self._located(options["schedule"]))
        return merged_options(options, given)

    def files(self) -> list[Path]:
        """List the models and the other files that the run was made from."""
        return list(map(self._located, [*self.manifest["inputs"], *self._request.get("files", ())]))

    def _located_rules(self, source: str) -> str:
        """Find a file or a folder of rules. A text stays as it is."""
        return source if is_rule_text(source) else str(self._located(source))

    def _located_pattern(self, source: str) -> str:
        """Find a file or a folder of patterns. A name from the library stays as it is."""
        return str(self._located(source)) if Path(source).is_absolute() else source

    def _located(self, name: str) -> Path:
        """Find a file where it was, or as far from the run as it was, or else from the current folder."""
        old_folder = Path(self._request.get("folder", Path.cwd()))
        old_path = old_folder / name
        relative = os.path.relpath(old_path, old_folder)
        beside_run = self.folder.resolve() / self._request.get("folder_from_run", "..") / relative
        return next(filter(os.path.exists, [old_path, beside_run, Path.cwd() / relative]), old_path)


def needs_inference(program: Program, operators: str, relations: Sequence[str]) -> bool:
    """Say whether some relations depend on more than what a model's file says, and so on its options."""
    providers = providers_of(operators)
    gaps = [gap.relation for gap in gaps_behind(program, relations)]
    needed = reachable(program.uses, [*relations, *gaps])
    return any(providers.get(name, "model") not in ("model", "request") for name in needed)
