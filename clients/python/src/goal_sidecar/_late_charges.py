"""Retry queue for charges that failed after their turn ended, and so cannot be included in the turn's reply."""

from __future__ import annotations

import threading
from collections import deque
from typing import Any, Protocol

from ._runtime import Runtime, log_error
from .errors import GoalError, GoalSidecarError, SidecarConnectionError

RETRY_DELAY = 0.25


def is_transient_error(error: GoalSidecarError) -> bool:
    if isinstance(error, GoalError):
        return error.code in ("GOAL_STORE_BUSY", "GOAL_STORE_FAILED")
    return isinstance(error, SidecarConnectionError)


class Caller(Protocol):
    """The interface that LateCharges requires of a Connection."""

    closed: bool

    async def call(self, method: str, params: dict[str, Any]) -> Any: ...


class LateCharges:
    """Retries each charge until it is stored or the client is closed. Its requestId makes the retries idempotent."""

    def __init__(self, runtime: Runtime, caller: Caller) -> None:
        self._runtime = runtime
        self._caller = caller
        self._lock = threading.Lock()
        self._queue: deque[dict[str, Any]] = deque()
        # Set while the queue is empty.
        self.drained = runtime.create_event()
        self.drained.set()

    def add(self, params: dict[str, Any]) -> None:
        with self._lock:
            self._queue.append(params)
            if self.drained.is_set():
                self.drained.clear()
                self._runtime.run_in_background(self._drain_queue())

    async def _drain_queue(self) -> None:
        while True:
            await self._store_with_retry(self._queue[0])
            with self._lock:
                self._queue.popleft()
                if not self._queue:
                    self.drained.set()
                    return

    async def _store_with_retry(self, params: dict[str, Any]) -> None:
        while True:
            try:
                await self._caller.call("goals.charge", params)
                return
            except GoalSidecarError as error:
                if self._caller.closed or not is_transient_error(error):
                    log_error(f"a charge could not be stored: {params}", error)
                    return
            await self._runtime.wait_for_event(self._runtime.create_event(), RETRY_DELAY)
