"""Lets one `async def` wrapper serve both the asyncio client and the sync client, with the right type in each."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar, cast, overload

from ._thread_runtime import run_blocking

P = ParamSpec("P")
T = TypeVar("T")
Result = TypeVar("Result", covariant=True)

_wrappers: set[object] = set()


def make_blocking(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Any, P], T]:
    """Converts a coroutine method to a blocking method that calls it on `self._delegate`."""

    @functools.wraps(method)
    def blocking_method(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run_blocking(method(self._delegate, *args, **kwargs))

    return blocking_method


class Blocking:
    """A subclass gets a blocking version of each `@wrapper` method that it inherits."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        for name, method in inspect.getmembers(cls, inspect.iscoroutinefunction):
            if method in _wrappers:
                setattr(cls, name, make_blocking(method))


class Wrapper(Protocol[P, Result]):
    """Tells type checkers that a method returns its result on a Blocking object, and a coroutine on any other."""

    @overload
    def __get__(self, instance: None, owner: type, /) -> Callable[..., Any]: ...

    @overload
    def __get__(self, instance: Blocking, owner: type, /) -> Callable[P, Result]: ...

    @overload
    def __get__(self, instance: object, owner: type, /) -> Callable[P, Coroutine[Any, Any, Result]]: ...


def wrapper(method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]) -> Wrapper[P, T]:
    """Marks a method as available in both clients. The method itself is not modified."""
    _wrappers.add(method)
    return cast("Wrapper[P, T]", method)
