"""The asyncio implementations of Runtime and Link."""

from __future__ import annotations

import asyncio
import inspect
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from ._link import (
    EXIT_GRACE_PERIOD,
    EXIT_NOTIFICATION,
    SIGKILL_DELAY,
    SIGTERM_DELAY,
    STDERR_TAIL_LENGTH,
    Link,
    LinkOwner,
    ResultHook,
    describe_exit,
)
from ._runtime import Event, WakeupEvent, log_error
from ._target import ChildProcess, Target, UnixSocket, WebSocket

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

# The loop holds only weak references to tasks, so this set prevents garbage collection of running tasks.
_background_tasks: set[asyncio.Task[None]] = set()


def _spawn_task(coroutine: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    task = asyncio.ensure_future(coroutine)
    _background_tasks.add(task)
    task.add_done_callback(_background_tasks.discard)
    return task


async def _wait_for_event(event: asyncio.Event, timeout: float | None) -> bool:
    with suppress(asyncio.TimeoutError):
        await asyncio.wait_for(event.wait(), timeout)
    return event.is_set()


async def call_maybe_async(function: Callable[..., Any], *args: object, **kwargs: object) -> Any:
    """Calls a user's function, and awaits the result if it is awaitable."""
    result = function(*args, **kwargs)
    return await result if inspect.isawaitable(result) else result


class _WakeupEvent:
    def __init__(self) -> None:
        self._event = asyncio.Event()

    def wake(self) -> None:
        self._event.set()

    async def wait(self, timeout: float | None = None) -> None:
        timer = None if timeout is None else asyncio.get_running_loop().call_later(timeout, self.wake)
        try:
            await self._event.wait()
            self._event.clear()
        finally:
            if timer:
                timer.cancel()


class AsyncioRuntime:
    def create_lock(self) -> asyncio.Lock:
        return asyncio.Lock()

    def create_event(self) -> Event:
        return asyncio.Event()

    def create_wakeup_event(self) -> WakeupEvent:
        return _WakeupEvent()

    async def wait_for_event(self, event: Event, timeout: float | None = None) -> bool:
        return await _wait_for_event(cast("asyncio.Event", event), timeout)

    def run_in_background(self, coroutine: Coroutine[Any, Any, None]) -> None:
        _spawn_task(coroutine)

    def start_callback(self, coroutine: Coroutine[Any, Any, None]) -> Callable[[], object]:
        return _spawn_task(coroutine).cancel

    def call_listener(self, listener: Callable[[Any], object], change: object) -> None:
        async def call_and_log_errors() -> None:
            try:
                await call_maybe_async(listener, change)
            except Exception as error:
                log_error("a listener raised an exception", error)

        _spawn_task(call_and_log_errors())


class AsyncLink(Link):
    def __init__(self, owner: LinkOwner) -> None:
        super().__init__(owner)
        self._loop = asyncio.get_running_loop()
        self._closed_event = asyncio.Event()
        self._write_buffer: list[bytes] = []

    @abstractmethod
    def _write(self, messages: list[bytes]) -> None: ...

    @abstractmethod
    def _close_input(self) -> None: ...

    async def close_with_loop(self) -> None:
        """Closes the link at event loop shutdown if it is still open.

        asyncio has no shutdown hook, but asyncio.run closes unfinished async generators after it cancels the remaining tasks.
        """

        async def close_on_loop_shutdown() -> AsyncIterator[None]:
            try:
                yield
            finally:
                if not self.error:
                    await self.close()

        self._close_hook = close_on_loop_shutdown()
        await anext(self._close_hook)

    def _terminate(self) -> None:
        """Sends SIGTERM, if the link has a child process."""

    async def request(self, method: str, params: dict[str, Any], on_result: ResultHook | None = None) -> Any:
        reply = self._loop.create_future()
        self._write_buffer.append(self._register_call(method, params, reply, on_result))
        # A lone call is written immediately. Calls in the same loop iteration are batched, for the sidecar's group commit.
        if len(self._pending_calls) <= 1:
            self._flush()
        elif len(self._write_buffer) == 1:
            self._loop.call_soon(self._flush)
        return await reply

    def _send_now(self, data: bytes) -> None:
        self._write_buffer.append(data)
        self._flush()

    def _flush(self) -> None:
        messages = self._write_buffer
        self._write_buffer = []
        if messages and not self.error:
            self._write(messages)

    async def close(self) -> None:
        self._flush()
        self._close_input()
        if not await _wait_for_event(self._closed_event, SIGTERM_DELAY):
            self._terminate()
            if not await _wait_for_event(self._closed_event, SIGKILL_DELAY):
                self.abort()
                await self._closed_event.wait()


class ChildLink(AsyncLink, asyncio.SubprocessProtocol):
    _stderr_tail = b""
    _exit_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast("asyncio.SubprocessTransport", transport)
        self._stdin = cast("asyncio.WriteTransport", self._process.get_pipe_transport(0))
        self.pid = self._process.get_pid()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self.feed_data(data)
        else:
            self._stderr_tail = (self._stderr_tail + data)[-STDERR_TAIL_LENGTH:]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.process_exited()

    def process_exited(self) -> None:
        if not self._exit_timer:
            self._exit_timer = self._loop.call_later(EXIT_GRACE_PERIOD, self.connection_lost, None)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._exit_timer:
            self._exit_timer.cancel()
        self.mark_closed(describe_exit(self._process.get_returncode()), self._stderr_tail)
        self._process.close()
        self._closed_event.set()

    def _write(self, messages: list[bytes]) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(b"".join(messages))

    def _close_input(self) -> None:
        self._stdin.close()

    def _terminate(self) -> None:
        with suppress(ProcessLookupError):
            self._process.terminate()

    def abort(self) -> None:
        self._process.close()


class UnixLink(AsyncLink, asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast("asyncio.Transport", transport)

    def data_received(self, data: bytes) -> None:
        self.feed_data(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.mark_closed("lost the connection to goal-sidecar")
        self._closed_event.set()

    def _write(self, messages: list[bytes]) -> None:
        self._socket.write(b"".join(messages))

    def _close_input(self) -> None:
        with suppress(OSError):
            self._socket.write_eof()

    def abort(self) -> None:
        self._socket.abort()


class WebSocketLink(AsyncLink):
    def __init__(self, owner: LinkOwner, socket: ClientConnection, socket_error: type[Exception]) -> None:
        super().__init__(owner)
        self._socket = socket
        self._socket_error = socket_error
        self._send_lock = asyncio.Lock()
        _spawn_task(self._read_until_closed())

    async def _read_until_closed(self) -> None:
        cause = "the reader task was cancelled"
        try:
            while True:
                self.handle_message(await self._socket.recv(decode=True))
        except self._socket_error as error:
            cause = str(error)
        finally:
            self.mark_closed(f"lost the connection to goal-sidecar ({cause})")
            self.abort()
            self._closed_event.set()

    async def _send(self, messages: list[bytes]) -> None:
        async with self._send_lock:
            with suppress(self._socket_error):
                for message in messages:
                    await self._socket.send(message, text=True)

    def _write(self, messages: list[bytes]) -> None:
        _spawn_task(self._send(messages))

    def _close_input(self) -> None:
        # On `exit` the server responds to earlier calls and then closes. Closing the socket here would lose those responses.
        self._write([EXIT_NOTIFICATION])

    def abort(self) -> None:
        self._socket.transport.abort()


async def _connect_websocket(target: WebSocket, owner: LinkOwner) -> AsyncLink:
    from websockets.asyncio.client import connect
    from websockets.exceptions import WebSocketException

    try:
        return WebSocketLink(owner, await connect(target.url, **target.connect_options), WebSocketException)
    except (WebSocketException, asyncio.TimeoutError) as error:
        raise OSError(str(error)) from error


async def open_link(target: Target, owner: LinkOwner) -> Link:
    link = await _connect(target, owner)
    await link.close_with_loop()
    return link


async def _connect(target: Target, owner: LinkOwner) -> AsyncLink:
    loop = asyncio.get_running_loop()
    if isinstance(target, ChildProcess):
        try:
            return (await loop.subprocess_exec(lambda: ChildLink(owner), *target.argv, **target.popen_options))[1]
        except NotImplementedError as error:
            raise OSError(
                f"this event loop ({type(loop).__name__}) cannot start a process. On Windows, use asyncio.ProactorEventLoop, "
                "which is the default, or use GoalSidecar, or connect to a sidecar that listens on ws://"
            ) from error
    if isinstance(target, UnixSocket):
        try:
            return (await loop.create_unix_connection(lambda: UnixLink(owner), target.path))[1]
        except NotImplementedError as error:
            raise OSError(f"this event loop ({type(loop).__name__}) does not support Unix sockets. On Windows, use ws://") from error
    return await _connect_websocket(target, owner)
