"""The asyncio client."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Generator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from ._async_links import AsyncioRuntime, call_maybe_async, open_link
from ._callbacks import Callback, SignalBase, Verdict
from ._calls import ClientCalls, LimitsLike, SessionCalls
from ._client import ClientBase, WatchBase
from ._connection import Connection
from ._round import ActiveRound, BoundToolBase, RoundBase
from ._run import CancelEvent, HostFunctions, Run, accepts_signal, build_run_options
from ._target import Target
from ._values import Spend, build_charge_params
from ._watches import Change, Listener
from .types import HistoryEvent, Order, Phase, RunResult, SessionEntry, TextResult, ToolsResult

if TYPE_CHECKING:
    from typing_extensions import Unpack


class AsyncWatch(WatchBase):
    """A subscription to changes in one session or in all sessions. Iterate over it if it has no listener."""

    async def close(self) -> None:
        await self._delegate.close()

    async def next(self, timeout: float | None = None) -> Change | None:
        """Returns the next change, or None once the watch is closed. Raises TimeoutError after `timeout` seconds."""
        return await self._delegate.next(timeout)

    async def __aiter__(self) -> AsyncIterator[Change]:
        while True:
            change = await self.next()
            if change is None:
                return
            yield change

    async def __aenter__(self) -> AsyncWatch:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def _open_watch(connection: Connection, session: str | None, listener: Listener | None) -> AsyncWatch:
    return AsyncWatch(await connection.watches.open(session, connection.watches.wrap_listener(listener)))


class AsyncSignal(SignalBase):
    async def wait(self, timeout: float | None = None) -> bool:
        """Returns whether the signal fired within `timeout` seconds."""
        return await self._callback.connection.runtime.wait_for_event(self._callback.stop_event, timeout)

    @asynccontextmanager
    async def cancelling(self) -> AsyncIterator[None]:
        """Cancels the block when the signal fires, and suppresses the resulting CancelledError."""
        task = asyncio.current_task()
        assert task

        async def cancel_when_fired() -> None:
            await self.wait()
            task.cancel()

        cancel_task = asyncio.ensure_future(cancel_when_fired())
        try:
            yield
        except asyncio.CancelledError:
            cancelled_by_signal = cancel_task.done() and not cancel_task.cancelled()
            if not cancelled_by_signal:
                raise
            # Other code may also have cancelled the task. Python 3.10 cannot detect that.
            if sys.version_info >= (3, 11):
                other_cancellations = task.uncancel()
                if other_cancellations > 0:
                    raise
        finally:
            cancel_task.cancel()


class AsyncBoundTool(BoundToolBase):
    async def call(self, arguments: object = None) -> TextResult:
        return await self._call(self.name, arguments)


@dataclass(slots=True)
class AsyncHumanTools:
    """The model's tools for a turn started by the user."""

    tools: list[AsyncBoundTool]
    instructions: str
    """Tool usage instructions for the system prompt."""


class AsyncRound(RoundBase):
    """The context passed to a turn function."""

    def __init__(self, active_round: ActiveRound) -> None:
        super().__init__(active_round)
        self.signal = AsyncSignal(active_round)
        self.tools = [AsyncBoundTool(tool, active_round.call_tool) for tool in active_round.tools.tools]
        self.report = active_round.report
        self.append_transcript = active_round.append_transcript
        self._loop = asyncio.get_running_loop()

    def charge(self, **spend: Unpack[Spend]) -> Coroutine[Any, Any, None]:
        """Charges this round exactly once, from any thread. If the store is unavailable, queues the charge and does not raise."""
        return self._send_charge(self._delegate.record_charge(build_charge_params(spend)))

    async def _send_charge(self, params: dict[str, Any]) -> None:
        send_coroutine = self._delegate.send_charge(params)
        if asyncio.get_running_loop() is self._loop:
            await send_coroutine
        else:
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(send_coroutine, self._loop))


async def _run_callback(callback: Callback, function: Callable[..., object], argument: object, **kwargs: object) -> None:
    try:
        callback.return_value = await call_maybe_async(function, argument, **kwargs)
    except asyncio.CancelledError:
        # After its signal fires, a callback may cancel a subtask and propagate that CancelledError, which must not cancel
        # the run. Python 3.10 cannot distinguish this from cancellation of the current task, so there the run is cancelled.
        task = asyncio.current_task()
        if sys.version_info >= (3, 11) and callback.stop_reason and task and not task.cancelling():
            return
        raise


async def _run_turn(turn: Callable[[AsyncRound], object], active_round: ActiveRound) -> None:
    await _run_callback(active_round, turn, AsyncRound(active_round))


