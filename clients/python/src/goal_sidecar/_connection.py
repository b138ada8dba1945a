"""Maintains a link to the sidecar. When the link is lost, it reconnects and retries in-flight writes idempotently."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Protocol

from ._late_charges import LateCharges
from ._link import Link, LinkOwner, NotSentError
from ._runtime import Event, Runtime
from ._watches import Watches
from .errors import GoalSidecarError, SidecarConnectionError
from .types import METHODS_WITH_REQUEST_ID, InitializeResult

PROTOCOL_VERSION = 1
METHOD_NOT_FOUND = -32601
# Circuit breaker: after this many consecutive links are lost without completing a call, calls fail fast for CRASH_COOLDOWN.
MAX_CONSECUTIVE_CRASHES = 5
CRASH_COOLDOWN = 5.0
# How long `close` waits for cancelled runs to end, and for late charges to be stored.
SHUTDOWN_TIMEOUT = 5.0
# The maximum number of times that a call is retried after its link is lost.
MAX_RETRIES = 2

OpenLink = Callable[[LinkOwner], Awaitable[Link]]


class ActiveRun(Protocol):
    """The interface that a Connection requires of a run."""

    ended: Event

    def on_request(self, link: Link, request: dict[str, Any]) -> None: ...

    def on_notification(self, method: str, params: dict[str, Any]) -> None: ...

    def on_link_lost(self, link: Link) -> None: ...

    def cancel(self) -> None: ...


class Connection:
    info: InitializeResult

    def __init__(self, runtime: Runtime, open_link: OpenLink, start_timeout: float) -> None:
        self._open_link = open_link
        self._start_timeout = start_timeout
        self.closing = False
        self.closed = False
        self.reset(runtime)

    def reset(self, runtime: Runtime) -> None:
        """Resets all state. A forked process must share neither its parent's link nor its request ids."""
        self.runtime = runtime
        self.link: Link | None = None
        self.watches = Watches(runtime, self)
        # The runs in progress, by session.
        self.runs: dict[str, ActiveRun] = {}
        self.late_charges = LateCharges(runtime, self)
        # One completion event per running verifier. A verifier can outlive its run, and its usage must still be charged.
        self.active_verifiers: set[Event] = set()
        self._initializing_link: Link | None = None
        self._connect_lock = runtime.create_lock()
        self._id_prefix = os.urandom(9).hex()
        self._request_counter = itertools.count()
        self._crash_count = 0
        self._last_crash = (0.0, "")

    @property
    def has_listeners(self) -> bool:
        return self.watches.has_listeners

    def on_notification(self, method: str, params: dict[str, Any]) -> None:
        if method in ("goal/stop", "goal/ended"):
            run = self.runs.get(params["session"])
            if run:
                run.on_notification(method, params)
        else:
            self.watches.on_notification(method, params)

    def on_request(self, link: Link, request: dict[str, Any]) -> None:
        link.completed_call = True
        run = self.runs.get(request["params"]["session"])
        if run:
            run.on_request(link, request)
        else:
            self.runtime.run_in_background(self._reject_request(link, request))

    async def _reject_request(self, link: Link, request: dict[str, Any]) -> None:
        """Rejects a request for a run that a second Ctrl-C has ended. The sidecar would otherwise wait indefinitely."""
        error = {"code": METHOD_NOT_FOUND, "message": f"this client has no handler for {request['method']}"}
        link.send({"id": request["id"], "error": error})

    def new_request_id(self) -> str:
        return f"{self._id_prefix}-{next(self._request_counter):07x}"

    async def call(self, method: str, params: dict[str, Any]) -> Any:
        # goals.reportRound sends cumulative totals, so it is idempotent without a stored requestId.
        idempotent = method == "goals.reportRound"
        if method in METHODS_WITH_REQUEST_ID and not idempotent and params.get("requestId") is None:
            params["requestId"] = self.new_request_id()
        retry_count = 0
        while True:
            link = self.link
            try:
                link = link or await self.connect()
                result = await link.request(method, params)
            except GoalSidecarError as error:
                error.request_id = params.get("requestId")
                if link is None or self.closed:
                    raise
                if not isinstance(error, SidecarConnectionError):
                    link.completed_call = True
                    raise
                safe_to_retry = idempotent or error.request_id or isinstance(error, NotSentError)
                if not safe_to_retry or retry_count == MAX_RETRIES:
                    raise
                retry_count += 1
            else:
                link.completed_call = True
                return result

    async def connect(self) -> Link:
        async with self._connect_lock:
            if self.closed:
                raise SidecarConnectionError("the client is closed")
            link = self.link
            if link:
                return link
            last_crash_at, cause = self._last_crash
            if self._crash_count >= MAX_CONSECUTIVE_CRASHES and time.monotonic() - last_crash_at < CRASH_COOLDOWN:
                raise SidecarConnectionError(
                    f"goal-sidecar failed {self._crash_count} times in a row; reconnecting is suspended for {CRASH_COOLDOWN:g} s: {cause}"
                )
            return await self._open_and_initialize()

    async def _open_and_initialize(self) -> Link:
        try:
            link = await self._open_link(self)
        except OSError as error:
            self._record_crash(str(error), completed_call=False)
            raise SidecarConnectionError(f"could not connect to goal-sidecar: {error}") from error
        self._initializing_link = link
        initialize_done = self.runtime.create_event()
        self.runtime.run_in_background(self._abort_on_timeout(link, initialize_done))
        try:
            info = await link.request("initialize", {})
            version = info.get("protocolVersion") if isinstance(info, dict) else None
            if version != PROTOCOL_VERSION:
                raise SidecarConnectionError(
                    f"goal-sidecar uses protocol version {version}; this client requires version {PROTOCOL_VERSION}"
                )
            if self.closed:
                raise SidecarConnectionError("the client is closed")
        except BaseException as error:
            link.mark_closed(str(error))
            link.abort()
            raise
        finally:
            initialize_done.set()
            self._initializing_link = None
        self.info = InitializeResult.from_wire(info)
        await self.watches.resubscribe(link)
        self.link = link
        # Checked after the assignment, because another thread may lose the link at any moment before it.
        if link.error:
            self.link = None
        return link

    async def _abort_on_timeout(self, link: Link, initialize_done: Event) -> None:
        if not await self.runtime.wait_for_event(initialize_done, self._start_timeout):
            link.mark_closed(f"goal-sidecar did not respond within {self._start_timeout:g} s")
            link.abort()

    def on_link_lost(self, link: Link) -> None:
        if self.link is link:
            self.link = None
        for run in list(self.runs.values()):
            run.on_link_lost(link)
        self.watches.on_link_lost()
        self._record_crash(str(link.error), link.completed_call)

    def _record_crash(self, cause: str, completed_call: bool) -> None:
        now = time.monotonic()
        last_crash_at, _ = self._last_crash
        in_crash_loop = not completed_call and now - last_crash_at <= 2 * CRASH_COOLDOWN
        self._crash_count = self._crash_count + 1 if in_crash_loop else 1
        self._last_crash = (now, cause)
        if self.watches.has_watches and not self.closed:
            self.runtime.run_in_background(self._reconnect_with_backoff(self._last_crash))

    async def _reconnect_with_backoff(self, crash: tuple[float, str]) -> None:
        """Reconnects with exponential backoff. Calls reconnect on demand, but a client that only watches makes no calls."""
        delay = CRASH_COOLDOWN + 0.1 if self._crash_count >= MAX_CONSECUTIVE_CRASHES else 0.01 * 4 ** (self._crash_count - 1)
        never_set = self.runtime.create_event()
        await self.runtime.wait_for_event(never_set, delay)
        # A failure is recorded as a crash, which schedules the next attempt.
        if self.watches.has_watches and crash is self._last_crash:
            with suppress(GoalSidecarError):
                await self.connect()

    async def close(self) -> None:
        """Ends the runs before the link, because they need it to charge their rounds and pause their goals."""
        self.closing = True
        deadline = time.monotonic() + SHUTDOWN_TIMEOUT
        runs = list(self.runs.values())
        for run in runs:
            run.cancel()
        for event in [*(run.ended for run in runs), *self.active_verifiers, self.late_charges.drained]:
            if not event.is_set():
                await self.runtime.wait_for_event(event, max(0, deadline - time.monotonic()))
        self.closed = True
        link = self.link or self._initializing_link
        self.link = None
        self.watches.close_all()
        if link:
            await link.close()
