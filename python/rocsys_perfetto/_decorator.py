"""A range as a decorator."""

import functools
import inspect
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

RETURN_BEFORE_THEY_RUN = (
    inspect.iscoroutinefunction,
    inspect.isgeneratorfunction,
    inspect.isasyncgenfunction,
)


def within(context: AbstractContextManager[None], function: Callable[P, R]) -> Callable[P, R]:
    if not callable(function):
        raise TypeError(f"a range decorates a function, not {function!r}")
    if any(is_kind(function) for is_kind in RETURN_BEFORE_THEY_RUN):
        raise TypeError(f"a range cannot span the pauses of {function!r}: use `with` between them")

    @functools.wraps(function)
    def wrapper(*arguments: P.args, **keywords: P.kwargs) -> R:
        with context:
            return function(*arguments, **keywords)

    return wrapper
