"""Blocking implementations of Link, for the sync client.

With one call at a time, the calling thread reads its own reply, which avoids a context switch.
After the first watch, run or concurrent call, a dedicated reader thread reads all messages.
"""

from __future__ import annotations

import os
import signal
import subprocess
import threading
from abc import abstractmethod
from contextlib import suppress
from typing import IO, Any, cast

from ._link import (
    EXIT_GRACE_PERIOD,
    EXIT_NOTIFICATION,
    SIGKILL_DELAY,
    SIGTERM_DELAY,
    STDERR_TAIL_LENGTH,
    Link,
    LinkOwner,
    NotSentError,
    ResultHook,
    describe_exit,
)
from ._target import ChildProcess, Target, UnixSocket, WebSocket
from ._thread_runtime import start_daemon_thread
from .errors import GoalSidecarError

READ_SIZE = 1 << 16


class _BlockingFuture:
    __slots__ = ("completed", "error", "pending_lock", "result")

    def __init__(self) -> None:
        self.completed = False
        self.error: BaseException | None = None
        self.result: Any = None
        # Held until the reply arrives, so a caller waits by acquiring it. A lock is cheaper than an Event.
        self.pending_lock = threading.Lock()
        self.pending_lock.acquire()

    def done(self) -> bool:
        return self.completed

    def set_result(self, result: Any) -> None:
        self.result = result
        self.completed = True
        self.pending_lock.release()

    def set_exception(self, error: BaseException) -> None:
        self.error = error
        self.set_result(None)


class BlockingLink(Link):
    """KeyboardInterrupt can be raised between any two lines, so calls acquire shared locks only in `with` blocks."""

    def __init__(self, owner: LinkOwner) -> None:
        super().__init__(owner)
        self._write_lock = threading.RLock()
        self._caller_read_lock = threading.Lock()
        self._reading_thread_id = 0
        self._reader_thread: threading.Thread | None = None
        self._reader_start_lock = threading.RLock()
        self._write_in_progress = False

    @abstractmethod
    def _write(self, data: bytes) -> None: ...

    @abstractmethod
    def _read(self) -> None:
        """Reads and handles the next input, or marks the link closed at end of input."""

    @abstractmethod
    def _close_input(self) -> None: ...

    @abstractmethod
    def close_after_fork(self) -> None:
        """Closes a forked process's copies of the pipes or the socket. The parent's link stays open."""

    async def request(self, method: str, params: dict[str, Any], on_result: ResultHook | None = None) -> Any:
        if self._caller_read_lock.locked() and self._reading_thread_id == threading.get_ident():
            raise GoalSidecarError(
                "a signal handler cannot call the client that it interrupted; raise an exception or set the run's cancel event instead"
            )
        reply = _BlockingFuture()
        with self._write_lock:
            sent = self._try_write(self._register_call(method, params, reply, on_result))
        self._wait_for_reply(reply)
        if reply.error:
            raise reply.error if sent else NotSentError(*reply.error.args)
        return reply.result

    def _send_now(self, data: bytes) -> None:
        with self._write_lock:
            self._try_write(data)

    def _try_write(self, data: bytes) -> bool:
        try:
            # Ctrl-C may have interrupted the previous write. A newline separates that partial message from this one.
            if self._write_in_progress:
                data = b"\n" + data
            self._write_in_progress = True
            self._write(data)
            self._write_in_progress = False
        except (OSError, ValueError):
            return False
        return True

    def _wait_for_reply(self, reply: _BlockingFuture) -> None:
        # A caller must not read other callers' replies, because a Ctrl-C in its thread could lose them.
        if len(self._pending_calls) > 1 or self._pending_runs or self._reader_thread:
            self.ensure_reader()
        if not self._reader_thread:
            with self._caller_read_lock:
                self._reading_thread_id = threading.get_ident()
                while not (reply.completed or self._reader_thread or self.error):
                    self._read()
                self._reading_thread_id = 0
        if not reply.completed:
            reply.pending_lock.acquire()

    def ensure_reader(self) -> None:
        with self._reader_start_lock:
            if not self._reader_thread:
                self._reader_thread = threading.Thread(target=self._read_until_closed, name="goal-sidecar", daemon=True)
            if not self._reader_thread.ident:
                with suppress(RuntimeError):  # Ctrl-C may have interrupted an earlier start().
                    self._reader_thread.start()

    def _read_until_closed(self) -> None:
        # A caller may still be reading its own reply. Taking the lock waits until it has stopped.
        with self._caller_read_lock:
            self._reading_thread_id = 0
        while not self.error:
            self._read()

    def _wait_until_closed(self, timeout: float) -> bool:
        self.ensure_reader()
        cast("threading.Thread", self._reader_thread).join(timeout)
        return self.error is not None

    def _try_close_input(self) -> None:
        # A blocked write holds the lock until the peer is terminated.
        acquired = self._write_lock.acquire(timeout=SIGTERM_DELAY)
        if acquired:
            with suppress(OSError, ValueError):
                self._close_input()
            self._write_lock.release()

    async def close(self) -> None:
        self._try_close_input()
        if not self._wait_until_closed(SIGTERM_DELAY + SIGKILL_DELAY):
            self.abort()


