"""JSON-RPC transport to one child process or socket. It matches responses to calls, and fails pending calls on close."""

from __future__ import annotations

import itertools
import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Protocol

from .errors import GoalError, ProtocolError, SidecarConnectionError
from .types import ErrorData

SIGTERM_DELAY = 2.0
SIGKILL_DELAY = 4.0
STDERR_TAIL_LENGTH = 4096
# How long to wait for end of output after the child exits, or for its exit after end of output. The wait is bounded
# because a grandchild may keep the pipes open, and a child may close them and keep running.
EXIT_GRACE_PERIOD = 0.25
EXIT_NOTIFICATION = b'{"jsonrpc":"2.0","method":"exit"}\n'

_MESSAGE_PREFIX = '{"jsonrpc":'
_CHANGE_PREFIX = '{"jsonrpc":"2.0","method":"goal/changed"'
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False, allow_nan=False).encode
_decode = json.JSONDecoder().decode

ResultHook = Callable[[Any], object]
"""Called with a result as soon as it is read. The caller resumes later, possibly after subsequent notifications."""


class ReplyFuture(Protocol):
    def done(self) -> bool: ...

    def set_result(self, result: Any, /) -> None: ...

    def set_exception(self, error: BaseException, /) -> None: ...


class LinkOwner(Protocol):
    """The interface that a Link requires of its Connection."""

    @property
    def has_listeners(self) -> bool:
        """False lets the link skip notifications without parsing them."""
        ...

    def on_notification(self, method: str, params: dict[str, Any]) -> None: ...

    def on_request(self, link: Link, request: dict[str, Any]) -> None: ...

    def on_link_lost(self, link: Link) -> None: ...


class NotSentError(SidecarConnectionError):
    """The link closed before the call was written, so it is safe to retry the call on a new link."""


def describe_exit(status: int | None) -> str:
    if status is None:
        return "goal-sidecar closed its output"
    return f"goal-sidecar was killed by signal {-status}" if status < 0 else f"goal-sidecar exited with status {status}"


class Link(ABC):
    pid: int | None = None

    def __init__(self, owner: LinkOwner) -> None:
        self.error: SidecarConnectionError | None = None
        # Whether a call other than `initialize` got a response. Losing such a link does not count towards a crash loop.
        self.completed_call = False
        self._owner = owner
        self._call_ids = itertools.count(1)
        self._pending_calls: dict[int, tuple[ReplyFuture, ResultHook | None]] = {}
        # goals.run calls are tracked separately, because only their responses arrive out of order.
        self._pending_runs: dict[int, tuple[ReplyFuture, ResultHook | None]] = {}
        self._partial_line: list[bytes] = []
        self._drop_reason = ""

    @abstractmethod
    async def request(self, method: str, params: dict[str, Any], on_result: ResultHook | None = None) -> Any: ...

    @abstractmethod
    async def close(self) -> None:
        """Waits for in-flight calls, then closes the link."""

    @abstractmethod
    def abort(self) -> None:
        """Closes the link without waiting."""

    @abstractmethod
    def _send_now(self, data: bytes) -> None:
        """Writes `data` without waiting for a response. A write failure is reported as the link closing."""

    def send(self, message: dict[str, Any]) -> None:
        """Sends a notification, or a response to a request from the sidecar."""
        self._send_now(_encode({"jsonrpc": "2.0", **message}).encode() + b"\n")

    def start_request(self, method: str, params: dict[str, Any], reply: ReplyFuture) -> None:
        """Sends a call without waiting. The response completes `reply`."""
        self.ensure_reader()
        self._send_now(self._register_call(method, params, reply, None))

    def ensure_reader(self) -> None:  # noqa: B027
        """Ensures that notifications are read even when no call is pending."""

    def _register_call(self, method: str, params: dict[str, Any], reply: ReplyFuture, on_result: ResultHook | None) -> bytes:
        params_json = _encode(params)
        call_id = next(self._call_ids)
        pending = self._pending_runs if method == "goals.run" else self._pending_calls
        pending[call_id] = (reply, on_result)
        # Checked after the insertion, so that a concurrent mark_closed on another thread cannot miss this call.
        if self.error:
            pending.pop(call_id, None)
            raise NotSentError(*self.error.args)
        return f'{{"jsonrpc":"2.0","id":{call_id},"method":{_encode(method)},"params":{params_json}}}\n'.encode()

    def feed_data(self, data: bytes) -> None:
        end = data.rfind(b"\n")
        if end < 0:
            self._partial_line.append(data)
            return
        lines = data[:end]
        if self._partial_line:
            lines = b"".join([*self._partial_line, lines])
            self._partial_line = []
        if end + 1 < len(data):
            self._partial_line.append(data[end + 1 :])
        # The sidecar writes only ASCII.
        for line in lines.decode("latin-1").split("\n"):
            self.handle_message(line)

    def handle_message(self, text: str) -> None:
        if text.startswith(_CHANGE_PREFIX) and not self._owner.has_listeners:
            return
        try:
            message = _decode(text)
            method = message.get("method")
        except (ValueError, AttributeError):
            # A message may follow other text on its line: a login shell's banner with no trailing newline,
            # or the start of a message whose end was lost when Ctrl-C interrupted a read.
            start = text.rfind(_MESSAGE_PREFIX)
            if start > 0:
                self.handle_message(text[start:])
            return
        if method == "goal/dropped":
            self._drop_reason = ": " + message["params"]["reason"]
        elif method and "id" in message:
            self._owner.on_request(self, message)
        elif method:
            self._owner.on_notification(method, message["params"])
        elif "id" in message:
            self._handle_response(message)

    def _handle_response(self, message: dict[str, Any]) -> None:
        # Responses other than to goals.run arrive in order, so an error with a null id belongs to the oldest pending call.
        call_id = message["id"] or min(self._pending_calls, default=0)
        entry = self._pending_calls.pop(call_id, None) or self._pending_runs.pop(call_id, None)
        if entry is None:
            return
        reply, on_result = entry
        error = message.get("error")
        if on_result and not error:
            on_result(message["result"])
        if reply.done():
            return
        if not error:
            reply.set_result(message["result"])
        elif isinstance(error.get("data"), dict) and "code" in error["data"]:
            reply.set_exception(GoalError(error["message"], ErrorData.from_wire(error["data"])))
        else:
            reply.set_exception(ProtocolError(error["message"], error["code"]))

    def mark_closed(self, cause: str, stderr: bytes = b"") -> None:
        if self.error:
            return
        self.error = SidecarConnectionError(cause + self._drop_reason, stderr.decode(errors="replace").strip())
        self._owner.on_link_lost(self)
        for call_id in [*self._pending_calls, *self._pending_runs]:
            entry = self._pending_calls.pop(call_id, None) or self._pending_runs.pop(call_id, None)
            if entry is None:
                continue
            reply, _ = entry
            if not reply.done():
                reply.set_exception(SidecarConnectionError(*self.error.args))
