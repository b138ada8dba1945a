"""The synchronous client. All of its objects are thread-safe."""

from __future__ import annotations

import inspect
import os
import weakref
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from ._blocking_links import BlockingLink, open_link
from ._callbacks import Callback, SignalBase, Verdict
from ._calls import ClientCalls, LimitsLike, SessionCalls
from ._client import ClientBase, WatchBase
from ._connection import Connection
from ._round import ActiveRound, BoundToolBase, RoundBase
from ._run import CancelEvent, HostFunctions, Run, accepts_signal, build_run_options
from ._target import Target
from ._thread_runtime import ThreadRuntime, run_blocking
from ._values import Spend, build_charge_params
from ._watches import Change, Listener, Subscription
from ._wrappers import Blocking, make_blocking
from .types import HistoryEvent, Order, Phase, RunResult, SessionEntry, TextResult, ToolsResult

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Watch(WatchBase):
    """A subscription to changes in one session or in all sessions. Iterate over it if it has no listener."""

    close = make_blocking(Subscription.close)

    def next(self, timeout: float | None = None) -> Change | None:
        """Returns the next change, or None once the watch is closed. Raises TimeoutError after `timeout` seconds."""
        return run_blocking(self._delegate.next(timeout))

    def __iter__(self) -> Iterator[Change]:
        while True:
            change = self.next()
            if change is None:
                return
            yield change

    def __enter__(self) -> Watch:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _open_watch(connection: Connection, session: str | None, listener: Listener | None) -> Watch:
    return Watch(run_blocking(connection.watches.open(session, connection.watches.wrap_listener(listener))))


class Signal(SignalBase):
    def wait(self, timeout: float | None = None) -> bool:
        """Returns whether the signal fired within `timeout` seconds."""
        return run_blocking(self._callback.connection.runtime.wait_for_event(self._callback.stop_event, timeout))


class BoundTool(BoundToolBase):
    def call(self, arguments: object = None) -> TextResult:
        return run_blocking(self._call(self.name, arguments))


@dataclass(slots=True)
class HumanTools:
    """The model's tools for a turn started by the user."""

    tools: list[BoundTool]
    instructions: str
    """Tool usage instructions for the system prompt."""


class Round(RoundBase):
    """The context passed to a turn function."""

    report = make_blocking(ActiveRound.report)
    append_transcript = make_blocking(ActiveRound.append_transcript)

    def __init__(self, active_round: ActiveRound) -> None:
        super().__init__(active_round)
        self.signal = Signal(active_round)
        self.tools = [BoundTool(tool, active_round.call_tool) for tool in active_round.tools.tools]

    def charge(self, **spend: Unpack[Spend]) -> None:
        """Charges this round exactly once, from any thread. If the store is unavailable, queues the charge and does not raise."""
        params = self._delegate.record_charge(build_charge_params(spend))
        run_blocking(self._delegate.send_charge(params))


def _reject_coroutine(result: object) -> object:
    # The coroutine would never be awaited, so the run would exhaust its rounds without doing any work.
    if inspect.iscoroutine(result):
        result.close()
        raise TypeError("the callback returned a coroutine: async functions require AsyncGoalSidecar")
    return result


async def _call_sync(function: Callable[..., Any], *args: object) -> object:
    return _reject_coroutine(function(*args))


async def _run_turn(turn: Callable[[Round], object], active_round: ActiveRound) -> None:
    active_round.return_value = turn(Round(active_round))
    _reject_coroutine(active_round.return_value)


def _wrap_goal_callback(function: Callable[..., object] | None) -> Callable[[Callback], Awaitable[None]] | None:
    if function is None:
        return None
    passes_signal = accepts_signal(function)

    async def run_callback(callback: Callback) -> None:
        callback.return_value = function(callback.goal, signal=Signal(callback)) if passes_signal else function(callback.goal)
        _reject_coroutine(callback.return_value)

    return run_callback


