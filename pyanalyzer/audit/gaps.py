"""What an audit could not settle, each with what would settle it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyanalyzer.errors import InputError, LimitError, RewriteError
from pyanalyzer.util.messages import one_line


@dataclass(frozen=True)
class Gap:
    """Something that an audit left unchecked: on one model, for some edits, or in the search."""

    cause: str
    remedy: str
    model: str | None = None
    edits: Sequence[int] = ()
    may_hide_risk: bool = True
    """False if no risky relation and no result of an analysis depends on what is unchecked."""


def failure_gap(error: Exception) -> Gap:
    """Describe a model that was not compared in full because of `error`."""
    if isinstance(error, LimitError):
        remedy = "raise max_seconds or max_memory in --config, or use a smaller model of the same kind"
    elif isinstance(error, InputError | RewriteError):
        remedy = "mend that, or leave the model out"
    else:
        cause = f"an internal error stopped the comparison: {type(error).__name__}: {one_line(error)}"
        return Gap(cause, "this is no fault of the rules; report it, and leave the model out meanwhile")
    return Gap(f"it could not be compared: {error}", remedy)


def size_gap(value: str, cause: str, advice: str) -> Gap:
    """Describe a model with an unknown size, which an edited rule would have read."""
    return Gap(
        f"the edits bear on rules that read sizes, and that of {value} is unknown, since {cause}", advice
    )


def search_gap(cause: str) -> Gap:
    """Describe a search that ended early."""
    return Gap(f"the search did not finish, since {cause}", "raise --search-seconds, or search fewer nodes")


def request_gap(options: Sequence[str]) -> Gap:
    """Describe edits that were not tried under some options of a command, such as `prune --from`."""
    return Gap(
        f"not tried with {', '.join(options)}, under which a risky relation may change",
        "add --search, which tries such requests; if the search cannot exercise the edit, write a rule test",
    )
