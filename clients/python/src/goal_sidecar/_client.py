"""Base classes with the non-blocking members shared by the sync and asyncio clients."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

from . import _target
from ._connection import Connection
from ._target import StrPath, Target
from ._watches import Listener, Subscription
from .types import GoalView, InitializeResult

if TYPE_CHECKING:
    from ssl import SSLContext

Client = TypeVar("Client", bound="ClientBase")


class ClientBase(ABC):
    _connection: Connection

    def __init__(
        self,
        db: StrPath | None = None,
        *,
        default_max_goal_rounds: int | None = None,
        binary: StrPath | None = None,
        command: Sequence[str] | None = None,
        env: Mapping[str, str] | None = None,
        start_timeout: float = 30,
    ) -> None:
        """Runs a sidecar as a child process. If it exits, the next call respawns it, with all goals disarmed.

        `db` is an SQLite file or a postgres:// URL. `command` replaces the binary,
        for example ["ssh", "host", "goal-sidecar"]; flags are appended to it.
        """
        self._open(_target.build_child_target(db, default_max_goal_rounds, binary, command, env), start_timeout)

    @classmethod
    def connect(
        cls: type[Client], url: str, *, token: str | None = None, ssl: SSLContext | None = None, start_timeout: float = 30
    ) -> Client:
        """Connects to `goal-sidecar --listen` at unix:PATH, ws://… or wss://…. The default token is $GOAL_SIDECAR_TOKEN."""
        client = cls.__new__(cls)
        client._open(_target.build_remote_target(url, token, ssl, start_timeout), start_timeout)
        return client

    @abstractmethod
    def _open(self, target: Target, start_timeout: float) -> None: ...

    @property
    def info(self) -> InitializeResult:
        """The sidecar's version and limits."""
        return self._connection.info

    @property
    def pid(self) -> int | None:
        """The child's process id, or None if no child is running."""
        link = self._connection.link
        return link.pid if link else None

    def on_change(self, listener: Listener) -> Callable[[], None]:
        """Calls `listener` for this client's own operations and for watched sessions. Returns a function that removes it."""
        return self._connection.watches.add_listener(listener)


class WatchBase:
    def __init__(self, subscription: Subscription) -> None:
        self._delegate = subscription

    @property
    def goal(self) -> GoalView | None:
        """The latest view, for a watch on one session."""
        return self._delegate.goal

    @property
    def seq(self) -> int:
        return self._delegate.seq
