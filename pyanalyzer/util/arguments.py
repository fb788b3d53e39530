"""What the Python API accepts."""

import os
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import wraps
from inspect import signature
from numbers import Integral, Real
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
Test = Callable[[Any], bool]


def listed(items: Any) -> list[Any]:
    """Where the API takes a list, it takes one item too."""
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]


def _is(*types: type) -> Test:
    return lambda value: isinstance(value, types)


def _one_or_many(test: Test) -> Test:
    """An iterator is taken on trust, since a look would use it up."""
    return lambda value: (
        all(map(test, value)) if isinstance(value, Collection) else test(value) or isinstance(value, Iterable)
    )


def _by_name(test: Test) -> Test:
    return lambda value: (
        isinstance(value, Mapping) and all(isinstance(key, str) and test(value[key]) for key in value)
    )


_is_path = _is(str, os.PathLike)
_ANNOTATIONS: dict[str, tuple[str, Test]] = {
    "None": ("None", _is(type(None))),
    "bool": ("a bool", _is(bool)),
    "int": ("a whole number", _is(Integral)),
    "float": ("a number", _is(Real)),
    "str": ("a string", _is(str)),
    "Names": ("one or more names", _one_or_many(_is(str))),
    "PathLike": ("a path", _is_path),
    "Iterable[PathLike]": ("a list of paths", _one_or_many(_is_path)),
    "Paths": ("one or more paths", _one_or_many(_is_path)),
    "Mapping[str, Any]": ("a dict", _is(Mapping)),
    "Mapping[str, int]": ("a dict of sizes by name", _by_name(_is(object))),  # Settings names a bad size
    "Mapping[str, Sequence[int]]": ("a dict of lists by name", _by_name(_is(Collection))),
    "MemoryPlan": ("a plan", lambda value: isinstance(getattr(value, "data", None), Mapping)),
    "Callable[[int, int], None]": ("a function", callable),
}


def checked(error: type[Exception]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """A decorator that raises `error` for an argument that does not fit its annotation."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        accepted = {name: _choices(each.annotation) for name, each in signature(function).parameters.items()}

        @wraps(function)
        def call(*positional: P.args, **named: P.kwargs) -> T:
            for name, value in (*zip(accepted, positional, strict=False), *named.items()):
                if (choices := accepted.get(name)) and not any(test(value) for _, test in choices):
                    wanted = " or ".join(words for words, _ in choices)
                    raise error(f"{function.__name__}() takes {wanted} as {name}, not {reprlib.repr(value)}")
            return function(*positional, **named)

        return call

    return decorate


def _choices(annotation: object) -> list[tuple[str, Test]]:
    """Empty unless all are known. It is read as text, so that the types in it need not be imported."""
    texts = str(annotation).split(" | ")
    return [_ANNOTATIONS[text] for text in texts] if _ANNOTATIONS.keys() >= set(texts) else []
