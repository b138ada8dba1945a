"""Typed wrappers for every protocol method. A method decorated with `@wrapper` is available in both clients."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict, fields, is_dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol, cast

from . import _values
from ._connection import Connection
from ._wrappers import wrapper
from .errors import SidecarConnectionError
from .types import (
    Budget,
    BudgetDict,
    BudgetPatch,
    Completion,
    ContextResult,
    DriverResult,
    DriverStatus,
    GoalLimits,
    GoalLimitsDict,
    GoalView,
    HistoryResult,
    ListResult,
    Order,
    Outcome,
    Phase,
    Ref,
    StartRoundResult,
    TextResult,
    ToolsResult,
    TranscriptMessage,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack

Actor = Literal["host", "user"]
BudgetLike = Budget | BudgetPatch | BudgetDict
LimitsLike = GoalLimits | GoalLimitsDict


class RefLike(Protocol):
    """A Ref, or the last GoalView that the caller read."""

    @property
    def id(self) -> str: ...

    @property
    def revision(self) -> int: ...


def _to_wire(value: Any) -> Any:
    """Converts keys to camelCase. Unknown keys are preserved, so that the sidecar's error can name a misspelt limit."""
    if value is None:
        return None
    if isinstance(value, Budget):
        # A view's budget also has fields that only the sidecar sets.
        value = {name: getattr(value, name) for name in BudgetDict.__annotations__}
    elif is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if not isinstance(value, Mapping):
        return value
    return {re.sub("_([a-z])", lambda match: match[1].upper(), key): _to_wire(item) for key, item in value.items()}


def _to_ref(ref: RefLike | None) -> dict[str, Any] | None:
    return None if ref is None else {"id": ref.id, "revision": ref.revision}


def _encode_transcript_message(message: TranscriptMessage | Mapping[str, Any]) -> dict[str, Any]:
    members = _values.omit_none(**(asdict(message) if isinstance(message, TranscriptMessage) else message))
    for key in members.keys() & {"title", "text"}:
        members[key] = _values.sanitize_text(members[key]) or members[key] or ""
    return members


def _parse_goal(result: dict[str, Any]) -> GoalView | None:
    return GoalView.from_wire(result["goal"]) if result["goal"] else None


class ClientCalls:
    _connection: Connection

    @wrapper
    async def list(
        self, *, phase: Phase | None = None, order: Order | None = None, cursor: str | None = None, limit: int | None = None
    ) -> ListResult:
        """Reads one page of the sessions that have a goal or a fault."""
        params = {"phase": phase, "order": order, "cursor": cursor, "limit": limit}
        return ListResult.from_wire(await self._connection.call("goals.list", params))

    @wrapper
    async def tools(self, *, for_round: bool | None = None) -> ToolsResult:
        """Returns the definitions of the model's tools. With `for_round`, they are the smaller ones for calls bound to a round."""
        return ToolsResult.from_wire(await self._connection.call("goals.tools", {"forRound": for_round}))

    @wrapper
    async def call(self, method: str, params: Mapping[str, Any] | None = None) -> Any:
        """Calls `method` by its wire name. `params` and the result use wire field names and plain JSON values."""
        return await self._connection.call(method, dict(params or {}))

    @wrapper
    async def close(self) -> None:
        """Cancels all runs, waits for in-flight calls, closes all watches, and stops the child or closes the socket."""
        await self._connection.close()


