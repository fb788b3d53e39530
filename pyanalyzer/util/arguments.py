"""Check the arguments of the Python API against their types, so that a mistake gets a clear error."""

import os
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import cache, wraps
from inspect import signature, unwrap
from numbers import Integral, Real
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, ParamSpec, TypeVar, Union, get_args, get_origin, get_type_hints

P = ParamSpec("P")
T = TypeVar("T")

_NUMBER_CLASSES = {int: Integral, float: Real}
"""The wider classes that also hold numpy's numbers."""
_WORDS: dict[object, str] = {
    NoneType: "None",
    bool: "a bool",
    int: "a whole number",
    float: "a number",
    str: "a string",
    os.PathLike: "a path",
    Iterable: "a list of them",
    Mapping: "a dict by name",
    Callable: "a function",
}


def listed(items: Any) -> list[Any]:
    """Return a list of the items, or of the one item. Where the API takes a list, it takes one item too."""
    if isinstance(items, Iterable) and not isinstance(items, str):
        return list(items)
    return [items]


def checked(error: type[Exception]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Make a decorator that raises `error` for an argument that is not of its parameter's type.

    The types of the parameters must be imported at run time. That of the result need not be.
    """

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        names = list(signature(function).parameters)

        @wraps(function)
        def call(*positional: P.args, **named: P.kwargs) -> T:
            types = _parameter_types(function)
            for name, value in (*zip(names, positional, strict=False), *named.items()):
                if name in types and not _fits(value, types[name]):
                    wanted = _describe(types[name])
                    raise error(f"{function.__name__}() takes {wanted} as {name}, not {reprlib.repr(value)}")
            return function(*positional, **named)

        return call

    return decorate


@cache
def _parameter_types(function: Callable[..., object]) -> dict[str, Any]:
    """Evaluate the annotations of the parameters. That of the result may name pandas, which loads slowly."""
    annotations = {name: hint for name, hint in function.__annotations__.items() if name != "return"}
    return get_type_hints(SimpleNamespace(__annotations__=annotations), unwrap(function).__globals__)


def _fits(value: object, expected: Any) -> bool:
    """Say whether a value is of a type.

    The values of a dict are left to the function, which can name the entry at fault. The items of an
    iterator are not checked, since that would use it up.
    """
    origin, parts = get_origin(expected) or expected, get_args(expected)
    if origin is Any:
        return True
    if origin in (Union, UnionType):
        return any(_fits(value, choice) for choice in parts)
    if not isinstance(value, _NUMBER_CLASSES.get(origin, origin)):
        return False
    if parts and issubclass(origin, Iterable) and isinstance(value, Collection):
        return all(_fits(item, parts[0]) for item in value)
    return True


def _describe(expected: Any) -> str:
    """Put a type into words, such as "a path or None"."""
    is_union = get_origin(expected) in (Union, UnionType)
    choices = get_args(expected) if is_union else [expected]
    classes = [get_origin(choice) or choice for choice in choices]
    if os.PathLike in classes and str in classes:
        classes.remove(str)  # "a path" covers both
    return " or ".join(_WORDS.get(each, f"a {each.__name__}") for each in classes)
