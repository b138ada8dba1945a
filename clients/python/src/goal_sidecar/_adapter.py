"""Shared base of the agent framework adapters. It imports no framework."""

from __future__ import annotations

import asyncio
import hashlib
import json
from abc import ABC, abstractmethod
from contextlib import suppress
from typing import Any

from ._async import AsyncBoundTool, AsyncRound, AsyncSession
from ._calls import LimitsLike
from ._meter import Meter, RoundStoppedError, active_meter
from ._round import RoundUsage
from ._values import Spend
from .types import TranscriptMessage

# Placeholder result for an interrupted tool call. Providers reject a conversation in which a call has no result.
INTERRUPTED_TOOL_RESULT = "The call was interrupted, and may or may not have taken effect."


# How long, in seconds, the end of a turn waits for its transcript entries to be stored.
TRANSCRIPT_FLUSH_TIMEOUT = 2


def _format_value(value: object) -> str:
    if isinstance(value, dict | list):
        with suppress(TypeError, ValueError):
            return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value)


class AgentRun:
    """The input and output of one agent run, for a round or for a human turn."""

    def __init__(self, prompt: str, instructions: str, tools: list[AsyncBoundTool], meter: Meter) -> None:
        self.prompt = prompt
        self.instructions = instructions
        """The text to append to the agent's own instructions in every model request."""
        self.tools = tools
        self.last_message = ""
        self.tool_calls: list[str] = []
        self.meter = meter
        self.transcribed_round: AsyncRound | None = None
        """The round whose transcript receives this run's messages, if any."""
        self.transcript_tasks: set[asyncio.Task[None]] = set()

    def append_transcript(self, *entries: TranscriptMessage) -> None:
        """Sends entries in the background, so that the agent does not wait for the store."""
        if self.transcribed_round:
            task = asyncio.ensure_future(self.transcribed_round.append_transcript(entries))
            self.transcript_tasks.add(task)
            task.add_done_callback(self.transcript_tasks.discard)

    def record_reply(self, text: str) -> None:
        """Adds a message of the model to the transcript."""
        if text:
            self.append_transcript(TranscriptMessage(kind="reply", text=text))

    def record_tool_call(self, name: str, arguments: object, result: object) -> None:
        """Adds a tool call to the transcript and the fingerprint. The fingerprint excludes the goal tools, which are not progress."""
        if self.transcribed_round:
            call = TranscriptMessage(kind="tool", title=name, text=_format_value(arguments))
            self.append_transcript(call, TranscriptMessage(kind="result", title=name, text=_format_value(result)))
        if any(tool.name == name for tool in self.tools):
            return
        if isinstance(arguments, str):
            with suppress(ValueError):
                arguments = json.loads(arguments)
        # The sidecar ignores durations in a fingerprint. The arguments are hashed, so that a changed timeout counts as progress.
        call_hash = hashlib.sha256(json.dumps([name, arguments], sort_keys=True, default=str).encode()).hexdigest()
        self.tool_calls.append(f"{call_hash} {result}")


class Adapter(ABC):
    """A turn function that maintains one conversation with an agent. Rounds and human turns are serialized by a lock."""

    def __init__(self, options: dict[str, Any], goal_context: bool, transcript: bool) -> None:
        self.options = options
        """Keyword arguments passed to each framework run."""
        self._sends_context = goal_context
        self._stores_transcript = transcript
        self._conversation_lock = asyncio.Lock()
        self._tool_calls: list[str] = []

    @abstractmethod
    async def _run_agent(self, agent_run: AgentRun) -> None:
        """Runs the agent once. Even on error or cancellation, it must leave a valid message history."""

    def _append_context(self, instructions: str, context: str) -> str:
        # The context is last, because it is the only part of the system prompt that can change between rounds.
        return f"{instructions}\n\n{context}" if self._sends_context and context else instructions

    async def _run_with_meter(self, agent_run: AgentRun) -> None:
        token = active_meter.set(agent_run.meter)
        try:
            await self._run_agent(agent_run)
        finally:
            active_meter.reset(token)

    async def __call__(self, round: AsyncRound) -> RoundUsage:
        meter = Meter(lambda spend: round.charge(**spend), round.signal.is_set)
        agent_run = AgentRun(round.prompt, self._append_context(round.instructions, round.context), round.tools, meter)
        # Tool calls from earlier attempts belong to the same round's fingerprint.
        if round.attempt > 1:
            agent_run.tool_calls = self._tool_calls
        self._tool_calls = agent_run.tool_calls
        if self._stores_transcript:
            agent_run.transcribed_round = round
            agent_run.append_transcript(TranscriptMessage(kind="prompt", text=round.prompt))
        async with round.signal.cancelling(), self._conversation_lock:
            # A model call can find the round stopped before the signal cancels this task.
            with suppress(RoundStoppedError):
                await self._run_with_meter(agent_run)
        if agent_run.transcript_tasks:
            await asyncio.wait(agent_run.transcript_tasks, timeout=TRANSCRIPT_FLUSH_TIMEOUT)
        # Sorted because parallel calls finish in any order, and deduplicated because a repeated call is not progress.
        fingerprint = "\n".join(sorted(set(agent_run.tool_calls)))
        return {"fingerprint": fingerprint or None, "summary": agent_run.last_message or None}

    async def human(self, session: AsyncSession, text: str, *, limits: LimitsLike | None = None, drive: bool | None = None) -> str:
        """Sends the user's message `text` to the agent with the human-turn tools, and returns the agent's last message."""
        spends: list[Spend] = []

        async def defer_charge(spend: Spend) -> None:
            spends.append({**spend, "source": "human turn"})

        async with self._conversation_lock:
            human_tools = await session.human_tools(limits=limits, drive=drive)
            instructions = self._append_context(human_tools.instructions, await session.context() if self._sends_context else "")
            agent_run = AgentRun(text, instructions, human_tools.tools, Meter(defer_charge, lambda: False))
            try:
                await self._run_with_meter(agent_run)
            finally:
                # Usage is charged at the end, so that a goal created during this turn is charged for the whole turn.
                await asyncio.shield(asyncio.gather(*(session.charge(**spend) for spend in spends)))
        return agent_run.last_message