class ChildLink(BlockingLink):
    def __init__(self, owner: LinkOwner, target: ChildProcess) -> None:
        super().__init__(owner)
        self._process = subprocess.Popen(target.argv, bufsize=0, **target.popen_options)
        self.pid = self._process.pid
        self._stdin = cast("IO[bytes]", self._process.stdin)
        self._stdout = cast("IO[bytes]", self._process.stdout)
        self._stderr_tail = bytearray()
        # The threads must not reference the link, or an unclosed client would never be garbage collected and its child would leak.
        process = self._process
        pipe = cast("IO[bytes]", process.stderr)
        tail = self._stderr_tail
        self._stderr_reader = start_daemon_thread(lambda: _capture_tail(pipe, tail))
        start_daemon_thread(lambda: _reap_process(process))

    def _write(self, data: bytes) -> None:
        written = self._stdin.write(data)
        while written < len(data):
            written += self._stdin.write(memoryview(data)[written:])

    def _read(self) -> None:
        data = self._stdout.read(READ_SIZE)
        if data:
            self.feed_data(data)
            return
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(EXIT_GRACE_PERIOD)
        cause = describe_exit(self._process.returncode)
        self._process.kill()
        self._stderr_reader.join(EXIT_GRACE_PERIOD)
        self.mark_closed(cause, bytes(self._stderr_tail))
        self._stdout.close()
        self._try_close_input()

    def _close_input(self) -> None:
        self._stdin.close()

    async def close(self) -> None:
        self._try_close_input()
        if not self._wait_until_closed(SIGTERM_DELAY):
            self._process.terminate()
            if not self._wait_until_closed(SIGKILL_DELAY):
                self._process.kill()
        self._process.wait()

    def abort(self) -> None:
        self._process.kill()

    def close_after_fork(self) -> None:
        self._stdin.close()
        self._stdout.close()


def _capture_tail(pipe: IO[bytes], tail: bytearray) -> None:
    with pipe:
        for data in iter(lambda: pipe.read(READ_SIZE), b""):
            tail[:] = (tail + data)[-STDERR_TAIL_LENGTH:]


def _reap_process(process: subprocess.Popen[bytes]) -> None:
    """Waits for the child. If it failed, kills its process group, whose members could keep the pipes open and block a reader."""
    status = process.wait()
    if status != 0 and os.name == "posix":
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)


class UnixLink(BlockingLink):
    def __init__(self, owner: LinkOwner, target: UnixSocket) -> None:
        import socket

        super().__init__(owner)
        self._socket = socket.socket(socket.AF_UNIX)
        self._shut_write = socket.SHUT_WR
        self._shut_both = socket.SHUT_RDWR
        try:
            self._socket.connect(target.path)
        except OSError:
            self._socket.close()
            raise

    def _write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def _read(self) -> None:
        with suppress(OSError):
            data = self._socket.recv(READ_SIZE)
            if data:
                self.feed_data(data)
                return
        self.mark_closed("lost the connection to goal-sidecar")
        self._socket.close()

    def _close_input(self) -> None:
        self._socket.shutdown(self._shut_write)

    def abort(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(self._shut_both)

    def close_after_fork(self) -> None:
        self._socket.close()


class WebSocketLink(BlockingLink):
    def __init__(self, owner: LinkOwner, target: WebSocket) -> None:
        from websockets.exceptions import WebSocketException
        from websockets.sync.client import connect

        super().__init__(owner)
        self._socket_error = WebSocketException
        try:
            self._socket = connect(target.url, **target.connect_options).__enter__()
        except WebSocketException as error:
            raise OSError(str(error)) from error

    def _write(self, data: bytes) -> None:
        try:
            self._socket.send(data, text=True)
        except self._socket_error as error:
            raise OSError(str(error)) from error

    def _read(self) -> None:
        try:
            self.handle_message(self._socket.recv(decode=True))
        except self._socket_error as error:
            self.mark_closed(f"lost the connection to goal-sidecar ({error})")

    def _close_input(self) -> None:
        # On `exit` the server responds to earlier calls and then closes. Closing the socket here would lose those responses.
        self._write(EXIT_NOTIFICATION)

    def abort(self) -> None:
        start_daemon_thread(self._socket.close)

    def close_after_fork(self) -> None:
        self._socket.socket.close()


async def open_link(target: Target, owner: LinkOwner) -> Link:
    if isinstance(target, ChildProcess):
        return ChildLink(owner, target)
    return UnixLink(owner, target) if isinstance(target, UnixSocket) else WebSocketLink(owner, target)
