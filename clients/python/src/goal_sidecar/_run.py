"""The host side of one goals.run call: dispatches the sidecar's requests to the host's functions and sends their replies.

The sidecar implements the loop and its rules. This module adds only what the sidecar cannot do: it cancels the run when
the host is interrupted, and resends the latest reply after a reconnect.
"""

from __future__ import annotations

import asyncio
import inspect
import os
import sys
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Protocol

from ._callbacks import Callback, Verification
from ._connection import Connection
from ._link import Link
from ._round import ActiveRound
from ._runtime import log_error
from ._values import omit_none, to_milliseconds
from .errors import GoalSidecarError, SidecarConnectionError
from .types import RunResult, ToolsResult

# The `cancel` event is polled, because it may be any object with is_set and so has no wait method.
CANCEL_POLL_INTERVAL = 0.2
RECONNECT_TIMEOUT = 15.0
RECONNECT_DELAY = 0.25


class CancelEvent(Protocol):
    def is_set(self) -> bool: ...


@dataclass
class HostFunctions:
    """The host's functions. Each takes a Callback and stores its result in the callback's `return_value`."""

    turn: Callable[[ActiveRound], Awaitable[None]]
    verify: Callable[[Callback], Awaitable[None]] | None
    before_round: Callable[[Callback], Awaitable[None]] | None
    on_result: Callable[[RunResult, Exception | None], Awaitable[object]] | None = None


def accepts_signal(function: Callable[..., object]) -> bool:
    try:
        parameter = inspect.signature(function).parameters.get("signal")
    except (TypeError, ValueError):
        return False  # Some built-in functions have no signature.
    return parameter is not None and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)


def build_run_options(retry_for: float | None, max_reset: float | None, verify_timeout: float | None, **flags: bool) -> dict[str, Any]:
    """Returns the params of goals.run that come from the options of run and serve."""
    return omit_none(
        retryForMs=to_milliseconds(retry_for),
        maxResetMs=to_milliseconds(max_reset),
        verifyTimeoutMs=to_milliseconds(verify_timeout),
        **{name: bool(flag) for name, flag in flags.items()},
    )


class _RunCall:
    """One goals.run on one link."""

    def __init__(self, link: Link, on_done: Callable[[], None], cancelled_at_start: bool) -> None:
        self.link = link
        self.cancelled_at_start = cancelled_at_start
        self.cancel_sent = False
        self.outcome: RunResult | BaseException | None = None
        self._on_done = on_done

    def done(self) -> bool:
        return self.outcome is not None

    def set_result(self, result: dict[str, Any]) -> None:
        self.outcome = RunResult.from_wire(result)
        self._on_done()

    def set_exception(self, error: BaseException) -> None:
        self.outcome = error
        self._on_done()


@dataclass
class _GoalEnded:
    """A goal/ended notification: `serve` has finished work on one goal."""

    result: RunResult
    error: Exception | None