def _wrap_goal_callback(function: Callable[..., object] | None) -> Callable[[Callback], Awaitable[None]] | None:
    if function is None:
        return None
    if accepts_signal(function):
        return lambda callback: _run_callback(callback, function, callback.goal, signal=AsyncSignal(callback))
    return lambda callback: _run_callback(callback, function, callback.goal)


class AsyncSession(SessionCalls):
    """One conversation's goal. A `ref` parameter also accepts the last GoalView that you read."""

    async def events(self, *, after: int = 0) -> AsyncIterator[HistoryEvent]:
        """Yields every event with a seq greater than `after`, with automatic pagination."""
        cursor: int | None = after
        while cursor is not None:
            page = await self.history(after=cursor, limit=1000)
            for event in page.events:
                yield event
            cursor = page.next

    async def watch(self, listener: Listener | None = None) -> AsyncWatch:
        """Subscribes to subsequent changes from any process. `listener` may be a coroutine function."""
        return await _open_watch(self._connection, self.id, listener)

    async def human_tools(self, *, limits: LimitsLike | None = None, drive: bool | None = None) -> AsyncHumanTools:
        """Returns the model's tools, bound for a turn started by the user. With `drive=False` they cannot arm a goal."""
        tools_result = ToolsResult.from_wire(await self._connection.call("goals.tools", {}))
        call_tool = partial(self.call_tool, human_turn=True, limits=limits, drive=drive)
        return AsyncHumanTools([AsyncBoundTool(tool, call_tool) for tool in tools_result.tools], tools_result.instructions)

    async def run(
        self,
        turn: Callable[[AsyncRound], Awaitable[object]],
        *,
        verify: Callable[..., Awaitable[Verdict] | Verdict] | None = None,
        verify_blocked: bool = False,
        before_round: Callable[..., object] | None = None,
        wait_for_resume: bool = False,
        cancel: CancelEvent | None = None,
        retry_for: float | None = None,
        max_reset: float | None = None,
        verify_timeout: float | None = None,
    ) -> RunResult:
        """Calls `turn` for each round until the goal stops, and returns the reason. Task cancellation or `cancel` pauses the goal.

        `verify` and `before_round` receive the goal, and `signal` if they declare that parameter. Durations are in seconds.
        With `verify_blocked`, `verify` also judges the model's reports that it is blocked, as claims with `blocked` set.
        """
        host = HostFunctions(partial(_run_turn, turn), _wrap_goal_callback(verify), _wrap_goal_callback(before_round))
        options = build_run_options(retry_for, max_reset, verify_timeout, verifyBlocked=verify_blocked, waitForResume=wait_for_resume)
        return await Run(self._connection, self.id, host, options, cancel).run_to_completion()

    async def serve(
        self,
        turn: Callable[[AsyncRound], Awaitable[object]],
        *,
        verify: Callable[..., Awaitable[Verdict] | Verdict] | None = None,
        verify_blocked: bool = False,
        before_round: Callable[..., object] | None = None,
        on_result: Callable[[RunResult, Exception | None], object] | None = None,
        cancel: CancelEvent | None = None,
        retry_for: float | None = None,
        max_reset: float | None = None,
        verify_timeout: float | None = None,
    ) -> RunResult:
        """Like `run`, but runs each goal of the session when it becomes armed, until cancelled.

        `on_result` is called each time work on a goal ends, with the error if it failed. If it is None, failures are logged.
        """
        report_result = partial(call_maybe_async, on_result) if on_result else None
        host = HostFunctions(partial(_run_turn, turn), _wrap_goal_callback(verify), _wrap_goal_callback(before_round), report_result)
        options = build_run_options(retry_for, max_reset, verify_timeout, verifyBlocked=verify_blocked, serve=True)
        return await Run(self._connection, self.id, host, options, cancel).run_to_completion()


class AsyncGoalSidecar(ClientBase, ClientCalls):
    """A client for one event loop. It connects in `async with`, when awaited, or on its first call."""

    def _open(self, target: Target, start_timeout: float) -> None:
        self._connection = Connection(AsyncioRuntime(), partial(open_link, target), start_timeout)

    def session(self, session_id: str) -> AsyncSession:
        return AsyncSession(self._connection, session_id)

    async def sessions(self, *, phase: Phase | None = None, order: Order | None = None) -> AsyncIterator[SessionEntry]:
        """Yields every session that has a goal or a fault, with automatic pagination."""
        cursor: str | None = ""
        while cursor is not None:
            page = await self.list(phase=phase, order=order, cursor=cursor, limit=1000)
            for entry in page.sessions:
                yield entry
            cursor = page.next

    async def watch(self, listener: Listener | None = None) -> AsyncWatch:
        """Subscribes to subsequent changes in all sessions."""
        return await _open_watch(self._connection, None, listener)

    async def __aenter__(self) -> AsyncGoalSidecar:
        await self._connection.connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, AsyncGoalSidecar]:
        return self.__aenter__().__await__()
