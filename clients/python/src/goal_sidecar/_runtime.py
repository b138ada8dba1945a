"""The concurrency primitives that differ between threads and asyncio.

All logic is written once, as coroutines over a Runtime. With threads its methods
block instead of suspending, so a coroutine runs to completion in one step.
"""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol


class Event(Protocol):
    def set(self) -> None: ...

    def clear(self) -> None: ...

    def is_set(self) -> bool: ...


class WakeupEvent(Protocol):
    """An auto-reset event for one waiter. A wakeup persists until the next wait, and spurious wakeups are possible."""

    def wake(self) -> None: ...

    async def wait(self, timeout: float | None = None) -> None: ...


class Runtime(Protocol):
    def create_lock(self) -> AbstractAsyncContextManager[Any]: ...

    def create_event(self) -> Event: ...

    def create_wakeup_event(self) -> WakeupEvent: ...

    async def wait_for_event(self, event: Event, timeout: float | None = None) -> bool:
        """Returns whether `event` was set within `timeout` seconds."""
        ...

    def run_in_background(self, coroutine: Coroutine[Any, Any, None]) -> None: ...

    def start_callback(self, coroutine: Coroutine[Any, Any, None]) -> Callable[[], object]:
        """Starts `coroutine`, which calls a user's function, and returns a function that cancels it.

        With threads it runs synchronously, because user functions must run on the thread that called the client.
        """
        ...

    def call_listener(self, listener: Callable[[Any], object], change: object) -> None:
        """Schedules `listener(change)`, preserving order, in a context where it may call the client or raise."""
        ...


def log_error(message: str, error: BaseException) -> None:
    import logging

    logging.getLogger("goal_sidecar").error(message, exc_info=error)
