"""Reuse the result of a computation whose inputs are the answers to its own questions."""

from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar, cast

Source = TypeVar("Source")
Result = TypeVar("Result")

_Answers = dict[tuple[str, tuple[Hashable, ...]], object]
"""What each call returned, by the name of the method and its arguments, in the order of the calls."""
_MOST_RESULTS = 16


class _Recorder:
    """Passes the calls of methods on to a source, and notes their answers."""

    def __init__(self, source: object, answers: _Answers) -> None:
        self._source, self._answers = source, answers

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(*arguments: Hashable) -> object:
            question = (method, arguments)
            if question not in self._answers:
                self._answers[question] = getattr(self._source, method)(*arguments)
            return self._answers[question]

        return call


class ReplayCache(Generic[Result]):
    """The latest results of one computation, which learns all that can vary by calling a source's methods.

    A result is valid for any source that gives the same answers. The questions are asked again in their order
    and only up to the first difference, so a source is never asked more than the computation would ask it.
    """

    def __init__(self) -> None:
        self._entries: deque[tuple[_Answers, Result]] = deque(maxlen=_MOST_RESULTS)

    def result(self, source: Source, compute: Callable[[Source], Result]) -> Result:
        """Return `compute(source)`. The result is shared, so the caller must not change it."""
        for answers, result in tuple(self._entries):  # another thread may add one meanwhile
            if all(getattr(source, name)(*given) == answer for (name, given), answer in answers.items()):
                return result
        answers = {}
        result = compute(cast(Source, _Recorder(source, answers)))
        self._entries.appendleft((answers, result))
        return result
