"""The errors that the clients raise."""

from __future__ import annotations

from .types import Code, ErrorData, GoalView


class GoalSidecarError(Exception):
    """The base class of every error that this package raises."""

    request_id: str | None = None
    """Set on a failed write. Retrying the call with this id is idempotent."""

    def __str__(self) -> str:
        return str(self.args[0])


class GoalError(GoalSidecarError):
    """The sidecar rejected a call."""

    def __init__(self, message: str, data: ErrorData) -> None:
        super().__init__(message, data)
        self.code: Code = data.code
        self.goal: GoalView | None = data.goal
        """The current view, on a conflict."""
        self.seq: int | None = data.seq
        """The seq of the corrupt event, for GOAL_LOG_CORRUPT."""


class ProtocolError(GoalSidecarError):
    """The call was malformed. `code` is a JSON-RPC error code, such as -32602 for invalid params."""

    def __init__(self, message: str, code: int) -> None:
        super().__init__(message, code)
        self.code = code


class SidecarConnectionError(GoalSidecarError):
    """The sidecar could not be started or connected to, or the connection was lost."""

    def __init__(self, message: str, stderr: str = "") -> None:
        super().__init__(message, stderr)
        self.stderr = stderr
        """The tail of the child's standard error."""

    def __str__(self) -> str:
        return f"{self.args[0]}\n{self.stderr}".rstrip()
