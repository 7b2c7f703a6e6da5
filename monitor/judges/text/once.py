"""Cutting each text of a batch once, however many claims and judges read it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar

Result = TypeVar("Result")

_RESULTS: ContextVar[dict[object, Any] | None] = ContextVar("results", default=None)


@contextmanager
def one_batch() -> Iterator[None]:
    """Results are forgotten at the end, so that no text outlives its retention."""
    token = _RESULTS.set({})
    try:
        yield
    finally:
        _RESULTS.reset(token)


def once_a_batch(function: Callable[[str], Result]) -> Callable[[str], Result]:
    """Inside `one_batch`, callers share one result for each text, so none may change it."""

    @wraps(function)
    def remembered(text: str) -> Result:
        if (results := _RESULTS.get()) is None:
            return function(text)
        result: Result | None = results.get((function, text))
        if result is None:
            result = results[function, text] = function(text)
        return result

    return remembered
