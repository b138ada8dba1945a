"""Adapts an OpenAI Agents SDK agent as a turn function. Requires the extra `goal-sidecar[openai-agents]`."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from typing import Any

from agents import (
    Agent,
    FunctionTool,
    ItemHelpers,
    MaxTurnsExceeded,
    MessageOutputItem,
    ModelSettings,
    RunContextWrapper,
    Runner,
    RunResultStreaming,
    TResponseInputItem,
)

from ._adapter import INTERRUPTED_TOOL_RESULT, Adapter, AgentRun
from ._async import AsyncBoundTool
from ._openai_agents_meter import instrument_models

instrument_models()


class AgentTurn(Adapter):
    """A turn function for `session.run`. `options`, such as `context` or `max_turns`, go to `Runner.run_streamed`."""

    def __init__(self, agent: Agent[Any], *, goal_context: bool = True, transcript: bool = False, **options: Any) -> None:
        for name in options.keys() & {"session", "conversation_id", "previous_response_id", "auto_previous_response_id"}:
            raise TypeError(f"AgentTurn does not accept the option {name}, because it stores the conversation in `messages`")
        super().__init__(options, goal_context, transcript)
        self.agent = agent
        self.messages: list[TResponseInputItem] = []
        """The conversation history."""

    async def _run_agent(self, agent_run: AgentRun) -> None:
        async def build_instructions(context: RunContextWrapper[Any], _: Agent[Any]) -> str:
            return f"{await self.agent.get_system_prompt(context) or ''}\n\n{agent_run.instructions}".lstrip()

        # Providers other than OpenAI report a stream's usage only if include_usage is set.
        settings = ModelSettings(include_usage=True).resolve(self.agent.model_settings)
        agent = self.agent.clone(
            instructions=build_instructions, tools=[*self.agent.tools, *map(_convert_tool, agent_run.tools)], model_settings=settings
        )
        result = Runner.run_streamed(agent, [*self.messages, {"role": "user", "content": agent_run.prompt}], **self.options)
        try:
            with suppress(MaxTurnsExceeded):
                async for _ in result.stream_events():
                    pass
        finally:
            if result.run_loop_task and not result.run_loop_task.done():
                result.cancel()
                await asyncio.wait([result.run_loop_task])
            self._update_history(result, agent_run)

    def _update_history(self, result: RunResultStreaming, agent_run: AgentRun) -> None:
        # A prompt that got no reply is dropped, or each retry would repeat it.
        if not result.new_items:
            return
        self.messages = result.to_input_list()
        items: list[Any] = [item.to_input_item() for item in result.new_items if item.type in ("tool_call_item", "tool_call_output_item")]
        outputs = {item["call_id"]: item.get("output") for item in items if "call_id" in item and item["type"].endswith("_output")}
        for new_item in result.new_items:
            if isinstance(new_item, MessageOutputItem):
                agent_run.record_reply(ItemHelpers.text_message_output(new_item))
            if new_item.type != "tool_call_item":
                continue
            call: Any = new_item.to_input_item()
            if call["type"].endswith("_output"):
                continue
            if call["type"] != "function_call":
                # Each hosted or built-in tool has its own fields.
                details = {key: value for key, value in call.items() if key not in ("id", "call_id")}
                agent_run.record_tool_call(call["type"], details, outputs.get(call.get("call_id")))
            elif call["call_id"] in outputs:
                agent_run.record_tool_call(call["name"], call["arguments"], outputs[call["call_id"]])
            else:
                self.messages.append({"type": "function_call_output", "call_id": call["call_id"], "output": INTERRUPTED_TOOL_RESULT})
        texts = [ItemHelpers.text_message_output(item) for item in result.new_items if isinstance(item, MessageOutputItem)]
        agent_run.last_message = next(filter(None, reversed(texts)), "")


def _convert_tool(tool: AsyncBoundTool) -> FunctionTool:
    async def invoke_tool(_: object, arguments: str) -> str:
        return (await tool.call(arguments or None)).text

    return FunctionTool(tool.name, tool.description, tool.input_schema, invoke_tool)
