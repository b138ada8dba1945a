"""One client's watches and listeners, which persist across reconnects."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Protocol

from ._link import Link, NotSentError
from ._runtime import Runtime
from .errors import GoalSidecarError, SidecarConnectionError
from .types import GoalStatus, GoalView, Operation, Ref, WatchResult

MAX_UNREAD_CHANGES = 100_000


@dataclass(slots=True)
class Change:
    """One of the seven operations, or a status: a round, a report, an activation, or the state after a reconnect."""

    type: Literal["changed", "status"]
    session: str
    seq: int
    goal: GoalView | None
    operation: Operation | None = None
    ref: Ref | None = None

    @staticmethod
    def from_wire(wire: dict[str, Any]) -> Change:
        status = GoalStatus.from_wire(wire)
        if "operation" not in wire:
            return Change("status", status.session, status.seq, status.goal)
        return Change("changed", status.session, status.seq, status.goal, wire["operation"], Ref.from_wire(wire["ref"]))


Listener = Callable[[Change], object]


class Subscription:
    """One watch. Its listener runs on the reader thread or task, so it must not block."""

    def __init__(self, watches: Watches, session: str | None, listener: Listener | None) -> None:
        self.session = session
        self.goal: GoalView | None = None
        self.seq = 0
        self.error: GoalSidecarError | None = None
        self.is_open = True
        self._watches = watches
        self._listener = listener
        self._started = False
        self._unread: deque[Change] = deque()
        self._change_event = watches.runtime.create_event()

    def start(self, wire: dict[str, Any]) -> None:
        snapshot = WatchResult.from_wire(wire)
        self.goal = snapshot.goal
        self.seq = snapshot.seq or 0
        self._started = True

    def deliver(self, change: Change) -> None:
        if not self._started or not self.is_open:
            return
        if self.session is not None:
            self.goal = change.goal
            self.seq = change.seq
        if self._listener:
            self._listener(change)
        elif len(self._unread) == MAX_UNREAD_CHANGES:
            self.end(GoalSidecarError(f"the watch buffer overflowed: {MAX_UNREAD_CHANGES} changes are unread"))
        else:
            self._unread.append(change)
            self._change_event.set()

    async def next(self, timeout: float | None = None) -> Change | None:
        if self._listener:
            raise TypeError("a watch with a listener cannot be iterated")
        while True:
            self._change_event.clear()
            if self._unread:
                return self._unread.popleft()
            if self.error:
                raise self.error
            if not self.is_open:
                return None
            if not await self._watches.runtime.wait_for_event(self._change_event, timeout):
                raise TimeoutError(f"no change was received within {timeout} seconds")

    def end(self, error: GoalSidecarError | None = None) -> None:
        self.error = self.error or error
        self.is_open = False
        self._change_event.set()

    async def close(self) -> None:
        self.end()
        await self._watches.remove(self)


class LinkProvider(Protocol):
    """The interface that Watches requires of a Connection."""

    link: Link | None

    async def connect(self) -> Link: ...


class Watches:
    def __init__(self, runtime: Runtime, link_provider: LinkProvider) -> None:
        self.runtime = runtime
        self._link_provider = link_provider
        self._listeners: list[Listener] = []
        # The key None holds watches on all sessions. The tuples are copy-on-write, because another thread reads them.
        self._by_session: dict[str | None, tuple[Subscription, ...]] = {}
        # Held from an update of _by_session until the response, so that goals.unwatch cannot overtake goals.watch.
        self._update_lock = self.runtime.create_lock()
        # Sessions that an all-sessions watch has seen with a goal, so that a clear while disconnected can be reported.
        self._seen_with_goal: set[str] = set()

    @property
    def has_watches(self) -> bool:
        return bool(self._by_session)

    @property
    def has_listeners(self) -> bool:
        return bool(self._by_session or self._listeners)

    def wrap_listener(self, listener: Listener | None) -> Listener | None:
        """Wraps a user's listener so that it may block, raise or call the client."""
        return partial(self.runtime.call_listener, listener) if listener else None

    def add_listener(self, listener: Listener) -> Callable[[], None]:
        entry = partial(self.runtime.call_listener, listener)
        self._listeners.append(entry)

        def remove_listener() -> None:
            if entry in self._listeners:
                self._listeners.remove(entry)

        return remove_listener

    async def open(self, session: str | None, listener: Listener | None) -> Subscription:
        watch = Subscription(self, session, listener)
        try:
            async with self._update_lock:
                self._by_session[session] = (*self._by_session.get(session, ()), watch)
                try:
                    await self._subscribe(watch)
                except NotSentError:
                    await self._subscribe(watch)
        except BaseException:
            # The caller may have timed out, and must not wait for the unwatch.
            watch.end()
            self.runtime.run_in_background(self.remove(watch))
            raise
        return watch

    async def _subscribe(self, watch: Subscription) -> None:
        link = await self._link_provider.connect()
        await link.request("goals.watch", {"session": watch.session}, watch.start)
        link.ensure_reader()

    async def remove(self, watch: Subscription) -> None:
        async with self._update_lock:
            session = watch.session
            if session not in self._by_session:
                return
            remaining = tuple(other for other in self._by_session[session] if other is not watch)
            if remaining:
                self._by_session[session] = remaining
                return
            del self._by_session[session]
            if session is None:
                self._seen_with_goal.clear()
            # An unwatch with no session ends every watch in the sidecar, so it is sent only once no watch is left.
            if session is None and self.has_watches:
                return
            link = self._link_provider.link
            if link:
                with suppress(GoalSidecarError):
                    await link.request("goals.unwatch", {"session": session if self.has_watches else None})

    def on_notification(self, method: str, params: dict[str, Any]) -> None:
        if method in ("goal/changed", "goal/status"):
            change = Change.from_wire(params)
            for listener in tuple(self._listeners):
                listener(change)
            self._deliver(change.session, change)
            self._deliver(None, change)

    def _deliver(self, key: str | None, change: Change) -> None:
        for watch in self._by_session.get(key, ()):
            if key is None and change.goal:
                self._seen_with_goal.add(change.session)
            elif key is None:
                self._seen_with_goal.discard(change.session)
            watch.deliver(change)

    def on_link_lost(self) -> None:
        """Reports each armed goal as disarmed. Losing the link disarms it, whether or not reconnecting succeeds."""
        for session, (watch, *_) in self._by_session.copy().items():
            if session is not None and watch.goal and watch.goal.activation == "armed":
                self._deliver(session, Change("status", session, watch.seq, replace(watch.goal, activation="disarmed")))

    def _deliver_status(self, key: str | None, session: str, snapshot: dict[str, Any]) -> None:
        self._deliver(key, Change.from_wire({**snapshot, "session": session}))

    async def resubscribe(self, link: Link) -> None:
        """Restores each watch on a new link, and delivers a status change with the current state."""
        for session, watches in self._by_session.copy().items():
            link.ensure_reader()
            try:
                if session is None:
                    await link.request("goals.watch", {})
                    await self._deliver_all_statuses(link)
                else:
                    await link.request("goals.watch", {"session": session}, partial(self._deliver_status, session, session))
            except SidecarConnectionError:
                return
            except GoalSidecarError as error:
                for watch in watches:
                    watch.end(error)

    async def _deliver_all_statuses(self, link: Link) -> None:
        """Delivers to all-sessions watches a status for each listed session, and for each one cleared while disconnected."""
        unlisted = self._seen_with_goal.copy()

        def deliver_page(page: dict[str, Any]) -> None:
            for entry in page["sessions"]:
                unlisted.discard(entry["session"])
                if "fault" not in entry:
                    self._deliver_status(None, entry["session"], entry)

        cursor = ""
        while cursor is not None:
            cursor = (await link.request("goals.list", {"cursor": cursor, "limit": 1000}, deliver_page))["next"]
        for session in unlisted:
            await link.request("goals.get", {"session": session}, partial(self._deliver_status, None, session))

    def close_all(self) -> None:
        for watches in self._by_session.copy().values():
            for watch in watches:
                watch.end()
