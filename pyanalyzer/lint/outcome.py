"""The result of checking models against a policy."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pyanalyzer.lint.findings import Finding
from pyanalyzer.lint.waivers import Waiver


class WaivedFinding(NamedTuple):
    """A row, and the first waiver that accepts it."""

    finding: Finding
    waiver: Waiver


class UnusedWaiver(NamedTuple):
    """A waiver that accepts no row, and why."""

    waiver: Waiver
    why: str


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What a policy found in some models, after the waivers."""

    models: Sequence[str]
    violations: Sequence[Finding]
    undecided: Sequence[Finding]
    waived: Sequence[WaivedFinding]
    unused_waivers: Sequence[UnusedWaiver]
    failures: Mapping[str, str]
    """The error of each model that could not be checked."""

    @property
    def is_clean(self) -> bool | None:
        """True if every model passes, False if there is a violation, and None if that is undecided."""
        if self.violations:
            return False
        return None if self.undecided or self.failures else True

    @property
    def status(self) -> str:
        """The word for `is_clean`: clean, violations or undecided."""
        return {True: "clean", False: "violations", None: "undecided"}[self.is_clean]

    @property
    def data(self) -> dict[str, Any]:
        """What `lint --json` prints."""
        return {
            "status": self.status,
            "models": list(self.models),
            "violations": list(map(_finding_data, self.violations)),
            "undecided": list(map(_finding_data, self.undecided)),
            "waived": [_finding_data(finding) | _waiver_data(waiver) for finding, waiver in self.waived],
            "unused_waivers": [
                {"rule": waiver.rule, **_waiver_data(waiver), "why": why}
                for waiver, why in self.unused_waivers
            ],
            "failures": dict(self.failures),
        }


def _finding_data(finding: Finding) -> dict[str, Any]:
    data: dict[str, Any] = {
        "model": finding.model,
        "rule": finding.rule,
        "row": dict(finding.row),
        "message": finding.message,
    }
    if finding.at_least:
        data["at_least"] = dict(finding.at_least)
    if finding.causes:
        return {**data, "causes": list(finding.causes)}
    if finding.proof:
        return {**data, "proof": list(finding.proof_steps)}
    return data


def _waiver_data(waiver: Waiver) -> dict[str, Any]:
    return {"waiver": str(waiver.place), "reason": waiver.reason}
