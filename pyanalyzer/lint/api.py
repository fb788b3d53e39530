"""The Python API of `lint`."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pyanalyzer.batch.api import Paths
from pyanalyzer.batch.config import Config
from pyanalyzer.batch.folder import is_run
from pyanalyzer.batch.progress import Progress
from pyanalyzer.batch.request import table_formats
from pyanalyzer.batch.results import Run
from pyanalyzer.batch.sources import ModelSource, RuleSources, RunSources, models_at, needs_inference
from pyanalyzer.batch.spelling import SpellingCheck
from pyanalyzer.batch.visits import Question, Visitor
from pyanalyzer.engines.solver import Solver
from pyanalyzer.errors import InputError
from pyanalyzer.lint.findings import Finding, lint_model
from pyanalyzer.lint.messages import headline, markdown_lines, text_lines, text_sections
from pyanalyzer.lint.outcome import Outcome, UnusedWaiver, WaivedFinding
from pyanalyzer.lint.policy import Policy, load_policy
from pyanalyzer.lint.waivers import Waiver, is_unwaived, read_waivers
from pyanalyzer.util.arguments import checked, listed
from pyanalyzer.util.files import PathLike
from pyanalyzer.util.messages import paragraph


@dataclass(frozen=True, kw_only=True, repr=False)
class LintReport(Outcome):
    """What `lint_models` returns. It is true only if every model passes, and prints as the command does."""

    in_full: bool
    """Whether each undecided row gets a line of its own."""

    def __bool__(self) -> bool:
        return self.is_clean is True

    def __repr__(self) -> str:
        return paragraph(text_lines(self, in_full=self.in_full))

    def _repr_html_(self) -> str:
        from pyanalyzer.report.page import rendered

        sections = text_sections(self, in_full=self.in_full)
        return rendered("notebook.html", title=headline(self), rows={}, sections=sections)

    def markdown(self) -> str:
        """Return what `lint --format markdown` prints."""
        return paragraph(markdown_lines(self, in_full=self.in_full))


@checked(InputError)
def lint_models(
    paths: Paths,
    rules: Paths,
    *,
    waivers: PathLike | None = None,
    why: bool = False,
    config: PathLike | None = None,
    profile: str = "default",
    engine: str = "auto",
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> LintReport:
    """Check files, folders, globs and batch runs of models against the policy `rules`, in files or as text.

    With `why`, violations have proofs. `config` and `options` are as for `run_batch`.
    """
    Solver(engine)  # refuses an unknown engine
    own_rules = RuleSources(tuple(map(str, listed(rules))), profile=profile)
    model_options = Config(config, options)
    policy, models = _policy_and_models(listed(paths), own_rules, model_options)
    model_options.warn_of_unused([model.name for model in models])
    all_waivers = read_waivers(Path(waivers), policy.relations) if waivers is not None else []

    def question_for(model: ModelSource) -> Question:
        wants_proof = partial(is_unwaived, all_waivers) if why else None
        return partial(lint_model, model.name, list(policy.relations), wants_proof)

    visitor = Visitor(
        progress=progress or Progress(), config=model_options, engine=engine, jobs=jobs, scheduler=scheduler
    )
    findings: list[Finding] = []
    spelling = SpellingCheck()
    for _, found in visitor.results(models, question_for):
        findings += found.findings
        spelling.add(found.spelling)
    failures = {model: _as_spelled(error) for model, error in visitor.progress.failures.items()}
    _check_spelling(spelling, all_models_spoke=not failures)
    return _report([model.name for model in models], findings, failures, all_waivers, in_full=why)


def _policy_and_models(
    paths: Sequence[PathLike], own_rules: RuleSources, config: Config
) -> tuple[Policy, list[ModelSource]]:
    """Check the policy, and list the models. Those of a run have its options and its rules too."""
    if not paths or not own_rules.rules:
        raise InputError("lint needs at least one model, and a policy")
    runs = [Run(path) for path in paths if is_run(Path(path))]
    models = []
    if plain_paths := [path for path in paths if not is_run(Path(path))]:
        policy = load_policy(own_rules.rules, own_rules)
        models += models_at(plain_paths, config, own_rules)
    for run in runs:
        sources = RunSources(run.path, run.manifest, own_rules)
        policy = load_policy(own_rules.rules, sources.own_rules().followed_by(own_rules))
        infers = needs_inference(
            policy.program, policy.operators, [each.name for each in policy.relations.values()]
        )
        # A model that failed in the run is among them, so that it cannot pass unseen.
        models += sources.models(list(run.manifest["inputs"]), config, needs_inference=infers)
    return policy, models


def _check_spelling(spelling: SpellingCheck, *, all_models_spoke: bool) -> None:
    """Refuse a constant that is surely misspelt, since its rule would never fire. Warn of a doubtful one."""
    for each in spelling.misspellings(table_formats()):
        if each.is_certain and all_models_spoke:
            raise InputError(_as_spelled(str(each)))
        warnings.warn(_as_spelled(str(each)), stacklevel=4)


def _as_spelled(text: str) -> str:
    """Shorten the absolute paths by which a worker knows the policy's files."""
    return text.replace(f"{Path.cwd()}/", "") if Path.cwd().name else text


def _with_short_paths(finding: Finding) -> Finding:
    if not finding.proof:
        return finding
    steps = [
        {**step, "file": _as_spelled(step["file"])} if "file" in step else step
        for step in finding.proof_steps
    ]
    return replace(finding, proof=_as_spelled(finding.proof), proof_steps=steps)


def _report(
    models: Sequence[str],
    findings: Sequence[Finding],
    failures: Mapping[str, str],
    waivers: Sequence[Waiver],
    *,
    in_full: bool,
) -> LintReport:
    """Sort the findings into violations, undecided rows and waived rows."""
    violations, undecided, waived = [], [], []
    in_use: set[Waiver] = set()
    for finding in map(_with_short_paths, findings):
        fitting = [waiver for waiver in waivers if waiver.could_accept(finding)]
        in_use.update(fitting)
        if waiver := next((each for each in fitting if each.accepts(finding)), None):
            waived.append(WaivedFinding(finding, waiver))
        elif finding.causes:
            undecided.append(finding)
        else:
            violations.append(finding)
    return LintReport(
        models=models,
        violations=violations,
        undecided=undecided,
        waived=waived,
        unused_waivers=_unused([each for each in waivers if each not in in_use], models, failures),
        failures=failures,
        in_full=in_full,
    )


def _unused(waivers: Sequence[Waiver], models: Sequence[str], failed: Collection[str]) -> list[UnusedWaiver]:
    """Say why each waiver names no row. One for a model that failed may still apply, and is left out."""
    unused = []
    for waiver in waivers:
        if not any(map(waiver.is_for, models)):
            unused.append(UnusedWaiver(waiver, f"no model that was checked fits {waiver.model}"))
        elif not any(map(waiver.is_for, failed)):
            unused.append(UnusedWaiver(waiver, "no row fits it"))
    return unused
