"""Adapts a Pydantic AI agent as a turn function. Requires the extra `goal-sidecar[pydantic-ai]`."""

from __future__ import annotations

from collections.abc import AsyncIterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_ai import (
    Agent,
    FunctionToolset,
    ModelMessage,
    ModelResponse,
    RetryPromptPart,
    RunContext,
    TextPart,
    Tool,
    ToolReturnPart,
    UsageLimitExceeded,
    capture_run_messages,
)

from ._adapter import Adapter, AgentRun
from ._async import AsyncBoundTool
from ._pydantic_ai_meter import instrument_models

instrument_models()


class AgentTurn(Adapter):
    """A turn function for `session.run`. `options`, such as `deps` or `usage_limits`, go to `agent.run`."""

    def __init__(self, agent: Agent[Any, Any], *, goal_context: bool = True, transcript: bool = False, **options: Any) -> None:
        self.agent = agent
        self.messages: list[ModelMessage] = list(options.pop("message_history", None) or [])
        """The conversation history."""
        super().__init__(options, goal_context, transcript)

    async def _run_agent(self, agent_run: AgentRun) -> None:
        # An event handler enables streaming, and only a stream reports the usage of an interrupted call.
        options = {"event_stream_handler": self.agent.event_stream_handler or _discard_events, **self.options}
        instructions = options.get("instructions") or []
        options["instructions"] = [*(instructions if isinstance(instructions, list | tuple) else [instructions]), agent_run.instructions]
        options["toolsets"] = [*(options.get("toolsets") or []), FunctionToolset([_convert_tool(tool) for tool in agent_run.tools])]
        with capture_run_messages() as messages:
            try:
                with suppress(UsageLimitExceeded):
                    await self.agent.run(agent_run.prompt, message_history=self.messages, **options)
            finally:
                self._update_history(list(messages), agent_run)

    def _update_history(self, messages: list[ModelMessage], agent_run: AgentRun) -> None:
        # An interrupted response may contain a partial tool call.
        if messages and isinstance(messages[-1], ModelResponse) and messages[-1].state == "interrupted":
            messages.pop()
        earlier_run_ids = {message.run_id for message in self.messages}
        new_messages = [message for message in messages if message.run_id == messages[-1].run_id and message.run_id not in earlier_run_ids]
        replies = [message for message in new_messages if isinstance(message, ModelResponse)]
        # A prompt that got no reply is dropped, or each retry would repeat it.
        if not replies:
            return
        arguments = {call.tool_call_id: call.args for reply in replies for call in reply.tool_calls}
        for part in (part for message in new_messages for part in message.parts):
            if isinstance(part, TextPart):
                agent_run.record_reply(part.content)
            elif isinstance(part, ToolReturnPart | RetryPromptPart) and part.tool_name:
                agent_run.record_tool_call(part.tool_name, arguments.get(part.tool_call_id), part.content)
        agent_run.last_message = next((reply.text for reply in reversed(replies) if reply.text), "")
        # Pydantic AI adds results for the pending tool calls of a response whose state is "interrupted".
        if messages[-1] is replies[-1] and replies[-1].tool_calls:
            messages[-1] = replace(replies[-1], state="interrupted")
        self.messages = messages


async def _discard_events(ctx: RunContext[Any], events: AsyncIterable[object]) -> None:
    async for _ in events:
        pass


def _convert_tool(tool: AsyncBoundTool) -> Tool[Any]:
    async def invoke_tool(**arguments: object) -> str:
        return (await tool.call(arguments)).text

    return Tool.from_schema(invoke_tool, tool.name, tool.description, tool.input_schema)