class Session(Blocking, SessionCalls):
    """One conversation's goal. A `ref` parameter also accepts the last GoalView that you read."""

    def __init__(self, connection: Connection, session_id: str) -> None:
        super().__init__(connection, session_id)
        self._delegate = SessionCalls(connection, session_id)

    def events(self, *, after: int = 0) -> Iterator[HistoryEvent]:
        """Yields every event with a seq greater than `after`, with automatic pagination."""
        cursor: int | None = after
        while cursor is not None:
            page = self.history(after=cursor, limit=1000)
            yield from page.events
            cursor = page.next

    def watch(self, listener: Listener | None = None) -> Watch:
        """Subscribes to subsequent changes from any process. Listeners run in order on a dedicated thread."""
        return _open_watch(self._connection, self.id, listener)

    def human_tools(self, *, limits: LimitsLike | None = None, drive: bool | None = None) -> HumanTools:
        """Returns the model's tools, bound for a turn started by the user. With `drive=False` they cannot arm a goal."""
        tools_result = ToolsResult.from_wire(run_blocking(self._connection.call("goals.tools", {})))
        call_tool = partial(self._delegate.call_tool, human_turn=True, limits=limits, drive=drive)
        return HumanTools([BoundTool(tool, call_tool) for tool in tools_result.tools], tools_result.instructions)

    def run(
        self,
        turn: Callable[[Round], object],
        *,
        verify: Callable[..., Verdict] | None = None,
        verify_blocked: bool = False,
        before_round: Callable[..., object] | None = None,
        wait_for_resume: bool = False,
        cancel: CancelEvent | None = None,
        retry_for: float | None = None,
        max_reset: float | None = None,
        verify_timeout: float | None = None,
    ) -> RunResult:
        """Calls `turn` for each round until the goal stops, and returns the reason. Ctrl-C or setting `cancel` pauses the goal.

        `verify` and `before_round` receive the goal, and `signal` if they declare that parameter. Durations are in seconds.
        With `verify_blocked`, `verify` also judges the model's reports that it is blocked, as claims with `blocked` set.
        """
        host = HostFunctions(partial(_run_turn, turn), _wrap_goal_callback(verify), _wrap_goal_callback(before_round))
        options = build_run_options(retry_for, max_reset, verify_timeout, verifyBlocked=verify_blocked, waitForResume=wait_for_resume)
        return run_blocking(Run(self._connection, self.id, host, options, cancel).run_to_completion())

    def serve(
        self,
        turn: Callable[[Round], object],
        *,
        verify: Callable[..., Verdict] | None = None,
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
        report_result = partial(_call_sync, on_result) if on_result else None
        host = HostFunctions(partial(_run_turn, turn), _wrap_goal_callback(verify), _wrap_goal_callback(before_round), report_result)
        options = build_run_options(retry_for, max_reset, verify_timeout, verifyBlocked=verify_blocked, serve=True)
        return run_blocking(Run(self._connection, self.id, host, options, cancel).run_to_completion())


_connections: weakref.WeakSet[Connection] = weakref.WeakSet()


def _reset_after_fork() -> None:
    """Runs in a forked process, which must open its own links so that its calls do not interleave with its parent's."""
    for connection in _connections:
        if isinstance(connection.link, BlockingLink):
            connection.link.close_after_fork()
        connection.reset(ThreadRuntime())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


class GoalSidecar(Blocking, ClientBase, ClientCalls):
    """A thread-safe client that connects on construction. Use it in a `with` block, or call `close`."""

    def _open(self, target: Target, start_timeout: float) -> None:
        self._connection = Connection(ThreadRuntime(), partial(open_link, target), start_timeout)
        self._delegate = ClientCalls()
        self._delegate._connection = self._connection
        _connections.add(self._connection)
        run_blocking(self._connection.connect())

    def session(self, session_id: str) -> Session:
        return Session(self._connection, session_id)

    def sessions(self, *, phase: Phase | None = None, order: Order | None = None) -> Iterator[SessionEntry]:
        """Yields every session that has a goal or a fault, with automatic pagination."""
        cursor: str | None = ""
        while cursor is not None:
            page = self.list(phase=phase, order=order, cursor=cursor, limit=1000)
            yield from page.sessions
            cursor = page.next

    def watch(self, listener: Listener | None = None) -> Watch:
        """Subscribes to subsequent changes in all sessions."""
        return _open_watch(self._connection, None, listener)

    def __enter__(self) -> GoalSidecar:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
