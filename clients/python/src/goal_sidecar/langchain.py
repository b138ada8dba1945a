"""Adapts a LangChain agent (a LangGraph graph) as a turn function. Requires the extra `goal-sidecar[langchain]`."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ToolCallRequest
from langchain.agents.middleware.model_call_limit import ModelCallLimitExceededError
from langchain.agents.middleware.tool_call_limit import ToolCallLimitExceededError
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables.config import merge_configs
from langgraph.errors import GraphRecursionError
from langgraph.pregel import Pregel

from ._adapter import INTERRUPTED_TOOL_RESULT, Adapter, AgentRun
from ._langchain_meter import UsageCallbackHandler, instrument_models

instrument_models()


class AgentTurn(Adapter):
    """A turn function for `session.run`. The agent requires `GoalTools`. `options`, such as `config`, go to `agent.astream`."""

    def __init__(self, agent: Pregel[Any, Any, Any, Any], *, goal_context: bool = True, transcript: bool = False, **options: Any) -> None:
        super().__init__(options, goal_context, transcript)
        self.agent = agent
        self.messages: list[AnyMessage] = []
        """The conversation history."""

    async def _run_agent(self, agent_run: AgentRun) -> None:
        run_state, usage_handler = _RunState(agent_run), UsageCallbackHandler(agent_run.meter)
        prompt = HumanMessage(agent_run.prompt, id=str(uuid4()))
        messages = [*self.messages, prompt]
        config = merge_configs(self.options.get("config"), {"callbacks": [usage_handler]})
        options: dict[str, Any] = {**self.options, "config": config, "stream_mode": "values"}
        token = _current_run.set(run_state)
        try:
            with suppress(GraphRecursionError, ModelCallLimitExceededError, ToolCallLimitExceededError):
                async for state in self.agent.astream({"messages": messages}, **options):
                    messages = state.get("messages", messages)
        finally:
            _current_run.reset(token)
            self._update_history(messages, prompt, agent_run)
            await usage_handler.charge_open_calls()
        if usage_handler.called_model and not run_state.offered_tools:
            raise TypeError("the agent has no goal tools: pass middleware=[GoalTools()] to create_agent")

    def _update_history(self, messages: list[AnyMessage], prompt: HumanMessage, agent_run: AgentRun) -> None:
        # A prompt that got no reply is dropped, or each retry would repeat it.
        if messages[-1].id == prompt.id:
            return
        # Middleware that trims the conversation may have removed the prompt.
        prompt_index = next((index for index, message in enumerate(messages) if message.id == prompt.id), 0)
        replies = [message for message in messages[prompt_index:] if isinstance(message, AIMessage)]
        ids_with_result = {message.tool_call_id for message in messages if isinstance(message, ToolMessage)}
        pending_call_ids = [call["id"] for reply in replies[-1:] for call in reply.tool_calls if call["id"] not in ids_with_result]
        self.messages = [
            *messages,
            *(ToolMessage(INTERRUPTED_TOOL_RESULT, tool_call_id=call_id, id=str(uuid4())) for call_id in pending_call_ids),
        ]
        agent_run.last_message = next((str(reply.text) for reply in reversed(replies) if reply.text), "")


class GoalTools(AgentMiddleware[Any, Any]):
    """Middleware that adds the goal tools while an AgentTurn runs, because tools cannot be added to a compiled graph."""

    async def awrap_model_call(self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], Awaitable[Any]]) -> Any:
        run_state = _current_run.get(None)
        if run_state is None:
            return await handler(request)
        run_state.offered_tools = True
        agent_run = run_state.agent_run
        tools = [{"name": tool.name, "description": tool.description, "parameters": tool.input_schema} for tool in agent_run.tools]
        agent_prompt = request.system_message.content if request.system_message else ""
        system_prompt = (
            f"{agent_prompt}\n\n{agent_run.instructions}".lstrip()
            if isinstance(agent_prompt, str)
            else [*agent_prompt, {"type": "text", "text": agent_run.instructions}]
        )
        response = await handler(request.override(tools=[*request.tools, *tools], system_message=SystemMessage(system_prompt)))
        for message in getattr(response, "result", [response]):
            if isinstance(message, AIMessage):
                agent_run.record_reply(str(message.text))
        return response

    async def awrap_tool_call(self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]) -> Any:
        run_state, call = _current_run.get(None), request.tool_call
        if run_state is None:
            return await handler(request)
        for tool in run_state.agent_run.tools:
            if tool.name == call["name"]:
                text = (await tool.call(call["args"])).text
                run_state.agent_run.record_tool_call(tool.name, call["args"], text)
                return ToolMessage(text, tool_call_id=call["id"], name=tool.name)
        result = await handler(request)
        # A tool may return a Command instead of a message. Its text contains unique ids, so it is not fingerprinted.
        run_state.agent_run.record_tool_call(call["name"], call["args"], result.content if isinstance(result, ToolMessage) else None)
        return result


@dataclass
class _RunState:
    agent_run: AgentRun
    offered_tools: bool = False


_current_run: ContextVar[_RunState] = ContextVar("goal_sidecar.langchain")
