"""One attempt at a round: its usage and its turn's return value."""

from __future__ import annotations

import threading
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable, Mapping
from contextlib import suppress
from typing import Any

from . import _values
from ._callbacks import Callback
from ._calls import SessionCalls
from ._connection import Connection
from ._late_charges import is_transient_error
from ._link import Link
from ._runtime import log_error
from ._values import Delay, ModelUsage
from .errors import GoalSidecarError
from .types import TextResult, Tool, ToolsResult, TranscriptMessage

# Further charges are sent individually, so that a reply cannot exceed the message size limit.
MAX_CHARGES_IN_REPLY = 500


class RoundUsage(ModelUsage, total=False):
    """A turn's optional return value. Counters are cumulative: the maximum is used, so repeating a value adds nothing."""

    progressed: bool | None
    fingerprint: str | bytes | None
    """Identifies the turn's work. If it matches a recent round's fingerprint, the round is idle."""
    summary: str | None
    """A summary of the turn, for later prompts and for users."""
    wait: Delay | bool | None
    """Delays the next round."""
    retry: Delay | bool | None
    """Requests a retry of the same round."""


class ActiveRound(Callback):
    def __init__(self, connection: Connection, link: Link, request: dict[str, Any], tools: ToolsResult) -> None:
        super().__init__(connection, link, request)
        self.number: int = request["params"]["round"]
        self.attempt: int = request["params"]["attempt"]
        self.prompt: str = request["params"]["prompt"]
        self.context: str = request["params"]["context"]
        self.tools = tools
        self._round_params = {"session": self.session, "goalId": self.goal.id, "round": self.number}
        # Guards the attributes below, because a turn may use multiple threads.
        self._lock = threading.Lock()
        self._totals: dict[str, int] = {}
        self._progressed: bool | None = None
        self._unconfirmed_charges: dict[str, dict[str, Any]] = {}
        self._ended = False

    async def call_tool(self, name: str, arguments: object) -> TextResult:
        return await SessionCalls(self.connection, self.session).call_tool(name, arguments, goal_id=self.goal.id, round=self.number)

    async def report(self, *, tokens: float | None = None, cost_micros: float | None = None, progressed: bool | None = None) -> None:
        """Stores the turn's cumulative usage. The signal fires if a budget is exhausted."""
        self._add_totals(tokens, cost_micros, progressed)
        if self._totals:
            # The reply has the totals too, so nothing is lost if this fails.
            with suppress(GoalSidecarError):
                await self.connection.call("goals.reportRound", {**self._round_params, "attempt": self.attempt, **self._totals})

    async def append_transcript(self, entries: Iterable[TranscriptMessage | Mapping[str, Any]]) -> None:
        """Adds entries to the round's transcript. If they cannot be stored, logs the error and does not raise."""
        try:
            await SessionCalls(self.connection, self.session).append_transcript(entries, goal_id=self.goal.id, round=self.number)
        except GoalSidecarError as error:
            log_error("transcript entries could not be stored", error)

    def _add_totals(self, tokens: object, cost_micros: object, progressed: object) -> None:
        """Records all valid values before raising TypeError for an invalid one."""
        provided = _values.omit_none(tokens=tokens, cost_micros=cost_micros)
        valid = {name: value for name, value in provided.items() if _values.is_usage_value(value)}
        with self._lock:
            for key, value in _values.encode_usage(valid).items():
                self._totals[key] = max(self._totals.get(key, 0), value)
            if isinstance(progressed, bool):
                self._progressed = self._progressed or progressed
        for name in provided.keys() - valid.keys():
            raise TypeError(f"{name} must be a number from 0 to {_values.MAX_SAFE_INTEGER}")
        if not isinstance(progressed, bool | None):
            raise TypeError("progressed must be a bool")

    def record_charge(self, charge: dict[str, Any]) -> dict[str, Any]:
        """Retains `charge` for the reply until the sidecar confirms it, and returns the goals.charge params."""
        params = {**self._round_params, **charge, "requestId": self.connection.new_request_id()}
        with self._lock:
            self._unconfirmed_charges[params["requestId"]] = params
        return params

    async def send_charge(self, params: dict[str, Any]) -> None:
        needs_retry = True
        try:
            await self.connection.call("goals.charge", params)
            needs_retry = False
        except GoalSidecarError as error:
            needs_retry = is_transient_error(error)
            if not needs_retry:
                log_error(f"a charge could not be stored: {params}", error)
        finally:
            with self._lock:
                turn_ended = self._ended
                if turn_ended or not needs_retry:
                    del self._unconfirmed_charges[params["requestId"]]
            if turn_ended and needs_retry:
                self.connection.late_charges.add(params)

    def _populate_reply(self, reply: dict[str, Any]) -> None:
        try:
            if self.return_value is not None:
                self._parse_return_value(reply)
        finally:
            with self._lock:
                self._ended = True
                charges = list(self._unconfirmed_charges.values())
                reply.update(self._totals)
            reply.update(_values.omit_none(progressed=self._progressed, charges=charges[:MAX_CHARGES_IN_REPLY] or None))
            for params in charges[MAX_CHARGES_IN_REPLY:]:
                self.connection.late_charges.add(params)

    def _parse_return_value(self, reply: dict[str, Any]) -> None:
        """Reads the RoundUsage fields of the return value, and ignores all other fields."""
        value = self.return_value
        if isinstance(value, Generator | AsyncGenerator):
            raise TypeError("turn must not be a generator function: it must finish before it returns")
        self._add_totals(
            _values.get_member(value, "tokens"), _values.get_member(value, "cost_micros"), _values.get_member(value, "progressed")
        )
        reply.update(_values.encode_usage({name: _values.try_get_member(value, name) for name in _values.TOKEN_PART_NAMES}))
        reply.update(_values.encode_model(value))
        wait = _values.try_get_member(value, "wait")
        if _values.is_usage_value(wait) or isinstance(wait, str):
            raise TypeError("wait must be a dict such as {'ms': 60000, 'reason': 'CI'}")
        reply.update(
            _values.omit_none(
                fingerprint=_values.encode_fingerprint(_values.try_get_member(value, "fingerprint")),
                summary=_values.sanitize_text(_values.try_get_member(value, "summary")),
                wait=_values.encode_delay(wait),
                retry=_values.encode_delay(_values.try_get_member(value, "retry")),
            )
        )


class BoundToolBase:
    def __init__(self, tool: Tool, call: Callable[[str, object], Coroutine[Any, Any, TextResult]]) -> None:
        self.name = tool.name
        self.description = tool.description
        self.input_schema = tool.input_schema
        self._call = call


class RoundBase:
    def __init__(self, active_round: ActiveRound) -> None:
        self._delegate = active_round
        self.number = active_round.number
        self.attempt = active_round.attempt
        """Starts at 1, and increases with each retry of the round."""
        self.prompt = active_round.prompt
        self.goal = active_round.goal
        """The goal at the start of the round."""
        self.instructions = active_round.tools.instructions
        """Tool usage instructions for the system prompt."""
        self.context = active_round.context
        """The result of `session.context()` at the start of the round, for the system prompt."""