class Run:
    """KeyboardInterrupt can be raised between any two lines, so all state is in attributes and dispatch can be resumed."""

    def __init__(
        self, connection: Connection, session: str, host: HostFunctions, options: dict[str, Any], cancel: CancelEvent | None
    ) -> None:
        self._connection = connection
        self._runtime = connection.runtime
        self._session = session
        self._host = host
        self._options = options
        self._cancel_event = cancel
        self.ended = self._runtime.create_event()
        self._tools: ToolsResult | None = None
        self._call: _RunCall | None = None
        # Unhandled messages from the sidecar. _wakeup is signalled whenever there may be work to do.
        self._queue: deque[Callback | _GoalEnded] = deque()
        self._wakeup = self._runtime.create_wakeup_event()
        self._pending_callbacks: set[Callback] = set()
        # The callback whose reply the sidecar may not have stored yet.
        self._latest_callback: Callback | None = None
        # Concurrently running verify and before_round callbacks, each mapped to a function that cancels it.
        self._background_callbacks: dict[Callback, Callable[[], object]] = {}
        self._cancelled = False
        self._interruption: BaseException | None = None
        self._disconnected_at: float | None = None

    # The connection calls the next four methods from its reader thread or task. They must not block.

    def on_request(self, link: Link, request: dict[str, Any]) -> None:
        callback: Callback
        if request["method"] == "goal/turn" and self._tools:
            callback = ActiveRound(self._connection, link, request, self._tools)
        elif request["method"] == "goal/verify":
            callback = Verification(self._connection, link, request)
        else:
            callback = Callback(self._connection, link, request)
        self._latest_callback = callback
        self._disconnected_at = None
        self._pending_callbacks.add(callback)
        self._queue.append(callback)
        self._wakeup.wake()

    def on_notification(self, method: str, params: dict[str, Any]) -> None:
        if method == "goal/stop":
            for callback in self._pending_callbacks.copy():
                if callback.ticket == params["ticket"]:
                    callback.stop(params["reason"])
        else:
            result = RunResult.from_wire(params)
            self._queue.append(_GoalEnded(result, self._get_failure(result)))
            self._latest_callback = None
            self._wakeup.wake()

    def on_link_lost(self, link: Link) -> None:
        for callback in self._pending_callbacks.copy():
            if callback.link is link:
                callback.stop("disarmed")

    def cancel(self) -> None:
        self._cancelled = True
        for callback in self._pending_callbacks.copy():
            callback.stop("cancelled")
        self._wakeup.wake()

    async def run_to_completion(self) -> RunResult:
        runs = self._connection.runs
        stop_polling = self._runtime.create_wakeup_event()
        try:
            if runs.setdefault(self._session, self) is not self:
                raise GoalSidecarError(f"a run is already in progress on session {self._session!r}")
            if self._cancel_event is not None:
                self._runtime.run_in_background(self._poll_cancel_event(stop_polling.wait))
            result = await self._dispatch_with_graceful_interrupt()
        finally:
            if runs.get(self._session) is self:
                del runs[self._session]
            self.ended.set()
            stop_polling.wake()
        failure = self._get_failure(result)
        if failure is not None:
            raise failure
        return result

    async def _dispatch_with_graceful_interrupt(self) -> RunResult:
        """On Ctrl-C, SystemExit or task cancellation, lets the sidecar charge the turn and pause the goal, then re-raises."""
        try:
            result = await self._dispatch_with_reconnect()
        except GeneratorExit:
            raise
        except GoalSidecarError:
            if self._interruption is None:
                raise
        except BaseException as error:
            self._interrupt(error)
            with suppress(GoalSidecarError):
                await self._dispatch_with_reconnect()
        if self._interruption is not None:
            raise self._interruption
        return result

    async def _dispatch_with_reconnect(self) -> RunResult:
        if self._tools is None:
            self._tools = ToolsResult.from_wire(await self._connection.call("goals.tools", {"forRound": True}))
        while True:
            try:
                self._call = self._call or await self._start_call()
                return await self._dispatch_until_done(self._call)
            except SidecarConnectionError:
                self._call = None
                first_attempt = self._disconnected_at is None
                self._disconnected_at = self._disconnected_at or time.monotonic()
                if not self._should_reconnect(time.monotonic() - self._disconnected_at):
                    if not self._cancelled or (self._latest_callback and not self._latest_callback.reply_sent):
                        raise
                    return RunResult("cancelled", None, 0)
            if not first_attempt:
                await self._wakeup.wait(RECONNECT_DELAY)

    def _should_reconnect(self, disconnected_seconds: float) -> bool:
        if self._connection.closed:
            return False
        if self._is_cancelled():
            return self._latest_callback is not None and disconnected_seconds < RECONNECT_TIMEOUT
        return bool(self._options.get("serve") or self._options.get("waitForResume")) or disconnected_seconds < RECONNECT_TIMEOUT

    async def _start_call(self) -> _RunCall:
        import socket

        link = await self._connection.connect()
        call = _RunCall(link, self._wakeup.wake, self._is_cancelled())
        params = {"session": self._session, "host": socket.gethostname(), "pid": os.getpid(), **self._options}
        params["verify"] = self._host.verify is not None
        # A run can be cancelled only after it starts. Enabling goal/beforeRound prevents a round from starting before the cancel.
        params["beforeRound"] = self._host.before_round is not None or call.cancelled_at_start
        if self._latest_callback:
            params["interrupted"] = {"ticket": self._latest_callback.ticket, "reply": self._latest_callback.reply or {}}
        link.start_request("goals.run", params, call)
        return call

    async def _dispatch_until_done(self, call: _RunCall) -> RunResult:
        while True:
            self._send_cancel_if_requested()
            # Read the outcome first, so that every message that preceded it is already in the queue.
            outcome = call.outcome
            if self._queue:
                await self._handle_item(self._queue[0])
                self._queue.popleft()
            elif isinstance(outcome, BaseException):
                raise outcome
            elif outcome:
                return replace(outcome, reason="cancelled") if call.cancelled_at_start else outcome
            else:
                await self._wakeup.wait()

    async def _handle_item(self, item: Callback | _GoalEnded) -> None:
        if isinstance(item, _GoalEnded):
            await self._report_result(item)
        elif isinstance(item, ActiveRound):
            await self._run_and_reply(item)
        else:
            # The sidecar may abandon these callbacks and continue, so they must not block the next turn.
            interrupt = self._runtime.start_callback(
                self._run_verifier(item) if isinstance(item, Verification) else self._run_and_reply(item)
            )
            if item in self._pending_callbacks:
                self._background_callbacks[item] = interrupt

    async def _run_verifier(self, callback: Verification) -> None:
        finished = self._runtime.create_event()
        self._connection.active_verifiers.add(finished)
        try:
            await self._run_and_reply(callback)
        finally:
            self._connection.active_verifiers.discard(finished)
            finished.set()

    async def _run_and_reply(self, callback: Callback) -> None:
        try:
            await self._call_host(callback)
        except GeneratorExit:
            raise
        except Exception as error:
            callback.error = error
        except BaseException as error:
            if _is_subtask_cancellation(error):
                callback.error = RuntimeError("the callback awaited a task that had been cancelled")
                callback.error.__cause__ = error
            else:
                self._background_callbacks.pop(callback, None)
                self._interrupt(error)
        reply = callback.build_reply()
        # Send the cancel before the reply, or the sidecar would start another round.
        self._send_cancel_if_requested()
        callback.reply_sent = callback.link.error is None
        callback.link.send({"id": callback.id, "result": reply})
        self._pending_callbacks.discard(callback)
        ran_in_background = self._background_callbacks.pop(callback, None) is not None
        # After a reconnect, goals.run resends only the latest reply, and does not wait for a background callback.
        if not callback.reply_sent and (ran_in_background or callback is not self._latest_callback):
            callback.store_spend()
            callback.reply = {}

    async def _call_host(self, callback: Callback) -> None:
        run_finished = self._is_cancelled() or self._call is None or self._call.done()
        if callback.started or run_finished:
            return
        callback.started = True
        if isinstance(callback, ActiveRound):
            if not callback.stop_reason:
                await self._host.turn(callback)
            return
        function = self._host.verify if isinstance(callback, Verification) else self._host.before_round
        if function:
            await function(callback)

    async def _report_result(self, ended: _GoalEnded) -> None:
        on_result = self._host.on_result
        if on_result is None:
            if ended.error is not None:
                log_error(f"the run failed for session {self._session!r}", ended.error)
            return
        try:
            await on_result(ended.result, ended.error)
        except GeneratorExit:
            raise
        except Exception as error:
            log_error("on_result raised an exception", error)
        except BaseException as error:
            self._interrupt(error)

    def _get_failure(self, result: RunResult) -> Exception | None:
        if not result.failure:
            return None
        if self._latest_callback and self._latest_callback.error is not None and not self._latest_callback.stop_reason:
            return self._latest_callback.error
        return GoalSidecarError(result.failure)

    def _interrupt(self, error: BaseException) -> None:
        if self._interruption is None:
            self._interruption = error
        self.cancel()
        for interrupt in self._background_callbacks.values():
            interrupt()

    def _is_cancelled(self) -> bool:
        event = self._cancel_event
        if not self._cancelled and (self._connection.closing or (event is not None and event.is_set())):
            self.cancel()
        return self._cancelled

    def _send_cancel_if_requested(self) -> None:
        """Only the run's own thread sends goals.cancel. One from another thread could arrive late and cancel the next run."""
        call = self._call
        if call and not call.cancel_sent and not call.done() and self._is_cancelled():
            call.link.send({"method": "goals.cancel", "params": {"session": self._session}})
            call.cancel_sent = True

    async def _poll_cancel_event(self, sleep: Callable[[float], Awaitable[None]]) -> None:
        while not self.ended.is_set() and not self._is_cancelled():
            await sleep(CANCEL_POLL_INTERVAL)


def _is_subtask_cancellation(error: BaseException) -> bool:
    """Detects a CancelledError from awaiting a cancelled subtask, when the run is not cancelled. Always False on Python 3.10."""
    if sys.version_info < (3, 11) or not isinstance(error, asyncio.CancelledError):
        return False
    try:
        task = asyncio.current_task()
    except RuntimeError:
        return True
    return task is not None and task.cancelling() == 0
