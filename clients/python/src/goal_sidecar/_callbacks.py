"""Requests from the sidecar to the host during a run, with their stop signals and replies."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from . import _values
from ._connection import Connection
from ._host_errors import describe_error
from ._link import Link
from .types import GoalView, StopReason


class Verdict(_values.ModelUsage, total=False):
    """One of {"complete": True}, {"feedback": text} and {"block": text}, with the verifier's usage if known."""

    complete: bool
    feedback: str | bytes | None
    block: str


class Callback:
    """A goal/beforeRound request, and the base class of the other requests, which add fields to the reply."""

    def __init__(self, connection: Connection, link: Link, request: dict[str, Any]) -> None:
        self.connection = connection
        self.link = link
        self.id: str = request["id"]
        self.session: str = request["params"]["session"]
        self.ticket: str = request["params"]["ticket"]
        self.goal = GoalView.from_wire(request["params"]["goal"])
        self.stop_event = connection.runtime.create_event()
        self.stop_reason: StopReason | None = None
        self.started = False
        # Assigned in the statement that calls the host's function, so that Ctrl-C cannot lose the value.
        self.return_value: object = None
        self.error: Exception | None = None
        self.reply: dict[str, Any] | None = None
        # Whether the link was still open when the reply was written.
        self.reply_sent = False

    def stop(self, reason: StopReason) -> None:
        self.stop_reason = self.stop_reason or reason
        self.stop_event.set()

    def build_reply(self) -> dict[str, Any]:
        """Builds the reply on the first call, and returns the cached reply afterwards."""
        if self.reply is None:
            reply: dict[str, Any] = {}
            try:
                self._populate_reply(reply)
            except Exception as error:
                if self.error is None:
                    self.error = error
            if self.error is not None:
                reply["error"] = describe_error(self.error)
            self.reply = reply
        return self.reply

    def _populate_reply(self, reply: dict[str, Any]) -> None:
        """Adds the host function's return value to `reply`. Fields added before an exception are still sent."""

    def store_spend(self) -> None:
        """Charges the usage in a reply that can no longer be delivered to a run."""


class Verification(Callback):
    def _populate_reply(self, reply: dict[str, Any]) -> None:
        verdict = self.return_value
        if not isinstance(verdict, Mapping):
            raise TypeError('verify must return {"complete": True}, {"feedback": text} or {"block": text}')
        reply.update(_values.encode_usage(verdict) | _values.encode_model(verdict))
        reply["complete"] = verdict.get("complete") is True
        for key in ("feedback", "block"):
            raw_value = verdict.get(key)
            sanitized = _values.sanitize_text(raw_value)
            if sanitized is not None:
                reply[key] = sanitized
            elif raw_value and not (key == "feedback" and reply["complete"]):
                raise TypeError(f"verify must return str or bytes for {key!r}")

    def store_spend(self) -> None:
        reply = self.build_reply()
        spend = {key: value for key, value in reply.items() if key in _values.USAGE_WIRE_NAMES.values()}
        # A charge cannot have both a total and its parts, and only the parts can be priced.
        total = spend.pop("tokens", None)
        parts = [spend[key] for key in ("inputTokens", "cacheWriteTokens", "outputTokens") if key in spend]
        if total is not None and (not parts or total > sum(parts)):
            spend = _values.omit_none(tokens=total, costMicros=spend.get("costMicros"))
        if spend:
            spend |= {key: reply[key] for key in _values.MODEL_WIRE_NAMES.values() if key in reply}
            charge_target = {"session": self.session, "goalId": self.goal.id, "round": self.goal.rounds_started, "source": "verifier"}
            self.connection.late_charges.add({**charge_target, **spend, "requestId": self.connection.new_request_id()})


class SignalBase:
    """Fires when the turn, the verifier or before_round should stop."""

    def __init__(self, callback: Callback) -> None:
        self._callback = callback

    def is_set(self) -> bool:
        return self._callback.stop_event.is_set()

    @property
    def reason(self) -> StopReason | None:
        return self._callback.stop_reason
