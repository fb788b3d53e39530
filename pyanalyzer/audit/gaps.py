"""What an audit could not settle, each with what would settle it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyanalyzer.errors import InputError, LimitError, RewriteError
from pyanalyzer.util.messages import one_line


@dataclass(frozen=True)
class Gap:
    cause: str
    remedy: str
    model: str | None = None
    edits: Sequence[int] = ()
    may_hide_risk: bool = True
    """False if no risky relation, plan or rewrite depends on what is not settled."""


def failure_gap(error: Exception) -> Gap:
    """A model was not compared in full, because of `error`."""
    if isinstance(error, LimitError):
        remedy = "raise max_seconds or max_memory in --config, or use a smaller model of the same kind"
    elif isinstance(error, InputError | RewriteError):
        remedy = "mend that, or leave the model out"
    else:
        cause = f"an internal error stopped the comparison: {type(error).__name__}: {one_line(error)}"
        return Gap(cause, "this is no fault of the rules; report it, and leave the model out meanwhile")
    return Gap(f"it could not be compared: {error}", remedy)


def plan_gap(reason: str) -> Gap:
    return Gap(
        f"the edits bear on plans, and it could not be planned: {reason}",
        "mend that, or leave the model out; sizes go in --dim, or in dims, shapes or bounds of --config",
    )


def size_gap(value: str, cause: str, advice: str) -> Gap:
    return Gap(
        f"the edits bear on rules that read sizes, and that of {value} is unknown, since {cause}", advice
    )


def search_gap(cause: str) -> Gap:
    return Gap(f"the search did not finish, since {cause}", "raise --search-seconds, or search fewer nodes")
