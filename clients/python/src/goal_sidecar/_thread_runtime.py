"""The thread-based implementation of Runtime."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar, cast

from ._runtime import Event, WakeupEvent, log_error

T = TypeVar("T")


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine that never suspends, and returns its result."""
    try:
        coroutine.send(None)
    except StopIteration as stop_iteration:
        return cast("T", stop_iteration.value)
    raise RuntimeError("a blocking call tried to suspend")


def start_daemon_thread(function: Callable[[], object]) -> threading.Thread:
    thread = threading.Thread(target=function, name="goal-sidecar", daemon=True)
    thread.start()
    return thread


class _Lock:
    def __init__(self) -> None:
        self._lock = threading.Lock()

    async def __aenter__(self) -> None:
        self._lock.acquire()

    async def __aexit__(self, *_: object) -> None:
        self._lock.release()


class _WakeupEvent:
    """Uses a SimpleQueue, because KeyboardInterrupt can leave the internal lock of a threading.Event held."""

    def __init__(self) -> None:
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()

    def wake(self) -> None:
        if self._wakeups.empty():
            self._wakeups.put(None)

    async def wait(self, timeout: float | None = None) -> None:
        with suppress(queue.Empty):
            self._wakeups.get(timeout=timeout)


class ThreadRuntime:
    def __init__(self) -> None:
        self._listener_queue: queue.SimpleQueue[tuple[Callable[[Any], object], object]] = queue.SimpleQueue()
        # Held while a thread dispatches listeners, so that there is at most one such thread.
        self._dispatch_lock = threading.Lock()

    def create_lock(self) -> _Lock:
        return _Lock()

    def create_event(self) -> Event:
        return threading.Event()

    def create_wakeup_event(self) -> WakeupEvent:
        return _WakeupEvent()

    async def wait_for_event(self, event: Event, timeout: float | None = None) -> bool:
        return cast("threading.Event", event).wait(timeout)

    def run_in_background(self, coroutine: Coroutine[Any, Any, None]) -> None:
        start_daemon_thread(lambda: run_blocking(coroutine))

    def start_callback(self, coroutine: Coroutine[Any, Any, None]) -> Callable[[], object]:
        run_blocking(coroutine)
        return lambda: None

    def call_listener(self, listener: Callable[[Any], object], change: object) -> None:
        self._listener_queue.put((listener, change))
        acquired = self._dispatch_lock.acquire(blocking=False)
        if acquired:
            start_daemon_thread(self._dispatch_listeners)

    def _dispatch_listeners(self) -> None:
        """Calls listeners one at a time, and returns after the queue has been idle for one second."""
        while True:
            try:
                listener, change = self._listener_queue.get(timeout=1)
            except queue.Empty:
                self._dispatch_lock.release()
                if self._listener_queue.empty():
                    return
                # A change arrived just before the release, so call_listener may not have started a thread for it.
                acquired = self._dispatch_lock.acquire(blocking=False)
                if not acquired:
                    return
                continue
            try:
                listener(change)
            except BaseException as error:
                log_error("a listener raised an exception", error)