class SessionCalls:
    def __init__(self, connection: Connection, session_id: str) -> None:
        # Without this, a watch on None would be a watch on every session.
        if not isinstance(session_id, str):
            raise TypeError(f"session_id must be a string, got {type(session_id).__name__}")
        self._connection = connection
        self.id = session_id

    async def _call(self, method: str, **params: Any) -> dict[str, Any]:
        wire_params = {key: value for key, value in params.items() if value is not None}
        wire_params["session"] = self.id
        return cast("dict[str, Any]", await self._connection.call(method, wire_params))

    async def _mutate(self, operation: str, ref: RefLike | None, **params: Any) -> GoalView:
        return GoalView.from_wire((await self._call("goals.mutate", operation=operation, ref=_to_ref(ref), **params))["goal"])

    @wrapper
    async def get(self) -> GoalView | None:
        """Returns the current goal, if there is one."""
        return _parse_goal(await self._connection.call("goals.get", {"session": self.id}))

    @wrapper
    async def create(
        self,
        objective: str,
        *,
        max_goal_rounds: int | None = None,
        budget: BudgetLike | None = None,
        completion: Completion | None = None,
        drive: bool | None = None,
        actor: Actor | None = None,
        note: str | None = None,
        request_id: str | None = None,
    ) -> GoalView:
        """Creates the session's goal, armed on this connection unless `drive` is False."""
        limits = {"maxGoalRounds": max_goal_rounds, "budget": _to_wire(budget), "completion": completion}
        return await self._mutate("create", None, objective=objective, drive=drive, actor=actor, note=note, requestId=request_id, **limits)

    @wrapper
    async def edit(
        self,
        ref: RefLike,
        objective: str | None = None,
        *,
        max_goal_rounds: int | None = None,
        budget: BudgetLike | None = None,
        completion: Completion | None = None,
        feedback: str | None = None,
        actor: Actor | None = None,
        note: str | None = None,
        request_id: str | None = None,
    ) -> GoalView:
        """Updates the fields that are not None. A budget of 0 removes that limit."""
        limits = {"maxGoalRounds": max_goal_rounds, "budget": _to_wire(budget), "completion": completion}
        return await self._mutate(
            "edit", ref, objective=objective, feedback=feedback, actor=actor, note=note, requestId=request_id, **limits
        )

    @wrapper
    async def pause(self, ref: RefLike, *, actor: Actor | None = None, note: str | None = None, request_id: str | None = None) -> GoalView:
        """Stops further rounds."""
        return await self._mutate("pause", ref, actor=actor, note=note, requestId=request_id)

    @wrapper
    async def resume(
        self, ref: RefLike, *, drive: bool | None = None, actor: Actor | None = None, note: str | None = None, request_id: str | None = None
    ) -> GoalView:
        """Makes the goal active, and takes it over unless `drive` is False."""
        return await self._mutate("resume", ref, drive=drive, actor=actor, note=note, requestId=request_id)

    @wrapper
    async def complete(
        self, ref: RefLike, *, actor: Actor | None = None, note: str | None = None, request_id: str | None = None
    ) -> GoalView:
        """Marks the goal complete."""
        return await self._mutate("complete", ref, actor=actor, note=note, requestId=request_id)

    @wrapper
    async def block(
        self, ref: RefLike, code: str, message: str, *, actor: Actor | None = None, note: str | None = None, request_id: str | None = None
    ) -> GoalView:
        """Blocks the goal with a lower-kebab-case `code` and a `message`."""
        return await self._mutate("block", ref, reason={"code": code, "message": message}, actor=actor, note=note, requestId=request_id)

    @wrapper
    async def clear(self, ref: RefLike, *, actor: Actor | None = None, note: str | None = None, request_id: str | None = None) -> Ref:
        """Removes the goal, and returns the tombstone's ref."""
        result = await self._call("goals.mutate", operation="clear", ref=_to_ref(ref), actor=actor, note=note, requestId=request_id)
        return Ref.from_wire(result["ref"])

    @wrapper
    async def start_round(
        self,
        ref: RefLike | None = None,
        *,
        will_end: bool | None = None,
        actor: Actor | None = None,
        note: str | None = None,
        request_id: str | None = None,
    ) -> StartRoundResult:
        """Atomically admits and counts the next round. Run a turn only if admitted. `will_end` commits to calling `end_round`."""
        return StartRoundResult.from_wire(
            await self._call("goals.startRound", ref=_to_ref(ref), willEnd=will_end, actor=actor, note=note, requestId=request_id)
        )

    @wrapper
    async def report_round(
        self,
        goal_id: str,
        round: int,
        *,
        attempt: int | None = None,
        tokens: int | None = None,
        cost_micros: int | None = None,
        elapsed_ms: int | None = None,
        progressed: bool | None = None,
        request_id: str | None = None,
    ) -> GoalView:
        """Reports one round's cumulative usage."""
        totals = {"tokens": tokens, "costMicros": cost_micros, "elapsedMs": elapsed_ms, "progressed": progressed}
        return GoalView.from_wire(
            (await self._call("goals.reportRound", goalId=goal_id, round=round, attempt=attempt, requestId=request_id, **totals))["goal"]
        )

    @wrapper
    async def end_round(
        self,
        goal_id: str,
        round: int,
        outcome: Outcome = "done",
        *,
        attempt: int | None = None,
        reason: str | None = None,
        tokens: int | None = None,
        cost_micros: int | None = None,
        elapsed_ms: int | None = None,
        progressed: bool | None = None,
        fingerprint: str | bytes | None = None,
        summary: str | None = None,
        wait: _values.Delay | bool | None = None,
        request_id: str | None = None,
    ) -> GoalView | None:
        """Records the outcome and cumulative usage of a round in a custom loop."""
        round_params = {"goalId": goal_id, "round": round, "attempt": attempt, "outcome": outcome, "reason": _values.sanitize_text(reason)}
        totals = {"tokens": tokens, "costMicros": cost_micros, "elapsedMs": elapsed_ms, "progressed": progressed}
        result_params = {
            "fingerprint": _values.encode_fingerprint(fingerprint),
            "summary": _values.sanitize_text(summary),
            "wait": _values.encode_delay(wait),
        }
        return _parse_goal(await self._call("goals.endRound", requestId=request_id, **round_params, **totals, **result_params))

    @wrapper
    async def charge(
        self, *, goal_id: str | None = None, round: int | None = None, request_id: str | None = None, **spend: Unpack[_values.Spend]
    ) -> GoalView | None:
        """Adds usage exactly once. `goal_id` and `round` default to the current goal and the round in progress."""
        charge = _values.build_charge_params(spend)
        return _parse_goal(await self._call("goals.charge", goalId=goal_id, round=round, requestId=request_id, **charge))

    @wrapper
    async def append_transcript(
        self,
        entries: Iterable[TranscriptMessage | Mapping[str, Any]],
        *,
        goal_id: str | None = None,
        round: int | None = None,
        request_id: str | None = None,
    ) -> None:
        """Adds entries to a round's transcript. `goal_id` and `round` default to the current goal and its latest round."""
        encoded = [_encode_transcript_message(entry) for entry in entries]
        await self._call("goals.appendTranscript", entries=encoded, goalId=goal_id, round=round, requestId=request_id)

    @wrapper
    async def reject_claim(self, ref: RefLike, feedback: str | bytes | None = None, *, request_id: str | None = None) -> GoalView | None:
        """Rejects the model's claim that the goal is complete. The next round gets the feedback."""
        return _parse_goal(
            await self._call("goals.rejectClaim", ref=_to_ref(ref), feedback=_values.sanitize_text(feedback), requestId=request_id)
        )

    @wrapper
    async def tell(self, text: str, *, drive: bool | None = None, request_id: str | None = None) -> GoalView | None:
        """Adds the user's `text` to the next round's prompt. It also ends a wait, and resumes a goal blocked on user input."""
        return _parse_goal(await self._call("goals.tell", text=_values.sanitize_text(text), drive=drive, requestId=request_id))

    @wrapper
    async def context(self) -> str:
        """Returns a cache-stable statement of the goal for a system prompt, or "" if there is no unfinished goal."""
        return ContextResult.from_wire(await self._call("goals.context")).text

    @wrapper
    async def driver(self) -> DriverStatus | None:
        """Returns the status of the session's driver in any process, or None if there is no driver."""
        return DriverResult.from_wire(await self._call("goals.driver")).driver

    @wrapper
    async def disarm(self) -> GoalView | None:
        """Stops driving the goal. Call it when you reopen a session."""
        return _parse_goal(await self._call("goals.disarm"))

    @wrapper
    async def delete(
        self, *, seq: int | None = None, actor: Actor | None = None, note: str | None = None, request_id: str | None = None
    ) -> list[str]:
        """Permanently deletes the session's events, and returns the forks that retain a copy."""
        result = await self._call("goals.delete", seq=seq, actor=actor, note=note, requestId=request_id)
        return list(result["forks"])

    @wrapper
    async def fork(
        self,
        child: str,
        *,
        through_seq: int | None = None,
        actor: Actor | None = None,
        note: str | None = None,
        request_id: str | None = None,
    ) -> GoalView | None:
        """Copies the history into a new session, and returns that session's goal."""
        return _parse_goal(
            await self._call("goals.fork", child=child, throughSeq=through_seq, actor=actor, note=note, requestId=request_id)
        )

    @wrapper
    async def history(self, *, after: int | None = None, limit: int | None = None) -> HistoryResult:
        """Reads one page of events."""
        return HistoryResult.from_wire(await self._call("goals.history", after=after, limit=limit))

    @wrapper
    async def call_tool(
        self,
        name: str,
        arguments: object = None,
        *,
        human_turn: bool | None = None,
        drive: bool | None = None,
        goal_id: str | None = None,
        round: int | None = None,
        limits: LimitsLike | None = None,
        request_id: str | None = None,
    ) -> TextResult:
        """Runs one of the model's tools. A rejected call returns a result with `is_error` set, for the model to read."""
        turn = {"humanTurn": human_turn, "drive": drive, "goalId": goal_id, "round": round, "limits": _to_wire(limits)}
        return TextResult.from_wire(await self._call("goals.callTool", name=name, arguments=arguments, requestId=request_id, **turn))

    @wrapper
    async def command(
        self,
        line: str,
        *,
        drive: bool | None = None,
        limits: LimitsLike | None = None,
        ceiling: LimitsLike | None = None,
        request_id: str | None = None,
    ) -> TextResult:
        """Runs a slash command. `line` is the user's input after /goal."""
        return TextResult.from_wire(
            await self._call(
                "goals.command", line=line, drive=drive, limits=_to_wire(limits), ceiling=_to_wire(ceiling), requestId=request_id
            )
        )

    @wrapper
    async def wait_until_armed(self, timeout: float | None = None) -> GoalView | None:
        """Waits until the goal is armed on this connection, complete or cleared, and returns it."""
        deadline = None if timeout is None else time.monotonic() + timeout
        watch = await self._connection.watches.open(self.id, None)
        try:
            while _needs_resume(watch.goal):
                remaining = None if deadline is None else max(0, deadline - time.monotonic())
                change = await watch.next(remaining)
                if change is None:
                    raise SidecarConnectionError("the client is closed")
            return watch.goal
        finally:
            await watch.close()


def _needs_resume(goal: GoalView | None) -> bool:
    return goal is not None and goal.activation != "armed" and goal.phase != "complete"
